"""Analyses in netCDF, on a latitude-longitude grid or already centred on storms."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import NDArray

from tcsys.core.sphere import Floats
from tcsys.cubes.grids import TOLERANCE_DEGREES, Axis, Grid, offsets
from tcsys.cubes.planes import Address, Inventory, Plane, Window
from tcsys.cubes.variables import VARIABLES, channel_name, conversion, variable_called
from tcsys.wrf.tracking.wrfout import open_netcdf

# Room for the compressed blocks that the storms of one level and one block of times touch.
_CACHE_BYTES, _CACHE_SLOTS = 2**28, 10_007
# A call into the library takes as long as reading this many values.
_VALUES_A_CALL = 10_000
_SYNTHETIC = re.compile(r"\b(synthetic|ideali[sz]ed)\b", re.IGNORECASE)
_DESCRIPTIONS = ("title", "source", "comment", "summary", "description", "long_name")
_LEVEL_IN_TEXT = re.compile(r"(?<![\d.])(\d{1,4})[ _-]?(?:hpa|mb)", re.IGNORECASE)
_LEVEL_NAMES = ("level", "lev", "plev", "levelist", "pressure_level", "isobaricinhpa")
_MEAN_IN_TEXT = re.compile(r"\b((daily|monthly)[ _-](mean|average)|mean (daily|monthly))", re.IGNORECASE)
# The values of NOAA PSL's `statistic` that are of one moment.
_INSTANT_STATISTICS = ("", "individual obs", "instantaneous", "ensemble mean", "other")
_REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")
_NO_TIME = np.iinfo(np.int64).min


class _Unusable(Exception):
    """Why a variable cannot be read as an analysis."""


def declared_basis(file: netCDF4.Dataset) -> str:
    """The file's `basis`, or "synthetic" if it describes itself so."""
    return _text(file, "basis") or ("synthetic" if _SYNTHETIC.search(_description(file)) else "")


