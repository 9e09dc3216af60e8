"""The files of a report, from synthetic outcomes. Few tests draw the figures, which are most of the cost."""

import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from matplotlib.figure import Figure
from outcomes import noisy, synthetic_outcome
from support import synthetic_tracks, table, tcsys

from tcsys import UserError
from tcsys.core.coast import land_outlines
from tcsys.study import results
from tcsys.study.paths import StudyPaths
from tcsys.tracks.tables import to_csv
from tcsys.verify import long_csv
from tcsys.verify.report import page, write_report
from tcsys.verify.report.display import Table, number
from tcsys.verify.report.maps import _clipped, draw_forecasts, forecast_map

TRACKS = synthetic_tracks(per_season=8, seasons=range(2017, 2020))
# The last storm doubles back.
TRACKS.loc[TRACKS.index[-8:], "lat"] -= np.arange(1, 9) * 1.5
OUTCOME = synthetic_outcome(TRACKS, folds=2)
SMALL = synthetic_outcome(
    TRACKS, 2, seeds=0, leads=(24, 48), sigmas={"wrf": 70, "cliper": 160, "correct-gru": 50}
)
HOSTILE = r"=<b>$x^_|[a](b) 100% \end{tabular}"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    paths = StudyPaths(tmp_path_factory.mktemp("study"))
    results.write(OUTCOME._replace(title=HOSTILE), paths)
    return paths


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(page.Chapter, "_pictures", lambda self, drawings: [])


def write(outcome):
    return results.write(outcome, StudyPaths(Path()))


def test_the_consolidated_table_has_every_split_fold_and_seed(written):
    rows = pd.read_parquet(written.result("all_scores.parquet"))
    assert len(pd.read_csv(written.result("all_scores.csv"))) == len(rows)
    assert not rows.duplicated(["model", "lead", "split", "fold", "seed"]).any()
    # Six finished models and two seeds of two; five leads; two splits; two folds and both together.
    assert len(rows) == (6 + 2 * 2) * 5 * 2 * 3
    key, rows = ["model", "lead", "split", "seed"], rows.assign(total=rows["n"] * rows["tpe_km"])
    whole, parts = (
        each.groupby(key, dropna=False)[["n", "total"]].sum()
        for _, each in rows.groupby(rows["fold"].notna())
    )
    pd.testing.assert_frame_equal(whole, parts)
    lstm = rows.query("model == 'lstm' and lead == 24 and split == 'test' and fold.isna()")
    # The mean of a Rayleigh distribution, for the finished model's noise and its seeds'.
    assert list(lstm["tpe_km"]) == pytest.approx(np.sqrt(np.pi / 2) * np.array([140, 150, 150]), rel=0.06)
    assert lstm["tpe_km"].nunique() == 3
    scores = pd.read_csv(written.result("scores.csv"))
    assert set(scores.loc[scores["rank"].notna(), "model"]) == {"correct-gru"}
    assert set(scores.loc[scores["skill_guidance_pct"].notna(), "model"]) == {
        "correct-gru",
        "correct-gru (own)",
    }
    assert len(pd.read_csv(written.result("forecasts.csv"))) == scores["n"].sum()
    assert len(pd.read_csv(written.trials)) == len(OUTCOME.trials)


def test_the_papers_tables_set_our_figures_beside_the_published(written):
    def paper(name):
        return pd.read_csv(written.result(f"tables/{name}.csv"))

    rows = pd.read_parquet(written.result("all_scores.parquet")).query("seed.isna()")
    ours = rows.query("model == 'lfinformer' and lead == 48")
    errors = paper("lfinformer-table-4").set_index(["model", "source"])["48 h"]
    assert errors["lfinformer", "published (other data)"] == 168.64
    assert errors["lfinformer [synthetic]", "ours"] == pytest.approx(ours["tpe_km"].iloc[0], abs=1e-4)
    folds = ours.query("split == 'test' and fold.notna()")["tpe_km"]
    found = paper("lfinformer-table-2").query("source == 'ours'")["48 h"]
    assert list(found) == pytest.approx([*folds, folds.mean(), folds.std()], abs=1e-4)
    found = paper("lfinformer-table-7").query("source == 'ours' and split == 'validation'")["latitude MAE"]
    expected = ours.query("split == 'validation' and fold.isna()")["lat_mae"].item()
    assert found.iloc[-1] == pytest.approx(expected, abs=1e-4)
    assert list(paper("lfinformer-table-8")["ms"][-2:]) == [0.25, 5.89]
    assert list(paper("correction-table-2")["model"][:2]) == ["wrf [synthetic]", "WRF"]
    assert paper("correction-table-4").set_index("model").loc["WRF", "MBE 72 h"] == -0.858
    assert not written.result("tables/correction-table-3.csv").exists()


