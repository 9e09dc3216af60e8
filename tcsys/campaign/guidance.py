"""Turn a campaign's tracks into the forecast table."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from tcsys.campaign.plan import MEAN
from tcsys.campaign.status import States
from tcsys.errors import UserError
from tcsys.tracks.sphere import distance_km, wrap_180, wrap_360
from tcsys.tracks.tables import FORECAST_COLUMNS, KNOTS_PER_M_S, TIME_TYPE


def guidance_table(states: States, name: str) -> pd.DataFrame:
    """One member is called `name`. Several are `name-MEMBER`, beside `name-mean` with their `spread_km`."""
    if any(state.rehearsal for state in states.values()):
        raise UserError("this campaign's folder holds rehearsed cases, which are not forecasts; remove them")
    members = {entry.member for entry in states}
    rows = [
        (
            entry.storm,
            entry.init,
            (fix.time - datetime.fromisoformat(entry.init)) // timedelta(hours=1),
            f"{name}-{entry.member}" if len(members) > 1 else name,
            fix.lat,
            fix.lon,
            (fix.wind_m_s or np.nan) * KNOTS_PER_M_S,
            fix.pressure_hpa,
        )
        for entry, state in states.items()
        for fix in (state.track.fixes if state.track else ())
    ]
    table = pd.DataFrame(rows, columns=[*FORECAST_COLUMNS, "wind_kt", "pressure_hpa"])
    table["init"] = pd.to_datetime(table["init"]).astype(TIME_TYPE)
    if len(members) == 1 or table.empty:
        return table
    return pd.concat([table, _mean(table, len(members)).assign(model=f"{name}-{MEAN}")], ignore_index=True)


def _mean(table: pd.DataFrame, members: int) -> pd.DataFrame:
    """The mean where most members still hold the storm, and their root-mean-square distance from it."""
    key = ["storm", "init", "lead"]
    first = table.groupby(key)["lon"].transform("first")
    table = table.assign(lon=first + wrap_180(table["lon"] - first))
    centre = table.groupby(key)[["lat", "lon"]].transform("mean")
    table["square"] = distance_km(table["lat"], table["lon"], centre["lat"], centre["lon"]) ** 2
    groups = table.drop(columns="model").groupby(key)
    mean = groups.mean()[groups.size() > members / 2].reset_index()
    return mean.assign(lon=wrap_360(mean["lon"]), spread_km=np.sqrt(mean["square"])).drop(columns="square")
