"""IBTrACS in netCDF: arrays of storm by fix, padded at the end."""

import numpy as np
import pandas as pd

from tcsys.errors import UserError
from tcsys.tracks.sources import Source

_TEXT = {"storm": "sid", "name": "name", "basin": "basin", "time": "iso_time"}
_NUMBERS = {"season": "season", "lat": "lat", "lon": "lon", "wind_kt": "wmo_wind", "pressure_hpa": "wmo_pres"}


def is_netcdf(source: Source) -> bool:
    return source.data.startswith((b"\x89HDF", b"CDF\x01", b"CDF\x02"))


def read_ibtracs(source: Source) -> pd.DataFrame:
    import netCDF4

    with netCDF4.Dataset("ibtracs", memory=source.data) as file:
        if missing := {*_TEXT.values(), *_NUMBERS.values(), "numobs"} - file.variables.keys():
            raise UserError(f"{source.name}: a netCDF file, but not IBTrACS (it has no {min(missing)!r})")
        file.set_auto_chartostring(False)
        storm, fix = np.nonzero(np.arange(file["lat"].shape[1]) < file["numobs"][:].filled(0)[:, None])
        arrays = {column: netCDF4.chartostring(file[name][:].filled(b"")) for column, name in _TEXT.items()}
        arrays |= {column: file[name][:].astype(float).filled(np.nan) for column, name in _NUMBERS.items()}
    table = pd.DataFrame({name: a[storm, fix] if a.ndim == 2 else a[storm] for name, a in arrays.items()})
    times = pd.to_datetime(table["time"], errors="coerce")
    # Rounding undoes the file's single precision.
    return table.assign(line=table.index + 1, time=times).round({"lat": 4, "lon": 4})
