"""Each score against a case worked by hand or an independent library, and the statistics against simulations."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from outcomes import noisy
from scipy import stats
from sklearn import metrics
from support import DATA, table, tcsys

from tcsys import UserError, predict, read_tracks, score, train
from tcsys.cli.main import main
from tcsys.core.sphere import unbroken
from tcsys.tracks.tables import to_csv
from tcsys.verify.assessment import Assessment
from tcsys.verify.bootstrap import positive_ratio, storm_ratio
from tcsys.verify.breakdowns import regions
from tcsys.verify.inputs import VerificationInput
from tcsys.verify.metrics import mse_split

DEGREE_KM = 6371 * np.pi / 180
START = pd.Timestamp("2020-08-01")


def track(lat, lon, hours=24, **more):
    times = pd.date_range(START, periods=np.broadcast(lat, lon).size, freq=f"{hours}h", unit="s")
    return pd.DataFrame({"storm": "A", "time": times, "lat": lat, "lon": lon, "season": 2020, **more})


TRUTH = track([0.0] * 4, 359.5)


def forecasts(*rows, lat=0.0, **more):
    rows = pd.DataFrame(rows, columns=["model", "day", "lead", "lon"])
    return rows.assign(storm="A", init=START + pd.to_timedelta(rows["day"], unit="D"), lat=lat, **more)


def rivals(tracks, leads=(24,), **sigmas):
    random = np.random.default_rng(0)
    return pd.concat([noisy(tracks, name, sigma, leads, random) for name, sigma in sigmas.items()])


def test_models_are_compared_on_common_samples():
    given = forecasts(
        ("a", 0, 24, 0.5), ("a", 1, 24, 5), ("a", 3, 24, 9), ("a", 0, 48, 1.5), ("b", 0, 24, 356.5)
    )
    scores = score(given, TRUTH)
    assert list(scores.columns[:4]) == ["model", "lead", "n", "tpe_km"]
    assert scores[["model", "lead", "n", "n_own"]].to_numpy().tolist() == [
        ["a", 24, 1, 2],
        ["a", 48, 1, 1],
        ["b", 24, 1, 1],
    ]
    assert list(scores["tpe_km"]) == pytest.approx([DEGREE_KM, 2 * DEGREE_KM, 3 * DEGREE_KM])
    assert list(score(given, TRUTH, models=["a"])["n"]) == [2, 1]
    assert list(score(given, TRUTH, models=["a"], history=24)["tpe_km"]) == pytest.approx([5.5 * DEGREE_KM])
    assert scores["tpe_low_km"].isna().all()
    assert set(scores["rank"]) == {""}


def test_scores_match_pyproj_and_scikit_learn(tracks):
    made = rivals(tracks, a=100).rename(columns={"wind_kt": "wind"}).drop(columns="pressure_hpa")
    made["wind"] += np.random.default_rng(1).normal(0, 8, len(made))
    row = score(made.rename(columns={"wind": "wind_kt"}), tracks).iloc[0]
    both = made.assign(time=made["init"] + pd.Timedelta(days=1)).merge(tracks, on=["storm", "time"])
    metres = pyproj.Geod(a=6371e3, f=0).inv(both["lon_x"], both["lat_x"], both["lon_y"], both["lat_y"])[2]
    km = pd.Series(metres / 1000)
    expected = {"n": len(km), "storms": 120, "tpe_km": km.mean(), "tpe_median_km": km.median()}
    expected |= {"tpe_p90_km": km.quantile(0.9), "cover90_pct": 100 * (km <= both["radius90_km"]).mean()}
    for axis in ("lat", "lon"):
        pair = both[f"{axis}_y"], both[f"{axis}_x"]
        expected |= {
            f"{axis}_bias": pair[1].mean() - pair[0].mean(),
            f"{axis}_mae": metrics.mean_absolute_error(*pair),
            f"{axis}_rmse": metrics.root_mean_squared_error(*pair),
            f"{axis}_mape": 100 * metrics.mean_absolute_percentage_error(*pair),
            f"{axis}_r2": metrics.r2_score(*pair),
            f"{axis}_mse": metrics.mean_squared_error(*pair),
        }
    pair = both["wind_kt"], both["wind"]
    expected |= {
        "wind_mae_kt": metrics.mean_absolute_error(*pair),
        "wind_bias_kt": (pair[1] - pair[0]).mean(),
    }
    expected |= {"wind_rmse_kt": metrics.root_mean_squared_error(*pair), "n_pressure": 0}
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert row["cover67_pct"] == pytest.approx(67, abs=3)


def test_the_mse_splits_as_worked_by_hand():
    # The errors 4, 0, -1 have a mean of 1. With both sides sorted they are 1, 0, 2, whose variance is 2/3.
    parts = mse_split(np.array([4.0, 1, 1]), np.array([0.0, 1, 2]))
    assert parts == pytest.approx({"mse": 17 / 3, "bias2": 1, "distribution": 2 / 3, "sequence": 4})


@given(st.lists(st.tuples(st.floats(-90, 90), st.floats(-90, 90)), min_size=1, max_size=30))
def test_the_mses_parts_add_up(pairs):
    mse, *parts = mse_split(*np.array(pairs).T).values()
    assert min(parts) >= 0
    assert sum(parts) == pytest.approx(mse, rel=1e-12, abs=1e-12)


@given(st.floats(0, 360), st.lists(st.floats(0, 170), min_size=1, max_size=20))
def test_longitudes_are_cut_where_there_are_none(west, offsets):
    assert np.ptp(unbroken(west + np.array(offsets))) == pytest.approx(np.ptp(offsets), abs=1e-9)


@pytest.mark.parametrize(("east", "north"), [(200, 1), (-150, -1), (30, -1)])
def test_scores_hold_across_0_and_180_degrees_and_the_equator(tracks, east, north):
    made = rivals(tracks, a=100)
    moved = (each.assign(lon=(each["lon"] + east) % 360, lat=each["lat"] * north) for each in (made, tracks))
    here, there = score(made, tracks), score(*moved)
    there[["lat_bias", "cross_bias_km"]] *= north
    pd.testing.assert_frame_equal(here.drop(columns="lon_mape"), there.drop(columns="lon_mape"))


@pytest.mark.parametrize(
    ("lat", "lon", "along", "cross"), [(0, [181, 180], 0, 1), (0, [179, 180], 0, -1), ([1, 0], 180, -1, 0)]
)
def test_a_forecast_one_degree_north_is_along_or_across_the_track(lat, lon, along, cross):
    row = score(forecasts(("a", 0, 24, 180), lat=1.0), track(lat, lon)).iloc[0]
    found = row[["along_bias_km", "cross_bias_km", "along_mae_km", "cross_mae_km"]] / DEGREE_KM
    assert list(found) == pytest.approx([along, cross, abs(along), abs(cross)], abs=1e-9)


def test_skill_and_intensity_as_worked_by_hand():
    given = forecasts(
        *(("CLIP", day, 24, 3.5) for day in (0, 1)),
        *(("raw", day, 24, 1.5) for day in (0, 1)),
        *(("ours", day, 24, 0.5) for day in (0, 1)),
        pressure_hpa=[None, None, 990, None, 996, 900],
    )
    scores = score(given, TRUTH.assign(pressure_hpa=1000), against="raw").set_index("model")
    assert list(scores.loc["ours", ["skill_cliper_pct", "skill_guidance_pct"]]) == pytest.approx([75, 50])
    assert np.isnan(scores.loc["CLIP", "skill_cliper_pct"])
    # Only the first day has a pressure from both models that give one.
    assert list(scores["n_pressure"]) == [0, 1, 1]
    assert list(scores["pressure_bias_hpa"][1:]) == [-10, -4]


def test_an_ensembles_crps_as_worked_by_hand():
    # The members lie -1, 1 and 3 degrees from the truth: 5/3 on average, and 2, 2 and 4 from each other.
    members = forecasts(("m1", 0, 24, 358.5), ("m2", 0, 24, 0.5), ("m3", 0, 24, 2.5))
    for made, ensembles in [
        (members, {"m-mean": ["m?"]}),
        (pd.concat([members.assign(model="m-" + members["model"]), forecasts(("m-mean", 0, 24, 0.5))]), {}),
    ]:
        row = score(made, TRUTH, models=["m-mean"], ensembles=ensembles).iloc[0]
        found = row[["tpe_km", "crps_km"]] / DEGREE_KM
        assert list(found) == pytest.approx([1, 5 / 3 - 8 / 6])
    with pytest.raises(UserError, match="no model matches 'x'"):
        score(members, TRUTH, ensembles={"mean": ["m1", "x"]})


def simulated(storms, runs, random):
    """Each storm's sum and count of errors whose true mean is 1. Storms differ, and errors persist within one."""
    counts, noise = random.integers(3, 36, (storms, runs)), random.normal(size=(35, storms, runs))
    for step in range(1, len(noise)):
        noise[step] = 0.8 * noise[step - 1] + 0.6 * noise[step]
    errors = np.exp(0.5 * noise - 0.5**2 / 2) * random.lognormal(-(0.3**2) / 2, 0.3, (storms, runs))
    return (errors * (np.arange(35)[:, None, None] < counts)).sum(axis=0), counts.astype(float)


