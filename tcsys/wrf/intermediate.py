"""WPS's intermediate format, which ungrib writes and metgrid reads.

A file is a series of slabs, each one field on one level. A slab is five big-endian Fortran records: the format's
version, a header, the projection, a flag for the wind's rotation, and the values.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tcsys.core.errors import CaseFailure

# WPS's code for the surface, where other levels have their pressure in pascals.
SURFACE = 200100.0
# The fields that real needs, besides the soil's.
UPPER_AIR_FIELDS = ("TT", "UU", "VV", "RH", "HGT")
SURFACE_FIELDS = ("TT", "UU", "VV", "RH", "PSFC", "SOILHGT", "SKINTEMP", "LANDSEA")
# Date, forecast hour, source, field, units, description, level, columns, rows and projection.
HEADER = struct.Struct(">24sf32s9s25s46sf3i")
# A Fortran record has its length before and after it, in this many bytes.
LENGTH_BYTES = 4
_RECORDS_PER_SLAB = 5
_HEADER_RECORD = 1


class Slab(NamedTuple):
    """One field on one level, which is in pascals or is SURFACE. It fills bytes `start` to `end` of its file."""

    field: str
    level: float
    start: int
    end: int

    @property
    def is_soil(self) -> bool:
        return is_soil(self.field)


def is_soil(field: str) -> bool:
    """Whether a WPS name is that of a soil layer's moisture or temperature, such as ST000010."""
    return field.startswith(("SM", "ST")) and field[2:].isdigit()


def read_slabs(path: Path) -> Iterator[Slab]:
    """List a file's slabs without reading their values. Raises CaseFailure if the file is cut short."""
    size = path.stat().st_size
    with path.open("rb", buffering=0) as file:
        offset = 0
        while offset < size:
            start = offset
            for record in range(_RECORDS_PER_SLAB):
                file.seek(offset)
                head = file.read(LENGTH_BYTES + HEADER.size)
                offset += int.from_bytes(head[:LENGTH_BYTES]) + 2 * LENGTH_BYTES
                if offset > size:
                    raise CaseFailure("lost-write", f"{path.name} is cut short")
                if record == _HEADER_RECORD:
                    _, _, _, field, _, _, level, *_ = HEADER.unpack(head[LENGTH_BYTES:])
            yield Slab(field=field.decode().strip(), level=level, start=start, end=offset)


def copy_replacing_soil(source: Path, target: Path, soil_from: Path) -> None:
    """Copy `source` to `target`, but with the soil layers of the file `soil_from`."""
    with target.open("wb") as copy:
        data = source.read_bytes()
        copy.writelines(data[slab.start : slab.end] for slab in read_slabs(source) if not slab.is_soil)
        data = soil_from.read_bytes()
        copy.writelines(data[slab.start : slab.end] for slab in read_slabs(soil_from) if slab.is_soil)
