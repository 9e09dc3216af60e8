"""The radius round a forecast that holds the storm with a given probability.

At each lead, a ridge regression of log error on the training set gives each forecast a relative error scale. The
validation set, to which the model was not fitted, then turns that scale into km by split conformal prediction.

The state holds these for each lead, under the lead's index. Saved models have these keys, so they stay:

    signs    the scaler of the regression's predictors
    weights  the regression's coefficients
    range    the least and greatest log scale in the training set
    sizes    the radius in km at a scale of 1, for each probability
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tcsys.core.sphere import Floats, distance_km
from tcsys.models.base import State, add_prefix, fit_scaler, get_array, get_scaler, get_substate
from tcsys.samples.extras import AIDS
from tcsys.samples.features import cliper_features, velocity_km_h
from tcsys.samples.histories import LAT, LON
from tcsys.samples.samples import SPREAD, Labelled, Samples

# By the column of the forecast table.
RADIUS_PROBABILITIES = {"radius67_km": 0.67, "radius90_km": 0.9}
_RIDGE_PENALTY = 100
# A storm's unsteadiness is its mean change of velocity over this many of its latest steps.
_RECENT_STEPS = 3


def fit_radii(
    train: Labelled, train_forecast: Floats, validation: Labelled, validation_forecast: Floats
) -> State:
    """Learn the radii from a model's forecasts of the two sets. A lead with no training truth gets none."""
    train_errors = train.errors_km(train_forecast)
    validation_errors = validation.errors_km(validation_forecast)
    predictors_by_lead = zip(
        _error_predictors(train.samples, train_forecast),
        _error_predictors(validation.samples, validation_forecast),
        strict=True,
    )
    state: State = {}
    for lead_index, (train_predictors, validation_predictors) in enumerate(predictors_by_lead):
        has_error = ~np.isnan(train_errors[:, lead_index])
        if not has_error.any():
            continue
        lead_state = _fit_error_scale(train_predictors[has_error], train_errors[has_error, lead_index])
        scaled_errors = validation_errors[:, lead_index] / _error_scale(lead_state, validation_predictors)
        is_verified = ~np.isnan(scaled_errors)
        storm_count = len(set(validation.samples.storm[is_verified]))
        lead_state["sizes"] = _conformal_quantiles(scaled_errors[is_verified], storm_count)
        state |= add_prefix(str(lead_index), lead_state)
    return state


def radii_km(state: State, samples: Samples, forecast: Floats) -> Floats:
    """The radii of each forecast, (n, leads, probabilities), with NaN where too few storms sized them."""
    radii = np.full((*forecast.shape[:2], len(RADIUS_PROBABILITIES)), np.nan)
    for lead_index, predictors in enumerate(_error_predictors(samples, forecast)):
        if lead_state := get_substate(state, str(lead_index)):
            scale = _error_scale(lead_state, predictors)
            radii[:, lead_index] = scale[:, None] * get_array(lead_state, "sizes")
    return radii


def leads_without_radii(state: State, leads: Sequence[int]) -> dict[str, list[int]]:
    """For each radius that some of a model's `leads` lack, by its column, those leads."""
    missing: dict[str, list[int]] = {}
    for index, column in enumerate(RADIUS_PROBABILITIES):
        for lead_index, lead in enumerate(leads):
            lead_state = get_substate(state, str(lead_index))
            if not lead_state or np.isnan(get_array(lead_state, "sizes")[index]):
                missing.setdefault(column, []).append(lead)
    return missing


def _fit_error_scale(predictors: Floats, errors_km: Floats) -> State:
    state = fit_scaler("signs", predictors)
    scaled = get_scaler(state, "signs")(predictors)
    log_errors = np.log1p(errors_km)
    penalised_gram = scaled.T @ scaled + _RIDGE_PENALTY * np.eye(scaled.shape[1])
    weights = np.linalg.solve(penalised_gram, scaled.T @ (log_errors - log_errors.mean()))
    return state | {"weights": weights, "range": np.quantile(scaled @ weights, [0, 1])}


def _error_scale(lead_state: State, predictors: Floats) -> Floats:
    """(n,): each forecast's expected error relative to a typical one, kept within the training set's range."""
    log_scale = get_scaler(lead_state, "signs")(predictors) @ get_array(lead_state, "weights")
    least, greatest = get_array(lead_state, "range")
    return np.asarray(np.exp(log_scale.clip(least, greatest)))


def _conformal_quantiles(scaled_errors: Floats, storm_count: int) -> Floats:
    """The quantile for each probability, raised to allow for a finite sample, or NaN if there are too few storms.

    One storm's errors are alike, so the size of the sample is the number of storms.
    """
    quantiles = np.full(len(RADIUS_PROBABILITIES), np.nan)
    if storm_count == 0:
        return quantiles
    for index, probability in enumerate(RADIUS_PROBABILITIES.values()):
        raised_probability = probability * (storm_count + 1) / storm_count
        if raised_probability <= 1:
            quantiles[index] = np.quantile(scaled_errors, raised_probability, method="inverted_cdf")
    return quantiles


def _error_predictors(samples: Samples, forecast: Floats) -> Iterator[Floats]:
    """For each lead, the (n, predictors) from which the size of the error is estimated.

    They are CLIPER's predictors, the storm's speed and unsteadiness, the forecast's latitude and its distance from
    the start, and the spread of the guidance.
    """
    storm_features = cliper_features(samples)
    velocity = velocity_km_h(samples)[:, -_RECENT_STEPS:]
    speed = np.linalg.norm(velocity[:, -1], axis=-1)
    unsteadiness = np.linalg.norm(np.diff(velocity, axis=1), axis=-1).mean(axis=1)
    for lead_index in range(forecast.shape[1]):
        lat = forecast[:, lead_index, None, LAT]
        lon = forecast[:, lead_index, None, LON]
        from_start_km = distance_km(*samples.now, lat, lon)
        magnitudes = np.column_stack(
            [speed, unsteadiness, from_start_km, *_spread_predictors(samples, lead_index)]
        )
        yield np.column_stack([storm_features, np.abs(lat), np.log1p(magnitudes)])


def _spread_predictors(samples: Samples, lead_index: int) -> list[Floats]:
    """The guidance's spread in km, and for a blend the number of aids as well. Each is (n,)."""
    spread_km = samples.guidance[:, 1 + lead_index, SPREAD]
    if AIDS not in samples.extras:
        return [spread_km]
    # A few aids agree more easily than many, and a lone one has no spread at all.
    present_cycle = samples.extras[AIDS][:, :, 0]
    aid_count = np.count_nonzero(~np.isnan(present_cycle[:, :, 1 + lead_index, LAT]), axis=1)
    return [np.where(aid_count > 1, spread_km, np.nan), aid_count.astype(float)]
