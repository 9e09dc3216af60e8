"""The files of a report, from synthetic outcomes. Few tests draw the figures, which are most of the cost."""

import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known_errors import moved, noisy_models, perfect_forecasts
from outcomes import AWKWARD_NAME, synthetic_outcome, turning_tracks, without_figures  # noqa: F401

from tcsys import UserError
from tcsys.study import results
from tcsys.study.paths import StudyPaths
from tcsys.tracks import long_csv, tables
from tcsys.tracks.tables import to_csv
from tcsys.verify.inputs import prepare_input
from tcsys.verify.report import write_report
from tcsys.verify.report.presentation import Presentation
from tcsys.verify.scores import VerificationResult

TRACKS = turning_tracks()
OUTCOME = synthetic_outcome(TRACKS, folds=2)
SMALL = synthetic_outcome(
    TRACKS, 2, seeds=0, leads=(24, 48), sigmas={"wrf": 70, "cliper": 160, "correct-gru": 50}
)


@pytest.fixture(scope="module")
def study_paths(tmp_path_factory):
    paths = StudyPaths(tmp_path_factory.mktemp("study"))
    results.write(OUTCOME._replace(title=AWKWARD_NAME), paths)
    return paths


def write(outcome):
    return results.write(outcome, StudyPaths(Path()))


@pytest.mark.slow
def test_the_consolidated_table_has_every_split_fold_and_seed(study_paths):
    rows = pd.read_parquet(study_paths.result("all_scores.parquet"))
    assert len(pd.read_csv(study_paths.result("all_scores.csv"))) == len(rows)
    assert not rows.duplicated(["model", "lead", "split", "fold", "seed"]).any()
    # Six finished models and two seeds of two; five leads; two splits; two folds and both together.
    assert len(rows) == (6 + 2 * 2) * 5 * 2 * 3
    key = ["model", "lead", "split", "seed"]
    rows = rows.assign(total=rows["n"] * rows["tpe_km"])
    whole = rows[rows["fold"].isna()].groupby(key, dropna=False)[["n", "total"]].sum()
    parts = rows[rows["fold"].notna()].groupby(key, dropna=False)[["n", "total"]].sum()
    pd.testing.assert_frame_equal(whole, parts)
    lstm = rows.query("model == 'lstm' and lead == 24 and split == 'test' and fold.isna()")
    # The mean of a Rayleigh distribution, for the finished model's noise and its seeds'.
    assert list(lstm["tpe_km"]) == pytest.approx(np.sqrt(np.pi / 2) * np.array([140, 150, 150]), rel=0.06)
    assert lstm["tpe_km"].nunique() == 3
    scores = pd.read_csv(study_paths.result("scores.csv"))
    assert set(scores.loc[scores["rank"].notna(), "model"]) == {"correct-gru"}
    assert set(scores.loc[scores["skill_guidance_pct"].notna(), "model"]) == {
        "correct-gru",
        "correct-gru (own)",
    }
    assert len(pd.read_csv(study_paths.result("forecasts.csv"))) == scores["n"].sum()
    assert len(pd.read_csv(study_paths.result("trials.csv"))) == len(OUTCOME.trials)


@pytest.mark.slow
def test_the_papers_tables_set_our_figures_beside_the_published(study_paths):
    def paper(name):
        return pd.read_csv(study_paths.result(f"tables/{name}.csv"))

    rows = pd.read_parquet(study_paths.result("all_scores.parquet")).query("seed.isna()")
    ours = rows.query("model == 'lfinformer' and lead == 48")
    errors = paper("lfinformer-table-4").set_index(["model", "source"])["48 h"]
    assert errors["lfinformer", "published (other data)"] == 168.64
    assert errors["lfinformer", "ours"] == pytest.approx(ours["tpe_km"].iloc[0], abs=1e-4)
    folds = ours.query("split == 'test' and fold.notna()")["tpe_km"]
    found = paper("lfinformer-table-2").query("source == 'ours'")["48 h"]
    assert list(found) == pytest.approx([*folds, folds.mean(), folds.std()], abs=1e-4)
    found = paper("lfinformer-table-7").query("source == 'ours' and split == 'validation'")["latitude MAE"]
    expected = ours.query("split == 'validation' and fold.isna()")["lat_mae"].item()
    assert found.iloc[-1] == pytest.approx(expected, abs=1e-4)
    assert list(paper("lfinformer-table-8")["ms"][-2:]) == [0.25, 5.89]
    assert list(paper("correction-table-2")["model"][:2]) == ["wrf", "WRF"]
    assert paper("correction-table-4").set_index("model").loc["WRF", "MBE 72 h"] == -0.858
    assert not study_paths.result("tables/correction-table-3.csv").exists()


