"""The score table means what its captions say, on simulated forecasts whose answer is known."""

import numpy as np
import pandas as pd
import pytest
from outcomes import noisy
from support import DATA

from tcsys import read_forecasts, read_tracks, score
from tcsys.core.sphere import displace
from tcsys.verify.assessment import Assessment
from tcsys.verify.inputs import VerificationInput
from tcsys.verify.report.summaries import headline, score_tables


def exact(tracks):
    return noisy(tracks, "exact", 0, [24], np.random.default_rng(0))[["storm", "init", "lead", "lat", "lon"]]


def moved(forecasts, model, east_km, north_km=0.0):
    lat, lon = displace(forecasts["lat"], forecasts["lon"], east_km, north_km)
    return forecasts.assign(model=model, lat=lat, lon=lon)


def reliable_members(tracks, size):
    """The truth and each member lie 100 km each way, independently, from a centre that no one knows."""
    random = np.random.default_rng(size)
    truth = exact(tracks)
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
    made = pd.concat([members.assign(model="e-" + members["model"]), mean.assign(model="e-mean")])
    row = score(made, tracks, models=["e-mean"]).iloc[0]
    assert row["crps_km"] == pytest.approx(50 * np.sqrt(np.pi), rel=0.04)
    assert row["n_ensemble"] == (members.groupby(["storm", "init"]).size() > 1).sum()
    assert row["spread_km"] / row["ensemble_rmse_km"] == pytest.approx(1, abs=0.04)


def test_a_stated_spread_is_not_passed_off_as_one_that_allows_for_size(tracks):
    row = score(moved(exact(tracks), "mean", 50).assign(spread_km=30.0), tracks).iloc[0]
    assert np.isnan(row["spread_km"])
    assert row["stated_spread_km"] == pytest.approx(30)


def test_skill_is_on_the_starts_that_both_have_whatever_a_third_model_lacks(tracks):
    truth = exact(tracks)
    early = (truth["storm"] < "S2015").to_numpy()
    ours = moved(truth, "ours", np.where(early, 50, 150))
    made = pd.concat([moved(truth, "CLIP", 200), ours, moved(truth[early], "third", 10)])
    row = score(made, tracks, against="CLIP").set_index("model").loc["ours"]
    assert row["tpe_km"] == pytest.approx(50)
    assert list(row[["skill_cliper_pct", "skill_guidance_pct"]]) == pytest.approx([50, 50])
    assert row["n_skill_cliper"] == len(truth) == 2 * row["n"]


def wild_models(tracks, storms, count):
    """Against CLIP's 200 km, each model's true mean error is 100 km. Its errors differ widely between storms."""
    random = np.random.default_rng(storms)
    truth = exact(tracks).groupby("storm").head(3)[: 3 * storms]
    errors = 100 * random.lognormal(-(0.8**2) / 2, 0.8, (count, storms)).repeat(3, axis=1)
    models = (moved(truth, f"m{index}", km) for index, km in enumerate(errors))
    return pd.concat([*models, moved(truth, "CLIP", 200)])


def test_intervals_of_error_and_skill_cover_the_truth_and_imply_no_negative_distance(tracks):
    scores = score(wild_models(tracks, 12, 400), tracks)[:-1].dropna(subset="tpe_low_km")
    assert len(scores) > 390
    assert scores["tpe_low_km"].min() > 0
    assert scores["skill_cliper_high_pct"].max() < 100
    assert 0.91 < (scores["tpe_low_km"].le(100) & scores["tpe_high_km"].ge(100)).mean() < 0.98
    assert (
        0.91 < (scores["skill_cliper_low_pct"].le(50) & scores["skill_cliper_high_pct"].ge(50)).mean() < 0.98
    )


def test_a_table_shows_both_ends_of_an_interval(tracks):
    assessment = Assessment(VerificationInput.of(wild_models(tracks, 12, 1), tracks))
    row = assessment.scores.iloc[0]
    assert f"[{row['tpe_low_km']:.1f}, {row['tpe_high_km']:.1f}]" in next(headline(assessment)).markdown()
    ends = f"[{row['skill_cliper_low_pct']:.1f}, {row['skill_cliper_high_pct']:.1f}]"
    assert ends in next(score_tables(assessment)).markdown()


def test_too_few_storms_get_no_interval_and_no_rank(tracks):
    assessment = Assessment(VerificationInput.of(wild_models(tracks, 9, 1), tracks))
    assert assessment.scores.filter(regex="_(low|high)_").isna().all(axis=None)
    assert assessment.differences[["low_km", "high_km", "p_value"]].isna().all(axis=None)
    assert set(assessment.scores["rank"]) == {""}
    assert "fewer than 10 storms there are no intervals" in next(headline(assessment)).caption


def test_an_error_that_rests_on_one_storm_has_no_interval_and_a_steady_one_has_no_width(tracks):
    truth = exact(tracks[tracks["season"] == 2019])
    one = (truth["storm"] == "S201900").to_numpy()
    errors = {
        "bust": np.where(one, 3000, np.linspace(20, 21, len(one))),
        "once": 50.0 * one,
        "even": 40,
        "exact": 0,
    }
    made = pd.concat(moved(truth, model, km) for model, km in errors.items())
    scores = score(made, tracks)
    for end in ("tpe_low_km", "tpe_high_km"):
        assert list(scores[end]) == pytest.approx([np.nan, np.nan, 40, 0], nan_ok=True)


@pytest.mark.needs("data")
def test_skill_in_real_decks_is_that_of_the_two_models_alone():
    decks = read_forecasts(DATA / "guidance/adeck_wp/awp_2018.tar.xz")
    best = read_tracks(DATA / "best_track/jtwc/bwp2018.zip")
    among_all = score(decks, best, leads=[72]).set_index("model")
    alone = score(decks, best, models=["AVNO", "CLIP"], leads=[72])["tpe_km"]
    assert among_all.loc["AVNO", "skill_cliper_pct"] == pytest.approx(100 * (1 - alone[0] / alone[1]))
