"""Standardise features by the training set's statistics."""

from typing import NamedTuple

import numpy as np

from tcsys.tracks.sphere import Floats

# A value far outside the training range is capped, so that it cannot throw a forecast off the map.
_LIMIT = 8


class Scaler(NamedTuple):
    """A feature that never varied in training has infinite `spread`: nothing was learned of it, so it reads 0."""

    mean: Floats
    spread: Floats

    @classmethod
    def fit(cls, features: Floats) -> "Scaler":
        """Features are on the last axis. Missing values are left out."""
        rows = np.ma.masked_invalid(features.reshape(-1, features.shape[-1]))
        spread = rows.std(axis=0).filled(0)
        return cls(rows.mean(axis=0).filled(0), np.where(spread > 1e-9, spread, np.inf))

    def __call__(self, features: Floats) -> Floats:
        """A missing value becomes the mean. The features carry flags that tell it from a real one."""
        return np.asarray(np.nan_to_num(((features - self.mean) / self.spread).clip(-_LIMIT, _LIMIT)))
