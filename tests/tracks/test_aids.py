"""The kinds of an a-deck's aids, and when each was at hand."""

import pandas as pd
import pytest

from tcsys.tracks.aids import as_received, is_early, is_objective


@pytest.mark.parametrize("aid", ["AVNI", "AVN2", "HWFI", "EMXI", "TVCN", "CONW", "CLP5", "XTRP"])
def test_early_aids(aid):
    assert is_early(aid)
    assert is_objective(aid)


@pytest.mark.parametrize("aid", ["AVNO", "HWRF", "EMX", "AEMN", "AP02", "AP12", "GFS", "wrf", "FNV3-2"])
def test_late_aids(aid):
    assert not is_early(aid)
    assert is_objective(aid)


@pytest.mark.parametrize("aid", ["OFCL", "OFCI", "OFC2", "JTWC", "JTWI", "RJTD", "WRNG", "CARQ", "BCD5"])
def test_what_no_model_forecast_on_the_day(aid):
    assert not is_objective(aid)


def test_a_late_aid_with_12_hourly_leads_keeps_them_at_the_next_cycle():
    start = pd.Timestamp(2020, 1, 1)
    forecast = pd.DataFrame(
        {"storm": "A", "init": start, "model": "EMX", "lead": [0, 12, 24], "lat": [10.0, 12, 16]}
    )
    received = as_received(forecast.assign(lon=[359.0, 1, 3]), ["EMX"]).sort_values("lead")
    assert set(received["init"]) == {start + pd.Timedelta(hours=6)}
    assert received[["lead", "lat", "lon"]].to_numpy().tolist() == [
        [0, 11, 0],
        [6, 12, 1],
        [12, 14, 2],
        [18, 16, 3],
    ]