@pytest.mark.slow
def test_the_page_stands_alone_and_every_file_says_its_basis(study_paths):
    folder = study_paths.result("report.html").parent
    html = (folder / "report.html").read_text()
    pictures = list(folder.glob("figures/*.png"))
    assert len(pictures) == html.count('<img src="data:image/png') == html.count("src=") == 12
    assert all(png.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for png in pictures)
    assert all((folder / link).is_file() for link in re.findall(r'<a href="([^#"]+)"', html))
    assert "<b>" not in html
    assert "<td>skipped</td><td>there are no cubes</td>" in html
    assert all("Basis: synthetic." in path.read_text() for path in folder.glob("tables/*.[mt][de]*"))
    assert all("synthetic" in path.read_text() for path in folder.glob("*.csv") if path.stem != "cases")


@pytest.mark.slow
def test_an_unchanged_study_writes_nothing_and_a_changed_one_leaves_nothing_stale(without_figures):
    first = write(SMALL)
    html = Path("results/report.html")
    written_at = html.stat().st_mtime_ns
    pd.testing.assert_frame_equal(write(SMALL._replace(models=SMALL.models.assign(inference_ms=9))), first)
    assert html.stat().st_mtime_ns == written_at
    Path("results/scores.csv").write_text("edited")
    write(SMALL)
    assert len(pd.read_csv("results/scores.csv")) == len(first)
    Path("results/tables/mine.tex").touch()
    assert set(write(SMALL._replace(leads=(24,), cases=None, trials=None))["lead"]) == {24}
    assert not any(
        Path("results", name).exists() for name in ("cases.csv", "trials.csv", "tables/campaign.md")
    )
    assert Path("results/tables/mine.tex").exists()


@pytest.mark.parametrize("forecasts", [SMALL.forecasts[:0], pd.DataFrame(columns=SMALL.forecasts.columns)])
def test_a_study_with_nothing_finished_has_a_page(forecasts, without_figures):
    scores = write(SMALL._replace(forecasts=forecasts, models=SMALL.models.assign(state="running")))
    assert scores.empty
    assert list(scores.columns[:4]) == ["model", "lead", "n", "tpe_km"]
    assert "Nothing is scored yet" in Path("results/report.html").read_text()


def test_every_start_of_a_campaign_is_accounted_for(without_figures):
    cases = SMALL.cases.copy()
    rows = SMALL.forecasts.query("split == 'test'")
    cases.loc[:1, ["state", "track"]] = "failed", ""
    cases.loc[2:4, "track"] = "lost", "lost", "left the domain"
    ran = cases.assign(last=[0, 0, 24, 24, 24] + [48] * 19)[["storm", "init", "last"]]
    wrf = rows[rows["model"] != "cliper"].merge(ran).query("lead <= last")
    write(SMALL._replace(forecasts=pd.concat([wrf, rows[rows["model"] == "cliper"]]), cases=cases))
    dropped = pd.read_csv("results/dropped.csv").query("lead == 48").set_index("model").drop(columns="basis")
    assert dropped.loc["wrf"].equals(dropped.loc["correct-gru"])
    # Each of 24 storms has 24 starts that reach 24 h, and 20 that reach 48 h.
    assert dropped.loc["wrf"].tolist() == [48, 24 * 24, 19, 24 * 4, 0, 2, 1, 2, 24 * 19]
    assert dropped.loc["cliper"].tolist() == [48, 24 * 24, 19, 24 * 4, 24 * 20 - 19, 0, 0, 0, 0]


@pytest.mark.slow
def test_studies_are_joined_only_where_they_share_their_truth(without_figures):
    rows = SMALL.forecasts[SMALL.forecasts["storm"] > "S2018"]
    other = SMALL._replace(forecasts=rows.assign(lat=rows["lat"] + (rows["model"] == "correct-gru")))
    same = SMALL._replace(forecasts=rows)
    moved = SMALL._replace(tracks=TRACKS.assign(lat=TRACKS["lat"] + 0.1))
    scores = results.write_combined({"a": SMALL, "b": other, "c": moved}, Path("all")).query("lead == 24")
    assert list(scores["study"].unique()) == ["a and b together", "a", "b", "c"]
    together = scores[scores["study"] == "a and b together"].set_index("model")
    assert list(together.index) == ["wrf", "cliper", "a: correct-gru", "b: correct-gru"]
    assert set(together["storms"]) == {16}
    alone = write(same).query("lead == 24").set_index("model")
    assert (
        together.loc["a: correct-gru", "skill_guidance_pct"] == alone.loc["correct-gru", "skill_guidance_pct"]
    )
    assert Path("all/tables/3-b/errors.tex").exists()


@pytest.mark.slow
def test_a_report_claims_nothing_about_which_settings_matter(study_paths):
    # An adaptive search's late trials are both good and alike, even in the settings that have no effect.
    assert [path.name for path in study_paths.result("figures").glob("sweep-*.png")] == ["sweep-history.png"]


