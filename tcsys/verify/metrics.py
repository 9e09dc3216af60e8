"""The scores of a panel that has no gaps. Each function gives, by column name, an array with a value a model."""

from itertools import compress

import numpy as np

from tcsys.core.sphere import Floats, unbroken, wrap_180
from tcsys.verify.bootstrap import positive_ratio
from tcsys.verify.common_sample import compatible
from tcsys.verify.pairing import Panel
from tcsys.verify.truth import taken

Columns = dict[str, Floats]
MSE_PARTS = ("bias2", "distribution", "sequence")


def mean_error(panel: Panel) -> Columns:
    """The mean great-circle error, its 95% interval, and the counts behind it."""
    counts = panel.by_storm(panel.verified)
    mean = positive_ratio(panel.by_storm(panel.error), counts)
    return {
        "n": counts.sum(axis=0),
        "tpe_km": mean.value,
        "storms": np.count_nonzero(counts, axis=0).astype(float),
        "tpe_low_km": mean.low,
        "tpe_high_km": mean.high,
    }


def error_distribution(panel: Panel) -> Columns:
    median, high = np.quantile(panel.error, [0.5, 0.9], axis=0)
    return {"tpe_median_km": median, "tpe_p90_km": high, "tpe_rmse_km": np.sqrt(known_mean(panel.error**2))}


def track_relative(panel: Panel) -> Columns:
    """Along-track error is positive ahead of the storm, and cross-track error to the right of its motion."""
    heading = taken(panel.pairing.truth.heading, panel.fix)[:, None]
    east, north = panel.offset
    along = east * np.sin(heading) + north * np.cos(heading)
    cross = east * np.cos(heading) - north * np.sin(heading)
    return {
        "along_bias_km": known_mean(along),
        "along_mae_km": known_mean(np.abs(along)),
        "cross_bias_km": known_mean(cross),
        "cross_mae_km": known_mean(np.abs(cross)),
    }


def coordinates(panel: Panel) -> dict[str, tuple[Floats, Floats]]:
    """Forecast and observed degrees of `lat` and `lon`. Longitudes do not jump, so some may pass 360."""
    lon = unbroken(panel.observed("lon"))
    return {
        "lat": (panel.forecast("lat"), panel.observed("lat")),
        "lon": (lon + wrap_180(panel.forecast("lon") - lon), lon),
    }


def coordinate_errors(panel: Panel) -> Columns:
    """In degrees, forecast minus observed. MAPE is in per cent of the table's value, and skips an observed 0."""
    columns: Columns = {}
    for name, (forecast, observed) in coordinates(panel).items():
        error, size, split = forecast - observed, np.abs(panel.observed(name)), mse_split(forecast, observed)
        scores = {
            "bias": error.mean(axis=0),
            "mae": np.abs(error).mean(axis=0),
            "rmse": np.sqrt(split["mse"]),
            "mape": 100 * known_mean(np.abs(error) / np.where(size > 0, size, np.nan)),
            "r2": 1 - split["mse"] / (observed.var() if np.ptp(observed) else np.nan),
        }
        columns |= {f"{name}_{score}": values for score, values in (scores | split).items()}
    return columns


def mse_split(forecast: Floats, observed: Floats) -> Columns:
    """MSE = bias2 + distribution + sequence, along the first axis, as in the correction paper's equations 4-10.

    Sorting both sides removes the error of order, which is the sequence. Of what is left, the mean's square is
    the bias, and the variance is the distribution.
    """
    error, in_order = forecast - observed, np.sort(forecast, axis=0) - np.sort(observed, axis=0)
    mse, bias2, distribution = (error**2).mean(axis=0), error.mean(axis=0) ** 2, in_order.var(axis=0)
    sequence = np.maximum(mse - bias2 - distribution, 0)
    return {"mse": mse, "bias2": bias2, "distribution": distribution, "sequence": sequence}


def radii(panel: Panel) -> Columns:
    """The per cent of storms' positions within each radius, and its mean size; and an ensemble's stated spread."""
    columns = {"stated_spread_km": np.sqrt(known_mean(panel.forecast("spread_km") ** 2))}
    for share in (67, 90):
        radius = panel.forecast(f"radius{share}_km")
        columns[f"cover{share}_pct"] = 100 * known_mean(
            np.where(np.isnan(radius), np.nan, panel.error <= radius)
        )
        columns[f"radius{share}_km"] = known_mean(radius)
    return columns


def intensity(panel: Panel) -> Columns:
    """Wind and pressure error, each on the starts where the best track and all the models that give it have it."""
    columns: Columns = {}
    for name, unit in (("wind", "kt"), ("pressure", "hpa")):
        error = panel.forecast(f"{name}_{unit}") - panel.observed(f"{name}_{unit}")
        has = ~np.isnan(error)
        gives = np.asarray(has.any(axis=0))
        givers = panel.of(list(compress(panel.models, gives)))
        gives[gives] = compatible(givers, has[:, gives], np.zeros(gives.sum(), bool))
        error = np.where(has[:, gives].all(axis=1, keepdims=True) & gives, error, np.nan)
        columns |= {
            f"n_{name}": (~np.isnan(error)).sum(axis=0),
            f"{name}_bias_{unit}": known_mean(error),
            f"{name}_mae_{unit}": known_mean(np.abs(error)),
            f"{name}_rmse_{unit}": np.sqrt(known_mean(error**2)),
        }
    return columns


def known_mean(values: Floats) -> Floats:
    """The mean of each column's numbers, or NaN for a column with none."""
    count = (~np.isnan(values)).sum(axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.where(count > 0, count, np.nan))


METRICS = (mean_error, error_distribution, track_relative, coordinate_errors, radii, intensity)
