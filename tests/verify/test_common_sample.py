"""Models are compared on the starts that they all have, and one with too few is set aside."""

import pytest
from known_errors import DEGREE_KM, STATIONARY_TRACK, forecast_rows, noisy_models

from tcsys import UserError, score


def test_models_are_compared_on_common_samples():
    forecasts = forecast_rows(
        ("a", 0, 24, 0.5), ("a", 1, 24, 5), ("a", 3, 24, 9), ("a", 0, 48, 1.5), ("b", 0, 24, 356.5)
    )
    scores = score(forecasts, STATIONARY_TRACK)
    assert list(scores.columns[:4]) == ["model", "lead", "n", "tpe_km"]
    assert scores[["model", "lead", "n", "n_own"]].to_numpy().tolist() == [
        ["a", 24, 1, 2],
        ["a", 48, 1, 1],
        ["b", 24, 1, 1],
    ]
    assert list(scores["tpe_km"]) == pytest.approx([DEGREE_KM, 2 * DEGREE_KM, 3 * DEGREE_KM])
    assert list(score(forecasts, STATIONARY_TRACK, models=["a"])["n"]) == [2, 1]
    assert list(score(forecasts, STATIONARY_TRACK, models=["a"], history=24)["tpe_km"]) == pytest.approx(
        [5.5 * DEGREE_KM]
    )
    assert scores["tpe_low_km"].isna().all()
    assert set(scores["rank"]) == {""}


def test_a_sparse_aid_is_set_aside_and_named(tracks, capsys):
    forecasts = noisy_models(tracks, cliper=200, b=100, rare=10)
    forecasts = forecasts[(forecasts["model"] != "rare") | (forecasts["storm"] == "S201900")]
    scores = score(forecasts, tracks).set_index("model")
    assert list(scores["n"]) == [120 * 24, 120 * 24, 0]
    assert list(scores["rank"]) == ["", "best", ""]
    assert scores.loc["rare", "n_own"] == 24
    assert scores.loc["rare", "skill_cliper_pct"] == pytest.approx(95, abs=3)
    assert "too few storms in common with the rest: rare" in capsys.readouterr().err
    assert set(score(forecasts, tracks, models=["cliper", "b", "rare"])["n"]) == {24}
    assert "rare has the fewest" in capsys.readouterr().err


def test_an_empty_comparison_is_not_silent(capsys):
    apart = forecast_rows(("a", 0, 24, 0), ("a", 2, 24, 0), ("b", 1, 24, 0))
    assert list(score(apart, STATIONARY_TRACK)["n"]) == [2, 0]
    assert list(score(apart, STATIONARY_TRACK, models=["a", "b"])["n"]) == [0, 0]
    assert "no start has a forecast from them all. b has the fewest" in capsys.readouterr().err
    with pytest.raises(UserError, match="name storms alike"):
        score(forecast_rows(("a", 0, 24, 100)).assign(storm="B"), STATIONARY_TRACK)
    with pytest.raises(UserError, match="the track of A runs from"):
        score(forecast_rows(("a", 3, 24, 0)), STATIONARY_TRACK)
    with pytest.raises(UserError, match="no forecast has a lead of 12 h"):
        score(apart, STATIONARY_TRACK, leads=[12])
