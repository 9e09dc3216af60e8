"""Write a tiny wrfout file of calm air, on which wrf-python can try a study's fields before a campaign.

The stand-in for WRF (wrf.synthetic.standin) does not serve here. It writes a case's whole domain, but only the nine
variables and three low levels that the tracker reads. This file has exactly the variables that the study will save,
staggered as WRF staggers them, with levels up to 20 km and the attributes of a map projection.
"""

from collections.abc import Collection
from pathlib import Path

import netCDF4
import numpy as np
from numpy.typing import ArrayLike

_LEVELS = 20
_TOP_M = 20_000
_POINTS_ACROSS = 4
_STEP_DEGREES = 0.25
_MERCATOR_PROJECTION = {
    "MAP_PROJ": 3,
    "TRUELAT1": 0.0,
    "TRUELAT2": 0.0,
    "STAND_LON": 0.0,
    "MOAD_CEN_LAT": 0.0,
    "CEN_LAT": 0.0,
    "CEN_LON": 0.0,
    "POLE_LAT": 90.0,
    "POLE_LON": 0.0,
    "DX": 27e3,
    "DY": 27e3,
}


def write_calm_wrfout(path: Path, variables: Collection[str]) -> None:
    """Write one time of the WRF variables with these names. Those that need no particular value are 0."""
    interface_heights_m = np.linspace(0, _TOP_M, _LEVELS + 1)[:, None, None]
    heights_m = (interface_heights_m[1:] + interface_heights_m[:-1]) / 2
    degrees = _STEP_DEGREES * np.arange(_POINTS_ACROSS)
    values: dict[str, ArrayLike] = {
        "XLAT": degrees[:, None],
        "XLONG": degrees,
        "PHB": 9.81 * interface_heights_m,
        "PB": 1e5 * np.exp(-heights_m / 7500),
        "T": heights_m / 200,
        "QVAPOR": 1e-4,
        "PSFC": 1.01e5,
        "T2": 300.0,
        "Q2": 0.01,
        "COSALPHA": 1.0,
    }
    lengths = {"bottom_top": _LEVELS, "south_north": _POINTS_ACROSS, "west_east": _POINTS_ACROSS}
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(_MERCATOR_PROJECTION)
        file.createDimension("Time", 1)
        for dimension, length in lengths.items():
            file.createDimension(dimension, length)
            file.createDimension(f"{dimension}_stag", length + 1)
        for name in variables:
            default = 1.0 if name.startswith("MAPFAC") else 0.0
            file.createVariable(name, "f4", _dimensions(name))[:] = values.get(name, default)


def _dimensions(variable: str) -> list[str]:
    dimensions = ["Time"]
    # QVAPOR and QCLOUD have levels, and Q2 and QFX have none.
    is_mixing_ratio = variable.startswith("Q") and len(variable) > 3
    if variable in ("W", "PH", "PHB"):
        dimensions.append("bottom_top_stag")
    elif variable in ("U", "V", "T", "P", "PB") or is_mixing_ratio:
        dimensions.append("bottom_top")
    # U and V are staggered, and so are variables such as MAPFAC_U.
    suffix = variable.rpartition("_")[2]
    dimensions.append("south_north_stag" if suffix == "V" else "south_north")
    dimensions.append("west_east_stag" if suffix == "U" else "west_east")
    return dimensions
