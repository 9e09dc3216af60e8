"""The variables of an analysis that a cube can hold: their names and units, and the channels made of them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tcsys.core.errors import describe_unknown

# The value that defines the geopotential metre.
STANDARD_GRAVITY = 9.80665


class UnitConversion(NamedTuple):
    """The value in the new unit is `value * scale + offset`."""

    scale: float = 1.0
    offset: float = 0.0


class AnalysisVariable(NamedTuple):
    """A variable that a cube can hold.

    unit: the one that cubes store it in.
    names: what netCDF files call it, in lower case. The first is its CF standard name.
    on_levels: whether it has pressure levels.
    """

    unit: str
    names: tuple[str, ...]
    on_levels: bool = True


VARIABLES = {
    "z": AnalysisVariable("m", ("geopotential_height", "geopotential", "gh", "hgt", "zg", "height")),
    "t": AnalysisVariable("K", ("air_temperature", "temperature", "ta", "air", "tmp")),
    "u": AnalysisVariable("m s-1", ("eastward_wind", "u_component_of_wind", "ua", "uwnd", "ugrd")),
    "v": AnalysisVariable("m s-1", ("northward_wind", "v_component_of_wind", "va", "vwnd", "vgrd")),
    "w": AnalysisVariable(
        "Pa s-1", ("lagrangian_tendency_of_air_pressure", "vertical_velocity", "omega", "vvel")
    ),
    "r": AnalysisVariable("%", ("relative_humidity", "rh", "rhum")),
    "q": AnalysisVariable("kg kg-1", ("specific_humidity", "shum", "spfh")),
    "vo": AnalysisVariable("s-1", ("atmosphere_relative_vorticity", "vorticity", "relative_vorticity")),
    "absv": AnalysisVariable("s-1", ("atmosphere_absolute_vorticity", "absolute_vorticity")),
    "d": AnalysisVariable("s-1", ("divergence_of_wind", "divergence")),
    "cc": AnalysisVariable("1", ("cloud_area_fraction_in_atmosphere_layer", "fraction_of_cloud_cover")),
    "msl": AnalysisVariable(
        "hPa", ("air_pressure_at_mean_sea_level", "mean_sea_level_pressure", "prmsl"), on_levels=False
    ),
    "tcwv": AnalysisVariable("kg m-2", ("atmosphere_mass_content_of_water_vapor", "pwat"), on_levels=False),
    "tcc": AnalysisVariable("1", ("cloud_area_fraction", "total_cloud_cover"), on_levels=False),
}
_KEY_BY_NAME = {name: key for key, variable in VARIABLES.items() for name in (key, *variable.names)}

_SAME_UNIT = UnitConversion()
# For each unit that cubes store, the others that files use, spelt as `_plain_unit` gives them.
_CONVERSIONS: Mapping[str, Mapping[str, UnitConversion]] = {
    "m": {
        **dict.fromkeys(("gpm", "meter", "meters", "metre", "metres"), _SAME_UNIT),
        **dict.fromkeys(("m2s-2", "m2/s2", "jkg-1", "j/kg"), UnitConversion(1 / STANDARD_GRAVITY)),
        **dict.fromkeys(("dam", "gpdam", "dagpm"), UnitConversion(10)),
        "km": UnitConversion(1000),
    },
    "K": {
        **dict.fromkeys(("kelvin", "degk"), _SAME_UNIT),
        **dict.fromkeys(("c", "°c", "degc", "celsius", "degreecelsius"), UnitConversion(offset=273.15)),
    },
    "m s-1": {"m/s": _SAME_UNIT, **dict.fromkeys(("kt", "knot", "knots"), UnitConversion(1852 / 3600))},
    "Pa s-1": dict.fromkeys(("pa/s", "pascal/s"), _SAME_UNIT),
    "%": {"percent": _SAME_UNIT, "1": UnitConversion(100)},
    "kg kg-1": {
        **dict.fromkeys(("kg/kg", "1"), _SAME_UNIT),
        **dict.fromkeys(("gkg-1", "g/kg"), UnitConversion(1e-3)),
    },
    "s-1": dict.fromkeys(("1/s", "/s"), _SAME_UNIT),
    "1": {"(0-1)": _SAME_UNIT, "%": UnitConversion(0.01)},
    "hPa": {
        **dict.fromkeys(("mb", "mbar", "millibar", "millibars", "hectopascal"), _SAME_UNIT),
        **dict.fromkeys(("pa", "pascal", "pascals"), UnitConversion(0.01)),
        "kpa": UnitConversion(10),
    },
    "kg m-2": dict.fromkeys(("kg/m2", "mm"), _SAME_UNIT),
}


def variable_called(name: str) -> str | None:
    """The key in `VARIABLES` of the variable that has this name, if any has."""
    return _KEY_BY_NAME.get(name.lower())


def parse_variable(name: str) -> str:
    """The key in `VARIABLES` for a name that a user gave. Raises ValueError if it is unknown."""
    if key := variable_called(name.replace(" ", "_")):
        return key
    raise ValueError(describe_unknown("variable", name, _KEY_BY_NAME))


def unit_conversion(file_unit: str, cube_unit: str) -> UnitConversion | None:
    """The conversion from a file's unit to one that cubes store, or None if it is not known."""
    plain = _plain_unit(file_unit)
    if plain == _plain_unit(cube_unit):
        return _SAME_UNIT
    return _CONVERSIONS[cube_unit].get(plain)


def _plain_unit(unit: str) -> str:
    """The unit in lower case, without spaces or signs of powers: "m**2 s**-2" gives "m2s-2"."""
    return re.sub(r"[\s*^._]", "", unit.lower())


def channel_name(variable: str, hpa: float) -> str:
    """Such as "z500", or "msl" for a variable that has no levels."""
    return f"{variable}{hpa:g}" if VARIABLES[variable].on_levels else variable


def channel_names(variables: Iterable[str], levels: Sequence[int]) -> tuple[str, ...]:
    """Each variable at each of the levels, of which there is at least one. A variable without levels comes once."""
    channels = [channel_name(variable, hpa) for variable in variables for hpa in levels]
    return tuple(dict.fromkeys(channels))


def split_channel(channel: str) -> tuple[str, int | None]:
    """A channel's variable, and its level in hPa if it has one."""
    variable = channel.rstrip("0123456789")
    level = channel.removeprefix(variable)
    return variable, int(level) if level else None
