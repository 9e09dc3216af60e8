"""A case's grid: projection and extent, the time step that suits it, and its split among MPI ranks."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from tcsys.core.settings import Settings
from tcsys.core.sphere import Floats, displace, wrap_180

if TYPE_CHECKING:
    import pyproj

BOUNDARY_CELLS = 5
OUTPUT_SECONDS = 6 * 3600
_MIN_CELLS = 30
_LAMBERT_FROM_LAT = 20
# WRF allows patches of 10 cells, but below about 15 a rank spends its time on its neighbours' halos.
_MIN_PATCH_CELLS = 15

# Mean velocity in km/h up to each lead, as constant + a * (latitude - 20) + b * present velocity, and the
# 95th percentile of what that misses: least squares on CMA's tropical storms of 1970-1999.
_CLIMATE_LEADS = (24, 48, 72, 120)
_CLIMATE_EAST = ((1.7, 0.35, 0.88), (1.9, 0.57, 0.71), (1.4, 0.67, 0.53), (0.4, 0.71, 0.29))
_CLIMATE_POLEWARD = ((3.3, 0.13, 0.79), (5.4, 0.18, 0.63), (6.6, 0.15, 0.51), (7.3, 0.03, 0.34))
_SPREAD_EAST_KM_H, _SPREAD_NORTH_KM_H = 21.0, 15.0
_MAX_LAT = 65


class Domain(Settings):
    """A WRF grid of `e_we` by `e_sn` staggered points, true to scale at its centre."""

    lat: float
    lon: float
    e_we: int
    e_sn: int
    dx_km: float

    @property
    def projection(self) -> Literal["mercator", "lambert"]:
        return "lambert" if abs(self.lat) >= _LAMBERT_FROM_LAT else "mercator"

    @property
    def cells(self) -> int:
        return (self.e_we - 1) * (self.e_sn - 1)

    def _map(self) -> "pyproj.Proj":
        return _projection(self.projection, self.lat, self.lon)

    def to_km(self, lat: ArrayLike, lon: ArrayLike) -> tuple[Floats, Floats]:
        """Distances from the centre along the grid's axes."""
        to_map = self._map()
        (x, y), (x0, y0) = to_map(np.asarray(lon), np.asarray(lat)), to_map(self.lon, self.lat)
        return (np.asarray(x) - x0) / 1000, (np.asarray(y) - y0) / 1000

    def from_km(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        to_map = self._map()
        x0, y0 = to_map(self.lon, self.lat)
        lon, lat = to_map(np.multiply(x, 1000) + x0, np.multiply(y, 1000) + y0, inverse=True)
        return np.asarray(lat), np.asarray(lon)

    def mass_points(self) -> tuple[Floats, Floats]:
        """Latitudes and longitudes, (south_north, west_east), as WRF's XLAT and XLONG."""
        x, y = ((np.arange(points - 1) - (points - 2) / 2) * self.dx_km for points in (self.e_we, self.e_sn))
        return self.from_km(*np.meshgrid(x, y))

    def time_step(self, share: float = 1) -> int:
        """The longest step in seconds that divides the output interval and stays within `share` of the limit.

        The limit is WRF's 6 s a km, and less where the map shrinks the cells at the grid's edge.
        """
        lat, lon = self.from_km([0, 0], np.array([-0.5, 0.5]) * self.e_sn * self.dx_km)
        scale = float(np.max(self._map().get_factors(lon, lat).parallel_scale))
        limit = share * self.dx_km * min(6, 6.5 / scale)
        return next(step for step in range(max(int(limit), 1), 0, -1) if OUTPUT_SECONDS % step == 0)

    def mesh(self, max_ranks: int) -> tuple[int, int]:
        """Ranks along x and y: as many as fit, in patches as square as they can be."""
        meshes = [
            (x, y)
            for x in range(1, max(self.e_we // _MIN_PATCH_CELLS, 1) + 1)
            for y in range(1, min(max(self.e_sn // _MIN_PATCH_CELLS, 1), max_ranks // x) + 1)
        ]
        return max(meshes, key=lambda m: (m[0] * m[1], -abs(math.log(self.e_we / m[0] / (self.e_sn / m[1])))))


@lru_cache(maxsize=16)
def _projection(name: str, lat: float, lon: float) -> "pyproj.Proj":
    import pyproj

    shape = f"lcc +lat_1={lat} +lat_2={lat} +lat_0={lat}" if name == "lambert" else f"merc +lat_ts={lat}"
    return pyproj.Proj(f"+proj={shape} +lon_0={lon} +R=6370000")


def around(lat: ArrayLike, lon: ArrayLike, margin_km: float, dx_km: float) -> Domain:
    """The smallest domain whose free interior, inside the boundary zone, holds the points and the margin."""
    lats, lons = np.asarray(lat, dtype=float), np.asarray(lon, dtype=float)
    centre = float(lats[0]), float(lons[0])
    # The projection depends on the centre, so the centre is found by iteration.
    for _ in range(3):
        trial = Domain(
            lat=round(centre[0], 2), lon=round(float(wrap_180(centre[1])), 2), e_we=0, e_sn=0, dx_km=dx_km
        )
        x, y = trial.to_km(lats, lons)
        middle = trial.from_km((x.min() + x.max()) / 2, (y.min() + y.max()) / 2)
        centre = float(middle[0]), float(middle[1])
    e_we, e_sn = (
        max(math.ceil(2 * (np.abs(axis).max() + margin_km) / dx_km) + 2 * BOUNDARY_CELLS + 2, _MIN_CELLS + 1)
        for axis in (x, y)
    )
    return trial.model_copy(update={"e_we": e_we, "e_sn": e_sn})


def likely_positions(
    lat: float, lon: float, east_km_h: float, north_km_h: float, hours: int, spread: float
) -> tuple[Floats, Floats]:
    """The outline of where a storm may go, from what is known at its start: position, motion and climate."""
    leads = np.linspace(0, hours, 7)[:, None]
    pole = 1 if lat >= 0 else -1

    def mean_km_h(climate: tuple[tuple[float, float, float], ...], present: float) -> Floats:
        return np.asarray(np.interp(leads, _CLIMATE_LEADS, np.dot(climate, [1, abs(lat) - 20, present])))

    turn = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    east = mean_km_h(_CLIMATE_EAST, east_km_h) + spread * _SPREAD_EAST_KM_H * np.cos(turn)
    north = pole * mean_km_h(_CLIMATE_POLEWARD, pole * north_km_h) + spread * _SPREAD_NORTH_KM_H * np.sin(
        turn
    )
    lats, lons = displace(lat, lon, (leads * east).ravel(), (leads * north).ravel())
    return np.clip(lats, -_MAX_LAT, _MAX_LAT), lons
