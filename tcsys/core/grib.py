"""The messages of a GRIB1 or GRIB2 file, and what each holds, from a few bytes of its headers.

The headers are parsed here because ecCodes takes far longer to name a message (see FNL in benchmarks/cubes.py).
An index into a section is the WMO's octet number less one.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tcsys.core.errors import CaseFailure

# The type of level of a pressure surface, in either edition.
ISOBARIC = 100
# ECMWF's number among the originating centres.
ECMWF = 98

_START_MARK = b"GRIB"
_END_MARK = b"7777"
# The lengths of section 0, which holds the start mark, the edition and the message's length.
_GRIB1_INDICATOR_BYTES = 8
_GRIB2_INDICATOR_BYTES = 16
# All that is parsed of a section lies within this many bytes of its start.
_SECTION_HEAD_BYTES = 72
_SHORTEST_SECTION_BYTES = 5
_SHORTEST_MESSAGE_BYTES = 40
_MAX_PADDING_BYTES = 1024
_COPY_BLOCK_BYTES = 2**24
# The units of a forecast's lead that both editions share.
_MINUTES_BY_TIME_UNIT = {0: 1, 1: 60, 2: 1440, 10: 180, 11: 360, 12: 720}

# GRIB2's sections.
_GRID_SECTION = 3
_PRODUCT_SECTION = 4
_BITMAP_SECTION = 6
_DATA_SECTION = 7
# GRIB2's product templates for a field at one instant.
_PLAIN_TEMPLATE = 0
_ENSEMBLE_TEMPLATE = 1
_NO_SURFACE = 255
_PREVIOUS_BITMAP = 254

# ECMWF extends GRIB1's product section to at least this length, to give the ensemble member and type of data.
_ECMWF_PRODUCT_BYTES = 50
_ECMWF_SPREAD_TYPE = 18

# read(start, count) gives `count` bytes of a file from the byte `start`.
ReadBytes = Callable[[int, int], bytes]


class ByteRange(NamedTuple):
    """The bytes `start` to `end` of a file, as in a slice."""

    path: Path
    start: int
    end: int


class GribHeader(NamedTuple):
    """What one field of a GRIB message holds.

    start: where the field is described in the file: at its message in GRIB1, and its product section in GRIB2.
    centre, process: the WMO's number for the producer, and the producer's number for its model.
    minute: of the reference time.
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


def is_grib(start: bytes) -> bool:
    """Whether a file that starts with these bytes is GRIB."""
    # A bulletin's heading may come first. The edition tells a message from a text that mentions GRIB.
    mark = start.find(_START_MARK)
    edition = start[mark + 7 : mark + 8]
    return mark >= 0 and edition in (b"\x01", b"\x02")


def byte_reader(descriptor: int) -> ReadBytes:
    return lambda start, count: os.pread(descriptor, count, start)


def scan_messages(
    path: Path, start: int = 0, stop: int | None = None
) -> Iterator[tuple[datetime, ByteRange]]:
    """Yield the reference time, to the hour, and the bytes of each message between two bytes of a file.

    Raises CaseFailure at a message that is cut short or damaged.
    """
    if stop is None:
        stop = path.stat().st_size
    with path.open("rb", buffering=0) as file:
        read = byte_reader(file.fileno())
        while True:
            # Messages may be padded with a few bytes.
            padding = read(start, min(_MAX_PADDING_BYTES, stop - start)).find(_START_MARK)
            if padding < 0:
                return
            start += padding
            head = read(start, _SHORTEST_MESSAGE_BYTES)
            is_grib1 = head[7:8] == b"\x01"
            length = int.from_bytes(head[4:7] if is_grib1 else head[8:16])
            end = start + length
            if length <= _SHORTEST_MESSAGE_BYTES or end > stop or read(end - 4, 4) != _END_MARK:
                raise CaseFailure("analysis-incomplete", f"{path} is cut short or damaged at byte {start}")
            if is_grib1:
                century = head[32]
                year = (century - 1) * 100 + head[20]
                month, day, hour = head[21:24]
            else:
                year = int.from_bytes(head[28:30])
                month, day, hour = head[30:33]
            yield datetime(year, month, day, hour), ByteRange(path, start, end)
            start = end


def read_headers(read: ReadBytes, message: ByteRange) -> Iterator[GribHeader]:
    """Yield the header of each field in a message; in GRIB2, of each that holds at one instant.

    Raises ValueError if the message is damaged.
    """
    head = read(message.start, _GRIB1_INDICATOR_BYTES + _SECTION_HEAD_BYTES)
    edition = head[7]
    if edition == 1:
        yield _grib1_header(message.start, head[_GRIB1_INDICATOR_BYTES:])
        return
    for number, start, _, section in _grib2_sections(read, message.start, message.end):
        if number == _PRODUCT_SECTION:
            template = int.from_bytes(section[7:9])
            if template in (_PLAIN_TEMPLATE, _ENSEMBLE_TEMPLATE):
                yield _grib2_header(start, head, section, template)


