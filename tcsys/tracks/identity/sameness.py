"""Is this the same storm? Every threshold, and the tests on identifiers, on consecutive fixes and on whole tracks.

docs/data.md gives these rules to the user, under "Joining sources".
"""

from itertools import count

import numpy as np
import pandas as pd

from tcsys.core.sphere import EARTH_RADIUS_KM, distance_km
from tcsys.tracks.tables import STEP_HOURS

# Two agencies' centres of one storm lie this near, weak storms included. Two storms do not, for long.
SAME_STORM_KM = 300
# This far apart at one time, two positions are of two storms, and a shared identifier is a coincidence.
ANOTHER_STORM_KM = 900
# No two of CMA's, JMA's or JTWC's numbered storms have kept this near each other.
_ONE_CENTRE_KM = 100
# Two tracks coincide if they are this near at this many times.
_COINCIDING_KM = 60
_COINCIDING_TIMES = 4
# Two files that are copies of one agency's track differ by less than this, which allows for rounding.
SAME_POSITION_KM = 1

# Fixes further apart than this are of two storms, whatever their identifier.
SAME_STORM_GAP = pd.Timedelta(days=31)
# An invest's number, or a word for no name, may pass to another system after this long.
PLACEHOLDER_GAP = pd.Timedelta(hours=72)
# Forecasts start before a storm's first fix and after its last, but not by more than this.
MAX_START_GAP = pd.Timedelta(days=10)

# A storm stays within this of its last fix, plus this much an hour. JMA's longest step is 1,489 km in 6 h.
_LEAP_KM = 1200
_LEAP_KM_H = 60
# No storm has been seen to move at this speed.
_IMPOSSIBLE_SPEED_KM_H = 200

# WP902031, perhaps with the date that `joining.separate_reused_ids` adds, or 90W.
_INVEST = r"[A-Z]{2}9\d{5}(-\d+)?|9\d[A-Z]"
_NO_NAME = r"un.?named|not.?named|no.?name|\(?nameless\)?|unknown|invest.*|td|-+"


def is_invest(storms: "pd.Series[str]") -> "pd.Series[bool]":
    """Which identifiers are ATCF's numbers from 90, which are for systems that are being watched."""
    return storms.str.fullmatch(_INVEST)


def is_placeholder(storms: "pd.Series[str]") -> "pd.Series[bool]":
    """Which identifiers soon pass to another system: an invest's number, or a word such as UNNAMED."""
    return is_invest(storms) | storms.str.fullmatch(f"(?:{_NO_NAME})", case=False)


def is_name(storms: "pd.Series[str]") -> "pd.Series[bool]":
    """Which identifiers are names, such as MARIA, and not numbers."""
    return storms.str.fullmatch(r"\D{2,}")


def is_continuation(gap: "pd.Series[pd.Timedelta]", km: "pd.Series[float]") -> "pd.Series[bool]":
    """Which fixes, `gap` and `km` from the one before, are surely of its storm, whatever their identifier."""
    return (gap <= pd.Timedelta(hours=STEP_HOURS)) & (km < SAME_STORM_KM)


def is_leap(gap: "pd.Series[pd.Timedelta]", km: "pd.Series[float]") -> "pd.Series[bool]":
    """Which fixes, `gap` and `km` from the one before, are too far for its storm, though they share its identifier."""
    hours = gap / pd.Timedelta(hours=1)
    return km > _LEAP_KM + _LEAP_KM_H * hours


def is_break(gap: "pd.Series[pd.Timedelta]", km: "pd.Series[float]") -> "pd.Series[bool]":
    """Which fixes, `gap` and `km` from the one before, start another storm in a file that has no identifiers."""
    hours = gap / pd.Timedelta(hours=1)
    # The added hour allows for two fixes of one time.
    return (km > _IMPOSSIBLE_SPEED_KM_H * (hours + 1)) | (gap > PLACEHOLDER_GAP)


