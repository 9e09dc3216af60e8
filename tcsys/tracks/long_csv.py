"""Write a table of millions of rows as CSV: forecasts, or their errors. `to_csv` chooses when to.

Each distinct value of a column is formatted only once, and Arrow joins the lines.
That is quicker for a long table and slower for a short one, as benchmarks/verification.py measures.
"""

from collections.abc import Callable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_ROWS_AT_ONCE = 500_000
# Fills a second column, to show where each value ends, since a quoted value may hold a line break.
_END_MARK = "\x1e"


def long_csv(table: pd.DataFrame, write: Callable[[pd.DataFrame], str]) -> str:
    """The text that `write` gives of the table."""
    columns = [_format_column(column, write) for _, column in table.items()]
    header = write(table[:0])
    chunks = [header]
    for first in range(0, len(table), _ROWS_AT_ONCE):
        cells = [column[first : first + _ROWS_AT_ONCE].dictionary_decode() for column in columns]
        lines = pc.binary_join_element_wise(*cells, ",")
        chunks.append(_join_lines(lines))
        chunks.append("\n")
    return "".join(chunks)


def _format_column(column: pd.Series, write: Callable[[pd.DataFrame], str]) -> pa.DictionaryArray:
    """Each value's text in the CSV, held once for each distinct value."""
    codes, distinct_values = pd.factorize(column, use_na_sentinel=False)
    csv = write(pd.DataFrame({column.name: distinct_values, _END_MARK: _END_MARK}))
    _header, *texts, _after_last = csv.split(f",{_END_MARK}\n")
    return pa.DictionaryArray.from_arrays(codes, pa.array(texts, pa.string()))


def _join_lines(lines: pa.StringArray) -> str:
    """The lines with line breaks between them. No Python string is made for any."""
    as_one_list = pa.ListArray.from_arrays([0, len(lines)], lines)
    return str(pc.binary_join(as_one_list, "\n")[0].as_py())
