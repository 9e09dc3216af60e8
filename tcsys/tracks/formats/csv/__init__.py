"""Track and forecast tables in CSV, as tcsys and spreadsheets write them.

`header` finds the headings and their units, and `sheet` the cells under them, as text. `numbers` and `times` parse
a column of those cells, and `table` puts the columns together. Cells are read as text first so that an error can
name the line and quote the cell. docs/data.md lists what is read and what is refused.
"""
