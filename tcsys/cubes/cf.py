"""What a netCDF variable's attributes mean, by the CF conventions and the habits of the archives.

xarray decodes the packing, missing values and times.
"""

import re
import warnings
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import NDArray

from tcsys.core.sphere import Floats
from tcsys.cubes.variables import unit_conversion, variable_called

type NetcdfVariable = netCDF4.Variable[Any]
# Stands for a missing time among seconds since 1970.
NO_TIME = np.iinfo(np.int64).min

_DESCRIPTIONS = ("title", "source", "comment", "summary", "description", "long_name")
_SYNTHETIC_IN_TEXT = re.compile(r"\b(synthetic|ideali[sz]ed)\b", re.IGNORECASE)
# The CDS calls the wind at 10 m `u10`, and at 100 m `u100`. These are not at 10 or 100 hPa.
_NEAR_SURFACE_NAME = re.compile(r"[uv]10{1,2}n?|[td]2m?", re.IGNORECASE)
_LEVEL_NAMES = ("level", "lev", "plev", "levelist", "pressure_level", "isobaricinhpa")
_LEVEL_IN_TEXT = re.compile(r"(?<![\d.])(\d{1,4})[ _-]?(?:hpa|mb)", re.IGNORECASE)
# A number that is likely to be a pressure level though it has no unit, such as 1000, 925 or 50.
_BARE_LEVEL = r"(1000|[1-9]\d[05]|[1-7]0)(?!\d)"
# Levels that have no unit and exceed this are in pascals.
_MAX_HPA = 1100
_MEAN_IN_TEXT = re.compile(r"\b((daily|monthly)[ _-](mean|average)|mean (daily|monthly))", re.IGNORECASE)
# The values of NOAA PSL's `statistic` that are of one moment.
_INSTANT_STATISTICS = ("", "individual obs", "instantaneous", "ensemble mean", "other")
_REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


class UnusableVariable(Exception):
    """A variable cannot be read as an analysis. The text says why, and follows the variable's name."""


def text_attribute(owner: netCDF4.Dataset | NetcdfVariable, name: str, default: str = "") -> str:
    return str(owner.getncattr(name)).strip() if name in owner.ncattrs() else default


def _description(owner: netCDF4.Dataset | NetcdfVariable) -> str:
    return " ".join(text_attribute(owner, name) for name in owner.ncattrs() if name.lower() in _DESCRIPTIONS)


def declared_basis(file: netCDF4.Dataset) -> str:
    """The file's `basis`, or "synthetic" if it describes itself so."""
    if basis := text_attribute(file, "basis"):
        return basis
    return "synthetic" if _SYNTHETIC_IN_TEXT.search(_description(file)) else ""


def identify_variable(variable: NetcdfVariable) -> str | None:
    """Which of `VARIABLES` this is, by its standard name or else its name, such as `hgt` or `z500`."""
    if _NEAR_SURFACE_NAME.fullmatch(variable.name):
        return None
    name_without_level = re.sub(r"_?\d+$", "", variable.name)
    return variable_called(text_attribute(variable, "standard_name")) or variable_called(name_without_level)


def coordinates_of(file: netCDF4.Dataset, variable: NetcdfVariable) -> list[NetcdfVariable]:
    """The file's scalars, and its variables that lie along one of this one's dimensions."""
    dimensions = set(variable.dimensions)
    return [
        other for other in file.variables.values() if other.ndim < 2 and set(other.dimensions) <= dimensions
    ]


def find_horizontal(coordinates: list[NetcdfVariable], name: str, direction: str) -> NetcdfVariable:
    """The coordinate that is `name`, "latitude" or "longitude", or whose unit is degrees towards `direction`."""
    for coordinate in coordinates:
        has_name = coordinate.name.lower() in (name, name[:3])
        has_unit = re.fullmatch(f"degrees?_{direction}", text_attribute(coordinate, "units"))
        # In a storm-centred file, `dlat` and `dlon` may have the same units.
        if has_name or (has_unit and not coordinate.name.startswith("d")):
            return coordinate
    raise UnusableVariable(f"has no {name} axis")


def find_time(coordinates: list[NetcdfVariable]) -> NetcdfVariable:
    times = [coordinate for coordinate in coordinates if " since " in text_attribute(coordinate, "units")]
    if not times:
        raise UnusableVariable("has no time with units such as 'hours since 1900-01-01'")
    # Beside `valid_time`, `time` is when a forecast began.
    return max(times, key=lambda time: (time.name == "valid_time", time.ndim, time.name == "time"))


def find_pressure(coordinates: list[NetcdfVariable]) -> NetcdfVariable | None:
    return next(filter(_is_pressure, coordinates), None)


def _is_pressure(coordinate: NetcdfVariable) -> bool:
    if coordinate.ndim and coordinate.name != coordinate.dimensions[0]:
        return False
    if unit := text_attribute(coordinate, "units"):
        return unit_conversion(unit, "hPa") is not None
    return coordinate.name.lower() in _LEVEL_NAMES and "model" not in _description(coordinate).lower()


