"""What must hold for every model in the registry, once it is trained with its default settings.

Training is slow, so each model is trained once and cached. pytest-xdist runs a file on one worker, and so every
test that needs those models belongs in this file.
"""

import tempfile
from dataclasses import replace
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from learning_data import GUIDANCE, TRACKS, position_errors
from support import steered

from tcsys import UserError, features, predict, train
from tcsys.core.sphere import distance_km
from tcsys.models import hindsight
from tcsys.models.inputs import ModelInputs
from tcsys.models.prediction import Prediction
from tcsys.models.registry import MODELS
from tcsys.samples.extras import ANALYSES
from tcsys.samples.histories import QUANTITIES
from tcsys.samples.samples import label
from tcsys.study.importance import HeldOut, permutation_importance

CUBE_FOLDER = tempfile.TemporaryDirectory()
# Only the cubes show the flow that steers these storms away from their guidance.
STEERED_TRACKS, UNSTEERED_GUIDANCE, CUBES = steered(Path(CUBE_FOLDER.name, "cubes.npy"), size=7)
CUBE_MODELS = [name for name in MODELS if MODELS[name].needs == "cubes"]
LEARNED_WITHOUT_CUBES = [name for name in MODELS if name not in ("persistence", *CUBE_MODELS)]
# `make quick` trains these, one of each kind of model but those that read cubes.
QUICK_MODELS = {
    "persistence",
    "cliper",
    "gru",
    "correct-gru",
    "correct-svm",
    "correct-lightgbm",
    "correct-kalman",
    "correct-blend",
}


def for_models(names):
    """Run a test for each of these models, marking it slow unless the model is in QUICK_MODELS."""
    cases = [name if name in QUICK_MODELS else pytest.param(name, marks=pytest.mark.slow) for name in names]
    return pytest.mark.parametrize("name", cases)


def tracks_and_guidance(name):
    if name in CUBE_MODELS:
        return STEERED_TRACKS, UNSTEERED_GUIDANCE
    return TRACKS, GUIDANCE


@cache
def trained_model(name):
    tracks, guidance = tracks_and_guidance(name)
    seasons = "2010-2017" if name in ("cliper", *CUBE_MODELS) else "2014-2017"
    return train(name, tracks, seasons, guidance, cubes=CUBES, seeds=1)


def forecast(name, seasons="2018-2019", cubes=CUBES):
    tracks, guidance = tracks_and_guidance(name)
    return predict(trained_model(name), tracks, seasons, guidance, cubes=cubes)


@for_models(LEARNED_WITHOUT_CUBES)
def test_it_learns_the_planted_rule(name):
    reference = GUIDANCE if MODELS[name].corrects else forecast("persistence")
    error_ratio = position_errors(forecast(name)) / position_errors(reference)
    assert (error_ratio[[48, 72]] < 0.5).all()


@for_models(CUBE_MODELS)
def test_it_finds_the_steering_in_the_cubes_and_only_there(name):
    guidance_errors = position_errors(UNSTEERED_GUIDANCE, STEERED_TRACKS)[[24, 48, 72]]
    forecasts = forecast(name)
    assert (position_errors(forecasts, STEERED_TRACKS) < 0.5 * guidance_errors).all()
    assert set(forecasts["basis"]) == {f"synthetic; {hindsight.BEST_TRACK}; {hindsight.REANALYSIS}"}
    *_, shuffled_cubes = steered("shuffled.npy", size=7, shuffled=True)
    assert (position_errors(forecast(name, cubes=shuffled_cubes), STEERED_TRACKS) > guidance_errors).all()


@for_models(["correct-convgru-wdl"])
def test_cubes_are_never_made_up(name):
    with pytest.raises(UserError, match="needs fields round the storm"):
        train(name, STEERED_TRACKS, "2010-2017", UNSTEERED_GUIDANCE)
    with pytest.raises(UserError, match="was trained on the fields"):
        forecast(name, cubes=replace(CUBES, step_degrees=1.0))
    # The last storm loses one of its five cubes.
    storms = CUBES.storm.copy()
    storms[-4] = "other"
    with_gap = forecast(name, cubes=replace(CUBES, storm=storms))
    assert set(forecast(name)["storm"]) - set(with_gap["storm"]) == {CUBES.storm[-1]}


@for_models(MODELS)
def test_nothing_after_the_start_changes_a_forecast(name):
    tracks, guidance = tracks_and_guidance(name)
    before = forecast(name, "2019")
    start = np.unique(before["init"])[-15]

    changed_tracks = tracks.copy()
    changed_tracks.loc[tracks["time"] > start, QUANTITIES] += 2
    changed_guidance = guidance.copy()
    changed_guidance.loc[guidance["init"] > start, "lat"] += 2
    changed_values = CUBES.values.copy()
    changed_values[CUBES.time > start] = 0
    np.save("changed.npy", changed_values)
    changed_cubes = replace(CUBES, file=Path("changed.npy"))

    after = predict(trained_model(name), changed_tracks, "2019", changed_guidance, cubes=changed_cubes)
    pd.testing.assert_frame_equal(before[before["init"] <= start], after[after["init"] <= start])
    assert not before.equals(after)


