"""Turn a campaign's tracks into the forecast table."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from tcsys.campaign.plan import MEAN
from tcsys.campaign.status import States
from tcsys.core.errors import UserError
from tcsys.tracks.ensemble import mean_forecast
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
    mean = mean_forecast(table, f"{name}-{MEAN}", least=len(members) // 2 + 1)
    return pd.concat([table, mean], ignore_index=True)
