"""Follow one storm's sea-level pressure minimum through WRF output.

At each time the storm is the closed low nearest to a first guess. Where there is none, the track ends with
the reason: a missing position is dropped from a table, and a wrong one would spoil it.

A grid cell is indexed as (j, i): its row from the south and its column from the west.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np

from tcsys.core.sphere import Floats, displace, distance_km, offset_km, wrap_180, wrap_360
from tcsys.wrf.domain import BOUNDARY_CELLS
from tcsys.wrf.tracking.wrfout import GridWindow, SurfaceFields

# The search radius for the first fix.
_START_RADIUS_KM = 300
# For later fixes it is the base radius, plus the time since the last fix times the error of the storm's speed.
_BASE_RADIUS_KM = 100
_SPEED_ERROR_KM_H = 35
_UNKNOWN_SPEED_ERROR_KM_H = 75
_MAX_RADIUS_KM = 700
# With frequent output, the motion between two fixes is mostly wobble, so it is measured over at least this long.
_MIN_MOTION_HOURS = 3
# Within the storm's radius, a closed low's pressure rises by the mean rise on average, and by the least rise in
# every direction. The strongest wind is sought within that radius too.
_STORM_RADIUS_KM = 300
_MEAN_RISE_HPA = 0.7
_LEAST_RISE_HPA = 0.2
_DIRECTIONS = 8
# Minima within this distance of each other are one low.
_SAME_LOW_KM = 150
# A low can be told from the storm by its depth only if its pressure is higher by more than this.
_MIN_LEE_EXCESS_HPA = 10
# Reduction to sea level invents lows over ground above this.
_HIGH_TERRAIN_M = 1000
# High terrain within this distance of the first guess may hide the storm, for this long after its last fix.
_TERRAIN_RADIUS_KM = 120
_MAX_TIME_HIDDEN = timedelta(hours=12)
# A nest is used only if the first guess lies this far inside it.
_NEST_MARGIN_KM = 75

Ending = Literal["complete", "lost", "left the domain"]


class TrackerFrame(Protocol):
    """What the tracker needs of one output time of one grid. `wrfout.WrfoutFrame` provides it."""

    time: datetime
    grid: int
    dx_km: float
    nested: bool

    @property
    def lat(self) -> Floats: ...

    @property
    def lon(self) -> Floats: ...

    def read_surface(self, window: GridWindow) -> SurfaceFields: ...


class Fix(NamedTuple):
    """A low's centre at one time, with its strongest 10 m wind, if known, and its central sea-level pressure.

    `grid` is the number of the grid on which it was found, which is 1 for the outermost.
    """

    time: datetime
    lat: float
    lon: float
    wind_m_s: float | None
    pressure_hpa: float
    grid: int = 1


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


class _FirstGuess(NamedTuple):
    """Where the storm should be, and how far from there to look."""

    lat: float
    lon: float
    radius_km: float


class _ClosedLow(NamedTuple):
    fix: Fix
    in_boundary_zone: bool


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
    fixes: list[Fix] = []
    other_lows: list[Fix] = []
    hidden_since: datetime | None = None
    for frame in frames:
        if fixes and fixes[-1].time == frame.time:
            # A finer grid has given this time's fix.
            continue
        if fixes:
            guess = _extrapolate(fixes, frame.time, motion_km_h)
        else:
            guess = _FirstGuess(lat=lat, lon=lon, radius_km=_START_RADIUS_KM)
        guess = guess._replace(radius_km=max(guess.radius_km, 2 * frame.dx_km))
        area = _SearchArea(frame, guess, boundary_cells)
        if frame.nested and not area.is_guess_well_inside():
            continue

        lows = area.find_closed_lows()
        storm = _choose_storm(lows, guess, other_lows, fixes[-1] if fixes else None)
        if storm and not storm.in_boundary_zone:
            fixes.append(storm.fix)
            other_lows = [low.fix for low in lows if low is not storm]
            hidden_since = None
        elif frame.nested:
            continue
        elif storm or area.is_storm_leaving():
            return Track(fixes=fixes, ending="left the domain", ended=hidden_since or frame.time)
        elif fixes and area.is_near_high_terrain() and frame.time - fixes[-1].time <= _MAX_TIME_HIDDEN:
            hidden_since = hidden_since or frame.time
        else:
            return Track(fixes=fixes, ending="lost", ended=hidden_since or frame.time)
    if hidden_since and not is_running:
        return Track(fixes=fixes, ending="lost", ended=hidden_since)
    return Track(fixes=fixes, ending="complete")


def _extrapolate(
    fixes: list[Fix], time: datetime, start_motion_km_h: tuple[float, float] | None
) -> _FirstGuess:
    """Move the last fix on to `time`, with the track's latest motion or else the motion at the start."""
    last = fixes[-1]
    motion_km_h = _latest_motion_km_h(fixes) or start_motion_km_h
    speed_error_km_h = _SPEED_ERROR_KM_H if motion_km_h else _UNKNOWN_SPEED_ERROR_KM_H
    hours = _hours_between(last.time, time)
    east_km, north_km = np.multiply(motion_km_h or (0, 0), hours)
    lat, lon = displace(last.lat, last.lon, east_km, north_km)
    radius_km = min(_BASE_RADIUS_KM + speed_error_km_h * hours, _MAX_RADIUS_KM)
    return _FirstGuess(lat=float(lat), lon=float(lon), radius_km=radius_km)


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
    lows: list[_ClosedLow], guess: _FirstGuess, other_lows: list[Fix], last_fix: Fix | None
) -> _ClosedLow | None:
    """The low nearest to the first guess, within its radius, that is none of those that stood beside `last_fix`."""
    candidates = []
    for low in lows:
        is_another = last_fix and any(_is_same_low(low.fix, other, guess, last_fix) for other in other_lows)
        if _km_between(low.fix, guess) <= guess.radius_km and not is_another:
            candidates.append(low)
    return min(candidates, key=lambda low: _km_between(low.fix, guess), default=None)


