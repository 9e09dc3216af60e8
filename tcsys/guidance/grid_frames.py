"""Give the tracker the surface fields of a latitude-longitude grid, in a cut-out round each first guess.

A cut-out runs from south to north and from west to east whatever the file's order, and has no seam at 0 or 180
degrees.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import numpy as np

from tcsys.core.errors import UserError
from tcsys.core.files import is_netcdf, read_signature
from tcsys.core.sphere import EARTH_RADIUS_KM, Floats
from tcsys.cubes.files import reporting_damage
from tcsys.cubes.grids import interpolate
from tcsys.cubes.planes import AnalysisField, PlaneWindow
from tcsys.guidance.grib import GribSurfaceReader
from tcsys.guidance.netcdf import NetcdfSurfaceReader
from tcsys.guidance.planes import Quantity, SurfacePlane, SurfaceReader
from tcsys.wrf.tracking.wrfout import GridWindow, SurfaceFields

# Only the outermost cells are lost to the tracker, since no boundary zone is nudged as WRF's is.
GRID_BOUNDARY_CELLS = 1

_KM_PER_DEGREE = np.radians(EARTH_RADIUS_KM)
# A cut-out has this many cells beyond the tracker's reach, so that its own edge is never taken for the grid's.
_MARGIN_CELLS = 8
# Nearer to a pole, cells are taken to be as wide as they are here.
_MAX_LATITUDE = 80
_POSSIBLE_HPA = (800, 1100)
_FIELDS_PER_FRAME = 4

FramePlanes = Mapping[Quantity, SurfacePlane]


def open_surface_reader(path: Path) -> SurfaceReader:
    return NetcdfSurfaceReader(path) if is_netcdf(read_signature(path)) else GribSurfaceReader(path)


def open_grid_frames(
    planes_by_time: Mapping[datetime, FramePlanes], terrain: SurfacePlane | None
) -> Iterator[GridFrame]:
    """Yield a frame for each time, in order. It can be read only until the next is asked for."""
    files: dict[Path, _OpenFile] = {}

    def open_field(plane: SurfacePlane) -> AnalysisField:
        if plane.path not in files:
            files[plane.path] = _OpenFile(plane.path)
        return files[plane.path].open_field(plane.field)

    try:
        for time in sorted(planes_by_time):
            planes = dict(planes_by_time[time])
            if terrain:
                planes["terrain"] = terrain
            for path in files.keys() - {plane.path for plane in planes.values()}:
                files.pop(path).reader.close()
            yield GridFrame(time, planes, open_field)
    finally:
        for file in files.values():
            file.reader.close()


class _OpenFile:
    """A reader that keeps its latest fields, so that a GRIB field is decoded once for all the storms in it."""

    def __init__(self, path: Path) -> None:
        self.reader = open_surface_reader(path)
        self.open_field = lru_cache(_FIELDS_PER_FRAME)(self.reader.open_field)


@dataclass(frozen=True)
class GridFrame:
    """One time of a run, as a `TrackerFrame`."""

    time: datetime
    planes: FramePlanes
    open_field: Callable[[SurfacePlane], AnalysisField]

    def around(self, lat: float, lon: float, reach_km: float) -> _CutOut:
        pressure = self.planes["pressure"]
        with reporting_damage(pressure.path):
            rows, columns = self.open_field(pressure).grid
        if not (rows.step and columns.step):
            raise UserError(f"{pressure.path}: its grid is a single row or column")
        east_km_per_degree = _KM_PER_DEGREE * np.cos(np.radians(min(abs(lat), _MAX_LATITUDE)))
        lats = rows.points_around(lat, reach_km / _KM_PER_DEGREE + _MARGIN_CELLS * rows.step)
        lons = columns.points_around(lon, reach_km / east_km_per_degree + _MARGIN_CELLS * columns.step)
        return _CutOut(
            self, lats, lons, dx_km=columns.step * east_km_per_degree, dy_km=rows.step * _KM_PER_DEGREE
        )

    def read(self, quantity: Quantity, lats: Floats, lons: Floats) -> Floats | None:
        """The values (lats, lons), or None if the frame lacks the quantity there.

        Those of another grid than the pressure's are interpolated.
        """
        plane = self.planes.get(quantity)
        if plane is None:
            return None
        with reporting_damage(plane.path):
            field = self.open_field(plane)
            rows = field.grid.rows.stencil(lats[np.newaxis])
            columns = field.grid.columns.stencil(lons[np.newaxis])
            if not (rows.inside[0] and columns.inside[0]):
                return None
            window = PlaneWindow(
                plane.address, rows.start[0], rows.stop[0], columns.start[0], columns.stop[0]
            )
            stored = next(field.read([window]))
            neighbours = field.decode(stored[np.ix_(rows.neighbours[0], columns.neighbours[0])])
        return np.asarray(interpolate(neighbours[np.newaxis], rows.weight, columns.weight)[0])


class _CutOut:
    """Part of a frame, as a `TrackerGrid`. Its cells' size is that at the first guess."""

    grid = 1
    nested = False

    def __init__(self, frame: GridFrame, lats: Floats, lons: Floats, dx_km: float, dy_km: float) -> None:
        self._frame = frame
        self.time = frame.time
        self.dx_km = dx_km
        self.dy_km = dy_km
        self.lat, self.lon = np.meshgrid(lats, lons, indexing="ij")

    def read_surface(self, window: GridWindow) -> SurfaceFields:
        lats = self.lat[window][:, 0]
        lons = self.lon[window][0]
        pressure = self._frame.read("pressure", lats, lons)
        assert pressure is not None, "the cut-out is of the pressure's grid"
        terrain_m = self._frame.read("terrain", lats, lons)
        u = self._frame.read("u", lats, lons)
        v = self._frame.read("v", lats, lons)
        wind_m_s = None
        if u is not None and v is not None and not (np.isnan(u + v) & ~np.isnan(pressure)).any():
            wind_m_s = (u, v)
        return SurfaceFields(
            slp_hpa=self._to_hpa(pressure),
            terrain_m=np.zeros_like(pressure) if terrain_m is None else np.nan_to_num(terrain_m),
            wind_m_s=wind_m_s,
        )

    def _to_hpa(self, pressure: Floats) -> Floats:
        """The values tell Pa from hPa more surely than a file's unit does, which is often absent or out of date."""
        known = pressure[~np.isnan(pressure)]
        if not known.size:
            return pressure
        typical = np.median(known)
        lowest, highest = _POSSIBLE_HPA
        for per_hpa in (1, 100):
            if lowest <= typical / per_hpa <= highest:
                return pressure / per_hpa
        path = self._frame.planes["pressure"].path
        raise UserError(f"{path}: its sea-level pressure is about {typical:.4g}, which is neither Pa nor hPa")
