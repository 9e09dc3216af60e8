"""All but the last tests use synthetic tracks, which show that the machinery works and nothing about skill."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import DATA, biased_guidance, synthetic_tracks

from tcsys import TrainedModel, UserError, predict, read_forecasts, read_tracks, score, train
from tcsys.models.registry import MODELS
from tcsys.samples.features import paper_features
from tcsys.samples.samples import build_samples, label
from tcsys.samples.splits import hold_out

TRACKS = synthetic_tracks()
GUIDANCE = biased_guidance(TRACKS)
LEARNED = [name for name in MODELS if name != "persistence"]


@cache
def trained(name):
    return train(name, TRACKS, "2010-2017", GUIDANCE)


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
    expected = [1, 1, 0, -1, -2, 4, 0, 0, 0, 0, 80, 60, 45, 35, 30, 3, 4, 0, 0, 0, 0, 1, 1, 1, 20, 15, 10, 5]
    expected += [16, 3, 4, 3**0.5, 2, 1, *(2 * degree_km * n / 36 for n in (4, 1, 1, 1))]
    assert len(row) == 59
    assert row[:38] == pytest.approx(expected)
    assert (row[38], row[42]) == pytest.approx((75.9638, 14.0362), abs=1e-3)
    assert row[46:] == pytest.approx(
        [0, 90, 90, 90, -90, 0, 0, 8, np.nan, 12, -1, np.nan, 3], nan_ok=True, abs=1e-9
    )


def test_a_gap_in_the_last_day_gives_no_sample():
    storm = TRACKS[TRACKS["storm"] == "S201000"].iloc[:12]
    assert list(build_samples(storm.drop(index=5), (6,)).init) == list(storm["time"].iloc[[4, 10, 11]])


def test_validation_takes_the_latest_whole_storms():
    split = hold_out(label(build_samples(TRACKS, (24,)), TRACKS))
    assert set(split.validation.samples.storm) == {f"S2019{number:02}" for number in range(12)}
    assert not set(split.train.samples.storm) & set(split.validation.samples.storm)


@pytest.mark.parametrize("name", LEARNED)
def test_it_learns_the_planted_rule(name):
    rival = GUIDANCE if MODELS[name].corrects else predict(trained("persistence"), TRACKS)
    ours = errors(predict(trained(name), TRACKS, guidance=GUIDANCE))
    assert (ours[[48, 72]] < 0.5 * errors(rival)[[48, 72]]).all()


@pytest.mark.parametrize("name", MODELS)
def test_nothing_after_the_start_changes_a_forecast(name):
    start = TRACKS["time"].iloc[-15]
    later = TRACKS["time"] > start
    changed = TRACKS.assign(lat=TRACKS["lat"] + 3 * later, wind_kt=TRACKS["wind_kt"] + 9 * later)
    other_guidance = GUIDANCE.assign(lat=GUIDANCE["lat"] + 3 * (GUIDANCE["init"] > start))
    before = predict(trained(name), TRACKS, "2019", GUIDANCE)
    after = predict(trained(name), changed, "2019", other_guidance)
    pd.testing.assert_frame_equal(before[before["init"] <= start], after[after["init"] <= start])
    assert not before.equals(after)


@pytest.mark.parametrize("name", ["cliper", "lstm", "correct-lightgbm"])
def test_the_test_seasons_do_not_touch_training_and_a_seed_repeats(name):
    test = TRACKS["season"] > 2017
    again = train(name, TRACKS.assign(lat=TRACKS["lat"] + 20 * test), "2010-2017", GUIDANCE)
    np.testing.assert_equal(again.state, trained(name).state)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_forecasts_the_same(name):
    trained(name).save("model")
    expected = predict(trained(name), TRACKS, "2019", GUIDANCE)
    pd.testing.assert_frame_equal(predict(TrainedModel.load("model"), TRACKS, "2019", GUIDANCE), expected)
    assert {path.suffix for path in Path("model").iterdir()} <= {".json", ".safetensors", ".txt"}


def test_a_damaged_or_newer_model_is_refused():
    trained("cliper").save("model")
    Path("model/weights.safetensors").write_bytes(b"other")
    with pytest.raises(UserError, match="not the file that was saved"):
        TrainedModel.load("model")
    Path("model/model.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="has format 99"):
        TrainedModel.load("model")


@pytest.mark.parametrize("name", [name for name in MODELS if MODELS[name].corrects])
def test_a_corrector_leaves_perfect_guidance_alone_and_fills_no_gap(name):
    perfect = (
        biased_guidance(TRACKS, 0)
        .drop(columns="lon")
        .merge(TRACKS[["storm", "lat", "lon"]].drop_duplicates(["storm", "lat"]))
    )
    perfect = perfect[(perfect["lead"] != 48) | (perfect["storm"] < "S2019")]
    forecasts = predict(train(name, TRACKS, "2016-2017", perfect), TRACKS, "2019", perfect)
    assert set(forecasts["lead"]) == {24, 72}
    assert errors(forecasts).max() < 1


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


def test_another_basin_is_flagged(capsys):
    predict(trained("cliper"), TRACKS, "2019")
    assert not capsys.readouterr().err
    predict(trained("cliper"), TRACKS.assign(lon=TRACKS["lon"] + 150), "2019")
    assert "outside the area" in capsys.readouterr().err


def test_no_two_variants_are_the_same_model():
    assert len({trained(name).validation_km_per_day for name in MODELS}) == len(MODELS)


def test_the_training_core_needs_no_cluster_library():
    code = "import sys, tcsys.training.fitting, tcsys.training.neural; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "torch" in loaded
    assert not {"ray", "pydantic", "lightgbm", "netCDF4", "pyproj"} & set(loaded)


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
