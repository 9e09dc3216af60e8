"""Read analyses in GRIB1 and GRIB2. `core.grib` finds the fields, and ecCodes decodes those that a cube needs."""

import os
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcsys.core import grib
from tcsys.core.errors import CaseFailure, UserError
from tcsys.core.sphere import Floats
from tcsys.cubes.grids import GridAxis, LatLonGrid
from tcsys.cubes.planes import Inventory, Plane, PlaneAddress, PlaneWindow
from tcsys.cubes.variables import STANDARD_GRAVITY, VARIABLES, channel_name

# GRIB1's parameter tables from this number on belong to a centre. This one is ECMWF's usual table.
ECMWF_TABLE = 128
# The level types of the ground, the sea, and the whole atmosphere, in either edition.
_SINGLE_LEVEL_TYPES = (1, 10, 101, 102, 200)
_REGULAR_GRID_TYPES = ("regular_ll", "regular_gg")
# What ecCodes is told to put where a value is missing.
_MISSING_VALUE = 1e30
# The grids met so far, by the digest of their section. An archive's fields nearly all share one.
_GRIDS: dict[str, LatLonGrid] = {}


class _GribParameter(NamedTuple):
    """A variable's codes: in GRIB1 by the WMO's table and by ECMWF's, and in GRIB2. `scale` gives its unit."""

    variable: str
    wmo: int | None
    ecmwf: int | None
    grib2: tuple[int, int, int] | None
    scale: float = 1.0


# Stored addresses hold row numbers of this table, so add new rows at its end.
PARAMETERS = (
    _GribParameter("z", 7, 156, (0, 3, 5)),
    _GribParameter("z", 6, 129, (0, 3, 4), scale=1 / STANDARD_GRAVITY),
    _GribParameter("t", 11, 130, (0, 0, 0)),
    _GribParameter("u", 33, 131, (0, 2, 2)),
    _GribParameter("v", 34, 132, (0, 2, 3)),
    _GribParameter("w", 39, 135, (0, 2, 8)),
    _GribParameter("r", 52, 157, (0, 1, 1)),
    _GribParameter("q", 51, 133, (0, 1, 0)),
    _GribParameter("vo", 43, 138, (0, 2, 12)),
    _GribParameter("absv", 41, None, (0, 2, 10)),
    _GribParameter("d", 44, 155, (0, 2, 13)),
    _GribParameter("cc", None, 248, None),
    _GribParameter("msl", 2, 151, (0, 3, 1), scale=0.01),
    _GribParameter("tcwv", 54, 137, (0, 1, 3)),
    _GribParameter("tcc", None, 164, None),
)
_ROW_BY_WMO_CODE = {parameter.wmo: row for row, parameter in enumerate(PARAMETERS)}
_ROW_BY_ECMWF_CODE = {parameter.ecmwf: row for row, parameter in enumerate(PARAMETERS)}
_ROW_BY_GRIB2_CODE: dict[tuple[int, ...] | None, int] = {
    parameter.grib2: row for row, parameter in enumerate(PARAMETERS)
}


def _parameter_row(header: grib.GribHeader) -> int | None:
    """The field's row of `PARAMETERS`, if it has one."""
    if header.table is None:
        return _ROW_BY_GRIB2_CODE.get(header.parameter)
    if header.table < ECMWF_TABLE:
        return _ROW_BY_WMO_CODE.get(header.parameter[0])
    if header.centre == grib.ECMWF and header.table == ECMWF_TABLE:
        return _ROW_BY_ECMWF_CODE.get(header.parameter[0])
    return None


def _channel(variable: str, header: grib.GribHeader) -> str | None:
    """The field's channel, if it is at a level that a cube can have."""
    hpa = header.level / 100
    if VARIABLES[variable].on_levels:
        usable = header.level_type == grib.ISOBARIC and not header.is_layer and hpa >= 1 and hpa % 1 == 0
    else:
        usable = header.level_type in _SINGLE_LEVEL_TYPES
    return channel_name(variable, hpa) if usable else None


