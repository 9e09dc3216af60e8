"""Cubes of WRF's forecast fields. The output is from real WRF runs of an idealised storm."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator
from support import DATA, TESTS

from tcsys import locate
from tcsys.core.errors import NoCubes
from tcsys.cubes import forecast
from tcsys.cubes.dataset import cubes_dataset
from tcsys.cubes.forecast import TrackedRun, wrf_cubes
from tcsys.cubes.getvar import check_wrf_fields
from tcsys.cubes.settings import CubeSettings

SAMPLE = TESTS / "data" / "wrfout_idealised.nc"
SAVED = ["XLAT", "XLONG", "HGT", "P", "PB", "PH", "PHB", "T", "QVAPOR", "U10", "V10", "U", "V", "RAINC"]


def run_of(path, lon=137):
    track = locate(path, 20, lon)
    return TrackedRun("A", track["time"][0].to_pydatetime(), [path], track, observed_domain=False)


def make_cubes(run, wrf, leads=(0, 12, 24), python=None, **settings):
    return wrf_cubes([run], leads, CubeSettings(wrf=wrf, **settings), Path("store"), python)


def interpolate_with_scipy(path, index, field, lats, lons):
    """On a Mercator grid. Points past its edge are moved to the edge."""
    with netCDF4.Dataset(path) as file:
        rows = file["XLAT"][index, :, 0].data
        columns = file["XLONG"][index, 0].data % 360
    points = np.meshgrid(lats.clip(rows[0], rows[-1]), lons.clip(columns[0], columns[-1]), indexing="ij")
    inside = (points[0] == lats[:, None]) & (points[1] == lons)
    return RegularGridInterpolator((rows, columns), field, bounds_error=False)(tuple(points)), inside


def height_at(path, index, hpa):
    with netCDF4.Dataset(path) as file:
        pressure = (file["P"][index] + file["PB"][index]).data
        edges = (file["PH"][index] + file["PHB"][index]).data
    columns = np.concatenate([-np.log(pressure / 100), (edges[1:] + edges[:-1]) / 2 / 9.81])
    return np.apply_along_axis(lambda column: np.interp(-np.log(hpa), *np.split(column, 2)), 0, columns)


@pytest.mark.needs("wrf-python")
@pytest.mark.parametrize("east", [0, 44])
def test_cubes_match_a_plain_calculation_and_mark_the_edge(east, capsys):
    path = Path(shutil.copyfile(SAMPLE, "it's a wrfout"))
    Path("wrf.py").write_text("raise SystemExit('the wrong wrf')")
    with netCDF4.Dataset(path, "a") as file:
        file["XLONG"][:] = (file["XLONG"][:] + east + 180) % 360 - 180
        file.STAND_LON = file.STAND_LON + east
    run = run_of(path, 137 + east)
    wrf = ["slp", {"name": "z", "levels": [1000, 850]}]
    cubes = make_cubes(run, wrf, size=21, step=0.5)
    assert cubes.channels == ("wrf:slp", "wrf:z:1000", "wrf:z:850", "wrf:inside")
    assert (list(cubes.lead), set(cubes.time), cubes.basis) == (
        [0, 12],
        {np.datetime64(run.init)},
        "synthetic",
    )
    assert "1 with no tracked storm" in capsys.readouterr().err
    around = np.arange(-10, 11) / 2
    for (slp, low, high, mask), index in zip(cubes.values, (0, 2), strict=True):
        fix = run.track.iloc[index]
        height, inside = interpolate_with_scipy(
            path, index, height_at(path, index, 850), fix.lat + around, fix.lon + around
        )
        assert np.abs(high - height).max() < 0.2
        assert (mask == inside).all() and 0.2 < mask.mean() < 0.8
        assert slp[10, 10] == pytest.approx(fix.pressure_hpa, abs=0.5)
        # Near sea level in the tropics a hectopascal is 8.9 m, under the surface as above it.
        assert low.min() < -50 and np.abs(low - 8.9 * (slp - 1000)).max() < 4
    assert make_cubes(run, wrf, python="no-such-python", size=21, step=0.5).file == cubes.file
    dataset = cubes_dataset(cubes, run.track.assign(storm="A", init=run.init, lead=[0, 6, 12]))
    assert list(dataset["lon"]) == list(run.track["lon"][[0, 2]])
    assert np.array_equal(dataset["wrf_z_850"], cubes.values[:, 2])


def test_damaged_parts_and_cubes_are_made_again(monkeypatch):
    def ones(centres, *_):
        return (np.ones((2, 31, 31), np.float32) for _ in centres)

    monkeypatch.setattr(forecast, "getvar_cubes", ones)
    run = run_of(SAMPLE)
    make_cubes(run, ["slp"])
    for path in Path().rglob("*.npy"):
        path.write_bytes(path.read_bytes()[:999].ljust(path.stat().st_size, b"\0"))
    assert (make_cubes(run, ["slp"]).values == 1).all()


@pytest.mark.needs("wrf-python")
def test_the_edge_of_a_domain_drawn_round_the_truth_is_never_shown():
    run = replace(run_of(SAMPLE), observed_domain=True)
    with pytest.raises(NoCubes, match="2 with a cube past the edge"):
        make_cubes(run, ["slp"])
    assert make_cubes(run, ["slp"], size=3, step=0.5).values[:, -1].all()


@pytest.mark.needs("wrf-python")
@pytest.mark.parametrize(
    ("field", "reason"),
    [
        ({"name": "avo", "levels": [850]}, "needs WRF's MAPFAC_U, MAPFAC_V, MAPFAC_M, F,.*output_fields.txt"),
        ("slpp", "misspelt"),
        ("z", "needs `levels`"),
        ("uvmet10", "several parts"),
        ("wdir10", "an angle"),
    ],
)
def test_the_check_refuses_before_a_campaign(field, reason):
    with pytest.raises(NoCubes, match=reason):
        check_wrf_fields(CubeSettings(wrf=[field]), SAVED)


@pytest.mark.needs("wrf-python")
def test_what_passes_the_check_and_what_fails_later():
    check_wrf_fields(CubeSettings(wrf=["slp", "pw", "RAINC", {"name": "ua", "levels": [850]}]), SAVED)
    with pytest.raises(NoCubes, match="needs WRF's U,"):
        make_cubes(run_of(SAMPLE), [{"name": "ua", "levels": [850]}])
    with pytest.raises(NoCubes, match="above the model's top"):
        make_cubes(run_of(SAMPLE), [{"name": "z", "levels": [10]}])


@pytest.mark.parametrize("python", ["no-such-python", [sys.executable, "-I", "-S"]])
def test_without_wrf_python_the_remedy_is_given(python):
    with pytest.raises(NoCubes, match="set TCSYS_WRF_PYTHON"):
        check_wrf_fields(CubeSettings(wrf=["slp"]), SAVED, python)


@pytest.mark.needs("wrf-python", "data")
def test_vorticity_peaks_on_the_storm_in_untrimmed_output():
    run = run_of(DATA / "wrf/wrfout_untrimmed_2018-08-01_06.nc", 136)
    vorticity = make_cubes(run, [{"name": "avo", "levels": [850]}], size=9).values[0, 0]
    assert np.unravel_index(vorticity.argmax(), (9, 9)) == (4, 4)