def _grib1_header(start: int, product: bytes) -> GribHeader:
    centre = product[4]
    level_type = product[9]
    level = int.from_bytes(product[10:12])
    # The lead by the kind of time: a forecast, an analysis, and a forecast whose lead takes two bytes.
    leads = {0: product[18], 1: product[18], 10: int.from_bytes(product[18:20])}
    lead = leads.get(product[20])
    member = None
    if centre == ECMWF and int.from_bytes(product[:3]) >= _ECMWF_PRODUCT_BYTES:
        member = product[49]
        # An ensemble's spread is no more the control than a perturbed member is.
        if member == 0 and product[42] == _ECMWF_SPREAD_TYPE:
            member = 1
    return GribHeader(
        start=start,
        centre=centre,
        process=product[5],
        minute=product[16],
        table=product[3],
        parameter=(product[8],),
        level_type=level_type,
        level=100 * level if level_type == ISOBARIC else level,
        is_layer=False,
        lead_minutes=None if lead is None else _lead_minutes(lead, unit=product[17]),
        member=member,
    )


def _grib2_header(start: int, message_head: bytes, product: bytes, template: int) -> GribHeader:
    # The level is stored as a whole number, and a power of ten whose first bit is its sign.
    power = product[23] & 0x7F
    if product[23] & 0x80:
        power = -power
    return GribHeader(
        start=start,
        centre=int.from_bytes(message_head[21:23]),
        process=product[13],
        minute=message_head[33],
        table=None,
        parameter=(message_head[6], product[9], product[10]),
        level_type=product[22],
        level=round(int.from_bytes(product[24:28]) / 10.0**power, 4),
        is_layer=product[28] != _NO_SURFACE,
        lead_minutes=_lead_minutes(int.from_bytes(product[18:22]), unit=product[17]),
        member=product[35] if template == _ENSEMBLE_TEMPLATE else None,
    )


def _lead_minutes(lead: int, unit: int) -> int | None:
    if lead == 0:
        return 0
    return lead * _MINUTES_BY_TIME_UNIT[unit] if unit in _MINUTES_BY_TIME_UNIT else None


def _grib2_sections(read: ReadBytes, message_start: int, end: int) -> Iterator[tuple[int, int, int, bytes]]:
    """Yield the number, first byte, length and head of each section of a GRIB2 message."""
    start = message_start + _GRIB2_INDICATOR_BYTES
    end_mark = end - len(_END_MARK)
    while start < end_mark:
        head = read(start, _SECTION_HEAD_BYTES)
        length = int.from_bytes(head[:4])
        if not _SHORTEST_SECTION_BYTES <= length <= end - start:
            raise ValueError(f"the message at byte {message_start} is damaged")
        yield head[4], start, length, head
        start += length


def grid_step(read: ReadBytes, message: ByteRange) -> float:
    """The degrees between the columns of a message on a regular grid of latitudes and longitudes."""
    head = read(message.start, _GRIB1_INDICATOR_BYTES + 3)
    edition = head[7]
    if edition == 1:
        product_length = int.from_bytes(head[8:11])
        grid_start = message.start + _GRIB1_INDICATOR_BYTES + product_length
        return int.from_bytes(read(grid_start + 23, 2)) / 1e3
    sections = _grib2_sections(read, message.start, message.end)
    grid = next(section for number, _, _, section in sections if number == _GRID_SECTION)
    return int.from_bytes(grid[63:67]) / 1e6


def isolate_field(message: bytes, product_start: int) -> bytes:
    """A GRIB2 message with only the field whose product section starts at that byte of `message`.

    NCEP puts both wind components in one message, of which ecCodes would decode the first.
    """

    def read(start: int, count: int) -> bytes:
        return message[start : start + count]

    # A field is made of the latest section of each number, up to its data.
    sections: dict[int, bytes] = {}
    for number, start, length, head in _grib2_sections(read, 0, len(message)):
        reuses_bitmap = number == _BITMAP_SECTION and head[5] == _PREVIOUS_BITMAP
        if not reuses_bitmap:
            sections[number] = read(start, length)
        if number == _DATA_SECTION and start > product_start:
            break
    body = b"".join(sections[number] for number in sorted(sections))
    new_length = _GRIB2_INDICATOR_BYTES + len(body) + len(_END_MARK)
    return message[:8] + new_length.to_bytes(8) + body + _END_MARK


def join_adjacent(byte_ranges: Iterable[ByteRange]) -> list[ByteRange]:
    """The same bytes, with each run of adjacent byte ranges as one."""
    runs: list[ByteRange] = []
    for byte_range in byte_ranges:
        if runs and runs[-1].path == byte_range.path and runs[-1].end == byte_range.start:
            runs[-1] = runs[-1]._replace(end=byte_range.end)
        else:
            runs.append(byte_range)
    return runs


def read_blocks(byte_ranges: Iterable[ByteRange]) -> Iterator[bytes]:
    """Yield the bytes of the byte ranges, in blocks that fit in memory."""
    for byte_range in byte_ranges:
        with byte_range.path.open("rb") as file:
            file.seek(byte_range.start)
            for start in range(byte_range.start, byte_range.end, _COPY_BLOCK_BYTES):
                yield file.read(min(_COPY_BLOCK_BYTES, byte_range.end - start))
