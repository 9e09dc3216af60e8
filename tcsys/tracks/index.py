"""Find a storm's rows at given times, in a table of fixes or of forecast starts."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from tcsys.core.sphere import Floats, Ints
from tcsys.tracks.tables import storm_time_keys

# The row number of what a table does not hold.
ABSENT = -1
_SECONDS_PER_HOUR = 3600


class FixIndex:
    """Finds the rows of a table that has at most one row for each storm and time.

    A storm and a time are packed into one integer, a key, which can be looked up at any number of hours later.
    `row_keys` holds each row's key, and is sorted if the table is in order of storm and time.
    """

    def __init__(self, storms: ArrayLike, times: ArrayLike) -> None:
        storm_numbers, names = _as_index(storms).factorize()
        self._storms = _as_index(names)
        self.row_keys = storm_time_keys(storm_numbers, times)
        self._rows = pd.Index(self.row_keys)

    def keys(self, storms: ArrayLike, times: ArrayLike) -> Ints:
        """The key of each storm and time. That of a storm which the table lacks is never found."""
        return storm_time_keys(self._storms.get_indexer(_as_index(storms)), times)

    def find(self, keys: Ints, hours_later: ArrayLike = 0) -> Ints:
        """The row of each key's storm at `hours_later` after its time, or ABSENT. The arguments broadcast."""
        wanted = shift_keys(keys, hours_later)
        rows = self._rows.get_indexer(pd.Index(wanted.ravel()))
        return rows.reshape(wanted.shape)


def shift_keys(keys: Ints, hours: ArrayLike) -> Ints:
    """The keys of the same storms, this many whole hours later."""
    return keys + np.asarray(hours, dtype=np.int64) * _SECONDS_PER_HOUR


def find_rows(
    storms: ArrayLike,
    times: ArrayLike,
    storm: NDArray[np.str_],
    time: NDArray[np.datetime64],
    hours: ArrayLike,
) -> Ints:
    """The row of each `storm` at each of `hours` after its `time`, or ABSENT: (len(storm), len(hours)).

    `storms` and `times` are the columns of the table that is searched.
    """
    index = FixIndex(storms, times)
    return index.find(index.keys(storm, time)[:, None], hours)


def at_rows(values: NDArray[Any], rows: Ints) -> Floats:
    """`values[rows]` as 64-bit floats, with NaN where a row is ABSENT."""
    if len(values) == 0:
        return np.full((*rows.shape, *values.shape[1:]), np.nan)
    found: Floats = values[rows].astype(float, copy=False)
    found[rows == ABSENT] = np.nan
    return found


def look_up(
    table: pd.DataFrame,
    columns: list[str],
    storm: NDArray[np.str_],
    time: NDArray[np.datetime64],
    hours: ArrayLike,
    on: str = "time",
) -> Floats:
    """The table's values for each `storm` at each of `hours` after its `time`: (len(storm), hours, columns).

    `on` names the table's time column. A row or a column that the table lacks gives NaN.
    """
    rows = find_rows(table["storm"], table[on], storm, time, hours)
    return at_rows(table.reindex(columns=columns).to_numpy(float), rows)


def _as_index(storms: Any) -> "pd.Index[str]":
    index: pd.Index[str] = pd.Index(storms, dtype="str")
    return index
