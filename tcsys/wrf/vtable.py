"""ungrib's Vtable: which GRIB fields ungrib extracts, and what it calls them."""

import re
from collections import defaultdict
from typing import NamedTuple

from tcsys.core.grib import ISOBARIC
from tcsys.wrf.case import Templates

# A parameter and a type of level. The parameter is one number in GRIB1, and in GRIB2 it is the discipline,
# category and number.
GribCodes = tuple[tuple[int, ...], int]

_GRIB1_COLUMNS = slice(0, 2)
_LEVEL_COLUMN = 2
_NAME_COLUMN = 4
_GRIB2_COLUMNS = slice(7, 11)
# ungrib's default for pmin.
_DEFAULT_TOP_PA = 100
# The type of level for a height above ground, in GRIB2 and in GRIB1.
_ABOVE_GROUND = (103, 105)
_LANDN_GRIB1_CODE = re.compile(r"^ *81 *(?=(\|[^|\n]*){3}\| *LANDN *\|)", re.MULTILINE)


class _VtableRow(NamedTuple):
    """`level` is as the Vtable writes it: a number, or * for any."""

    name: str
    level: str


class Vtable:
    """A case's Vtable, which tells what ungrib would extract without running it."""

    def __init__(self, templates: Templates) -> None:
        self._top_pa = templates.wps.get("ungrib", {}).get("pmin", _DEFAULT_TOP_PA)
        self._rows: dict[GribCodes, list[_VtableRow]] = defaultdict(list)
        for line in templates.vtable.splitlines():
            cells = [cell.strip() for cell in line.split("|")]
            if len(cells) <= _NAME_COLUMN:
                continue
            row = _VtableRow(name=cells[_NAME_COLUMN], level=cells[_LEVEL_COLUMN])
            for codes in (cells[_GRIB1_COLUMNS], cells[_GRIB2_COLUMNS]):
                if len(codes) > 1 and all(code.isdecimal() for code in codes):
                    *parameter, level_type = map(int, codes)
                    self._rows[tuple(parameter), level_type].append(row)

    @property
    def grib2_codes(self) -> list[GribCodes]:
        return [(parameter, level_type) for parameter, level_type in self._rows if len(parameter) == 3]

    def name(self, parameter: tuple[int, ...], level_type: int, level: float) -> str | None:
        """ungrib's name for a field, or None if it does not extract it. `level` is in pascals or metres."""
        if level_type == ISOBARIC and level < self._top_pa:
            return None
        for row in self._rows.get((parameter, level_type), ()):
            if level_type not in _ABOVE_GROUND or row.level in ("*", f"{level:g}"):
                return row.name
        return None


def remove_landn_grib1_code(vtable_text: str) -> str:
    """Blank LANDN's GRIB1 code. LANDSEA has the same one, and would get no field, since ungrib's last match wins.

    WPS's Vtable.GFS has that code too, and so do users' copies of it or of ours.
    """
    return _LANDN_GRIB1_CODE.sub(lambda code: " " * len(code[0]), vtable_text)