class NetcdfReader:
    """An address is the variable's number, and then an index for each of its other dimensions, time last."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, open_netcdf(path)
        self._variables = list(self._file.variables.values())
        self._cached: Any = None

    def close(self) -> None:
        self._file.close()

    def inventory(self, channels: Collection[str]) -> Inventory:
        # The library reads the lost end of a classic file as zeros.
        if self._file.data_model.startswith("NETCDF3"):
            data_bytes = sum(variable.size * variable.dtype.itemsize for variable in self._variables)
            if self._path.stat().st_size < data_bytes:
                raise ValueError("it is cut short")
        found = Inventory(basis=declared_basis(self._file))
        for number, variable in enumerate(self._variables):
            if variable.ndim < 2 or not _variable_of(variable):
                continue
            try:
                field = _Field(self._file, variable, self._path.name)
                found.planes += [
                    plane._replace(address=(number, *plane.address)) for plane in field.planes(channels)
                ]
            except _Unusable as why:
                found.passed_over.append(f"{variable.name} {why}")
                continue
            found.offered += field.channels
            if field.centred:
                found.reach, found.cube = field.extent()
        return found

    def field(self, address: Address) -> "_Field":
        variable = self._variables[address[0]]
        # Each variable has a cache of its own, and only one is read at a time.
        if self._cached is not None:
            self._cached.set_var_chunk_cache(0)
        if isinstance(variable.chunking(), list):
            variable.set_var_chunk_cache(_CACHE_BYTES, _CACHE_SLOTS, 0)
            self._cached = variable
        return _Field(self._file, variable, self._path.name)


class _Field:
    def __init__(self, file: netCDF4.Dataset, variable: Any, file_name: str) -> None:
        self._file, self._variable, self._file_name = file, variable, file_name
        self._name = _variable_of(variable) or ""
        self._dimensions: tuple[str, ...] = variable.dimensions
        self._coordinates = [
            other
            for other in file.variables.values()
            if other.ndim < 2 and set(other.dimensions) <= set(self._dimensions)
        ]
        self.centred = {"dlat", "dlon"} <= set(self._dimensions) & file.variables.keys()
        self._lat, self._lon = self._angle("latitude", "north"), self._angle("longitude", "east")
        self._y, self._x = (file["dlat"], file["dlon"]) if self.centred else (self._lat, self._lon)
        axes = [*self._y.dimensions, *self._x.dimensions]
        if len(set(axes)) < 2 or (self.centred and not _text(self._y, "units", "deg").startswith("deg")):
            raise _Unusable("is not on a grid in degrees of latitude and longitude")
        self._axes = [self._dimensions.index(axis) for axis in axes]
        self._time = self._clock()
        self._level = next(filter(_is_pressure, self._coordinates), None)
        others = [name for name in self._dimensions if name not in axes]
        self._others = sorted(others, key=lambda name: name in self._time.dimensions)
        self._places = [self._dimensions.index(name) for name in self._others]
        unit, wanted = _text(variable, "units"), VARIABLES[self._name].unit
        if not (to_unit := conversion(unit, wanted)):
            raise _Unusable(f"has the unit {unit!r}, which cannot be turned into {wanted}")
        self._to_unit = to_unit
        if self._is_over_time():
            raise _Unusable("is a mean over time, not an analysis")

    def _is_over_time(self) -> bool:
        """Each producer marks a mean in its own way. `time_shift` is on the CDS's daily statistics."""
        variable = self._variable
        return bool(
            _text(variable, "GRIB_stepType", "instant") != "instant"
            or re.search(r"time: *(?!point)\w", _text(variable, "cell_methods"))
            or _text(variable, "statistic").lower() not in _INSTANT_STATISTICS
            or _text(self._time, "time_shift")
            or _MEAN_IN_TEXT.search(f"{_text(variable, 'long_name')} {_text(self._file, 'title')}")
        )

    def _angle(self, name: str, toward: str) -> Any:
        for other in self._coordinates:
            by_unit = other.name[0] != "d" and re.fullmatch(f"degrees?_{toward}", _text(other, "units"))
            if other.name.lower() in (name, name[:3]) or by_unit:
                return other
        raise _Unusable(f"has no {name} axis")

    def _clock(self) -> Any:
        clocks = [other for other in self._coordinates if " since " in _text(other, "units")]
        if not clocks:
            raise _Unusable("has no time with units such as 'hours since 1900-01-01'")
        # Beside `valid_time`, `time` is when a forecast began.
        return max(clocks, key=lambda clock: (clock.name == "valid_time", clock.ndim, clock.name == "time"))

    @cached_property
    def channels(self) -> list[str]:
        """One for each level."""
        if not VARIABLES[self._name].on_levels:
            return [self._name]
        if self._level is not None:
            levels = _numbers(self._level)
            stated = conversion(_text(self._level, "units"), "hPa")
            levels = levels * (stated.scale if stated else 0.01 if levels.max() > 1100 else 1)
            return [channel_name(self._name, hpa) for hpa in levels.round(3)]
        # The old CDS layout drops the axis of a single level.
        after_name = rf"(?<![a-z])(?:{self._name}|{re.escape(self._variable.name.rstrip('0123456789_'))})_?"
        by_name = re.compile(after_name + r"(1000|[1-9]\d[05]|[1-7]0)(?!\d)", re.IGNORECASE)
        for pattern, text in (
            (by_name, self._variable.name),
            (_LEVEL_IN_TEXT, _description(self._variable)),
            (_LEVEL_IN_TEXT, self._file_name),
            (by_name, self._file_name),
            (_LEVEL_IN_TEXT, _description(self._file)),
        ):
            if len(named := set(pattern.findall(text))) == 1:
                return [channel_name(self._name, int(named.pop()))]
        raise _Unusable("has no pressure level; put it in the file's name, as in z_500hPa.nc")

    def planes(self, channels: Collection[str]) -> Iterator[Plane]:
        levels = [index for index, channel in enumerate(self.channels) if channel in channels]
        times = _seconds(self._time)
        choices = [self._indices(name, levels) for name in self._others]
        chunks = self._variable.chunking()
        together = chunks[self._places[-1]] if isinstance(chunks, list) and self._time.ndim else 1
        if self.centred:
            lats, lons = (np.broadcast_to(_numbers(angle), len(times)) for angle in (self._lat, self._lon))
        level_axis = self._level.dimensions if self._level is not None and len(self.channels) > 1 else ()
        for address in itertools.product(*choices) if levels else ():
            when = address[-1] if self._time.ndim else 0
            channel = self.channels[address[self._others.index(level_axis[0])] if level_axis else 0]
            centre = (float(lats[when]), float(lons[when])) if self.centred else ()
            if times[when] != _NO_TIME and np.isfinite(centre).all():
                yield Plane(times[when], channel, address, times[when - when % together], *centre)

    def _indices(self, dimension: str, levels: list[int]) -> Iterable[int]:
        length = len(self._file.dimensions[dimension])
        # ERA5 and its early release each fill their own `expver`, and leave the other missing.
        if length == 1 or dimension in (*self._time.dimensions, "expver"):
            return range(length)
        if self._level is not None and dimension in self._level.dimensions:
            return levels
        if dimension == "number" and dimension in self._file.variables:
            return np.flatnonzero(_numbers(self._file[dimension]) == 0).tolist()
        raise _Unusable(f"has the dimension {dimension!r}, which is neither time nor pressure")

    def extent(self) -> tuple[list[float], tuple[int, float] | None]:
        """`reach` and `cube` of the inventory."""
        rows, columns = np.sort(_numbers(self._y)), np.sort(_numbers(self._x))
        size, step = len(rows), round(float(np.ptp(rows)) / max(len(rows) - 1, 1), 6)
        cube = len(columns) == size and np.allclose(
            [rows, columns], offsets(size, step), 0, TOLERANCE_DEGREES
        )
        reach = [-rows[0], rows[-1], -columns[0], columns[-1]]
        return list(map(float, reach)), (size, step) if cube and size % 2 else None

    @cached_property
    def grid(self) -> Grid:
        return Grid(Axis(_numbers(self._y), False), Axis(_numbers(self._x), not self.centred))

    def read(self, windows: Sequence[Window]) -> Iterator[NDArray[Any]]:
        for block, run in _blocks(windows):
            first, last = run[0].address[-1], run[-1].address[-1]
            parts: list[object] = [*block.address[1:], slice(*block[1:3]), slice(*block[3:])]
            kept = self._axes
            if self._others:
                parts[-3], kept = slice(first, last + 1), [self._places[-1], *kept]
            index = tuple(parts[n] for n in np.argsort([*self._places, *self._axes]))
            values = self._variable[index].transpose(np.argsort(np.argsort(kept)))
            for address, top, bottom, left, right in run:
                plane = values[address[-1] - first] if self._others else values
                yield plane[top - block.top : bottom - block.top, left - block.left : right - block.left]

    def unpack(self, stored: NDArray[Any]) -> Floats:
        return _unpacked(self._variable, stored) * self._to_unit.scale + self._to_unit.offset


