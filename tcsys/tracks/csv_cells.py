"""Numbers, coordinates and times, as people and spreadsheets write them in a column of a CSV file."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
import pandas as pd

from tcsys.tracks.tables import TIME_TYPE

# Raises the file's error for the first marked cell.
Refuse = Callable[["pd.Series[bool]", str], NoReturn]
_MISSING = ["", "-", "--", "?", "NA", "N/A", "#N/A", "NAN", "NULL", "NONE"]
_NUMERIC_DATE = r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d{2})(?:[ T]|$)"
_COMPACT = {10: "%Y%m%d%H", 12: "%Y%m%d%H%M"}


def numbers(cells: "pd.Series[str]", refuse: Refuse) -> "pd.Series[float]":
    text = cells if cells.str.isascii().all() else cells.str.normalize("NFKC")
    text = text.mask(text.str.upper().isin(_MISSING)).str.replace("\u2212", "-").str.replace(",", ".")
    values = pd.to_numeric(text, errors="coerce").astype(float)
    if (bad := text.notna() & ~np.isfinite(values)).any():
        refuse(bad, "is not a number")
    return values


def pressures(cells: "pd.Series[str]", refuse: Refuse) -> "pd.Series[float]":
    values = numbers(_without_thousands(cells), refuse)
    if (bad := values > 10_000).any():
        refuse(bad, "looks like pascals; give hectopascals")
    return values


def years(cells: "pd.Series[str]", refuse: Refuse) -> "pd.Series[float]":
    values = numbers(_without_thousands(cells), refuse)
    if (bad := values.notna() & ~values.isin(range(1000, 10_000))).any():
        refuse(bad, "is not a year")
    return values


def _without_thousands(cells: "pd.Series[str]") -> "pd.Series[str]":
    """No year or central pressure is under 10, so the mark in 1,004 or 1.004 can only part the thousands."""
    return cells.str.replace("^(\\d)[,.' \u00a0\u202f](\\d{3})([.,]\\d+)?$", r"\1\2\3", regex=True)


def degrees(cells: "pd.Series[str]", letters: str, refuse: Refuse) -> "pd.Series[float]":
    """Decimal degrees. `letters` are the positive and the negative hemisphere's, one of which may follow."""
    text = cells.str.upper()
    values = numbers(text.str.replace(rf"(\d)\s*[°º]?\s*[{letters}]?$", r"\1", regex=True), refuse)
    negative = text.str.endswith(letters[1])
    if (bad := negative & (values < 0)).any():
        refuse(bad, "has both a minus sign and a hemisphere")
    return values.mask(negative, -values)


def times(cells: "pd.Series[str]", refuse: Refuse) -> "pd.Series[pd.Timestamp]":
    """UTC times. A time with no zone is taken as UTC."""
    text = cells.str.replace(r"^(\d{4}-\d\d-\d\d)_", r"\1T", regex=True)
    if (bad := text.str.fullmatch(r"\d{1,5}([.,]\d+)?")).any():
        refuse(bad, "is a bare number; format the column as a date, such as 2018-09-15T06:00")
    if (
        bad := (text != "") & ~text.str.contains(r"\d{4}|\d+\D+\d+\D+\d\d\b") | text.str.match(r"\d+:")
    ).any():
        refuse(bad, "is not a whole date; write it as 2018-09-15T06:00")
    parsed = pd.to_datetime(text.mask(text.str.isdigit()), format="ISO8601", utc=True, errors="coerce")
    for length, form in _COMPACT.items():
        if (compact := text.str.fullmatch(rf"\d{{{length}}}")).any():
            parsed = parsed.fillna(pd.to_datetime(text[compact], format=form, utc=True, errors="coerce"))
    if (other := parsed.isna() & (text != "")).any():
        day_first = _day_first(text, refuse)
        parsed = parsed.fillna(
            pd.to_datetime(text[other], format="mixed", dayfirst=day_first, utc=True, errors="coerce")
        )
    if parsed.isna().any():
        refuse(parsed.isna(), "is not a date and time")
    return parsed.dt.tz_localize(None).astype(TIME_TYPE)


def _day_first(text: "pd.Series[str]", refuse: Refuse) -> bool:
    parts = text.str.extract(_NUMERIC_DATE)
    if (short := parts[2].str.len() == 2).any():
        refuse(short, "has a two-digit year; write it as 2018-09-15T06:00")
    first, second = parts[0].astype(float), parts[1].astype(float)
    day_first, month_first = bool((first > 12).any()), bool((second > 12).any())
    if day_first == month_first and (unsure := first.notna() & (first != second)).any():
        refuse(unsure, "could be day first or month first; write it as 2018-09-15T06:00")
    return day_first
