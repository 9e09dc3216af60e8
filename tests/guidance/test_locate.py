"""`locate`, on WRF's output for an idealised storm."""

import os
import shutil
from pathlib import Path

import netCDF4
import pandas as pd
import pytest
import xarray as xr
from support import DATA, TESTS, table, tcsys

from tcsys import UserError, locate
from tcsys.core.sphere import distance_km

SAMPLE = TESTS / "data" / "wrfout_idealised.nc"


def test_locate_in_real_output():
    track = table(tcsys("locate", SAMPLE, "--near", "20,137"))
    assert list(track["pressure_hpa"]) == pytest.approx([992.981, 995.264, 992.511], abs=0.01)
    assert list(track["lon"]) == pytest.approx([137.01, 135.97, 134.94], abs=0.13)


def test_locate_refuses_what_it_cannot_do():
    with pytest.raises(UserError, match="beyond the domain's edge"):
        locate(SAMPLE, -20, 137)
    with pytest.raises(UserError, match="cannot be read"):
        locate(__file__, 20, 137)
    with netCDF4.Dataset(shutil.copyfile(SAMPLE, "other.nc"), "a") as other:
        other.SIMULATION_START_DATE = "2018-07-31_00:00:00"
    with pytest.raises(UserError, match="different runs"):
        locate([SAMPLE, "other.nc"], 20, 137)


@pytest.mark.needs("data")
def test_locate_is_within_a_cell_of_the_listed_minima():
    listed = pd.read_csv(DATA / "wrf/wrfout_trimmed_series.slp_min.txt", sep=" ", comment="#", header=None)
    track = locate(DATA / "wrf", 20, 137)
    assert len(track) == 9
    assert distance_km(track["lat"], track["lon"], listed[4], listed[5]).max() < 27


@pytest.mark.parametrize("form", ["NETCDF3_64BIT", "NETCDF4"])
def test_output_that_is_cut_short_is_refused(form):
    with xr.open_dataset(SAMPLE, decode_cf=False) as output:
        output.to_netcdf("wrfout", format=form, unlimited_dims=["Time"])
    assert len(locate("wrfout", 20, 137))
    os.truncate("wrfout", Path("wrfout").stat().st_size - 4)
    with pytest.raises(UserError, match="cannot be read as WRF output"):
        locate("wrfout", 20, 137)
