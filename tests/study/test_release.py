"""The models and the study that release 0.1.0 stored are found again, and give the forecasts that they gave."""

import shutil
from pathlib import Path

import pytest
from released import (
    QUICK_MODELS,
    RELEASE,
    SWEEPS,
    assert_forecasts_as_released,
    assert_study_forecasts_as_released,
    copy_study,
    file_contents,
    forget_plugins,  # noqa: F401
)
from serial_sweeps import trials_run  # noqa: F401

import tcsys
from tcsys import TrainedModel, UserError
from tcsys.core.storage import VERSIONS

RELEASED_MODELS = sorted(path.name for path in (RELEASE / "models").iterdir() if path.is_dir())


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    tracks = tcsys.read_tracks(RELEASE / "study/tracks.csv")
    store = tmp_path_factory.mktemp("cubes")
    cubes = tcsys.analysis_cubes([RELEASE / "study/fields.nc"], tracks, tcsys.CubeSettings(), store)
    return tracks, tcsys.read_forecasts(RELEASE / "study/aids.csv"), cubes


@pytest.mark.parametrize("name", RELEASED_MODELS)
def test_a_released_model_gives_the_forecasts_that_it_gave(name, inputs):
    tracks, guidance, cubes = inputs
    forecasts = tcsys.predict(RELEASE / "models" / name, tracks, "2019", guidance, cubes=cubes)
    assert_forecasts_as_released(forecasts, "models/forecasts.csv", [name])


@pytest.mark.parametrize("follow_links", [False, True])
def test_a_copy_of_the_released_study_is_finished(follow_links, trials_run):
    study = copy_study(follow_links)
    before = file_contents(SWEEPS)
    assert list(study.sweep()) == list(study.settings.models)
    assert not trials_run
    shutil.rmtree(SWEEPS / "lease")
    assert file_contents(SWEEPS) == before
    assert_study_forecasts_as_released(study, study.settings.models)
    for name in study.settings.models:
        assert Path("out/models", name).readlink() == (RELEASE / "study/out/models" / name).readlink()


def test_another_model_version_uses_none_of_the_stored_work(monkeypatch, trials_run):
    study = copy_study(models=QUICK_MODELS)
    TrainedModel.load("out/models/persistence").save("first")
    monkeypatch.setitem(VERSIONS, "model", 2)
    for folder in ("first", "out/models/persistence"):
        with pytest.raises(UserError, match=r"model of version 1, and this tcsys has .* version 2"):
            TrainedModel.load(folder)
    assert list(study.outcome().models["state"]) == ["running", "running"]
    study.sweep()
    assert len(trials_run) == 7
    assert len(list(SWEEPS.glob("persistence-*"))) == 2
    monkeypatch.setitem(VERSIONS, "model", 1)
    with pytest.raises(UserError, match="model of version 2"):
        TrainedModel.load("out/models/correct-shifted")
