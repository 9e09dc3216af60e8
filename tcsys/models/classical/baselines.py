"""Persistence and CLIPER, the two forecasts against which skill is measured."""

from collections.abc import Iterator

import numpy as np

from tcsys.core.sphere import Floats, displace, wrap_180
from tcsys.models.base import Compute, Epoch, Model, State, fit_scaler, get_array, get_scaler, validate
from tcsys.models.targets import TargetTransform, fit_targets
from tcsys.samples.features import cliper_features
from tcsys.samples.histories import LAT, LON, WIND
from tcsys.samples.samples import Samples
from tcsys.samples.splits import Split
from tcsys.tracks.tables import STEP_HOURS

_RIDGE_PENALTIES = (1e1, 1e2, 1e3, 1e4)


class Persistence(Model):
    """The last 6 h's change of latitude and longitude, carried on at the same intensity."""

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch]:
        yield validate(self, {}, data.validation)

    def predict(self, state: State, samples: Samples) -> Floats:
        start_lat, start_lon = samples.now
        previous_fix = samples.history[:, -2:-1]
        steps = samples.leads / STEP_HOURS
        lat = start_lat + steps * (start_lat - previous_fix[..., LAT])
        lon = start_lon + steps * wrap_180(start_lon - previous_fix[..., LON])
        # A displacement of 0 km normalises the position: 95 N becomes 85 N on the opposite meridian.
        position = displace(lat, lon, 0, 0)
        start_intensity = samples.history[:, -1:, WIND : len(samples.quantities)]
        return np.dstack([*position, start_intensity.repeat(len(steps), axis=1)])


class Cliper(Model):
    """Ridge regression on climate and persistence and all their products. Validation chooses the penalty."""

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch]:
        targets, state = fit_targets(self, data.train)
        state |= fit_scaler("features", cliper_features(data.train.samples))
        equations = _normal_equations(_quadratic_terms(state, data.train.samples), targets)
        candidates = []
        for penalty in _RIDGE_PENALTIES:
            solutions = [
                np.linalg.solve(gram + penalty * np.eye(len(gram)), moments) for gram, moments in equations
            ]
            # (terms, leads, quantities)
            weights = np.stack(solutions, axis=1).reshape(-1, *targets.shape[1:])
            candidates.append(validate(self, state | {"weights": weights}, data.validation))
        yield min(candidates, key=lambda candidate: candidate.validation_km_per_day)

    def predict(self, state: State, samples: Samples) -> Floats:
        outputs = np.tensordot(_quadratic_terms(state, samples), get_array(state, "weights"), axes=1)
        return TargetTransform(samples, corrects=False, state=state).to_forecast(outputs)


def _quadratic_terms(state: State, samples: Samples) -> Floats:
    """(n, terms): a constant, each scaled feature, and the product of each pair of features."""
    features = get_scaler(state, "features")(cliper_features(samples))
    linear_terms = np.column_stack([np.ones(len(samples)), features])
    first, second = np.triu_indices(linear_terms.shape[1])
    return np.asarray(linear_terms[:, first] * linear_terms[:, second])


def _normal_equations(terms: Floats, targets: Floats) -> list[tuple[Floats, Floats]]:
    """X'X and X'y for each lead and quantity, over the samples that have its target."""
    equations: list[tuple[Floats, Floats]] = []
    # X'X is the costly part, and targets that are missing for the same samples share it.
    gram_by_pattern: dict[bytes, Floats] = {}
    for target in targets.reshape(len(targets), -1).T:
        has_target = ~np.isnan(target)
        pattern = has_target.tobytes()
        if pattern not in gram_by_pattern:
            rows = terms[has_target]
            gram_by_pattern[pattern] = rows.T @ rows
        equations.append((gram_by_pattern[pattern], np.nan_to_num(target) @ terms))
    return equations
