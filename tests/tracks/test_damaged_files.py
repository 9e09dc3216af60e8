"""Agencies' files with torn, mistyped or missing lines. The storms are made up, but for the last test's."""

import gzip
import tarfile
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA
from track_files import (
    ADECK,
    BDECK,
    CASES,
    CLEAN,
    CMA,
    GUIDANCE,
    HURDAT,
    IBTRACS,
    JMA,
    csv_rows,
    reused_folder,
    save_file,
)

from tcsys import UserError, read_forecasts, read_tracks, score

ONE_DEGREE_KM = 111.195


IBTRACS_ONE_STORM = "SID,ISO_TIME,LAT,LON,WMO_WIND,WMO_PRES\n" + "".join(
    f"A,2017-08-01 {hour:02}:00:00,1{hour}.0,130.0,35,99{hour}\n" for hour in (0, 3, 6)
)


@pytest.mark.parametrize(
    ("case", "warning"),
    [
        ("adeck-garbage-pressure", "a.dat, line 3: pressure_hpa is impossible"),
        ("adeck-torn-line", "a.dat, line 3: left out a torn or mistyped line (1 in all)"),
    ],
)
def test_one_bad_line_does_not_stop_a_deck_being_verified(case, warning, capsys):
    forecasts = read_forecasts(CASES / case / "a.dat")
    scores = score(forecasts, read_tracks(CASES / case / "b.dat"), models=["AVNO"], leads=[24])
    assert list(scores["n"]) == [1]
    assert scores["tpe_km"][0] == pytest.approx(ONE_DEGREE_KM, abs=0.01)
    assert warning in capsys.readouterr().err


@pytest.mark.parametrize("garbage", ["****", "-1234500000", "9" * 30])
@pytest.mark.parametrize(
    ("content", "cell", "column", "row"),
    [
        (CMA, "998", "pressure_hpa", 1),
        (CMA, "  18 ", "wind_kt", 1),
        (JMA, "035", "wind_kt", 2),
        (BDECK, "998", "pressure_hpa", 0),
        (HURDAT, " 45", "wind_kt", 2),
        (IBTRACS_ONE_STORM, "993", "pressure_hpa", 1),
    ],
)
def test_a_garbage_intensity_is_left_empty(content, cell, column, row, garbage, capsys):
    wanted = read_tracks(save_file(content)).drop(columns="wind_minutes")
    wanted.loc[row, column] = None
    assert csv_rows(read_tracks(save_file(content.replace(cell, f" {garbage} ")))) == csv_rows(wanted)
    assert f"{column} is impossible or not a number, so left empty (1 in all)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "right", "wrong", "line", "row"),
    [
        (CMA, "1815", "18x5", 3, 1),
        (CMA, "2018010100 2", "2018023000 2", 3, 1),
        (CMA, "2017123018", "2071133018", 2, 0),
        (CMA, " 100 ", " 1000 ", 3, 1),
        (CMA, "1815", "\x81\x8d\xff", 3, 1),
        (JMA, "00010100 002", "0100 002", 3, 1),
        (BDECK, "126S", "126", 4, 2),
        (BDECK, "126S", "926S", 4, 2),
        (BDECK, "30, BEST", "30, BSET", 4, 2),
        (BDECK, "2019010102", "2019013202", 4, 2),
        (HURDAT, "25.6N,", "25.6N", 3, 1),
        (IBTRACS_ONE_STORM, "13.0,130.0,35,993", "13", 3, 1),
        (IBTRACS_ONE_STORM, "13.0", "13.O", 3, 1),
        (IBTRACS_ONE_STORM, "01 03", "41 03", 3, 1),
    ],
)
def test_a_mistyped_line_is_left_out_and_placed(content, right, wrong, line, row, capsys):
    wanted = read_tracks(save_file(content)).drop(row)
    assert csv_rows(read_tracks(save_file(content.replace(right, wrong).encode("latin_1")))) == csv_rows(
        wanted
    )
    assert f"input.txt, line {line}: left out a torn or mistyped line (1 in all)" in capsys.readouterr().err


