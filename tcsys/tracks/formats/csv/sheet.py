"""The cells under a CSV file's header, as text, without the rows that hold no data."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NoReturn

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from tcsys.core.files import SourceFile
from tcsys.tracks.formats.csv.header import UNITS, CsvColumn, CsvHeader, simplify
from tcsys.tracks.formats.lines import CUT_SHORT, warn

# `refuse(is_bad, problem)` raises an error that gives the file, line and text of a column's first bad cell.
Refuse = Callable[["pd.Series[bool]", str], NoReturn]

_TOTAL_LABEL = r"(?i)(grand )?(total|sum|average|mean)s?\b"
# Rows of totals are looked for among this many last rows.
_TOTAL_ROWS_SEARCHED = 20
# An empty cell, or part of a line drawn across the table.
_EMPTY_OR_RULE = r"[-=:+_ ]*"
# What a row of units has in the latitude's column.
_DEGREES_LABEL = r"(?i)[(\[]?(°|deg)\D*"
_QUOTED_CHARACTERS = 60


class Sheet:
    """The wanted `columns` of a CSV file.

    `text` has their cells under our names, indexed by line number, and `units` has each one's unit.
    A line with too many cells is an error. With `skip_torn_lines`, as for an agency's file, the lines with too
    many or too few are left out instead, and listed in `torn_lines`.
    """

    def __init__(
        self,
        source: SourceFile,
        header: CsvHeader,
        columns: Mapping[str, CsvColumn],
        skip_torn_lines: bool = False,
    ) -> None:
        self.source = source
        self.header = header
        self.units = {name: column.unit for name, column in columns.items()}
        self.torn_lines: list[int] = []
        self._skip_torn_lines = skip_torn_lines
        for name, column in columns.items():
            if header.headings.count(header.headings[column.position]) > 1:
                raise source.error(header.line, f"there are two columns for {name!r}")

        # The first column is always read, since it marks comments and totals.
        positions = sorted({0, *(column.position for column in columns.values())})
        cells = self._read_cells(positions)
        self.text = pd.DataFrame({name: cells[column.position] for name, column in columns.items()})
        is_not_data = self._non_data_rows(cells[0], lat_heading=header.headings[columns["lat"].position])
        if is_not_data.any():
            self.text = self.text[~is_not_data]
        if self.text.empty:
            raise source.error(
                header.line, "there are no rows under the header; get the file again or remove it"
            )

    def refuse(self, column: str, is_bad: "pd.Series[bool]", problem: str) -> NoReturn:
        """Raise an error that quotes the column's first bad cell. `is_bad` is indexed by line number."""
        line = int(is_bad.index[is_bad][0])
        cell = self.text[column][line][:_QUOTED_CHARACTERS]
        raise self.source.error(line, f"{column} {cell!r} {problem}")

    def refuser(self, column: str) -> Refuse:
        """`refuse` for one column, to hand to a function that parses its cells."""
        return partial(self.refuse, column)

    def _read_cells(self, positions: list[int]) -> pd.DataFrame:
        """The trimmed cells of the columns at `positions`, labelled by position and indexed by line number."""
        lines_and_body = self.source.utf8.split(b"\n", self.header.line)
        body = b"".join(lines_and_body[self.header.line :])
        cells = self._read_rectangle(body, positions)
        if cells is None:
            cells = self._read_row_by_row(body, positions)
        may_have_spaces = not body.isascii() or any(mark in body for mark in (b" ", b"\t", b'"'))
        if may_have_spaces:
            cells = pd.DataFrame({position: column.str.strip() for position, column in cells.items()})
        return cells

    def _read_rectangle(self, body: bytes, positions: list[int]) -> pd.DataFrame | None:
        """The cells, if every line has as many as the header and none is quoted. Otherwise None.

        That is the usual case, and Arrow reads it many times faster than `csv` does (benchmarks/reading.py).
        """
        if b'"' in body or self.header.delimiter == " ":
            return None
        names = [str(position) for position in range(len(self.header.cells))]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(body),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self.header.delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.large_string()),
                    include_columns=[names[position] for position in positions],
                ),
            )
        except pa.ArrowInvalid:
            return None
        cells: pd.DataFrame = table.to_pandas().set_axis(positions, axis="columns")
        return cells.set_axis(cells.index + self.header.line + 1)

    def _read_row_by_row(self, body: bytes, positions: list[int]) -> pd.DataFrame:
        """The cells of any file, with short rows filled out. Unlike `pd.read_csv`, this knows each row's line."""
        width = len(self.header.cells)
        # The line after the last newline, which has text only if the file stops without one.
        unterminated_line = self.header.line + body.count(b"\n") + 1
        rows: dict[int, list[str]] = {}
        any_short_row = False
        for line, last_line, row in self._split_rows(body):
            is_short = len(row) < width
            is_long = any(cell.strip() for cell in row[width:]) and not row[0].startswith("#")
            if self._skip_torn_lines and (is_short or is_long):
                self.torn_lines.append(line)
                continue
            if is_long:
                raise self.source.error(line, f"{len(row)} cells under a header of {width}")
            # Some programs leave out a row's last empty cells, and a closing note has only a cell or two.
            is_only_short_row = is_short and len(row) > 2 and len(rows) > 0 and not any_short_row
            if is_only_short_row and last_line >= unterminated_line:
                raise self.source.error(line, CUT_SHORT)
            any_short_row |= is_short
            rows[line] = [row[position] if position < len(row) else "" for position in positions]
        return pd.DataFrame(list(rows.values()), index=list(rows), columns=positions, dtype="str")

    def _split_rows(self, body: bytes) -> Iterator[tuple[int, int, list[str]]]:
        """The first line, last line and cells of each row that is not empty. A quoted cell may span lines."""
        text = io.TextIOWrapper(io.BytesIO(body), encoding="utf-8")
        reader = csv.reader(text, delimiter=self.header.delimiter, skipinitialspace=True)
        line = self.header.line + 1
        try:
            for row in reader:
                last_line = self.header.line + reader.line_num
                if last_line > line and any(self._holds_whole_row(cell) for cell in row):
                    raise self.source.error(line, "a quotation mark is not closed")
                if row:
                    yield line, last_line, row
                line = last_line + 1
        except csv.Error as error:
            raise self.source.error(line, str(error)) from None

    def _holds_whole_row(self, cell: str) -> bool:
        return "\n" in cell and cell.count(self.header.delimiter) >= len(self.header.cells) - 1

    def _non_data_rows(self, first_cells: "pd.Series[str]", lat_heading: str) -> "pd.Series[bool]":
        """Which rows are comments, labels, notes or totals. Warns of those that might have been data."""
        lat = self.text["lat"]
        is_not_data = first_cells.str.startswith("#")
        self._warn_left_out(lat[is_not_data].str.match(r"-?\d"), "rows that start with #")

        # Only a row with no digit in its latitude can be a label or a note. Most rows are ruled out by a
        # comparison, which is quicker than a search: ":" is the character after "9".
        lat_starts_with_digit = lat.between("0", ":", inclusive="left")
        suspects = self.text[~is_not_data & ~lat_starts_with_digit]
        suspects = suspects[~suspects["lat"].str.contains(r"\d")]
        if len(suspects):
            is_not_data.loc[self._label_and_note_lines(suspects, lat_heading)] = True

        last_cells = first_cells.tail(_TOTAL_ROWS_SEARCHED)
        is_total = last_cells.str.match(_TOTAL_LABEL) & ~_has_date(self.text.loc[last_cells.index])
        self._warn_left_out(is_total, "rows of totals")
        is_not_data.loc[last_cells.index[is_total]] = True
        return is_not_data

    def _label_and_note_lines(self, rows: pd.DataFrame, lat_heading: str) -> list[int]:
        """The lines of those `rows` that are empty, rules, repeated headers, units or notes."""
        is_empty = rows.apply(lambda cells: cells.str.fullmatch(_EMPTY_OR_RULE)).all(axis="columns")
        empty_lines = rows.index[is_empty]
        rows = rows[~is_empty]
        is_header = rows["lat"].str.lower().str.replace("[^a-z0-9]", "", regex=True) == lat_heading
        is_units = ~is_header & rows["lat"].str.fullmatch(_DEGREES_LABEL)
        if is_units.any():
            self._take_units(rows[is_units].iloc[0])
        # A note has words, and neither a position nor a time.
        is_note = ~is_header & ~is_units & ~_has_date(rows) & ~rows["lon"].str.contains(r"\d")
        self._warn_left_out(is_note, "rows with no time or position")
        return [*empty_lines, *rows.index[is_header | is_units | is_note]]

    def _take_units(self, row_of_units: "pd.Series[str]") -> None:
        """Use a row of units for the columns whose heading gives none."""
        for column in self.units:
            unit = simplify(row_of_units[column])
            if not self.units[column] and unit in UNITS.get(column, ()):
                self.units[column] = unit

    def _warn_left_out(self, is_left_out: "pd.Series[bool]", description: str) -> None:
        if is_left_out.any():
            first_line = is_left_out.index[is_left_out][0]
            warn(self.source, first_line, f"left out {description} ({is_left_out.sum()} in all)")


def _has_date(rows: pd.DataFrame) -> "pd.Series[bool]":
    has_date = pd.Series(False, index=rows.index)
    for column in rows.columns.intersection(["time", "date", "init", "day"]):
        has_date |= rows[column].str.match(r"\W*\d")
    return has_date
