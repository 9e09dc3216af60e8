"""Turn the tracker's fixes into tables.

This is apart from tracker.py because a case's worker process runs the tracker, and must start without pandas.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from tcsys.tracks.tables import FORECAST_COLUMNS, KNOTS_PER_M_S, TIME_TYPE
from tcsys.wrf.tracking.lows import Fix


class TrackedForecast(NamedTuple):
    """One storm's fixes in one run, with the values of the forecast table's other columns."""

    storm: str
    init: datetime
    model: str
    fixes: Sequence[Fix]
    basis: str = ""


def tabulate_fixes(fixes: Sequence[Fix]) -> pd.DataFrame:
    """A row for each fix, with time, lat, lon, pressure_hpa and wind_kt. An unknown wind is NaN."""
    table = pd.DataFrame(fixes, columns=list(Fix._fields)).astype({"time": TIME_TYPE})
    table["wind_kt"] = table.pop("wind_m_s").astype(float) * KNOTS_PER_M_S
    return table


def tabulate_forecasts(forecasts: Sequence[TrackedForecast]) -> pd.DataFrame:
    """The forecast table, with wind_kt, pressure_hpa and basis. Leads are rounded to whole hours."""
    fixes: list[Fix] = []
    labels = []
    for forecast in forecasts:
        for fix in forecast.fixes:
            fixes.append(fix)
            labels.append((forecast.storm, forecast.init, forecast.model, forecast.basis))
    table = pd.DataFrame(labels, columns=["storm", "init", "model", "basis"]).astype({"init": TIME_TYPE})
    table = table.join(tabulate_fixes(fixes))
    lead_hours = (table["time"] - table["init"]).dt.total_seconds() / 3600
    table["lead"] = lead_hours.round().astype(int)
    # No storm is calm throughout, so a wind of 0 was never computed.
    table["wind_kt"] = table["wind_kt"].replace(0, np.nan)
    return table[[*FORECAST_COLUMNS, "wind_kt", "pressure_hpa", "basis"]]
