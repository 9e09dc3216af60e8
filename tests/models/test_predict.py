"""`predict` on live storms and on tables made by hand, and its warnings."""

import numpy as np
import pandas as pd
import pytest
from learning_data import TRACKS

from tcsys import UserError, predict, score, train


@pytest.fixture(scope="module")
def cliper():
    return train("cliper", TRACKS, "2010-2017")


@pytest.fixture
def live_storm():
    return TRACKS[TRACKS["storm"] == "S201900"].iloc[:9]


def test_a_live_storm_is_forecast_from_its_last_fix_at_any_hour(cliper, live_storm):
    expected = predict(cliper, live_storm).tail(12).reset_index(drop=True)
    pd.testing.assert_frame_equal(predict(cliper, live_storm, latest=True), expected.drop(columns="basis"))
    advisories = live_storm.assign(time=live_storm["time"] + pd.Timedelta(hours=3))
    advisories = advisories.drop(index=advisories.index[5])
    forecasts = predict(cliper, advisories, latest=True)
    assert set(forecasts["init"]) == {advisories["time"].iloc[-1]}
    assert np.abs(forecasts[["lat", "lon"]] - expected[["lat", "lon"]]).max(axis=None) < 0.5


def test_a_live_storm_with_too_little_history_is_refused(cliper, live_storm):
    with pytest.raises(UserError, match="needs 24 h of history"):
        predict(cliper, live_storm.iloc[:4], latest=True)


def test_a_live_storm_with_a_mistyped_fix_is_refused(cliper, live_storm):
    live_storm.loc[live_storm.index[-1], "lon"] -= 10
    with pytest.raises(UserError, match="km/h in the 6 h to 2019-06-03T00"):
        predict(cliper, live_storm, latest=True)


def test_tables_made_by_hand_are_accepted(cliper):
    expected = predict(cliper, TRACKS, "2019")
    by_hand = pd.concat([TRACKS, TRACKS]).drop(columns="season").astype({"time": "str"})
    pd.testing.assert_frame_equal(predict(cliper, by_hand, 2019), expected)
    assert score(pd.concat([expected, expected]), by_hand).equals(score(expected, TRACKS))


def test_a_wrong_table_is_explained(cliper):
    forecasts = predict(cliper, TRACKS, "2019")
    with pytest.raises(UserError, match="must be a data frame"):
        predict(cliper, "tracks.csv")
    with pytest.raises(UserError, match="no column 'init'"):
        score(TRACKS, forecasts)
    with pytest.raises(UserError, match="no forecasts"):
        score(forecasts[:0], TRACKS)
    with pytest.raises(UserError, match="two positions"):
        score(pd.concat([forecasts, forecasts.assign(lat=0)]), TRACKS)


def test_another_basin_and_the_training_seasons_are_flagged(cliper, capsys):
    predict(cliper, TRACKS, "2017")
    assert "flatter" in capsys.readouterr().err
    predict(cliper, TRACKS, "2019")
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.startswith("warning: cliper has no 90% radius at 6, 12,")
    predict(cliper, TRACKS.assign(lon=TRACKS["lon"] + 150), "2019")
    assert "outside the area" in capsys.readouterr().err
