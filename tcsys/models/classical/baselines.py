"""Persistence and CLIPER, the two forecasts against which skill is measured."""

from collections.abc import Iterator

import numpy as np

from tcsys.core.sphere import Floats, displace, wrap_180
from tcsys.models.base import Compute, Epoch, Model, State, array, fit_scaler, scaler
from tcsys.models.targets import TargetTransform, fit_frame
from tcsys.samples.features import climate_and_persistence
from tcsys.samples.samples import LAT, LON, WIND, Samples
from tcsys.samples.splits import Split
from tcsys.tracks.tables import STEP_HOURS

_RIDGES = (1e1, 1e2, 1e3, 1e4)


class Persistence(Model):
    """The last 6 h's change of latitude and longitude, carried on at the same intensity."""

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch]:
        yield Epoch(data.validation.error_km_per_day(self.predict({}, data.validation.samples)), {})

    def predict(self, state: State, samples: Samples) -> Floats:
        (lat, lon), before, steps = samples.now, samples.history[:, -2:-1], samples.leads / STEP_HOURS
        ahead = lat + steps * (lat - before[..., LAT]), lon + steps * wrap_180(lon - before[..., LON])
        intensity = samples.history[:, -1:, WIND : len(samples.quantities)].repeat(len(steps), axis=1)
        # Moving by nothing brings a track that passes 90 degrees down the far side of the pole.
        return np.dstack([*displace(*ahead, 0, 0), intensity])


class Cliper(Model):
    """Ridge regression on climate and persistence and all their products. Validation chooses the ridge."""

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch]:
        targets, state = fit_frame(self, data.train)
        state |= fit_scaler("features", climate_and_persistence(data.train.samples))
        terms, equations = _terms(state, data.train.samples), []
        grams: dict[bytes, Floats] = {}
        for target in targets.reshape(len(targets), -1).T:
            known = ~np.isnan(target)
            if known.tobytes() not in grams:
                grams[known.tobytes()] = (rows := terms[known]).T @ rows
            equations.append((grams[known.tobytes()], np.nan_to_num(target) @ terms))
        tries = []
        for ridge in _RIDGES:
            weights = [
                np.linalg.solve(gram + ridge * np.eye(len(gram)), moment) for gram, moment in equations
            ]
            fitted = state | {"weights": np.stack(weights, axis=1).reshape(-1, *targets.shape[1:])}
            tries.append(
                Epoch(data.validation.error_km_per_day(self.predict(fitted, data.validation.samples)), fitted)
            )
        yield min(tries, key=lambda epoch: epoch.validation_km_per_day)

    def predict(self, state: State, samples: Samples) -> Floats:
        outputs = np.tensordot(_terms(state, samples), array(state, "weights"), axes=1)
        return TargetTransform(samples, False, state).forecast(outputs)


def _terms(state: State, samples: Samples) -> Floats:
    linear = np.column_stack(
        [np.ones(len(samples)), scaler(state, "features")(climate_and_persistence(samples))]
    )
    first, second = np.triu_indices(linear.shape[1])
    return np.asarray(linear[:, first] * linear[:, second])
