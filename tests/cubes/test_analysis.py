"""Which fixes get a cube from the analyses, and what the user is told of the others. The fields are synthetic."""

import numpy as np
import pandas as pd
import pytest
from analysis_files import FIXES, TIMES, expected, heights, make_cubes, one_process, write_grib  # noqa: F401

from tcsys.core.errors import NoCubes
from tcsys.cubes.settings import DEFAULT_LEVELS


@pytest.mark.parametrize("kind", ["netCDF", "GRIB"])
def test_an_incomplete_cube_is_left_out_and_counted(kind, capsys, expected):
    z = heights()
    z.loc[TIMES[1], 500, 30, 174] = np.nan
    if kind == "netCDF":
        z.to_netcdf("a")
    else:
        write_grib("a", z, shortName="gh", bitmapPresent=1)
    others = FIXES[:2].assign(storm=["polar", "between"], lat=[80, 20], time=[TIMES[0], "2016-08-01 03:00"])
    cubes = make_cubes("a", pd.concat([others, FIXES]))
    assert np.abs(cubes.values - expected[[0, 1, 3]]).max() < 0.01
    messages = capsys.readouterr().err
    assert (
        "3 of 6 fixes" in messages
        and "1 with no field" in messages
        and "2 with a cube that reaches past" in messages
    )


@pytest.mark.parametrize(
    ("change", "settings", "reason"),
    [
        (lambda z: z, {"levels": [850]}, "no z850; they offer z at 1000, 700, 500, 250 hPa"),
        (lambda z: z, {"variables": ["vorticity"]}, "no vo1000"),
        (lambda z: z.assign_attrs(units="furlong"), {}, "z has the unit 'furlong'"),
        (lambda z: z.assign_attrs(cell_methods="time: mean"), {}, "mean over time"),
        (lambda z: z.assign_attrs(statistic="Mean"), {}, "mean over time"),
        (lambda z: z.assign_attrs(long_name="Daily mean height"), {}, "mean over time"),
        (lambda z: z.assign_coords(time=("time", TIMES, {"time_shift": "0 days"})), {}, "mean over time"),
        (lambda z: z.convert_calendar("noleap"), {}, "not real dates"),
        (lambda z: z.sel(level=500, drop=True), {}, "put it in the file's name"),
        (lambda z: z.expand_dims(step=2), {}, "dimension 'step'"),
        (lambda z: z.sel(lat=slice(30, 0)), {}, "spans 30 degrees"),
        (lambda z: z.assign_coords(time=TIMES + pd.Timedelta(days=365)), {}, "fields are from 2017-08-01"),
    ],
)
def test_no_cubes_says_why(change, settings, reason):
    change(heights()).to_netcdf("a.nc")
    with pytest.raises(NoCubes, match=reason):
        make_cubes("a.nc", **settings)


def test_levels_follow_the_files_only_when_not_given(capsys):
    dataset = heights().sel(level=[500]).to_dataset()
    dataset.assign_attrs(title="Synthetic heights").to_netcdf("a.nc")
    cubes = make_cubes("a.nc")
    assert (cubes.channels, cubes.basis) == (("z500",), "synthetic")
    assert "follow the files: z500" in capsys.readouterr().err
    with pytest.raises(NoCubes, match="no z1000"):
        make_cubes("a.nc", levels=DEFAULT_LEVELS)


def test_the_first_path_wins(expected):
    heights().to_netcdf("b.nc")
    write_grib("a", heights() + 30)
    assert np.abs(make_cubes(["b.nc", "a"]).values - expected).max() < 0.01
    assert np.abs(make_cubes(["a", "b.nc"]).values - expected - 30).max() < 0.01
