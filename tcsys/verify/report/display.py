"""A table for reading, and its CSV and Markdown. A user's words stay text in each.

Pandas pivots these tables and writes their CSV. It does not write the Markdown, since `to_markdown` needs another
package and leaves a user's `|` and `<` unescaped.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, groupby
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from tcsys.tracks.tables import to_csv
from tcsys.verify.significance import BEST, TIED

_MARKDOWN_EMPHASIS = {BEST: "**", TIED: "*"}
_MIN_MARKDOWN_WIDTH = 4
_CSV_DECIMALS = 4
# On paper, longer text is wrapped, and so is a heading that is wider than both its column and this.
_MAX_TEXT_LETTERS = 28
_MAX_HEADING_LETTERS = 14
# The space between two columns.
GAP_LETTERS = 2
# The space before a number's interval or count.
_BEFORE_DETAIL = re.compile(r" (?=\[|n=)")
# Markdown's and HTML's marks; what would make a link of square brackets; and an underscore at a word's edge.
_MARKDOWN_SPECIAL = re.compile(r"([\\`*<>|&$~]|(?<=\])[(:]|(?<!\w)_|_(?!\w))")


@dataclass(frozen=True)
class Cell:
    """`value` goes to the CSV, and `text` to every other form. `mark` is BEST, TIED or nothing.

    `details` are what `text` and `mark` say beside the value, such as its interval. Each has a column in the CSV.
    """

    value: float | str
    text: str
    mark: str = ""
    details: Mapping[str, float | str] = field(default_factory=dict)

    @property
    def stacked_lines(self) -> list[str]:
        """A number's text, with its interval and its count each on a line of its own."""
        return _BEFORE_DETAIL.split(self.text)

    def with_detail(self, name: str, value: float | str, text: str) -> Cell:
        """The cell with one more detail, and with the `text` that shows it."""
        return replace(self, text=text, details={**self.details, name: value})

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
    details: dict[str, float | str] = {}
    if not pd.isna(low):
        text += f" [{format(low, style)}, {format(high, style)}]"
        details = {"low": low, "high": high}
    if mark:
        details["mark"] = mark
    is_count = decimals == 0 and value == int(value)
    return Cell(int(value) if is_count else value, text, mark, details)


class Heading(NamedTuple):
    """A column's heading. Neighbouring columns of one `group` share an upper heading."""

    name: str
    group: str = ""


@dataclass(frozen=True)
class DisplayTable:
    """`name` is the stem of the table's files. Plain text in `rows` stands for a cell of that text.

    `note` goes under the table, and gives the models' basis. A CSV has no note, so it has `row_basis` as a column.
    The first `label_columns` say what a row is of, and are repeated in each part of a table that is split.
    A `stacked` table saves width by setting each number's interval and count below it.
    """

    name: str
    title: str
    caption: str
    headings: Sequence[Heading]
    rows: Sequence[Sequence[Cell | str]]
    note: str = ""
    row_basis: Sequence[str] = ()
    label_columns: int = 1
    stacked: bool = False

    @cached_property
    def cells(self) -> list[list[Cell]]:
        return [list(map(_as_cell, row)) for row in self.rows]

    @cached_property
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

    @cached_property
    def widths(self) -> list[int]:
        """The letters that each column takes on paper, with its gap."""
        widths = []
        for heading, is_numeric, *cells in zip(self.headings, self.numeric, *self.cells, strict=True):
            texts = [cell.text for cell in cells]
            if self.stacked and is_numeric:
                texts = [line for cell in cells for line in cell.stacked_lines]
            longest = max(map(len, texts))
            body = longest if is_numeric else min(longest, _MAX_TEXT_LETTERS)
            widths.append(max(body, min(len(heading.name), _MAX_HEADING_LETTERS)) + GAP_LETTERS)
        return widths

    def narrowed(self, letters: int) -> DisplayTable:
        """The table, stacked if it is wider than this."""
        return replace(self, stacked=True) if sum(self.widths) > letters else self

    def split(self, letters: int) -> list[DisplayTable]:
        """The table in parts that are each no wider than this. It is stacked if that makes them fewer."""
        return min(self._split_columns(letters), self.narrowed(letters)._split_columns(letters), key=len)

    def _split_columns(self, letters: int) -> list[DisplayTable]:
        """A group's columns stay together if they can."""
        labels = list(range(self.label_columns))
        room = letters - sum(self.widths[: self.label_columns])
        others = range(self.label_columns, len(self.headings))
        parts: list[list[int]] = [[]]
        for _, group in groupby(others, lambda column: self.headings[column].group):
            for columns in self._even_runs(list(group), room):
                if parts[-1] and self._width(parts[-1] + columns) > room:
                    parts.append([])
                parts[-1] += columns
        return [self._of_columns(labels + columns) for columns in parts]

    def _even_runs(self, columns: list[int], room: int) -> list[list[int]]:
        """The fewest runs of about equal length that each fit, or else single columns."""
        for count in range(1, len(columns) + 1):
            runs = [run.tolist() for run in np.array_split(columns, count)]
            if max(map(self._width, runs)) <= room:
                break
        return runs

    def _width(self, columns: list[int]) -> int:
        return sum(self.widths[column] for column in columns)

    def _of_columns(self, columns: list[int]) -> DisplayTable:
        rows = [[row[column] for column in columns] for row in self.cells]
        return replace(self, headings=[self.headings[column] for column in columns], rows=rows)

    def csv(self) -> str:
        """The values, and after them the cells' details, such as "72 h low", and the basis."""
        columns = list(zip(self._one_line_headings, zip(*self.cells, strict=True), strict=True))
        named_values = [(heading, [cell.value for cell in cells]) for heading, cells in columns]
        for heading, cells in columns:
            for name in dict.fromkeys(chain.from_iterable(cell.details for cell in cells)):
                named_values.append(
                    (f"{heading} {name}", [cell.details.get(name, math.nan) for cell in cells])
                )
        if any(self.row_basis):
            named_values.append(("basis", list(self.row_basis)))
        # The headings may hold models' names, so they go through `to_csv` as values, which it keeps from being
        # read as formulas.
        header = pd.DataFrame([[heading for heading, _ in named_values]])
        body = pd.DataFrame(dict(enumerate(_csv_column(values) for _, values in named_values)))
        return _csv_lines(header) + _csv_lines(body)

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


def _csv_column(values: Sequence[float | str]) -> pd.Series:
    """Text, or else numbers. They are held as objects, so that a count among them is written as a whole number."""
    if any(isinstance(value, str) for value in values):
        return pd.Series(values, dtype="str")
    return pd.Series([round(cast(float, value), _CSV_DECIMALS) for value in values], dtype=object)


def _csv_lines(table: pd.DataFrame) -> str:
    """The rows as CSV, with no header."""
    _header, _, lines = to_csv(table).partition("\n")
    return lines


def _markdown_cell(cell: Cell) -> str:
    emphasis = _MARKDOWN_EMPHASIS.get(cell.mark, "")
    return emphasis + escape_markdown(cell.text) + emphasis
