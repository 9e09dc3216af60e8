"""Sweeps of a toy model whose validation error is a known function of its settings."""

from pathlib import Path

import numpy as np
import pytest

import tcsys
from tcsys.models.inputs import ModelInputs, make_training_set
from tcsys.models.registry import MODELS
from tcsys.sweep.records import Budget, Sweep
from tcsys.sweep.spaces import Dimension

BEST_X = 0.7
UNIT_RANGE = {"x": Dimension("uniform", (0.0, 1.0))}


class Toy(tcsys.Model):
    """Its error is least at x = BEST_X, and falls with each epoch. It forecasts that no storm moves."""

    def fit(self, data, seed, compute):
        if self.parameters["trouble"] == "bug":
            raise KeyError("a bug")
        distance = abs(self.parameters["x"] - BEST_X)
        for epoch in range(1, self.parameters["epochs"] + 1):
            error = 100 * distance + 10 / epoch + seed / 100
            if self.parameters["trouble"] == "divergence":
                error = np.nan
            yield error, {"x": np.array(self.parameters["x"])}

    def predict(self, state, samples):
        return np.repeat(samples.history[:, -1:, :2], len(samples.leads), axis=1)


@pytest.fixture(scope="module")
def toy_set(tracks):
    """The toy model's training set."""
    tcsys.register("toy", Toy, x=0.2, trouble="none", epochs=6)
    spec = MODELS["toy"]
    yield make_training_set(spec, ModelInputs(tracks[tracks["season"] == 2010]), spec.leads())
    MODELS.pop("toy")


def prepare_sweep(training_set, space=UNIT_RANGE, root="sweeps", **budget_changes):
    """Plan and prepare a sweep under the working folder, as a new run of a study would."""
    budget = Budget(trials=6, seeds=1, epochs=None, seed=0, parallel=16)._replace(**budget_changes)
    sweep = Sweep.plan(Path(root).absolute(), training_set, space, budget)
    sweep.prepare(training_set)
    return sweep
