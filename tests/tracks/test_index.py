"""Finding a storm's rows at given times."""

import numpy as np
import pandas as pd

from tcsys.tracks.index import ABSENT, at_rows, find_rows, look_up

TIMES = np.array(["1951-08-01T06", "1951-08-01T00", "1951-08-01T00"], "datetime64[s]")
FIXES = pd.DataFrame({"storm": ["B", "B", "A"], "time": TIMES, "lat": [11.0, 10.0, 20.0]})
STORMS = np.array(["A", "B", "unknown"])
STARTS = TIMES[[1, 1, 1]]


def test_rows_are_found_in_any_order_and_only_for_their_storm():
    rows = find_rows(FIXES["storm"], FIXES["time"], STORMS, STARTS, [-6, 0, 6])
    assert rows.tolist() == [[ABSENT, 2, ABSENT], [ABSENT, 1, 0], [ABSENT, ABSENT, ABSENT]]


def test_an_absent_row_or_column_is_nan():
    values = look_up(FIXES, ["lat", "wind_kt"], STORMS, STARTS, [6])
    np.testing.assert_array_equal(values[:, 0], [[np.nan, np.nan], [11, np.nan], [np.nan, np.nan]])
    np.testing.assert_array_equal(at_rows(np.array([1, 2]), np.array([1, ABSENT])), [2, np.nan])


def test_an_empty_table_gives_nan():
    values = look_up(FIXES[:0], ["lat"], STORMS, STARTS, [0, 6])
    np.testing.assert_array_equal(values, np.full((3, 2, 1), np.nan))
