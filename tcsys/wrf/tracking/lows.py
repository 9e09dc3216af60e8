"""Find the closed lows of sea-level pressure near one point of one frame.

A grid cell is indexed as (j, i): its row from the south and its column from the west. Cells need not be square,
and a missing value is NaN.
"""

from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from tcsys.core.sphere import Floats, distance_km, wrap_180, wrap_360
from tcsys.wrf.tracking.wrfout import GridWindow, SurfaceFields

# Within the storm's radius, a closed low's pressure rises by the mean rise on average, and by the least rise in
# every direction. The strongest wind is sought within that radius too.
_STORM_RADIUS_KM = 300
_MEAN_RISE_HPA = 0.7
_LEAST_RISE_HPA = 0.2
_DIRECTIONS = 8
# The fields are read this far beyond the search radius, to see the neighbouring lows.
NEIGHBOURHOOD_KM = 2 * _STORM_RADIUS_KM
# Minima within this distance of each other are one low.
_SAME_LOW_KM = 150
# Reduction to sea level invents lows over ground above this.
_HIGH_TERRAIN_M = 1000
# High terrain within this distance of the first guess may hide the storm.
_TERRAIN_RADIUS_KM = 120
# A nest is used only if the first guess lies this far inside it.
_NEST_MARGIN_KM = 75


class TrackerGrid(Protocol):
    """What the tracker needs of a frame near a storm. Its cells are `dx_km` from west to east and `dy_km` across."""

    time: datetime
    grid: int
    dx_km: float
    dy_km: float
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


class FirstGuess(NamedTuple):
    """Where the storm should be, and how far from there to look."""

    lat: float
    lon: float
    radius_km: float


class ClosedLow(NamedTuple):
    fix: Fix
    in_boundary_zone: bool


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


class SearchArea:
    """A window of one frame round a first guess, wide enough to see the neighbouring lows too.

    Its arrays and cell indices are those of the window, and not of the whole grid.
    """

    def __init__(self, frame: TrackerGrid, guess: FirstGuess, boundary_cells: int) -> None:
        self._frame = frame
        self._boundary_cells = boundary_cells
        self._radius_km = guess.radius_km
        # A flat-earth distance is enough to find the nearest cell.
        north_degrees = frame.lat - guess.lat
        east_degrees = ((frame.lon - guess.lon + 180) % 360 - 180) * np.cos(np.radians(guess.lat))
        j, i = _argmin_cell(north_degrees**2 + east_degrees**2)
        half_height = int((guess.radius_km + NEIGHBOURHOOD_KM) / frame.dy_km) + 2
        half_width = int((guess.radius_km + NEIGHBOURHOOD_KM) / frame.dx_km) + 2
        rows = slice(max(j - half_height, 0), j + half_height + 1)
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

    def find_closed_lows(self) -> list[ClosedLow]:
        """The closed lows on low ground, deepest first. A low with several minima is placed at its deepest."""
        centres: list[tuple[int, int]] = []
        for j, i in self._find_minima():
            distances_km = (
                np.hypot((j - y) * self._frame.dy_km, (i - x) * self._frame.dx_km) for y, x in centres
            )
            if all(km > _SAME_LOW_KM for km in distances_km) and self._is_cyclone(j, i):
                centres.append((j, i))
        return [
            ClosedLow(fix=self._make_fix(j, i), in_boundary_zone=self._is_in_boundary_zone(j, i))
            for j, i in centres
        ]

    def is_storm_leaving(self) -> bool:
        """Whether the first guess is in the boundary zone, or the pressure near it falls all the way to the edge."""
        if self._is_in_boundary_zone(*self._guess_cell):
            return True
        searched = (self._from_guess_km <= self._radius_km) & (self._surface.terrain_m < _HIGH_TERRAIN_M)
        searched &= ~np.isnan(self._surface.slp_hpa)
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
        is_deep = slp <= np.fmax.reduce(slp, axis=None) - _MEAN_RISE_HPA
        is_eligible = is_deep & (self._surface.terrain_m < _HIGH_TERRAIN_M)
        is_minimum = (slp[1:-1, 1:-1] == lowest_of_9) & is_eligible[1:-1, 1:-1]
        cells = [(j + 1, i + 1) for j, i in np.argwhere(is_minimum).tolist()]
        return sorted(cells, key=lambda cell: slp[cell])

    def _is_cyclone(self, j: int, i: int) -> bool:
        """Whether the pressure rises in every direction from a cell, and the wind, if known, turns cyclonically."""
        slp = self._surface.slp_hpa
        angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)[:, None]
        step_km, long_side_km = sorted([self._frame.dx_km, self._frame.dy_km])
        steps = np.arange(1, max(_STORM_RADIUS_KM, 2 * long_side_km) / step_km + 1)
        rows_north = steps * np.sin(angles) * (step_km / self._frame.dy_km)
        columns_east = steps * np.cos(angles) * (step_km / self._frame.dx_km)
        # The cells along a ray in each direction: (direction, step).
        ray_rows = np.clip(np.rint(j + rows_north), 0, slp.shape[0] - 1).astype(int)
        ray_columns = np.clip(np.rint(i + columns_east), 0, slp.shape[1] - 1).astype(int)
        rise_hpa = np.nanmax(slp[ray_rows, ray_columns], axis=1) - slp[j, i]
        if rise_hpa.mean() < _MEAN_RISE_HPA or rise_hpa.min() < _LEAST_RISE_HPA:
            return False
        if self._surface.wind_m_s is None:
            return True
        u, v = self._surface.wind_m_s
        anticlockwise = v[ray_rows, ray_columns] * np.cos(angles) - u[ray_rows, ray_columns] * np.sin(angles)
        # Cyclonic is anticlockwise where the latitude is positive.
        return bool(np.nanmean(anticlockwise) * self._lat[j, i] >= 0)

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
        return float(np.fmax.reduce(np.hypot(*self._surface.wind_m_s)[in_storm], initial=0))
