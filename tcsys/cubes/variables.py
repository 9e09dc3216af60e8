"""The variables of an analysis that a cube can hold: their names, codes and units, and the channels made of them."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tcsys.core.errors import unknown

# The value that defines the geopotential metre.
STANDARD_GRAVITY = 9.80665


class Conversion(NamedTuple):
    scale: float = 1.0
    offset: float = 0.0


class Variable(NamedTuple):
    """`names` are what netCDF files call it, in lower case. The first is its CF standard name."""

    unit: str
    names: tuple[str, ...]
    on_levels: bool = True


VARIABLES = {
    "z": Variable("m", ("geopotential_height", "geopotential", "gh", "hgt", "zg", "height")),
    "t": Variable("K", ("air_temperature", "temperature", "ta", "air", "tmp")),
    "u": Variable("m s-1", ("eastward_wind", "u_component_of_wind", "ua", "uwnd", "ugrd")),
    "v": Variable("m s-1", ("northward_wind", "v_component_of_wind", "va", "vwnd", "vgrd")),
    "w": Variable("Pa s-1", ("lagrangian_tendency_of_air_pressure", "vertical_velocity", "omega", "vvel")),
    "r": Variable("%", ("relative_humidity", "rh", "rhum")),
    "q": Variable("kg kg-1", ("specific_humidity", "shum", "spfh")),
    "vo": Variable("s-1", ("atmosphere_relative_vorticity", "vorticity", "relative_vorticity")),
    "absv": Variable("s-1", ("atmosphere_absolute_vorticity", "absolute_vorticity")),
    "d": Variable("s-1", ("divergence_of_wind", "divergence")),
    "cc": Variable("1", ("cloud_area_fraction_in_atmosphere_layer", "fraction_of_cloud_cover")),
    "msl": Variable("hPa", ("air_pressure_at_mean_sea_level", "mean_sea_level_pressure", "prmsl"), False),
    "tcwv": Variable("kg m-2", ("atmosphere_mass_content_of_water_vapor", "pwat"), False),
    "tcc": Variable("1", ("cloud_area_fraction", "total_cloud_cover"), False),
}
_BY_NAME = {name: key for key, variable in VARIABLES.items() for name in (key, *variable.names)}

# For each stored unit, the others that files use, without their spaces and signs of powers.
_CONVERSIONS: Mapping[str, Mapping[str, Conversion]] = {
    "m": {
        **dict.fromkeys(("gpm", "meter", "meters", "metre", "metres"), Conversion()),
        **dict.fromkeys(("m2s-2", "m2/s2", "jkg-1", "j/kg"), Conversion(1 / STANDARD_GRAVITY)),
        **dict.fromkeys(("dam", "gpdam", "dagpm"), Conversion(10)),
        "km": Conversion(1000),
    },
    "K": {
        **dict.fromkeys(("kelvin", "degk"), Conversion()),
        **dict.fromkeys(("c", "°c", "degc", "celsius", "degreecelsius"), Conversion(1, 273.15)),
    },
    "m s-1": {"m/s": Conversion(), **dict.fromkeys(("kt", "knot", "knots"), Conversion(1852 / 3600))},
    "Pa s-1": dict.fromkeys(("pa/s", "pascal/s"), Conversion()),
    "%": {"percent": Conversion(), "1": Conversion(100)},
    "kg kg-1": {
        **dict.fromkeys(("kg/kg", "1"), Conversion()),
        **dict.fromkeys(("gkg-1", "g/kg"), Conversion(1e-3)),
    },
    "s-1": dict.fromkeys(("1/s", "/s"), Conversion()),
    "1": {"(0-1)": Conversion(), "%": Conversion(0.01)},
    "hPa": {
        **dict.fromkeys(("mb", "mbar", "millibar", "millibars", "hectopascal"), Conversion()),
        **dict.fromkeys(("pa", "pascal", "pascals"), Conversion(0.01)),
        "kpa": Conversion(10),
    },
    "kg m-2": dict.fromkeys(("kg/m2", "mm"), Conversion()),
}


def variable_called(name: str) -> str | None:
    return _BY_NAME.get(name.lower())


def known_variable(name: str) -> str:
    if key := variable_called(name.replace(" ", "_")):
        return key
    raise ValueError(unknown("variable", name, _BY_NAME))


def conversion(given: str, wanted: str) -> Conversion | None:
    """From the unit that a file gives to one of the stored units, or None if it is not known."""
    plain, stored = (re.sub(r"[\s*^._]", "", unit.lower()) for unit in (given, wanted))
    return Conversion() if plain == stored else _CONVERSIONS[wanted].get(plain)


def channel_name(variable: str, hpa: float | None) -> str:
    return f"{variable}{hpa:g}" if VARIABLES[variable].on_levels else variable


def channel_names(variables: Iterable[str], levels: Iterable[int]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(channel_name(name, hpa) for name in variables for hpa in (*levels,) or (0,)))


def split_channel(channel: str) -> tuple[str, int | None]:
    variable = channel.rstrip("0123456789")
    return variable, int(channel.removeprefix(variable)) if variable != channel else None
