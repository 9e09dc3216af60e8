"""The fixes of the day: where each storm was said to be at the time, before its best track was made.

They are held as a forecast table of the model CARQ. A row's `init` is the cycle in which it was issued, and its `lead`
is 0 for that cycle's fix, or negative for a past position as it was then revised.
"""

from typing import Final

import pandas as pd

from tcsys.core.errors import UserError
from tcsys.tracks.tables import CARQ, INTENSITY_COLUMNS

# What a user gives in the place of fixes, to have the histories come from the best track though there is CARQ.
BEST_TRACK: Final = "best-track"


def select_carq(forecasts: pd.DataFrame) -> pd.DataFrame:
    """The fixes of the day among the rows of a-decks."""
    return forecasts[(forecasts["model"] == CARQ) & (forecasts["lead"] <= 0)]


def default_fixes(guidance: pd.DataFrame | None) -> pd.DataFrame | None:
    """The fixes that a corrector takes if it is given none: its guidance's CARQ, if it has any."""
    if guidance is None:
        return None
    fixes = select_carq(guidance)
    return fixes if (fixes["lead"] == 0).any() else None


def as_issued(tracks: pd.DataFrame) -> pd.DataFrame:
    """A table of fixes that have a `time`, as fixes of the day that were each issued at that time.

    Stages are refused, since of the formats that tcsys reads only best tracks give them.
    """
    if "stage" in tracks and tracks["stage"].notna().any():
        raise UserError(
            "these fixes have stages, as a revised best track has, so they are not taken for fixes of the day. "
            "If they were issued on the day, remove the column of stages"
        )
    return tracks.rename(columns={"time": "init"}).assign(lead=0, model=CARQ)


def first_issued(fixes: pd.DataFrame) -> pd.DataFrame:
    """The fix at the start of each cycle, as a table with `storm` and `time`. None was revised after its time."""
    at_start = fixes[fixes["lead"] == 0].rename(columns={"init": "time"})
    return at_start.reindex(columns=["storm", "time", "lat", "lon", *INTENSITY_COLUMNS, "wind_minutes"])


def known_by(fixes: pd.DataFrame, start_of_storm: "pd.Series[pd.Timestamp]") -> pd.DataFrame:
    """Each storm's track as it stood at its start, with the latest version of each fix: `storm`, `time` and so on."""
    issued = fixes[fixes["init"] <= start_of_storm.reindex(fixes["storm"]).to_numpy()]
    issued = issued.reindex(columns=["storm", "init", "lead", "lat", "lon", *INTENSITY_COLUMNS])
    issued = issued.assign(time=issued["init"] + issued["lead"].to_numpy("timedelta64[h]"))
    # `last` passes over missing values, so a revised position keeps the pressure that was first issued.
    return issued.sort_values("init").groupby(["storm", "time"], as_index=False).last()
