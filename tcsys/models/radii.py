"""The radius round a forecast that holds the storm with a given chance.

A regression on the training set says which forecasts are the harder ones. The validation set, to which the model
was not fitted, then sets the size by split conformal prediction.
"""

from collections.abc import Iterator

import numpy as np

from tcsys.core.sphere import Floats, distance_km
from tcsys.models.base import State, array, fit_scaler, named, part, scaler
from tcsys.samples.extras import AIDS
from tcsys.samples.features import climate_and_persistence, velocity_km_h
from tcsys.samples.samples import LAT, LON, Labelled, Samples

LEVELS = {"radius67_km": 0.67, "radius90_km": 0.9}
_RIDGE = 100


def fit_radii(train: Labelled, fitted: Floats, validation: Labelled, held: Floats) -> State:
    """`fitted` and `held` are the model's forecasts of the two sets."""
    state: State = {}
    errors, held_errors = train.errors_km(fitted), validation.errors_km(held)
    for column, (signs, held_signs) in enumerate(
        zip(_signs(train.samples, fitted), _signs(validation.samples, held), strict=True)
    ):
        known = ~np.isnan(errors[:, column])
        if not known.any():
            continue
        signs, size = signs[known], np.log1p(errors[known, column])
        own = fit_scaler("signs", signs)
        terms = scaler(own, "signs")(signs)
        own["weights"] = np.linalg.solve(
            terms.T @ terms + _RIDGE * np.eye(terms.shape[1]), terms.T @ (size - size.mean())
        )
        own["range"] = np.quantile(terms @ array(own, "weights"), [0, 1])
        ratios = held_errors[:, column] / _hardness(own, held_signs)
        scored = ~np.isnan(ratios)
        own["sizes"] = _conformal(ratios[scored], len(set(validation.samples.storm[scored])))
        state |= named(str(column), own)
    return state


def radii_km(state: State, samples: Samples, forecast: Floats) -> Floats:
    """(n, leads, levels)."""
    radii = np.full((*forecast.shape[:2], len(LEVELS)), np.nan)
    for column, signs in enumerate(_signs(samples, forecast)):
        if own := part(state, str(column)):
            radii[:, column] = _hardness(own, signs)[:, None] * array(own, "sizes")
    return radii


def _conformal(ratios: Floats, storms: int) -> Floats:
    """The quantile for each level. One storm's errors are alike, so storms are counted, and too few give none."""
    raised = [level * (storms + 1) / storms if storms else np.inf for level in LEVELS.values()]
    return np.array([np.quantile(ratios, q, method="inverted_cdf") if q <= 1 else np.nan for q in raised])


def _hardness(state: State, signs: Floats) -> Floats:
    """Never easier or harder than any forecast of the training set."""
    size = scaler(state, "signs")(signs) @ array(state, "weights")
    return np.asarray(np.exp(size.clip(*array(state, "range"))))


def _signs(samples: Samples, forecast: Floats) -> Iterator[Floats]:
    """By lead, what makes a forecast hard: the storm's state, speed, unsteadiness and goal, and the aids' spread."""
    state, velocity = climate_and_persistence(samples), velocity_km_h(samples)[:, -3:]
    speed, unsteadiness = (
        np.linalg.norm(velocity[:, -1], axis=-1),
        np.linalg.norm(np.diff(velocity, axis=1), axis=-1),
    )
    for column in range(forecast.shape[1]):
        lat, lon = (forecast[:, column, None, axis] for axis in (LAT, LON))
        aids = [samples.guidance[:, 1 + column, 2]]
        if AIDS in samples.extras:
            # A few aids agree more easily than many, and a lone one has no spread at all.
            count = np.count_nonzero(~np.isnan(samples.extras[AIDS][:, :, 0, 1 + column, LAT]), axis=1)
            aids = [np.where(count > 1, aids[0], np.nan), count]
        sizes = np.column_stack(
            [speed, unsteadiness.mean(axis=1), distance_km(*samples.now, lat, lon), *aids]
        )
        yield np.column_stack([state, np.abs(lat), np.log1p(sizes)])
