"""The lines of many text files as one array, so that a format is parsed a column at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tcsys.core.errors import UserError
from tcsys.core.files import Source
from tcsys.tracks.formats.damage import GARBAGE, report_bad_lines
from tcsys.tracks.tables import TIME_TYPE

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Lines:
    """Trimmed lines, without the empty ones and comments. `file` indexes `sources`, and `number` counts from 1."""

    sources: Sequence[Source]
    text: pa.Array
    file: Integers
    number: Integers

    @classmethod
    def of(cls, sources: Sequence[Source]) -> "Lines":
        files = pc.split_pattern(pa.array([source.utf8.rstrip() for source in sources], pa.string()), "\n")
        text, starts = pc.ascii_trim_whitespace(files.flatten()), files.offsets.to_numpy().astype(np.int64)
        file = np.repeat(np.arange(len(sources)), np.diff(starts))
        lines = cls(sources, text, file, np.arange(len(text)) - starts[file] + 1)
        return lines.where(~lines.match(r"(#|[,\s]*$)"))

    def match(self, pattern: str) -> NDArray[np.bool_]:
        """Which lines start with `pattern`."""
        return np.asarray(pc.match_substring_regex(self.text, f"^(?:{pattern})"))

    def where(self, kept: NDArray[np.bool_]) -> "Lines":
        if kept.all():
            return self
        return replace(self, text=self.text.filter(kept), file=self.file[kept], number=self.number[kept])

    def error(self, row: int | np.integer[Any], problem: str) -> UserError:
        return self.sources[int(self.file[row])].error(self.number[row], problem)

    def report(self, bad: NDArray[np.bool_]) -> None:
        """Say which lines of each file are left out as `bad`, or refuse the file."""
        for file in np.unique(self.file[bad]):
            own = self.file == file
            report_bad_lines(self.sources[file], self.number[own & bad].tolist(), int(own.sum()))


def whole_numbers(cells: pa.Array) -> Integers:
    """An empty cell is 0, the agencies' own sign for unknown, and any other that is no number is `GARBAGE`."""
    try:
        return np.asarray(cells.cast(pa.int64()))
    except pa.ArrowInvalid:
        instead = pc.if_else(pc.equal(cells, ""), "0", str(GARBAGE))
        cells = pc.if_else(pc.match_substring_regex(cells, r"^-?\d{1,18}$"), cells, instead)
        return np.asarray(cells.cast(pa.int64()))


def stamp_times(stamps: Integers, minutes: Integers | int = 0) -> NDArray[np.datetime64]:
    """Times from numbers such as 2018091506, with NaT where there is no such time."""
    year, month, day, hour = stamps // 10**6, stamps // 10**4 % 100, stamps // 100 % 100, stamps % 100
    start = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    times: NDArray[np.datetime64] = start.astype(TIME_TYPE) + 60 * (60 * (24 * (day - 1) + hour) + minutes)
    # Only the first and last days of a month can fall outside it.
    edge = (day < 1) | (day > 28)
    times[edge] = np.where(
        times[edge].astype("datetime64[M]") == start[edge], times[edge], np.datetime64("NaT")
    )
    no_such_clock = (hour > 23) | (minutes < 0) | (minutes > 59)
    times[(year < 1) | (month < 1) | (month > 12) | no_such_clock] = np.datetime64("NaT")
    return times
