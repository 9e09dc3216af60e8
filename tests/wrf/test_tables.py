"""The tracker's fixes as tables."""

import subprocess
import sys
from datetime import datetime, timedelta

import pytest

from tcsys.wrf.tracking.lows import Fix
from tcsys.wrf.tracking.tables import TrackedForecast, tabulate_forecasts

START = datetime(2018, 8, 1)


def test_leads_are_whole_hours_and_winds_are_knots_or_missing():
    fixes = [
        Fix(time=START, lat=20, lon=137, wind_m_s=0, pressure_hpa=990),
        Fix(time=START + timedelta(hours=6, seconds=108), lat=21, lon=136, wind_m_s=None, pressure_hpa=985),
        Fix(time=START + timedelta(hours=12, seconds=-54), lat=22, lon=135, wind_m_s=33, pressure_hpa=980),
    ]
    table = tabulate_forecasts([TrackedForecast(storm="A", init=START, model="wrf", fixes=fixes)])
    assert table["lead"].tolist() == [0, 6, 12]
    assert table["wind_kt"].isna().tolist() == [True, True, False]
    assert table["wind_kt"].iloc[-1] == pytest.approx(64.15, abs=0.01)


def test_running_and_tracking_a_case_does_not_import_pandas():
    script = "import sys, tcsys.wrf.stages, tcsys.wrf.tracking.tracker; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
