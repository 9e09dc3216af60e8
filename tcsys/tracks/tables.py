"""The track and forecast tables: their columns, seasons, fixes and basis labels, and their CSV form.

Both are pandas data frames. The track table has a row for each fix of a best track, and the forecast table a
row for each storm, start (`init`), lead and model. Times are UTC, leads are hours, latitudes are degrees north,
and longitudes are degrees east in [0, 360).
"""

import re
from collections.abc import Iterable
from typing import Final, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tcsys.core.errors import UserError
from tcsys.core.sphere import Ints, distance_km
from tcsys.tracks.long_csv import long_csv

TRACK_COLUMNS = ["storm", "name", "time", "lat", "lon", "wind_kt", "pressure_hpa"]
# `read_tracks` adds these. `wind_minutes` is the period over which the source averages the wind, and
# `tcsys.tracks.stages` describes `stage`.
TRACK_EXTRAS = ["season", "wind_minutes", "stage"]
FORECAST_COLUMNS = ["storm", "init", "lead", "model", "lat", "lon"]
# A forecast table may also have these, in this order.
FORECAST_EXTRAS = [
    "wind_kt",
    "pressure_hpa",
    "radius67_km",
    "radius90_km",
    "spread_km",
    "basis",
    "wind_minutes",
]
# The "aid" of an a-deck that holds the fixes of the day: the one at the start, and at negative leads those before.
CARQ = "CARQ"
INTENSITY_COLUMNS = ["wind_kt", "pressure_hpa"]
TIME_TYPE: Final = "datetime64[s]"

# The hours between synoptic fixes, and between a forecast's leads.
STEP_HOURS = 6
# The longest lead, in hours.
MAX_LEAD = 240
# Every forecast starts from a fix with this much 6-hourly history.
HISTORY_HOURS = 24

KNOTS_PER_M_S = 3600 / 1852
# Each agency, by IBTrACS's name for it, and the minutes over which it averages the wind.
WIND_MINUTES = {
    "usa": 1,
    "cma": 2,
    "newdelhi": 3,
    "tokyo": 10,
    "hko": 10,
    "kma": 10,
    "reunion": 10,
    "bom": 10,
    "nadi": 10,
    "wellington": 10,
}

# A spreadsheet runs text that starts like this as a formula.
FORMULA_START = r"[=+\-@]"
# `to_csv` writes this before such text, and the CSV reader removes it again.
TEXT_MARK = "'"
_CSV_DECIMALS = 4
# From about this length, `long_csv` is the quicker writer.
_LONG_TABLE_ROWS = 50_000

_SEASON_RANGE = re.compile(r"\s*(?P<first>\d{4})(?:\s*[-\u2013]\s*(?P<last>\d{4}))?\s*")
_JULY = 7
# One label of a `basis`. Labels are joined by semicolons, and may hold one inside brackets.
_BASIS_LABEL = re.compile(r"(?=\S)(?:\([^)]*\)|[^;])+")
# This many bits hold the seconds of a thousand years either side of 1970.
_TIME_BITS = 36


class Seasons(NamedTuple):
    """A range of seasons, with both ends included."""

    first: int
    last: int

    @classmethod
    def parse(cls, text: str) -> "Seasons":
        """Read "2018" or "1951-2017". Anything else is a `ValueError`."""
        if match := _SEASON_RANGE.fullmatch(text):
            first = int(match["first"])
            last = int(match["last"] or first)
            if first <= last:
                return cls(first=first, last=last)
        raise ValueError(f"{text!r} is not a season or a range of seasons, such as 2018 or 1951-2017")

    def __str__(self) -> str:
        return f"{self.first}-{self.last}" if self.first < self.last else str(self.first)


def season_of(genesis: "pd.Series[pd.Timestamp]", southern: "pd.Series[bool]") -> "pd.Series[int]":
    """The season of each storm, from the time and hemisphere of its first fix.

    A southern season runs from July to June, and is known by the year in which it ends.
    """
    ends_next_year = southern & (genesis.dt.month >= _JULY)
    return genesis.dt.year.astype(int) + ends_next_year.astype(int)


