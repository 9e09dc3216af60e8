"""Choose a GFS file's messages from its index, which is wgrib2's inventory, so that only those are downloaded."""

import re

from tcsys.core.grib import ISOBARIC
from tcsys.wrf.vtable import Vtable

# Number, first byte, cycle, parameter, level and time. Two fields of one message are numbered as 7.1 and 7.2.
_INDEX_LINE = re.compile(r"[\d.]+:(\d+):d=\d+:([^:]*):([^:]*):([^:]*)")
# The times of fields that hold at one instant, unlike means and sums.
_INSTANT = re.compile(r"anl|\d+ (hour|day) fcst")
# wgrib2's names for GRIB2's parameters and types of level.
_PARAMETERS = {
    "TMP": (0, 0, 0),
    "SPFH": (0, 1, 0),
    "RH": (0, 1, 1),
    "SNOD": (0, 1, 11),
    "WEASD": (0, 1, 13),
    "UGRD": (0, 2, 2),
    "VGRD": (0, 2, 3),
    "PRES": (0, 3, 0),
    "PRMSL": (0, 3, 1),
    "HGT": (0, 3, 5),
    "MSLET": (0, 3, 192),
    "LAND": (2, 0, 0),
    "TSOIL": (2, 0, 2),
    "SOILW": (2, 0, 192),
    "LANDN": (2, 0, 218),
    "ICEC": (10, 2, 0),
}
_LEVEL_TYPES = {
    "surface": 1,
    "max wind": 6,
    "tropopause": 7,
    "mb": ISOBARIC,
    "mean sea level": 101,
    "m above ground": 103,
    "m below ground": 106,
}
# A level is its value or range of values, if it has any, and then its type: "0-0.1 m below ground".
_LEVEL = re.compile(r"(?:([\d.]+)(?:-[\d.]+)? )?(.*)")
_WHOLE_FILE = (0, None)


def byte_ranges(index: str, vtable: Vtable) -> list[tuple[int, int | None]]:
    """The first byte and the end of each run of messages that ungrib extracts. An end of None is the file's.

    It is the whole file if `index` is not an inventory, or if the Vtable has a field whose wgrib2 name is unknown.
    """
    for parameter, level_type in vtable.grib2_codes:
        if parameter not in _PARAMETERS.values() or level_type not in _LEVEL_TYPES.values():
            return [_WHOLE_FILE]

    all_starts = set()
    needed_starts = set()
    for line in index.splitlines():
        if match := _INDEX_LINE.match(line):
            first_byte, name, level, time = match.groups()
            all_starts.add(int(first_byte))
            if _is_needed(vtable, name, level, time):
                needed_starts.add(int(first_byte))
    if not needed_starts:
        return [_WHOLE_FILE]

    starts = sorted(all_starts)
    ends = [*starts[1:], None]
    ranges: list[tuple[int, int | None]] = []
    for start, end in zip(starts, ends, strict=True):
        if start not in needed_starts:
            continue
        continues_last_range = bool(ranges) and ranges[-1][1] == start
        if continues_last_range:
            ranges[-1] = (ranges[-1][0], end)
        else:
            ranges.append((start, end))
    return ranges


def _is_needed(vtable: Vtable, name: str, level: str, time: str) -> bool:
    """Whether ungrib extracts the field that a line of the index describes."""
    level_match = _LEVEL.match(level)
    if not level_match or name not in _PARAMETERS or not _INSTANT.fullmatch(time):
        return False
    value_text, type_name = level_match.groups()
    if type_name not in _LEVEL_TYPES:
        return False
    level_type = _LEVEL_TYPES[type_name]
    value = float(value_text or 0)
    if level_type == ISOBARIC:
        # The index has hPa, and the Vtable pascals.
        value *= 100
    return vtable.name(_PARAMETERS[name], level_type, value) is not None
