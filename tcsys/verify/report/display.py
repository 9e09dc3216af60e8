"""A table for people, and its Markdown, LaTeX and CSV. A user's words stay text in each."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

from tcsys.tracks.tables import to_csv
from tcsys.verify.report.latex import LETTER, LETTER_DEFINITION, latex_text
from tcsys.verify.significance import BEST, TIED

_MARKDOWN_MARKS, _LATEX_MARKS = {BEST: "**", TIED: "*"}, {BEST: r"\textbf", TIED: r"\textit"}
# A LaTeX table with more rows is split over pages.
_PAGE_ROWS = 44


@dataclass(frozen=True)
class Cell:
    """`value` goes to the CSV. `mark` is BEST, TIED or nothing."""

    value: float | str
    text: str
    mark: str = ""


def number(
    value: float, decimals: int = 1, mark: str = "", low: float = math.nan, high: float = math.nan
) -> Cell:
    """`low` and `high` are the ends of its interval, if it has one."""
    if pd.isna(value):
        return Cell(math.nan, "")
    interval = "" if pd.isna(low) else f" [{low:z.{decimals}f}, {high:z.{decimals}f}]"
    return Cell(value, f"{value:z.{decimals}f}{interval}", mark)


@dataclass(frozen=True)
class Table:
    """`header` gives each column's group, which may be "", and its name. `name` names the files."""

    name: str
    title: str
    caption: str
    header: Sequence[tuple[str, str]]
    rows: Sequence[Sequence[Cell | str]]

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(each, each) if isinstance(each, str) else each for each in row] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        return [
            any(not isinstance(cell.value, str) for cell in column)
            for column in zip(*self.cells, strict=True)
        ]

    @property
    def spans(self) -> list[tuple[str, int]]:
        """The header's upper row, if it has one."""
        spans = [(group, len(list(each))) for group, each in groupby(group for group, _ in self.header)]
        return spans if any(group for group, _ in spans) else []

    @property
    def _names(self) -> list[str]:
        return [" ".join(filter(None, pair)) for pair in self.header]

    def csv(self) -> str:
        """The header is written as a row of its own, since it may hold models' names."""
        values = pd.DataFrame([[math.nan if c.value == "" else c.value for c in row] for row in self.cells])
        head, body = (to_csv(part).partition("\n")[2] for part in (pd.DataFrame([self._names]), values))
        return head + body

    def markdown(self) -> str:
        rows = [list(map(markdown_text, self._names))]
        rows += [
            [(mark := _MARKDOWN_MARKS.get(cell.mark, "")) + markdown_text(cell.text) + mark for cell in row]
            for row in self.cells
        ]
        widths = [max(4, *map(len, column)) for column in zip(*rows, strict=True)]
        sides = list(zip(widths, self.numeric, strict=True))
        rows.insert(1, ["-" * (width - right) + ":" * right for width, right in sides])
        padded = (
            (
                text.rjust(width) if right else text.ljust(width)
                for text, (width, right) in zip(row, sides, strict=True)
            )
            for row in rows
        )
        return "\n".join([markdown_text(self.caption), "", *(f"| {' | '.join(row)} |" for row in padded), ""])

    def latex(self) -> str:
        """For `\\input`. It needs the booktabs, graphicx and longtable packages."""
        head = [
            " & ".join(rf"\multicolumn{{{n}}}{{c}}{{{latex_text(group)}}}" for group, n in self.spans)
            + r" \\"
        ]
        head = head if self.spans else []
        head = [
            r"\toprule",
            *head,
            " & ".join(latex_text(name) for _, name in self.header) + r" \\",
            r"\midrule",
        ]
        body = [" & ".join(map(_latex_cell, row)) + r" \\" for row in self.cells] + [r"\bottomrule"]
        columns = "".join("r" if right else "l" for right in self.numeric)
        # Only the title goes to a list of tables, where the caption's letters may not be defined yet.
        caption = rf"\caption[{latex_text(self.title)}]{{{latex_text(f'{self.title}. {self.caption}')}}}"
        caption += rf"\label{{tab:{self.name}}}"
        if len(self.rows) > _PAGE_ROWS:
            lines = [
                rf"{{\footnotesize\begin{{longtable}}{{{columns}}}",
                caption + r" \\",
                *head,
                r"\endfirsthead",
            ]
            lines += [*head, r"\endhead", *body, r"\end{longtable}}"]
        else:
            shrink = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
            lines = [
                r"\begin{table}",
                r"\centering\small",
                caption,
                shrink,
                rf"\begin{{tabular}}{{{columns}}}",
            ]
            lines += [*head, *body, r"\end{tabular}}", r"\end{table}"]
        if any(LETTER in line for line in lines):
            lines.insert(0, LETTER_DEFINITION)
        return "\n".join([r"% Needs \usepackage{booktabs,graphicx,longtable}", *lines, ""])


def markdown_text(text: str) -> str:
    """Keep a user's words from being read as Markdown or HTML. Brackets alone make no link, so they stay."""
    return re.sub(r"([\\`*<>|&$~]|(?<=\])[(:]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))


def _latex_cell(cell: Cell) -> str:
    text = latex_text(cell.text) if isinstance(cell.value, str) else latex_text(cell.text).replace("-", "$-$")
    return f"{_LATEX_MARKS[cell.mark]}{{{text}}}" if cell.mark else text