@pytest.mark.parametrize("broken", ["66666 0000    1 OOO1", "6666 0000    1 0001"])
def test_the_fixes_under_a_broken_header_do_not_join_the_storm_before(broken, capsys):
    last = "66666 0000    2 0002 1802 0 6 Beta 20190319\n2018020100 1 90 1300 1002 12\n2018020106 1 91 1300 1002 12\n"
    content = CMA.replace("2018010100 1", "2018010106 1").replace("66666 0000    1 0001", broken) + last
    assert list(read_tracks(save_file(content))["storm"]) == ["CMA2018-0001"] * 2 + ["CMA2018-0002"] * 2
    assert "line 4: left out a torn or mistyped line (2 in all); the next are at 5" in capsys.readouterr().err


def test_two_distant_fixes_for_one_time_are_both_left_out(capsys):
    deck = BDECK.replace("2019010102, 30, BEST,   0, 126S", "2018123118,   , BEST,   0, 326S")
    assert list(read_tracks(save_file(deck))["lat"]) == [-12.5]
    assert "line 4: left out this fix and that of line 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (gzip.compress(b"\n", mtime=0), "the file is empty"),
        ("storm,time,lat,lon\n", "no rows under the header"),
        (BDECK.replace("S, 17", " 17", 3), "line 1: .* most of the lines .3 of 4"),
        (CMA.replace("1351", "x").replace("1815", "x"), "line 2: .* most of the lines .2 of 3"),
        (CMA[: CMA.index("2018010100 2")], "line 1: .*cut short"),
        (HURDAT[: HURDAT.index("20060101, 0600")], "line 1: .*cut short"),
        (JMA[: JMA.index("1417")], "line 4: the file stops"),
        (BDECK[: BDECK.index("1790W")], "line 4: the file stops"),
        (BDECK[: BDECK.index("5,    0")], "line 4: the file stops"),
        (BDECK[: BDECK.index(" 50, NEQ")], "line 3: the file stops"),
        (IBTRACS_ONE_STORM[:-9], "line 4: the file stops"),
    ],
)
def test_a_file_that_is_empty_cut_short_or_mostly_bad_is_refused_among_good_ones(content, message):
    with pytest.raises(UserError, match=f"^bad.*{message}"):
        read_tracks([save_file(JMA.replace("9923", "9922"), "good"), save_file(content, "bad")])


@pytest.mark.parametrize("content", [CMA, JMA, BDECK, HURDAT, IBTRACS_ONE_STORM])
def test_a_whole_file_needs_no_last_newline(content):
    assert csv_rows(read_tracks(save_file(content.rstrip()))) == csv_rows(read_tracks(save_file(content)))


def test_ibtracs_saved_from_r_has_no_bad_lines(capsys):
    tracks = read_tracks(save_file(IBTRACS_ONE_STORM.replace(" 00:00:00", "").replace(",35,993", ",NA,993")))
    assert list(tracks["wind_kt"].fillna(0)) == [35, 0, 35]
    assert not capsys.readouterr().err


@pytest.mark.slow
@settings(reused_folder, max_examples=200)
@given(
    st.sampled_from([CMA, JMA, BDECK, HURDAT, CLEAN, IBTRACS, ADECK, GUIDANCE]),
    st.integers(0, 400),
    st.integers(0, 40),
    st.text(max_size=3),
)
def test_damage_never_crashes_a_reader(sample, at, length, noise):
    at %= len(sample)
    with suppress(UserError):
        reader = read_forecasts if sample in (ADECK, GUIDANCE) else read_tracks
        read = reader(save_file(sample[:at] + noise + sample[at + length :]))
        assert read["lat"].between(-90, 90).all()
        assert read.select_dtypes("datetime").notna().all(axis=None)


@pytest.mark.needs("data")
def test_a_real_deck_loses_only_its_torn_lines(capsys):
    with tarfile.open(DATA / "guidance/adeck_wp/awp_2018.tar.xz") as archive:
        lines = archive.extractfile("awp012018.dat").read().splitlines(keepends=True)
    torn = [line[len(line) // 2 :] if number % 100 == 99 else line for number, line in enumerate(lines)]
    whole = [line for number, line in enumerate(lines) if number % 100 != 99]
    from_torn = read_forecasts(save_file(b"".join(torn)))
    from_whole = read_forecasts(save_file(b"".join(whole)))
    pd.testing.assert_frame_equal(from_torn, from_whole)
    assert (
        f"line 100: left out a torn or mistyped line ({len(lines) // 100} in all)" in capsys.readouterr().err
    )
