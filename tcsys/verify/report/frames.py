"""Lay out cells in data frames, and make tables for reading of those."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from tcsys.verify.report.display import MISSING_NUMBER, Cell, DisplayTable, Heading, number_cell
from tcsys.verify.report.presentation import Presentation

# One row of a tidy table, by column name.
TidyRow = Mapping[Hashable, Any]


def display_table(
    shown: Presentation, cells: pd.DataFrame, *, name: str, title: str, caption: str
) -> DisplayTable:
    """Make a table from a frame of cells and texts, in which NaN is a missing number.

    The frame's index gives the first columns. Each column's label is a `Heading`, or the name of one with no group.
    If the first is `model`, the models' basis is shown by tags and a note.
    """
    labels = [*cells.index.names, *cells.columns]
    headings = [label if isinstance(label, Heading) else Heading(str(label)) for label in labels]
    values = cells.astype(object).map(lambda cell: MISSING_NUMBER if pd.isna(cell) else cell)
    row_labels = cells.index.to_frame().to_numpy()
    rows = [[*first, *rest] for first, rest in zip(row_labels, values.to_numpy(), strict=True)]
    table = DisplayTable(
        name=name,
        title=title,
        caption=caption,
        headings=headings,
        rows=rows,
        label_columns=cells.index.nlevels,
    )
    if cells.index.names[0] != "model":
        return table
    models = cells.index.get_level_values("model")
    basis_labels = shown.labels_of(model for model in models if model in shown.rules.models)
    return replace(
        table,
        rows=[[Cell(model, basis_labels.tagged(model)), *rest] for model, *rest in rows],
        note=basis_labels.note,
        row_basis=[shown.rules.basis.get(model, "") for model in models],
    )


def pivot_cells(
    tidy: pd.DataFrame, make_cell: Callable[[TidyRow], Cell], index: str, columns: str
) -> pd.DataFrame:
    """Make a cell of each row of a tidy table, and lay the cells out by two of its columns."""
    cells = pd.Series([make_cell(row) for row in tidy.to_dict("records")], tidy.index, dtype=object)
    return tidy[[index, columns]].assign(cell=cells).pivot(index=index, columns=columns, values="cell")


def number_cells(table: pd.DataFrame, headings: Mapping[str, str], decimals: int) -> pd.DataFrame:
    """Some columns of numbers as cells, under their headings."""
    cells = table[list(headings)].map(partial(number_cell, decimals=decimals))
    return cells.rename(columns=headings)
