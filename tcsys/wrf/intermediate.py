"""WPS's intermediate format, which ungrib writes: five big-endian Fortran records for each field and level."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tcsys.core.errors import CaseFailure

SURFACE = 200100.0
_RECORDS_PER_SLAB = 5
HEADER = struct.Struct(">24sf32s9s25s46sf3i")


class Slab(NamedTuple):
    """`level` is in pascals, or SURFACE. The slab's bytes are `start` to `end` of its file."""

    field: str
    level: float
    start: int
    end: int

    @property
    def is_soil(self) -> bool:
        return is_soil(self.field)


def is_soil(field: str) -> bool:
    return field.startswith(("SM", "ST")) and field[2:].isdigit()


def slabs(path: Path) -> Iterator[Slab]:
    size = path.stat().st_size
    with path.open("rb", buffering=0) as file:
        end = 0
        while end < size:
            start = end
            for record in range(_RECORDS_PER_SLAB):
                file.seek(end)
                head = file.read(4 + HEADER.size)
                end += int.from_bytes(head[:4]) + 8
                if end > size:
                    raise CaseFailure("lost-write", f"{path.name} is cut short")
                if record == 1:
                    _, _, _, field, _, _, level, *_ = HEADER.unpack(head[4:])
            yield Slab(field.decode().strip(), level, start, end)


def copy_with_soil_of(donor: Path, source: Path, target: Path) -> None:
    """Copy `source` with `donor`'s soil layers in place of its own."""
    with target.open("wb") as copy:
        for path, soil in ((source, False), (donor, True)):
            data = path.read_bytes()
            copy.writelines(data[slab.start : slab.end] for slab in slabs(path) if slab.is_soil == soil)
