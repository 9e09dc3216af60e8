"""The features and their scaling, against values worked out on paper."""

import numpy as np
import pandas as pd
import pytest

from tcsys.samples.features import Scaler, paper_features
from tcsys.samples.samples import build_samples


def test_the_59_features_by_hand():
    times = pd.date_range("2020-03-01", periods=5, freq="6h", unit="s")
    storm = pd.DataFrame(
        {
            "storm": "A",
            "time": times,
            "lat": [0, 0, 0, 0, 4],
            "lon": [358, 359, 0, 1, 1],
            "wind_kt": [30, 35, 45, 60, 80],
            "pressure_hpa": np.nan,
        }
    )
    aid = pd.DataFrame({"storm": "A", "init": times[-1], "lead": [24, 72], "lat": [8, 12], "lon": [359, 3]})
    (row,) = paper_features(build_samples(storm, (24, 48, 72), aid))
    degree_km = 6371 * np.pi / 180
    first_groups = {
        "lon": [361, 361, 360, 359, 358],
        "lat": [4, 0, 0, 0, 0],
        "wind": [80, 60, 45, 35, 30],
        "month": [3],
        "change of lat": [4, 0, 0, 0],
        "change of lon": [0, 1, 1, 1],
        "change of wind": [20, 15, 10, 5],
        "sums of squares, and their roots": [16, 3, 4, 3**0.5],
        "roots of lat and lon": [2, 19],
        "acceleration": [2 * degree_km * degrees / 36 for degrees in (4, 1, 1, 1)],
    }
    last_groups = {
        "heading": [0, 90, 90, 90],
        "turn": [-90, 0, 0],
        "guidance's lat": [8, np.nan, 12],
        "guidance's lon": [359, np.nan, 363],
    }
    assert len(row) == 59
    assert row[:38] == pytest.approx(np.hstack(list(first_groups.values())))
    angles_of_start = (row[38], row[42])
    assert angles_of_start == pytest.approx((0.6348, 89.3652), abs=1e-3)
    assert row[46:] == pytest.approx(np.hstack(list(last_groups.values())), nan_ok=True, abs=1e-9)


def test_scaling_caps_outliers_and_ignores_what_is_missing_or_never_varied():
    scaler = Scaler.fit(np.array([[1, 5], [3, 5], [np.nan, 5]]))
    scaled = scaler(np.array([[4, 9], [1000, 5], [np.nan, np.nan]]))
    assert scaled.tolist() == [[2, 0], [8, 0], [0, 0]]