def compare_tracks(fixes: pd.DataFrame) -> pd.DataFrame:
    """A row for each pair of storms that have fixes at the same times, once in each order.

    The columns are `storm` and `storm_2`, `km` and `farthest_km` for their median and greatest distance, and
    `long_overlap`, which is whether they share a third of the shorter one's fixes. Agencies start and end a
    storm at different times, but a merger of two storms is a small part of either's life.
    """
    by_pair = _simultaneous_fixes(fixes).groupby(["storm", "storm_2"], as_index=False)
    pairs = by_pair.agg(km=("km", "median"), farthest_km=("km", "max"), shared_fixes=("km", "size"))
    fix_counts = fixes.groupby("storm").size()
    shorter = np.minimum(fix_counts[pairs["storm"]].to_numpy(), fix_counts[pairs["storm_2"]].to_numpy())
    return pairs.assign(long_overlap=3 * pairs["shared_fixes"] >= shorter)


def is_near(pairs: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows of `compare_tracks` are near enough to be one storm, for however short a time."""
    return pairs["km"] < SAME_STORM_KM


def is_same_storm(pairs: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows of `compare_tracks` are two versions of one storm: they are near, and for long."""
    return is_near(pairs) & pairs["long_overlap"]


def is_one_centre(pairs: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows of `compare_tracks` are one storm even though one agency numbered them as two."""
    return pairs["km"] < _ONE_CENTRE_KM


def may_be_renumbered(pairs: pd.DataFrame) -> "pd.Series[bool]":
    """Which pairs of ATCF numbers, `storm` and `storm_2`, one storm could have had.

    A storm takes another number when it stops or starts being an invest, or enters another basin.
    """
    basins_differ = pairs["storm"].str[:2] != pairs["storm_2"].str[:2]
    return basins_differ | is_invest(pairs["storm"]) | is_invest(pairs["storm_2"])


def find_coinciding_storms(fixes: pd.DataFrame) -> pd.DataFrame:
    """The pairs, `storm` and `storm_2`, that are at nearly the same place several times. Each comes in both orders."""
    times = _near_fixes(fixes, _COINCIDING_KM).groupby(["storm", "storm_2"]).size()
    return times[times >= _COINCIDING_TIMES].index.to_frame(index=False)


def _near_fixes(fixes: pd.DataFrame, km: float) -> pd.DataFrame:
    """A row, `storm` and `storm_2`, for each two fixes of one time that are under `km` apart, once in each order.

    Two places are at least as far apart as they are along any axis through the Earth. So the fixes are sorted along
    one, and each is measured only against the few that follow it closely. A k-d tree would do the same, but SciPy
    takes longer to import than this does to run.
    """
    along_axis_km = EARTH_RADIUS_KM * np.cos(np.radians(fixes["lat"])) * np.cos(np.radians(fixes["lon"]))
    fixes = fixes.assign(along_axis_km=along_axis_km).sort_values(["time", "along_axis_km"])
    time, axis_km, lat, lon = (fixes[name].to_numpy() for name in ("time", "along_axis_km", "lat", "lon"))
    row_pairs = []
    rows = np.arange(len(fixes))
    for step in count(1):
        rows = rows[rows + step < len(fixes)]
        rows = rows[(time[rows + step] == time[rows]) & (axis_km[rows + step] - axis_km[rows] < km)]
        near = rows[distance_km(lat[rows], lon[rows], lat[rows + step], lon[rows + step]) < km]
        row_pairs += [(near, near + step), (near + step, near)]
        if len(rows) == 0:
            break
    first, second = np.concatenate(row_pairs, axis=1)
    return pd.DataFrame({"storm": fixes["storm"].array[first], "storm_2": fixes["storm"].array[second]})


def _simultaneous_fixes(fixes: pd.DataFrame) -> pd.DataFrame:
    """Each fix with each other storm's fix of the same time: `storm`, `storm_2` and the `km` between them."""
    fixes = fixes[["storm", "time", "lat", "lon"]]
    pairs = fixes.merge(fixes, on="time", suffixes=("", "_2"))
    pairs = pairs[pairs["storm"] != pairs["storm_2"]]
    return pairs.assign(km=distance_km(pairs["lat"], pairs["lon"], pairs["lat_2"], pairs["lon_2"]))
