"""Each score against a case worked by hand or an independent library."""

import numpy as np
import pandas as pd
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_errors import (
    DEGREE_KM,
    STATIONARY_TRACK,
    forecast_rows,
    noisy_models,
    one_track,
    perfect_forecasts,
)
from sklearn import metrics

from tcsys import score
from tcsys.core.sphere import unwrap_longitudes
from tcsys.verify.metrics import mse_split


def test_scores_match_pyproj_and_scikit_learn(tracks):
    forecasts = noisy_models(tracks, a=100).rename(columns={"wind_kt": "wind"}).drop(columns="pressure_hpa")
    forecasts["wind"] += np.random.default_rng(1).normal(0, 8, len(forecasts))
    row = score(forecasts.rename(columns={"wind": "wind_kt"}), tracks).iloc[0]
    both = forecasts.assign(time=forecasts["init"] + pd.Timedelta(days=1)).merge(tracks, on=["storm", "time"])
    metres = pyproj.Geod(a=6371e3, f=0).inv(both["lon_x"], both["lat_x"], both["lon_y"], both["lat_y"])[2]
    km = pd.Series(metres / 1000)
    expected = {"n": len(km), "storms": 120, "tpe_km": km.mean(), "tpe_median_km": km.median()}
    expected |= {"tpe_p90_km": km.quantile(0.9), "cover90_pct": 100 * (km <= both["radius90_km"]).mean()}
    for axis in ("lat", "lon"):
        pair = both[f"{axis}_y"], both[f"{axis}_x"]
        expected |= {
            f"{axis}_bias": pair[1].mean() - pair[0].mean(),
            f"{axis}_mae": metrics.mean_absolute_error(*pair),
            f"{axis}_rmse": metrics.root_mean_squared_error(*pair),
            f"{axis}_mape": 100 * metrics.mean_absolute_percentage_error(*pair),
            f"{axis}_r2": metrics.r2_score(*pair),
            f"{axis}_mse": metrics.mean_squared_error(*pair),
        }
    pair = both["wind_kt"], both["wind"]
    expected |= {
        "wind_mae_kt": metrics.mean_absolute_error(*pair),
        "wind_bias_kt": (pair[1] - pair[0]).mean(),
    }
    expected |= {"wind_rmse_kt": metrics.root_mean_squared_error(*pair), "n_pressure": 0}
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert row["cover67_pct"] == pytest.approx(67, abs=3)


def test_the_mse_splits_as_worked_by_hand():
    # The errors 4, 0, -1 have a mean of 1. With both sides sorted they are 1, 0, 2, whose variance is 2/3.
    parts = mse_split(np.array([4.0, 1, 1]), np.array([0.0, 1, 2]))
    assert parts == pytest.approx({"mse": 17 / 3, "bias2": 1, "distribution": 2 / 3, "sequence": 4})


@given(st.lists(st.tuples(st.floats(-90, 90), st.floats(-90, 90)), min_size=1, max_size=30))
def test_the_mses_parts_add_up(pairs):
    mse, *parts = mse_split(*np.array(pairs).T).values()
    assert min(parts) >= 0
    assert sum(parts) == pytest.approx(mse, rel=1e-12, abs=1e-12)


@given(st.floats(0, 360), st.lists(st.floats(0, 170), min_size=1, max_size=20))
def test_longitudes_are_cut_where_there_are_none(west, offsets):
    assert np.ptp(unwrap_longitudes(west + np.array(offsets))) == pytest.approx(np.ptp(offsets), abs=1e-9)


@pytest.mark.parametrize(("east", "north"), [(200, 1), (-150, -1), (30, -1)])
def test_scores_hold_across_0_and_180_degrees_and_the_equator(tracks, east, north):
    forecasts = noisy_models(tracks, a=100)

    def shifted(table):
        return table.assign(lon=(table["lon"] + east) % 360, lat=table["lat"] * north)

    here = score(forecasts, tracks)
    there = score(shifted(forecasts), shifted(tracks))
    there[["lat_bias", "cross_bias_km"]] *= north
    pd.testing.assert_frame_equal(here.drop(columns="lon_mape"), there.drop(columns="lon_mape"))


@pytest.mark.parametrize(
    ("lat", "lon", "along", "cross"), [(0, [181, 180], 0, 1), (0, [179, 180], 0, -1), ([1, 0], 180, -1, 0)]
)
def test_a_forecast_one_degree_north_is_along_or_across_the_track(lat, lon, along, cross):
    row = score(forecast_rows(("a", 0, 24, 180), lat=1.0), one_track(lat, lon)).iloc[0]
    found = row[["along_bias_km", "cross_bias_km", "along_mae_km", "cross_mae_km"]] / DEGREE_KM
    assert list(found) == pytest.approx([along, cross, abs(along), abs(cross)], abs=1e-9)


def test_skill_and_intensity_as_worked_by_hand():
    forecasts = forecast_rows(
        *(("CLIP", day, 24, 3.5) for day in (0, 1)),
        *(("raw", day, 24, 1.5) for day in (0, 1)),
        *(("ours", day, 24, 0.5) for day in (0, 1)),
        pressure_hpa=[None, None, 990, None, 996, 900],
    )
    scores = score(forecasts, STATIONARY_TRACK.assign(pressure_hpa=1000), against="raw").set_index("model")
    assert list(scores.loc["ours", ["skill_cliper_pct", "skill_guidance_pct"]]) == pytest.approx([75, 50])
    assert np.isnan(scores.loc["CLIP", "skill_cliper_pct"])
    # Only the first day has a pressure from both models that give one.
    assert list(scores["n_pressure"]) == [0, 1, 1]
    assert list(scores["pressure_bias_hpa"][1:]) == [-10, -4]


def test_a_perfect_forecast_of_one_lead_has_no_error(tracks):
    scores = score(perfect_forecasts(tracks).assign(model="perfect"), tracks)
    assert scores[["n", "tpe_km"]].to_numpy().tolist() == [[120 * 24, 0]]
