"""The best tracks, indexed by storm and time, with each fix's heading and whether the track turns there."""

from functools import cached_property

import numpy as np
import pandas as pd

from tcsys.core.sphere import Bools, Floats, Ints, offset_km, wrap_180
from tcsys.tracks.index import ABSENT, FixIndex, at_rows, shift_keys
from tcsys.tracks.stages import SUBTROPICAL, TROPICAL
from tcsys.tracks.tables import TRACK_COLUMNS, TRACK_EXTRAS

# A sharp turn is a bend of at least this angle, between the legs of this duration before and after a fix.
SHARP_TURN_DEGREES = 45
LEG_HOURS = 12
# A slower storm's heading is mostly the rounding of its fixes.
MIN_LEG_KM = 50
# Where to look for a neighbouring fix, in order: the motion that brought the storm here comes first.
_HEADING_HOURS = (-6, 6, -12, 12, -24, 24)
_STATIONARY_KM = 0.001


class BestTracks:
    """`fixes` is the track table in order of storm and time, and `index` finds its rows.

    Every array here has one value for each row of `fixes`.
    """

    def __init__(self, tracks: pd.DataFrame) -> None:
        tracks = tracks.reindex(columns=[*TRACK_COLUMNS, *TRACK_EXTRAS]).astype({"stage": "str"})
        self.fixes = tracks.sort_values(["storm", "time"], ignore_index=True)
        self.index = FixIndex(self.fixes["storm"], self.fixes["time"])

    @cached_property
    def columns(self) -> dict[str, Floats]:
        names = ("lat", "lon", "wind_kt", "pressure_hpa", "season", "wind_minutes")
        return {name: self.fixes[name].to_numpy(float, na_value=np.nan) for name in names}

    @cached_property
    def heading(self) -> Floats:
        """The direction of motion in radians clockwise from north, or NaN for a stationary storm."""
        heading = np.full(len(self.fixes), np.nan)
        for hours in _HEADING_HOURS:
            east, north = self._motion_km(hours)
            newly_known = np.isnan(heading) & (np.hypot(east, north) > _STATIONARY_KM)
            heading[newly_known] = np.arctan2(east, north)[newly_known]
        return heading

    @cached_property
    def turn_size(self) -> Floats:
        """At a sharp turn, its degrees times the km of its shorter leg, and elsewhere 0.

        The larger this is, the better the turn shows on a map.
        """
        before = self._motion_km(-LEG_HOURS)
        after = self._motion_km(LEG_HOURS)
        angle = np.abs(wrap_180(np.degrees(np.arctan2(*after) - np.arctan2(*before))))
        shorter_leg_km = np.minimum(np.hypot(*before), np.hypot(*after))
        is_sharp = (angle >= SHARP_TURN_DEGREES) & (shorter_leg_km >= MIN_LEG_KM)
        return np.asarray(np.where(is_sharp, angle * shorter_leg_km, 0))

    def turns_sharply(self, keys: Ints, hours: int) -> Bools:
        """Whether each key's storm makes a sharp turn at that time, or less than `hours` after it."""
        turns_before_row = np.concatenate([[0], np.cumsum(self.turn_size > 0)])
        first_row = np.searchsorted(self.index.row_keys, keys)
        end_row = np.searchsorted(self.index.row_keys, shift_keys(keys, hours))
        return np.asarray(turns_before_row[end_row] > turns_before_row[first_row])

    def is_tropical(self, keys: Ints, lead: int) -> Bools:
        """Whether each key's storm is tropical or subtropical both then and `lead` hours later, as NHC requires."""
        rows = self.index.find(keys[:, None], [0, lead])
        return np.asarray((self._is_tropical[rows] & (rows != ABSENT)).all(axis=1))

    def lacks_stage(self, keys: Ints, lead: int) -> Bools:
        """Whether each key's storm has a fix with no stage, either then or `lead` hours later."""
        rows = self.index.find(keys[:, None], [0, lead])
        return np.asarray((self.fixes["stage"].isna().to_numpy()[rows] & (rows != ABSENT)).any(axis=1))

    @cached_property
    def _is_tropical(self) -> Bools:
        return self.fixes["stage"].isin([TROPICAL, SUBTROPICAL]).to_numpy()

    def _motion_km(self, hours: int) -> tuple[Floats, Floats]:
        """Kilometres east and north, forwards in time, between each fix and the one `hours` from it."""
        neighbour = self.index.find(self.index.row_keys, hours)
        lat = self.columns["lat"]
        lon = self.columns["lon"]
        east, north = offset_km(lat, lon, at_rows(lat, neighbour), at_rows(lon, neighbour))
        return (east, north) if hours > 0 else (-east, -north)
