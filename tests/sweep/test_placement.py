"""Whole sweeps on a simulated card, whose memory and faults are known."""

import random
from collections import Counter

import pytest

from tcsys.sweep.placement import Placement, RunnerSize, TrialName

OUT_OF_MEMORY = "OutOfMemoryError: CUDA out of memory"
ILLEGAL_ADDRESS = "AcceleratorError: CUDA error: an illegal memory access was encountered"
TRIALS = [TrialName("gru", f"{number:04}") for number in range(40)]


def simulate(trials, accident_of, gpu=True):
    """Run the trials, ending them in a random order. `accident_of` is given the places of all that are running.

    An accident befalls them all. Returns the place at which each succeeded, and how often each started.
    """
    placement = Placement({"runner": RunnerSize(gpu, slots=16 if gpu else 1)})
    draw = random.Random(0)
    running, done, starts = {}, {}, Counter()
    while True:
        for name in trials:
            is_waiting = name not in done and name.trial not in placement.unavailable_trials(name.sweep)
            if is_waiting and (place := placement.place(name, network=True)):
                running[name] = place
                starts[name] += 1
        if not running:
            return done, starts
        if accident := accident_of(running):
            for name in running:
                placement.release(name, "runner", accident)
            running.clear()
        else:
            name = draw.choice(list(running))
            done[name] = running.pop(name)
            assert not placement.release(name, "runner", "")


@pytest.mark.parametrize(("room", "at_once"), [(16, 16), (11, 8), (3, 2), (1, 1)])
def test_fewer_trials_share_a_card_that_runs_out_of_memory_and_all_end(room, at_once):
    done, _ = simulate(TRIALS, lambda running: OUT_OF_MEMORY if len(running) > room else "")
    assert done.keys() == set(TRIALS)
    assert max(place.peak for place in done.values()) == at_once
    assert all(place.graphs for place in done.values())


def test_a_large_model_does_not_lower_the_sharing_of_a_small_one():
    large = [TrialName("cubes", f"{number:04}") for number in range(16)]

    def accident_of(running):
        return OUT_OF_MEMORY if len(running) > 2 and running.keys() & set(large) else ""

    done, _ = simulate(large + TRIALS, accident_of)
    assert max(done[name].peak for name in large) == 2
    assert max(done[name].peak for name in TRIALS) == 16


@pytest.mark.parametrize("accident", [OUT_OF_MEMORY, ILLEGAL_ADDRESS])
def test_a_trial_that_always_fails_takes_no_other_with_it(accident):
    done, _ = simulate(TRIALS, lambda running: accident if TRIALS[3] in running else "")
    assert set(TRIALS) - done.keys() == {TRIALS[3]}


def test_a_trial_that_fails_only_as_a_graph_ends_with_eager_steps():
    def accident_of(running):
        return ILLEGAL_ADDRESS if TRIALS[3] in running and running[TRIALS[3]].graphs else ""

    done, starts = simulate(TRIALS, accident_of)
    assert done.keys() == set(TRIALS)
    assert starts[TRIALS[3]] == 3


def test_on_a_core_a_trial_starts_twice():
    done, starts = simulate(TRIALS[:2], lambda running: OUT_OF_MEMORY, gpu=False)
    assert not done
    assert list(starts.values()) == [2, 2]
