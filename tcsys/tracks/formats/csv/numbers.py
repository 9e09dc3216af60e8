"""Parse a CSV column of numbers or coordinates, as people and spreadsheets write them.

Each parser takes the column's cells as text, indexed by line number, and gives NaN for a missing value.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tcsys.tracks.formats.csv.header import UNITS, simplify
from tcsys.tracks.formats.csv.sheet import Refuse

# What stands for a missing value, in capitals.
MISSING_MARKS = [
    "",
    "-",
    "--",
    "\N{EN DASH}",
    "\N{EM DASH}",
    ".",
    "?",
    "NA",
    "N/A",
    "#N/A",
    "<NA>",
    "NAN",
    "NULL",
    "NONE",
]
# 50 KT, or 18.5 M S-1.
_NUMBER_AND_UNIT = r"(?s)^(?P<number>.*?)\s*(?P<unit>[A-Z][A-Z/ ]*(?:-1)?)?$"
# 14°30' or 14°30'15", with either apostrophes or primes.
_DEGREES_MINUTES_SECONDS = (
    r"^(?P<minus>-?)(?P<degrees>\d+)\s*°\s*(?P<minutes>\d+(?:[.,]\d+)?)\s*['\u2032]"
    r"(?:\s*(?P<seconds>\d+(?:[.,]\d+)?)\s*(?:\"|''|\u2032\u2032))?$"
)
# The start of a season that spans two years, such as 2018-19 or 2018/2019.
_FIRST_OF_TWO_YEARS = "([0-9]{4})[-/\N{EN DASH}]"
# A pressure in pascals: its thousands, perhaps a mark, and the rest.
PASCALS = r"([89]\d|10\d)[,.' ]?(\d{3}(?:[.,]\d+)?)"
# A mark for an unknown value that would pass for pascals.
_UNKNOWN_PRESSURE = 99_999


def parse_quantities(
    cells: "pd.Series[str]", unit: str, factors: Mapping[str, float], refuse: Refuse
) -> "pd.Series[float] | None":
    """The numbers, each times the factor of its unit. Returns None if any has no unit and needs one.

    `unit` is the column's, and a cell may name another for itself, as in "50 kt".
    """
    column_factor = factors.get(unit, np.nan)
    values = _parse_plain_numbers(cells)
    if values is not None:
        quantities = values * column_factor
    else:
        parts = normalise_cells(cells).str.extract(_NUMBER_AND_UNIT)
        cell_units = parts["unit"].dropna().map(simplify)
        is_unknown_unit = ~cell_units.isin(factors) | (cell_units == "")
        if is_unknown_unit.any():
            refuse(is_unknown_unit, "is not a number")
        values = _parse_decimals(parts["number"], refuse)
        cell_factors = cell_units.map(factors).astype(float).reindex(cells.index)
        quantities = values * cell_factors.fillna(column_factor)
    lacks_unit = quantities.count() < values.count()
    return None if lacks_unit else quantities


def parse_pressures(cells: "pd.Series[str]", unit: str, refuse: Refuse) -> "pd.Series[float]":
    """Pressures in hPa. A column with no unit is in pascals if its values can only be those."""
    factors = UNITS["pressure_hpa"]
    values = _parse_plain_numbers(cells)
    if values is None and unit in ("", "pa"):
        cells = cells.str.replace(f"^{PASCALS}$", r"\1\2", regex=True)
    # A value such as 1.004 is 1004 with a thousands mark.
    if values is None or values.between(1, 2).any():
        values = parse_quantities(remove_thousands_marks(cells), unit, factors, refuse)
        assert values is not None, "a pressure needs no unit"
    else:
        values = values * factors[unit]
    like_pascals = values.between(80_000, 110_000) & (values != _UNKNOWN_PRESSURE)
    if not like_pascals.any():
        return values
    if unit or values.between(800, 1100).any():
        refuse(like_pascals, "looks like pascals; give hectopascals")
    return values / 100


def parse_seasons(cells: "pd.Series[str]", refuse: Refuse) -> "pd.Series[float]":
    """Seasons as years. A southern season such as 2018-19 is known by its second year."""
    years = _parse_plain_numbers(cells)
    # A value such as 2.018 is 2018 with a thousands mark.
    if years is None or (years < 10).any():
        text = normalise_cells(remove_thousands_marks(cells))
        spans_two_years = text.str.match(_FIRST_OF_TWO_YEARS)
        first_years = text.str.replace("^" + _FIRST_OF_TWO_YEARS + "[0-9]{2,4}$", r"\1", regex=True)
        years = _parse_decimals(first_years, refuse) + spans_two_years.astype(int)
    is_year = years.between(1000, 9999) & (years % 1 == 0)
    is_bad = years.notna() & ~is_year
    if is_bad.any():
        refuse(is_bad, "is not a year")
    return years


def parse_degrees(
    cells: "pd.Series[str]", hemispheres: str, column_sign: float, refuse: Refuse
) -> "pd.Series[float]":
    """Degrees north or east, from cells such as -14.5, 14.5S, S14.5 or 14°30'S.

    `hemispheres` is "NS" or "EW". `column_sign` is -1 if the heading puts a cell with no letter south or west.
    """
    if column_sign > 0:
        values = _parse_plain_numbers(cells)
        if values is not None:
            return values
    # Move a leading letter to the end, read it there, and then remove it with any degree sign before it.
    text = normalise_cells(cells).str.replace(rf"^([{hemispheres}])\s*(\d.*)$", r"\2\1", regex=True)
    cell_signs = text.str[-1:].map({hemispheres[0]: 1, hemispheres[1]: -1}).astype(float)
    text = text.str.replace(f"([0-9'\"\N{PRIME}]) *°? *[{hemispheres}]?$", r"\1", regex=True)

    values = _parse_angles(text, refuse)
    has_hemisphere = cell_signs.notna() | (column_sign < 0)
    has_two_signs = has_hemisphere & (values < 0)
    if has_two_signs.any():
        refuse(has_two_signs, "has a minus sign, and a hemisphere beside it or in its heading")
    return values * cell_signs.fillna(column_sign)


def remove_thousands_marks(cells: "pd.Series[str]", marks: str = ",.") -> "pd.Series[str]":
    """Turn 1,004 into 1004, where the mark is one of `marks`, an apostrophe or a space.

    No year or central pressure is under 10, so for those neither a comma nor a point can be the decimal mark there.
    """
    return cells.str.replace(rf"^([1-9])[{marks}' ](\d{{3}})\b", r"\1\2", regex=True)


def normalise_cells(cells: "pd.Series[str]") -> "pd.Series[str]":
    """The cells in capitals, with ASCII digits and minus signs, no leading apostrophe, and "" for a missing value."""
    text = cells
    if not text.str.isascii().all():
        # People type this for the degree sign, and normalising would make it the letter o.
        text = text.str.replace("\N{MASCULINE ORDINAL INDICATOR}", "°").str.normalize("NFKC")
    text = text.str.upper()
    text = text.mask(text.isin(MISSING_MARKS), "")
    return text.str.replace("^[\N{MINUS SIGN}\N{EN DASH}]", "-", regex=True).str.lstrip("'")


def _parse_plain_numbers(cells: "pd.Series[str]") -> "pd.Series[float] | None":
    """The column if it holds only numbers as a program writes them, and otherwise None.

    That is the usual case, and Arrow converts it without making a Python string of each cell (benchmarks/reading.py).
    """
    text = pa.array(cells)
    text = pc.if_else(pc.equal(text, ""), None, text)
    try:
        values = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return None if np.isinf(values).any() else pd.Series(values, index=cells.index)


def _parse_decimals(text: "pd.Series[str]", refuse: Refuse) -> "pd.Series[float]":
    """Numbers with a decimal point or a decimal comma."""
    with_points = text.mask(text == "").str.replace(",", ".")
    values = pd.to_numeric(with_points, errors="coerce").astype(float)
    is_bad = (text != "") & ~np.isfinite(values)
    if is_bad.any():
        refuse(is_bad, "is not a number")
    return values


def _parse_angles(text: "pd.Series[str]", refuse: Refuse) -> "pd.Series[float]":
    """Degrees from decimals, or from degrees, minutes and seconds."""
    parts = text.str.extract(_DEGREES_MINUTES_SECONDS).dropna(subset=["degrees"]).fillna("0")
    decimals = _parse_decimals(text.mask(text.index.isin(parts.index), ""), refuse)
    degrees = _parse_decimals(parts["degrees"], refuse)
    minutes = _parse_decimals(parts["minutes"], refuse)
    seconds = _parse_decimals(parts["seconds"], refuse)
    sign = np.where(parts["minus"] == "-", -1, 1)
    return decimals.fillna((degrees + minutes / 60 + seconds / 3600) * sign)
