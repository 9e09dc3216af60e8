"""A case's grid: projection and extent, the time step that suits it, and its split among MPI ranks."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from tcsys.core.settings import Settings
from tcsys.core.sphere import Floats, displace, wrap_180

if TYPE_CHECKING:
    import pyproj

# The usual width of the zone in which WRF is relaxed to the boundary conditions.
BOUNDARY_CELLS = 5
# Every interval of the boundary conditions, the output and the restart files divides this, or is a multiple of it.
SYNOPTIC_SECONDS = 6 * 3600
_MIN_CELLS = 30
_LAMBERT_FROM_LAT = 20
_WRF_EARTH_RADIUS_M = 6_370_000
_CENTRING_PASSES = 3
# WRF allows patches of 10 cells, but below about 15 a rank spends its time on its neighbours' halos.
_MIN_PATCH_CELLS = 15
# WRF's advice for the time step, by the nominal grid spacing, and a limit by the smallest true spacing.
STEP_S_PER_KM = 6
_STEP_S_PER_TRUE_KM = 6.5

# A storm's mean velocity in km/h up to each lead, as constant + a * (latitude - 20) + b * present velocity. Each row
# is one lead's (constant, a, b), from least squares on CMA's tropical storms of 1970-1999.
_CLIMATE_LEADS = (24, 48, 72, 120)
_CLIMATE_LAT = 20
_CLIMATE_EAST = ((1.7, 0.35, 0.88), (1.9, 0.57, 0.71), (1.4, 0.67, 0.53), (0.4, 0.71, 0.29))
_CLIMATE_POLEWARD = ((3.3, 0.13, 0.79), (5.4, 0.18, 0.63), (6.6, 0.15, 0.51), (7.3, 0.03, 0.34))
# The 95th percentile of that regression's error.
_SPREAD_EAST_KM_H = 21.0
_SPREAD_NORTH_KM_H = 15.0
_OUTLINE_LEADS = 7
_OUTLINE_DIRECTIONS = 16
_MAX_LAT = 65


class Domain(Settings):
    """A WRF grid of `e_we` by `e_sn` staggered points, centred on `lat` and `lon`, where it is true to scale."""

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
        """The number of mass points on one level."""
        return (self.e_we - 1) * (self.e_sn - 1)

    def to_km(self, lat: ArrayLike, lon: ArrayLike) -> tuple[Floats, Floats]:
        """Project points to x and y: their distances from the centre along the grid's axes."""
        proj = self._proj()
        x_m, y_m = proj(np.asarray(lon), np.asarray(lat))
        centre_x_m, centre_y_m = proj(self.lon, self.lat)
        return (np.asarray(x_m) - centre_x_m) / 1000, (np.asarray(y_m) - centre_y_m) / 1000

    def from_km(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """The latitudes and longitudes at x and y: the inverse of `to_km`."""
        proj = self._proj()
        centre_x_m, centre_y_m = proj(self.lon, self.lat)
        lon, lat = proj(np.asarray(x) * 1000 + centre_x_m, np.asarray(y) * 1000 + centre_y_m, inverse=True)
        return np.asarray(lat), np.asarray(lon)

    @property
    def step_limit_s(self) -> float:
        """The longest safe time step: WRF's 6 s a km, and less where the projection shrinks the cells at the edge."""
        edges_y = np.array([-0.5, 0.5]) * self.e_sn * self.dx_km
        lat, lon = self.from_km([0, 0], edges_y)
        map_factor = float(np.max(self._proj().get_factors(lon, lat).parallel_scale))
        return self.dx_km * min(STEP_S_PER_KM, _STEP_S_PER_TRUE_KM / map_factor)

    def _proj(self) -> pyproj.Proj:
        return _make_proj(self.projection, self.lat, self.lon)


@lru_cache(maxsize=16)
def _make_proj(projection: str, lat: float, lon: float) -> pyproj.Proj:
    # Imported here, since most commands that read a case never project a point.
    import pyproj

    if projection == "lambert":
        definition = f"+proj=lcc +lat_1={lat} +lat_2={lat} +lat_0={lat}"
    else:
        definition = f"+proj=merc +lat_ts={lat}"
    return pyproj.Proj(f"{definition} +lon_0={lon} +R={_WRF_EARTH_RADIUS_M}")


def longest_step_dividing(intervals_s: Iterable[int], limit_s: float) -> int:
    """The longest time step, in whole seconds within the limit, that divides 6 h and each of the intervals."""
    period_s = math.gcd(SYNOPTIC_SECONDS, *intervals_s)
    step_s = max(int(limit_s), 1)
    while period_s % step_s:
        step_s -= 1
    return step_s


def choose_mesh(e_we: int, e_sn: int, max_ranks: int) -> tuple[int, int]:
    """The MPI ranks along x and y of a grid: as many as fit, in patches as square as they can be."""
    max_x = max(e_we // _MIN_PATCH_CELLS, 1)
    max_y = max(e_sn // _MIN_PATCH_CELLS, 1)
    meshes = []
    for ranks_x in range(1, max_x + 1):
        meshes += [(ranks_x, ranks_y) for ranks_y in range(1, min(max_y, max_ranks // ranks_x) + 1)]

    def ranks_then_squareness(mesh: tuple[int, int]) -> tuple[int, float]:
        ranks_x, ranks_y = mesh
        patch_width = e_we / ranks_x
        patch_height = e_sn / ranks_y
        return ranks_x * ranks_y, -abs(math.log(patch_width / patch_height))

    return max(meshes, key=ranks_then_squareness)


def around(
    lat: ArrayLike, lon: ArrayLike, margin_km: float, dx_km: float, boundary_cells: int = BOUNDARY_CELLS
) -> Domain:
    """The smallest domain that holds the points and a margin round them, inside its boundary zone."""
    lats = np.asarray(lat, dtype=float)
    lons = np.asarray(lon, dtype=float)
    centre_lat = lats[0]
    centre_lon = lons[0]
    # The projection depends on the centre, so the centre is found by iteration.
    for _ in range(_CENTRING_PASSES):
        unsized = Domain(
            lat=round(float(centre_lat), 2),
            lon=round(float(wrap_180(centre_lon)), 2),
            e_we=0,
            e_sn=0,
            dx_km=dx_km,
        )
        x, y = unsized.to_km(lats, lons)
        centre_lat, centre_lon = unsized.from_km((x.min() + x.max()) / 2, (y.min() + y.max()) / 2)

    def staggered_points(from_centre_km: Floats) -> int:
        interior_cells = math.ceil(2 * (np.abs(from_centre_km).max() + margin_km) / dx_km)
        return int(max(interior_cells + 2 * boundary_cells + 2, _MIN_CELLS + 1))

    return unsized.model_copy(update={"e_we": staggered_points(x), "e_sn": staggered_points(y)})


def likely_positions(
    lat: float, lon: float, east_km_h: float, north_km_h: float, hours: int, spread: float
) -> tuple[Floats, Floats]:
    """Latitudes and longitudes that outline where a storm may go within `hours`.

    It uses only what is known at the start: position, motion and climatology. At each of several leads the points
    form an ellipse round the climatological position, and `spread` scales the ellipses.
    """
    leads = np.linspace(0, hours, _OUTLINE_LEADS)[:, None]
    hemisphere = 1 if lat >= 0 else -1

    def mean_velocity(coefficients: tuple[tuple[float, float, float], ...], present_km_h: float) -> Floats:
        at_climate_leads = np.dot(coefficients, [1, abs(lat) - _CLIMATE_LAT, present_km_h])
        return np.asarray(np.interp(leads, _CLIMATE_LEADS, at_climate_leads))

    mean_east = mean_velocity(_CLIMATE_EAST, east_km_h)
    mean_north = hemisphere * mean_velocity(_CLIMATE_POLEWARD, hemisphere * north_km_h)
    angles = np.linspace(0, 2 * np.pi, _OUTLINE_DIRECTIONS, endpoint=False)
    east = mean_east + spread * _SPREAD_EAST_KM_H * np.cos(angles)
    north = mean_north + spread * _SPREAD_NORTH_KM_H * np.sin(angles)
    lats, lons = displace(lat, lon, (leads * east).ravel(), (leads * north).ravel())
    return np.clip(lats, -_MAX_LAT, _MAX_LAT), lons