def seasons_of(tracks: pd.DataFrame) -> Seasons:
    """The range of seasons that the tracks cover."""
    return Seasons(first=tracks["season"].min(), last=tracks["season"].max())


def in_seasons(tracks: pd.DataFrame, seasons: Seasons | str | int | None) -> pd.DataFrame:
    """The storms of `seasons`, or all of them for None. Finding none is a `UserError`."""
    if seasons is None:
        return tracks
    if not isinstance(seasons, Seasons):
        try:
            seasons = Seasons.parse(str(seasons))
        except ValueError as error:
            raise UserError(str(error)) from None
    fixes = tracks[tracks["season"].between(seasons.first, seasons.last)]
    if fixes.empty:
        raise UserError(f"the tracks have no storm in {seasons}; they cover {seasons_of(tracks)}")
    return fixes


def select_synoptic(tracks: pd.DataFrame) -> pd.DataFrame:
    """The fixes at 00, 06, 12 and 18 UTC."""
    is_synoptic: pd.Series[bool] = tracks["time"] == tracks["time"].dt.floor(f"{STEP_HOURS}h")
    return tracks[is_synoptic]


def from_previous_fix(fixes: pd.DataFrame) -> "tuple[pd.Series[pd.Timedelta], pd.Series[float]]":
    """The time and the distance in km to each row from the row before. Both are missing for the first row."""
    km = distance_km(fixes["lat"].shift(), fixes["lon"].shift(), fixes["lat"], fixes["lon"])
    return fixes["time"].diff(), pd.Series(km, index=fixes.index)


def storm_time_keys(storm: ArrayLike, time: ArrayLike) -> Ints:
    """One integer for each storm number and time, which sorts by the storm and then by the time.

    Adding seconds to a key gives the key of the same storm at that later time.
    """
    seconds = np.asarray(time, TIME_TYPE).astype(np.int64)
    # Times before 1970 are negative, so 1970 is put in the middle of the storm's range of keys.
    middle = 1 << (_TIME_BITS - 1)
    return (np.asarray(storm, np.int64) << _TIME_BITS) + middle + seconds


def join_basis(labels: Iterable[object]) -> str:
    """One `basis` that holds each label of the given ones once. Empty and missing values add nothing."""
    parts: list[str] = []
    for basis in pd.Series(labels, dtype="str").dropna().unique():
        parts += split_basis(basis)
    return "; ".join(dict.fromkeys(parts))


def split_basis(basis: str) -> list[str]:
    return _BASIS_LABEL.findall(basis)


def to_csv(table: pd.DataFrame) -> str:
    """Any table as CSV: ISO 8601 times, numbers to four decimals, and nothing for a missing value."""
    floats = [name for name, column in table.items() if pd.api.types.is_float_dtype(column)]
    rounded = table.round(dict.fromkeys(floats, _CSV_DECIMALS))
    return long_csv(rounded, _write_csv) if len(table) >= _LONG_TABLE_ROWS else _write_csv(rounded)


def _write_csv(table: pd.DataFrame) -> str:
    cells = table.copy()
    for name, column in table.items():
        if pd.api.types.is_datetime64_any_dtype(column):
            text = pd.Series(column.to_numpy("datetime64[m]").astype(str), index=column.index)
            cells[name] = text.where(column.notna())
        elif name == "lon" and pd.api.types.is_float_dtype(column):
            # A longitude just under 360 rounds up to it.
            cells[name] = column % 360
        elif pd.api.types.is_string_dtype(column):
            looks_like_formula = column.str.match(FORMULA_START, na=False)
            cells[name] = column.mask(looks_like_formula, TEXT_MARK + column)
    return cells.to_csv(index=False, lineterminator="\n")