def _blocks(windows: Sequence[Window]) -> Iterator[tuple[Window, Sequence[Window]]]:
    """Runs of windows at nearby times that are quicker to read as one, each with the box that holds it."""
    start = 0
    while start < len(windows):
        block, stop, worth = windows[start], start, 0
        while stop < len(windows) and (new := windows[stop]).address[:-1] == block.address[:-1]:
            top, bottom = min(block.top, new.top), max(block.bottom, new.bottom)
            left, right = min(block.left, new.left), max(block.right, new.right)
            worth += (new.bottom - new.top) * (new.right - new.left) + _VALUES_A_CALL
            if (new.address[-1] - block.address[-1] + 1) * (bottom - top) * (right - left) > worth:
                break
            block, stop = Window(block.address, top, bottom, left, right), stop + 1
        yield block, windows[start:stop]
        start = stop


def _text(holder: Any, attribute: str, otherwise: str = "") -> str:
    return str(holder.getncattr(attribute)).strip() if attribute in holder.ncattrs() else otherwise


def _description(holder: Any) -> str:
    return " ".join(_text(holder, name) for name in holder.ncattrs() if name.lower() in _DESCRIPTIONS)


def _variable_of(variable: Any) -> str | None:
    # The CDS calls the wind at 10 m `u10`, and at 100 m `u100`.
    if re.fullmatch(r"[uv]10{1,2}n?|[td]2m?", variable.name, re.IGNORECASE):
        return None
    without_level = re.sub(r"_?\d+$", "", variable.name)
    return variable_called(_text(variable, "standard_name")) or variable_called(without_level)


def _is_pressure(coordinate: Any) -> bool:
    unit = _text(coordinate, "units")
    if coordinate.ndim and coordinate.name != coordinate.dimensions[0]:
        return False
    if unit:
        return conversion(unit, "hPa") is not None
    return coordinate.name.lower() in _LEVEL_NAMES and "model" not in _description(coordinate).lower()


def _unpacked(variable: Any, stored: NDArray[Any]) -> Floats:
    attributes = {name: variable.getncattr(name) for name in variable.ncattrs()}
    values = stored * np.float64(attributes.get("scale_factor", 1)) + attributes.get("add_offset", 0)
    # What was never written holds the library's own fill.
    fill = attributes.get("_FillValue", netCDF4.default_fillvals[stored.dtype.str[1:]])
    for mark in (fill, *np.atleast_1d(attributes.get("missing_value", []))):
        values[stored == np.asarray(mark).astype(stored.dtype)] = np.nan
    return np.asarray(values)


def _numbers(coordinate: Any) -> Floats:
    return _unpacked(coordinate, np.atleast_1d(coordinate[...]))


def _seconds(clock: Any) -> list[int]:
    numbers = _numbers(clock)
    known, times = np.isfinite(numbers), np.full(len(numbers), _NO_TIME)
    calendar: Any = _text(clock, "calendar", "standard").lower()
    if calendar not in _REAL_CALENDARS:
        raise _Unusable(f"has times that are not real dates (its calendar is {calendar})")
    try:
        # Python's own dates cannot count from before 1582, as older NCEP/NCAR files do.
        dates = netCDF4.num2date(numbers[known], _text(clock, "units"), calendar)
        seconds = netCDF4.date2num(dates, "seconds since 1970-01-01", calendar)
    except (ValueError, OverflowError) as error:
        raise _Unusable(f"has times that are not real dates ({error})") from None
    # Fractions of a day in floating point fall a little to either side of the hour.
    times[known] = (np.asarray(seconds) + 30) // 60 * 60
    return list(times.tolist())
