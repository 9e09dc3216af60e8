"""Small training sets, of one start a storm. The storms are synthetic."""

import numpy as np
import pandas as pd
import pytest
from learning_data import position_errors
from support import biased_guidance, synthetic_tracks

import tcsys
from tcsys import predict, train
from tcsys.models.registry import MODELS
from tcsys.study import learning
from tcsys.tracks.tables import to_csv

TRACKS = synthetic_tracks(per_season=10)
STARTS = TRACKS.groupby("storm").nth(4)[["storm", "time"]].rename(columns={"time": "init"})
GUIDANCE = biased_guidance(TRACKS).merge(STARTS)
TRAINING = "2010-2017"


class Recorder(tcsys.Model):
    """Corrects nothing, and notes the storms that each fit is trained on and judged by."""

    fits = []  # noqa: RUF012

    def fit(self, data, seed, compute):
        self.fits.append([set(part.samples.storm) for part in data])
        yield data.validation.error_km_per_day(self.predict({}, data.validation.samples)), {}

    def predict(self, state, samples):
        return samples.guidance[:, 1:, :2]


def test_whole_seasons_are_held_out_in_turn_and_the_validation_storms_are_in_no_fit(request):
    tcsys.register("correct-recorder", Recorder)
    request.addfinalizer(lambda: MODELS.pop("correct-recorder"))
    model = train("correct-recorder", TRACKS, TRAINING, GUIDANCE)
    storms = sorted(TRACKS.loc[TRACKS["season"] <= 2017, "storm"].unique())
    assert (len(Recorder.fits), model.metadata["validation_storms"]) == (5, 16)
    for trained_on, judged_by in Recorder.fits:
        assert sorted(trained_on | judged_by) == storms[:-16]
        assert {storm[1:5] for storm in trained_on}.isdisjoint(storm[1:5] for storm in judged_by)
    assert sorted(storm for _, judged_by in Recorder.fits for storm in judged_by) == storms[:-16]

    judged = GUIDANCE[GUIDANCE["storm"].isin(storms[:-16])]
    errors = tcsys.score(judged, TRACKS, leads=[24, 48, 72])
    assert model.fits[0].validation_km_per_day == pytest.approx(
        (errors["tpe_km"] * 24 / errors["lead"]).mean()
    )


@pytest.mark.parametrize("name", ["correct-lightgbm", "correct-linear"])
def test_a_cross_validated_model_learns_and_is_saved_whole(name):
    model = train(name, TRACKS, TRAINING, GUIDANCE, settings={"epochs": 4, "learning_rate": 0.03})
    forecasts = predict(model, TRACKS, "2018-2019", GUIDANCE)
    assert model.metadata["folds"] == 5
    assert position_errors(forecasts, TRACKS)[72] < 0.5 * position_errors(GUIDANCE, TRACKS)[72]
    model.save("model")
    pd.testing.assert_frame_equal(predict("model", TRACKS, "2018-2019", GUIDANCE), forecasts)


def test_a_large_set_is_not_cross_validated():
    assert "folds" not in train("correct-kalman", TRACKS, TRAINING, biased_guidance(TRACKS)).metadata


def test_a_study_cross_validates_unless_it_holds_a_sweep_that_was_not(project, monkeypatch):
    (project.folder / "tracks.csv").write_text(to_csv(TRACKS))
    (project.folder / "aid.csv").write_text(to_csv(GUIDANCE))
    project.study(models=["correct-svm"], guidance={"source": "files", "paths": "aid.csv"})

    def sweep_folder():
        (name,) = project.open().outcome().provenance["sweeps"]
        return project.out / "sweeps" / name

    with monkeypatch.context() as as_released:
        as_released.setattr(learning, "cross_validate_if_small", lambda training_set: training_set)
        released_folder = sweep_folder()
    assert sweep_folder() != released_folder
    released_folder.mkdir(parents=True)
    assert sweep_folder() == released_folder


def test_a_rolling_origin_trains_each_season_on_those_before_it(project, tracks):
    project.study(
        models=["cliper"], leads=[24], split={"train": "2015-2016", "test": "2018-2019", "rolling": True}
    )
    study = project.open()
    models = study.sweep()
    assert {name: model.metadata["seasons"] for name, model in models.items()} == {
        "cliper-fold2018": "2015-2016",
        "cliper-fold2019": "2015-2018",
    }
    forecasts = study.outcome().forecasts_in("test")
    assert (forecasts["fold"] == forecasts["init"].dt.year).all()
    expected = predict(models["cliper-fold2019"], tracks, "2019")
    np.testing.assert_allclose(forecasts.loc[forecasts["fold"] == 2019, "lat"], expected["lat"])
