"""Check the tables that a caller hands in, which need not have come from our readers."""

import pandas as pd

from tcsys.core.errors import UserError
from tcsys.core.sphere import wrap_360
from tcsys.tracks.identity.matching import meetings
from tcsys.tracks.tables import FORECAST_COLUMNS, TIME_TYPE, TRACK_COLUMNS, season_of, synoptic

# Two storms this near at this many times are twins. A few are real, such as a centre that re-forms.
_TWIN_KM, _TWIN_TIMES, _TWIN_SHARE = 60, 4, 0.25


def checked_tracks(table: pd.DataFrame) -> pd.DataFrame:
    """The track table with `season`, which defaults to that of a storm's first fix."""
    table = _checked(table, "tracks", ["storm", "time", "lat", "lon"], "time")
    if "season" not in table:
        first = table.sort_values("time").groupby("storm")[["time", "lat"]].transform("first")
        table["season"] = season_of(first["time"], first["lat"] < 0)
    return table.reindex(columns=[*TRACK_COLUMNS, "season"])


def checked_forecasts(table: pd.DataFrame) -> pd.DataFrame:
    return _checked(table, "forecasts", FORECAST_COLUMNS, "init")


def refuse_doubled_storms(tracks: pd.DataFrame) -> None:
    """Two agencies' copies of one storm would count twice, and could fall on both sides of a split."""
    fixes = synoptic(tracks)
    times = meetings(fixes).loc[lambda pairs: pairs["km"] < _TWIN_KM].groupby(["storm", "storm_2"]).size()
    twins = times[times >= _TWIN_TIMES].reset_index().merge(fixes[["storm", "season"]].drop_duplicates())
    doubled = twins.groupby("season")["storm"].nunique()
    storms = fixes.groupby("season")["storm"].nunique()[doubled.index]
    crowded = doubled[(doubled > 2) & (doubled > _TWIN_SHARE * storms)]
    if len(crowded):
        example = twins[twins["season"] == crowded.index[0]].iloc[0]
        raise UserError(
            f"the tracks hold the same storms twice, such as {example['storm']} and {example['storm_2']}; "
            "give one agency's tracks for each season"
        )


def _checked(table: pd.DataFrame, kind: str, needed: list[str], time: str) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise UserError(
            f"the {kind} must be a data frame, as `read_{kind}` returns, not {type(table).__name__}"
        )
    if missing := [column for column in needed if column not in table]:
        raise UserError(f"the {kind} have no column {missing[0]!r}; they need {', '.join(needed)}")
    try:
        times = pd.to_datetime(table[time], utc=True, format="ISO8601").dt.tz_localize(None).astype(TIME_TYPE)
        table = table.assign(lat=table["lat"].astype(float), lon=wrap_360(table["lon"]), **{time: times})
    except (TypeError, ValueError):
        raise UserError(
            f"the {kind} need ISO 8601 times in {time!r}, and numbers in 'lat' and 'lon'"
        ) from None
    table = table.astype({"storm": "str"}).dropna(subset=needed).drop_duplicates(needed)
    if table.empty:
        raise UserError(f"there are no {kind}")
    if (rival := table.duplicated([column for column in needed if column not in ("lat", "lon")])).any():
        row = table[rival].iloc[0]
        raise UserError(f"the {kind} give {row['storm']} two positions for {row[time]}")
    return table.reset_index(drop=True)
