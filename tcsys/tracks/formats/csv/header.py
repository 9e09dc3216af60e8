"""Find a CSV file's header, and what each heading means: a quantity, and perhaps its unit."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from unicodedata import normalize

from tcsys.core.files import Source
from tcsys.tracks.tables import KNOTS_PER_M_S

# Headings and units are compared in lower case without punctuation. The best heading comes first.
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
}
_DEGREES = ("", "deg", "degree", "degrees")
# Hours ahead of UTC.
_ZONES: dict[str, float] = {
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
_LENGTHS = {"km": 1, "nm": 1.852, "nmi": 1.852}
# What a value in each unit is multiplied by. A column that is not here takes no unit.
UNITS: dict[str, dict[str, float]] = {
    **dict.fromkeys(["time", "date", "hour", "init"], _ZONES),
    **dict.fromkeys(["radius67_km", "radius90_km", "spread_km"], _LENGTHS),
    "lat": {
        a + b: sign for a in _DEGREES for b, sign in {"": 1, "n": 1, "north": 1, "s": -1, "south": -1}.items()
    },
    "lon": {
        a + b: sign for a in _DEGREES for b, sign in {"": 1, "e": 1, "east": 1, "w": -1, "west": -1}.items()
    },
    "lead": dict.fromkeys(["", "h", "hr", "hrs", "hour", "hours"], 1),
    "wind_kt": {
        **dict.fromkeys(["kt", "kts", "kn", "knot", "knots"], 1),
        **dict.fromkeys(["ms", "ms1", "mps"], KNOTS_PER_M_S),
        **dict.fromkeys(["kmh", "kmh1", "kph"], 1 / 1.852),
        "mph": 1.609344 / 1.852,
    },
    "pressure_hpa": {"": 1, "hpa": 1, "mb": 1, "mbar": 1, "pa": 0.01, "kpa": 10},
}
_DELIMITERS = ",;\t| "


class Column(NamedTuple):
    position: int
    unit: str = ""


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    cells: list[str]

    @cached_property
    def headings(self) -> list[str]:
        return [plain(cell) for cell in self.cells]

    def columns(self) -> dict[str, Column]:
        positions = {heading: self.headings.index(heading) for heading in self.headings}
        found = {}
        for column, names in _HEADINGS.items():
            units = [*filter(None, UNITS.get(column, ())), ""]
            forms = ((name + unit, unit) for name in names.split() for unit in units)
            if form := next((form for form in forms if form[0] in positions), None):
                found[column] = Column(positions[form[0]], form[1])
        return found


def plain(heading: str) -> str:
    return re.sub(r"[^a-z0-9]", "", normalize("NFKC", heading).lower())


def find_header(source: Source) -> Header | None:
    """The first line that names a latitude and a longitude. A title or notes may stand above it."""
    lines = [(number, line) for number, line in enumerate(source.head, 1) if "lat" in line.lower()]
    for delimiter in _DELIMITERS:
        headers = (
            Header(number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            for number, line in lines
        )
        located = [header for header in headers if {"lat", "lon"} <= header.columns().keys()]
        if located:
            # A note may mention both; the header names more.
            return max(located, key=lambda header: len(header.columns()))
    return None
