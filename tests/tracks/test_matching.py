"""The storms here are made up, except in the tests that need the public data."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import DATA

from tcsys import read_forecasts, read_tracks, score
from tcsys.tracks.identity.matching import match_storms

START = pd.Timestamp("2020-08-01")


def track(storm, lon, steps=range(12), start=START):
    """Eastward at 0.8 degrees each 6 h."""
    rows = [(storm, start + pd.Timedelta(hours=6 * n), 20.0, (lon + 0.8 * n) % 360) for n in steps]
    return pd.DataFrame(rows, columns=["storm", "time", "lat", "lon"])


def forecast(storm, lon, leads=(0, 24, 48), steps=range(8), start=START, drift=0.0, model="M"):
    """Forecasts of `track` from each of its `steps`, which drift north of it by `drift` degrees an hour."""
    starts = track(storm, lon, steps, start).rename(columns={"time": "init"}).assign(model=model)
    tables = []
    for lead in leads:
        lon_at_lead = (starts["lon"] + 0.8 * lead / 6) % 360
        tables.append(starts.assign(lead=lead, lon=lon_at_lead, lat=20 + drift * lead))
    return concat(*tables)


def concat(*tables):
    return pd.concat(tables, ignore_index=True)


def matched_ids(forecasts, tracks):
    """The identifiers that each of the forecasts' storms is given."""
    return match_storms(forecasts, tracks)["storm"].groupby(forecasts["storm"]).agg(set).to_dict()


@pytest.mark.parametrize("lon", [130, 177, 357])
@pytest.mark.parametrize("leads", [(0, 24), (6, 12), (24, 48, 72), (24,)])
def test_swapped_identifiers_are_undone(lon, leads):
    tracks = concat(track("A", lon), track("B", lon + 16))
    forecasts = concat(forecast("B", lon + 0.5, leads), forecast("A", lon + 16, leads))
    assert matched_ids(forecasts, tracks) == {"B": {"A"}, "A": {"B"}}


@pytest.mark.parametrize("leads", [(0, 24, 48), (24, 48), (24,)])
def test_agreeing_identifiers_pass_in_silence_however_bad_the_forecast(leads, capsys):
    forecasts = concat(forecast("A", 130, leads, drift=0.6), forecast("Z", 20, leads))
    assert match_storms(forecasts, concat(track("A", 130), track("B", 145))) is forecasts
    assert not capsys.readouterr().err


def test_an_older_systems_cycles_in_a_deck_do_not_unsettle_agreeing_identifiers(capsys):
    earlier = START - pd.Timedelta(days=90)
    forecasts = concat(forecast("A", 130), forecast("A", 150, start=earlier))
    assert match_storms(forecasts, concat(track("A", 130), track("B", 150, start=earlier))) is forecasts
    assert not capsys.readouterr().err


def test_a_bad_forecast_is_matched_like_a_good_one():
    assert matched_ids(forecast("X", 130, drift=0.8), track("A", 130)) == {"X": {"A"}}


def test_the_unmatched_are_counted_and_never_scored_against_the_track_of_their_id(capsys):
    forecasts = concat(forecast("X", 130), forecast("Y", 200), forecast("A", 300))
    assert matched_ids(forecasts, track("A", 130)) == {"X": {"A"}, "Y": {"Y"}, "A": {"A (unmatched)"}}
    assert "Unmatched: 2 storms (A, Y), and 16 of 24 start times" in capsys.readouterr().err


def test_a_live_storms_one_fix_is_enough():
    forecasts = concat(forecast("X", 130, (24, 48)), forecast("Y", 145, (24, 48)))
    assert matched_ids(forecasts, track("live", 130, [7])) == {"X": {"live"}, "Y": {"Y"}}


def test_an_identifier_that_comes_round_again_and_a_track_in_two_parts():
    later = START + pd.Timedelta(days=365)
    tracks = concat(track("A", 130, range(4)), track("B", 130, range(5, 12)), track("C", 130, start=later))
    forecasts = concat(forecast("01", 130, [0], [0, 3, 5, 6]), forecast("01", 130, [0], [-1, 0], later))
    assert list(match_storms(forecasts, tracks)["storm"]) == list("AABBCC")


def test_an_invest_does_not_double_its_storms_forecasts():
    invest = forecast("90", 130, [0], [0, 1, 2])
    forecasts = concat(
        invest, forecast("04", 130, [0], [2, 3, 4, 5]), forecast("wrf", 130, [0], [2], model="W")
    )
    assert list(match_storms(forecasts, track("A", 130))["storm"]) == ["A", "A", "90", *"AAAAA"]