def test_the_page_stands_alone_and_every_file_says_its_basis(written):
    folder = written.result("report.html").parent
    html = (folder / "report.html").read_text()
    pictures = list(folder.glob("figures/*.png"))
    assert len(pictures) == html.count('<img src="data:image/png') == html.count("src=") == 10
    assert all(each.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for each in pictures)
    assert all((folder / link).is_file() for link in re.findall(r'<a href="([^#"]+)"', html))
    assert "<b>" not in html
    assert "<td>skipped</td><td>there are no cubes</td>" in html
    assert all("Basis: synthetic." in path.read_text() for path in folder.glob("tables/*.[mt][de]*"))
    assert all("synthetic" in path.read_text() for path in folder.glob("*.csv") if path.stem != "cases")


def test_an_unchanged_study_writes_nothing_and_a_changed_one_leaves_nothing_stale(undrawn):
    first, html = write(SMALL), Path("results/report.html")
    made = html.stat().st_mtime_ns
    pd.testing.assert_frame_equal(write(SMALL._replace(models=SMALL.models.assign(inference_ms=9))), first)
    assert html.stat().st_mtime_ns == made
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
def test_a_study_with_nothing_finished_has_a_page(forecasts, undrawn):
    scores = write(SMALL._replace(forecasts=forecasts, models=SMALL.models.assign(state="running")))
    assert scores.empty
    assert list(scores.columns[:4]) == ["model", "lead", "n", "tpe_km"]
    assert "Nothing is scored yet" in Path("results/report.html").read_text()


def test_every_start_of_a_campaign_is_accounted_for(undrawn):
    cases, rows = SMALL.cases.copy(), SMALL.forecasts.query("split == 'test'")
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


def test_studies_are_joined_only_where_they_share_their_truth(undrawn):
    rows = SMALL.forecasts[SMALL.forecasts["storm"] > "S2018"]
    other = SMALL._replace(forecasts=rows.assign(lat=rows["lat"] + (rows["model"] == "correct-gru")))
    same = SMALL._replace(forecasts=rows)
    moved = SMALL._replace(tracks=TRACKS.assign(lat=TRACKS["lat"] + 0.1))
    scores = results.combine({"a": SMALL, "b": other, "c": moved}, Path("all")).query("lead == 24")
    assert list(scores["study"].unique()) == ["a and b together", "a", "b", "c"]
    together = scores[scores["study"] == "a and b together"].set_index("model")
    assert list(together.index) == ["wrf", "cliper", "a: correct-gru", "b: correct-gru"]
    assert set(together["storms"]) == {16}
    alone = write(same).query("lead == 24").set_index("model")
    assert (
        together.loc["a: correct-gru", "skill_guidance_pct"] == alone.loc["correct-gru", "skill_guidance_pct"]
    )
    assert Path("all/tables/3-b/errors.tex").exists()


def test_a_report_claims_nothing_about_which_settings_matter(written):
    # An adaptive search's late trials are both good and alike, even in the settings that have no effect.
    assert [path.name for path in written.result("figures").glob("sweep-*.png")] == ["sweep-history.png"]


def test_a_users_file_under_any_of_a_reports_names_is_found_before_the_report_is_made(written):
    folder = written.result("report.html").parent
    names = [path.relative_to(folder) for path in folder.rglob("*.*") if path.is_file()]
    for name in (name for name in names if not name.parts[0].startswith(".")):
        mine = Path("results", name)
        mine.parent.mkdir(parents=True, exist_ok=True)
        mine.touch()
        with pytest.raises(UserError, match=f"{name} is not from a report"):
            results.refuse_to_overwrite(StudyPaths(Path()), [])
        mine.unlink()


def test_the_model_table_shows_a_failure_and_missing_seeds(undrawn):
    models = SMALL.models.assign(seeds=[None, 1, 0, None], seeds_wanted=[None, 3, 3, None])
    models.loc[models["model"] == "gru", ["state", "reason"]] = "failed", "every trial diverged"
    write(SMALL._replace(models=models))
    tidy = pd.read_csv("results/models.csv", index_col="model")
    assert tidy.loc["gru", ["state", "seeds", "seeds_wanted"]].tolist() == ["failed", 0, 3]
    html = Path("results/report.html").read_text()
    assert "<td>correct-gru [synthetic]</td><td>done</td><td>1 of 3</td>" in html
    assert "<td>gru</td><td>failed</td><td>0 of 3</td><td>every trial diverged</td>" in html
    assert "<td>cliper [synthetic]</td><td>done</td><td></td>" in html


def test_a_long_table_is_written_as_a_short_one_is(monkeypatch):
    monkeypatch.setattr(long_csv, "_ROWS_AT_ONCE", 4)
    rows = OUTCOME.forecasts[:9].assign(
        model=[HOSTILE, 'a,"b"\nc', None] * 3, lon=[359.99999, None, 1e-3] * 3
    )
    assert long_csv.long_csv(rows).decode() == to_csv(rows)
    assert long_csv.long_csv(rows[:0]).decode() == to_csv(rows[:0])


