"""The lines of agencies' text files: parsing them a column at a time, and reporting those that are damaged.

The lines of many files are held as one Arrow array and parsed by Arrow's string functions. A loop over lines
would be plainer, but a-decks run to millions of lines, and a loop is slower even when it checks nothing
(benchmarks/reading.py). A reader of a small format needs none of this, and can simply loop.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.files import SourceFile
from tcsys.core.sphere import Bools, Ints
from tcsys.tracks.tables import TIME_TYPE

Times = NDArray[np.datetime64]

CUT_SHORT = "the file stops in the middle of this line; get it again"
# Stands for a wind or pressure that is not a number. It is impossible, so it is counted and left empty.
NOT_A_NUMBER = -(2**31)
_BAD_LINES_SHOWN = 10
_COMMENT_OR_EMPTY = r"#|[,\s]*$"
_SHORTEST_MONTH_DAYS = 28


@dataclass(frozen=True)
class Lines:
    """The trimmed lines of several files, without empty lines and comments.

    For each line, `text` has its text, `file` its index into `sources`, and `number` its place in that file from 1.
    """

    sources: Sequence[SourceFile]
    text: pa.Array
    file: Ints
    number: Ints

    @classmethod
    def from_sources(cls, sources: Sequence[SourceFile]) -> "Lines":
        contents = pa.array([source.utf8.rstrip() for source in sources], pa.string())
        lines_by_file = pc.split_pattern(contents, "\n")
        text = pc.ascii_trim_whitespace(lines_by_file.flatten())
        file_starts = lines_by_file.offsets.to_numpy().astype(np.int64)
        file = np.repeat(np.arange(len(sources)), np.diff(file_starts))
        number = np.arange(len(text)) - file_starts[file] + 1
        lines = cls(sources=sources, text=text, file=file, number=number)
        return lines.select(~lines.match(_COMMENT_OR_EMPTY))

    def match(self, pattern: str) -> Bools:
        """Which lines start with the regular expression `pattern`."""
        return np.asarray(pc.match_substring_regex(self.text, f"^(?:{pattern})"))

    def select(self, keep: Bools) -> "Lines":
        if keep.all():
            return self
        return replace(self, text=self.text.filter(keep), file=self.file[keep], number=self.number[keep])

    def error(self, row: int, problem: str) -> UserError:
        """An error that names the file and line of `text[row]`."""
        source = self.sources[int(self.file[row])]
        return source.error(self.number[row], problem)

    def report_bad(self, is_bad: Bools) -> None:
        """Call `report_bad_lines` for each file that has any."""
        for file in np.unique(self.file[is_bad]).tolist():
            in_file = self.file == file
            bad_lines = self.number[in_file & is_bad].tolist()
            report_bad_lines(self.sources[file], bad_lines, total=int(in_file.sum()))


def report_bad_lines(source: SourceFile, bad_lines: Sequence[int], total: int) -> None:
    """Warn that these of the file's `total` lines are left out. Refuse the file if it is cut short or mostly bad.

    `bad_lines` are line numbers, in order.
    """
    last_bad_has_no_newline = bad_lines[-1] > source.utf8.count(b"\n")
    if last_bad_has_no_newline:
        raise source.error(bad_lines[-1], CUT_SHORT)
    count = len(bad_lines)
    if 2 * count > total:
        raise source.error(bad_lines[0], f"torn or mistyped, as are most of the lines ({count} of {total})")
    problem = f"left out a torn or mistyped line ({count} in all)"
    if count > 1:
        next_lines = ", ".join(map(str, bad_lines[1:_BAD_LINES_SHOWN]))
        problem += f"; the next are at {next_lines}"
    warn(source, bad_lines[0], problem)


def warn(source: SourceFile, line: int, problem: str) -> None:
    """Print a warning that names the file and line, as `source.error` does for an error."""
    say(f"warning: {source.error(line, problem)}")


def is_impossible(times: ArrayLike, lat: ArrayLike, lon: ArrayLike) -> Bools:
    """Which fixes have no such date or place."""
    no_such_place = (np.abs(np.asarray(lat)) > 90) | (np.abs(np.asarray(lon)) > 360)
    return np.asarray(np.isnat(np.asarray(times)) | no_such_place)


def parse_integers(cells: pa.Array) -> Ints:
    """Cells as integers. An empty one gives 0, the agencies' sign for unknown, and other text `NOT_A_NUMBER`."""
    try:
        return np.asarray(cells.cast(pa.int64()))
    except pa.ArrowInvalid:
        # Any number of up to 18 digits fits in 64 bits.
        is_integer = pc.match_substring_regex(cells, r"^-?\d{1,18}$")
        substitutes = pc.if_else(pc.equal(cells, ""), "0", str(NOT_A_NUMBER))
        return np.asarray(pc.if_else(is_integer, cells, substitutes).cast(pa.int64()))


def parse_times(yyyymmddhh: Ints, minutes: Ints | int = 0) -> Times:
    """Times from numbers such as 2018091506, with NaT where there is no such time."""
    year = yyyymmddhh // 10**6
    month = yyyymmddhh // 10**4 % 100
    day = yyyymmddhh // 100 % 100
    hour = yyyymmddhh % 100
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    hours_into_month = 24 * (day - 1) + hour
    seconds_into_month = 3600 * hours_into_month + 60 * minutes
    times: Times = months.astype(TIME_TYPE) + seconds_into_month.astype("timedelta64[s]")

    is_invalid = (year < 1) | (month < 1) | (month > 12) | (hour > 23) | (minutes < 0) | (minutes > 59)
    # A day that its month lacks, such as 30 February, has run into another month. Few days can have.
    may_overflow = (day < 1) | (day > _SHORTEST_MONTH_DAYS)
    is_invalid[may_overflow] |= times[may_overflow].astype("datetime64[M]") != months[may_overflow]
    times[is_invalid] = np.datetime64("NaT", "s")
    return times