class GribReader:
    """An `AnalysisReader`.

    A plane's address is its header's `start`, its message's start and end, and its row of `PARAMETERS`.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        self._read = grib.byte_reader(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)

    def take_inventory(self, channels: Collection[str]) -> Inventory:
        planes = []
        analysed: set[str] = set()
        not_analysed: set[str] = set()
        for hour, message, header in self.scan_fields():
            row = _parameter_row(header)
            if row is None:
                continue
            channel = _channel(PARAMETERS[row].variable, header)
            if channel is None:
                continue
            is_analysis = header.lead_minutes == 0 and not header.member
            if not is_analysis:
                not_analysed.add(channel)
                continue
            analysed.add(channel)
            if channel in channels:
                time = int(hour.replace(tzinfo=UTC).timestamp()) + 60 * header.minute
                address = (header.start, message.start, message.end, row)
                planes.append(Plane(time=time, channel=channel, address=address, chunk_time=time))
        inventory = Inventory(planes=planes, offered=sorted(analysed))
        if (not_analysed - analysed).intersection(channels):
            inventory.passed_over.append("it holds forecasts, means or perturbed members, not analyses")
        return inventory

    def scan_fields(self) -> Iterator[tuple[datetime, grib.ByteRange, grib.GribHeader]]:
        """Yield each field's reference time to the hour, its message, and its header."""
        try:
            for hour, message in grib.scan_messages(self._path):
                for header in grib.read_headers(self._read, message):
                    yield hour, message, header
        except CaseFailure as failure:
            raise UserError(f"{failure.detail}; download it again or remove it") from None

    def open_field(self, address: PlaneAddress) -> _GribField:
        field_start, start, end, row = address
        return self.decode_field(field_start, start, end, PARAMETERS[row].scale)

    def decode_field(self, field_start: int, start: int, end: int, scale: float) -> _GribField:
        """The field whose header is at `field_start` in the message from `start` to `end`, times `scale`."""
        import eccodes

        message = self._read(start, end - start)
        is_grib2 = field_start != start
        if is_grib2:
            message = grib.isolate_field(message, field_start - start)
        try:
            handle = eccodes.codes_new_from_message(message)
            try:
                return _GribField(self._path, handle, scale)
            finally:
                eccodes.codes_release(handle)
        except eccodes.CodesInternalError as error:
            raise ValueError(f"the message at byte {start}: {error}") from None


class _GribField:
    """One plane as an `AnalysisField`, decoded whole from an ecCodes handle."""

    def __init__(self, path: Path, handle: int, scale: float) -> None:
        import eccodes

        grid_type = eccodes.codes_get(handle, "gridType")
        if grid_type not in _REGULAR_GRID_TYPES:
            raise UserError(
                f"{path}: its grid is {grid_type}, and tcsys needs a regular one in latitude and longitude; "
                "ask the archive for one, or make one with `cdo remapbil`"
            )
        shape = (eccodes.codes_get(handle, "Nj"), eccodes.codes_get(handle, "Ni"))
        by_column = eccodes.codes_get(handle, "jPointsAreConsecutive")

        def read_plane(key: str) -> Floats:
            return np.reshape(eccodes.codes_get_double_array(handle, key), shape, "F" if by_column else "C")

        grid_digest = eccodes.codes_get(handle, "md5GridSection")
        if grid_digest not in _GRIDS:
            _GRIDS[grid_digest] = LatLonGrid(
                rows=GridAxis(read_plane("latitudes")[:, 0], circular=False),
                columns=GridAxis(read_plane("longitudes")[0], circular=True),
            )
        self.grid = _GRIDS[grid_digest]
        eccodes.codes_set(handle, "missingValue", _MISSING_VALUE)
        self._values = read_plane("values")
        self._scale = scale

    def read(self, windows: Sequence[PlaneWindow]) -> Iterator[Floats]:
        for window in windows:
            yield self._values[window.top : window.bottom, window.left : window.right]

    def decode(self, stored: NDArray[Any]) -> Floats:
        return np.asarray(np.where(stored == _MISSING_VALUE, np.nan, stored * self._scale))
