"""What early stopping alone can gain: the learning curves of random trials, replayed in many orders.

    python benchmarks/stopping.py DATA_FOLDER MODEL TRIALS

This averages out the luck that a few live searches, as in search.py, are subject to.
"""

import math
import sys
import time

import numpy as np
from scipy.stats import spearmanr
from sweep_tasks import real_task

from tcsys.models.api import fit_epochs
from tcsys.models.base import Compute
from tcsys.sweep.search import propose, stop_thresholds, visible_trials
from tcsys.sweep.spaces import load_space


def train(task, count):
    """Each random trial's best error by epoch, and its CPU seconds an epoch."""
    space, defaults, curves, seconds = load_space(task.spec, None), task.spec.defaults, [], []
    for number in range(count):
        given, began = {**defaults, **propose(space, defaults, number, [], 99)}, time.process_time()
        curves.append(
            [best.validation_km_per_day for best in fit_epochs(task, given, 0, Compute("cpu", 1)) if best]
        )
        seconds.append((time.process_time() - began) / given["epochs"])
    # The first is the defaults, and also pays for loading PyTorch.
    return np.array(curves[1:]), np.array(seconds[1:])


def seconds_to(target, curves, seconds, random, stops):
    total, done = 0, []
    while True:
        drawn, curve = random.integers(len(curves)), []
        bars = stop_thresholds(done[: visible_trials(len(done), 16)], curves.shape[1]) if stops else {}
        for error in curves[drawn]:
            total += seconds[drawn]
            curve.append(error)
            if error <= target:
                return total
            if error > bars.get(len(curve), math.inf):
                break
        done.append({"curve": curve, "failure": ""})


def replay(curves, seconds):
    final = curves[:, -1]
    print(f"best {final.min():.1f}, median {np.median(final):.1f} km a day")
    print(
        "rank correlation with the end, by epoch:", np.round([spearmanr(at, final)[0] for at in curves.T], 2)
    )
    for share in (0.06, 0.15):
        random, target = np.random.default_rng(0), np.quantile(final, share)
        whole, stopped = (
            np.mean([seconds_to(target, curves, seconds, random, stops) for _ in range(500)])
            for stops in (False, True)
        )
        print(
            f"to the best {share:.0%}: {whole:.0f} s, or {stopped:.0f} s with stopping; ratio {whole / stopped:.1f}"
        )


if __name__ == "__main__":
    folder, name, trials = sys.argv[1:]
    replay(*train(real_task(folder, name), int(trials)))
