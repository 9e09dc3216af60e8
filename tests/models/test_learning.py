"""All but the last tests use synthetic tracks, which show that the machinery works and nothing about skill."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import DATA, biased_guidance, steered, synthetic_tracks

from tcsys import TrainedModel, UserError, predict, read_forecasts, read_tracks, score, train
from tcsys.core.sphere import distance_km
from tcsys.models.api import fit_epochs
from tcsys.models.base import Compute
from tcsys.models.classical.kalman import filtered_bias
from tcsys.models.inputs import ModelInputs, make_training_set
from tcsys.models.registry import MODELS
from tcsys.samples.extras import with_aids
from tcsys.samples.features import paper_features
from tcsys.samples.samples import QUANTITIES, build_samples, label
from tcsys.samples.splits import hold_out
from tcsys.tracks.ensemble import mean_forecast

TRACKS = synthetic_tracks(per_season=8)
GUIDANCE = biased_guidance(TRACKS)
FOLDER = tempfile.TemporaryDirectory()
SWEPT, UNSWEPT, CUBES = steered(Path(FOLDER.name, "cubes.npy"), size=7)
CUBE_MODELS = [name for name in MODELS if MODELS[name].needs == "cubes"]
LEARNED = [name for name in MODELS if name not in ("persistence", *CUBE_MODELS)]


def tables_for(name):
    return (SWEPT, UNSWEPT) if name in CUBE_MODELS else (TRACKS, GUIDANCE)


@cache
def trained(name):
    tracks, guidance = tables_for(name)
    seasons = "2010-2017" if name in ("cliper", *CUBE_MODELS) else "2014-2017"
    return train(name, tracks, seasons, guidance, cubes=CUBES, seeds=1)


def forecast(name, seasons="2018-2019", model=None, cubes=CUBES):
    tracks, guidance = tables_for(name)
    return predict(model or trained(name), tracks, seasons, guidance, cubes=cubes)


def errors(forecasts, tracks=TRACKS, seasons="2018-2019"):
    return score(forecasts, tracks, seasons).set_index("lead")["tpe_km"]


def test_the_59_features_by_hand():
    times = pd.date_range("2020-03-01", periods=5, freq="6h", unit="s")
    storm = pd.DataFrame(
        {
            "storm": "A",
            "time": times,
            "lat": [0, 0, 0, 0, 4],
            "lon": [358, 359, 0, 1, 1],
            "wind_kt": [30, 35, 45, 60, 80],
        }
    ).assign(pressure_hpa=np.nan)
    aid = pd.DataFrame({"storm": "A", "init": times[-1], "lead": [24, 72], "lat": [8, 12], "lon": [359, 3]})
    (row,) = paper_features(build_samples(storm, (24, 48, 72), aid))
    degree_km = 6371 * np.pi / 180
    expected = [
        361,
        361,
        360,
        359,
        358,
        4,
        0,
        0,
        0,
        0,
        80,
        60,
        45,
        35,
        30,
        3,
        4,
        0,
        0,
        0,
        0,
        1,
        1,
        1,
        20,
        15,
        10,
        5,
    ]
    expected += [16, 3, 4, 3**0.5, 2, 19, *(2 * degree_km * n / 36 for n in (4, 1, 1, 1))]
    assert len(row) == 59
    assert row[:38] == pytest.approx(expected)
    assert (row[38], row[42]) == pytest.approx((0.6348, 89.3652), abs=1e-3)
    assert row[46:] == pytest.approx(
        [0, 90, 90, 90, -90, 0, 0, 8, np.nan, 12, 359, np.nan, 363], nan_ok=True, abs=1e-9
    )


def test_a_gap_in_the_last_day_gives_no_sample():
    storm = TRACKS[TRACKS["storm"] == "S201000"].iloc[:12]
    assert list(build_samples(storm.drop(index=5), (6,)).init) == list(storm["time"].iloc[[4, 10, 11]])


def test_validation_takes_the_latest_whole_storms():
    split = hold_out(label(build_samples(TRACKS, (24,)), TRACKS))
    assert set(split.validation.samples.storm) == {f"S2019{number:02}" for number in range(8)}
    assert not set(split.train.samples.storm) & set(split.validation.samples.storm)


@pytest.mark.parametrize("name", LEARNED)
def test_it_learns_the_planted_rule(name):
    rival = GUIDANCE if MODELS[name].corrects else predict(trained("persistence"), TRACKS)
    ours = errors(forecast(name))
    assert (ours[[48, 72]] < 0.5 * errors(rival)[[48, 72]]).all()


@pytest.mark.parametrize("name", CUBE_MODELS)
def test_it_finds_the_steering_in_the_cubes_and_only_there(name):
    raw, ours = errors(UNSWEPT, SWEPT)[[24, 48, 72]], forecast(name)
    assert (errors(ours, SWEPT) < 0.5 * raw).all()
    assert set(ours["basis"]) == {"synthetic"}
    *_, shuffled = steered("shuffled.npy", size=7, shuffled=True)
    assert (errors(forecast(name, cubes=shuffled), SWEPT) > raw).all()


def test_cubes_are_never_made_up():
    name = "correct-convgru-wdl"
    with pytest.raises(UserError, match="needs fields round the storm"):
        train(name, SWEPT, "2010-2017", UNSWEPT)
    with pytest.raises(UserError, match="was trained on the fields"):
        forecast(name, cubes=replace(CUBES, step_degrees=1.0))
    gap = replace(
        CUBES, storm=np.where(np.arange(len(CUBES.storm)) == len(CUBES.storm) - 4, "other", CUBES.storm)
    )
    assert set(forecast(name)["storm"]) - set(forecast(name, cubes=gap)["storm"]) == {CUBES.storm[-1]}


@pytest.mark.parametrize("name", MODELS)
def test_nothing_after_the_start_changes_a_forecast(name):
    (tracks, guidance), before = tables_for(name), forecast(name, "2019")
    start = np.unique(before["init"])[-15]
    changed = tracks.assign(
        **{column: tracks[column] + 2 * (tracks["time"] > start) for column in QUANTITIES}
    )
    other_guidance = guidance.assign(lat=guidance["lat"] + 2 * (guidance["init"] > start))
    np.save("other.npy", np.where((CUBES.time > start)[:, None, None, None], 0, CUBES.values))
    after = predict(
        trained(name), changed, "2019", other_guidance, cubes=replace(CUBES, file=Path("other.npy"))
    )
    pd.testing.assert_frame_equal(before[before["init"] <= start], after[after["init"] <= start])
    assert not before.equals(after)


@pytest.mark.parametrize(
    "name", ["cliper", "correct-gru", "correct-lightgbm", "correct-xgboost", "correct-blend"]
)
def test_the_test_seasons_do_not_touch_training_and_a_seed_repeats(name):
    model, test = trained(name), TRACKS["season"] > 2017
    guidance = GUIDANCE.assign(lat=GUIDANCE["lat"] + 20 * (GUIDANCE["init"] > "2018"))
    again = train(
        name, TRACKS.assign(lat=TRACKS["lat"] + 20 * test), model.metadata["seasons"], guidance, seeds=1
    )
    np.testing.assert_equal((again.fits[0].state, again.radii), (model.fits[0].state, model.radii))


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_forecasts_the_same(name):
    trained(name).save("model")
    pd.testing.assert_frame_equal(forecast(name, "2019", "model"), forecast(name, "2019"))
    assert {path.suffix for path in Path("model").iterdir()} <= {".json", ".safetensors", ".txt"}


def test_a_damaged_or_newer_model_is_refused():
    trained("cliper").save("model")
    Path("model/weights.safetensors").write_bytes(b"other")
    with pytest.raises(UserError, match="not the file that was saved"):
        TrainedModel.load("model")
    Path("model/model.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="has format 99"):
        TrainedModel.load("model")


@pytest.mark.parametrize(
    "name", ["correct-bilstm", "correct-svm", "correct-lightgbm", "correct-kalman", "correct-blend"]
)
def test_a_corrector_falls_back_where_the_guidance_is_perfect_and_fills_no_gap(name, capsys):
    truth = TRACKS.assign(init=TRACKS["time"] - pd.Timedelta(hours=24), lead=24, model="drifting")
    guidance = pd.concat([GUIDANCE[GUIDANCE["lead"] != 24], truth[GUIDANCE.columns]])
    guidance = guidance[(guidance["lead"] != 48) | (guidance["storm"] < "S2019")]
    model = train(name, TRACKS, "2015-2017", guidance, seeds=1)
    assert model.fallback == (24,)
    assert "did not beat its guidance on validation at 24 h" in capsys.readouterr().err
    ours = errors(predict(model, TRACKS, "2019", guidance))
    assert list(ours.index) == [24, 72]
    assert ours[24] < 1e-6
    assert ours[72] < 0.9 * errors(guidance)[72]


def test_the_blend_weighs_aids_by_their_skill_and_needs_none_of_them():
    random, truth = np.random.default_rng(3), biased_guidance(TRACKS, 0)
    aids = pd.concat(
        truth.assign(
            model=name, lat=truth["lat"] + random.normal(0, degrees, len(truth)) * truth["lead"] / 72
        )
        for name, degrees in (("good", 0.5), ("fair", 1), ("wild", 6))
    )
    aids = aids[(aids["model"] == "wild") | (random.uniform(size=len(aids)) < 0.8)]
    model = train("correct-blend", TRACKS, "2012-2017", aids, seeds=1)
    assert model.metadata["aids"] == ["fair", "good", "wild"]
    mean, ours = mean_forecast(aids, "mean"), predict(model, TRACKS, "2018-2019", aids)
    assert errors(ours)[72] < 0.5 * errors(mean)[72]
    without = predict(model, TRACKS, "2018-2019", aids[aids["model"] != "good"])
    assert len(without) == len(ours)
    assert errors(ours)[72] < errors(without)[72] < errors(mean)[72]
    assert without["radius67_km"].notna().all()
    assert "radius67_km" not in predict(model, TRACKS, "2019", aids[aids["model"] == "wild"])


def test_earlier_cycles_are_interpolated_to_the_same_valid_time():
    storm = TRACKS[TRACKS["storm"] == "S201000"].iloc[:5].assign(lon=359.0)
    now = storm["time"].iloc[-1]
    rows = [
        (now, 24, 10, 1),
        (now - pd.Timedelta(hours=6), 0, 0, 358),
        (now - pd.Timedelta(hours=6), 48, 8, 6),
    ]
    aid = pd.DataFrame(rows, columns=["init", "lead", "lat", "lon"]).assign(storm="S201000", model="A")
    (cycles,) = with_aids(build_samples(storm, (24,)), aid, ["A"]).extras["aids"][0]
    expected = [[[np.nan] * 2, [10, 1]], [[1, 359], [5, 3]], *[[[np.nan] * 2] * 2] * 2]
    np.testing.assert_allclose(cycles % 360, expected)


def test_the_kalman_filter_agrees_with_solving_for_all_errors_at_once():
    random, variances, memories = np.random.default_rng(4), np.array([0.3, 0.8]), np.array([200.0, 40.0])
    ages, own, seen = (
        np.array([90.0, 60, 60, 36, 24]),
        np.array([1.0, 0, 1, 0, 1]),
        random.normal(size=(5, 2)),
    )
    apart = np.abs(ages[:, None] - ages)
    between = variances[0] * np.exp(-apart / memories[0]) + np.outer(own, own) * variances[1] * np.exp(
        -apart / memories[1]
    )
    with_now = variances[0] * np.exp(-ages / memories[0]) + own * variances[1] * np.exp(-ages / memories[1])
    expected = with_now @ np.linalg.solve(between + np.diag(1 + variances[1] * (1 - own)), seen)
    padded = (np.concatenate([np.full_like(x[:2], np.nan), x]) for x in (seen, ages, own))
    assert filtered_bias(*padded, variances, memories) == pytest.approx(expected)


def test_absolute_positions_are_a_setting():
    spec = MODELS["correct-lightgbm"]
    task = make_training_set(spec, ModelInputs(TRACKS, GUIDANCE, ["drifting"]), (24, 48, 72))
    *_, residual = fit_epochs(task, spec.defaults, 0, Compute())
    first, *_, absolute = fit_epochs(task, {**spec.defaults, "target": "absolute"}, 0, Compute())
    assert (
        3 * residual.validation_km_per_day < absolute.validation_km_per_day < first.validation_km_per_day / 3
    )


def test_radii_cover_what_they_say_and_grow_where_forecasts_are_hard():
    many, random = synthetic_tracks(per_season=18, seasons=range(1980, 2020)), np.random.default_rng(5)
    truth = biased_guidance(many, 0)
    spread = random.choice([30, 150], len(truth))
    moved = {axis: truth[axis] + random.normal(0, spread / 111) for axis in ("lat", "lon")}
    guidance = truth.assign(spread_km=spread, **moved)
    ours = predict(train("correct-kalman", many, "1980-2016", guidance), many, "2017-2019", guidance)
    ours = ours.merge(guidance, on=["storm", "init", "lead"], suffixes=("", "_raw"))
    ours = ours.merge(truth, on=["storm", "init", "lead"], suffixes=("", "_true"))
    km = distance_km(ours["lat"], ours["lon"], ours["lat_true"], ours["lon_true"])
    assert (km <= ours["radius67_km"]).mean() == pytest.approx(0.67, abs=0.03)
    assert (km <= ours["radius90_km"]).mean() == pytest.approx(0.9, abs=0.02)
    easy, hard = ours.groupby("spread_km")["radius90_km"].median()
    assert hard > 3 * easy


@pytest.mark.parametrize("name", ["cliper", "gru"])
def test_wind_and_pressure_to_120_hours(name):
    gaps = TRACKS.assign(wind_kt=TRACKS["wind_kt"].mask(TRACKS["season"].isin([2010, 2018])))
    ours, plain = (
        predict(train(each, gaps, "2010-2017", leads=[120], intensity=True), gaps, "2018-2019")
        for each in (name, "persistence")
    )
    assert list(ours["lead"].unique()) == list(range(6, 121, 6))
    assert ours["wind_kt"].isna().equals(ours["init"] < "2019")

    def miss(table, column):
        paired = table.assign(time=table["init"] + pd.to_timedelta(table["lead"], unit="h")).merge(
            TRACKS, on=["storm", "time"]
        )
        return (paired[f"{column}_x"] - paired[f"{column}_y"]).abs().mean()

    assert all(miss(ours, column) < 0.3 * miss(plain, column) for column in ("wind_kt", "pressure_hpa"))


def test_a_live_storm_is_forecast_from_its_last_fix_at_any_hour():
    storm = TRACKS[TRACKS["storm"] == "S201900"].iloc[:9]
    expected = predict(trained("cliper"), storm).tail(12).reset_index(drop=True)
    pd.testing.assert_frame_equal(predict(trained("cliper"), storm, latest=True), expected)
    advisories = storm.assign(time=storm["time"] + pd.Timedelta(hours=3)).drop(index=storm.index[5])
    live = predict(trained("cliper"), advisories, latest=True)
    assert set(live["init"]) == {advisories["time"].iloc[-1]}
    assert np.abs(live[["lat", "lon"]] - expected[["lat", "lon"]]).max(axis=None) < 0.5
    with pytest.raises(UserError, match="needs 24 h of history"):
        predict(trained("cliper"), storm.iloc[:4], latest=True)
    slip = storm.assign(lon=storm["lon"] - 10 * (storm["time"] == storm["time"].max()))
    with pytest.raises(UserError, match="km/h in the 6 h to 2019-06-03T00"):
        predict(trained("cliper"), slip, latest=True)


@pytest.mark.parametrize("name", ["cliper", "correct-linear"])
def test_the_southern_hemisphere_and_the_prime_meridian(name):
    def moved(table):
        return table.assign(lat=-table["lat"], lon=(table["lon"] + 205) % 360)

    tracks, guidance = moved(TRACKS), moved(GUIDANCE)
    assert (tracks.groupby("storm")["lon"].agg(np.ptp) > 300).any()
    model = train(name, tracks, trained(name).metadata["seasons"], guidance)
    there = errors(predict(model, tracks, "2018-2019", guidance), tracks)
    assert there[72] == pytest.approx(errors(forecast(name))[72], rel=0.15)


def test_tables_made_by_hand_are_accepted_or_explained():
    model, expected = trained("cliper"), predict(trained("cliper"), TRACKS, "2019")
    by_hand = pd.concat([TRACKS] * 2).drop(columns="season").astype({"time": "str"})
    pd.testing.assert_frame_equal(predict(model, by_hand, 2019), expected)
    assert score(pd.concat([expected] * 2), by_hand).equals(score(expected, TRACKS))
    for call, message in [
        (lambda: predict(model, "tracks.csv"), "must be a data frame"),
        (lambda: score(TRACKS, expected), "no column 'init'"),
        (lambda: score(expected[:0], TRACKS), "no forecasts"),
        (lambda: score(pd.concat([expected, expected.assign(lat=0)]), TRACKS), "two positions"),
        (lambda: predict(trained("correct-lightgbm"), TRACKS, None, expected), "learned to correct drifting"),
    ]:
        with pytest.raises(UserError, match=message):
            call()


def test_two_agencies_copies_of_the_storms_are_refused():
    other = TRACKS.assign(storm="other " + TRACKS["storm"], lat=TRACKS["lat"] + 0.2)
    with pytest.raises(UserError, match="same storms twice"):
        train("cliper", pd.concat([TRACKS, other]), "2010-2017")


def test_another_basin_and_the_training_seasons_are_flagged(capsys):
    predict(trained("cliper"), TRACKS, "2017")
    assert "flatter" in capsys.readouterr().err
    predict(trained("cliper"), TRACKS, "2019")
    assert not capsys.readouterr().err
    predict(trained("cliper"), TRACKS.assign(lon=TRACKS["lon"] + 150), "2019")
    assert "outside the area" in capsys.readouterr().err


def test_no_two_variants_are_the_same_model():
    assert len(MODELS) == 2 + 26 + 1
    assert len({trained(name).validation_km_per_day for name in MODELS}) == len(MODELS)


def test_the_training_core_needs_no_cluster_library():
    code = "import sys, tcsys.models.api, tcsys.models.neural.model, tcsys.sweep.sharing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "torch" in loaded
    assert not {"ray", "pydantic", "lightgbm", "xgboost", "sklearn", "netCDF4", "pyproj"} & set(loaded)


@pytest.mark.needs("data")
def test_persistence_reproduces_the_reference_row():
    cma = read_tracks(DATA / "best_track/cma")
    scores = score(predict(train("persistence", cma, "1951-2017"), cma, "2018-2022"), cma).set_index("lead")
    scores = scores.loc[[6, 12, 24, 48, 72]]
    assert list(scores["n"]) == [3517, 3370, 3077, 2516, 2029]
    assert list(scores["tpe_km"].round(1)) == [42.7, 97.8, 237.0, 592.7, 981.3]


@pytest.mark.needs("data")
def test_raw_gfs_reproduces_the_reference_row():
    jtwc, gfs = (
        read_tracks(DATA / "best_track/jtwc"),
        read_forecasts(DATA / "guidance/gfs_wp_2011_2018.csv.gz"),
    )
    corrected = predict(train("correct-lightgbm", jtwc, "2011-2016", gfs), jtwc, "2017-2018", gfs)
    scores = score(pd.concat([gfs, corrected]), jtwc, "2017-2018").set_index(["model", "lead"])["tpe_km"]
    assert list(scores["AVNO"][[24, 48, 72]].round(1)) == [75.6, 138.0, 225.2]
