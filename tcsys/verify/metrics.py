"""The scores of a common sample. Each metric gives, by column name, an array with a value for each model."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from tcsys.core.sphere import Floats, Ints, unwrap_longitudes, wrap_180
from tcsys.verify.bootstrap import positive_ratio
from tcsys.verify.common_sample import select_models
from tcsys.verify.lead_errors import LeadErrors

ScoreColumns = dict[str, Floats | Ints]
MSE_PARTS = ("bias2", "distribution", "sequence")


class Coordinate(NamedTuple):
    """Degrees of latitude or of longitude. `forecast` is (starts, models), and `observed` is (starts, 1)."""

    forecast: Floats
    observed: Floats


def mean_error(sample: LeadErrors) -> ScoreColumns:
    """The mean great-circle error, its 95% interval, and the numbers of starts and storms behind it."""
    starts_by_storm = sample.sum_by_storm(sample.verified)
    mean = positive_ratio(sample.sum_by_storm(sample.km), starts_by_storm)
    return {
        "n": starts_by_storm.sum(axis=0),
        "tpe_km": mean.value,
        "storms": np.count_nonzero(starts_by_storm, axis=0).astype(float),
        "tpe_low_km": mean.low,
        "tpe_high_km": mean.high,
    }


def error_distribution(sample: LeadErrors) -> ScoreColumns:
    median, p90 = np.quantile(sample.km, [0.5, 0.9], axis=0)
    return {"tpe_median_km": median, "tpe_p90_km": p90, "tpe_rmse_km": np.sqrt(nan_mean(sample.km**2))}


def along_and_cross_track_errors(sample: LeadErrors) -> ScoreColumns:
    """Along-track error is positive ahead of the storm, and cross-track error to the right of its motion."""
    along, cross = sample.along_and_cross_km
    return {
        "along_bias_km": nan_mean(along),
        "along_mae_km": nan_mean(np.abs(along)),
        "cross_bias_km": nan_mean(cross),
        "cross_mae_km": nan_mean(np.abs(cross)),
    }


def coordinates(sample: LeadErrors) -> dict[str, Coordinate]:
    """The sample's `lat` and `lon`. Longitudes do not jump at 0, so some may pass 360."""
    observed_lon = unwrap_longitudes(sample.observed("lon"))
    forecast_lon = observed_lon + wrap_180(sample.forecast("lon") - observed_lon)
    return {
        "lat": Coordinate(forecast=sample.forecast("lat"), observed=sample.observed("lat")),
        "lon": Coordinate(forecast=forecast_lon, observed=observed_lon),
    }


def coordinate_errors(sample: LeadErrors) -> ScoreColumns:
    """Errors of latitude and longitude in degrees, forecast minus observed.

    MAPE is in per cent of the coordinate as the track table gives it, and leaves out an observed 0.
    """
    columns: ScoreColumns = {}
    for name, (forecast, observed) in coordinates(sample).items():
        error = forecast - observed
        split = mse_split(forecast, observed)
        magnitude = np.abs(sample.observed(name))
        relative_error = np.abs(error) / np.where(magnitude > 0, magnitude, np.nan)
        observed_variance = observed.var() if np.ptp(observed) else np.nan
        scores = {
            "bias": error.mean(axis=0),
            "mae": np.abs(error).mean(axis=0),
            "rmse": np.sqrt(split["mse"]),
            "mape": 100 * nan_mean(relative_error),
            "r2": 1 - split["mse"] / observed_variance,
            **split,
        }
        columns |= {f"{name}_{score}": values for score, values in scores.items()}
    return columns


def mse_split(forecast: Floats, observed: Floats) -> ScoreColumns:
    """MSE = bias2 + distribution + sequence, along the first axis, as in the correction paper's equations 4-10.

    Sorting both sides removes the error of order, which is `sequence`. Of the error that is left, the squared mean
    is `bias2`, and the variance is `distribution`.
    """
    error = forecast - observed
    sorted_error = np.sort(forecast, axis=0) - np.sort(observed, axis=0)
    mse = (error**2).mean(axis=0)
    bias2 = error.mean(axis=0) ** 2
    distribution = sorted_error.var(axis=0)
    sequence = np.maximum(mse - bias2 - distribution, 0)
    return {"mse": mse, "bias2": bias2, "distribution": distribution, "sequence": sequence}


def radius_coverage(sample: LeadErrors) -> ScoreColumns:
    """Each radius's mean size, and the per cent of fixes within it; and the RMS of the forecasts' `spread_km`."""
    columns: ScoreColumns = {"stated_spread_km": np.sqrt(nan_mean(sample.forecast("spread_km") ** 2))}
    for percent in (67, 90):
        radius = sample.forecast(f"radius{percent}_km")
        covered = np.where(np.isnan(radius), np.nan, sample.km <= radius)
        columns[f"cover{percent}_pct"] = 100 * nan_mean(covered)
        columns[f"radius{percent}_km"] = nan_mean(radius)
        columns[f"n_radius{percent}"] = (~np.isnan(radius)).sum(axis=0)
    return columns


def intensity_errors(sample: LeadErrors) -> ScoreColumns:
    """Errors of wind and of pressure, each on a common sample of the models that forecast it."""
    columns: ScoreColumns = {}
    for name, unit in (("wind", "kt"), ("pressure", "hpa")):
        error = _on_common_starts(sample, sample.intensity_error(f"{name}_{unit}"))
        columns |= {
            f"n_{name}": (~np.isnan(error)).sum(axis=0),
            f"{name}_bias_{unit}": nan_mean(error),
            f"{name}_mae_{unit}": nan_mean(np.abs(error)),
            f"{name}_rmse_{unit}": np.sqrt(nan_mean(error**2)),
        }
    return columns


def _on_common_starts(sample: LeadErrors, error: Floats) -> Floats:
    """`error`, (starts, models), with NaN for the models that are set aside and the starts that another lacks."""
    available = ~np.isnan(error)
    has_any = np.asarray(available.any(axis=0))
    candidates = sample.of_models(list(compress(sample.models, has_any)))
    none_required = np.zeros(len(candidates.models), bool)
    selected = np.zeros_like(has_any)
    selected[has_any] = select_models(candidates, available[:, has_any], none_required)
    common_starts = available[:, selected].all(axis=1, keepdims=True)
    return np.where(common_starts & selected, error, np.nan)


def nan_mean(values: Floats) -> Floats:
    """As `np.nanmean` along the first axis, but with no warning for a column that is all NaN."""
    count = (~np.isnan(values)).sum(axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.where(count > 0, count, np.nan))


METRICS = (
    mean_error,
    error_distribution,
    along_and_cross_track_errors,
    coordinate_errors,
    radius_coverage,
    intensity_errors,
)
