"""The radii, on guidance whose errors have a known spread."""

import numpy as np
import pytest
from support import biased_guidance, synthetic_tracks

from tcsys import predict, train
from tcsys.core.sphere import distance_km

KM_PER_DEGREE = 111


def test_radii_cover_what_they_say_and_grow_where_forecasts_are_hard():
    tracks = synthetic_tracks(per_season=18, seasons=range(1980, 2020))
    random = np.random.default_rng(5)
    truth = biased_guidance(tracks, east_degrees_a_day=0)
    spread_km = random.choice([30, 150], len(truth))
    guidance = truth.assign(
        spread_km=spread_km,
        lat=truth["lat"] + random.normal(0, spread_km / KM_PER_DEGREE),
        lon=truth["lon"] + random.normal(0, spread_km / KM_PER_DEGREE),
    )
    model = train("correct-kalman", tracks, "1980-2016", guidance)
    pairs = predict(model, tracks, "2017-2019", guidance)
    pairs = pairs.merge(guidance, on=["storm", "init", "lead"], suffixes=("", "_raw"))
    pairs = pairs.merge(truth, on=["storm", "init", "lead"], suffixes=("", "_true"))
    error_km = distance_km(pairs["lat"], pairs["lon"], pairs["lat_true"], pairs["lon_true"])
    assert (error_km <= pairs["radius67_km"]).mean() == pytest.approx(0.67, abs=0.03)
    assert (error_km <= pairs["radius90_km"]).mean() == pytest.approx(0.9, abs=0.02)
    median_radius = pairs.groupby("spread_km")["radius90_km"].median()
    assert median_radius[150] > 3 * median_radius[30]
