"""Follow one storm's sea-level pressure minimum through WRF output.

At each time the storm is the closed low nearest to a first guess. Where there is none, the track ends with
the reason: a missing position is dropped from a table, and a wrong one would spoil it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np

from tcsys.core.sphere import Floats, displace, distance_km, offset_km, wrap_180, wrap_360
from tcsys.wrf.domain import BOUNDARY_CELLS
from tcsys.wrf.tracking.wrfout import Surface, Window

_START_RADIUS_KM = 300
# The search radius is this, plus the time since the last fix times what the speed may be wrong by.
_BASE_RADIUS_KM = 100
_SPEED_ERROR_KM_H, _UNKNOWN_SPEED_KM_H = 35, 75
_MAX_RADIUS_KM = 700
# A closed low rises by the first figure on average within the ring, and by the second in every direction.
_RING_KM = 300
_MEAN_RISE_HPA, _LEAST_RISE_HPA = 0.7, 0.2
_SAME_LOW_KM = 150
# Reduction to sea level invents lows over ground above this.
_HIGH_TERRAIN_M = 1000
_TERRAIN_NEAR_KM = 120
_NEST_MARGIN_KM = 75
_MAX_HIDDEN = timedelta(hours=12)

Ending = Literal["complete", "lost", "left the domain"]


class Fields(Protocol):
    """What the tracker asks of an output time. `wrfout.Frame` is one."""

    time: datetime
    dx_km: float
    nested: bool

    @property
    def lat(self) -> Floats: ...

    @property
    def lon(self) -> Floats: ...

    def surface(self, window: Window) -> Surface: ...


class Fix(NamedTuple):
    time: datetime
    lat: float
    lon: float
    wind_m_s: float | None
    pressure_hpa: float


@dataclass(frozen=True)
class Track:
    """`fixes` omits the times when high terrain hid the centre. `ended` is the first time after them all."""

    fixes: list[Fix]
    ending: Ending
    ended: datetime | None = None


class _Low(NamedTuple):
    fix: Fix
    in_boundary: bool


def follow(
    frames: Iterable[Fields], lat: float, lon: float, motion_km_h: tuple[float, float] | None = None
) -> Track:
    """Track the storm that starts near (`lat`, `lon`), moving east and north at `motion_km_h` if known.

    The frames of one time come finest grid first. The first to hold the storm gives the fix, and only the
    outermost can end the track.
    """
    fixes: list[Fix] = []
    others: list[Fix] = []
    hidden_at: datetime | None = None
    for frame in frames:
        if fixes and fixes[-1].time == frame.time:
            continue
        guess, radius = (
            _first_guess(fixes, frame.time, motion_km_h) if fixes else ((lat, lon), _START_RADIUS_KM)
        )
        radius = max(radius, 2 * frame.dx_km)
        scene = _Scene(frame, *guess, radius)
        if frame.nested and not scene.holds_guess():
            continue
        lows = scene.lows()
        ours = [low for low in lows if _is_ours(low.fix, guess, radius, others)]
        nearest = min(ours, key=lambda low: _apart_km(low.fix, *guess), default=None)
        if nearest and not nearest.in_boundary:
            fixes.append(nearest.fix)
            others = [low.fix for low in lows if low is not nearest]
            hidden_at = None
        elif frame.nested:
            continue
        elif nearest or scene.leaving():
            return Track(fixes, "left the domain", hidden_at or frame.time)
        elif fixes and scene.near_high_terrain() and frame.time - fixes[-1].time <= _MAX_HIDDEN:
            hidden_at = hidden_at or frame.time
        else:
            return Track(fixes, "lost", hidden_at or frame.time)
    return Track(fixes, "lost", hidden_at) if hidden_at else Track(fixes, "complete")


def _hours(later: datetime, earlier: datetime) -> float:
    return (later - earlier) / timedelta(hours=1)


def _first_guess(
    fixes: list[Fix], time: datetime, motion_km_h: tuple[float, float] | None
) -> tuple[tuple[float, float], float]:
    """Where the storm should be, and how far from there to look."""
    last = fixes[-1]
    # With frequent output, the motion between two fixes is mostly wobble.
    earlier = next((fix for fix in reversed(fixes) if _hours(last.time, fix.time) >= 3), None)
    if earlier:
        east, north = offset_km(last.lat, last.lon, earlier.lat, earlier.lon)
        motion_km_h = (
            float(east) / _hours(earlier.time, last.time),
            float(north) / _hours(earlier.time, last.time),
        )
    hours = _hours(time, last.time)
    lat, lon = displace(last.lat, last.lon, *np.multiply(motion_km_h or (0, 0), hours))
    error_km_h = _SPEED_ERROR_KM_H if motion_km_h else _UNKNOWN_SPEED_KM_H
    return (float(lat), float(lon)), min(_BASE_RADIUS_KM + error_km_h * hours, _MAX_RADIUS_KM)


def _apart_km(fix: Fix, lat: float, lon: float) -> float:
    return float(distance_km(fix.lat, fix.lon, lat, lon))


def _is_ours(low: Fix, guess: tuple[float, float], radius_km: float, others: list[Fix]) -> bool:
    """Within reach, and not better explained by another low that was there at the last fix."""
    apart = _apart_km(low, *guess)
    return apart <= radius_km and all(apart < _apart_km(low, other.lat, other.lon) for other in others)


class _Scene:
    """The fields round a first guess, wide enough to see the neighbouring lows too."""

    def __init__(self, frame: Fields, lat: float, lon: float, radius_km: float) -> None:
        self.frame, self.radius_km = frame, radius_km
        # A flat-earth distance is enough to find the nearest cell.
        squared = (frame.lat - lat) ** 2 + (
            ((frame.lon - lon + 180) % 360 - 180) * np.cos(np.radians(lat))
        ) ** 2
        j, i = map(int, np.unravel_index(np.argmin(squared), squared.shape))
        reach = int((radius_km + 2 * _RING_KM) / frame.dx_km) + 2
        self.window = slice(max(j - reach, 0), j + reach + 1), slice(max(i - reach, 0), i + reach + 1)
        self.guess = j - self.window[0].start, i - self.window[1].start
        self.lat, self.lon = frame.lat[self.window].astype(float), frame.lon[self.window].astype(float)
        self.from_guess_km = distance_km(lat, lon, self.lat, self.lon)

    @cached_property
    def surface(self) -> Surface:
        return self.frame.surface(self.window)

    def holds_guess(self) -> bool:
        """Whether a storm at the first guess would lie well inside the grid."""
        return self._edge_cells(*self.guess) >= max(BOUNDARY_CELLS, _NEST_MARGIN_KM / self.frame.dx_km)

    def lows(self) -> list[_Low]:
        """The closed lows on low ground, each as its deepest minimum."""
        slp = self.surface.slp_hpa
        rows = np.minimum(np.minimum(slp[:-2], slp[1:-1]), slp[2:])
        lowest = np.minimum(np.minimum(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])
        # A minimum as high as its surroundings cannot be closed, and a flat field is all such minima.
        possible = (slp <= slp.max() - _MEAN_RISE_HPA) & (self.surface.terrain_m < _HIGH_TERRAIN_M)
        minima = np.argwhere((slp[1:-1, 1:-1] == lowest) & possible[1:-1, 1:-1]) + 1
        kept: list[tuple[int, int]] = []
        for j, i in sorted(map(tuple, minima), key=lambda cell: slp[cell]):
            apart = (np.hypot(j - y, i - x) * self.frame.dx_km for y, x in kept)
            if all(km > _SAME_LOW_KM for km in apart) and self._is_cyclone(j, i):
                kept.append((j, i))
        return [_Low(self._fix(j, i), self._edge_cells(j, i) < BOUNDARY_CELLS) for j, i in kept]

    def leaving(self) -> bool:
        """Whether the first guess is in the boundary zone, or the pressure near it falls all the way there."""
        near = (self.from_guess_km <= self.radius_km) & (self.surface.terrain_m < _HIGH_TERRAIN_M)
        slp = np.where(near, self.surface.slp_hpa, np.inf)
        j, i = map(int, np.unravel_index(np.argmin(slp), slp.shape))
        falls = (
            near.any() and self._edge_cells(j, i) == 0 and np.median(slp[near]) - slp[j, i] > _MEAN_RISE_HPA
        )
        return bool(self._edge_cells(*self.guess) < BOUNDARY_CELLS or falls)

    def near_high_terrain(self) -> bool:
        return bool((self.surface.terrain_m[self.from_guess_km <= _TERRAIN_NEAR_KM] >= _HIGH_TERRAIN_M).any())

    def _edge_cells(self, j: int, i: int) -> int:
        rows, columns = self.frame.lat.shape
        y, x = j + self.window[0].start, i + self.window[1].start
        return int(min(y, x, rows - 1 - y, columns - 1 - x))

    def _is_cyclone(self, j: int, i: int) -> bool:
        """Pressure rises in all eight directions, and the wind, if known, turns cyclonically."""
        slp = self.surface.slp_hpa
        turn = np.linspace(0, 2 * np.pi, 8, endpoint=False)[:, None]
        steps = np.arange(1, max(_RING_KM / self.frame.dx_km, 2) + 1)
        rays = (
            np.clip(np.rint(j + steps * np.sin(turn)), 0, slp.shape[0] - 1).astype(int),
            np.clip(np.rint(i + steps * np.cos(turn)), 0, slp.shape[1] - 1).astype(int),
        )
        rise = slp[rays].max(axis=1) - slp[j, i]
        if rise.mean() < _MEAN_RISE_HPA or rise.min() < _LEAST_RISE_HPA:
            return False
        if self.surface.wind_m_s is None:
            return True
        u, v = self.surface.wind_m_s
        return bool(np.mean(v[rays] * np.cos(turn) - u[rays] * np.sin(turn)) * self.lat[j, i] >= 0)

    def _fix(self, j: int, i: int) -> Fix:
        """Place the centre between grid points, at the bottom of a parabola along each axis."""
        slp = self.surface.slp_hpa
        lat, lon = self.lat[j, i], self.lon[j, i]
        for before, after in (((j - 1, i), (j + 1, i)), ((j, i - 1), (j, i + 1))):
            curvature = slp[before] + slp[after] - 2 * slp[j, i]
            cells = (slp[before] - slp[after]) / (2 * curvature) if curvature > 0 else 0
            lat += cells * (self.lat[after] - self.lat[before]) / 2
            lon += cells * wrap_180(self.lon[after] - self.lon[before]) / 2
        wind = None
        if self.surface.wind_m_s:
            near = distance_km(lat, lon, self.lat, self.lon) <= _RING_KM
            wind = float(np.hypot(*self.surface.wind_m_s)[near].max())
        return Fix(self.frame.time, float(lat), float(wrap_360(lon)), wind, float(slp[j, i]))
