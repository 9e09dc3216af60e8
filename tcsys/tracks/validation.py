"""Validate the track and forecast tables that a caller hands in, which need not have come from our readers."""

import pandas as pd

from tcsys.core.errors import UserError
from tcsys.core.sphere import wrap_360
from tcsys.tracks.fixes import as_issued, select_carq
from tcsys.tracks.identity.sameness import find_coinciding_storms
from tcsys.tracks.tables import (
    CARQ,
    FORECAST_COLUMNS,
    TIME_TYPE,
    TRACK_COLUMNS,
    TRACK_EXTRAS,
    season_of,
    select_synoptic,
)

# A few storms of one agency do coincide, such as a centre that re-forms. A season is refused only if more
# than this many of its storms do, and more than this share of them.
_MAX_COINCIDING_STORMS = 2
_MAX_COINCIDING_SHARE = 0.25


def validate_tracks(table: pd.DataFrame) -> pd.DataFrame:
    """A caller's tracks as the track table with its extras. `season` defaults to that of a storm's first fix."""
    table = _validate(table, "tracks", required=["storm", "time", "lat", "lon"], time_column="time")
    if "season" not in table:
        first_fix = table.sort_values("time").groupby("storm")[["time", "lat"]].transform("first")
        table["season"] = season_of(first_fix["time"], southern=first_fix["lat"] < 0)
    return table.reindex(columns=[*TRACK_COLUMNS, *TRACK_EXTRAS]).astype(
        {"wind_minutes": float, "stage": "str"}
    )


def validate_forecasts(table: pd.DataFrame) -> pd.DataFrame:
    """A caller's forecasts as the forecast table. Further columns are kept."""
    return _validate(table, "forecasts", required=FORECAST_COLUMNS, time_column="init")


def validate_fixes(table: pd.DataFrame) -> pd.DataFrame:
    """A caller's fixes of the day, as `read_fixes` gives them or with a `time` for each, in the former's form."""
    if isinstance(table, pd.DataFrame) and "init" not in table:
        table = as_issued(
            _validate(table, "fixes", required=["storm", "time", "lat", "lon"], time_column="time")
        )
    fixes = select_carq(_validate(table, "fixes", required=FORECAST_COLUMNS, time_column="init"))
    if fixes.empty:
        raise UserError(f"the fixes have no rows of the model {CARQ} at lead 0; read them with `read_fixes`")
    return fixes


def refuse_doubled_storms(tracks: pd.DataFrame) -> None:
    """Raise a `UserError` if the tracks hold a season from two agencies.

    Each of its storms would count twice, and could fall on both sides of a split.
    """
    fixes = select_synoptic(tracks)
    pairs = find_coinciding_storms(fixes).merge(fixes[["storm", "season"]].drop_duplicates())
    coinciding = pairs.groupby("season")["storm"].nunique()
    total = fixes.groupby("season")["storm"].nunique()[coinciding.index]
    is_doubled = (coinciding > _MAX_COINCIDING_STORMS) & (coinciding > _MAX_COINCIDING_SHARE * total)
    if is_doubled.any():
        season = coinciding.index[is_doubled][0]
        example = pairs[pairs["season"] == season].iloc[0]
        raise UserError(
            f"the tracks hold the same storms twice, such as {example['storm']} and {example['storm_2']}; "
            "give one agency's tracks for each season"
        )


def _validate(table: pd.DataFrame, kind: str, required: list[str], time_column: str) -> pd.DataFrame:
    """Convert the `required` columns to our types, and drop the rows that are incomplete or repeated.

    `kind` is "tracks", "fixes" or "forecasts", for the messages.
    """
    if not isinstance(table, pd.DataFrame):
        raise UserError(
            f"the {kind} must be a data frame, as `read_{kind}` returns, not {type(table).__name__}"
        )
    if missing := [column for column in required if column not in table]:
        raise UserError(f"the {kind} have no column {missing[0]!r}; they need {', '.join(required)}")
    try:
        times = pd.to_datetime(table[time_column], utc=True, format="ISO8601")
        table = table.assign(lat=table["lat"].astype(float), lon=wrap_360(table["lon"]))
        table[time_column] = times.dt.tz_localize(None).astype(TIME_TYPE)
    except (TypeError, ValueError):
        raise UserError(
            f"the {kind} need ISO 8601 times in {time_column!r}, and numbers in 'lat' and 'lon'"
        ) from None
    table = table.astype({"storm": "str"}).dropna(subset=required).drop_duplicates(required)
    if table.empty:
        raise UserError(f"there are no {kind}")
    key = [column for column in required if column not in ("lat", "lon")]
    is_second_position = table.duplicated(key)
    if is_second_position.any():
        row = table[is_second_position].iloc[0]
        raise UserError(f"the {kind} give {row['storm']} two positions for {row[time_column]}")
    return table.reset_index(drop=True)
