"""A study's scores: the same as `verify` gives, whatever the order of its models, and however small it is."""

import re
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from outcomes import noisy, plain_outcome, without_figures  # noqa: F401
from support import synthetic_tracks

from tcsys import UserError, read_forecasts, score
from tcsys.study import results
from tcsys.study.paths import StudyPaths
from tcsys.tracks.tables import to_csv

TRACKS = synthetic_tracks(per_season=20, seasons=range(2017, 2020))
STORMS = list(TRACKS["storm"].unique())
START = TRACKS["time"].iloc[4]


def model_forecasts(model, storms=STORMS, km_a_day=100):
    random = np.random.default_rng(list(model.encode()))
    return noisy(TRACKS[TRACKS["storm"].isin(storms)], model, km_a_day, (24, 48), random)


def write(outcome):
    return results.write(outcome, StudyPaths(Path()))


def by_name(scores):
    return scores.set_index(["model", "lead"]).sort_index()


def one_case(model="wrf", **ending):
    """The forecast of a campaign of one case, with no basis, and its case table."""
    rows = model_forecasts(model, STORMS[:1]).query("init == @START").assign(basis="")
    case = {
        "case": "one",
        "storm": STORMS[0],
        "init": START,
        "state": "done",
        "track": "complete",
        "cause": "",
    }
    return rows, pd.DataFrame([case | {"core_hours": 0.5} | ending])


def page_text():
    return re.sub(r'(?s)src="[^"]*"|<script.*?</script>', "", Path("results/report.html").read_text())


@pytest.mark.slow
def test_no_corrected_guidance_is_set_aside_in_either_order(without_figures):
    dense = [model_forecasts(name) for name in ("mean-of-aids", "correct-blend", "cliper")]
    sparse = [model_forecasts(name, STORMS[:4]) for name in ("HWRF", "correct-lightgbm")]
    corrects = [("correct-blend", "mean-of-aids"), ("correct-lightgbm", "HWRF"), ("cliper", "")]
    first, second = (
        by_name(write(plain_outcome(TRACKS, [*dense, *sparse], dict(order))))
        for order in (corrects, corrects[::-1])
    )
    assert set(first["storms"]) == {4}
    pd.testing.assert_frame_equal(first, second)


def test_no_member_of_a_campaign_is_set_aside(without_figures):
    members = [model_forecasts("wrf-a"), model_forecasts("wrf-b", STORMS[:4])]
    scores = write(
        plain_outcome(TRACKS, [*members, model_forecasts("cliper")], {"cliper": ""}, one_case()[1])
    )
    assert set(scores["storms"]) == {4}


def test_the_order_of_equally_complete_models_does_not_choose_which_is_set_aside():
    parts = [
        model_forecasts("all"),
        model_forecasts("early", STORMS[:32]),
        model_forecasts("late", STORMS[-32:]),
    ]
    first, *others = (by_name(score(pd.concat(order), TRACKS, leads=[24])) for order in permutations(parts))
    assert sorted(first["storms"]) == [0, 32, 32]
    for other in others:
        pd.testing.assert_frame_equal(first, other)


def test_verify_gives_a_studys_table_from_its_forecasts(without_figures):
    sigmas = {"AVNO": 100, "correct-gru": 60, "correct-gru (own)": 30}
    sparse = [model_forecasts(name, STORMS[:12], sigma) for name, sigma in sigmas.items()]
    dense = {name: model_forecasts(name, km_a_day=150) for name in ("persistence", "cliper", "lstm", "gru")}
    corrects = dict.fromkeys(dense, "") | {"correct-gru": "AVNO"}
    ours = by_name(write(plain_outcome(TRACKS, [*sparse, *dense.values()], corrects)))
    theirs = by_name(score(read_forecasts("results/forecasts.csv"), TRACKS, against="AVNO"))
    assert ours.loc[("correct-gru", 24), ["storms", "rank"]].tolist() == [12, "best"]
    # A study gives only its correctors a skill against the guidance.
    skills = list(ours.filter(like="skill_guidance"))
    for models, columns in ((list(sigmas), ours.columns), (list(dense), ours.columns.drop(skills))):
        pd.testing.assert_frame_equal(ours.loc[models, columns], theirs.loc[models, columns], atol=0.02)


@pytest.mark.slow
def test_a_campaign_of_one_case_has_a_whole_report():
    rows, cases = one_case()
    scores = write(plain_outcome(TRACKS, [rows], {}, cases))
    assert scores[["model", "lead", "n", "basis"]].to_numpy().tolist() == [
        ["wrf", 24, 1, ""],
        ["wrf", 48, 1, ""],
    ]
    assert not re.search(r"\bnan\b|Basis|Bold|Square brackets", page_text())
    assert [path.name for path in Path("results/figures").glob("tracks-*.png")] == ["tracks-typical.png"]
    assert not Path("results/models.csv").exists()
    assert pd.read_csv("results/dropped.csv")["scored"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("rows", "ending"), [(0, {"state": "failed", "cause": "crash"}), (1, {"track": "lost"})]
)
def test_a_campaign_whose_one_case_reaches_no_lead_says_how_it_ended(rows, ending, without_figures):
    forecast, cases = one_case(**ending)
    assert write(plain_outcome(TRACKS, [forecast[:rows].assign(lead=6)], {}, cases)).empty
    assert "Nothing is scored yet" in page_text()
    assert all(f"<td>{word}</td>" in page_text() for word in ending.values())


def test_one_case_beside_forecasters_with_thousands_of_starts(without_figures):
    rows, cases = one_case()
    forecasters = {
        "cliper": model_forecasts("cliper", km_a_day=160),
        "lstm": model_forecasts("lstm", km_a_day=120),
    }
    scores = by_name(
        write(plain_outcome(TRACKS, [rows, *forecasters.values()], dict.fromkeys(forecasters, ""), cases))
    )
    assert set(scores["n"]) == {1}
    assert set(scores["rank"]) == {""}
    assert scores.loc[("lstm", 24), "n_own"] == scores.loc[("lstm", 24), "n_skill_cliper"] == 60 * 24
    assert scores.loc[("lstm", 24), "skill_cliper_pct"] == pytest.approx(25, abs=4)
    assert "wrf has the fewest" in page_text()
    assert re.search(r"WRF .*, n=1 .*\n. LSTM .*, n=1440 ", Path("results/tables/skill.md").read_text())
    assert "n=1 at 24 h, n=1 at 48 h" in Path("results/tables/lfinformer-table-4.md").read_text()
    all_starts = pd.read_csv("results/tables/own-samples.csv", index_col="model")
    assert all_starts.loc["lstm", "error 24 h"] == pytest.approx(120 * np.sqrt(np.pi / 2), rel=0.05)
    assert all_starts["samples 24 h"].tolist() == [1, 60 * 24, 60 * 24]


def test_a_tropical_study_scores_only_tropical_fixes_and_needs_stages(project, tracks):
    project.study(models=["persistence"], leads=[24], tropical=True)
    with pytest.raises(UserError, match="needs each fix's stage"):
        project.open().check()
    is_late = tracks.groupby("storm").cumcount() >= 20
    staged = tracks.assign(stage=is_late.map({False: "tropical", True: "extratropical"}))
    (project.folder / "tracks.csv").write_text(to_csv(staged))
    # Of each storm's 20 tropical fixes, 4 lack a day of history and 4 a tropical fix a day later.
    assert list(project.open().run()["n"]) == [12 * tracks.loc[tracks["season"] >= 2018, "storm"].nunique()]
