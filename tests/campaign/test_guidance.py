"""A campaign's tracks as the forecast table."""

from datetime import timedelta

import pandas as pd
import pytest

from tcsys.campaign.guidance import guidance_table
from tcsys.campaign.state import CaseState
from tcsys.campaign.status import PlannedCase
from tcsys.wrf.tracking.lows import Fix
from tcsys.wrf.tracking.tracker import Track


def test_the_ensemble_mean_and_spread_across_the_prime_meridian():
    start = pd.Timestamp("2020-01-01").to_pydatetime()

    def member(name, *lons):
        fixes = [Fix(start + timedelta(hours=6 * n), 0, lon, 20, 990) for n, lon in enumerate(lons)]
        case = PlannedCase(
            key=name, storm="A", init=start.isoformat(), member=name, lat=0, lon=0, hours=6, cell_steps=1
        )
        return case, CaseState(state="done", track=Track(fixes, "lost"))

    guidance = guidance_table(dict([member("a", 359.5, 5), member("b", 1.5), member("c")]), "wrf")
    assert set(guidance["model"]) == {"wrf-a", "wrf-b", "wrf-mean"}
    (mean,) = guidance[guidance["model"] == "wrf-mean"].itertuples()
    assert (mean.lead, mean.lon, mean.spread_km) == pytest.approx((0, 0.5, 111.19), abs=0.01)
