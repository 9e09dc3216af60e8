"""The messages of a GRIB1 or GRIB2 file, and what each holds, from a few bytes of its headers.

ecCodes takes far longer to name a message than this does. Indices here are the WMO's octet numbers less one.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tcsys.core.errors import CaseFailure

ISOBARIC = 100
ECMWF = 98
_ECMWF_SPREAD = 18
_HEAD_BYTES = 72
_SHORTEST_MESSAGE_BYTES = 40
_PADDING_BYTES = 1024
_COPY_BYTES = 2**24
# The units of a forecast's lead that both editions share.
_UNIT_MINUTES = {0: 1, 1: 60, 2: 1440, 10: 180, 11: 360, 12: 720}

# Gives `count` bytes from `start`.
Read = Callable[[int, int], bytes]


class Piece(NamedTuple):
    """The bytes `start` to `end` of a file."""

    path: Path
    start: int
    end: int


class Header(NamedTuple):
    """One field of a message.

    start: the first byte of its own description.
    table: the version of the parameter table in GRIB1, and None in GRIB2.
    parameter: its number in GRIB1; its discipline, category and number in GRIB2.
    level: in pascals on an isobaric surface, and otherwise as stored. Of a layer, its top.
    lead_minutes: from the reference time. None for a mean or a sum over time.
    member: its number in an ensemble, where 0 is the control. None outside an ensemble.
    """

    start: int
    centre: int
    process: int
    minute: int
    table: int | None
    parameter: tuple[int, ...]
    level_type: int
    level: float
    is_layer: bool
    lead_minutes: int | None
    member: int | None


def messages(path: Path, start: int = 0, stop: int | None = None) -> Iterator[tuple[datetime, Piece]]:
    """Each message between two bytes, with the hour of its reference time. Raises CaseFailure at a broken one."""
    stop = path.stat().st_size if stop is None else stop
    with path.open("rb", buffering=0) as file:
        read = reader(file.fileno())
        # Messages may be padded with a few bytes.
        while (padding := read(start, min(_PADDING_BYTES, stop - start)).find(b"GRIB")) >= 0:
            start += padding
            head = read(start, _SHORTEST_MESSAGE_BYTES)
            grib1 = head[7:8] == b"\x01"
            end = start + int.from_bytes(head[4:7] if grib1 else head[8:16])
            if not start + _SHORTEST_MESSAGE_BYTES < end <= stop or read(end - 4, 4) != b"7777":
                raise CaseFailure("analysis-incomplete", f"{path} is cut short or damaged at byte {start}")
            year = (head[32] - 1) * 100 + head[20] if grib1 else int.from_bytes(head[28:30])
            month, day, hour = head[21:24] if grib1 else head[30:33]
            yield datetime(year, month, day, hour), Piece(path, start, end)
            start = end


def reader(descriptor: int) -> Read:
    return lambda start, count: os.pread(descriptor, count, start)


def headers(read: Read, message: Piece) -> Iterator[Header]:
    """A message's fields. In GRIB2, those that hold at one instant. Raises ValueError if it is damaged."""
    head = read(message.start, 8 + _HEAD_BYTES)
    if head[7] == 1:
        yield _grib1_header(message.start, head[8:])
        return
    for at, _, section in sections(read, message.start, message.end):
        if section[4] == 4 and (template := int.from_bytes(section[7:9])) in (0, 1):
            power = -(section[23] & 0x7F) if section[23] & 0x80 else section[23]
            yield Header(
                start=at,
                centre=int.from_bytes(head[21:23]),
                process=section[13],
                minute=head[33],
                table=None,
                parameter=(head[6], section[9], section[10]),
                level_type=section[22],
                level=round(int.from_bytes(section[24:28]) / 10.0**power, 4),
                is_layer=section[28] != 255,
                lead_minutes=_minutes(int.from_bytes(section[18:22]), section[17]),
                member=section[35] if template else None,
            )


def sections(read: Read, start: int, end: int) -> Iterator[tuple[int, int, bytes]]:
    """The first byte, length and opening of each section of a GRIB2 message."""
    at = start + 16
    while at < end - 4:
        opening = read(at, _HEAD_BYTES)
        if not 5 <= (length := int.from_bytes(opening[:4])) <= end - at:
            raise ValueError(f"the message at byte {start} is damaged")
        yield at, length, opening
        at += length


def grid_step(read: Read, message: Piece) -> float:
    """The degrees between the columns of a message on a regular grid of latitudes and longitudes."""
    head = read(message.start, 11)
    if head[7] == 1:
        grid = message.start + 8 + int.from_bytes(head[8:11])
        return int.from_bytes(read(grid + 23, 2)) / 1e3
    opening = next(opening for _, _, opening in sections(read, message.start, message.end) if opening[4] == 3)
    return int.from_bytes(opening[63:67]) / 1e6


def joined(pieces: Iterable[Piece]) -> list[Piece]:
    """The same bytes, with each run of neighbours as one piece."""
    runs: list[Piece] = []
    for piece in pieces:
        if runs and (runs[-1].path, runs[-1].end) == (piece.path, piece.start):
            runs[-1] = runs[-1]._replace(end=piece.end)
        else:
            runs.append(piece)
    return runs


def contents(pieces: Iterable[Piece]) -> Iterator[bytes]:
    for piece in pieces:
        with piece.path.open("rb") as file:
            file.seek(piece.start)
            for start in range(piece.start, piece.end, _COPY_BYTES):
                yield file.read(min(_COPY_BYTES, piece.end - start))


def _grib1_header(start: int, product: bytes) -> Header:
    level_type = product[9]
    level = int.from_bytes(product[10:12])
    # The lead by the kind of time: a forecast, an analysis, and a forecast whose lead takes two bytes.
    lead = {0: product[18], 1: product[18], 10: int.from_bytes(product[18:20])}.get(product[20])
    member = None
    if product[4] == ECMWF and int.from_bytes(product[:3]) >= 50:
        # An ensemble's spread is no more the control than a perturbed member is.
        member = product[49] or int(product[42] == _ECMWF_SPREAD)
    return Header(
        start=start,
        centre=product[4],
        process=product[5],
        minute=product[16],
        table=product[3],
        parameter=(product[8],),
        level_type=level_type,
        level=100 * level if level_type == ISOBARIC else level,
        is_layer=False,
        lead_minutes=None if lead is None else _minutes(lead, product[17]),
        member=member,
    )


def _minutes(count: int, unit: int) -> int | None:
    if count == 0:
        return 0
    return count * _UNIT_MINUTES[unit] if unit in _UNIT_MINUTES else None
