"""Write a table of millions of rows as CSV: a study's forecasts, or their errors.

The bytes are those of `to_csv`, but each distinct value of a column is formatted only once, and Arrow joins the lines.
That is quicker for a long table and slower for a short one, as benchmarks/verification.py measures.
"""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tcsys.tracks.tables import to_csv

_ROWS_AT_ONCE = 500_000
# As many as `to_csv` writes.
_DECIMALS = 4
# Fills a second column, to show where each value ends, since a quoted value may hold a line break.
_END_MARK = "\x1e"


def long_csv(table: pd.DataFrame) -> bytes:
    columns = [_format_column(column) for _, column in table.items()]
    header = to_csv(table[:0]).encode()
    chunks = [header]
    for first in range(0, len(table), _ROWS_AT_ONCE):
        cells = [column[first : first + _ROWS_AT_ONCE].dictionary_decode() for column in columns]
        lines = pc.binary_join_element_wise(*cells, ",")
        chunks.append(_join_lines(lines))
        chunks.append(b"\n")
    return b"".join(chunks)


def _format_column(column: pd.Series) -> pa.DictionaryArray:
    """Each value's text in the CSV, held once for each distinct value."""
    # Digits that `to_csv` drops would make every number distinct.
    if pd.api.types.is_float_dtype(column):
        column = column.round(_DECIMALS)
    codes, distinct_values = pd.factorize(column, use_na_sentinel=False)
    csv = to_csv(pd.DataFrame({column.name: distinct_values, _END_MARK: _END_MARK}))
    _header, *texts, _after_last = csv.split(f",{_END_MARK}\n")
    return pa.DictionaryArray.from_arrays(codes, pa.array(texts, pa.string()))


def _join_lines(lines: pa.StringArray) -> pa.Buffer:
    """The lines with line breaks between them. No Python string is made for any."""
    as_one_list = pa.ListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(as_one_list, "\n")[0].as_buffer()
