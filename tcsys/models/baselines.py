"""Persistence and CLIPER, the two forecasts against which skill is measured."""

from collections.abc import Iterator

import numpy as np

from tcsys.models.base import Compute, Frame, Model, State, array
from tcsys.samples.features import climate_and_persistence
from tcsys.samples.samples import LAT, LON, Samples
from tcsys.samples.scaling import Scaler
from tcsys.samples.splits import Split
from tcsys.tracks.sphere import Floats, displace, wrap_180
from tcsys.tracks.tables import STEP_HOURS

_RIDGES = (1e1, 1e2, 1e3, 1e4)


class Persistence(Model):
    """The last 6 h's change of latitude and longitude, carried on."""

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[tuple[float, State]]:
        yield data.validation.error_km_per_day(self.predict({}, data.validation.samples)), {}

    def predict(self, state: State, samples: Samples) -> Floats:
        (lat, lon), before, steps = samples.now, samples.history[:, -2:-1], samples.leads / STEP_HOURS
        ahead = lat + steps * (lat - before[..., LAT]), lon + steps * wrap_180(lon - before[..., LON])
        # Moving by nothing brings a track that passes 90 degrees down the far side of the pole.
        return np.stack(displace(*ahead, 0, 0), axis=-1)


class Cliper(Model):
    """Ridge regression on climate and persistence and all their products. Each epoch tries one ridge."""

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[tuple[float, State]]:
        samples = data.train.samples
        scaler = Scaler.fit(climate_and_persistence(samples))
        terms, residual = _terms(scaler, samples), Frame(samples, corrects=False).residual(data.train.truth)
        equations = []
        for at_lead in residual.transpose(1, 0, 2):
            known = ~np.isnan(at_lead[:, 0])
            rows = terms[known]
            equations.append((rows.T @ rows, rows.T @ at_lead[known]))
        for ridge in _RIDGES:
            weights = [
                np.linalg.solve(gram + ridge * np.eye(len(gram)), moment) for gram, moment in equations
            ]
            state: State = {**scaler._asdict(), "weights": np.stack(weights, axis=1)}
            yield data.validation.error_km_per_day(self.predict(state, data.validation.samples)), state

    def predict(self, state: State, samples: Samples) -> Floats:
        terms = _terms(Scaler(array(state, "mean"), array(state, "spread")), samples)
        return Frame(samples, corrects=False).positions(np.tensordot(terms, array(state, "weights"), axes=1))


def _terms(scaler: Scaler, samples: Samples) -> Floats:
    linear = np.column_stack([np.ones(len(samples)), scaler(climate_and_persistence(samples))])
    first, second = np.triu_indices(linear.shape[1])
    return np.asarray(linear[:, first] * linear[:, second])