def _is_same_low(low: Fix, other: Fix, guess: _FirstGuess, last_fix: Fix) -> bool:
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


def _km_between(fix: Fix, other: Fix | _FirstGuess) -> float:
    return float(distance_km(fix.lat, fix.lon, other.lat, other.lon))


def _argmin_cell(field: Floats) -> tuple[int, int]:
    j, i = np.unravel_index(np.argmin(field), field.shape)
    return int(j), int(i)


def _offset_of_minimum(slp: Floats) -> Floats:
    """The rows and columns from the middle of 3 by 3 cells to the bottom of a quadratic surface through them.

    The cross term matters in a low that is drawn out along a diagonal. Without it, the centre jumps when a
    diagonal neighbour becomes the lowest cell.
    """
    slp = slp.astype(float)
    slope = np.array([slp[2, 1] - slp[0, 1], slp[1, 2] - slp[1, 0]]) / 2
    row_curvature = slp[2, 1] + slp[0, 1] - 2 * slp[1, 1]
    column_curvature = slp[1, 2] + slp[1, 0] - 2 * slp[1, 1]
    cross = (slp[2, 2] + slp[0, 0] - slp[2, 0] - slp[0, 2]) / 4
    if cross**2 >= row_curvature * column_curvature:
        # The surface would be a saddle, which has no bottom.
        cross = 0
    curvature = np.array([[row_curvature, cross], [cross, column_curvature]])
    return np.asarray(np.clip(-np.linalg.pinv(curvature) @ slope, -1, 1))


