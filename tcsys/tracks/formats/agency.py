"""CMA, JMA and HURDAT2 best tracks. Each is blocks of fixes, under header lines that count them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tcsys.core.console import say
from tcsys.core.files import Source
from tcsys.core.sphere import Floats
from tcsys.tracks.formats.damage import impossible
from tcsys.tracks.formats.lines import Lines, stamp_times, whole_numbers
from tcsys.tracks.tables import KNOTS_PER_M_S, WIND_MINUTES

# A fix's form takes anything for the wind and the pressure, since its position is good without them.
_CMA_HEADER = (
    r"66666\s+\d{4}\s+(?P<count>\d+)\s+(?P<serial>\d{4})\s+[\d,]+\s+\d\s+\d+\s+(?P<name>.*?)\s*\d{8}"
)
_CMA_FIX = r"\d{10}\s+\d\s+-?\d{1,4}\s+\d{1,4}(\s+\S+){2}(\s+\d{1,4})?"
_JMA_HEADER = (
    r"66666\s+(?P<number>\d{4})\s+(?P<count>\d+)\s+(?:\d{4}\s+){1,2}\d\s+\d+\s+(?P<name>.*?)\s*\d{8}"
)
_JMA_FIX = r"\d{8}\s+002\s+\d\s+-?\d{1,4}\s+\d{1,5}(\s+\S+){1,2}(\s+\d{1,5})*(\s+#)?"
_JMA_FIRST_YEAR = 1951
_HURDAT_HEADER = r"(?P<storm>[A-Z]{2}\d{6})\s*,\s*(?P<name>[^,]*?)\s*,\s*(?P<count>\d+)[\s,]*"
_HURDAT_FIX = (
    r"\d{8}\s*,\s*\d{1,4}\s*,\s*[A-Z]?\s*,\s*[A-Z]{2}\s*,"
    r"\s*-?\d{1,2}\.\d[NS]\s*,\s*-?\d{1,3}\.\d[EW]\s*,[^,]*,[^,]*(,[-\d\s,]*)?"
)
_LIKE_A_HEADER = re.compile(r"66666|[A-Z]{2}\d")


def is_cma(source: Source) -> bool:
    return _starts_with_block(source, "66666", _CMA_FIX)


def is_jma(source: Source) -> bool:
    return _starts_with_block(source, "66666", _JMA_FIX)


def is_hurdat(source: Source) -> bool:
    return _starts_with_block(source, _HURDAT_HEADER, _HURDAT_FIX)


def read_cma(sources: Sequence[Source]) -> pd.DataFrame:
    """A storm is named by season and CMA's serial number: `CMA2018-0026`, and `CMA1949-0008-1` for a
    secondary centre. The international number will not do, since nameless storms have none."""
    blocks = _Blocks(sources, _CMA_HEADER, _CMA_FIX)
    stamp, _, lat, lon, pressure, wind = blocks.integers(6)
    times = stamp_times(stamp)
    firsts = blocks.settle(times, lat / 10, lon / 10)
    storms, seasons = [], []
    centres: Counter[tuple[int, str]] = Counter()
    for header, first in zip(blocks.headers, firsts, strict=True):
        year, month = divmod(int(stamp[first]) // 10**4, 100)
        # A season's first storm may form in the last days of the year before.
        seasons.append(year + (month == 12 and int(header["serial"]) == 1))
        storm = f"CMA{seasons[-1]}-{header['serial']}"
        if "(-)" in header["name"]:
            centre = blocks.fixes.file[first], storm
            centres[centre] += 1
            storm += f"-{centres[centre]}"
        storms.append(storm)
    return blocks.table(
        storms, seasons, pressure_hpa=pressure, wind_kt=wind * KNOTS_PER_M_S, wind_minutes=WIND_MINUTES["cma"]
    )


def read_jma(sources: Sequence[Source]) -> pd.DataFrame:
    """A storm is named by JMA's international number, such as `1822`."""
    blocks = _Blocks(sources, _JMA_HEADER, _JMA_FIX)
    stamp, _, _, lat, lon, pressure, wind = blocks.integers(7)
    storms = [header["number"] for header in blocks.headers]
    seasons = [_JMA_FIRST_YEAR + (int(storm[:2]) - _JMA_FIRST_YEAR) % 100 for storm in storms]
    earliest = np.array(seasons, int)[blocks.of_fix] - 1
    year = earliest + (stamp // 10**6 - earliest) % 100
    blocks.settle(stamp_times(year * 10**6 + stamp % 10**6), lat / 10, lon / 10)
    return blocks.table(
        storms, seasons, pressure_hpa=pressure, wind_kt=wind, wind_minutes=WIND_MINUTES["tokyo"]
    )


def read_hurdat(sources: Sequence[Source]) -> pd.DataFrame:
    """A storm is named by its ATCF number, such as `AL092021`."""
    blocks = _Blocks(sources, _HURDAT_HEADER, _HURDAT_FIX)
    cells = pc.split_pattern(blocks.fixes.text, ",", max_splits=8)
    date, clock, _, _, lat, lon, wind, pressure = (
        pc.ascii_trim_whitespace(pc.list_element(cells, index)) for index in range(8)
    )
    date, clock, wind, pressure = map(whole_numbers, (date, clock, wind, pressure))
    lat, lon = (
        np.asarray(pc.ascii_rtrim(text, "NSEW").cast(pa.float64()))
        * np.where(pc.ends_with(text, minus), -1, 1)
        for text, minus in ((lat, "S"), (lon, "W"))
    )
    storms = [header["storm"] for header in blocks.headers]
    blocks.settle(stamp_times(100 * date + clock // 100, clock % 100), lat, lon)
    seasons = [int(storm[-4:]) for storm in storms]
    return blocks.table(
        storms, seasons, pressure_hpa=pressure, wind_kt=wind, wind_minutes=WIND_MINUTES["usa"]
    )


def _starts_with_block(source: Source, header: str, fix: str) -> bool:
    # One search spares the many files of another format a match for each line.
    if not re.search(rf"\n\s*{header}", "\n" + "\n".join(source.head)):
        return False
    return any(re.fullmatch(fix, line.strip()) for line in source.head)


@dataclass
class _Block:
    """A header, its `row` among the lines, its count, and how many good and bad lines follow it."""

    header: re.Match[str]
    row: int
    promised: int
    fixes: int
    bad: int = 0


class _Blocks:
    """A reader parses `fixes`, calls `settle`, and then `table`. `of_fix` is each fix's place in `headers`."""

    def __init__(self, sources: Sequence[Source], header_form: str, fix_form: str) -> None:
        self._lines = lines = Lines.of(sources)
        opens_file = np.diff(lines.file, prepend=-1) != 0
        # A file's first line must be a header, or its fixes would join the last storm of the file before.
        self._is_fix = lines.match(fix_form + "$") & ~opens_file
        rows = np.flatnonzero(~self._is_fix)
        counts = np.diff(rows, append=len(self._is_fix)) - 1
        form = re.compile(header_form, re.ASCII)
        self._blocks: list[_Block] = []
        block = None
        for row, text, count in zip(
            rows.tolist(), lines.text.take(rows).to_pylist(), counts.tolist(), strict=True
        ):
            if header := form.fullmatch(text):
                block = _Block(header, row, int(header["count"]), count)
                self._blocks.append(block)
            elif (
                not block
                or opens_file[row]
                or _LIKE_A_HEADER.match(text)
                or block.fixes + count > block.promised
            ):
                # The fixes under a broken header must not join the storm before.
                block = None
                self._is_fix[row : row + 1 + count] = False
            else:
                block.fixes += count
                block.bad += 1
        self._is_header = np.zeros_like(self._is_fix)
        self._is_header[[block.row for block in self._blocks]] = True
        self.fixes = lines.where(self._is_fix)
        self.headers = [block.header for block in self._blocks if block.fixes]
        self.of_fix = np.repeat(
            np.arange(len(self.headers)), [block.fixes for block in self._blocks if block.fixes]
        )

    def integers(self, count: int) -> list[NDArray[np.int64]]:
        """The first `count` columns, with 0 where a line stops short."""
        cells = pc.ascii_split_whitespace(pc.ascii_rtrim(self.fixes.text, "# \t"))
        numbers, edges = np.append(whole_numbers(cells.flatten()), 0), cells.offsets.to_numpy()
        return [numbers[np.where(edges[:-1] + n < edges[1:], edges[:-1] + n, -1)] for n in range(count)]

    def settle(self, times: NDArray[np.datetime64], lat: Floats, lon: Floats) -> list[int]:
        """Report what is bad or missing, and return the place in `fixes` of each header's first good fix."""
        self._places = {"time": times, "lat": lat, "lon": lon}
        self._good = ~impossible(times, lat, lon)
        bad = ~self._is_fix
        bad[self._is_fix] = ~self._good
        if bad[~self._is_header].any():
            self._lines.where(~self._is_header).report(bad[~self._is_header])
        self._check_counts()
        good = np.flatnonzero(self._good)
        # A header with no good fix gives no row, so any place will do for it.
        places = np.searchsorted(self.of_fix[good], np.arange(len(self.headers)))
        return list(good.take(places, mode="clip").tolist())

    def _check_counts(self) -> None:
        files = self._lines.file[self._is_header]
        ends_file = (np.diff(files, append=-1) != 0).tolist()
        for block, last in zip(self._blocks, ends_file, strict=True):
            # A torn line may be what is left of two.
            short = block.fixes + 2 * block.bad < block.promised
            if short or block.fixes > block.promised:
                problem = f"the header promises {block.promised} fixes, and {block.fixes} follow"
                if short and last:
                    raise self._lines.error(block.row, f"{problem}; the file is cut short, so get it again")
                say(f"warning: {self._lines.error(block.row, problem)}")

    def table(self, storms: list[str], seasons: list[int], **intensities: Any) -> pd.DataFrame:
        names = ["" if header["name"].startswith("(nameless)") else header["name"] for header in self.headers]
        storm, name = (pd.array(text, dtype="str").take(self.of_fix) for text in (storms, names))
        columns = {"file": self.fixes.file, "line": self.fixes.number, "storm": storm, "name": name}
        season = np.array(seasons, int)[self.of_fix]
        table = pd.DataFrame({**columns, "season": season, **self._places, **intensities}, copy=False)
        return table if self._good.all() else table[self._good]
