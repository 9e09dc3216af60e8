"""CMA, JMA and HURDAT2 best tracks. In each, a storm is a header line that counts its fixes, then a line a fix."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tcsys.core.console import say
from tcsys.core.files import SourceFile
from tcsys.core.sphere import Bools, Floats, Ints
from tcsys.tracks import stages
from tcsys.tracks.formats.lines import Lines, Times, is_impossible, parse_integers, parse_times
from tcsys.tracks.tables import KNOTS_PER_M_S, WIND_MINUTES

# The patterns of a fix take any text for the wind and the pressure, since its position is good without them.

# 66666 0000    2 0001 1801 0 6 Alpha                              20190319
# 2018010100 2 100 1815  998      18   20
_CMA_HEADER = (
    r"66666\s+\d{4}\s+(?P<count>\d+)\s+(?P<serial>\d{4})\s+[\d,]+\s+\d\s+\d+\s+(?P<name>.*?)\s*\d{8}"
)
_CMA_FIX = r"\d{10}\s+\d\s+-?\d{1,4}\s+\d{1,4}(\s+\S+){2}(\s+\d{1,4})?"

# 66666 9923  003 0030 9923 0 6                BETA              20000217
# 00010106 002 3 089 1417  998     035     00000 0000 80210 0150         #
_JMA_HEADER = (
    r"66666\s+(?P<number>\d{4})\s+(?P<count>\d+)\s+(?:\d{4}\s+){1,2}\d\s+\d+\s+(?P<name>.*?)\s*\d{8}"
)
_JMA_FIX = r"\d{8}\s+002\s+\d\s+-?\d{1,4}\s+\d{1,5}(\s+\S+){1,2}(\s+\d{1,5})*(\s+#)?"
_JMA_FIRST_YEAR = 1951

# AL302005,               ZETA,      3,
# 20051231, 1800,  , TS, 25.7N,  41.5W,  50,  997,   60,   60,    0,    0, -999
_HURDAT_HEADER = r"(?P<storm>[A-Z]{2}\d{6})\s*,\s*(?P<name>[^,]*?)\s*,\s*(?P<count>\d+)[\s,]*"
_HURDAT_FIX = (
    r"\d{8}\s*,\s*\d{1,4}\s*,\s*[A-Z]?\s*,\s*[A-Z]{2}\s*,"
    r"\s*-?\d{1,2}\.\d[NS]\s*,\s*-?\d{1,3}\.\d[EW]\s*,[^,]*,[^,]*(,[-\d\s,]*)?"
)
# The cells up to the pressure. The wind radii that follow are not read.
_HURDAT_CELLS = 8

_START_OF_ANY_HEADER = re.compile(r"66666|[A-Z]{2}\d")


def is_cma(source: SourceFile) -> bool:
    return _has_header_and_fix(source, "66666", _CMA_FIX)


def is_jma(source: SourceFile) -> bool:
    return _has_header_and_fix(source, "66666", _JMA_FIX)


def is_hurdat(source: SourceFile) -> bool:
    return _has_header_and_fix(source, _HURDAT_HEADER, _HURDAT_FIX)


def _has_header_and_fix(source: SourceFile, header_pattern: str, fix_pattern: str) -> bool:
    # One search for the header spares the many files of another format a match for each line.
    if not re.search(rf"\n\s*{header_pattern}", "\n" + "\n".join(source.head)):
        return False
    return any(re.fullmatch(fix_pattern, line.strip()) for line in source.head)


def read_cma(sources: Sequence[SourceFile]) -> pd.DataFrame:
    """Read CMA's best tracks. A storm is identified by season and serial number, such as `CMA2018-0026`.

    A secondary centre is `CMA1949-0008-1`. The international number will not do, since nameless storms have none.
    """
    blocks = _StormBlocks(sources, _CMA_HEADER, _CMA_FIX)
    yyyymmddhh, category, lat_tenths, lon_tenths, pressure_hpa, wind_m_s = blocks.integer_columns(6)
    fixes = blocks.valid_fixes(
        time=parse_times(yyyymmddhh),
        lat=lat_tenths / 10,
        lon=lon_tenths / 10,
        pressure_hpa=pressure_hpa,
        wind_kt=wind_m_s * KNOTS_PER_M_S,
        stage=stages.from_codes(category, stages.CMA_CATEGORIES),
    )
    storms = []
    seasons = []
    secondary_centres: Counter[tuple[int, str]] = Counter()
    for header, first_fix in zip(blocks.headers, blocks.first_fixes(fixes), strict=True):
        year, month = divmod(int(yyyymmddhh[first_fix]) // 10**4, 100)
        # A season's first storm may form in the last days of the year before.
        formed_early = month == 12 and int(header["serial"]) == 1
        season = year + 1 if formed_early else year
        storm = f"CMA{season}-{header['serial']}"
        if "(-)" in header["name"]:
            file = blocks.fix_lines.file[first_fix]
            secondary_centres[file, storm] += 1
            storm += f"-{secondary_centres[file, storm]}"
        storms.append(storm)
        seasons.append(season)
    return blocks.label(fixes, storms, seasons).assign(wind_minutes=WIND_MINUTES["cma"])


def read_jma(sources: Sequence[SourceFile]) -> pd.DataFrame:
    """Read JMA's best tracks. A storm is identified by its international number, such as `1822`."""
    blocks = _StormBlocks(sources, _JMA_HEADER, _JMA_FIX)
    yymmddhh, _, grade, lat_tenths, lon_tenths, pressure_hpa, wind_kt = blocks.integer_columns(7)
    storms = [header["number"] for header in blocks.headers]
    # Years have two digits. A season is no earlier than the archive, and a fix than the year before its season.
    seasons = [_JMA_FIRST_YEAR + (int(storm[:2]) - _JMA_FIRST_YEAR) % 100 for storm in storms]
    earliest_year = np.array(seasons, int)[blocks.header_of_fix] - 1
    yy, mmddhh = np.divmod(yymmddhh, 10**6)
    year = earliest_year + (yy - earliest_year) % 100
    fixes = blocks.valid_fixes(
        time=parse_times(year * 10**6 + mmddhh),
        lat=lat_tenths / 10,
        lon=lon_tenths / 10,
        pressure_hpa=pressure_hpa,
        wind_kt=wind_kt,
        stage=stages.from_codes(grade, stages.JMA_GRADES),
    )
    return blocks.label(fixes, storms, seasons).assign(wind_minutes=WIND_MINUTES["tokyo"])


