"""Training time to a given validation error: a sweep's search against random search without early stopping.

    python benchmarks/search.py DATA_FOLDER MODEL [TRIALS] [REPEATS]

Both use tcsys's training loop and the model's shipped space, one trial after another, timed in CPU seconds. A
target is the error that random search has reached after all its trials, or after half, in the median repeat.
tcsys may use as long as random search took. A repeat that never reaches a target counts as infinite.
"""

import math
import sys
import time
from itertools import count

import numpy as np
from sweep_tasks import real_task

from tcsys.models.api import fit_epochs
from tcsys.models.base import Compute
from tcsys.sweep.search import propose, stop_thresholds, visible_trials
from tcsys.sweep.spaces import load_space

PARALLEL = 16


def search(task, seed, guided, trials=math.inf, seconds=math.inf, enough=0):
    """Rows of seconds so far, the trial's number and its error, after each epoch."""
    space, defaults, done, history = load_space(task.spec, None), task.spec.defaults, [], []
    began = time.process_time()
    for number in count():
        if (
            number >= trials
            or time.process_time() - began > seconds
            or any(row[2] <= enough for row in history)
        ):
            break
        known = done[: visible_trials(number, PARALLEL)] if guided else []
        # With nothing known, a proposal other than the first is a random draw.
        settings, curve = propose(space, defaults, number + (not guided), known, seed), []
        bars = stop_thresholds(known, defaults["epochs"])
        for best in filter(None, fit_epochs(task, {**defaults, **settings}, seed, Compute("cpu", 1))):
            curve.append(best.validation_km_per_day)
            history.append((time.process_time() - began, number, curve[-1]))
            if curve[-1] > bars.get(len(curve), math.inf):
                break
        done.append({"settings": settings, "curve": curve, "validation_km_per_day": curve[-1], "failure": ""})
    return np.array(history)


def main(folder, name, trials="16", repeats="5"):
    task, trials, seeds = real_task(folder, name), int(trials), range(int(repeats))
    next(filter(None, fit_epochs(task, task.spec.defaults, 0, Compute("cpu", 1))))
    blind = [search(task, seed, False, trials) for seed in seeds]
    targets = {n: np.median([run[run[:, 1] < n, 2].min() for run in blind]) for n in (trials // 2, trials)}
    ours = [search(task, seed, True, seconds=blind[seed][-1, 0], enough=targets[trials]) for seed in seeds]
    for n, target in targets.items():
        times = [
            [run[run[:, 2] <= target, 0].min(initial=math.inf) for run in runs] for runs in (blind, ours)
        ]
        random, guided = np.median(times, axis=1)
        print(f"{name} to {target:.2f} km a day, as after {n} random trials: ratio {random / guided:.1f}")
        print(
            f"  random {random:.1f} s {np.round(times[0], 1)}, tcsys {guided:.1f} s {np.round(times[1], 1)}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
