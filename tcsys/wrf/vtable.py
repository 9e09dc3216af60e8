"""ungrib's Vtable: which GRIB fields it takes, and under what names."""

import re
from collections import defaultdict
from typing import NamedTuple

from tcsys.core.grib import ISOBARIC
from tcsys.wrf.case import Templates

# In GRIB2 and in GRIB1.
_ABOVE_GROUND = (103, 105)
_LANDN_GRIB1_CODE = re.compile(r"^ *81 *(?=(\|[^|\n]*){3}\| *LANDN *\|)", re.MULTILINE)


class _Row(NamedTuple):
    name: str
    level: str


class Vtable:
    """A parameter is one number in GRIB1, and its discipline, category and number in GRIB2."""

    def __init__(self, templates: Templates) -> None:
        self._top_pa = templates.wps.get("ungrib", {}).get("pmin", 100)
        self._rows: dict[tuple[tuple[int, ...], int], list[_Row]] = defaultdict(list)
        for line in templates.vtable.splitlines():
            cells = [cell.strip() for cell in line.split("|")]
            for codes in (cells[:2], cells[7:11]):
                if len(cells) > 4 and len(codes) > 1 and all(code.isdecimal() for code in codes):
                    *parameter, level_type = map(int, codes)
                    self._rows[tuple(parameter), level_type].append(_Row(cells[4], cells[2]))

    @property
    def grib2_codes(self) -> list[tuple[tuple[int, ...], int]]:
        """Each parameter, with its type of level."""
        return [codes for codes in self._rows if len(codes[0]) == 3]

    def name(self, parameter: tuple[int, ...], level_type: int, level: float) -> str | None:
        """What ungrib calls this field, or None if it does not take it. `level` is in pascals or metres."""
        if level_type == ISOBARIC and level < self._top_pa:
            return None
        for row in self._rows.get((parameter, level_type), ()):
            if level_type not in _ABOVE_GROUND or row.level in ("*", f"{level:g}"):
                return row.name
        return None


def for_ungrib(text: str) -> str:
    """The Vtable without a GRIB1 code for LANDN, which would take LANDSEA's field, since the last match wins.

    WPS's own Vtable.GFS has that code too, and so do users' copies of either.
    """
    return _LANDN_GRIB1_CODE.sub(lambda code: " " * len(code[0]), text)