@pytest.mark.parametrize("storms", [10, 20, 40, 100])
def test_intervals_cover_the_truth_when_errors_are_correlated_within_storms(storms):
    found = positive_ratio(*simulated(storms, 3000, np.random.default_rng(storms)))
    assert 0.93 <= np.mean((found.low <= 1) & (found.high >= 1)) <= 0.97


def test_a_paired_test_holds_its_level_and_agrees_with_students():
    random = np.random.default_rng(0)
    totals, counts = simulated(30, 3000, random)
    found = storm_ratio((totals - counts) * random.choice([-1, 1], totals.shape), counts)
    assert 0.03 <= np.mean(found.p_value <= 0.05) <= 0.07
    assert np.array_equal(found.p_value <= 0.05, found.low * found.high > 0)
    normal = random.normal(0.15, 1, (80, 20))
    assert storm_ratio(normal, np.ones((80, 1))).p_value == pytest.approx(
        stats.ttest_1samp(normal, 0).pvalue, abs=0.04
    )


def test_repeating_a_storms_forecasts_does_not_narrow_the_interval():
    totals, counts = simulated(30, 1, np.random.default_rng(0))
    for ratio in (storm_ratio, positive_ratio):
        assert ratio(4 * totals, 4 * counts).high == pytest.approx(ratio(totals, counts).high)


