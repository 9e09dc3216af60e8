"""A table for reading, and its CSV and Markdown. A user's words stay text in each.

Pandas pivots these tables and writes their CSV. It does not write the Markdown, since `to_markdown` needs another
package and leaves a user's `|` and `<` unescaped.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import pandas as pd

from tcsys.tracks.tables import to_csv
from tcsys.verify.significance import BEST, TIED

_MARKDOWN_EMPHASIS = {BEST: "**", TIED: "*"}
_MIN_MARKDOWN_WIDTH = 4
# Markdown's and HTML's marks; what would make a link of square brackets; and an underscore at a word's edge.
_MARKDOWN_SPECIAL = re.compile(r"([\\`*<>|&$~]|(?<=\])[(:]|(?<!\w)_|_(?!\w))")


@dataclass(frozen=True)
class Cell:
    """`value` goes to the CSV, and `text` to every other form. `mark` is BEST, TIED or nothing."""

    value: float | str
    text: str
    mark: str = ""

    @property
    def is_number(self) -> bool:
        return not isinstance(self.value, str)


MISSING_NUMBER = Cell(math.nan, "")


def number_cell(
    value: float, decimals: int = 1, mark: str = "", low: float = math.nan, high: float = math.nan
) -> Cell:
    """`low` and `high` are the ends of the value's interval, if it has one."""
    if pd.isna(value):
        return MISSING_NUMBER
    style = f"z.{decimals}f"
    text = format(value, style)
    if not pd.isna(low):
        text += f" [{format(low, style)}, {format(high, style)}]"
    return Cell(value, text, mark)


class Heading(NamedTuple):
    """A column's heading. Neighbouring columns of one `group` share an upper heading."""

    name: str
    group: str = ""


@dataclass(frozen=True)
class DisplayTable:
    """`name` is the stem of the table's files. Plain text in `rows` stands for a cell of that text.

    `note` goes under the table, and gives the models' basis. A CSV has no note, so it has `row_basis` as a column.
    """

    name: str
    title: str
    caption: str
    headings: Sequence[Heading]
    rows: Sequence[Sequence[Cell | str]]
    note: str = ""
    row_basis: Sequence[str] = ()

    @property
    def cells(self) -> list[list[Cell]]:
        return [list(map(_as_cell, row)) for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers, and so is aligned right."""
        columns = zip(*self.cells, strict=True)
        return [any(cell.is_number for cell in column) for column in columns]

    @property
    def group_spans(self) -> list[tuple[str, int]]:
        """Each upper heading with its number of columns, or nothing if no column has a group."""
        groups = [heading.group for heading in self.headings]
        if not any(groups):
            return []
        return [(group, len(list(columns))) for group, columns in groupby(groups)]

    @property
    def _one_line_headings(self) -> list[str]:
        return [" ".join(filter(None, (heading.group, heading.name))) for heading in self.headings]

    def csv(self) -> str:
        # The headings may hold models' names, so they go through `to_csv` as values, which it keeps from being
        # read as formulas.
        values = [list(map(_csv_value, row)) for row in self.cells]
        headings = self._one_line_headings
        if any(self.row_basis):
            headings.append("basis")
            values = [[*row, basis] for row, basis in zip(values, self.row_basis, strict=True)]
        return _csv_lines([headings]) + _csv_lines(values)

    def markdown(self) -> str:
        """The caption and the table, with its columns lined up."""
        headings = list(map(escape_markdown, self._one_line_headings))
        body = [list(map(_markdown_cell, row)) for row in self.cells]
        columns = []
        for is_numeric, heading, *texts in zip(self.numeric, headings, *body, strict=True):
            width = max(_MIN_MARKDOWN_WIDTH, len(heading), *map(len, texts))
            rule = ":".rjust(width, "-") if is_numeric else "-" * width
            align = str.rjust if is_numeric else str.ljust
            columns.append([align(text, width) for text in (heading, rule, *texts)])
        lines = ["| " + " | ".join(row) + " |" for row in zip(*columns, strict=True)]
        if self.note:
            lines += ["", escape_markdown(self.note)]
        return "\n".join([escape_markdown(self.caption), "", *lines, ""])


def escape_markdown(text: str) -> str:
    """Keep a user's words from being read as Markdown or HTML. Brackets alone make no link, so they stay."""
    one_line = " ".join(text.split())
    return _MARKDOWN_SPECIAL.sub(r"\\\1", one_line)


def _as_cell(content: Cell | str) -> Cell:
    return Cell(content, content) if isinstance(content, str) else content


def _csv_value(cell: Cell) -> float | str:
    return math.nan if cell.value == "" else cell.value


def _csv_lines(rows: Sequence[Sequence[float | str]]) -> str:
    """The rows as CSV, with no header."""
    _header, _, lines = to_csv(pd.DataFrame(rows)).partition("\n")
    return lines


def _markdown_cell(cell: Cell) -> str:
    emphasis = _MARKDOWN_EMPHASIS.get(cell.mark, "")
    return emphasis + escape_markdown(cell.text) + emphasis
