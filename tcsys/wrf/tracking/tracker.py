"""Follow one storm's sea-level pressure minimum through WRF output, or fields on a latitude-longitude grid.

At each time the storm is the closed low nearest to a first guess. Where there is none, the track ends with
the reason: a missing position is dropped from a table, and a wrong one would spoil it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, Protocol

import numpy as np

from tcsys.core.sphere import displace, distance_km, offset_km
from tcsys.wrf.domain import BOUNDARY_CELLS
from tcsys.wrf.tracking.lows import NEIGHBOURHOOD_KM, ClosedLow, FirstGuess, Fix, SearchArea, TrackerGrid

# The search radius for the first fix.
_START_RADIUS_KM = 300
# For later fixes it is the base radius, plus the time since the last fix times the error of the storm's speed.
_BASE_RADIUS_KM = 100
_SPEED_ERROR_KM_H = 35
_UNKNOWN_SPEED_ERROR_KM_H = 75
_MAX_RADIUS_KM = 700
# With frequent output, the motion between two fixes is mostly wobble, so it is measured over at least this long.
_MIN_MOTION_HOURS = 3
# A low can be told from the storm by its depth only if its pressure is higher by more than this.
_MIN_LEE_EXCESS_HPA = 10
# High terrain may hide the storm for this long after its last fix.
_MAX_TIME_HIDDEN = timedelta(hours=12)

Ending = Literal["complete", "lost", "left the domain"]


class TrackerFrame(Protocol):
    """One output time of one grid, such as a `wrfout.WrfoutFrame`."""

    @property
    def time(self) -> datetime: ...

    def around(self, lat: float, lon: float, reach_km: float) -> TrackerGrid:
        """The frame, or a part of it that has no edge of its own within `reach_km` of a point."""


@dataclass(frozen=True)
class Track:
    """One storm's fixes in one run. `tables.py` turns them into tables, so that a worker need not import pandas.

    fixes: in time order, without the times when high terrain hid the centre.
    ending: why the track stops.
    ended: the first output time after the last fix, or None if the track is complete.
    """

    fixes: list[Fix]
    ending: Ending
    ended: datetime | None = None


def follow(
    frames: Iterable[TrackerFrame],
    lat: float,
    lon: float,
    motion_km_h: tuple[float, float] | None = None,
    boundary_cells: int = BOUNDARY_CELLS,
    is_running: bool = False,
) -> Track:
    """Track the storm that starts near (`lat`, `lon`), moving east and north at `motion_km_h` if known.

    The frames of one time come finest grid first. The first to hold the storm gives the fix, and only the
    outermost can end the track. If the run `is_running`, a storm that high terrain hides in the last frame is not
    yet lost.
    """
    follower = Follower(lat, lon, motion_km_h, boundary_cells)
    advance_all([follower], frames)
    return follower.track(is_running)


def advance_all(followers: Sequence[Follower], frames: Iterable[TrackerFrame]) -> None:
    """Show each frame to all the followers, so that it is read once, until all their tracks have ended."""
    for frame in frames:
        for follower in followers:
            follower.advance(frame)
        if all(follower.has_ended for follower in followers):
            return


class Follower:
    """Builds one storm's track a frame at a time. The arguments are those of `follow`.

    `seen` is when the storm was at (`lat`, `lon`), if that may be well before the first frame.
    """

    def __init__(
        self,
        lat: float,
        lon: float,
        motion_km_h: tuple[float, float] | None = None,
        boundary_cells: int = BOUNDARY_CELLS,
        seen: datetime | None = None,
    ) -> None:
        self._lat = lat
        self._lon = lon
        self._motion_km_h = motion_km_h
        self._boundary_cells = boundary_cells
        self._seen = seen
        self._fixes: list[Fix] = []
        self._other_lows: list[Fix] = []
        self._hidden_since: datetime | None = None
        self._ended_track: Track | None = None

    @property
    def has_ended(self) -> bool:
        return self._ended_track is not None

    def track(self, is_running: bool = False) -> Track:
        """The track through the frames so far."""
        if self._ended_track:
            return self._ended_track
        if self._hidden_since and not is_running:
            return Track(fixes=self._fixes, ending="lost", ended=self._hidden_since)
        return Track(fixes=self._fixes, ending="complete")

    def advance(self, frame: TrackerFrame) -> None:
        last_fix = self._fixes[-1] if self._fixes else None
        finer_grid_gave_fix = last_fix and last_fix.time == frame.time
        if self.has_ended or finer_grid_gave_fix:
            return
        guess = self._first_guess(frame.time)
        grid = frame.around(guess.lat, guess.lon, reach_km=guess.radius_km + NEIGHBOURHOOD_KM)
        guess = guess._replace(radius_km=max(guess.radius_km, 2 * grid.dx_km, 2 * grid.dy_km))
        area = SearchArea(grid, guess, self._boundary_cells)
        if grid.nested and not area.is_guess_well_inside():
            return

        lows = area.find_closed_lows()
        storm = _choose_storm(lows, guess, self._other_lows, last_fix)
        if storm and not storm.in_boundary_zone:
            self._fixes.append(storm.fix)
            self._other_lows = [low.fix for low in lows if low is not storm]
            self._hidden_since = None
        elif grid.nested:
            return
        elif storm or area.is_storm_leaving():
            self._end("left the domain", frame.time)
        elif last_fix and area.is_near_high_terrain() and frame.time - last_fix.time <= _MAX_TIME_HIDDEN:
            self._hidden_since = self._hidden_since or frame.time
        else:
            self._end("lost", frame.time)

    def _first_guess(self, time: datetime) -> FirstGuess:
        if self._fixes:
            return _extrapolate(self._fixes, time, self._motion_km_h)
        radius_km = _search_radius_km(_hours_between(self._seen or time, time), _UNKNOWN_SPEED_ERROR_KM_H)
        return FirstGuess(lat=self._lat, lon=self._lon, radius_km=max(radius_km, _START_RADIUS_KM))

    def _end(self, ending: Ending, time: datetime) -> None:
        self._ended_track = Track(fixes=self._fixes, ending=ending, ended=self._hidden_since or time)


def _search_radius_km(hours: float, speed_error_km_h: float) -> float:
    return min(_BASE_RADIUS_KM + speed_error_km_h * hours, _MAX_RADIUS_KM)


def _extrapolate(
    fixes: list[Fix], time: datetime, start_motion_km_h: tuple[float, float] | None
) -> FirstGuess:
    """Move the last fix on to `time`, with the track's latest motion or else the motion at the start."""
    last = fixes[-1]
    motion_km_h = _latest_motion_km_h(fixes) or start_motion_km_h
    speed_error_km_h = _SPEED_ERROR_KM_H if motion_km_h else _UNKNOWN_SPEED_ERROR_KM_H
    hours = _hours_between(last.time, time)
    east_km, north_km = np.multiply(motion_km_h or (0, 0), hours)
    lat, lon = displace(last.lat, last.lon, east_km, north_km)
    return FirstGuess(lat=float(lat), lon=float(lon), radius_km=_search_radius_km(hours, speed_error_km_h))


