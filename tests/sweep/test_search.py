"""Which trial comes next, with which settings, and when it is stopped."""

import itertools
import random

import pytest
from serial_sweeps import finish_sweep, run_trial
from toy_sweeps import BEST_X, UNIT_RANGE, prepare_sweep, toy_set  # noqa: F401

from tcsys.sweep.search import Trial, next_trial, propose, stop_thresholds, visible_trials
from tcsys.sweep.spaces import Dimension


def start_all_that_can(sweep, running):
    """Add each trial that can start to `running`, by name."""
    while trial := next_trial(sweep, excluded=running):
        running[trial.name] = trial


def untimed_table(sweep):
    return sweep.table().drop(columns=["started", "seconds"])


def record_of(curve, failure="", x=0.5):
    return {"settings": {"x": x}, "curve": curve, "validation_km_per_day": curve[-1], "failure": failure}


@pytest.mark.parametrize(("default", "first"), [(0.2, 0.2), (-3.0, 0.0), (7.0, 1.0)])
def test_the_first_trial_is_as_near_to_the_defaults_as_the_space_allows(default, first):
    assert propose(UNIT_RANGE, {"x": default}, number=0, visible=[], seed=0) == {"x": first}


def test_four_trials_start_at_once_and_the_fifth_waits_for_the_first(toy_set):
    sweep = prepare_sweep(toy_set)
    running = {}
    start_all_that_can(sweep, running)
    assert list(running) == ["0000", "0001", "0002", "0003"]
    sweep.save_record(run_trial(sweep, running.pop("0003")))
    assert next_trial(sweep, excluded=running) is None
    sweep.save_record(run_trial(sweep, running.pop("0000")))
    start_all_that_can(sweep, running)
    assert list(running) == ["0001", "0002", "0004"]


@pytest.mark.parametrize("parallel", [1, 3, 16])
def test_trials_at_once_grow_to_the_limit_and_no_trial_sees_less_than_an_earlier_one(parallel):
    visible_counts = [visible_trials(number, parallel) for number in range(100)]
    at_once = [number + 1 - count for number, count in enumerate(visible_counts)]
    assert min(at_once) == 1
    assert max(at_once) == at_once[-1] == parallel
    assert visible_counts == sorted(visible_counts)


def test_the_result_is_the_same_in_whatever_order_the_trials_end(toy_set):
    in_order = prepare_sweep(toy_set, root="in order", trials=12)
    finish_sweep(in_order)
    for seed in range(2):
        shuffled = prepare_sweep(toy_set, root=f"shuffled {seed}", trials=12)
        draw = random.Random(seed)
        running = {}
        ending_order = []
        while shuffled.count_missing():
            start_all_that_can(shuffled, running)
            name = draw.choice(list(running))
            shuffled.save_record(run_trial(shuffled, running.pop(name)))
            ending_order.append(name)
        assert ending_order != sorted(ending_order)
        assert untimed_table(shuffled).equals(untimed_table(in_order))


def test_a_sweep_that_is_given_more_trials_ends_as_one_that_had_them_from_the_start(toy_set):
    at_once = prepare_sweep(toy_set, root="at once", trials=10)
    finish_sweep(at_once)
    finish_sweep(prepare_sweep(toy_set, trials=7))
    extended = prepare_sweep(toy_set, trials=10)
    assert finish_sweep(extended) == ["0007", "0008", "0009"]
    assert untimed_table(extended).equals(untimed_table(at_once))


def test_another_seed_proposes_other_settings():
    proposals = {propose(UNIT_RANGE, {"x": 0.2}, number=1, visible=[], seed=seed)["x"] for seed in range(5)}
    assert len(proposals) == 5


def test_the_search_stops_poor_trials_and_runs_the_best_to_its_end(toy_set):
    sweep = prepare_sweep(toy_set, trials=20, parallel=1)
    finish_sweep(sweep)
    finished = sweep.finished_trials()
    best = sweep.best_trial(finished)
    assert best["settings"]["x"] == pytest.approx(BEST_X, abs=0.05)
    assert best["epochs"] == 6
    stopped = [record for record in finished.values() if record["epochs"] < 6]
    assert len(stopped) >= 5
    assert all(len(record["curve"]) == record["epochs"] for record in stopped)


def test_the_search_moves_away_from_settings_that_diverged():
    low_x = [0.05, 0.15, 0.25, 0.35]
    diverged = [record_of([None], "FloatingPointError: it diverged", x) for x in low_x]
    trained = [record_of([10.0], x=1 - x) for x in low_x]
    proposals = [propose(UNIT_RANGE, {"x": 0.2}, 8, diverged + trained, seed)["x"] for seed in range(5)]
    assert min(proposals) > 0.5


def test_a_trial_must_be_in_the_best_third_at_a_sixth_and_at_half_of_its_epochs():
    full_curves = [[first_error - epoch for epoch in range(12)] for first_error in (20, 30, 40, 50)]
    visible = [record_of(curve) for curve in full_curves]
    assert stop_thresholds(visible, epochs=12) == pytest.approx({2: 29, 6: 25})


def test_thresholds_count_only_the_trials_that_got_as_far_and_did_not_fail():
    stopped = record_of([30, 30])
    diverged = record_of([1, 1, 1, 1, 1, 1, None], "FloatingPointError: it diverged")
    assert stop_thresholds([stopped, diverged], epochs=12) == {2: 30}
    assert stop_thresholds([], epochs=12) == {}


def test_no_trial_is_stopped_at_its_last_epoch():
    assert stop_thresholds([record_of([30])], epochs=1) == {}


def test_only_an_error_above_that_epochs_threshold_stops_a_trial():
    trial = Trial(name="0005", settings={}, seed=0, stop_thresholds={2: 30.0})
    assert trial.should_stop(2, 30.1)
    assert not trial.should_stop(2, 30.0)
    assert not trial.should_stop(3, 99.0)


@pytest.mark.parametrize("seed", range(4))
def test_a_space_of_choices_is_gone_through_without_repeats(seed):
    space = {
        "width": Dimension("choice", (8, 16, 32, 64)),
        "cell": Dimension("choice", ("rnn", "gru", "lstm")),
    }
    defaults = {"width": 30, "cell": "gru"}
    points = [tuple(propose(space, defaults, number, [], seed).values()) for number in range(12)]
    assert points[0] == (32, "gru")
    assert set(points) == set(itertools.product((8, 16, 32, 64), ("rnn", "gru", "lstm")))


def test_proposals_keep_to_their_range_and_type():
    space = {"width": Dimension("log", (4, 64)), "rate": Dimension("log", (1e-4, 1e-2))}
    for number in range(1, 10):
        settings = propose(space, {"width": 8, "rate": 1e-3}, number, visible=[], seed=0)
        assert settings["width"] in range(4, 65)
        assert 1e-4 <= settings["rate"] <= 1e-2