def read_hurdat(sources: Sequence[SourceFile]) -> pd.DataFrame:
    """Read NHC's HURDAT2. A storm is identified by its ATCF number, such as `AL092021`."""
    blocks = _StormBlocks(sources, _HURDAT_HEADER, _HURDAT_FIX)
    cells = pc.split_pattern(blocks.fix_lines.text, ",", max_splits=_HURDAT_CELLS)
    columns = [pc.ascii_trim_whitespace(pc.list_element(cells, index)) for index in range(_HURDAT_CELLS)]
    yyyymmdd, hhmm, _, status, lat, lon, wind_kt, pressure_hpa = columns
    hour, minute = np.divmod(parse_integers(hhmm), 100)
    fixes = blocks.valid_fixes(
        time=parse_times(100 * parse_integers(yyyymmdd) + hour, minute),
        lat=_parse_degrees(lat, negative="S"),
        lon=_parse_degrees(lon, negative="W"),
        pressure_hpa=parse_integers(pressure_hpa),
        wind_kt=parse_integers(wind_kt),
        stage=stages.from_letters(status.to_pandas()),
    )
    storms = [header["storm"] for header in blocks.headers]
    seasons = [int(storm[-4:]) for storm in storms]
    return blocks.label(fixes, storms, seasons).assign(wind_minutes=WIND_MINUTES["usa"])


def _parse_degrees(cells: pa.Array, negative: str) -> Floats:
    """Degrees from cells such as "25.7N". `negative` is the letter of the south or the west."""
    degrees = np.asarray(pc.ascii_rtrim(cells, "NSEW").cast(pa.float64()))
    return np.where(pc.ends_with(cells, negative), -degrees, degrees)


@dataclass
class _StormBlock:
    """One storm's header, at `row` among the lines, and counts of the lines under it."""

    header: re.Match[str]
    row: int
    promised_fixes: int
    fixes: int
    bad_lines: int = 0


