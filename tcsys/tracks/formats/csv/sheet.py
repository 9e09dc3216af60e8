"""The cells under a CSV file's header, as text, without the rows that hold no data."""

import csv
import io
from collections.abc import Mapping
from functools import partial
from typing import NoReturn

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from tcsys.core.console import say
from tcsys.core.files import Source
from tcsys.tracks.formats.csv.cells import Refuse
from tcsys.tracks.formats.csv.header import UNITS, Column, Header, plain
from tcsys.tracks.formats.damage import CUT_SHORT

_TOTAL = r"(?i)(grand )?(total|sum|average|mean)s?\b"


class Sheet:
    """`text` has the wanted `columns`, indexed by line number, and `units` has each one's unit.

    In a file `from_agency`, the lines that have too many cells or too few are left out and listed in `torn`.
    """

    def __init__(
        self, source: Source, header: Header, columns: Mapping[str, Column], from_agency: bool = False
    ) -> None:
        self.source, self.header = source, header
        self.torn: list[int] = []
        self._from_agency = from_agency
        for column, (position, _) in columns.items():
            if header.headings.count(header.headings[position]) > 1:
                raise source.error(header.line, f"there are two columns for {column!r}")
        body = b"".join(source.utf8.split(b"\n", header.line)[header.line :])
        grid = self._grid(body, sorted({0, *(column.position for column in columns.values())}))
        if not body.isascii() or any(space in body for space in (b" ", b"\t", b'"')):
            grid = pd.DataFrame({position: cells.str.strip() for position, cells in grid.items()})
        self.units = {column: unit for column, (_, unit) in columns.items()}
        self.text = pd.DataFrame({column: grid[position] for column, (position, _) in columns.items()})
        comment = grid[0].str.startswith("#")
        self._leave_out(self.text["lat"][comment].str.match(r"-?\d"), "rows that start with #")
        # Only a row without a number for its latitude can be something other than data.
        doubtful = self.text[~comment & ~self.text["lat"].between("0", ":", inclusive="left")]
        doubtful = doubtful[~doubtful["lat"].str.contains(r"\d")]
        if len(doubtful):
            comment.loc[self._furniture(doubtful, header.headings[columns["lat"].position])] = True
        last = grid[0].tail(20)
        totals = last.str.match(_TOTAL) & ~self._dated(self.text.loc[last.index])
        self._leave_out(totals, "rows of totals")
        comment.loc[last.index[totals]] = True
        if comment.any():
            self.text = self.text[~comment]
        if self.text.empty:
            raise source.error(
                header.line, "there are no rows under the header; get the file again or remove it"
            )

    def _grid(self, body: bytes, positions: list[int]) -> pd.DataFrame:
        """Arrow reads a plain rectangle of cells many times faster; `csv` reads, or explains, all else."""
        names = [str(position) for position in range(len(self.header.cells))]
        if b'"' in body or self.header.delimiter == " ":
            return self._irregular_grid(body, positions)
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
            return self._irregular_grid(body, positions)
        grid: pd.DataFrame = table.to_pandas().set_axis(positions, axis=1)
        return grid.set_axis(grid.index + self.header.line + 1)

    def _irregular_grid(self, body: bytes, positions: list[int]) -> pd.DataFrame:
        delimiter, width = self.header.delimiter, len(self.header.cells)
        text = io.TextIOWrapper(io.BytesIO(body), encoding="utf-8")
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        rows: dict[int, list[str]] = {}
        line, short = self.header.line + 1, False
        try:
            for row in reader:
                after = self.header.line + reader.line_num + 1
                if after > line + 1 and any(
                    "\n" in cell and cell.count(delimiter) >= width - 1 for cell in row
                ):
                    raise self.source.error(line, "a quotation mark is not closed")
                too_long = any(map(str.strip, row[width:])) and not row[0].startswith("#")
                if self._from_agency and (too_long or 0 < len(row) < width):
                    self.torn.append(line)
                elif too_long:
                    raise self.source.error(line, f"{len(row)} cells under a header of {width}")
                elif row:
                    cut = len(rows) > 0 and not short and 2 < len(row) < width and not body.endswith(b"\n")
                    if cut and after > self.header.line + body.count(b"\n") + 1:
                        raise self.source.error(line, CUT_SHORT)
                    short |= len(row) < width
                    row += [""] * (width - len(row))
                    rows[line] = [row[position] for position in positions]
                line = after
        except csv.Error as error:
            raise self.source.error(line, str(error)) from None
        return pd.DataFrame(list(rows.values()), index=list(rows), columns=positions, dtype="str")

    def _furniture(self, rows: pd.DataFrame, lat_heading: str) -> list[int]:
        """Empty rows, repeated headers, rules, a row of units, and notes."""
        empty = rows.apply(lambda cells: cells.str.fullmatch(r"[-=:+_ ]*")).all(axis=1)
        rows = rows[~empty]
        spare = rows["lat"].str.lower().str.replace("[^a-z0-9]", "", regex=True).isin([lat_heading])
        labelled = rows[~spare & rows["lat"].str.fullmatch(r"(?i)[(\[]?(°|deg)\D*")]
        for column in UNITS.keys() & self.units.keys() if len(labelled) else ():
            unit = plain(labelled[column].iloc[0])
            self.units[column] = self.units[column] or (unit if unit in UNITS[column] else "")
        spare |= rows.index.isin(labelled.index)
        # A note has words, and neither a position nor a time.
        notes = ~spare & ~self._dated(rows) & ~rows["lon"].str.contains(r"\d")
        self._leave_out(notes, "rows with no time or position")
        return [*empty.index[empty], *rows.index[spare | notes]]

    def _dated(self, rows: pd.DataFrame) -> "pd.Series[bool]":
        dated = pd.Series(False, rows.index)
        for column in rows.columns.intersection(["time", "date", "init", "day"]):
            dated |= rows[column].str.match(r"\W*\d")
        return dated

    def _leave_out(self, rows: "pd.Series[bool]", what: str) -> None:
        if rows.any():
            say(
                f"warning: {self.source.error(rows.index[rows][0], f'left out {what} ({rows.sum()} in all)')}"
            )

    def refusal(self, column: str) -> Refuse:
        return partial(self._refuse, column)

    def _refuse(self, column: str, bad: "pd.Series[bool]", problem: str) -> NoReturn:
        line = int(bad.index[bad][0])
        raise self.source.error(line, f"{column} {self.text[column][line][:60]!r} {problem}")
