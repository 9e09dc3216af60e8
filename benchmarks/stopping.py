"""What early stopping alone can gain: the learning curves of random trials, replayed in many orders.

    python benchmarks/stopping.py DATA_FOLDER MODEL TRIALS

This averages out the luck that a few live searches, as in search.py, are subject to.
"""

import math
import sys
import time

import numpy as np
from scipy.stats import spearmanr
from training_sets import real_training_set

from tcsys.models.api import fit_epochs
from tcsys.models.base import Compute
from tcsys.sweep.search import propose, stop_thresholds, visible_trials
from tcsys.sweep.spaces import load_space

PARALLEL = 16
MAX_DRAWS = 1000
REPLAYS = 500
# A search has succeeded when it finds a trial as good as the best of these shares of all trials.
TARGET_SHARES = (0.06, 0.15)


def train_random_trials(training_set, count):
    """Each trial's best error so far, as (trials, epochs), and its CPU seconds an epoch, as (trials,)."""
    space = load_space(training_set.spec, None)
    defaults = training_set.spec.defaults
    curves = []
    epoch_seconds = []
    for number in range(count):
        parameters = {**defaults, **propose(space, defaults, number, visible=[], seed=99)}
        began = time.process_time()
        fits = fit_epochs(training_set, parameters, 0, Compute("cpu", 1))
        curves.append([best_fit.validation_km_per_day for best_fit in fits if best_fit is not None])
        epoch_seconds.append((time.process_time() - began) / parameters["epochs"])
    # The first is the defaults, and also pays for loading PyTorch.
    return np.array(curves[1:]), np.array(epoch_seconds[1:])


def seconds_to(target, curves, epoch_seconds, random, stop_early):
    """Draw trials at random until one reaches the `target` error, and return their training time.

    It is infinite if early stopping keeps ending every trial that would get there.
    """
    total_seconds = 0
    records = []
    for _ in range(MAX_DRAWS):
        trial = random.integers(len(curves))
        visible = records[: visible_trials(len(records), PARALLEL)]
        thresholds = stop_thresholds(visible, epochs=curves.shape[1]) if stop_early else {}
        curve = []
        for error in curves[trial]:
            total_seconds += epoch_seconds[trial]
            curve.append(error)
            if error <= target:
                return total_seconds
            if error > thresholds.get(len(curve), math.inf):
                break
        records.append({"curve": curve, "failure": ""})
    return math.inf


def mean_seconds_to(target, curves, epoch_seconds, random, stop_early):
    return np.mean([seconds_to(target, curves, epoch_seconds, random, stop_early) for _ in range(REPLAYS)])


def replay(curves, epoch_seconds):
    final_errors = curves[:, -1]
    print(f"best {final_errors.min():.1f}, median {np.median(final_errors):.1f} km a day")
    correlations = [spearmanr(errors, final_errors).statistic for errors in curves.T]
    print("rank correlation with the end, by epoch:", np.round(correlations, 2))
    for share in TARGET_SHARES:
        random = np.random.default_rng(0)
        target = np.quantile(final_errors, share)
        full_s = mean_seconds_to(target, curves, epoch_seconds, random, stop_early=False)
        stopped_s = mean_seconds_to(target, curves, epoch_seconds, random, stop_early=True)
        ratio = full_s / stopped_s
        print(
            f"to the best {share:.0%}: {full_s:.0f} s, or {stopped_s:.0f} s with stopping; ratio {ratio:.1f}"
        )


def main(data_folder, model_name, trials):
    training_set = real_training_set(data_folder, model_name)
    curves, epoch_seconds = train_random_trials(training_set, int(trials))
    replay(curves, epoch_seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
