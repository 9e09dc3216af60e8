"""Parse a CSV column of dates or times, as people and spreadsheets write them.

pandas does the parsing. The code here respells what pandas does not know, and refuses what it would have to guess.
"""

import pandas as pd
import pyarrow as pa

from tcsys.tracks.formats.csv.numbers import normalise_cells
from tcsys.tracks.formats.csv.sheet import Refuse
from tcsys.tracks.tables import TIME_TYPE

# The end of a time that names its zone.
ZONE_SUFFIX = r"(?:Z|UTC|GMT|:\d\d(?:\.\d+)?\s*[+-]\d\d:?\d*)$"

# Spellings that pandas does not know, and what each is replaced by.
_RESPELLINGS = {
    # WRF's 2018-09-15_06:00:00.
    r"^(\d{4}-\d\d-\d\d)_": r"\1T",
    # Chinese and Japanese dates and hours.
    r"^(\d{4})年(\d+)月(\d+)日\s*": r"\1-\2-\3 ",
    r"(\d)[时時]$": r"\1:00",
    # 2018091506.0 and 2018091506Z.
    r"^(\d{8}|\d{10})(?:\.0|Z)$": r"\1",
    r"\s+$": "",
}
# The form of a time that is all digits, by their count.
_DIGIT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# A spreadsheet's serial number, such as 43356.25, or a number that it has rounded, such as 2.018E+09.
_BARE_NUMBER = r"\d{1,5}([.,]\d+)?(E\+\d+)?"
# 9/13/18 or 13-Sep-18.
_TWO_DIGIT_YEAR = r"\d\d?[/.-](\d\d?|[A-Za-z]{3})[/.-]\d\d\b"
# A year, a month and a day: 20180913, 2018-9-13, 13/9/2018, 13 Sep 2018 or Sep 13, 2018.
_WHOLE_DATE = r"\d{8}|\d{4}\D+\d\d?\D+\d|(?:\d\D+\d\d?|\d\D*[A-Za-z]{3}|[A-Za-z]{3}\D*\d\d?\D)\D*\d{4}"
# 13/09/2018 or 09/13/2018.
_YEAR_LAST_DATE = r"^(?P<first>\d{1,2})[/.-](?P<second>\d{1,2})[/.-](?:\d{4}|\d{2})(?:[ T,]|$)"
_TIME_OF_DAY = (
    r"^(?P<hour>\d\d??)(?:[:.H]?(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?|\.0)?"
    r"\s*(?:(?P<am_pm>[AP])M)?\s*(?:Z|H|UTC|GMT)?$"
)
_ADVICE = "write it as 2018-09-15T06:00"


def parse_datetimes(cells: "pd.Series[str]", hours_ahead: float, refuse: Refuse) -> "pd.Series[pd.Timestamp]":
    """UTC times, from dates with or without a time of day. One that names no zone is `hours_ahead` of UTC."""
    if hours_ahead == 0:
        times = _parse_plain_iso(cells)
        if times is not None:
            return times
    # Storms share their times, so each spelling is parsed once, at its first line.
    text = cells.drop_duplicates()
    spelling_of_cell = pd.Index(text).get_indexer(pd.Index(cells))
    for pattern, replacement in _RESPELLINGS.items():
        text = text.str.replace(pattern, replacement, regex=True)
    _refuse_incomplete_dates(text, refuse)
    times = _parse_spellings(text, refuse).dt.tz_localize(None).dt.round("s").astype(TIME_TYPE)
    names_zone = text.str.contains(ZONE_SUFFIX)
    times = times.where(names_zone, times - pd.Timedelta(hours=hours_ahead))
    return times.iloc[spelling_of_cell].set_axis(cells.index)


