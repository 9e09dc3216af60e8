"""Errors by season, month, intensity, region and sharp turns."""

import numpy as np
import pytest
from known_errors import DEGREE_KM, one_track

from tcsys.verify.breakdowns import regions
from tcsys.verify.inputs import prepare_input
from tcsys.verify.scores import VerificationResult


def test_breakdowns_divide_the_sample_and_find_the_turn():
    # West for two days, then north. Each forecast errs by as many degrees as its start's number.
    lon = np.maximum(134 - np.arange(9), 130)
    lat = 15 + np.maximum(np.arange(9) - 4, 0)
    truth = one_track(lat, lon, hours=12, wind_kt=[30, 34, 63, 64, 96, None, 50, 50, 50])
    later = truth[2:].reset_index(drop=True)
    forecasts = later.assign(init=truth["time"], lead=24, model="a", lat=later["lat"] + np.arange(7) / 10)
    found = VerificationResult(*prepare_input(forecasts, truth)).breakdowns.set_index(["by", "group"])
    assert (found["n"].groupby("by").sum() == 7).all()
    assert found.loc[("turn", "sharp turn"), ["n", "tpe_km"]].tolist() == pytest.approx([2, 0.35 * DEGREE_KM])
    assert found.loc["intensity", "n"].tolist() == [1, 3, 1, 1, 1]
    assert {("month", "Aug"), ("season", "2020"), ("region", "Philippine Sea")} <= set(found.index)


@pytest.mark.parametrize(
    ("lat", "lon", "region"),
    [
        (15, 114, "South China Sea"),
        (30, 125, "East Asia north of 25°N"),
        (15, 180, "Central Pacific"),
        (13, 266, "East Pacific"),
        (20, 266, "Gulf of Mexico"),
        (15, 278, "Caribbean"),
        (45, 359.9, "Atlantic north of 25°N"),
        (38, 0.1, "Europe and the Mediterranean"),
        (-15, 182, "South Pacific"),
        (-15, 55, "South-west Indian Ocean"),
    ],
)
def test_regions(lat, lon, region):
    assert [name for name, inside in regions(np.array([lat]), np.array([lon])).items() if inside[0]] == [
        region
    ]
