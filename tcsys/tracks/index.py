"""Find a storm's rows at given times."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from tcsys.core.sphere import Floats
from tcsys.tracks.tables import TIME_TYPE, storm_time_keys


def find_rows(
    storms: ArrayLike,
    times: ArrayLike,
    storm: NDArray[np.str_],
    time: NDArray[np.datetime64],
    hours: ArrayLike,
) -> NDArray[np.intp]:
    """(n, hours): where `storms` and `times` hold each `storm` at each offset from `time`, or -1."""
    storms, times = np.asarray(storms, dtype=str), np.asarray(times, dtype=TIME_TYPE)
    codes, _ = pd.factorize(np.concatenate([storms, storm]))
    keys = storm_time_keys(codes, np.concatenate([times, time]))
    wanted = keys[len(storms) :, None] + np.asarray(hours, dtype=np.int64) * 3600
    return np.reshape(pd.Index(keys[: len(storms)]).get_indexer(pd.Index(wanted.ravel())), wanted.shape)


def at_rows(values: NDArray[Any], rows: NDArray[np.intp]) -> Floats:
    """`values[rows]`, with NaN for row -1."""
    return np.asarray(np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[rows])


def look_up(
    table: pd.DataFrame,
    columns: list[str],
    storm: NDArray[np.str_],
    time: NDArray[np.datetime64],
    hours: ArrayLike,
    on: str = "time",
) -> Floats:
    """(n, hours, columns): the table's values for each storm at each offset from `time`."""
    rows = find_rows(table["storm"], table[on], storm, time, hours)
    return at_rows(table.reindex(columns=columns).to_numpy(float), rows)