@for_models(["cliper", "correct-gru", "correct-lightgbm", "correct-xgboost", "correct-blend"])
def test_the_test_seasons_do_not_touch_training_and_a_seed_repeats(name):
    model = trained_model(name)
    tracks = TRACKS.copy()
    tracks.loc[tracks["season"] > 2017, "lat"] += 20
    guidance = GUIDANCE.copy()
    guidance.loc[guidance["init"] > "2018", "lat"] += 20
    retrained = train(name, tracks, model.metadata["seasons"], guidance, seeds=1)
    np.testing.assert_equal(retrained.fits[0].state, model.fits[0].state)
    np.testing.assert_equal(retrained.radii, model.radii)


@for_models(MODELS)
def test_a_saved_model_forecasts_the_same(name):
    tracks, guidance = tracks_and_guidance(name)
    trained_model(name).save("model")
    from_folder = predict("model", tracks, "2019", guidance, cubes=CUBES)
    pd.testing.assert_frame_equal(from_folder, forecast(name, "2019"))
    assert {path.suffix for path in Path("model").iterdir()} <= {".json", ".safetensors", ".txt"}


@for_models(["cliper", "gru", "correct-gru", "correct-svm"])
def test_the_feature_table_is_what_it_was_scaled_on(name):
    model = trained_model(name)
    table = features(model, TRACKS, model.metadata["seasons"], GUIDANCE)
    # A storm's last start has no truth, and the last storms validate.
    table = table[table["init"] < table["storm"].map(TRACKS.groupby("storm")["time"].max())]
    means = table[: model.metadata["train_samples"]].mean(numeric_only=True).fillna(0)
    state = model.fits[0].state
    learned_means = state.get("wide.mean", state.get("features.mean"))
    assert list(means[: len(learned_means)]) == pytest.approx(learned_means)


@pytest.mark.parametrize(
    ("name", "planted_group"),
    [("gru", "motion"), pytest.param("correct-convgru-wdl", "analyses", marks=pytest.mark.slow)],
)
def test_importance_finds_what_it_learned(name, planted_group):
    """The synthetic storms keep to their course, and the steered ones follow their cubes."""
    tracks, guidance = tracks_and_guidance(name)
    model = trained_model(name)
    inputs = ModelInputs(tracks[tracks["season"] == 2019], guidance, cubes={ANALYSES: CUBES})
    data = label(Prediction.from_inputs(model, inputs).samples, tracks)
    table = permutation_importance([HeldOut(data, lambda samples: model.by_seed(samples)[0])])
    increase = table.set_index("group")["increase_km_per_day"]
    assert increase[planted_group] > 10 * abs(increase["date"])


@for_models(["cliper", "correct-linear"])
def test_the_southern_hemisphere_and_the_prime_meridian(name):
    def move(table):
        return table.assign(lat=-table["lat"], lon=(table["lon"] + 205) % 360)

    tracks = move(TRACKS)
    guidance = move(GUIDANCE)
    crosses_meridian = tracks.groupby("storm")["lon"].agg(np.ptp) > 300
    assert crosses_meridian.any()
    model = train(name, tracks, trained_model(name).metadata["seasons"], guidance)
    moved_errors = position_errors(predict(model, tracks, "2018-2019", guidance), tracks)
    assert moved_errors[72] == pytest.approx(position_errors(forecast(name))[72], rel=0.15)


def test_a_corrector_refuses_guidance_without_its_aid():
    with pytest.raises(UserError, match="learned to correct drifting"):
        predict(trained_model("correct-lightgbm"), TRACKS, None, forecast("cliper", "2019"))


@pytest.mark.slow
def test_no_two_variants_are_the_same_model():
    """Their forecasts differ by far more than rounding. test_networks.py checks that each has the right layers."""
    assert len({trained_model(name).validation_km_per_day for name in MODELS}) == len(MODELS)
    for names in (CUBE_MODELS, ["persistence", *LEARNED_WITHOUT_CUBES]):
        at_72_hours = {name: forecast(name, "2019").query("lead == 72") for name in names}
        for first, second in combinations(names, 2):
            both = at_72_hours[first].merge(at_72_hours[second], on=["storm", "init"])
            apart_km = distance_km(both["lat_x"], both["lon_x"], both["lat_y"], both["lon_y"])
            assert apart_km.mean() > 0.1, (first, second)
