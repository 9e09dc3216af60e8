"""A storm's history at a start: its position, wind and pressure every 6 h for the 48 h up to it.

Each function gives (n, 9, 4) for n starts, oldest first, with NaN for what is not known.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcsys.core.sphere import Floats, wrap_180, wrap_360
from tcsys.tracks.index import look_up
from tcsys.tracks.tables import HISTORY_HOURS, STEP_HOURS, TIME_TYPE

# A history holds up to 48 h of fixes, of which the last 24 h must exist.
WINDOW_STEPS = 9
REQUIRED_STEPS = HISTORY_HOURS // STEP_HOURS + 1

# The last axis of a history, a forecast or the truth, and the indices along it.
QUANTITIES = ["lat", "lon", "wind_kt", "pressure_hpa"]
LAT, LON, WIND, PRESSURE = range(len(QUANTITIES))
POSITION = slice(LAT, LON + 1)

# A live storm's fixes are not interpolated across a longer gap.
LONGEST_GAP = np.timedelta64(12, "h")
_OFFSET_HOURS = STEP_HOURS * np.arange(1 - WINDOW_STEPS, 1)


def from_tracks(tracks: pd.DataFrame, storm: NDArray[np.str_], init: NDArray[np.datetime64]) -> Floats:
    return look_up(tracks, QUANTITIES, storm, init, _OFFSET_HOURS)


def from_fixes(fixes: pd.DataFrame, storm: NDArray[np.str_], init: NDArray[np.datetime64]) -> Floats:
    """From the fixes of the day. Each value is the latest version that had been issued by the start."""
    history = np.full((len(storm), WINDOW_STEPS, len(QUANTITIES)), np.nan)
    # The most negative lead is the latest revision of a time, and comes first.
    for _, at_lead in fixes.groupby("lead"):
        issue_hours = _OFFSET_HOURS - at_lead["lead"].iloc[0]
        values = look_up(at_lead, QUANTITIES, storm, init, issue_hours, on="init")
        values[:, issue_hours > 0] = np.nan
        history = np.where(np.isnan(history), values, history)
    return history


def interpolated(tracks: pd.DataFrame, storm: NDArray[np.str_], init: NDArray[np.datetime64]) -> Floats:
    """A live storm has fixes at any hour, so they are interpolated to 6 h steps back from the start."""
    fixes_by_storm = tracks.sort_values("time").groupby("storm")
    history = np.full((len(storm), WINDOW_STEPS, len(QUANTITIES)), np.nan)
    for row in range(len(storm)):
        times = init[row] + _OFFSET_HOURS.astype("timedelta64[h]")
        history[row] = _interpolate_fixes(fixes_by_storm.get_group(storm[row]), times)
    history[..., LON] = wrap_360(history[..., LON])
    return history


def completed(history: Floats, degrees_an_hour: Floats) -> Floats:
    """The histories with each missing position of the last 24 h put 6 h behind the next one.

    `degrees_an_hour`, (n, 2), is the storms' motion in latitude and longitude. Wind and pressure stay unknown.
    """
    history = history.copy()
    for step in range(WINDOW_STEPS - 2, WINDOW_STEPS - REQUIRED_STEPS - 1, -1):
        is_missing = np.isnan(history[:, step, LAT])
        earlier = history[is_missing, step + 1, POSITION] - STEP_HOURS * degrees_an_hour[is_missing]
        history[is_missing, step, LAT] = earlier[:, LAT]
        history[is_missing, step, LON] = wrap_360(earlier[:, LON])
    return history


def _interpolate_fixes(fixes: pd.DataFrame, times: NDArray[np.datetime64]) -> Floats:
    """(times, 4), linear in time between one storm's sorted fixes. NaN before the first fix and in a long gap."""
    fix_times = fixes["time"].to_numpy(TIME_TYPE)
    values = fixes[QUANTITIES].to_numpy(float)
    before = np.searchsorted(fix_times, times, "right") - 1
    after = np.searchsorted(fix_times, times)
    gap = fix_times[after] - fix_times[before]
    change = values[after] - values[before]
    change[:, LON] = wrap_180(change[:, LON])
    # At the time of a fix, `before` and `after` are that fix and the gap is 0.
    fraction = (times - fix_times[before]) / np.maximum(gap, np.timedelta64(1, "s"))
    is_covered = (before >= 0) & (gap <= LONGEST_GAP)
    return np.asarray(np.where(is_covered[:, None], values[before] + fraction[:, None] * change, np.nan))
