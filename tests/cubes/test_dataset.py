"""Cubes as xarray datasets and netCDF files, and `tcsys cubes`, which writes them."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from analysis_files import FIXES, expected, heights, interpolate_with_xarray, make_cubes, one_process  # noqa: F401
from typer.testing import CliRunner

from tcsys import UserError
from tcsys.cli.cubes import commands
from tcsys.cubes.dataset import read_cubes, write_cubes
from tcsys.tracks.tables import to_csv


def test_the_command_centres_cubes_on_the_chosen_agencys_storms(expected):
    heights().to_netcdf("a.nc")
    table = FIXES[:2].rename(columns={"storm": "SID", "time": "ISO_TIME", "lat": "USA_LAT", "lon": "USA_LON"})
    table.assign(LAT=5, LON=100, BASIN=["WP", "NA"]).to_csv("ibtracs.csv", index=False)
    options = ["--tracks", "ibtracs.csv", "--agency", "usa", "--basin", "NA", "--out", "c.nc"]
    assert CliRunner().invoke(commands, ["a.nc", *options]).exit_code == 0
    cubes = xr.load_dataset("c.nc")
    assert list(cubes["storm"]) == ["B"]
    assert np.abs(cubes["z"].values[0] - expected[1]).max() < 0.01


def test_the_command_writes_what_the_reader_takes_back():
    z = heights()
    xr.Dataset({"z": z, "t": (z / 100).assign_attrs(units="degC")}, attrs={"basis": "made up"}).to_netcdf(
        "a.nc"
    )
    Path("tracks.csv").write_text(to_csv(FIXES))

    def run(*options):
        return CliRunner().invoke(
            commands, ["a.nc", "--tracks", "tracks.csv", *options], catch_exceptions=False
        )

    for _ in range(2):
        run("--out", "c.nc", "--variables", "t,z", "--levels", "500,700", "--size", "41", "--step", "0.5")
    cubes = make_cubes("c.nc", FIXES.assign(storm=list("WXYZ")))
    assert (cubes.channels, cubes.step_degrees, cubes.basis) == (
        ("t500", "t700", "z500", "z700"),
        0.5,
        "made up",
    )
    wanted = interpolate_with_xarray(z.sel(level=[500, 700]), FIXES, 41, 0.5)
    assert np.abs(cubes.values - np.concatenate([wanted / 100 + 273.15, wanted], axis=1)).max() < 0.01
    with pytest.raises(UserError, match="is not a file of cubes"):
        run("--out", "a.nc")
    with pytest.raises(UserError, match="--size: must be odd"):
        run("--out", "d.nc", "--size", "30")


def test_storm_centred_fields_move_to_another_agencys_fixes(expected):
    heights().to_netcdf("a.nc")
    dataset = read_cubes("a.nc", FIXES)
    assert dataset["z"].dims == ("fix", "level", "dlat", "dlon") and (dataset["lon"] == FIXES["lon"]).all()
    write_cubes(dataset, Path("c.nc"))
    cubes = make_cubes("c.nc", FIXES.assign(lon=(FIXES["lon"] + [1, 3, -1, 0]) % 360))
    assert list(cubes.storm) == list("AAC")
    wanted = [expected[0, :, 1:-1, 2:], expected[2, :, 1:-1, :-2], expected[3, :, 1:-1, 1:-1]]
    assert np.abs(cubes.values - wanted).max() < 0.01
