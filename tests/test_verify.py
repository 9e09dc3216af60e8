import numpy as np
import pandas as pd
import pytest

from tcsys import UserError, score
from tcsys.verify.markdown import score_page

DEGREE_KM = 6371 * np.pi / 180
START = pd.Timestamp("2020-08-01")
TRUTH = pd.DataFrame(
    {
        "storm": "A",
        "time": pd.date_range(START, periods=4, freq="24h", unit="s"),
        "lat": 0.0,
        "lon": 359.5,
        "season": 2020,
    }
)


def forecasts(*rows):
    table = pd.DataFrame(rows, columns=["model", "day", "lead", "lon"])
    return table.assign(storm="A", init=START + pd.to_timedelta(table["day"], unit="D"), lat=0.0)


def test_models_are_compared_on_common_samples():
    given = forecasts(
        ("a", 0, 24, 0.5), ("a", 1, 24, 50), ("a", 3, 24, 9), ("a", 0, 48, 1.5), ("b", 0, 24, 356.5)
    )
    scores = score(given, TRUTH)
    assert list(scores.columns[:4]) == ["model", "lead", "n", "tpe_km"]
    assert scores[["model", "lead", "n", "n_own"]].to_numpy().tolist() == [
        ["a", 24, 1, 2],
        ["a", 48, 1, 1],
        ["b", 24, 1, 1],
    ]
    assert list(scores["tpe_km"]) == pytest.approx([DEGREE_KM, 2 * DEGREE_KM, 3 * DEGREE_KM])
    assert list(score(given, TRUTH, models=["a"])["n"]) == [2, 1]


def test_an_empty_comparison_is_not_silent(capsys):
    scores = score(forecasts(("a", 0, 24, 0), ("a", 2, 24, 0), ("b", 1, 24, 0)), TRUTH)
    assert list(scores["n"]) == [0, 0]
    assert "b has the fewest" in capsys.readouterr().err
    with pytest.raises(UserError, match="name storms alike"):
        score(forecasts(("a", 0, 24, 0)).assign(storm="B"), TRUTH)


def test_a_models_name_stays_text_in_markdown():
    page = score_page(score(forecasts(("<b>|x", 0, 24, 0.5)), TRUTH), "Title", ["A note."])
    assert r"| \<b\>\|x  | 111.2 |" in page
