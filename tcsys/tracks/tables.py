"""The track and forecast tables: their columns, their CSV form, and selections that every stage shares."""

import re
from collections.abc import Iterable
from typing import Final, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from tcsys.core.errors import UserError
from tcsys.core.sphere import distance_km

TRACK_COLUMNS = ["storm", "name", "time", "lat", "lon", "wind_kt", "pressure_hpa"]
# The readers add these. `wind_minutes` is the period over which the source averages the wind.
TRACK_EXTRAS = ["season", "wind_minutes"]
FORECAST_COLUMNS = ["storm", "init", "lead", "model", "lat", "lon"]
# A forecast table may also have these, in this order.
FORECAST_EXTRAS = ["wind_kt", "pressure_hpa", "radius67_km", "radius90_km", "spread_km", "basis"]
KNOTS_PER_M_S = 3600 / 1852
# Each agency, by IBTrACS's name for it, and the minutes over which it averages the wind.
WIND_MINUTES = {"usa": 1, "cma": 2, "newdelhi": 3} | dict.fromkeys(
    ["tokyo", "hko", "kma", "reunion", "bom", "nadi", "wellington"], 10
)
# Fixes further apart than this are of two storms, whatever their identifier.
SAME_STORM_GAP = pd.Timedelta(days=31)
STEP_HOURS = 6
MAX_LEAD = 240
# Every forecast starts from a fix with this much 6-hourly history.
HISTORY_HOURS = 24
TIME_TYPE: Final = "datetime64[s]"
# Written before text that a spreadsheet would run as a formula, and removed again on reading.
TEXT_MARK = "'"
FORMULA_START = r"[=+\-@]"


class Seasons(NamedTuple):
    """Both ends are included."""

    first: int
    last: int

    @classmethod
    def parse(cls, text: str) -> "Seasons":
        match = re.fullmatch(r"\s*(\d{4})(?:\s*[-\u2013]\s*(\d{4}))?\s*", text)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ValueError(f"{text!r} is not a season or a range of seasons, such as 2018 or 1951-2017")
        return cls(int(match[1]), int(match[2] or match[1]))

    def __str__(self) -> str:
        return f"{self.first}-{self.last}" if self.first < self.last else str(self.first)


# Labels are joined by semicolons, and may hold one inside brackets.
_PARTS = re.compile(r"(?=\S)(?:\([^)]*\)|[^;])+")


def joined_basis(labels: Iterable[object]) -> str:
    """Each label once. An empty or missing one says nothing."""
    texts = pd.Series(labels, dtype="str").dropna().unique()
    return "; ".join(dict.fromkeys(part for text in texts for part in _PARTS.findall(text)))


def in_seasons(tracks: pd.DataFrame, seasons: Seasons | str | int | None) -> pd.DataFrame:
    """The storms of `seasons`, or all of them for None."""
    if seasons is None:
        return tracks
    try:
        seasons = seasons if isinstance(seasons, Seasons) else Seasons.parse(str(seasons))
    except ValueError as error:
        raise UserError(str(error)) from None
    chosen = tracks[tracks["season"].between(*seasons)]
    if chosen.empty:
        raise UserError(f"the tracks have no storm in {seasons}; they cover {seasons_of(tracks)}")
    return chosen


def season_of(genesis: "pd.Series[pd.Timestamp]", southern: "pd.Series[bool]") -> "pd.Series[int]":
    """A southern season runs from July to June, and is known by the year in which it ends."""
    return genesis.dt.year.astype(int) + (southern & (genesis.dt.month >= 7))


def seasons_of(tracks: pd.DataFrame) -> Seasons:
    return Seasons(tracks["season"].min(), tracks["season"].max())


def storm_time_keys(storm: ArrayLike, time: ArrayLike) -> NDArray[np.int64]:
    """One integer that sorts by a storm's number and then by time. Adding seconds to it moves the time."""
    return (np.asarray(storm, np.int64) << 36) + (1 << 35) + np.asarray(time, TIME_TYPE).astype(np.int64)


def synoptic(tracks: pd.DataFrame) -> pd.DataFrame:
    """The fixes at 00, 06, 12 and 18 UTC."""
    return tracks[tracks["time"].eq(tracks["time"].dt.floor(f"{STEP_HOURS}h"))]


def steps(fixes: pd.DataFrame) -> "tuple[pd.Series[pd.Timedelta], pd.Series[float]]":
    """The time and the kilometres from the row before to each row."""
    km = distance_km(fixes["lat"].shift(), fixes["lon"].shift(), fixes["lat"], fixes["lon"])
    return fixes["time"].diff(), pd.Series(km, fixes.index)


def to_csv(table: pd.DataFrame) -> str:
    """Any table as CSV: ISO 8601 times, numbers to four decimals, and nothing for a missing value."""
    shown = table.copy()
    for name, column in table.items():
        if pd.api.types.is_datetime64_any_dtype(column):
            text = pd.Series(column.to_numpy("datetime64[m]").astype(str), index=column.index)
            shown[name] = text.where(column.notna())
        elif pd.api.types.is_float_dtype(column):
            shown[name] = column.round(4) % 360 if name == "lon" else column.round(4)
        elif pd.api.types.is_string_dtype(column):
            shown[name] = column.mask(column.str.match(FORMULA_START, na=False), TEXT_MARK + column)
    return shown.to_csv(index=False, lineterminator="\n")
