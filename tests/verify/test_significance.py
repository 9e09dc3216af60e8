"""Which model is marked as the best, and on which starts skill is measured."""

import numpy as np
import pandas as pd
import pytest
from known_errors import moved, noisy_models, perfect_forecasts
from support import DATA

from tcsys import read_forecasts, read_tracks, score


def test_best_is_marked_only_where_the_difference_is_significant(tracks):
    def ranks(forecasts):
        return list(score(forecasts, tracks)["rank"])

    forecasts = noisy_models(tracks, a=100, b=100, c=130)
    assert ranks(forecasts) == ["tied", "tied", ""]
    assert ranks(forecasts[forecasts["model"] != "b"]) == ["best", ""]
    assert (
        ranks(pd.concat([forecasts[forecasts["model"] == "a"].assign(model=name) for name in "xy"]))
        == ["tied"] * 2
    )
    # A hindcast is no rival of a forecast.
    assert ranks(forecasts.assign(basis=forecasts["model"].map({"a": "hindcast"}))) == ["", "best", ""]
    assert score(forecasts.sample(frac=1, random_state=0), tracks, models=list("abc")).equals(
        score(forecasts, tracks)
    )


def test_skill_is_on_the_starts_that_both_have_whatever_a_third_model_lacks(tracks):
    truth = perfect_forecasts(tracks)
    early = (truth["storm"] < "S2015").to_numpy()
    ours = moved(truth, "ours", np.where(early, 50, 150))
    forecasts = pd.concat([moved(truth, "CLIP", 200), ours, moved(truth[early], "third", 10)])
    row = score(forecasts, tracks, against="CLIP").set_index("model").loc["ours"]
    assert row["tpe_km"] == pytest.approx(50)
    assert list(row[["skill_cliper_pct", "skill_guidance_pct"]]) == pytest.approx([50, 50])
    assert row["n_skill_cliper"] == len(truth) == 2 * row["n"]


@pytest.mark.slow
@pytest.mark.needs("data")
def test_skill_in_real_decks_is_that_of_the_two_models_alone():
    decks = read_forecasts(DATA / "guidance/adeck_wp/awp_2018.tar.xz")
    best = read_tracks(DATA / "best_track/jtwc/bwp2018.zip")
    among_all = score(decks, best, leads=[72]).set_index("model")
    alone = score(decks, best, models=["AVNO", "CLIP"], leads=[72])["tpe_km"]
    assert among_all.loc["AVNO", "skill_cliper_pct"] == pytest.approx(100 * (1 - alone[0] / alone[1]))