class _StormBlocks:
    """The lines of some files, sorted into storm headers, fixes and bad lines.

    `fix_lines` are the lines that have the form of a fix, `headers` the matches of the headers that have any,
    and `header_of_fix` each fix's index into `headers`. A reader parses `fix_lines` into columns, gives those to
    `valid_fixes`, and gives the result to `label`. Python loops only over the headers and the bad lines;
    `tcsys.tracks.formats.lines` says why.
    """

    def __init__(self, sources: Sequence[SourceFile], header_pattern: str, fix_pattern: str) -> None:
        self._lines = Lines.from_sources(sources)
        self._blocks, self._is_fix = _find_blocks(self._lines, header_pattern, fix_pattern)
        self._is_header = np.zeros_like(self._is_fix)
        self._is_header[[block.row for block in self._blocks]] = True

        blocks_with_fixes = [block for block in self._blocks if block.fixes]
        fix_counts = [block.fixes for block in blocks_with_fixes]
        self.fix_lines = self._lines.select(self._is_fix)
        self.headers = [block.header for block in blocks_with_fixes]
        self.header_of_fix = np.repeat(np.arange(len(self.headers)), fix_counts)

    def integer_columns(self, count: int) -> list[Ints]:
        """The first `count` columns of `fix_lines`, split at spaces, with 0 where a line stops short."""
        # JMA marks a landfall with a # at the end of the line.
        cells = pc.ascii_split_whitespace(pc.ascii_rtrim(self.fix_lines.text, "# \t"))
        # All the lines' numbers, end to end, and then a 0 for the cells that are absent.
        numbers = np.append(parse_integers(cells.flatten()), 0)
        offsets = cells.offsets.to_numpy()
        line_starts = offsets[:-1]
        line_ends = offsets[1:]
        columns = []
        for column in range(count):
            index = line_starts + column
            columns.append(numbers[np.where(index < line_ends, index, -1)])
        return columns

    def valid_fixes(
        self,
        time: Times,
        lat: Floats,
        lon: Floats,
        pressure_hpa: Ints,
        wind_kt: Ints | Floats,
        stage: "pd.Series[str]",
    ) -> pd.DataFrame:
        """A table of the fixes that have a possible time and place, indexed by their row in `fix_lines`.

        This reports every bad line, and every header whose count of fixes is wrong.
        """
        impossible = is_impossible(time, lat, lon)
        is_bad = ~self._is_fix & ~self._is_header
        is_bad[self._is_fix] = impossible
        if is_bad.any():
            self._lines.select(~self._is_header).report_bad(is_bad[~self._is_header])
        self._check_counts()
        columns = {
            "file": self.fix_lines.file,
            "line": self.fix_lines.number,
            "time": time,
            "lat": lat,
            "lon": lon,
            "pressure_hpa": pressure_hpa,
            "wind_kt": wind_kt,
            "stage": stage,
        }
        fixes = pd.DataFrame(columns, copy=False)
        return fixes[~impossible] if impossible.any() else fixes

    def first_fixes(self, fixes: pd.DataFrame) -> Ints:
        """For each header, the row in `fix_lines` of its first fix among `fixes`."""
        rows = fixes.index.to_numpy()
        firsts = np.searchsorted(self.header_of_fix[rows], np.arange(len(self.headers)))
        # A header with no valid fix gives the table no row, so any fix will do for it.
        return rows.take(firsts, mode="clip")

    def label(self, fixes: pd.DataFrame, storms: list[str], seasons: list[int]) -> pd.DataFrame:
        """Add `storm`, `name` and `season` to `fixes`. `storms` and `seasons` have a value for each header."""
        names = ["" if header["name"].startswith("(nameless)") else header["name"] for header in self.headers]
        header_of_fix = self.header_of_fix[fixes.index.to_numpy()]
        return fixes.assign(
            storm=pd.array(storms, dtype="str").take(header_of_fix),
            name=pd.array(names, dtype="str").take(header_of_fix),
            season=np.array(seasons, int)[header_of_fix],
        )

    def _check_counts(self) -> None:
        """Warn of each header that miscounts its fixes, and refuse a file whose last storm lacks some."""
        file_of_block = self._lines.file[self._is_header]
        ends_file = np.diff(file_of_block, append=-1) != 0
        for block, is_last_in_file in zip(self._blocks, ends_file, strict=True):
            # A torn line may be what is left of two.
            too_few = block.fixes + 2 * block.bad_lines < block.promised_fixes
            too_many = block.fixes > block.promised_fixes
            if too_few or too_many:
                problem = f"the header promises {block.promised_fixes} fixes, and {block.fixes} follow"
                if too_few and is_last_in_file:
                    raise self._lines.error(block.row, f"{problem}; the file is cut short, so get it again")
                say(f"warning: {self._lines.error(block.row, problem)}")


def _find_blocks(lines: Lines, header_pattern: str, fix_pattern: str) -> tuple[list[_StormBlock], Bools]:
    """Each storm's block, and which lines are fixes under a good header."""
    starts_file = np.diff(lines.file, prepend=-1) != 0
    # A file's first line must be a header, or its fixes would join the last storm of the file before.
    is_fix = lines.match(fix_pattern + "$") & ~starts_file
    other_rows = np.flatnonzero(~is_fix)
    other_texts = lines.text.take(other_rows).to_pylist()
    fixes_below = np.diff(other_rows, append=len(is_fix)) - 1

    header_form = re.compile(header_pattern, re.ASCII)
    blocks = []
    block = None
    for row, text, fixes in zip(other_rows.tolist(), other_texts, fixes_below.tolist(), strict=True):
        if header := header_form.fullmatch(text):
            block = _StormBlock(header=header, row=row, promised_fixes=int(header["count"]), fixes=fixes)
            blocks.append(block)
        elif block and not starts_file[row] and _is_mistyped_fix(text, block, fixes):
            block.fixes += fixes
            block.bad_lines += 1
        else:
            # The line is a broken header, and the fixes under it must not join the storm before.
            block = None
            is_fix[row : row + 1 + fixes] = False
    return blocks, is_fix


def _is_mistyped_fix(text: str, block: _StormBlock, fixes_below: int) -> bool:
    """Whether a bad line lies within `block`: it is not like a header, and the block has room for what follows."""
    return not _START_OF_ANY_HEADER.match(text) and block.fixes + fixes_below <= block.promised_fixes
