"""Persistence and CLIPER, the two forecasts against which skill is measured."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tcsys.core.sphere import Floats, displace, wrap_180
from tcsys.models.base import Compute, Epoch, Model, State, fit_scaler, get_array, get_scaler, validate
from tcsys.models.targets import TargetTransform, fit_targets
from tcsys.samples.features import cliper_features
from tcsys.samples.histories import LAT, LON, WIND
from tcsys.samples.samples import Samples
from tcsys.samples.splits import Split
from tcsys.tracks.tables import STEP_HOURS

_RIDGE_PENALTIES = (1e1, 1e2, 1e3, 1e4)
# The terms of this many samples stay in a processor's cache.
_SAMPLES_AT_ONCE = 2048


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
        grams, moments = _normal_equations(_scaled_features(state, data.train.samples), targets)
        identity = np.eye(grams.shape[-1])
        candidates = []
        for penalty in _RIDGE_PENALTIES:
            solutions = np.linalg.solve(grams + penalty * identity, moments[..., None])[..., 0]
            # (terms, leads, quantities)
            weights = np.ascontiguousarray(solutions.T).reshape(-1, *targets.shape[1:])
            candidates.append(validate(self, state | {"weights": weights}, data.validation))
        yield min(candidates, key=lambda candidate: candidate.validation_km_per_day)

    def predict(self, state: State, samples: Samples) -> Floats:
        terms = _quadratic_terms(_scaled_features(state, samples))
        outputs = np.tensordot(terms, get_array(state, "weights"), axes=1)
        return TargetTransform(samples, corrects=False, state=state).to_forecast(outputs)


def _scaled_features(state: State, samples: Samples) -> Floats:
    return get_scaler(state, "features")(cliper_features(samples))


def _quadratic_terms(features: Floats) -> Floats:
    """(n, terms): a constant, each feature, and the product of each pair of features."""
    linear_terms = np.column_stack([np.ones(len(features)), features])
    first, second = np.triu_indices(linear_terms.shape[1])
    terms: Floats = linear_terms[:, first]
    terms *= linear_terms[:, second]
    return terms


def _normal_equations(features: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """X'X, (outputs, terms, terms), and X'y, (outputs, terms), each over the samples that have that output's target.

    An output is one quantity at one lead, and X is the quadratic terms.
    """
    outputs = pd.DataFrame(targets.reshape(len(targets), -1))
    values = outputs.fillna(0).to_numpy()
    term_count = _quadratic_terms(features[:1]).shape[1]
    grams = np.zeros((outputs.shape[1], term_count, term_count))
    moments = np.zeros((outputs.shape[1], term_count))
    # X'X is the costly part. Samples that have the same targets add the same to it for each of them.
    for has_target, rows in outputs.notna().groupby(list(outputs)).indices.items():
        for start in range(0, len(rows), _SAMPLES_AT_ONCE):
            block = rows[start : start + _SAMPLES_AT_ONCE]
            terms = _quadratic_terms(features[block])
            grams[np.array(has_target)] += terms.T @ terms
            moments += values[block].T @ terms
    return grams, moments
