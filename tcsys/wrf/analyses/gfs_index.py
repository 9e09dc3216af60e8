"""Choose a GFS file's messages from its index, which is wgrib2's inventory, so that only those are downloaded."""

import re

from tcsys.core.grib import ISOBARIC
from tcsys.wrf.vtable import Vtable

# Number, first byte, cycle, parameter, level and time. Two fields of one message are numbered as 7.1 and 7.2.
_LINE = re.compile(r"[\d.]+:(\d+):d=\d+:([^:]*):([^:]*):([^:]*)")
_INSTANT = re.compile(r"anl|\d+ (hour|day) fcst")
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
_LEVEL = re.compile(r"(?:([\d.]+)(?:-[\d.]+)? )?(.*)")


def byte_ranges(index: str, vtable: Vtable) -> list[tuple[int, int | None]]:
    """The start and end of each run of messages that ungrib takes. An end of None is the file's.

    It is the whole file if the index is not an inventory, or the Vtable has a field whose name there is unknown.
    """
    known = all(
        parameter in _PARAMETERS.values() and level_type in _LEVEL_TYPES.values()
        for parameter, level_type in vtable.grib2_codes
    )
    wanted: dict[int, bool] = {}
    for line in filter(None, map(_LINE.match, index.splitlines())):
        start, parameter, level, time = line.groups()
        wanted[int(start)] = wanted.get(int(start), False) or _is_taken(vtable, parameter, level, time)
    if not (known and any(wanted.values())):
        return [(0, None)]
    starts = sorted(wanted)
    ranges: list[tuple[int, int | None]] = []
    for first, end in zip(starts, [*starts[1:], None], strict=True):
        if wanted[first]:
            follows = bool(ranges) and ranges[-1][1] == first
            ranges.append((ranges.pop()[0] if follows else first, end))
    return ranges


def _is_taken(vtable: Vtable, parameter: str, level: str, time: str) -> bool:
    place = _LEVEL.match(level)
    if not (place and place[2] in _LEVEL_TYPES and parameter in _PARAMETERS and _INSTANT.fullmatch(time)):
        return False
    level_type = _LEVEL_TYPES[place[2]]
    value = float(place[1] or 0) * (100 if level_type == ISOBARIC else 1)
    return vtable.name(_PARAMETERS[parameter], level_type, value) is not None
