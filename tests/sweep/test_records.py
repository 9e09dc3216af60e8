"""A sweep's folder: what counts as finished, what is run again, and which model is chosen."""

import json
import shutil

import pytest
from released import RELEASE
from serial_sweeps import finish_sweep
from toy_sweeps import UNIT_RANGE, prepare_sweep, toy_set  # noqa: F401

from tcsys.sweep.records import Sweep
from tcsys.sweep.spaces import Dimension

THREE_CHOICES = {"x": Dimension("choice", (0.2, 0.6, 0.9))}
DIVERGED = "FloatingPointError: training diverged in epoch 1"


def best_name(sweep):
    return sweep.best_trial(sweep.finished_trials())["trial"]


def mark_failed(sweep, name, failure):
    record = sweep.finished_trials()[name]
    sweep.save_record(record | {"failure": failure, "validation_km_per_day": None})


@pytest.fixture
def sweep(toy_set):
    """A finished sweep of three trials and three seeds. Its model has not been saved."""
    finished_sweep = prepare_sweep(toy_set, THREE_CHOICES, seeds=3)
    finish_sweep(finished_sweep)
    return finished_sweep


def test_a_new_sweep_misses_all_its_trials_and_further_seeds(toy_set):
    sweep = prepare_sweep(toy_set, trials=5, seeds=3)
    assert sweep.count_missing() == 7
    assert sweep.best_trial(sweep.finished_trials()) is None
    assert sweep.failure_reason() == ""
    assert sweep.table().empty


def test_a_sweep_has_no_more_trials_than_its_space_has_points(toy_set):
    assert prepare_sweep(toy_set, THREE_CHOICES, trials=50).count_missing() == 3
    assert prepare_sweep(toy_set, {}, trials=50).count_missing() == 1


def test_the_folder_changes_with_all_but_the_numbers_of_trials_and_seeds(toy_set):
    folder = prepare_sweep(toy_set).folder
    assert prepare_sweep(toy_set, trials=9, seeds=4).folder == folder
    for change in ({"epochs": 3}, {"seed": 1}, {"parallel": 2}, {"space": THREE_CHOICES}):
        assert prepare_sweep(toy_set, **change).folder != folder


def test_a_node_reads_back_the_space_and_the_samples(toy_set):
    opened = Sweep.open(prepare_sweep(toy_set, epochs=2).folder)
    assert opened.space == UNIT_RANGE
    assert opened.epochs == 2
    training_set = opened.load_training_set()
    assert training_set.metadata == toy_set.metadata
    assert list(training_set.data.train.samples.storm) == list(toy_set.data.train.samples.storm)


def test_a_record_has_the_keys_that_the_release_wrote_in_their_order(sweep):
    released_file = next(RELEASE.glob("study/out/sweeps/*/trials/0000/trial.json"))
    record = json.loads((sweep.folder / "trials/0000/trial.json").read_text())
    assert list(record) == list(json.loads(released_file.read_text()))


def test_the_model_is_the_mean_of_the_best_settings_seeds(sweep, toy_set):
    model, folder = sweep.chosen_model(toy_set, save=False)
    assert model.parameters["x"] == 0.6
    assert [fit.seed for fit in model.fits] == [0, 1, 2]
    assert not folder.exists()
    table = sweep.table()
    assert list(table["trial"]) == ["0000", "0001", "0002"]
    assert list(table.loc[table["chosen"], "settings"]) == ["x=0.6"]
    last_errors = [float(curve.split()[-1]) for curve in table["curve"]]
    assert last_errors == pytest.approx(list(table["validation_km_per_day"]), abs=0.01)


def test_more_seeds_fit_only_the_new_ones(sweep, toy_set):
    sweep.chosen_model(toy_set, save=True)
    assert finish_sweep(prepare_sweep(toy_set, THREE_CHOICES, seeds=4)) == [f"{best_name(sweep)}-seed3"]


@pytest.mark.parametrize("content", [None, "", '{"format": 1, "trial": "00'], ids=["lost", "empty", "cut"])
def test_a_trial_whose_record_is_lost_or_damaged_runs_again(sweep, content):
    path = sweep.folder / "trials/0000/trial.json"
    path.unlink()
    if content is not None:
        path.write_text(content)
    assert sweep.best_trial(sweep.finished_trials()) is None
    assert finish_sweep(sweep) == ["0000"]
    assert sweep.count_missing() == 0


def test_lost_weights_are_fitted_again_only_until_the_model_is_saved(sweep, toy_set):
    best = best_name(sweep)
    weights = sweep.folder / "trials" / best / "weights.safetensors"
    weights.unlink()
    assert finish_sweep(sweep) == [best]
    _, model_folder = sweep.chosen_model(toy_set, save=True)
    weights.unlink()
    assert sweep.count_missing() == 0
    shutil.rmtree(model_folder)
    assert sweep.count_missing() == 1


def test_an_accident_fails_the_sweep_until_the_next_run_tries_again(sweep, toy_set):
    mark_failed(sweep, "0000", "OSError: No space left on device")
    assert sweep.failure_reason() == "trial 0000 (x=0.2) failed: OSError: No space left on device"
    assert "0000" not in sweep.finished_trials()
    next_run = prepare_sweep(toy_set, THREE_CHOICES, seeds=3)
    assert next_run.failure_reason() == ""
    assert finish_sweep(next_run) == ["0000"]


def test_an_error_in_a_model_is_an_accident_and_the_trials_that_learn_from_it_wait(toy_set):
    sweep = prepare_sweep(toy_set, UNIT_RANGE | {"trouble": Dimension("choice", ("bug",))})
    assert finish_sweep(sweep) == ["0000", "0001", "0002", "0003"]
    assert sweep.failure_reason().endswith("failed: KeyError: 'a bug'")
    assert sweep.count_missing() == 6


def test_a_trial_that_diverges_has_finished_and_is_not_chosen(toy_set):
    sweep = prepare_sweep(toy_set, {"trouble": Dimension("choice", ("divergence", "none"))})
    finish_sweep(sweep)
    table = sweep.table().set_index("settings")
    assert table.loc["trouble=divergence", "failure"].startswith("FloatingPointError:")
    assert list(table.index[table["chosen"]]) == ["trouble=none"]
    assert sweep.count_missing() == 0
    assert sweep.failure_reason() == ""


def test_a_sweep_whose_trials_all_diverge_fails_for_good(toy_set):
    sweep = prepare_sweep(toy_set, {"trouble": Dimension("choice", ("divergence",))}, seeds=3)
    assert finish_sweep(sweep) == ["0000"]
    assert sweep.failure_reason() == "every trial diverged"
    assert sweep.count_missing() == 0


def test_a_seed_that_diverges_is_listed_and_left_out_of_the_model(sweep, toy_set):
    seed_name = f"{best_name(sweep)}-seed1"
    mark_failed(sweep, seed_name, DIVERGED)
    assert sweep.count_missing() == 0
    assert list(sweep.table()["trial"]) == ["0000", "0001", "0002", seed_name]
    model, _ = sweep.chosen_model(toy_set, save=False)
    assert [fit.seed for fit in model.fits] == [0, 2]
