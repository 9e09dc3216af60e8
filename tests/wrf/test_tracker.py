"""The fields here are synthetic, or from WRF runs of an idealised storm."""

import os
import shutil
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA, TESTS, table, tcsys

from tcsys import UserError, locate
from tcsys.core.sphere import displace, distance_km, offset_km
from tcsys.wrf.domain import Domain
from tcsys.wrf.tracking import wrfout
from tcsys.wrf.tracking.tracker import follow

SAMPLE = TESTS / "data" / "wrfout_idealised.nc"


class Fields:
    """Lows are (lat, lon, depth in hPa). A mountain is (lat, lon), and has a false low on it."""

    dx_km, nested = 27, False

    def __init__(self, step, lows, mountain=None, centre=(20, 140), spin=None):
        self.time = datetime(2020, 1, 1) + timedelta(hours=6 * step)
        self.lat, self.lon = Domain(lat=centre[0], lon=centre[1], e_we=101, e_sn=81, dx_km=27).mass_points()
        self.slp, self.terrain, self.wind = 1010 + 0 * self.lat, 0 * self.lat, None
        for lat, lon, depth in lows:
            self.slp -= depth * np.exp(-((distance_km(lat, lon, self.lat, self.lon) / 130) ** 2))
            if spin:
                east, north = offset_km(lat, lon, self.lat, self.lon)
                self.wind = -spin * north / 50, spin * east / 50
        if mountain:
            self.terrain = 3000 * np.exp(-((distance_km(*mountain, self.lat, self.lon) / 60) ** 2))
            self.slp -= 40 * np.maximum(self.terrain - 1000, 0) / 2000

    def surface(self, window):
        return wrfout.Surface(
            self.slp[window], self.terrain[window], self.wind and tuple(w[window] for w in self.wind)
        )


def lons(track):
    return [round(fix.lon, 1) for fix in track.fixes]


@settings(max_examples=25)
@given(st.floats(-40, 40), st.sampled_from([0, 140, 180]), st.floats(-30, 30), st.floats(-20, 20))
def test_it_finds_the_centre_between_grid_points_anywhere(lat, lon, east, north):
    path = [displace(lat, lon, east * 6 * (step - 2), north * 6 * (step - 2)) for step in range(5)]
    track = follow((Fields(step, [(*at, 20)], centre=(lat, lon)) for step, at in enumerate(path)), *path[0])
    assert track.ending == "complete"
    assert max(distance_km(*at, fix.lat, fix.lon) for at, fix in zip(path, track.fixes, strict=True)) < 3


def test_it_does_not_jump_to_a_deeper_low():
    track = follow((Fields(step, [(20, 142 - step, 8), (23.2, 140, 50)]) for step in range(5)), 20, 142)
    assert lons(track) == [142, 141, 140, 139, 138]


def test_a_storm_that_fills_is_lost_and_its_neighbour_is_not_taken():
    frames = [
        Fields(step, [(20, 142 - step, depth), (20, 137.5, 15)]) for step, depth in enumerate([15, 10, 0, 0])
    ]
    track = follow(frames, 20, 142)
    assert (lons(track), track.ending, track.ended) == ([142, 141], "lost", frames[2].time)


def test_it_does_not_jump_to_high_terrain():
    track = follow((Fields(step, [(20, 142 - step, 10)], mountain=(21.3, 140)) for step in range(5)), 20, 142)
    assert lons(track) == [142, 141, 140, 139, 138]
    assert max(abs(fix.lat - 20) for fix in track.fixes) < 0.05


def test_a_storm_hidden_by_a_mountain_is_picked_up_beyond_it():
    track = follow(
        (Fields(step, [(20, 143 - 1.5 * step, 20)], mountain=(20, 140)) for step in range(5)), 20, 143
    )
    assert (lons(track), track.ending) == ([143, 141.5, 138.5, 137], "complete")


@pytest.mark.parametrize("degrees_a_step", [1, 2, 3.5])
def test_leaving_the_domain(degrees_a_step):
    track = follow((Fields(step, [(20, 144 + degrees_a_step * step, 20)]) for step in range(12)), 20, 144)
    assert track.ending == "left the domain"
    assert lons(track) == [lon for step in range(12) if (lon := 144 + degrees_a_step * step) < 151.6]


@pytest.mark.parametrize(("lat", "spin", "found"), [(20, 1, 1), (20, -1, 0), (-20, -1, 1)])
def test_the_wind_must_be_cyclonic(lat, spin, found):
    assert len(follow([Fields(0, [(lat, 140, 10)], centre=(lat, 140), spin=spin)], lat, 140).fixes) == found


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
    ours = [frame.surface((slice(None), slice(None))).slp_hpa for frame in wrfout.frames([Path("hilly.nc")])]
    assert np.abs(np.load("slp.npy") - ours).max() < 0.01


@pytest.mark.needs("data")
def test_locate_is_within_a_cell_of_the_listed_minima():
    listed = pd.read_csv(DATA / "wrf/wrfout_trimmed_series.slp_min.txt", sep=" ", comment="#", header=None)
    track = locate(DATA / "wrf", 20, 137)
    assert len(track) == 9
    assert distance_km(track["lat"], track["lon"], listed[4], listed[5]).max() < 27


@pytest.mark.parametrize("form", ["NETCDF3_64BIT", "NETCDF4"])
def test_output_that_is_cut_short_is_refused(form):
    with xr.open_dataset(TESTS / "data/wrfout_idealised.nc", decode_cf=False) as output:
        output.to_netcdf("wrfout", format=form, unlimited_dims=["Time"])
    assert len(locate("wrfout", 20, 137))
    os.truncate("wrfout", Path("wrfout").stat().st_size - 4)
    with pytest.raises(UserError, match="cannot be read as WRF output"):
        locate("wrfout", 20, 137)