def test_best_is_marked_only_where_the_difference_is_significant(tracks):
    def ranks(made):
        return list(score(made, tracks)["rank"])

    made = rivals(tracks, a=100, b=100, c=130)
    assert ranks(made) == ["tied", "tied", ""]
    assert ranks(made[made["model"] != "b"]) == ["best", ""]
    assert ranks(pd.concat([made[made["model"] == "a"].assign(model=name) for name in "xy"])) == ["tied"] * 2
    # A hindcast is no rival of a forecast.
    assert ranks(made.assign(basis=made["model"].map({"a": "hindcast"}))) == ["", "best", ""]
    assert score(made.sample(frac=1, random_state=0), tracks, models=list("abc")).equals(score(made, tracks))


def test_a_sparse_aid_is_set_aside_and_named(tracks, capsys):
    made = rivals(tracks, cliper=200, b=100, rare=10)
    made = made[(made["model"] != "rare") | (made["storm"] == "S201900")]
    scores = score(made, tracks).set_index("model")
    assert list(scores["n"]) == [120 * 24, 120 * 24, 0]
    assert list(scores["rank"]) == ["", "best", ""]
    assert scores.loc["rare", "n_own"] == 24
    assert scores.loc["rare", "skill_cliper_pct"] == pytest.approx(95, abs=3)
    assert "too few storms in common with the rest: rare" in capsys.readouterr().err
    assert set(score(made, tracks, models=["cliper", "b", "rare"])["n"]) == {24}
    assert "rare has the fewest" in capsys.readouterr().err


def test_an_empty_comparison_is_not_silent(capsys):
    apart = forecasts(("a", 0, 24, 0), ("a", 2, 24, 0), ("b", 1, 24, 0))
    assert list(score(apart, TRUTH)["n"]) == [2, 0]
    assert list(score(apart, TRUTH, models=["a", "b"])["n"]) == [0, 0]
    assert "share no sample, and b has the fewest" in capsys.readouterr().err
    with pytest.raises(UserError, match="name storms alike"):
        score(forecasts(("a", 0, 24, 100)).assign(storm="B"), TRUTH)
    with pytest.raises(UserError, match="no forecast has a lead of 12 h"):
        score(apart, TRUTH, leads=[12])


