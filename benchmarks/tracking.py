"""Track a 72 h run, reading included: tcsys against wrf-python's `getvar("slp")` and a minimum.

    python benchmarks/tracking.py

TCSYS_WRF_PYTHON must name a Python that has wrf-python. The fields are synthetic, in one file a time.
"""

import json
import os
import subprocess
import tempfile
import timeit
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np

from tcsys import locate
from tcsys.core.sphere import distance_km
from tcsys.wrf.domain import Domain
from tcsys.wrf.filenames import format_time, wrfout_name
from tcsys.wrf.nests import outer_mass_points

LEVELS = 32
TIMES = 13
REPEATS = 5
START_LAT = 17
START_LON = 140
AT_SURFACE = ("Time", "south_north", "west_east")
ON_LEVELS = ("Time", "bottom_top", "south_north", "west_east")
ON_EDGES = ("Time", "bottom_top_stag", "south_north", "west_east")


def write_run(folder, columns, rows):
    """Write a low of 30 hPa that moves west-north-west over the sea."""
    lat, lon = outer_mass_points(Domain(lat=19, lon=135, e_we=columns + 1, e_sn=rows + 1, dx_km=27))
    edges_m = 20_000 * np.linspace(0, 1, LEVELS + 1)[:, None, None] ** 1.7 + np.zeros_like(lat)
    height_m = (edges_m[1:] + edges_m[:-1]) / 2
    decay = np.exp(-height_m / 8000)
    sizes = {
        "Time": None,
        "DateStrLen": 19,
        "bottom_top": LEVELS,
        "bottom_top_stag": LEVELS + 1,
        "south_north": rows,
        "west_east": columns,
    }
    for step in range(TIMES):
        time = datetime(2020, 8, 1) + timedelta(hours=6 * step)
        from_centre_km = distance_km(START_LAT + 0.3 * step, START_LON - 0.8 * step, lat, lon)
        depth_pa = 3000 * np.exp(-((from_centre_km / 200) ** 2))
        fields = {
            "XLAT": (AT_SURFACE, lat),
            "XLONG": (AT_SURFACE, lon),
            "HGT": (AT_SURFACE, np.zeros_like(lat)),
            "P": (ON_LEVELS, -depth_pa * decay),
            "PB": (ON_LEVELS, 101_000 * decay),
            "T": (ON_LEVELS, height_m / 250),
            "QVAPOR": (ON_LEVELS, 0.018 * decay**3),
            "PH": (ON_EDGES, np.zeros_like(edges_m)),
            "PHB": (ON_EDGES, 9.81 * edges_m),
        }
        with netCDF4.Dataset(folder / wrfout_name(time), "w", format="NETCDF3_64BIT_OFFSET") as file:
            file.DX = 27_000.0
            for name, size in sizes.items():
                file.createDimension(name, size)
            characters = np.array(list(format_time(time)), "S1")
            file.createVariable("Times", "S1", ("Time", "DateStrLen"))[0] = characters
            for name, (dimensions, values) in fields.items():
                file.createVariable(name, "f4", dimensions)[0] = values


def track_with_wrf_python(folder):
    """The least seconds that wrf-python took, without its start, and each time's lowest pressure in hPa."""
    script = Path(__file__).with_name("wrf_python_minima.py")
    command = [os.environ["TCSYS_WRF_PYTHON"], script, folder, str(REPEATS)]
    return json.loads(subprocess.check_output(command))


def main():
    print("grid,wrf_python_s,tcsys_s,ratio,largest_difference_hpa")
    for columns, rows in ((80, 60), (200, 160), (600, 480)):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            write_run(folder, columns, rows)
            wrf_python_s, wrf_python_hpa = track_with_wrf_python(folder)
            track = partial(locate, folder, START_LAT, START_LON)
            tcsys_s = min(timeit.repeat(track, number=1, repeat=REPEATS))
            differences_hpa = wrf_python_hpa - track()["pressure_hpa"]
        ratio = wrf_python_s / tcsys_s
        largest_hpa = np.abs(differences_hpa).max()
        print(f"{columns} x {rows},{wrf_python_s:.3f},{tcsys_s:.3f},{ratio:.1f},{largest_hpa:.4f}")


if __name__ == "__main__":
    main()
