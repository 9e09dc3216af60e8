"""What a study does about trials that failed, and about stored work that is damaged or lost."""

import json
import shutil
from pathlib import Path

import pytest
from released import (
    QUICK_MODELS,
    SWEEPS,
    assert_study_forecasts_as_released,
    copy_study,
    forget_plugins,  # noqa: F401
    shifted_sweep_folder,
)
from serial_sweeps import trials_run  # noqa: F401

from tcsys import TrainedModel, UserError

MODEL_GLOB = "correct-shifted-*/model-*/"
TRIALS_GLOB = "correct-shifted-*/trials/"


def record_failure(trial, failure):
    """Make a trial of the released plug-in's sweep into one that failed, and so left no weights."""
    path = shifted_sweep_folder() / f"trials/{trial}/trial.json"
    record = json.loads(path.read_text()) | {"failure": failure, "validation_km_per_day": None}
    shutil.rmtree(path.parent)
    path.parent.mkdir()
    path.write_text(json.dumps(record))


@pytest.mark.parametrize(
    ("trial", "failure", "seeds"),
    [
        ("0001", "its process died twice, as when it runs out of memory", 0),
        ("0003", "OutOfMemoryError: CUDA out of memory", 0),
        ("0003-seed1", "KeyError: 'a bug'", 1),
    ],
)
def test_a_trial_recorded_as_failed_through_bad_luck_runs_again(trial, failure, seeds, trials_run):
    study = copy_study(models=QUICK_MODELS)
    record_failure(trial, failure)
    shutil.rmtree(shifted_sweep_folder() / "model-0003-of-2-seeds")
    outcome = study.outcome()
    row = outcome.models.set_index("model").loc["correct-shifted"]
    assert (row["state"], row["seeds"], row["seeds_wanted"]) == ("failed", seeds, 2)
    assert any(note.startswith("correct-shifted failed") and failure in note for note in outcome.notes)
    assert list(outcome.trials.loc[outcome.trials["failure"] == failure, "trial"]) == [trial]
    assert "correct-shifted" not in set(outcome.forecasts["model"])

    study.sweep()
    assert trials_run == [f"correct-shifted {trial}"]
    assert_study_forecasts_as_released(study, ["correct-shifted"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("diverged", "state", "seeds", "message"),
    [
        (["0003-seed1"], "done", 1, "correct-shifted lacks seeds: it has 1 of its 2 seeds"),
        (
            [f"000{number}" for number in range(6)],
            "failed",
            0,
            "correct-shifted failed: every trial diverged",
        ),
    ],
)
def test_divergence_is_final_and_is_told(diverged, state, seeds, message, trials_run):
    study = copy_study(models=QUICK_MODELS)
    for trial in diverged:
        record_failure(trial, "FloatingPointError: training diverged in epoch 1")
    for stage in (study.sweep, study.run):
        with pytest.raises(UserError, match=message):
            stage()
        assert message in study.paths.result("scores.md").read_text()
    assert not trials_run
    outcome = study.outcome()
    assert outcome.models[["state", "seeds", "seeds_wanted"]].to_numpy().tolist() == [
        ["done", 1, 1],
        [state, seeds, 2],
    ]
    assert any(note.startswith(message) for note in outcome.notes)


def truncate(path):
    path.write_bytes(path.read_bytes()[:50])


@pytest.mark.parametrize("damage", [Path.unlink, truncate])
@pytest.mark.parametrize(
    ("patterns", "trials_needed"),
    [
        (["persistence-*/weights.safetensors", MODEL_GLOB + "model.json"], []),
        (["persistence-*/model.json", MODEL_GLOB + "weights.safetensors"], []),
        ([TRIALS_GLOB + "*/weights.safetensors"], []),
        (["correct-shifted-*/**/weights.safetensors"], ["0003", "0003-seed1"]),
        (
            [TRIALS_GLOB + "0002/trial.json", TRIALS_GLOB + "0003-seed1/fit.json", MODEL_GLOB + "*"],
            ["0002", "0003-seed1"],
        ),
    ],
)
def test_what_is_purged_or_damaged_is_made_again_if_it_is_needed(damage, patterns, trials_needed, trials_run):
    study = copy_study(models=QUICK_MODELS)
    for pattern in patterns:
        for path in list(SWEEPS.glob(pattern)):
            damage(path)
    study.sweep()
    assert trials_run == [f"correct-shifted {trial}" for trial in trials_needed]
    assert_study_forecasts_as_released(study, QUICK_MODELS)
    assert len(TrainedModel.load("out/models/correct-shifted").fits) == 2


def test_seeds_of_other_settings_never_join_the_model(trials_run):
    """A trial that is made again may get other settings, as where a GPU's earlier results differ."""
    study = copy_study(models=QUICK_MODELS)
    for name in ("trials/0003-seed1/trial.json", "model-0003-of-2-seeds/model.json"):
        path = shifted_sweep_folder() / name
        path.write_text(path.read_text().replace('"degrees": 0.9', '"degrees": 0.1'))
    assert study.sweep()["correct-shifted"].parameters["degrees"] == pytest.approx(0.958, abs=1e-3)
    assert trials_run == ["correct-shifted 0003-seed1"]
