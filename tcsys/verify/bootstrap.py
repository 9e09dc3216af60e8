"""Intervals and tests that resample whole storms, since one storm's errors are far from independent.

The method is the symmetric bootstrap-t: each resample's shift is divided by that resample's own standard error.
With a few dozen storms of unequal length, percentiles of the resampled means give intervals that are too narrow.
A mean distance, or a ratio of two, is studentised on its logarithm, so that its interval stays above 0.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tcsys.core.sphere import Floats

LEVEL = 0.05
LEAST_STORMS = 10
# With one more, 5% of them is a whole number, and so a test and its interval always agree.
RESAMPLES = 1999
_COLUMNS_AT_ONCE = 512
# Where only a storm or two differ from 0, many resamples have no spread but rounding, and there is no interval.
_UNBOUNDED = 1e4
# An interval that reaches further from its value rests on one or two of the storms, and is not given.
WIDEST_FACTOR = 10
_ROUNDING = 1e-9


class Interval(NamedTuple):
    """A value and its 95% interval. Too few storms leave only the value."""

    value: Floats
    low: Floats
    high: Floats


class Estimate(NamedTuple):
    """A value, its 95% interval, and the two-sided p-value of its being 0. Too few storms leave only the value."""

    value: Floats
    low: Floats
    high: Floats
    p_value: Floats


class _Resampled(NamedTuple):
    """Each column's value and standard error, and (columns, resamples) each resample's shift and own error."""

    value: Floats
    error: Floats
    shift: Floats
    drawn_error: Floats


def storm_ratio(totals: Floats, weights: Floats) -> Estimate:
    """The sum of `totals` over the sum of `weights`, for each column of these (storms, columns) arrays.

    A paired test has differences for totals, and counts for weights.
    """
    return Estimate(*_by_column(totals, weights, _signed, outputs=4))


def positive_ratio(totals: Floats, weights: Floats) -> Interval:
    """As `storm_ratio`, for totals that cannot be negative. The interval is the value over and times one factor."""
    return Interval(*_by_column(totals, weights, _positive, outputs=3))


def _by_column(
    totals: Floats, weights: Floats, infer: Callable[[_Resampled], list[Floats]], outputs: int
) -> Floats:
    """(outputs, columns) the value, and below it what `infer` gives for the columns with enough storms."""
    totals, weights = np.broadcast_arrays(totals, weights)
    found = np.full((outputs, totals.shape[1]), np.nan)
    weight = weights.sum(axis=0)
    np.divide(totals.sum(axis=0), weight, out=found[0], where=weight > 0)
    enough = np.flatnonzero(np.count_nonzero(weights, axis=0) >= LEAST_STORMS)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for first in range(0, len(enough), _COLUMNS_AT_ONCE):
            columns = enough[first : first + _COLUMNS_AT_ONCE]
            found[1:, columns] = infer(_resample(totals[:, columns], weights[:, columns]))
    return found


def _resample(totals: Floats, weights: Floats) -> _Resampled:
    weight = weights.sum(axis=0)
    value = totals.sum(axis=0) / weight
    residual = totals - value * weights
    error = np.sqrt((residual**2).sum(axis=0)) / weight
    terms = np.hstack([residual, weights, residual**2, residual * weights, weights**2]).T
    # Each is (columns, resamples). A resample's own residuals follow from these sums, with no loop over resamples.
    drawn, drawn_weight, squares, products, weight_squares = np.split(terms @ _draws(len(totals)).T, 5)
    shift = drawn / drawn_weight
    spread = np.sqrt(np.abs(squares - 2 * shift * products + shift**2 * weight_squares))
    return _Resampled(value, error, shift, spread / drawn_weight)


def _signed(sample: _Resampled) -> list[Floats]:
    """The interval's ends and the p-value."""
    # Where models are the same, these are 0 over 0, which is no sign of a difference.
    t = np.fmax(np.abs(sample.shift) / sample.drawn_error, 0)
    observed = np.fmax(np.abs(sample.value) / sample.error, 0)
    critical = _critical(t)
    half = np.where(sample.error > 0, np.where(critical < _UNBOUNDED, critical, np.nan) * sample.error, 0)
    p_value = (1 + (t >= observed[:, None]).sum(axis=1)) / (RESAMPLES + 1)
    return [sample.value - half, sample.value + half, p_value]


def _positive(sample: _Resampled) -> list[Floats]:
    """The interval's ends. The standard error of a logarithm is the value's, over the value."""
    value = sample.value[:, None]
    drawn = value + sample.shift
    t = np.abs(np.log(drawn / value)) * drawn / sample.drawn_error
    # A resample whose totals are all 0 has no logarithm, and is as far from the value as any can be.
    t[~(drawn > _ROUNDING * value)] = np.inf
    factor = np.exp(_critical(t) * sample.error / sample.value)
    factor[sample.error <= _ROUNDING * sample.value] = 1
    factor[factor > WIDEST_FACTOR] = np.nan
    return [sample.value / factor, sample.value * factor]


def _critical(t: Floats) -> Floats:
    """The size that 5% of each row's resamples exceed."""
    rank = RESAMPLES - round(LEVEL * (RESAMPLES + 1))
    return np.partition(t, rank)[:, rank]


@lru_cache(maxsize=4)
def _draws(storms: int) -> Floats:
    """(resamples, storms) how often each storm is drawn. The seed is fixed, so a table can be made again."""
    drawn = np.random.default_rng(0).integers(storms, size=(RESAMPLES, storms))
    drawn += storms * np.arange(RESAMPLES)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)
