"""Track four storms through a 120 h global forecast, reading included: tcsys against xarray and a box's minimum.

    python benchmarks/grids.py [FOLDER]

The fields are synthetic. The baseline gives only the lowest grid point within 5 degrees of the last one, and the
strongest wind there.
"""

import subprocess
import sys
import tempfile
import timeit
from datetime import datetime
from pathlib import Path

import eccodes
import numpy as np
import pandas as pd
import xarray as xr

from tcsys import wrf_guidance
from tcsys.core.sphere import distance_km, offset_km
from tcsys.tracks.tables import to_csv

START = datetime(2020, 8, 1)
LEADS = range(0, 121, 6)
STORMS = pd.DataFrame({"storm": list("ABCD"), "time": START, "lat": 15.0, "lon": [70.0, 140, 240, 320]})
GRIB_NAMES = {"msl": "msl", "u10": "10u", "v10": "10v"}


def make_forecast(step_degrees):
    lat = np.arange(90, -90.01, -step_degrees)
    lon = np.arange(0, 360, step_degrees)
    values = np.random.default_rng(0).normal(0, 0.3, (3, len(LEADS), len(lat), len(lon))).astype("f4")
    values[0] += 101_000
    for step, lead in enumerate(LEADS):
        for start_lon in STORMS["lon"]:
            rows = np.flatnonzero(abs(lat - 20) < 15)
            columns = np.flatnonzero(abs(lon - start_lon + 10) < 20)
            east, north = offset_km(15 + 0.08 * lead, start_lon - 0.15 * lead, lat[rows, None], lon[columns])
            bell = np.exp(-(east**2 + north**2) / 250**2)
            values[:, step, rows[:, None], columns] += [-3000 * bell, -0.3 * north * bell, 0.3 * east * bell]
    variables = {
        name: (("step", "latitude", "longitude"), v) for name, v in zip(GRIB_NAMES, values, strict=True)
    }
    steps = pd.to_timedelta(LEADS, unit="h")
    return xr.Dataset(variables, {"time": START, "step": steps, "latitude": lat, "longitude": lon})


def write_grib(forecast, path):
    lon = forecast["longitude"].values
    grid = {
        "Ni": len(lon),
        "Nj": len(forecast["latitude"]),
        "dataDate": 20200801,
        "dataTime": 0,
        "bitsPerValue": 16,
    }
    grid |= {"latitudeOfFirstGridPointInDegrees": 90.0, "latitudeOfLastGridPointInDegrees": -90.0}
    grid |= {"longitudeOfFirstGridPointInDegrees": 0.0, "longitudeOfLastGridPointInDegrees": lon[-1]}
    grid |= {"iDirectionIncrementInDegrees": lon[1], "jDirectionIncrementInDegrees": lon[1]}
    with path.open("wb") as file:
        for name, short_name in GRIB_NAMES.items():
            message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
            for key, value in (grid | {"shortName": short_name}).items():
                eccodes.codes_set(message, key, value)
            for lead, plane in zip(LEADS, forecast[name].values, strict=True):
                eccodes.codes_set(message, "step", lead)
                eccodes.codes_set_values(message, plane.ravel().astype(float))
                eccodes.codes_write(message, file)


def track_with_xarray(path):
    """The latitude, longitude and wind of each storm and lead."""
    options = {"engine": "cfgrib", "backend_kwargs": {"indexpath": ""}} if path.suffix == ".grib" else {}
    centres = {storm: (lat, lon) for storm, _, lat, lon in STORMS.to_numpy()}
    fixes = {storm: [] for storm in centres}
    with xr.open_dataset(path, decode_timedelta=True, **options) as forecast:
        for step in range(len(LEADS)):
            fields = forecast.isel(step=step).load()
            for storm, (lat, lon) in centres.items():
                box = fields.sel(latitude=slice(lat + 5, lat - 5), longitude=slice(lon - 5, lon + 5))
                lowest = box.isel(box["msl"].argmin(...))
                centres[storm] = (float(lowest["latitude"]), float(lowest["longitude"]))
                fixes[storm].append((*centres[storm], float(np.hypot(box["u10"], box["v10"]).max())))
    return np.concatenate(list(fixes.values()))


def best_seconds(function, *arguments):
    return min(timeit.repeat(lambda: function(*arguments), number=1, repeat=3))


def run_command(path):
    command = [sys.executable, "-m", "tcsys", "guidance", path, "--tracks", path.with_name("tracks.csv")]
    subprocess.run(command, check=True, capture_output=True)


def main(folder):
    (folder / "tracks.csv").write_text(to_csv(STORMS))
    print("degrees,format,xarray_s,tcsys_s,ratio,command_s,largest_difference_km")
    for step_degrees in (1.0, 0.25):
        forecast = make_forecast(step_degrees)
        write_grib(forecast, folder / "ai.grib")
        forecast.to_netcdf(folder / "ai.nc")
        for path in (folder / "ai.grib", folder / "ai.nc"):
            xarray_s = best_seconds(track_with_xarray, path)
            tcsys_s = best_seconds(wrf_guidance, path, STORMS)
            command_s = best_seconds(run_command, path)
            ours = wrf_guidance(path, STORMS)
            km = distance_km(ours["lat"], ours["lon"], *track_with_xarray(path).T[:2]).max()
            times = f"{xarray_s:.2f},{tcsys_s:.2f},{xarray_s / tcsys_s:.1f},{command_s:.2f}"
            print(f"{step_degrees},{path.suffix[1:]},{times},{km:.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if len(sys.argv) > 1 else None) as temporary:
        main(Path(temporary))
