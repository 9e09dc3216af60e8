"""Find a CSV file's header, and what each heading means: a quantity, and perhaps its unit."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from unicodedata import normalize

from tcsys.core.files import SourceFile
from tcsys.tracks.tables import KNOTS_PER_M_S

# Each of our columns, and the headings that mean it, as `simplify` writes them. The best heading comes first.
_HEADINGS = {
    "storm": "storm sid stormid trackid atcfid tcid cycloneid id stormnumber stormno name stormname",
    "name": "name stormname",
    "season": "season",
    "basin": "basin",
    "time": "time isotime datetime validtime timestamp dtg yyyymmddhh",
    "date": "date",
    "year": "year yyyy",
    "month": "month",
    "day": "day",
    "hour": "hour hh",
    "minute": "minute",
    "init": "init inittime initialtime initdate starttime cycle",
    "lead": "lead leadtime tau fhr forecasthour",
    "model": "model aid tech",
    "member": "member",
    "lat": "lat latitude",
    "lon": "lon longitude long lng",
    "wind_kt": "wind vmax maxwind windspeed maxwindspeed maximumwind maxsustainedwind wmowind wind10",
    "pressure_hpa": "pressure pres mslp slp pmin minpressure centralpressure minimumpressure wmopres",
    "radius67_km": "radius67",
    "radius90_km": "radius90",
    "spread_km": "spread",
    "basis": "basis",
    "wind_minutes": "windminutes",
    "stage": "stage status nature",
}
_DELIMITERS = ",;\t| "

_HOURS_AHEAD_OF_UTC: dict[str, float] = {
    "": 0,
    "utc": 0,
    "gmt": 0,
    "z": 0,
    "jst": 9,
    "kst": 9,
    "bjt": 8,
    "hkt": 8,
    "pht": 8,
}
_KM_PER_NAUTICAL_MILE = 1.852
_KM_PER_MILE = 1.609344
_LENGTH_UNITS = {"km": 1, "nm": _KM_PER_NAUTICAL_MILE, "nmi": _KM_PER_NAUTICAL_MILE}


def _degree_units(positive: str, negative: str) -> dict[str, float]:
    """The sign that each way of writing a coordinate's unit gives, such as -1 for "degs" and "degreessouth"."""
    signs = {"": 1, positive[0]: 1, positive: 1, negative[0]: -1, negative: -1}
    units: dict[str, float] = {}
    for degrees in ("", "deg", "degree", "degrees"):
        for hemisphere, sign in signs.items():
            units[degrees + hemisphere] = sign
    return units


# For each column, what a value in each unit is multiplied by, or for a time, its zone's hours ahead of UTC.
# A column that has the unit "" may be given without one. A column that is not here takes no unit.
UNITS: dict[str, dict[str, float]] = {
    **dict.fromkeys(["time", "date", "hour", "init"], _HOURS_AHEAD_OF_UTC),
    **dict.fromkeys(["radius67_km", "radius90_km", "spread_km"], _LENGTH_UNITS),
    "lat": _degree_units(positive="north", negative="south"),
    "lon": _degree_units(positive="east", negative="west"),
    "lead": dict.fromkeys(["", "h", "hr", "hrs", "hour", "hours"], 1),
    "wind_kt": {
        **dict.fromkeys(["kt", "kts", "kn", "knot", "knots"], 1),
        **dict.fromkeys(["ms", "ms1", "mps"], KNOTS_PER_M_S),
        **dict.fromkeys(["kmh", "kmh1", "kph"], 1 / _KM_PER_NAUTICAL_MILE),
        "mph": _KM_PER_MILE / _KM_PER_NAUTICAL_MILE,
    },
    "pressure_hpa": {"": 1, "hpa": 1, "mb": 1, "mbar": 1, "pa": 0.01, "kpa": 10},
}


class CsvColumn(NamedTuple):
    """Where a column is in the file, from 0, and the unit that its heading gives: a key of its `UNITS`, or ""."""

    position: int
    unit: str = ""


@dataclass(frozen=True)
class CsvHeader:
    """The line of headings: its number in the file from 1, and its `cells` as they are written."""

    line: int
    delimiter: str
    cells: list[str]

    @cached_property
    def headings(self) -> list[str]:
        """The cells, simplified."""
        return [simplify(cell) for cell in self.cells]

    def find_columns(self, own_headings: Mapping[str, str] | None = None) -> dict[str, CsvColumn]:
        """Those of our columns that the file has, by our names for them.

        `own_headings` gives a producer's simplified heading for some of them, which is preferred to the usual ones.
        """
        own_headings = own_headings or {}
        columns = {}
        for name, usual_headings in _HEADINGS.items():
            if column := self._find_column(name, f"{own_headings.get(name, '')} {usual_headings}"):
                columns[name] = column
        return columns

    def _find_column(self, name: str, headings: str) -> CsvColumn | None:
        units = [unit for unit in UNITS.get(name, ()) if unit]
        for heading in headings.split():
            # A heading with a unit is preferred to the same heading without one.
            for unit in [*units, ""]:
                if heading + unit in self.headings:
                    return CsvColumn(position=self.headings.index(heading + unit), unit=unit)
        return None


def simplify(heading: str) -> str:
    """A heading or a unit as it is compared, with only lower-case letters and digits: "VMAX (m/s)" is "vmaxms"."""
    return re.sub(r"[^a-z0-9]", "", normalize("NFKC", heading).lower())


def find_header(source: SourceFile) -> CsvHeader | None:
    """The line near the top that names a latitude and a longitude, if any. A title or notes may stand above it."""
    lines = {number: line for number, line in enumerate(source.head, 1) if "lat" in line.lower()}
    for delimiter in _DELIMITERS:
        headers = []
        for number, line in lines.items():
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = CsvHeader(line=number, delimiter=delimiter, cells=cells)
            if {"lat", "lon"} <= header.find_columns().keys():
                headers.append(header)
        if headers:
            # A note may mention both; the header names more of our columns.
            return max(headers, key=lambda header: len(header.find_columns()))
    return None
