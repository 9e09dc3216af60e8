"""Analyses in GRIB1 and GRIB2. Fields are found from their headers, and ecCodes decodes those that a cube needs."""

import os
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcsys.core import grib
from tcsys.core.errors import CaseFailure, UserError
from tcsys.core.sphere import Floats
from tcsys.cubes.grids import Axis, Grid
from tcsys.cubes.planes import Address, Inventory, Plane, Window
from tcsys.cubes.variables import STANDARD_GRAVITY, VARIABLES, channel_name

_ECMWF_TABLE = 128
_MISSING = 1e30
_GRIDS: dict[str, Grid] = {}


class _Parameter(NamedTuple):
    """Its number in GRIB1 by the WMO's table and by ECMWF's, and in GRIB2."""

    variable: str
    wmo: int | None
    ecmwf: int | None
    grib2: tuple[int, int, int] | None
    scale: float = 1.0


PARAMETERS = (
    _Parameter("z", 7, 156, (0, 3, 5)),
    _Parameter("z", 6, 129, (0, 3, 4), 1 / STANDARD_GRAVITY),
    _Parameter("t", 11, 130, (0, 0, 0)),
    _Parameter("u", 33, 131, (0, 2, 2)),
    _Parameter("v", 34, 132, (0, 2, 3)),
    _Parameter("w", 39, 135, (0, 2, 8)),
    _Parameter("r", 52, 157, (0, 1, 1)),
    _Parameter("q", 51, 133, (0, 1, 0)),
    _Parameter("vo", 43, 138, (0, 2, 12)),
    _Parameter("absv", 41, None, (0, 2, 10)),
    _Parameter("d", 44, 155, (0, 2, 13)),
    _Parameter("cc", None, 248, None),
    _Parameter("msl", 2, 151, (0, 3, 1), 0.01),
    _Parameter("tcwv", 54, 137, (0, 1, 3)),
    _Parameter("tcc", None, 164, None),
)
_WMO, _ECMWF_CODES, _GRIB2 = (
    {getattr(parameter, table): row for row, parameter in enumerate(PARAMETERS)}
    for table in ("wmo", "ecmwf", "grib2")
)
# The ground, the sea, and the whole atmosphere, in either edition.
_WHOLE_COLUMN = (1, 10, 101, 102, 200)


def _row(header: grib.Header) -> int | None:
    """The field's row of `PARAMETERS`."""
    if header.table is None:
        return _GRIB2.get(header.parameter)
    if header.table < _ECMWF_TABLE:
        return _WMO.get(header.parameter[0])
    is_ecmwf = (header.centre, header.table) == (grib.ECMWF, _ECMWF_TABLE)
    return _ECMWF_CODES.get(header.parameter[0]) if is_ecmwf else None


def _channel(variable: str, header: grib.Header) -> str | None:
    hpa = header.level / 100
    if VARIABLES[variable].on_levels:
        usable = header.level_type == grib.ISOBARIC and not header.is_layer and hpa >= 1 and hpa % 1 == 0
    else:
        usable = header.level_type in _WHOLE_COLUMN
    return channel_name(variable, hpa) if usable else None


class GribReader:
    """An address is a field's own first byte, its message's first and last, and its row of `PARAMETERS`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = os.open(path, os.O_RDONLY)
        self._read = grib.reader(self._file)

    def close(self) -> None:
        os.close(self._file)

    def inventory(self, channels: Collection[str]) -> Inventory:
        planes = []
        offered: set[str] = set()
        others: set[str] = set()
        try:
            for hour, piece in grib.messages(self._path):
                for header in grib.headers(self._read, piece):
                    row = _row(header)
                    if row is None or not (channel := _channel(PARAMETERS[row].variable, header)):
                        continue
                    is_analysis = header.lead_minutes == 0 and not header.member
                    (offered if is_analysis else others).add(channel)
                    if is_analysis and channel in channels:
                        time = int(hour.replace(tzinfo=UTC).timestamp()) + 60 * header.minute
                        planes.append(Plane(time, channel, (header.start, piece.start, piece.end, row), time))
        except CaseFailure as failure:
            raise UserError(f"{failure.detail}; download it again or remove it") from None
        only_others = (others - offered) & set(channels)
        why = ["it holds forecasts, means or perturbed members, not analyses"] if only_others else []
        return Inventory(planes, sorted(offered), passed_over=why)

    def field(self, address: Address) -> "_Field":
        import eccodes

        own, start, end, parameter = address
        message = self._read(start, end - start)
        try:
            handle = eccodes.codes_new_from_message(message if own == start else _alone(message, own - start))
            try:
                return _Field(self._path, handle, PARAMETERS[parameter].scale)
            finally:
                eccodes.codes_release(handle)
        except eccodes.CodesInternalError as error:
            raise ValueError(f"the message at byte {start}: {error}") from None


class _Field:
    def __init__(self, path: Path, handle: int, scale: float) -> None:
        import eccodes

        if (kind := eccodes.codes_get(handle, "gridType")) not in ("regular_ll", "regular_gg"):
            raise UserError(
                f"{path}: its grid is {kind}, and cubes need a regular one in latitude and longitude; "
                "ask the archive for one, or make one with `cdo remapbil`"
            )
        shape = eccodes.codes_get(handle, "Nj"), eccodes.codes_get(handle, "Ni")
        by_column = eccodes.codes_get(handle, "jPointsAreConsecutive")

        def array(key: str) -> Floats:
            return np.reshape(eccodes.codes_get_double_array(handle, key), shape, "F" if by_column else "C")

        if (key := eccodes.codes_get(handle, "md5GridSection")) not in _GRIDS:
            _GRIDS[key] = Grid(Axis(array("latitudes")[:, 0], False), Axis(array("longitudes")[0], True))
        eccodes.codes_set(handle, "missingValue", _MISSING)
        self.grid, self._values, self._scale = _GRIDS[key], array("values"), scale

    def read(self, windows: Sequence[Window]) -> Iterator[Floats]:
        return (self._values[top:bottom, left:right] for _, top, bottom, left, right in windows)

    def unpack(self, stored: NDArray[Any]) -> Floats:
        return np.where(stored == _MISSING, np.nan, stored * self._scale)


def _alone(message: bytes, own: int) -> bytes:
    """One field of a GRIB2 message as a message of its own. NCEP puts both wind components in one."""
    kept: dict[int, bytes] = {}
    for at, length, opening in grib.sections(lambda at, count: message[at : at + count], 0, len(message)):
        reuses_bitmap = opening[4] == 6 and opening[5] == 254
        if not reuses_bitmap:
            kept[opening[4]] = message[at : at + length]
        if opening[4] == 7 and at > own:
            break
    body = b"".join(kept[number] for number in sorted(kept))
    return message[:8] + (len(body) + 20).to_bytes(8) + body + b"7777"
