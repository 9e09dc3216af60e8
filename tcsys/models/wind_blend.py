"""The blend's wind: a weighted mean of its aids' winds, each first corrected by a linear regression.

A global model's wind is too weak, and any model's may start from another wind than the fix's, so each aid's regression
takes its wind at the lead and at the start, and the fix's. The aids' weights fall with their errors in training.
"""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np
import pandas as pd

from tcsys.core.sphere import Floats
from tcsys.samples.histories import WIND
from tcsys.samples.samples import Samples
from tcsys.tracks.index import look_up

# An aid's wind at a lead is used only if this many training samples can verify it.
_MIN_SAMPLES = 30
# An aid's weight is its mean squared error to this power. The aids' errors are alike, so the best needs most weight.
_WEIGHT_POWER = -4
_MIN_SQUARED_ERROR = 1
_WIND_RANGE_KT = (10, 200)


class WindRegression(TypedDict):
    """For one aid and lead: the coefficients of `_predictors`, and the mean squared error in training, in kt²."""

    coefficients: list[float]
    squared_error: float


# By the aid, and then by the lead as text, since JSON has no other keys.
WindWeights = dict[str, dict[str, WindRegression]]


def fit_wind_weights(samples: Samples, guidance: pd.DataFrame, tracks: pd.DataFrame) -> WindWeights:
    """Regress the best tracks' wind on each aid's. It is empty if the aids or the tracks have no winds."""
    truth_kt = look_up(tracks, ["wind_kt"], samples.storm, samples.init, samples.leads)[..., 0]
    weights: WindWeights = {}
    for aid, lead_index, predictors in _predictors(samples, guidance):
        is_usable = ~np.isnan(predictors).any(axis=1) & ~np.isnan(truth_kt[:, lead_index])
        if is_usable.sum() < _MIN_SAMPLES:
            continue
        target_kt = truth_kt[is_usable, lead_index]
        coefficients, *_ = np.linalg.lstsq(predictors[is_usable], target_kt)
        squared_error = np.mean((predictors[is_usable] @ coefficients - target_kt) ** 2)
        weights.setdefault(aid, {})[str(samples.leads[lead_index])] = WindRegression(
            coefficients=coefficients.round(4).tolist(),
            squared_error=max(round(float(squared_error), 2), _MIN_SQUARED_ERROR),
        )
    return weights


def blend_wind(weights: WindWeights, samples: Samples, guidance: pd.DataFrame) -> Floats:
    """(n, leads), in knots. It is NaN where no aid has a wind, or the fix has none."""
    weighted_sum = np.zeros((len(samples), len(samples.leads)))
    total_weight = np.zeros_like(weighted_sum)
    for aid, lead_index, predictors in _predictors(samples, guidance):
        if regression := weights.get(aid, {}).get(str(samples.leads[lead_index])):
            wind_kt = predictors @ regression["coefficients"]
            weight = np.where(np.isnan(wind_kt), 0, regression["squared_error"] ** _WEIGHT_POWER)
            weighted_sum[:, lead_index] += weight * np.nan_to_num(wind_kt)
            total_weight[:, lead_index] += weight
    mean_kt = weighted_sum / np.where(total_weight > 0, total_weight, np.nan)
    return np.asarray(mean_kt.clip(*_WIND_RANGE_KT))


def _predictors(samples: Samples, guidance: pd.DataFrame) -> Iterator[tuple[str, int, Floats]]:
    """For each aid and lead's index, (n, 4): 1, the fix's wind, the aid's at the lead, and its error at the start."""
    if "wind_kt" not in guidance:
        return
    fix_kt = samples.history[:, -1, WIND]
    for aid, forecasts in guidance[guidance["wind_kt"].notna()].groupby("model"):
        start_error_kt = np.nan_to_num(_wind_at_lead(samples, forecasts, 0) - fix_kt)
        for lead_index, lead in enumerate(samples.leads):
            aid_kt = _wind_at_lead(samples, forecasts, lead)
            yield (
                str(aid),
                lead_index,
                np.column_stack([np.ones(len(samples)), fix_kt, aid_kt, start_error_kt]),
            )


def _wind_at_lead(samples: Samples, forecasts: pd.DataFrame, lead: int) -> Floats:
    at_lead = forecasts[forecasts["lead"] == lead]
    return look_up(at_lead, ["wind_kt"], samples.storm, samples.init, [0], on="init")[:, 0, 0]
