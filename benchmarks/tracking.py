"""Track a 72 h run, reading included: tcsys against wrf-python's `getvar("slp")` and a minimum.

    python benchmarks/tracking.py

It needs wrf-python beside tcsys, as in the Python image. The fields are synthetic, in one file a time.
"""

import tempfile
import timeit
from datetime import datetime, timedelta
from pathlib import Path

import netCDF4
import numpy as np
import wrf

from tcsys import locate
from tcsys.core.sphere import distance_km
from tcsys.wrf.domain import Domain

LEVELS, TIMES = 32, 13


def write_run(folder, columns, rows):
    lat, lon = Domain(lat=19, lon=135, e_we=columns + 1, e_sn=rows + 1, dx_km=27).mass_points()
    edges = 20_000 * np.linspace(0, 1, LEVELS + 1)[:, None, None] ** 1.7 + 0 * lat
    height = (edges[1:] + edges[:-1]) / 2
    for step in range(TIMES):
        stamp = f"{datetime(2020, 8, 1) + timedelta(hours=6 * step):%Y-%m-%d_%H:%M:%S}"
        low = 3000 * np.exp(-((distance_km(17 + 0.3 * step, 140 - 0.8 * step, lat, lon) / 200) ** 2))
        decay = np.exp(-height / 8000)
        fields = {"XLAT": lat, "XLONG": lon, "HGT": 0 * lat, "P": -low * decay, "PB": 101_000 * decay}
        fields |= {"T": height / 250, "QVAPOR": 0.018 * decay**3, "PH": 0 * edges, "PHB": 9.81 * edges}
        with netCDF4.Dataset(folder / f"wrfout_d01_{stamp}", "w", format="NETCDF3_64BIT_OFFSET") as file:
            file.DX = 27_000.0
            sizes = {"Time": None, "DateStrLen": 19, "bottom_top": LEVELS, "bottom_top_stag": LEVELS + 1}
            for name, size in (sizes | {"south_north": rows, "west_east": columns}).items():
                file.createDimension(name, size)
            file.createVariable("Times", "S1", ("Time", "DateStrLen"))[0] = np.array(list(stamp), "S1")
            for name, values in fields.items():
                vertical = ["bottom_top" + "_stag" * (len(values) > LEVELS)] * (values.ndim == 3)
                file.createVariable(name, "f4", ("Time", *vertical, "south_north", "west_east"))[0] = values


def usual(folder):
    minima = []
    for path in sorted(folder.iterdir()):
        with netCDF4.Dataset(path) as file:
            slp = wrf.getvar(file, "slp", meta=False)
            j, i = np.unravel_index(slp.argmin(), slp.shape)
            minima.append((file["XLAT"][0, j, i], file["XLONG"][0, j, i], slp[j, i]))
    return np.array(minima)


def main():
    print("grid,wrf_python_s,tcsys_s,ratio,largest_difference_hpa")
    for columns, rows in ((80, 60), (200, 160), (600, 480)):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_run(folder, columns, rows)
            jobs = (lambda folder=folder: usual(folder), lambda folder=folder: locate(folder, 17, 140))
            theirs, ours = (min(timeit.repeat(job, number=1, repeat=5)) for job in jobs)
            difference = np.abs(jobs[0]()[:, 2] - jobs[1]()["pressure_hpa"]).max()
            print(f"{columns} x {rows},{theirs:.3f},{ours:.3f},{theirs / ours:.1f},{difference:.4f}")


if __name__ == "__main__":
    main()
