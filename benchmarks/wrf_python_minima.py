"""The baseline of tracking.py, which runs it with the Python that has wrf-python. Its arguments: FOLDER REPEATS."""

import json
import sys
import timeit
from pathlib import Path

import netCDF4
import numpy as np
import wrf


def find_minima():
    """Each time's latitude, longitude and pressure in hPa at the lowest sea-level pressure."""
    minima = []
    for path in sorted(Path(sys.argv[1]).iterdir()):
        with netCDF4.Dataset(path) as file:
            slp = wrf.getvar(file, "slp", meta=False)
            j, i = np.unravel_index(slp.argmin(), slp.shape)
            minima.append((file["XLAT"][0, j, i], file["XLONG"][0, j, i], slp[j, i]))
    return minima


seconds = min(timeit.repeat(find_minima, number=1, repeat=int(sys.argv[2])))
print(json.dumps([seconds, [float(hpa) for _, _, hpa in find_minima()]]))
