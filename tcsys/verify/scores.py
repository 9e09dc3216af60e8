"""Score forecasts against best tracks, on the samples that all the models share."""

from collections.abc import Sequence

import pandas as pd

from tcsys.console import say
from tcsys.errors import UserError, unknown
from tcsys.tracks.checked import checked_forecasts, checked_tracks
from tcsys.tracks.sphere import distance_km
from tcsys.tracks.tables import TIME_TYPE, in_seasons


def position_errors(forecasts: pd.DataFrame, tracks: pd.DataFrame) -> pd.DataFrame:
    """The forecasts that have a best-track fix at their valid time, with the great-circle error `tpe_km`."""
    valid = (forecasts["init"] + pd.to_timedelta(forecasts["lead"], unit="h")).astype(TIME_TYPE)
    truth = tracks[["storm", "time", "lat", "lon"]]
    paired = forecasts.assign(time=valid).merge(truth, on=["storm", "time"], suffixes=("", "_true"))
    return paired.assign(
        tpe_km=distance_km(paired["lat"], paired["lon"], paired["lat_true"], paired["lon_true"])
    )


def score(
    forecasts: pd.DataFrame, tracks: pd.DataFrame, seasons: str | None = None, models: Sequence[str] = ()
) -> pd.DataFrame:
    """The score table: mean track position error for each model and lead.

    At each lead, a start time counts only if every model that forecasts that lead has it. `n_own` is how many
    a model could have been scored on alone. `models` limits and orders the comparison.
    """
    forecasts, tracks = checked_forecasts(forecasts), checked_tracks(tracks)
    present = list(forecasts["model"].unique())
    if missing := [model for model in models if model not in present]:
        raise UserError(unknown("model", missing[0], present))
    order = list(models) or present
    errors = position_errors(forecasts[forecasts["model"].isin(order)], in_seasons(tracks, seasons))
    if errors.empty:
        raise UserError(
            "no forecast has a best-track fix at its valid time. Check the seasons, and that both name storms "
            f"alike: the forecasts have {forecasts['storm'].iloc[-1]!r}, and the tracks {tracks['storm'].iloc[-1]!r}"
        )
    if unscored := sorted(set(order) - set(errors["model"].unique())):
        say(f"warning: nothing of {', '.join(unscored)} can be verified")
    errors["model"] = pd.Categorical(errors["model"], order)
    rivals = errors.groupby("lead")["model"].transform("nunique")
    common = errors[errors.groupby(["storm", "init", "lead"])["model"].transform("size") == rivals]
    shared, own = (part.groupby(["model", "lead"], observed=True) for part in (common, errors))
    table = shared.agg(n=("tpe_km", "size"), tpe_km=("tpe_km", "mean"), storms=("storm", "nunique"))
    table = table.reindex(own.size().index).fillna({"n": 0, "storms": 0}).astype({"n": int, "storms": int})
    table["n_own"] = own.size()
    if "basis" in errors:
        table["basis"] = own["basis"].agg(lambda labels: "; ".join(filter(None, labels.dropna().unique())))
    table = table.reset_index().astype({"model": "str"})
    if len(empty := table[table["n"] == 0]):
        sparsest = empty["model"].iloc[empty["n_own"].argmin()]
        say(
            f"warning: at {empty['lead'].nunique()} leads the models share no sample, and {sparsest} has the fewest; "
            "compare fewer models"
        )
    return table