def test_only_the_models_that_a_storms_own_deck_has_are_left_unmatched(capsys):
    invest = concat(forecast("90", 130, [0], [2]), forecast("90", 130, [0], [2], model="W"))
    forecasts = concat(invest, forecast("A", 130, [0], [2, 3]))
    assert list(match_storms(forecasts, track("A", 130))["storm"]) == ["90", "A", "A", "A"]
    assert "the forecasts of 90 that repeat" in capsys.readouterr().err


def test_all_the_unmatched_are_named(capsys):
    match_storms(concat(*(forecast(storm, 300) for storm in "VWXYZ")), track("A", 130))
    assert "(V, W, X, Y, Z)" in capsys.readouterr().err


@pytest.mark.parametrize(("leads", "lon"), [([72], 155), ([0, 24], 135)])
def test_a_nearer_neighbour_does_not_take_a_forecast_from_the_track_of_its_id(leads, lon):
    forecasts = forecast("A", lon, leads, steps=[0])
    assert match_storms(forecasts, concat(track("A", 130, range(20)), track("B", lon))) is forecasts


def test_one_lead_under_another_number_goes_to_the_storm_that_it_follows():
    """B stands where A's forecasts end, and is gone before they verify."""
    tracks = concat(track("A", 130, range(20)), track("B", 140, range(8)))
    assert matched_ids(forecast("X", 130, [72], drift=0.06), tracks) == {"X": {"A"}}


def perfect_forecasts(tracks, leads):
    ahead = (tracks.assign(init=tracks["time"] - pd.Timedelta(hours=lead), lead=lead) for lead in leads)
    return concat(*ahead).assign(model="perfect")[["storm", "init", "lead", "model", "lat", "lon"]]


def crowded_basin(seed):
    """Six storms at once, 900 km apart or more. They drift west, and most then race off to the east."""
    random = np.random.default_rng(seed)
    tracks = []
    for number in range(6):
        steps = np.arange(random.integers(8, 48))
        east = np.where(steps < random.integers(0, 40), -0.8, random.uniform(1, 6)).cumsum()
        times = START + pd.to_timedelta(6 * (steps + random.integers(0, 12)), unit="h")
        fixes = {"time": times, "lat": 8.0 + 9 * number, "lon": (random.uniform(130, 190) + east) % 360}
        tracks.append(pd.DataFrame({"storm": f"S{number}", **fixes}))
    return concat(*tracks)


@settings(max_examples=12)
@given(
    st.integers(0, 1000), st.sets(st.sampled_from(range(0, 121, 6)), min_size=1, max_size=3), st.booleans()
)
@example(0, {72}, True)
@example(1, {120}, False)
def test_a_perfect_forecast_scores_zero_for_any_leads(seed, leads, one_start):
    tracks = crowded_basin(seed)
    forecasts = perfect_forecasts(tracks, leads).merge(
        tracks[["storm", "time"]].rename(columns={"time": "init"})
    )
    if one_start:
        forecasts = forecasts[forecasts["init"] == forecasts.groupby("storm")["init"].transform("min")]
    scores = score(forecasts, tracks)
    assert scores["tpe_km"].max() == pytest.approx(0, abs=1e-6)
    assert scores["n"].sum() == len(forecasts)
    renumbered = forecasts.assign(storm="their " + forecasts["storm"])
    assert list(match_storms(renumbered, tracks)["storm"]) == list(forecasts["storm"])


@pytest.mark.needs("data")
def test_no_storm_of_cmas_is_renamed_in_its_own_perfect_forecast():
    cma = read_tracks(DATA / "best_track/cma")
    forecasts = perfect_forecasts(cma[cma["season"] >= 2000], [72])
    for table in (forecasts, forecasts.drop_duplicates("storm"), forecasts.groupby("storm").nth(12)):
        assert match_storms(table, cma) is table


def test_it_imports_no_reader():
    code = "import sys, tcsys.tracks.identity.matching; assert not {'pydantic', 'netCDF4', 'pyproj'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.needs("data")
def test_position_finds_the_storms_that_the_agencies_gave_one_name():
    gfs = read_forecasts(DATA / "guidance/gfs_wp_2011_2018.csv.gz")
    jtwc = read_tracks(DATA / "best_track/jtwc")
    cma = read_tracks(DATA / "best_track/cma")

    def names(forecasts, tracks):
        name_of_storm = tracks.groupby("storm")["name"].last()
        return forecasts["storm"].map(name_of_storm).str.upper().replace("", None)

    jtwc_names = names(gfs, jtwc)
    cma_names = names(match_storms(gfs, cma), cma)
    named_by_both = jtwc_names.notna() & cma_names.notna()
    assert named_by_both.mean() > 0.9
    assert (jtwc_names == cma_names)[named_by_both].all()
