"""What `read_tracks` and `read_forecasts` do for every format. The storms are made up, but for the last test's."""

import gzip
from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA
from track_files import (
    ADECK,
    CLEAN,
    CMA,
    GUIDANCE,
    reused_folder,
    save_file,
)

from tcsys import UserError, read_forecasts, read_tracks
from tcsys.tracks.tables import to_csv
from tcsys.tracks.validation import validate_tracks


@pytest.mark.parametrize(
    ("start", "lat", "season"),
    [
        ("2018-12-31", -12, 2019),
        ("2019-06-30", -12, 2019),
        ("2019-07-01", -12, 2020),
        ("2018-12-31", 12, 2018),
    ],
)
def test_a_southern_season_runs_from_july(start, lat, season):
    times = pd.date_range(start, periods=8, freq="6h")
    table = pd.DataFrame({"storm": "A", "time": times, "lat": lat, "lon": 170})
    assert (
        set(read_tracks(save_file(to_csv(table)))["season"])
        == set(validate_tracks(table)["season"])
        == {season}
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("14.5", "114.5"), "line 2: the latitude"),
        (CLEAN.replace("990", "99000"), "line 3: .*pascals"),
        (CLEAN.replace("135.2", "135,2"), "line 3: 8 cells"),
        (CLEAN.replace("A,", "a,", 1), "line 3: storm 'A' is nearly 'a'"),
        (CLEAN.replace("wind_kt", "wind"), "has no unit"),
        (CLEAN.replace("2018-09-13T06:00", "01/02/2018 06:00"), "line 2: .*day first or month first"),
        (CLEAN.replace("2018-09-13T06:00", "43356.25"), "bare number"),
        (CLEAN.replace("time", "when"), "no column 'time'"),
        (CLEAN.replace("name,time", "Time (local),date"), "the zone of"),
        (CLEAN.replace("2018-09-13T06:00", "9/13/18 6:00"), "line 2: .*two-digit year"),
        (CLEAN.replace("2018-09-13T06:00", "2018-13-09 06:00"), "line 2: .*not a date"),
        (CLEAN.replace("2018-09-13T06:00", "Sep 2018"), "line 2: .*not a whole date"),
        (CLEAN.replace("Delta", '"Delta', 1), "line 2: a quotation mark"),
        (CLEAN.replace("lat,", "lat (S),"), "line 3: .*a minus sign, and a hemisphere"),
        (GUIDANCE, "a table of forecasts"),
        (CLEAN[:-11], "line 3: the file stops"),
        (CLEAN.replace("14T00", "13T06"), "line 3: A is far from"),
        (b"\x89HDF and no more", "cannot be read"),
        ("Dear colleague,\n", "not a format"),
        (ADECK, "found no best tracks"),
        (gzip.compress(CMA.encode())[:-9], "cannot be read"),
    ],
)
def test_bad_input_is_named(content, message):
    with pytest.raises(UserError, match=message):
        read_tracks(save_file(content))


# Times, and positions in tenths of a degree.
FIX_LISTS = st.lists(
    st.tuples(
        st.datetimes(datetime(1990, 2, 1), datetime(1990, 3, 1)), st.integers(1, 899), st.integers(0, 3599)
    ),
    min_size=1,
    max_size=5,
    unique_by=lambda fix: f"{fix[0]:%m%d%H}",
)


# Each format's header, and its line for a fix.
LINE_TEMPLATES = {
    "cma": ("66666 0000 {n} 0003 0000 0 6 X 20200101\n", "{t:%Y%m%d%H} 1 {lat} {lon} 1000 20\n"),
    "jma": ("66666 9003 {n} 9003 0 6 X 20200101\n", "{t:%y%m%d%H} 002 2 {lat:03} {lon:04} 1000\n"),
    "atcf": ("", "WP, 03, {t:%Y%m%d%H}, , BEST, 0, {lat}N, {atcf}, 30, 1000\n"),
    "hurdat": ("AL031990, X, {n},\n", "{t:%Y%m%d, %H}00, , TS, {north}N, {west}W, 30, 1000\n"),
    "ibtracs": (
        "SID,ISO_TIME,LAT,LON\n ,,degrees_north,degrees_east\n",
        "X,{t:%F %H}:00:00,{north},{signed}\n",
    ),
    "csv": ("storm,time,lat,lon\n", "X,{t:%Y-%m-%d %H}:00,{lat}e-1,{lon}e-1\n"),
}


@reused_folder
@given(st.sampled_from(sorted(LINE_TEMPLATES)), FIX_LISTS)
def test_every_format_returns_what_was_written(kind, fixes):
    header, line = LINE_TEMPLATES[kind]
    body = (
        line.format(
            t=t,
            lat=lat,
            lon=lon,
            atcf=f"{lon}E" if lon < 1800 else f"{3600 - lon}W",
            north=lat / 10,
            west=(3600 - lon) / 10,
            signed=lon / 10 if lon < 1800 else (lon - 3600) / 10,
        )
        for t, lat, lon in fixes
    )
    read = read_tracks(save_file(header.format(n=len(fixes)) + "".join(body)))
    expected = sorted((f"{t:%m%d%H}", lat / 10, lon / 10) for t, lat, lon in fixes)
    assert list(zip(read["time"].dt.strftime("%m%d%H"), read["lat"], read["lon"], strict=True)) == expected


@pytest.mark.needs("data")
def test_the_public_archives():
    cma = read_tracks(DATA / "best_track/cma")
    assert (len(cma), cma["storm"].nunique()) == (71704, 2469)
    jma = read_tracks(str(DATA / "best_track/jma_*"))
    assert (jma["season"].min(), jma["season"].max()) == (1951, 2021)
    assert jma.loc[jma["season"] < 1977, "wind_kt"].isna().all()
    both = read_tracks([DATA / "best_track/cma", DATA / "best_track/jma_bst_2015_2021.txt"])
    assert both["storm"].nunique() == 2469
    hurdat = read_tracks(DATA / "formats/hurdat2_sample.txt")
    deck = read_tracks(DATA / "formats/bal032017.dat")
    assert (len(hurdat), hurdat["storm"].nunique(), set(deck["name"])) == (1073, 37, {"CINDY"})
    gfs = read_forecasts(DATA / "guidance/gfs_wp_2011_2018.csv.gz")
    assert (gfs["storm"].nunique(), len(gfs.groupby(["storm", "init"]))) == (232, 5988)
    assert set(read_forecasts(DATA / "guidance/adeck_wp/awp_2018.tar.xz")["storm"]) <= set(
        read_tracks(DATA / "best_track/jtwc/bwp2018.zip")["storm"]
    )
