"""An ensemble's spread and CRPS, worked by hand and on simulated members."""

import numpy as np
import pandas as pd
import pytest
from known_errors import DEGREE_KM, STATIONARY_TRACK, forecast_rows, moved, perfect_forecasts

from tcsys import UserError, score


def test_an_ensembles_crps_as_worked_by_hand():
    # The members lie -1, 1 and 3 degrees from the truth: 5/3 on average, and 2, 2 and 4 from each other.
    members = forecast_rows(("m1", 0, 24, 358.5), ("m2", 0, 24, 0.5), ("m3", 0, 24, 2.5))
    for forecasts, ensembles in [
        (members, {"m-mean": ["m?"]}),
        (
            pd.concat([members.assign(model="m-" + members["model"]), forecast_rows(("m-mean", 0, 24, 0.5))]),
            {},
        ),
    ]:
        row = score(forecasts, STATIONARY_TRACK, models=["m-mean"], ensembles=ensembles).iloc[0]
        found = row[["tpe_km", "crps_km"]] / DEGREE_KM
        assert list(found) == pytest.approx([1, 5 / 3 - 8 / 6])
    with pytest.raises(UserError, match="no model matches 'x'"):
        score(members, STATIONARY_TRACK, ensembles={"mean": ["m1", "x"]})


def reliable_members(tracks, size):
    """The truth and each member lie 100 km each way, independently, from a centre that no one knows."""
    random = np.random.default_rng(size)
    truth = perfect_forecasts(tracks)
    centre = moved(truth, "centre", *random.normal(0, 100, (2, len(truth))))
    members = (moved(centre, f"m{n}", *random.normal(0, 100, (2, len(truth)))) for n in range(size))
    return pd.concat(members, ignore_index=True)


@pytest.mark.parametrize("size", [2, 3, 5, 10])
def test_a_reliable_ensembles_spread_equals_its_error(tracks, size):
    row = score(reliable_members(tracks, size), tracks, models=["mean"], ensembles={"mean": ["m*"]}).iloc[0]
    assert row["spread_km"] / row["tpe_rmse_km"] == pytest.approx(1, abs=0.04)
    # Half the mean distance between two draws.
    assert row["crps_km"] == pytest.approx(50 * np.sqrt(np.pi), rel=0.04)


def test_spread_and_crps_allow_for_members_that_come_and_go(tracks):
    members = reliable_members(tracks, 4).sample(frac=0.5, random_state=0)
    mean = members.groupby(["storm", "init", "lead"], as_index=False)[["lat", "lon"]].mean()
    forecasts = pd.concat([members.assign(model="e-" + members["model"]), mean.assign(model="e-mean")])
    row = score(forecasts, tracks, models=["e-mean"]).iloc[0]
    assert row["crps_km"] == pytest.approx(50 * np.sqrt(np.pi), rel=0.04)
    assert row["n_ensemble"] == (members.groupby(["storm", "init"]).size() > 1).sum()
    assert row["spread_km"] / row["ensemble_rmse_km"] == pytest.approx(1, abs=0.04)


def test_a_stated_spread_is_not_passed_off_as_one_that_allows_for_size(tracks):
    row = score(moved(perfect_forecasts(tracks), "mean", 50).assign(spread_km=30.0), tracks).iloc[0]
    assert np.isnan(row["spread_km"])
    assert row["stated_spread_km"] == pytest.approx(30)
