"""Turn a campaign's tracks into the forecast table."""

from datetime import datetime

import pandas as pd

from tcsys.campaign.settings import ENSEMBLE_MEAN
from tcsys.campaign.status import States
from tcsys.core.errors import UserError
from tcsys.tracks.ensemble import mean_forecast
from tcsys.wrf.tracking.tables import TrackedForecast, tabulate_forecasts


def guidance_table(states: States, name: str) -> pd.DataFrame:
    """The forecast table of the cases that have a track.

    With one member, the model is called `name`. Several are called `name-MEMBER`. Then `name-mean` is their mean,
    with their `spread_km`, wherever more than half of them have a fix.
    """
    if any(state.rehearsal for state in states.values()):
        raise UserError("this campaign's folder holds rehearsed cases, which are not forecasts; remove them")
    members = {entry.member for entry in states}
    is_ensemble = len(members) > 1
    forecasts = [
        TrackedForecast(
            storm=entry.storm,
            init=datetime.fromisoformat(entry.init),
            model=f"{name}-{entry.member}" if is_ensemble else name,
            fixes=state.track.fixes,
        )
        for entry, state in states.items()
        if state.track
    ]
    # The basis depends on the study's settings, so the study adds it.
    table = tabulate_forecasts(forecasts).drop(columns="basis")
    if not is_ensemble or table.empty:
        return table
    majority = len(members) // 2 + 1
    mean = mean_forecast(table, f"{name}-{ENSEMBLE_MEAN}", min_members=majority)
    return pd.concat([table, mean], ignore_index=True)