@pytest.mark.slow
def test_a_users_file_under_any_of_a_reports_names_is_found_before_the_report_is_made(study_paths):
    folder = study_paths.result("report.html").parent
    names = [path.relative_to(folder) for path in folder.rglob("*.*") if path.is_file()]
    for name in (name for name in names if not name.parts[0].startswith(".")):
        mine = Path("results", name)
        mine.parent.mkdir(parents=True, exist_ok=True)
        mine.touch()
        with pytest.raises(UserError, match=f"{name} is not from a report"):
            results.refuse_to_overwrite(StudyPaths(Path()), [])
        mine.unlink()


def test_the_model_table_shows_a_failure_and_missing_seeds(without_figures):
    models = SMALL.models.assign(seeds=[None, 1, 0, None], seeds_wanted=[None, 3, 3, None])
    models.loc[models["model"] == "gru", ["state", "reason"]] = "failed", "every trial diverged"
    write(SMALL._replace(models=models))
    tidy = pd.read_csv("results/models.csv", index_col="model")
    assert tidy.loc["gru", ["state", "seeds", "seeds_wanted"]].tolist() == ["failed", 0, 3]
    html = Path("results/report.html").read_text()
    assert "<td>GRU corrector</td><td>correct-gru</td><td>done</td><td>1 of 3</td>" in html
    assert "<td>gru</td><td>failed</td><td>0 of 3</td><td>every trial diverged</td>" in html
    assert "<td>cliper</td><td>done</td><td></td>" in html


@pytest.mark.slow
def test_the_page_shows_the_best_trials_and_says_that_there_are_more(study_paths):
    shown = pd.read_csv(study_paths.result("tables/trials.csv")).query("model == 'lstm'")
    others = OUTCOME.trials.query("model == 'lstm' and not chosen").nsmallest(4, "validation_km_per_day")
    assert list(shown["trial"]) == [f"fold 1: {name}" for name in ("t3", *others["trial"])]
    assert "Shows 10 of the 48" in study_paths.result("tables/trials.md").read_text()


@pytest.mark.slow
def test_no_figure_has_type_under_7_pt_at_the_width_of_an_article(study_paths):
    for path in study_paths.result("figures").glob("*.pdf"):
        pdf = path.read_bytes()
        width_pt = float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1])
        # Matplotlib writes the page as the file's first stream.
        page = zlib.decompressobj().decompress(pdf.partition(b"stream\n")[2])
        sizes = [float(size) for size in re.findall(rb"([\d.]+)\sTf", page)]
        assert min(sizes) * 345 / width_pt >= 7, path.name


def test_a_model_keeps_its_colour_in_every_chapter():
    def chapter(earlier, **sigmas):
        result = VerificationResult(*prepare_input(noisy_models(TRACKS, **sigmas), TRACKS))
        return Presentation(result, earlier).style_numbers

    first = chapter({}, a=50, b=100, c=200)
    second = chapter(first, d=20, c=50, a=200)
    assert (second["a"], second["c"]) == (first["a"], first["c"])
    assert len(set(second.values())) == 3


def test_a_report_opens_with_its_result_and_names_the_leads_of_each_note(without_figures):
    truth = pd.concat([perfect_forecasts(TRACKS, lead) for lead in (24, 72)])
    sparse = truth[(truth["lead"] == 24) | (truth["storm"] == "S201700")]
    forecasts = [moved(truth, "cliper", 200), moved(truth, "lstm", 150), moved(sparse, "few", 300)]
    write_report(pd.concat(forecasts), TRACKS, "out", sources={"tracks": ["jtwc/"]})
    _, result, sample, *_, notes = Path("out/scores.md").read_text().split("\n\n")
    assert result == (
        "At 72 h, LSTM has the lowest mean position error of 2 models, 150.0 km, and is significantly better than the "
        "rest. Its skill against CLIPER is 25.0% (95% interval 25.0 to 25.0)."
    )
    assert sample == (
        "That is on 384 common samples from 24 storms of 2017-2019 that formed in the West Pacific or Central "
        "Pacific, at all stages. The truth is the best tracks in jtwc/."
    )
    assert "in common with the rest: few at 72 h." in notes


def test_a_long_table_is_written_as_a_short_one_is(monkeypatch):
    monkeypatch.setattr(long_csv, "_ROWS_AT_ONCE", 4)
    rows = OUTCOME.forecasts[:9].assign(
        model=[AWKWARD_NAME, 'a,"b"\nc', None] * 3, lon=[359.99999, None, 1e-3] * 3
    )
    as_short = [to_csv(rows), to_csv(rows[:0])]
    monkeypatch.setattr(tables, "_LONG_TABLE_ROWS", 0)
    assert [to_csv(rows), to_csv(rows[:0])] == as_short


def test_a_report_overwrites_no_other_file(without_figures):
    Path("scores.csv").write_text("mine")
    with pytest.raises(UserError, match="not from a report"):
        write_report(SMALL.forecasts.query("split == 'test'"), TRACKS, ".")
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]