def is_time_mean(file: netCDF4.Dataset, variable: NetcdfVariable, time: NetcdfVariable) -> bool:
    """Whether the variable is a mean or other statistic over time. Each producer marks one differently."""
    titles = text_attribute(variable, "long_name") + " " + text_attribute(file, "title")
    return bool(
        text_attribute(variable, "GRIB_stepType", "instant") != "instant"
        or re.search(r"time: *(?!point)\w", text_attribute(variable, "cell_methods"))
        or text_attribute(variable, "statistic").lower() not in _INSTANT_STATISTICS
        # This is on the CDS's daily statistics.
        or text_attribute(time, "time_shift")
        or _MEAN_IN_TEXT.search(titles)
    )


def read_levels_hpa(pressure: NetcdfVariable) -> Floats:
    levels = read_coordinate(pressure)
    if conversion := unit_conversion(text_attribute(pressure, "units"), "hPa"):
        levels = levels * conversion.scale
    elif levels.max() > _MAX_HPA:
        levels = levels * 0.01
    return levels.round(3)


def level_from_names(file: netCDF4.Dataset, file_name: str, variable: NetcdfVariable, short_name: str) -> int:
    """The level in hPa of a variable that has no pressure coordinate, from the first text that names just one.

    The old CDS layout drops the axis of a single level. `short_name` is the variable's key in `VARIABLES`.
    """
    stem = re.escape(variable.name.rstrip("0123456789_"))
    level_after_name = re.compile(rf"(?<![a-z])(?:{short_name}|{stem})_?{_BARE_LEVEL}", re.IGNORECASE)
    for pattern, text in (
        (level_after_name, variable.name),
        (_LEVEL_IN_TEXT, _description(variable)),
        (_LEVEL_IN_TEXT, file_name),
        (level_after_name, file_name),
        (_LEVEL_IN_TEXT, _description(file)),
    ):
        levels = set(pattern.findall(text))
        if len(levels) == 1:
            return int(levels.pop())
    raise UnusableVariable("has no pressure level; put it in the file's name, as in z_500hPa.nc")


def read_coordinate(coordinate: NetcdfVariable) -> Floats:
    """A coordinate's values, (n,). A scalar gives one."""
    return decode_values(coordinate, np.atleast_1d(coordinate[...]))


def read_seconds(time: NetcdfVariable) -> list[int]:
    """A time coordinate as seconds since 1970, to the nearest minute, with `NO_TIME` for what is missing."""
    numbers = read_coordinate(time)
    calendar = text_attribute(time, "calendar", "standard").lower()
    if calendar not in _REAL_CALENDARS:
        raise UnusableVariable(f"has times that are not real dates (its calendar is {calendar})")
    is_given = np.isfinite(numbers)
    try:
        exact_seconds = _decode_seconds(numbers[is_given], text_attribute(time, "units"), calendar)
    except (ValueError, OverflowError) as error:
        raise UnusableVariable(f"has times that are not real dates ({error.__cause__ or error})") from None
    seconds = np.full(numbers.shape, NO_TIME)
    # Fractions of a day in floating point fall a little to either side of the hour.
    seconds[is_given] = (exact_seconds + 30) // 60 * 60
    return list(seconds.tolist())


def decode_values(variable: NetcdfVariable, stored: NDArray[Any]) -> Floats:
    """Undo the packing of values that were read from `variable`, in double precision, with NaN for the missing."""
    attributes = {name: variable.getncattr(name) for name in variable.ncattrs()}
    # What was never written holds the library's default fill, which xarray does not mask by itself.
    fill = attributes.get("_FillValue", netCDF4.default_fillvals[stored.dtype.str[1:]])
    marks = [fill, *np.atleast_1d(attributes.get("missing_value", []))]
    encoding: dict[str, Any] = {
        "missing_value": np.array([np.asarray(mark).astype(stored.dtype) for mark in marks]),
        "scale_factor": np.float64(attributes.get("scale_factor", 1)),
        "add_offset": np.float64(attributes.get("add_offset", 0)),
    }
    if (encoding["scale_factor"], encoding["add_offset"]) == (1, 0):
        # A call to xarray costs more than reading a storm's window does. Adding zero turns -0.0 into 0.0, as it would.
        return np.where(np.isin(stored, encoding["missing_value"]), np.nan, stored.astype(np.float64) + 0.0)
    # xarray takes its precision from the values or from the packing's two numbers, so all three are made double.
    # Single precision would change the digests of stored cubes, which name finished sweeps.
    return _decode_with_xarray(stored.astype(np.float64), encoding)


def _decode_seconds(numbers: Floats, units: str, calendar: str) -> NDArray[np.int64]:
    dates = _decode_with_xarray(numbers, {"units": units, "calendar": calendar})
    return dates.astype("datetime64[s]").astype(np.int64)


def _decode_with_xarray(stored: NDArray[Any], attributes: dict[str, Any]) -> NDArray[Any]:
    # Commands that read no netCDF file are spared this import.
    import xarray as xr

    encoded = xr.Dataset({"stored": ("point", stored.ravel(), attributes)})
    # cftime can count from before 1582, as older NCEP/NCAR files do.
    time_coder = xr.coders.CFDatetimeCoder(use_cftime=True)
    # xarray warns of several marks for a missing value, and of a year such as that of "since 1-1-1". Both are valid.
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        decoded = xr.decode_cf(encoded, decode_times=time_coder)
        return decoded.variables["stored"].values.reshape(stored.shape)


def import_decoder() -> None:
    """Import all that decoding needs. xarray imports Dask's arrays only when it first decodes something."""
    _decode_with_xarray(np.zeros(1), {"scale_factor": 1.0})
