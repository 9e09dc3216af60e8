"""Find sea-level pressure, the 10 m wind and terrain in GRIB1 and GRIB2."""

from datetime import timedelta
from pathlib import Path

from tcsys.core.grib import ECMWF, GribHeader
from tcsys.cubes.grib import ECMWF_TABLE, GribReader
from tcsys.cubes.planes import AnalysisField
from tcsys.cubes.variables import STANDARD_GRAVITY
from tcsys.guidance.planes import Quantity, SurfacePlane

# Each table gives the quantity of a parameter at a type of level. Terrain may be a height or a geopotential.
_GRIB2: dict[tuple[int, ...], Quantity] = {
    (0, 3, 1, 101): "pressure",
    (0, 3, 1, 1): "pressure",
    # ECMWF's is plain pressure, at the level of the sea.
    (0, 3, 0, 101): "pressure",
    (0, 2, 2, 103): "u",
    (0, 2, 3, 103): "v",
    (0, 3, 5, 1): "terrain",
    (0, 3, 4, 1): "terrain",
}
_WMO_GRIB1: dict[tuple[int, ...], Quantity] = {
    (2, 102): "pressure",
    (2, 1): "pressure",
    (33, 105): "u",
    (34, 105): "v",
    (7, 1): "terrain",
    (6, 1): "terrain",
}
_ECMWF_GRIB1: dict[tuple[int, ...], Quantity] = {
    (151, 1): "pressure",
    (151, 102): "pressure",
    (165, 1): "u",
    (165, 105): "u",
    (166, 1): "v",
    (166, 105): "v",
    (129, 1): "terrain",
}
_GEOPOTENTIALS = ((0, 3, 4), (6,), (129,))
# The types of level that are a height above the ground, in GRIB2 and GRIB1.
_HEIGHT_LEVEL_TYPES = (103, 105)
_WIND_HEIGHT_M = 10


def _quantity(header: GribHeader) -> Quantity | None:
    if header.level_type in _HEIGHT_LEVEL_TYPES and header.level != _WIND_HEIGHT_M:
        return None
    key = (*header.parameter, header.level_type)
    if header.table is None:
        return _GRIB2.get(key)
    if header.table < ECMWF_TABLE:
        return _WMO_GRIB1.get(key)
    if header.centre == ECMWF and header.table == ECMWF_TABLE:
        return _ECMWF_GRIB1.get(key)
    return None


class GribSurfaceReader:
    """A `SurfaceReader`. A field is its header's `start`, its message's start and end, and 1 for a geopotential."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = GribReader(path)

    def close(self) -> None:
        self._file.close()

    def list_planes(self, init_from_name: bool) -> list[SurfacePlane]:
        planes = []
        for hour, message, header in self._file.scan_fields():
            quantity = _quantity(header)
            if quantity is None or header.lead_minutes is None:
                continue
            field = (header.start, message.start, message.end, int(header.parameter in _GEOPOTENTIALS))
            plane = SurfacePlane(path=self._path, quantity=quantity, field=field)
            if quantity != "terrain":
                start = hour + timedelta(minutes=header.minute)
                time = start + timedelta(minutes=header.lead_minutes)
                member = "" if header.member is None else str(header.member)
                plane = plane._replace(start=start, time=time, member=member)
            planes.append(plane)
        return planes

    def open_field(self, field: tuple[int, ...]) -> AnalysisField:
        field_start, start, end, is_geopotential = field
        scale = 1 / STANDARD_GRAVITY if is_geopotential else 1
        return self._file.decode_field(field_start, start, end, scale)