def _latest_motion_km_h(fixes: list[Fix]) -> tuple[float, float] | None:
    """The motion east and north up to the last fix, or None if the track is too short to tell."""
    last = fixes[-1]
    for earlier in reversed(fixes):
        hours = _hours_between(earlier.time, last.time)
        if hours >= _MIN_MOTION_HOURS:
            # The offset is measured backwards, so that its directions are those at the last fix.
            back_east_km, back_north_km = offset_km(last.lat, last.lon, earlier.lat, earlier.lon)
            return -float(back_east_km) / hours, -float(back_north_km) / hours
    return None


def _choose_storm(
    lows: list[ClosedLow], guess: FirstGuess, other_lows: list[Fix], last_fix: Fix | None
) -> ClosedLow | None:
    """The low nearest to the first guess, within its radius, that is none of those that stood beside `last_fix`."""
    candidates = []
    for low in lows:
        is_another = last_fix and any(_is_same_low(low.fix, other, guess, last_fix) for other in other_lows)
        if _km_between(low.fix, guess) <= guess.radius_km and not is_another:
            candidates.append(low)
    return min(candidates, key=lambda low: _km_between(low.fix, guess), default=None)


def _is_same_low(low: Fix, other: Fix, guess: FirstGuess, last_fix: Fix) -> bool:
    """Whether a low is `other`, which stood beside the storm's last fix, and not the storm.

    It is if it lies nearer to that one than to the first guess. But a storm that crosses a mountain forms again where
    its shallow lee low was, and is known there by having more than half of its own depth below that low.
    """
    lee_excess_hpa = other.pressure_hpa - last_fix.pressure_hpa
    has_storms_depth = (
        lee_excess_hpa > _MIN_LEE_EXCESS_HPA and low.pressure_hpa < other.pressure_hpa - lee_excess_hpa / 2
    )
    return _km_between(low, other) <= _km_between(low, guess) and not has_storms_depth


def _hours_between(earlier: datetime, later: datetime) -> float:
    return (later - earlier) / timedelta(hours=1)


def _km_between(fix: Fix, other: Fix | FirstGuess) -> float:
    return float(distance_km(fix.lat, fix.lon, other.lat, other.lon))