def test_a_users_words_stay_text_in_every_form():
    shown = Table("t", "Title", "Caption.", [("", HOSTILE), ("", "x")], [[HOSTILE, number(-1.25, 2, "best")]])
    assert r"| =\<b\>\$x^\_\|[a]\(b) 100% \\end{tabular} | **-1.25** |" in shown.markdown()
    assert r"100\% \textbackslash{}end\{tabular\} & \textbf{$-$1.25} \\" in shown.latex()
    assert pd.read_csv(io.StringIO(shown.csv())).to_dict("records") == [
        {f"'{HOSTILE}": f"'{HOSTILE}", "x": -1.25}
    ]


def foreign_table(rows):
    names = [["Ω-λ", number(1)], ["台風 ά", number(2)], ["Météo", number(3)]]
    return Table("t", "Title", "Basis: 再分析.", [("β", "模型"), ("", "x")], names * rows)


def test_greek_and_chinese_names_are_spelled_for_latex():
    latex = foreign_table(1).latex()
    assert r"$\Omega$-$\lambda$ & 1.0" in latex
    assert r"\tcsysletter{台}{53F0}\tcsysletter{風}{98A8}" in latex
    assert latex.index(r"\providecommand{\tcsysletter}") < latex.index(r"\begin{table}")


@pytest.mark.needs("pdflatex")
def test_pdflatex_accepts_greek_and_chinese_names():
    Path("short.tex").write_text(foreign_table(1).latex())
    Path("long.tex").write_text(foreign_table(20).latex())
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}"
        r"\begin{document}\listoftables\input{short}\input{long}\end{document}"
    )
    # The second pass reads the list of tables.
    for _ in range(2):
        done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], input=b"", capture_output=True)
        assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(("lon", "side"), [(180, 1), (360, -1)])
def test_a_map_does_not_break_at_0_or_180_degrees(lon, side):
    track = TRACKS[TRACKS["storm"] == "S201700"]
    track = track.assign(lon=(track["lon"] - track["lon"].iloc[2] + lon) % 360, lat=side * track["lat"])
    made = noisy(track, "_a$", 30, (24, 48), np.random.default_rng(0))
    made = made[made["init"] == track["time"].iloc[1]]
    axes = Figure().add_subplot()
    draw_forecasts(axes, made, track, {"_a$": 0}, {"_a$": "idealised (no claim of skill)"})
    west, east = axes.get_xlim()
    assert west < lon < east < west + 30
    drawn = [line.get_xydata() for line in axes.lines] + [cone.get_xy() for cone in axes.patches]
    assert len(axes.patches) == 2
    assert all(west < points[:, 0].min() <= points[:, 0].max() < east for points in drawn)
    assert " _a$ [idealised]" in axes.get_legend_handles_labels()[1]
    forecast_map(made, track, "map.PNG")
    assert Path("map.PNG").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(UserError, match=r"\.png or \.pdf"):
        forecast_map(made, track, "map.gif")


def test_verify_writes_a_report_on_as_little_as_one_forecast():
    Path("best.csv").write_text(to_csv(TRACKS))
    Path("one.csv").write_text(to_csv(SMALL.forecasts[:1].assign(model=HOSTILE + "台風")))
    done = tcsys("verify", "one.csv", "--tracks", "best.csv", "--report", "out")
    assert list(table(done)["n"]) == [1]
    assert done.stderr == f"The report is {Path('out/report.html').resolve()}\n"
    assert done.stdout == Path("out/scores.csv").read_text()


def test_a_report_overwrites_no_other_file(undrawn):
    Path("scores.csv").write_text("mine")
    with pytest.raises(UserError, match="not from a report"):
        write_report(SMALL.forecasts.query("split == 'test'"), TRACKS, ".")
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


@pytest.mark.needs("chromium")
def test_a_browser_shows_the_page_with_no_other_file(written):
    from playwright.sync_api import sync_playwright

    address = Path(shutil.copy(written.result("report.html"), ".")).resolve().as_uri()
    with sync_playwright() as playwright:
        options = {"executable_path": shutil.which("chromium"), "args": ["--disable-background-networking"]}
        tab, asked = playwright.chromium.launch(**options).new_page(offline=True), []
        tab.on("request", lambda request: asked.append(request.url))
        tab.goto(address)
        assert tab.inner_text("h1") == HOSTILE
        assert tab.evaluate("[...document.images].filter(image => image.naturalWidth > 1000).length") == 10
    assert [url for url in asked if not url.startswith("data:")] == [address]


def test_land_pressed_into_a_map_keeps_its_area():
    random = np.random.default_rng(0)
    for west, south in [(94, 12), *random.uniform([0, -60], [360, 10], (20, 2))]:
        box = west, south, west + 70, south + 55
        outlines = land_outlines(box[0], box[2], box[1], box[3])
        for outline in sorted(outlines, key=len)[-3:]:
            x, y = _clipped(outline, box).T
            area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
            assert area == pytest.approx(shapely.clip_by_rect(shapely.Polygon(outline), *box).area, abs=5)
