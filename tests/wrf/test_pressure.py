"""The reduction to sea level, against wrf-python's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from support import TESTS

from tcsys.wrf.tracking import wrfout

SAMPLE = TESTS / "data" / "wrfout_idealised.nc"
WHOLE_GRID = (slice(None), slice(None))


@pytest.mark.needs("wrf-python")
def test_pressure_agrees_with_wrf_python():
    # Raising and cooling the eastern part takes the reduction through high ground and both its branches.
    with netCDF4.Dataset(shutil.copyfile(SAMPLE, "hilly.nc"), "a") as file:
        height = np.linspace(-1000, 3500, file["P"].shape[-1]).clip(0)
        file["PHB"][:] += 9.81 * height
        file["PB"][:] *= np.exp(-height / 8400)
        file["T"][:] -= np.linspace(0, 25, file["P"].shape[-2])[:, None]
    script = (
        "import netCDF4, numpy, wrf; numpy.save('slp', wrf.getvar(netCDF4.Dataset('hilly.nc'), 'slp', None))"
    )
    subprocess.run([os.environ.get("TCSYS_WRF_PYTHON", sys.executable), "-c", script], check=True)
    ours = [frame.read_surface(WHOLE_GRID).slp_hpa for frame in wrfout.read_frames([Path("hilly.nc")])]
    assert np.abs(np.load("slp.npy") - ours).max() < 0.01
