"""The best tracks, indexed by storm and time, with each fix's heading and whether the track turns there."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcsys.core.sphere import Floats, offset_km, wrap_180
from tcsys.tracks.tables import storm_time_keys

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
ABSENT = -1
SHARP_DEGREES, LEG_HOURS = 45, 12
# A slower storm's heading is mostly the rounding of its fixes.
LEAST_LEG_KM = 50
# Where to look for a neighbouring fix, in turn: the motion that brought the storm here comes first.
_HEADING_HOURS = (-6, 6, -12, 12, -24, 24)


def taken(values: Floats, rows: Ints) -> Floats:
    """`values[rows]`, with NaN where a row is ABSENT."""
    return np.where(rows == ABSENT, np.nan, values[rows])


class Truth:
    """`fixes` is the track table in order of storm and time. A fix is named by its row there, or ABSENT."""

    def __init__(self, tracks: pd.DataFrame) -> None:
        self.fixes = tracks.sort_values(["storm", "time"], ignore_index=True)
        codes, self._storms = pd.factorize(self.fixes["storm"])
        self._keys = pd.Index(storm_time_keys(codes, self.fixes["time"]))

    def keys(self, storm: "pd.Series[str]", time: "pd.Series[pd.Timestamp]") -> Ints:
        return storm_time_keys(self._storms.get_indexer(pd.Index(storm)), time)

    def find(self, keys: Ints, hours_later: float = 0) -> Ints:
        return self._keys.get_indexer(pd.Index(keys + round(3600 * hours_later)))

    @cached_property
    def columns(self) -> dict[str, Floats]:
        names = ("lat", "lon", "wind_kt", "pressure_hpa", "season")
        return {name: self.fixes[name].to_numpy(float, na_value=np.nan) for name in names}

    @cached_property
    def heading(self) -> Floats:
        """Radians clockwise from north, or NaN for a storm that stands still."""
        heading = np.full(len(self.fixes), np.nan)
        for hours in _HEADING_HOURS:
            east, north = self._motion(hours)
            known = np.isnan(heading) & (np.hypot(east, north) > 0.001)
            heading[known] = np.arctan2(east, north)[known]
        return heading

    @cached_property
    def sharp_turn(self) -> Floats:
        """0 but at a sharp turn, where it is the angle times the shorter leg: more for one that is plain on a map."""
        before, after = self._motion(-LEG_HOURS), self._motion(LEG_HOURS)
        angle = np.abs(wrap_180(np.degrees(np.arctan2(*after) - np.arctan2(*before))))
        leg = np.minimum(np.hypot(*before), np.hypot(*after))
        return np.where((angle >= SHARP_DEGREES) & (leg >= LEAST_LEG_KM), angle * leg, 0)

    def turns_sharply(self, keys: Ints, hours: float) -> Bools:
        """Whether the storm makes a sharp turn at these times, or less than `hours` after them."""
        so_far = np.concatenate([[0], np.cumsum(self.sharp_turn > 0)])
        first, last = (np.searchsorted(self._keys, keys + round(3600 * each)) for each in (0, hours))
        return np.asarray(so_far[last] > so_far[first])

    def _motion(self, hours: int) -> tuple[Floats, Floats]:
        """Kilometres east and north, forwards in time, between each fix and the one `hours` from it."""
        other, lat, lon = self.find(self._keys.to_numpy(), hours), self.columns["lat"], self.columns["lon"]
        east, north = offset_km(lat, lon, taken(lat, other), taken(lon, other))
        return (east, north) if hours > 0 else (-east, -north)
