"""Intervals and tests that resample whole storms, since one storm's errors are far from independent.

The method is the symmetric bootstrap-t: each resample's shift is divided by that resample's standard error.
With a few dozen storms of unequal length, percentiles of the resampled means give intervals that are too narrow.
A mean distance, or a ratio of two, is studentised on its logarithm, so that its interval stays above 0.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from tcsys.core.sphere import Floats

SIGNIFICANCE_LEVEL = 0.05
# With fewer storms there is a value, but no interval and no test.
MIN_STORMS = 10
# With one more, 5% of them is a whole number, and so a test and its interval always agree.
RESAMPLES = 1999
# An interval that reaches further from its value than this factor rests on one or two storms, and is not given.
MAX_INTERVAL_FACTOR = 10
# Where only a storm or two differ from 0, many resamples have no spread but rounding error. The critical value of
# t then passes this, and there is no interval.
_MAX_CRITICAL_T = 1e4
_RELATIVE_ROUNDING = 1e-9
_COLUMNS_AT_ONCE = 512
# Finding the loaded libraries takes longer than most bootstraps, so it is done once.
_THREAD_POOLS = ThreadpoolController()


class Interval(NamedTuple):
    """A value and its 95% interval, whose ends are NaN with too few storms."""

    value: Floats
    low: Floats
    high: Floats


class Estimate(NamedTuple):
    """A value, its 95% interval, and the two-sided p-value of its being 0. Too few storms leave only the value."""

    value: Floats
    low: Floats
    high: Floats
    p_value: Floats


class _Resamples(NamedTuple):
    """A ratio and its resamples.

    value, standard_error: (columns,) those of the storms as they are.
    shifts: (columns, resamples) each resample's value minus `value`.
    standard_errors: (columns, resamples) each resample's.
    """

    value: Floats
    standard_error: Floats
    shifts: Floats
    standard_errors: Floats


def storm_ratio(totals: Floats, weights: Floats) -> Estimate:
    """The sum of `totals` over the sum of `weights`, for each column of these (storms, columns) arrays.

    A paired test has differences for totals, and counts for weights.
    """
    return Estimate(*_bootstrap_columns(totals, weights, _interval_and_p_value, len(Estimate._fields)))


def ratio_on_own_storms(totals: Floats, weights: Floats) -> Estimate:
    """As `storm_ratio`, but each column resamples only the storms in which it has weight, as if it stood alone."""
    own_storms_first = np.argsort(weights == 0, axis=0, kind="stable")
    totals = np.take_along_axis(totals, own_storms_first, axis=0)
    weights = np.take_along_axis(weights, own_storms_first, axis=0)
    storm_counts = np.count_nonzero(weights, axis=0)
    results = np.empty((len(Estimate._fields), len(storm_counts)))
    for count in np.unique(storm_counts):
        columns = storm_counts == count
        results[:, columns] = storm_ratio(totals[:count, columns], weights[:count, columns])
    return Estimate(*results)


def positive_ratio(totals: Floats, weights: Floats) -> Interval:
    """As `storm_ratio`, for totals that cannot be negative. The interval is from value / f to value * f."""
    return Interval(*_bootstrap_columns(totals, weights, _logarithmic_interval, len(Interval._fields)))


def _bootstrap_columns(
    totals: Floats, weights: Floats, infer: Callable[[_Resamples], list[Floats]], outputs: int
) -> Floats:
    """Each column's ratio, and below it what `infer` gives if it has enough storms: (outputs, columns)."""
    totals, weights = np.broadcast_arrays(totals, weights)
    results = np.full((outputs, totals.shape[1]), np.nan)
    total_weight = weights.sum(axis=0)
    np.divide(totals.sum(axis=0), total_weight, out=results[0], where=total_weight > 0)
    with_enough_storms = np.flatnonzero(np.count_nonzero(weights, axis=0) >= MIN_STORMS)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for first in range(0, len(with_enough_storms), _COLUMNS_AT_ONCE):
            columns = with_enough_storms[first : first + _COLUMNS_AT_ONCE]
            results[1:, columns] = infer(_resample(totals[:, columns], weights[:, columns]))
    return results


def _resample(totals: Floats, weights: Floats) -> _Resamples:
    total_weight = weights.sum(axis=0)
    value = totals.sum(axis=0) / total_weight
    residuals = totals - value * weights
    standard_error = np.sqrt((residuals**2).sum(axis=0)) / total_weight

    # A resample's standard error follows from its sums of these terms, so one matrix product replaces a loop over
    # the resamples. Each sum is (columns, resamples).
    terms = [residuals, weights, residuals**2, residuals * weights, weights**2]
    # A report makes a thousand of these small products, and threads spend more on waiting than they save.
    with _THREAD_POOLS.limit(limits=1, user_api="blas"):
        sums = np.hstack(terms).T @ _draw_counts(len(totals)).T
    residual_sum, weight_sum, residual_squares, products, weight_squares = np.split(sums, len(terms))
    shifts = residual_sum / weight_sum
    spread = np.sqrt(np.abs(residual_squares - 2 * shifts * products + shifts**2 * weight_squares))
    return _Resamples(
        value=value, standard_error=standard_error, shifts=shifts, standard_errors=spread / weight_sum
    )


def _interval_and_p_value(ratio: _Resamples) -> list[Floats]:
    # Between identical models t is 0 / 0, which is no sign of a difference. `fmax` turns that NaN into 0.
    resampled_t = np.fmax(np.abs(ratio.shifts) / ratio.standard_errors, 0)
    observed_t = np.fmax(np.abs(ratio.value) / ratio.standard_error, 0)
    critical_t = _critical_value(resampled_t)
    critical_t = np.where(critical_t < _MAX_CRITICAL_T, critical_t, np.nan)
    half_width = np.where(ratio.standard_error > 0, critical_t * ratio.standard_error, 0)
    as_extreme = (resampled_t >= observed_t[:, None]).sum(axis=1)
    p_value = (1 + as_extreme) / (RESAMPLES + 1)
    return [ratio.value - half_width, ratio.value + half_width, p_value]


def _logarithmic_interval(ratio: _Resamples) -> list[Floats]:
    """The interval's ends. The standard error of a value's logarithm is the value's, divided by the value."""
    value = ratio.value[:, None]
    resampled = value + ratio.shifts
    resampled_t = np.abs(np.log(resampled / value)) * resampled / ratio.standard_errors
    # A resample whose totals are all 0 has no logarithm, and is as far from the value as any can be.
    resampled_t[~(resampled > _RELATIVE_ROUNDING * value)] = np.inf
    factor = np.exp(_critical_value(resampled_t) * ratio.standard_error / ratio.value)
    factor[ratio.standard_error <= _RELATIVE_ROUNDING * ratio.value] = 1
    factor[factor > MAX_INTERVAL_FACTOR] = np.nan
    return [ratio.value / factor, ratio.value * factor]


def _critical_value(t: Floats) -> Floats:
    """For each row of (columns, resamples), the value that 5% of the resamples exceed."""
    rank = RESAMPLES - round(SIGNIFICANCE_LEVEL * (RESAMPLES + 1))
    return np.partition(t, rank)[:, rank]


@lru_cache(maxsize=4)
def _draw_counts(storms: int) -> Floats:
    """How often each storm is drawn: (resamples, storms). The seed is fixed, so a table can be made again."""
    drawn = np.random.default_rng(0).integers(storms, size=(RESAMPLES, storms))
    # Giving each resample a separate range of numbers lets one `bincount` count them all.
    drawn += storms * np.arange(RESAMPLES)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)