def test_breakdowns_divide_the_sample_and_find_the_turn():
    # West for two days, then north. Each forecast errs by as many degrees as its start's number.
    lon, lat = np.maximum(134 - np.arange(9), 130), 15 + np.maximum(np.arange(9) - 4, 0)
    truth = track(lat, lon, hours=12, wind_kt=[30, 34, 63, 64, 96, None, 50, 50, 50])
    later = truth[2:].reset_index(drop=True)
    made = later.assign(init=truth["time"], lead=24, model="a", lat=later["lat"] + np.arange(7) / 10)
    found = Assessment(VerificationInput.of(made, truth)).breakdowns.set_index(["by", "group"])
    assert (found["n"].groupby("by").sum() == 7).all()
    assert found.loc[("turn", "sharp turn"), ["n", "tpe_km"]].tolist() == pytest.approx([2, 0.35 * DEGREE_KM])
    assert found.loc["intensity", "n"].tolist() == [1, 3, 1, 1, 1]
    assert {("month", "Aug"), ("season", "2020"), ("region", "Philippine Sea")} <= set(found.index)


@pytest.mark.parametrize(
    ("lat", "lon", "region"),
    [
        (15, 114, "South China Sea"),
        (30, 125, "East Asia north of 25°N"),
        (15, 180, "Central Pacific"),
        (13, 266, "East Pacific"),
        (20, 266, "Gulf of Mexico"),
        (15, 278, "Caribbean"),
        (45, 359.9, "Atlantic north of 25°N"),
        (38, 0.1, "Europe and the Mediterranean"),
        (-15, 182, "South Pacific"),
        (-15, 55, "South-west Indian Ocean"),
    ],
)
def test_regions(lat, lon, region):
    assert [name for name, inside in regions(np.array([lat]), np.array([lon])).items() if inside[0]] == [
        region
    ]


def test_verify_takes_the_agency_and_basin_of_ibtracs():
    rows = ["SID,BASIN,ISO_TIME,LAT,LON,USA_LAT,USA_LON,USA_WIND"]
    made = ["storm,init,lead,model,lat,lon,wind_kt"]
    for storm, basin, lon in (("A", "WP", 140), ("B", "EP", -120)):
        rows += [f"{storm},{basin},2031-09-0{day} 00:00:00,15,{lon},15.5,{lon},70" for day in (1, 2)]
        made += [f"{storm},2031-09-01T00:00,{lead},a,16.5,{lon},40" for lead in (0, 24)]
    Path("ibtracs.csv").write_text("\n".join([*rows, ""]))
    Path("a.csv").write_text("\n".join([*made, ""]))
    options = "--tracks ibtracs.csv --agency usa --basin WP --lead 24"
    row = table(tcsys("verify", "a.csv", *options.split())).iloc[0]
    assert list(row[["n", "tpe_km", "wind_bias_kt"]]) == pytest.approx([1, DEGREE_KM, -30])


def test_running_out_of_memory_is_one_clear_message(monkeypatch, capsys):
    monkeypatch.setattr("tcsys.read_forecasts", lambda paths: np.empty(2**58))
    monkeypatch.setattr("sys.argv", ["tcsys", "verify", "a.csv", "--tracks", "b.csv"])
    with pytest.raises(SystemExit, match="1"):
        main()
    assert capsys.readouterr().err.startswith("error: out of memory")


@pytest.mark.needs("data")
def test_verify_reproduces_the_reference_figures(tmp_path):
    best = DATA / "best_track"
    gfs = DATA / "guidance/gfs_wp_2011_2018.csv.gz"
    scores = table(
        tcsys("verify", gfs, "--tracks", best / "jtwc", "--seasons", "2017-2018", "--history", 24)
    ).set_index("lead")
    assert scores.loc[[24, 48, 72], ["n", "tpe_km"]].round(1).T.to_numpy().tolist() == [
        [977, 790, 614],
        [75.6, 138.0, 225.2],
    ]
    cma = read_tracks(best / "cma")
    (tmp_path / "p.csv").write_text(to_csv(predict(train("persistence", cma, "2016-2017"), cma, "2018-2022")))
    scores = (
        table(tcsys("verify", "p.csv", "--tracks", best / "cma")).set_index("lead").loc[[6, 12, 24, 48, 72]]
    )
    assert list(scores["n"]) == [3517, 3370, 3077, 2516, 2029]
    assert list(scores["tpe_km"].round(1)) == [42.7, 97.8, 237.0, 592.7, 981.3]
