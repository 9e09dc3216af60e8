"""Numbers, coordinates and times, as people and spreadsheets write them in a column of a CSV file."""

from collections.abc import Callable, Mapping
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tcsys.tracks.formats.csv.header import UNITS, plain
from tcsys.tracks.tables import TIME_TYPE

# Raises the file's error for the first marked cell.
Refuse = Callable[["pd.Series[bool]", str], NoReturn]
MISSING = ["", "-", "--", "\u2013", "\u2014", ".", "?", "NA", "N/A", "#N/A", "<NA>", "NAN", "NULL", "NONE"]
_NUMERIC_DATE = r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d{2})(?:[ T,]|$)"
_WHOLE_DATE = r"\d{8}|\d{4}\D+\d\d?\D+\d|(?:\d\D+\d\d?|\d\D*[A-Za-z]{3}|[A-Za-z]{3}\D*\d\d?\D)\D*\d{4}"
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SEXAGESIMAL = (
    r"^(-?)(\d+)\s*°\s*(\d+(?:[.,]\d+)?)\s*['\u2032](?:\s*(\d+(?:[.,]\d+)?)\s*(?:\"|''|\u2032\u2032))?$"
)
# The end of a time that names its own zone.
ZONED = r"(?:Z|UTC|GMT|:\d\d(?:\.\d+)?\s*[+-]\d\d:?\d*)$"
_EXAMPLE = "write it as 2018-09-15T06:00"
# Spellings of a time that pandas does not know, and what it does know.
_RESPELT = {
    r"^(\d{4}-\d\d-\d\d)_": r"\1T",
    r"^(\d{4})年(\d+)月(\d+)日\s*": r"\1-\2-\3 ",
    r"(\d)[时時]$": r"\1:00",
    r"^(\d{8}|\d{10})(?:\.0|Z)$": r"\1",
    r"\s+$": "",
}


def _plain_numbers(cells: "pd.Series[str]") -> "pd.Series[float] | None":
    """The column if it holds only numbers as a program writes them, which is the quick and usual case."""
    text = pa.array(cells)
    try:
        values = pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return None if np.isinf(values).any() else pd.Series(values, index=cells.index)


def _tidy(cells: "pd.Series[str]") -> "pd.Series[str]":
    """In upper case, with ASCII digits and minus signs, and nothing for a missing value."""
    text = cells if cells.str.isascii().all() else cells.str.replace("º", "°").str.normalize("NFKC")
    text = text.str.upper()
    return text.mask(text.isin(MISSING), "").str.replace("^[\u2212\u2013]", "-", regex=True).str.lstrip("'")


def _numbers(text: "pd.Series[str]", refuse: Refuse) -> "pd.Series[float]":
    values = pd.to_numeric(text.mask(text == "").str.replace(",", "."), errors="coerce").astype(float)
    if (bad := (text != "") & ~np.isfinite(values)).any():
        refuse(bad, "is not a number")
    return values


def quantities(
    cells: "pd.Series[str]", unit: str, units: Mapping[str, float], refuse: Refuse
) -> "pd.Series[float] | None":
    """Numbers times the factor of their unit, which a cell may name for itself. None if nothing names one."""
    factors: pd.Series[float] | float = units.get(unit, np.nan)
    if (values := _plain_numbers(cells)) is None:
        parts = _tidy(cells).str.extract(r"(?s)^(.*?)\s*([A-Z][A-Z/ ]*(?:-1)?)?$")
        own = parts[1].dropna().map(plain)
        if (bad := ~own.isin(units) | (own == "")).any():
            refuse(bad, "is not a number")
        factors = own.map(units).astype(float).reindex(cells.index).fillna(factors)
        values = _numbers(parts[0], refuse)
    scaled = values * factors
    return None if scaled.count() < values.count() else scaled


def pressures(cells: "pd.Series[str]", unit: str, refuse: Refuse) -> "pd.Series[float]":
    """Hectopascals."""
    if (values := _plain_numbers(cells)) is None or values.between(1, 2).any():
        values = quantities(without_thousands(cells), unit, UNITS["pressure_hpa"], refuse)
    else:
        values = values * UNITS["pressure_hpa"][unit]
    assert values is not None
    pascals = values.between(80_000, 110_000) & (values != 99_999)
    if not unit and pascals.any() and not values.between(800, 1100).any():
        return values / 100
    if pascals.any():
        refuse(pascals, "looks like pascals; give hectopascals")
    return values


def seasons(cells: "pd.Series[str]", refuse: Refuse) -> "pd.Series[float]":
    """A southern season such as 2018-19 is known by its second year."""
    if (values := _plain_numbers(cells)) is None or (values < 10).any():
        text = _tidy(without_thousands(cells))
        values = _numbers(text.str.replace("^([0-9]{4})[-/\u2013][0-9]{2,4}$", r"\1", regex=True), refuse)
        values += text.str.match("[0-9]{4}[-/\u2013]")
    if (bad := values.notna() & ~(values.between(1000, 9999) & (values % 1 == 0))).any():
        refuse(bad, "is not a year")
    return values


def without_thousands(cells: "pd.Series[str]", marks: str = ",.") -> "pd.Series[str]":
    """No year or central pressure is under 10, so there either mark in 1,004 or 1.004 parts the thousands."""
    return cells.str.replace(rf"^([1-9])[{marks}' ](\d{{3}})\b", r"\1\2", regex=True)


