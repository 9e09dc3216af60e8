"""The track and forecast tables: their columns, their CSV form, and selections that every stage shares."""

import re
from dataclasses import dataclass

import pandas as pd

from tcsys.errors import UserError

TRACK_COLUMNS = ["storm", "name", "time", "lat", "lon", "wind_kt", "pressure_hpa"]
FORECAST_COLUMNS = ["storm", "init", "lead", "model", "lat", "lon"]
KNOTS_PER_M_S = 3600 / 1852
STEP_HOURS = 6
TIME_TYPE = "datetime64[s]"
# Written before text that a spreadsheet would run as a formula, and removed again on reading.
TEXT_MARK = "'"
FORMULA_START = r"[=+\-@]"


@dataclass(frozen=True)
class Seasons:
    """An inclusive range of seasons."""

    first: int
    last: int

    @classmethod
    def parse(cls, text: str) -> "Seasons":
        match = re.fullmatch(r"\s*(\d{4})(?:\s*[-\u2013]\s*(\d{4}))?\s*", text)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise UserError(f"{text!r} is not a season or a range of seasons, such as 2018 or 1951-2017")
        return cls(int(match[1]), int(match[2] or match[1]))

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"

    def select(self, tracks: pd.DataFrame) -> pd.DataFrame:
        chosen = tracks[tracks["season"].between(self.first, self.last)]
        if chosen.empty:
            held = Seasons(tracks["season"].min(), tracks["season"].max())
            raise UserError(f"the tracks have no storm in {self}; they cover {held}")
        return chosen


def synoptic(tracks: pd.DataFrame) -> pd.DataFrame:
    """The fixes at 00, 06, 12 and 18 UTC."""
    return tracks[tracks["time"] == tracks["time"].dt.floor(f"{STEP_HOURS}h")]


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
