"""Synthetic analyses in netCDF and GRIB, and the cubes that they should give."""

from pathlib import Path

import eccodes
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tcsys.cubes import parallel
from tcsys.cubes.analysis import analysis_cubes
from tcsys.cubes.settings import DEFAULT_LEVELS, CubeSettings

GRAVITY = 9.80665
TIMES = pd.to_datetime(["2016-08-01 00:00", "2016-08-01 06:00", "2016-08-20 12:00"])
# Across 180 degrees, across 0, on grid points, and in the south.
FIXES = pd.DataFrame(
    {
        "storm": list("ABAC"),
        "time": TIMES[[0, 0, 1, 2]],
        "lat": [20.3, 14.1, 21.0, -17.7],
        "lon": [178.4, 357.2, 180.0, 64.9],
    }
)


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    """Keeps the work in the test's process, where its patches apply."""
    monkeypatch.setattr(parallel, "MAX_WORKERS", 1)


def heights():
    """Global geopotential heights in metres. They are noise, so that no wrong point can pass for the right one."""
    coords = {
        "time": TIMES,
        "level": list(DEFAULT_LEVELS),
        "lat": np.arange(90.0, -91, -3),
        "lon": np.arange(0.0, 360, 3),
    }
    noise = np.random.default_rng(0).normal(0, 50, (3, 4, 61, 120))
    z = xr.DataArray(noise + np.array([100, 3100, 5800, 10900])[:, None, None], coords, name="z")
    z["level"].attrs["units"] = "hPa"
    return z.assign_attrs(units="m")


def interpolate_with_xarray(field, fixes=FIXES, size=31, step=1.0):
    around = (np.arange(size) - size // 2) * step
    wide = xr.concat([field.assign_coords(lon=field["lon"] + turn) for turn in (-360, 0, 360)], "lon")
    return np.array(
        [wide.sel(time=f.time).interp(lat=f.lat + around, lon=f.lon + around) for f in fixes.itertuples()]
    )


@pytest.fixture(scope="module")
def expected():
    """The default cubes of `heights` round `FIXES`."""
    return interpolate_with_xarray(heights())


def make_cubes(paths, fixes=FIXES, **settings):
    return analysis_cubes(paths, fixes, CubeSettings(**settings), Path("store"))


def write_grib(path, field, edition=2, by_column=False, **keys):
    """Append a message for each time and level. `keys` are ecCodes's, and by default name geopotential height."""
    message = eccodes.codes_grib_new_from_samples(f"regular_ll_pl_grib{edition}")
    lat = field["lat"].values
    lon = field["lon"].values
    corners = {"latitudeOfFirst": lat[0], "latitudeOfLast": lat[-1]}
    corners |= {"longitudeOfFirst": lon[0], "longitudeOfLast": lon[-1]}
    grid = {"Ni": len(lon), "Nj": len(lat), "jScansPositively": int(lat[1] > lat[0])}
    grid |= {f"{key}GridPointInDegrees": float(at) for key, at in corners.items()}
    grid |= {"iDirectionIncrementInDegrees": 3.0, "jDirectionIncrementInDegrees": 3.0}
    grid |= {"jPointsAreConsecutive": int(by_column)}
    for key, value in (grid | (keys or {"shortName": "gh"})).items():
        eccodes.codes_set(message, key, value)
    # A change of packing sets this to 0 for the sample's constant field.
    eccodes.codes_set(message, "bitsPerValue", 20)
    with Path(path).open("ab") as file:
        for time in pd.to_datetime(field["time"].values):
            for level in field["level"].values:
                when = {"dataDate": int(f"{time:%Y%m%d}"), "dataTime": time.hour * 100, "level": int(level)}
                eccodes.codes_set_key_vals(message, when)
                values = field.sel(time=time, level=level).fillna(9999).values
                eccodes.codes_set_values(message, values.ravel("F" if by_column else "C"))
                eccodes.codes_write(message, file)


def a_file_a_time(z):
    for number in range(3):
        z.isel(time=number).to_netcdf(f"in/{number}.nc")