def degrees(cells: "pd.Series[str]", letters: str, sign: float, refuse: Refuse) -> "pd.Series[float]":
    """Degrees north or east. `letters` are the two hemispheres', and `sign` is that of a cell with neither."""
    if sign > 0 and (values := _plain_numbers(cells)) is not None:
        return values
    text = _tidy(cells).str.replace(rf"^([{letters}])\s*(\d.*)$", r"\2\1", regex=True)
    signs = text.str[-1:].map({letters[0]: 1, letters[1]: -1}).astype(float)
    text = text.str.replace(f"([0-9'\"\u2032]) *°? *[{letters}]?$", r"\1", regex=True)
    parts = text.str.extract(_SEXAGESIMAL).dropna(subset=[1]).fillna("0")
    values = _numbers(text.mask(text.index.isin(parts.index), ""), refuse)
    whole, minutes, seconds = (_numbers(parts[part], refuse) for part in (1, 2, 3))
    values = values.fillna((whole + minutes / 60 + seconds / 3600) * np.where(parts[0] == "-", -1, 1))
    if (bad := (signs.notna() | (sign < 0)) & (values < 0)).any():
        refuse(bad, "has a minus sign, and a hemisphere beside it or in its heading")
    return values * signs.fillna(sign)


def times_of_day(cells: "pd.Series[str]", refuse: Refuse) -> "pd.Series[pd.Timedelta]":
    """6, 06Z, 600, 0600, 6:00, 06:00:00 UTC or 6:00 AM."""
    form = r"^(\d\d??)(?:[:.H]?([0-5]\d)(?::([0-5]\d))?|\.0)?\s*(?:([AP])M)?\s*(?:Z|H|UTC|GMT)?$"
    parts = _tidy(cells).str.replace(r"^(\d)(\d)$", r"\1\2:00", regex=True).str.extract(form)
    hour = parts[0].astype(float)
    hour = hour.mask(parts[3].notna(), hour % 12 + 12 * (parts[3] == "P"))
    if (bad := ~hour.between(0, 24)).any():
        refuse(bad, "is not a time of day")
    minute, second = (parts[part].astype(float).fillna(0) for part in (1, 2))
    return pd.to_timedelta(3600 * hour + 60 * minute + second, unit="s")


def times(cells: "pd.Series[str]", hours_ahead: float, refuse: Refuse) -> "pd.Series[pd.Timestamp]":
    """UTC times. A time that names no zone is `hours_ahead` of UTC."""
    if not hours_ahead:
        try:
            plain_times = pa.array(cells).cast(pa.timestamp("s")).to_numpy(zero_copy_only=False)
            return pd.Series(plain_times, index=cells.index)
        except pa.ArrowInvalid:
            pass
    # Storms share their times, so each spelling is parsed once, at its first line.
    text = cells.drop_duplicates()
    places = pd.Index(text).get_indexer(pd.Index(cells))
    for spelling, known in _RESPELT.items():
        text = text.str.replace(spelling, known, regex=True)
    parsed = _parse_times(text, refuse).dt.tz_localize(None).dt.round("s").astype(TIME_TYPE)
    zoned = text.str.contains(ZONED)
    parsed = parsed.where(zoned, parsed - pd.Timedelta(hours=hours_ahead))
    return parsed.iloc[places].set_axis(cells.index)


def _parse_times(text: "pd.Series[str]", refuse: Refuse) -> "pd.Series[pd.Timestamp]":
    if (bad := text.str.fullmatch(r"\d{1,5}([.,]\d+)?(E\+\d+)?")).any():
        refuse(bad, "is a bare number; format the column as a date, such as 2018-09-15T06:00")
    if (bad := text.str.match(r"\d\d?[/.-](\d\d?|[A-Za-z]{3})[/.-]\d\d\b")).any():
        refuse(bad, f"has a two-digit year, so its order and century are unsure; {_EXAMPLE}")
    if (bad := ~text.str.contains(_WHOLE_DATE)).any():
        refuse(bad, f"is not a whole date; {_EXAMPLE}")
    digits = text.str.isdigit()
    parsed = pd.to_datetime(text.mask(digits), format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    for length, form in _COMPACT.items():
        if (compact := digits & (text.str.len() == length)).any():
            parsed = parsed.fillna(pd.to_datetime(text[compact], format=form, utc=True, errors="coerce"))
    if (other := parsed.isna() & ~digits & ~text.str.match(r"\d{4}-\d\d-\d\dT")).any():
        # Left to itself, pandas would swap the day and month of a date that starts with its year.
        text = text.str.replace(r"^(\d{4})[/.](\d\d?)[/.]", r"\1-\2-", regex=True)
        numeric = text.str.match(_NUMERIC_DATE)
        for rows, day_first in ((other & numeric, _day_first(text, refuse)), (other & ~numeric, False)):
            parsed = parsed.fillna(
                pd.to_datetime(text[rows], format="mixed", dayfirst=day_first, utc=True, errors="coerce")
            )
    if parsed.isna().any():
        refuse(parsed.isna(), "is not a date and time")
    return parsed


def _day_first(text: "pd.Series[str]", refuse: Refuse) -> bool:
    parts = text.str.extract(_NUMERIC_DATE)
    first, second = parts[0].astype(float), parts[1].astype(float)
    day_first, month_first = bool((first > 12).any()), bool((second > 12).any())
    if day_first == month_first and (unsure := first.notna() & (first != second)).any():
        refuse(unsure, f"could be day first or month first; {_EXAMPLE}")
    return day_first