def parse_times_of_day(cells: "pd.Series[str]", refuse: Refuse) -> "pd.Series[pd.Timedelta]":
    """The time since midnight, from cells such as 6, 06Z, 600, 0600, 6:00, 06:00:00 UTC or 6:00 AM."""
    parts = normalise_cells(cells).str.replace(r"^(\d\d)$", r"\1:00", regex=True).str.extract(_TIME_OF_DAY)
    hour = parts["hour"].astype(float)
    hour = hour.mask(parts["am_pm"] == "A", hour % 12)
    hour = hour.mask(parts["am_pm"] == "P", hour % 12 + 12)
    is_bad = ~hour.between(0, 24)
    if is_bad.any():
        refuse(is_bad, "is not a time of day")
    minute = parts["minute"].astype(float).fillna(0)
    second = parts["second"].astype(float).fillna(0)
    return pd.to_timedelta(3600 * hour + 60 * minute + second, unit="s")


def _parse_plain_iso(cells: "pd.Series[str]") -> "pd.Series[pd.Timestamp] | None":
    """The column if it holds only ISO 8601 times with no zone, and otherwise None.

    That is the usual case, and Arrow converts it without making a Python string of each cell (benchmarks/reading.py).
    """
    try:
        times = pa.array(cells).cast(pa.timestamp("s")).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return pd.Series(times, index=cells.index)


def _refuse_incomplete_dates(text: "pd.Series[str]", refuse: Refuse) -> None:
    is_bare_number = text.str.fullmatch(_BARE_NUMBER)
    if is_bare_number.any():
        refuse(is_bare_number, "is a bare number; format the column as a date, such as 2018-09-15T06:00")
    has_two_digit_year = text.str.match(_TWO_DIGIT_YEAR)
    if has_two_digit_year.any():
        refuse(has_two_digit_year, f"has a two-digit year, so its order and century are unsure; {_ADVICE}")
    is_partial = ~text.str.contains(_WHOLE_DATE)
    if is_partial.any():
        refuse(is_partial, f"is not a whole date; {_ADVICE}")


def _parse_spellings(text: "pd.Series[str]", refuse: Refuse) -> "pd.Series[pd.Timestamp]":
    """Try ISO 8601, then the forms that are all digits, and then whatever else pandas can read."""
    all_digits = text.str.isdigit()
    times = _to_utc(text.mask(all_digits), "ISO8601").dt.as_unit("us")
    for length, digit_format in _DIGIT_FORMATS.items():
        has_format = all_digits & (text.str.len() == length)
        if has_format.any():
            times = times.fillna(_to_utc(text[has_format], digit_format))

    looks_like_iso = text.str.match(r"\d{4}-\d\d-\d\dT")
    is_free_form = times.isna() & ~all_digits & ~looks_like_iso
    if is_free_form.any():
        # Left to itself, pandas would swap the day and month of a date that starts with its year.
        text = text.str.replace(r"^(\d{4})[/.](\d\d?)[/.]", r"\1-\2-", regex=True)
        year_is_last = text.str.match(_YEAR_LAST_DATE)
        day_first = _is_day_first(text, refuse)
        times = times.fillna(_to_utc(text[is_free_form & year_is_last], "mixed", day_first=day_first))
        times = times.fillna(_to_utc(text[is_free_form & ~year_is_last], "mixed"))
    if times.isna().any():
        refuse(times.isna(), "is not a date and time")
    return times


def _to_utc(text: "pd.Series[str]", time_format: str, day_first: bool = False) -> "pd.Series[pd.Timestamp]":
    return pd.to_datetime(text, format=time_format, dayfirst=day_first, utc=True, errors="coerce")


def _is_day_first(text: "pd.Series[str]", refuse: Refuse) -> bool:
    """Whether dates such as 03/09/2018 start with the day, which a number over 12 in any of them shows."""
    parts = text.str.extract(_YEAR_LAST_DATE)
    first = parts["first"].astype(float)
    second = parts["second"].astype(float)
    day_first = bool((first > 12).any())
    month_first = bool((second > 12).any())
    order_matters = first.notna() & (first != second)
    if day_first == month_first and order_matters.any():
        refuse(order_matters, f"could be day first or month first; {_ADVICE}")
    return day_first
