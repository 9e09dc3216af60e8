"""Intervals and tests hold their level, on simulated errors whose true mean is known."""

import numpy as np
import pandas as pd
import pytest
from known_errors import moved, perfect_forecasts, wild_models
from scipy import stats

from tcsys import score
from tcsys.verify.bootstrap import positive_ratio, storm_ratio
from tcsys.verify.inputs import prepare_input
from tcsys.verify.report.presentation import Presentation
from tcsys.verify.report.summaries import headline_table
from tcsys.verify.scores import VerificationResult


def simulated_storms(storms, runs, random):
    """Each storm's sum and count of errors whose true mean is 1. Storms differ, and errors persist within one."""
    counts = random.integers(3, 36, (storms, runs))
    noise = random.normal(size=(35, storms, runs))
    for step in range(1, len(noise)):
        noise[step] = 0.8 * noise[step - 1] + 0.6 * noise[step]
    errors = np.exp(0.5 * noise - 0.5**2 / 2) * random.lognormal(-(0.3**2) / 2, 0.3, (storms, runs))
    return (errors * (np.arange(35)[:, None, None] < counts)).sum(axis=0), counts.astype(float)


@pytest.mark.parametrize("storms", [10, 20, 40, 100])
def test_intervals_cover_the_truth_when_errors_are_correlated_within_storms(storms):
    found = positive_ratio(*simulated_storms(storms, 3000, np.random.default_rng(storms)))
    assert 0.93 <= np.mean((found.low <= 1) & (found.high >= 1)) <= 0.97


def test_a_paired_test_holds_its_level_and_agrees_with_students():
    random = np.random.default_rng(0)
    totals, counts = simulated_storms(30, 3000, random)
    found = storm_ratio((totals - counts) * random.choice([-1, 1], totals.shape), counts)
    assert 0.03 <= np.mean(found.p_value <= 0.05) <= 0.07
    assert np.array_equal(found.p_value <= 0.05, found.low * found.high > 0)
    normal = random.normal(0.15, 1, (80, 20))
    assert storm_ratio(normal, np.ones((80, 1))).p_value == pytest.approx(
        stats.ttest_1samp(normal, 0).pvalue, abs=0.04
    )


def test_repeating_a_storms_forecasts_does_not_narrow_the_interval():
    totals, counts = simulated_storms(30, 1, np.random.default_rng(0))
    for ratio in (storm_ratio, positive_ratio):
        assert ratio(4 * totals, 4 * counts).high == pytest.approx(ratio(totals, counts).high)


def test_intervals_of_error_and_skill_cover_the_truth_and_imply_no_negative_distance(tracks):
    scores = score(wild_models(tracks, 12, 400), tracks)[:-1].dropna(subset="tpe_low_km")
    assert len(scores) > 390
    assert scores["tpe_low_km"].min() > 0
    assert scores["skill_cliper_high_pct"].max() < 100
    assert 0.91 < (scores["tpe_low_km"].le(100) & scores["tpe_high_km"].ge(100)).mean() < 0.98
    assert (
        0.91 < (scores["skill_cliper_low_pct"].le(50) & scores["skill_cliper_high_pct"].ge(50)).mean() < 0.98
    )


def test_too_few_storms_get_no_interval_and_no_rank(tracks):
    result = VerificationResult(*prepare_input(wild_models(tracks, 9, 1), tracks))
    assert result.scores.filter(regex="_(low|high)_").isna().all(axis=None)
    assert result.differences[["low_km", "high_km", "p_value"]].isna().all(axis=None)
    assert set(result.scores["rank"]) == {""}
    assert "fewer than 10 storms there are no intervals" in headline_table(Presentation(result)).caption


def test_an_error_that_rests_on_one_storm_has_no_interval_and_a_steady_one_has_no_width(tracks):
    truth = perfect_forecasts(tracks[tracks["season"] == 2019])
    one = (truth["storm"] == "S201900").to_numpy()
    errors = {
        "bust": np.where(one, 3000, np.linspace(20, 21, len(one))),
        "once": 50.0 * one,
        "even": 40,
        "exact": 0,
    }
    forecasts = pd.concat(moved(truth, model, km) for model, km in errors.items())
    scores = score(forecasts, tracks)
    for end in ("tpe_low_km", "tpe_high_km"):
        assert list(scores[end]) == pytest.approx([np.nan, np.nan, 40, 0], nan_ok=True)