class _SearchArea:
    """A window of one frame round a first guess, wide enough to see the neighbouring lows too.

    Its arrays and cell indices are those of the window, and not of the whole grid.
    """

    def __init__(self, frame: TrackerFrame, guess: _FirstGuess, boundary_cells: int) -> None:
        self._frame = frame
        self._boundary_cells = boundary_cells
        self._radius_km = guess.radius_km
        # A flat-earth distance is enough to find the nearest cell.
        north_degrees = frame.lat - guess.lat
        east_degrees = ((frame.lon - guess.lon + 180) % 360 - 180) * np.cos(np.radians(guess.lat))
        j, i = _argmin_cell(north_degrees**2 + east_degrees**2)
        half_width = int((guess.radius_km + 2 * _STORM_RADIUS_KM) / frame.dx_km) + 2
        rows = slice(max(j - half_width, 0), j + half_width + 1)
        columns = slice(max(i - half_width, 0), i + half_width + 1)
        self._window = (rows, columns)
        self._guess_cell = (j - rows.start, i - columns.start)
        self._lat = frame.lat[self._window].astype(float)
        self._lon = frame.lon[self._window].astype(float)
        self._from_guess_km = distance_km(guess.lat, guess.lon, self._lat, self._lon)

    @cached_property
    def _surface(self) -> SurfaceFields:
        return self._frame.read_surface(self._window)

    def is_guess_well_inside(self) -> bool:
        """Whether a storm at the first guess would lie clear of the grid's edge."""
        margin_cells = max(self._boundary_cells, _NEST_MARGIN_KM / self._frame.dx_km)
        return self._cells_to_edge(*self._guess_cell) >= margin_cells

    def find_closed_lows(self) -> list[_ClosedLow]:
        """The closed lows on low ground, deepest first. A low with several minima is placed at its deepest."""
        centres: list[tuple[int, int]] = []
        for j, i in self._find_minima():
            distances_km = (np.hypot(j - y, i - x) * self._frame.dx_km for y, x in centres)
            if all(km > _SAME_LOW_KM for km in distances_km) and self._is_cyclone(j, i):
                centres.append((j, i))
        return [
            _ClosedLow(fix=self._make_fix(j, i), in_boundary_zone=self._is_in_boundary_zone(j, i))
            for j, i in centres
        ]

    def is_storm_leaving(self) -> bool:
        """Whether the first guess is in the boundary zone, or the pressure near it falls all the way to the edge."""
        if self._is_in_boundary_zone(*self._guess_cell):
            return True
        searched = (self._from_guess_km <= self._radius_km) & (self._surface.terrain_m < _HIGH_TERRAIN_M)
        if not searched.any():
            return False
        slp = np.where(searched, self._surface.slp_hpa, np.inf)
        j, i = _argmin_cell(slp)
        depth_hpa = np.median(slp[searched]) - slp[j, i]
        return bool(self._cells_to_edge(j, i) == 0 and depth_hpa > _MEAN_RISE_HPA)

    def is_near_high_terrain(self) -> bool:
        nearby_terrain_m = self._surface.terrain_m[self._from_guess_km <= _TERRAIN_RADIUS_KM]
        return bool((nearby_terrain_m >= _HIGH_TERRAIN_M).any())

    def _cells_to_edge(self, j: int, i: int) -> int:
        """The number of cells between this one and the nearest edge of the whole grid."""
        rows, columns = self._frame.lat.shape
        row = j + self._window[0].start
        column = i + self._window[1].start
        return int(min(row, column, rows - 1 - row, columns - 1 - column))

    def _is_in_boundary_zone(self, j: int, i: int) -> bool:
        return self._cells_to_edge(j, i) < self._boundary_cells

    def _find_minima(self) -> list[tuple[int, int]]:
        """The cells on low ground whose pressure is the lowest of the 3 by 3 round them, deepest first."""
        slp = self._surface.slp_hpa
        lowest_of_3 = np.minimum(np.minimum(slp[:-2], slp[1:-1]), slp[2:])
        lowest_of_9 = np.minimum(np.minimum(lowest_of_3[:, :-2], lowest_of_3[:, 1:-1]), lowest_of_3[:, 2:])
        # A minimum as high as its surroundings cannot be closed, and a flat field is all such minima.
        is_deep = slp <= slp.max() - _MEAN_RISE_HPA
        is_eligible = is_deep & (self._surface.terrain_m < _HIGH_TERRAIN_M)
        is_minimum = (slp[1:-1, 1:-1] == lowest_of_9) & is_eligible[1:-1, 1:-1]
        cells = [(j + 1, i + 1) for j, i in np.argwhere(is_minimum)]
        return sorted(cells, key=lambda cell: slp[cell])

    def _is_cyclone(self, j: int, i: int) -> bool:
        """Whether the pressure rises in every direction from a cell, and the wind, if known, turns cyclonically."""
        slp = self._surface.slp_hpa
        angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)[:, None]
        steps = np.arange(1, max(_STORM_RADIUS_KM / self._frame.dx_km, 2) + 1)
        # The cells along a ray in each direction: (direction, step).
        ray_rows = np.clip(np.rint(j + steps * np.sin(angles)), 0, slp.shape[0] - 1).astype(int)
        ray_columns = np.clip(np.rint(i + steps * np.cos(angles)), 0, slp.shape[1] - 1).astype(int)
        rise_hpa = slp[ray_rows, ray_columns].max(axis=1) - slp[j, i]
        if rise_hpa.mean() < _MEAN_RISE_HPA or rise_hpa.min() < _LEAST_RISE_HPA:
            return False
        if self._surface.wind_m_s is None:
            return True
        u, v = self._surface.wind_m_s
        anticlockwise = v[ray_rows, ray_columns] * np.cos(angles) - u[ray_rows, ray_columns] * np.sin(angles)
        # Cyclonic is anticlockwise where the latitude is positive.
        return bool(np.mean(anticlockwise) * self._lat[j, i] >= 0)

    def _make_fix(self, j: int, i: int) -> Fix:
        """The fix of the low whose lowest cell is (j, i), with its centre placed between grid points."""
        slp = self._surface.slp_hpa
        lat = self._lat[j, i]
        lon = self._lon[j, i]
        shifts_cells = _offset_of_minimum(slp[j - 1 : j + 2, i - 1 : i + 2])
        south_and_north = ((j - 1, i), (j + 1, i))
        west_and_east = ((j, i - 1), (j, i + 1))
        for shift_cells, (before, after) in zip(shifts_cells, (south_and_north, west_and_east), strict=True):
            lat += shift_cells * (self._lat[after] - self._lat[before]) / 2
            lon += shift_cells * wrap_180(self._lon[after] - self._lon[before]) / 2
        return Fix(
            time=self._frame.time,
            lat=float(lat),
            lon=float(wrap_360(lon)),
            wind_m_s=self._strongest_wind_m_s(lat, lon),
            pressure_hpa=float(slp[j, i]),
            grid=self._frame.grid,
        )

    def _strongest_wind_m_s(self, lat: float, lon: float) -> float | None:
        if self._surface.wind_m_s is None:
            return None
        in_storm = distance_km(lat, lon, self._lat, self._lon) <= _STORM_RADIUS_KM
        return float(np.hypot(*self._surface.wind_m_s)[in_storm].max())
