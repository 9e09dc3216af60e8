"""CMA and JMA best tracks. Both are blocks of fixes under header lines that start with 66666."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from tcsys.console import say
from tcsys.tracks.sources import Source
from tcsys.tracks.tables import KNOTS_PER_M_S

_CMA_HEADER = re.compile(
    r"66666\s+\d{4}\s+(?P<count>\d+)\s+(?P<serial>\d{4})\s+[\d,]+\s+\d\s+\d+\s+(?P<name>.*?)\s*\d{8}"
)
_CMA_FIX = re.compile(r"(\d{10})\s+\d\s+(-?\d+)\s+(\d+)\s+(\d+)\s+(\d+)(?:\s+\d+)?")
_JMA_HEADER = re.compile(
    r"66666\s+(?P<number>\d{4})\s+(?P<count>\d+)\s+(?:\d{4}\s+){1,2}\d\s+\d+\s+(?P<name>.*?)\s*\d{8}"
)
_JMA_FIX = re.compile(r"(\d{8})\s+002\s+\d\s+(-?\d+)\s+(\d+)\s+(\d+)(?:\s+(\d+))?(?:\s+[\d\s]*#?)?")
_JMA_FIRST_YEAR = 1951
_COLUMNS = ["storm", "name", "season", "line", "time", "lat", "lon", "pressure_hpa", "wind_kt"]

_Fix = tuple[int, str, str, str, str, str]


def is_cma(source: Source) -> bool:
    return _starts_with_block(source, _CMA_FIX)


def is_jma(source: Source) -> bool:
    return _starts_with_block(source, _JMA_FIX)


def read_cma(source: Source) -> pd.DataFrame:
    """A storm is named by season and CMA's serial number: `CMA2018-0026`, and `CMA1949-0008-1` for a
    secondary centre. The international number will not do, since nameless storms have none."""
    rows = []
    centres: Counter[str] = Counter()
    for header, fixes in _blocks(source, _CMA_HEADER, _CMA_FIX):
        year, month = int(fixes[0][1][:4]), int(fixes[0][1][4:6])
        # A season's first storm may form in the last days of the year before.
        season = year + (month == 12 and int(header["serial"]) == 1)
        storm = f"CMA{season}-{header['serial']}"
        if "(-)" in header["name"]:
            centres[storm] += 1
            storm += f"-{centres[storm]}"
        name = "" if header["name"].startswith("(nameless)") else header["name"]
        rows += [(storm, name, season, *fix) for fix in fixes]
    return _table(rows, KNOTS_PER_M_S)


def read_jma(source: Source) -> pd.DataFrame:
    """A storm is named by JMA's international number, such as `1822`."""
    rows = []
    for header, fixes in _blocks(source, _JMA_HEADER, _JMA_FIX):
        season = _JMA_FIRST_YEAR + (int(header["number"][:2]) - _JMA_FIRST_YEAR) % 100
        for line, time, *values in fixes:
            year = season - 1 + (int(time[:2]) - season + 1) % 100
            rows.append((header["number"], header["name"], season, line, f"{year}{time[2:]}", *values))
    return _table(rows, 1.0)


def _starts_with_block(source: Source, fix: re.Pattern[str]) -> bool:
    head = [line.strip() for line in source.lines[:20]]
    return any(line.startswith("66666") for line in head) and any(map(fix.fullmatch, head))


def _blocks(
    source: Source, header_form: re.Pattern[str], fix_form: re.Pattern[str]
) -> Iterator[tuple[re.Match[str], list[_Fix]]]:
    blocks: list[tuple[int, re.Match[str], list[_Fix]]] = []
    for number, raw in enumerate(source.lines, 1):
        line = raw.strip()
        if blocks and (fix := fix_form.fullmatch(line)):
            blocks[-1][2].append((number, fix[1], fix[2], fix[3], fix[4], fix[5] or "0"))
        elif header := header_form.fullmatch(line):
            blocks.append((number, header, []))
        elif line and not line.startswith("#"):
            raise source.error(number, f"not a storm's header or one of its fixes: {line[:80]!r}")
    for number, header, fixes in blocks:
        if len(fixes) != int(header["count"]):
            problem = f"the header promises {int(header['count'])} fixes, and {len(fixes)} follow"
            say(f"warning: {source.error(number, problem)}")
        if fixes:
            yield header, fixes


def _table(rows: Sequence[tuple[object, ...]], knots_per_unit: float) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=_COLUMNS)
    lat, lon, pressure, wind = np.array([row[5:] for row in rows], dtype=float).T
    return table.assign(
        time=pd.to_datetime(table["time"], format="%Y%m%d%H", errors="coerce"),
        lat=lat / 10,
        lon=lon / 10,
        pressure_hpa=pressure,
        wind_kt=wind * knots_per_unit,
    )
