"""Guidance from a user's WRF runs. The files here are rearranged copies of one idealised storm's output."""

from datetime import datetime, timedelta
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
from support import TESTS, table, tcsys

from tcsys import UserError, locate, read_forecasts, wrf_guidance
from tcsys.tracks.tables import to_csv
from tcsys.wrf.filenames import format_time

SAMPLE = TESTS / "data" / "wrfout_idealised.nc"
START = datetime(2018, 8, 1)
TRACKS = pd.DataFrame(
    [("A", START, 20.3, 137.2), ("far", START, 20, 160), ("B", START + timedelta(days=9), 20, 137)],
    columns=["storm", "time", "lat", "lon"],
)
# The sample's central pressure at leads of 0, 6 and 12 h.
HPA = [992.98, 995.26, 992.51]


def write_wrfout(folder, steps=(0, 1, 2), grid=1, days=0, resumed=0, deeper=0, east=0, late_s=0, suffix=""):
    """Write some of the sample's three times as one file of a run that starts `days` after START.

    The storm is `deeper` hPa deeper, which marks the file that a fix came from, and `east` degrees further east.
    `resumed` is the hour of a restart, and each time is written `late_s` later than the last. A nest claims a finer
    grid, and has the same cells.
    """
    start = START + timedelta(days=days)
    stamps = [format_time(start + step * timedelta(hours=6, seconds=late_s)) for step in steps]
    path = Path(folder) / f"wrfout_d0{grid}_{stamps[0]}{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    with netCDF4.Dataset(SAMPLE) as old, netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as new:
        old.set_auto_chartostring(False)
        new.setncatts({"GRID_ID": grid, "DX": old.DX - grid, "SIMULATION_START_DATE": format_time(start)})
        new.START_DATE = format_time(start + timedelta(hours=resumed))
        for name, size in old.dimensions.items():
            new.createDimension(name, None if name == "Time" else len(size))
        for name, variable in old.variables.items():
            new.createVariable(name, variable.dtype, variable.dimensions)[:] = variable[list(steps)]
        new["Times"][:] = np.array([list(stamp) for stamp in stamps], "S1")
        new["P"][:] -= 100 * deeper
        new["XLONG"][:] += east
    return path


def depths(guidance):
    """For each model, how much deeper than the sample each lead is."""
    sample_hpa = guidance["lead"].map(pd.Series(HPA, index=[0, 6, 12]))
    deeper = (sample_hpa - guidance["pressure_hpa"]).round()
    return deeper.groupby(guidance["model"]).agg(list).to_dict()


def test_the_command_takes_a_folder_of_runs():
    write_wrfout("runs/august", late_s=108)
    for step in range(3):
        write_wrfout("runs/august", [step], days=9)
    Path("runs/august/wrfout_notes.txt").write_text("notes")
    Path("tracks.csv").write_text(to_csv(TRACKS))
    done = tcsys("guidance", "runs", "--tracks", "tracks.csv", "--name", "mine")
    assert table(done)["storm"].tolist() == list("AAABBB")
    assert table(done)["lead"].tolist() == [0, 6, 12, 0, 6, 12]
    assert "2 forecasts from 2 of 2 runs" in done.stderr
    Path("guidance.csv").write_text(done.stdout)
    guidance = read_forecasts("guidance.csv")
    assert (set(guidance["model"]), set(guidance["basis"])) == ({"mine"}, {"hindcast"})
    assert list(guidance["lon"][:3]) == pytest.approx(locate(SAMPLE, 20, 137)["lon"], abs=1e-3)


@pytest.mark.parametrize("where", ["run", "run/more", "more"])
def test_a_restart_wins_where_it_overlaps(where):
    write_wrfout("run", [0, 1])
    write_wrfout(where, [1, 2], resumed=3, deeper=5)
    assert depths(wrf_guidance(".", TRACKS)) == {"wrf": [0, 5, 5]}


@pytest.mark.parametrize("where", ["run", "run/more"])
def test_an_auxiliary_stream_gives_its_start_in_minutes(where):
    paths = [
        write_wrfout("run", [0]),
        write_wrfout("run", [1]),
        write_wrfout(where, [2], resumed=6),
        write_wrfout("run", [0], days=9),
    ]
    for path, minutes in zip(paths, (0, 360, 720, 0), strict=True):
        with netCDF4.Dataset(path, "a") as file:
            file.delncattr("SIMULATION_START_DATE")
            file["XTIME"][0] = minutes
    assert list(wrf_guidance("run", TRACKS)["lead"]) == [0, 6, 12, 0]


@pytest.mark.parametrize("where", ["run", "run/d02"])
def test_the_finest_grid_that_holds_the_storm_is_used(where):
    write_wrfout("run")
    write_wrfout(where, [0, 1], grid=2, deeper=5)
    write_wrfout(where, grid=3, deeper=9, east=20)
    assert depths(wrf_guidance("run", TRACKS)) == {"wrf": [5, 5, 0]}
    assert list(locate("run", 20, 137)["pressure_hpa"]) == pytest.approx(np.subtract(HPA, [5, 5, 0]), abs=0.2)


@pytest.mark.parametrize("layout", ["{member}/{case}", "{case}/{member}", "{case}_{member}"])
def test_a_member_has_one_name_in_every_case(layout):
    write_wrfout(layout.format(case="aug01", member="ysu"))
    write_wrfout(layout.format(case="aug01", member="myj"), [0], deeper=5)
    write_wrfout(layout.format(case="aug01", member="myj") + "/rst", [1, 2], resumed=3, deeper=7)
    write_wrfout(layout.format(case="aug10", member="myj"), [0], days=9, deeper=2)
    assert depths(wrf_guidance(".", TRACKS)) == {"wrf-myj": [5, 7, 7, 2], "wrf-ysu": [0, 0, 0]}


def test_two_storms_runs_from_one_start_are_not_members():
    write_wrfout("a")
    write_wrfout("far", east=23, deeper=5)
    guidance = wrf_guidance(".", TRACKS)
    assert depths(guidance) == {"wrf": [0, 0, 0, 5, 5, 5]}
    assert list(guidance["storm"].unique()) == ["A", "far"]


def test_two_runs_in_one_folder_are_never_mixed():
    write_wrfout("run")
    write_wrfout("run", suffix="_copy")
    assert len(wrf_guidance("run", TRACKS)) == 3
    write_wrfout("run", deeper=1, suffix="_other")
    with pytest.raises(UserError, match="give each run its own folder"):
        wrf_guidance("run", TRACKS)


def test_what_is_left_out_is_said(capsys):
    write_wrfout("good")
    write_wrfout("no storm", days=3)
    write_wrfout("no start", [2], days=9, resumed=6)
    Path("good/wrfout_d01_cut").write_bytes(b"")
    assert len(wrf_guidance(".", TRACKS)) == 3
    stderr = capsys.readouterr().err
    for part in ("wrfout_d01_cut: cannot be read", "no storm at that time", "first 6 h", "1 of 3 runs"):
        assert part in stderr
