"""Training time to a given validation error: a sweep's search against random search without early stopping.

    python benchmarks/search.py DATA_FOLDER MODEL [TRIALS] [REPEATS]

Both use tcsys's training loop and the model's shipped space, one trial after another, timed in CPU seconds. A
target is the error that random search has reached after all its trials, or after half, in the median repeat.
tcsys may use as long as random search took. A repeat that never reaches a target counts as infinite.
"""

import math
import sys
import time
from typing import NamedTuple

import numpy as np
from training_sets import real_training_set

from tcsys.models.api import fit_epochs
from tcsys.models.base import Compute
from tcsys.sweep.search import propose, stop_thresholds, visible_trials
from tcsys.sweep.spaces import load_space

PARALLEL = 16


class EpochEnd(NamedTuple):
    """`seconds` count from the start of the search. `error` is the trial's best so far, in km a day."""

    seconds: float
    trial_number: int
    error: float


def errors_by_epoch(training_set, settings, seed):
    parameters = {**training_set.spec.defaults, **settings}
    for best_fit in fit_epochs(training_set, parameters, seed, Compute("cpu", 1)):
        if best_fit is not None:
            yield best_fit.validation_km_per_day


def run_search(training_set, seed, at_random, max_trials=math.inf, max_seconds=math.inf, target=0):
    """Run trials until a limit or the `target` error is reached, and return an EpochEnd for each epoch."""
    space = load_space(training_set.spec, None)
    defaults = training_set.spec.defaults
    records = []
    history = []
    began = time.process_time()
    while len(records) < max_trials and time.process_time() - began <= max_seconds:
        number = len(records)
        visible = [] if at_random else records[: visible_trials(number, PARALLEL)]
        # With no earlier results, any proposal but number 0 is a random draw.
        proposal_number = number + 1 if at_random else number
        settings = propose(space, defaults, proposal_number, visible, seed)
        thresholds = stop_thresholds(visible, defaults["epochs"])
        curve = []
        for error in errors_by_epoch(training_set, settings, seed):
            curve.append(error)
            history.append(EpochEnd(seconds=time.process_time() - began, trial_number=number, error=error))
            if error > thresholds.get(len(curve), math.inf):
                break
        records.append(
            {"settings": settings, "curve": curve, "validation_km_per_day": curve[-1], "failure": ""}
        )
        if curve[-1] <= target:
            break
    return history


def least_error(history, trial_count):
    return min(epoch.error for epoch in history if epoch.trial_number < trial_count)


def seconds_to(target, history):
    return min((epoch.seconds for epoch in history if epoch.error <= target), default=math.inf)


def main(data_folder, model_name, trials="16", repeats="5"):
    training_set = real_training_set(data_folder, model_name)
    trials = int(trials)
    seeds = range(int(repeats))
    # One epoch loads the libraries, which is not timed.
    next(errors_by_epoch(training_set, {}, seed=0))
    random_runs = [run_search(training_set, seed, at_random=True, max_trials=trials) for seed in seeds]
    targets = {}
    for trial_count in (trials // 2, trials):
        targets[trial_count] = np.median([least_error(history, trial_count) for history in random_runs])
    tcsys_runs = [
        run_search(
            training_set,
            seed,
            at_random=False,
            max_seconds=random_runs[seed][-1].seconds,
            target=targets[trials],
        )
        for seed in seeds
    ]
    for trial_count, target in targets.items():
        random_times = [seconds_to(target, history) for history in random_runs]
        tcsys_times = [seconds_to(target, history) for history in tcsys_runs]
        random_s = np.median(random_times)
        tcsys_s = np.median(tcsys_times)
        ratio = random_s / tcsys_s
        print(
            f"{model_name} to {target:.2f} km a day, as after {trial_count} random trials: ratio {ratio:.1f}"
        )
        print(
            f"  random {random_s:.1f} s {np.round(random_times, 1)}, tcsys {tcsys_s:.1f} s {np.round(tcsys_times, 1)}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
