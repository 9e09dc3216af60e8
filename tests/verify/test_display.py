"""The report's tables as Markdown, LaTeX and CSV."""

import io
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_errors import noisy_models, wild_models
from outcomes import AWKWARD_NAME

from tcsys import score
from tcsys.verify.inputs import prepare_input
from tcsys.verify.report.display import DisplayTable, Heading, number_cell
from tcsys.verify.report.latex import latex_table
from tcsys.verify.report.presentation import Presentation
from tcsys.verify.report.summaries import headline_table, score_tables
from tcsys.verify.scores import VerificationResult


def test_a_table_shows_both_ends_of_an_interval(tracks):
    result = VerificationResult(*prepare_input(wild_models(tracks, 12, 1), tracks))
    row = result.scores.iloc[0]
    assert (
        f"[{row['tpe_low_km']:.1f}, {row['tpe_high_km']:.1f}]"
        in headline_table(Presentation(result)).markdown()
    )
    ends = f"[{row['skill_cliper_low_pct']:.1f}, {row['skill_cliper_high_pct']:.1f}]"
    assert ends in next(score_tables(Presentation(result))).markdown()


def shown_tables(forecasts, tracks, **options):
    shown = Presentation(VerificationResult(*prepare_input(forecasts, tracks, **options)))
    return {table.name: table for table in [headline_table(shown), *score_tables(shown)]}


def test_a_shared_basis_is_a_note_and_any_other_is_a_tag(tracks):
    idealised = "idealised (synthetic analyses; no claim of skill)"
    revised = "revised best track (smoothed)"
    basis = {"wrf": idealised, "a": f"{idealised}; {revised}", "b": f"{revised}; {idealised}"}
    forecasts = noisy_models(tracks, wrf=100, a=50, b=80)
    tables = shown_tables(forecasts.assign(basis=forecasts["model"].map(basis)), tracks, against="wrf")
    errors = tables["errors"]
    assert [row[0].text for row in errors.cells[:3]] == ["WRF", *(f"{m} [revised best track]" for m in "ab")]
    assert [row[1].mark for row in errors.cells[:3]] == ["", "best", ""]
    note = f"Basis: {idealised}. Basis where tagged: {revised}."
    assert errors.markdown().endswith(f"|\n\n{note}\n")
    assert note in latex_table(errors).partition(r"\bottomrule")[2]
    assert pd.read_csv(io.StringIO(errors.csv()))["basis"][0] == idealised
    # Only the two correctors have a skill, so their labels are shared there.
    assert [(row[0].text, row[1].text[-1]) for row in tables["skill"].cells] == [("a", "†"), ("b", "†")]
    assert "not a fair contest" in tables["skill"].caption


def test_a_tables_csv_has_its_intervals_marks_and_whole_counts(tracks):
    forecasts = noisy_models(tracks, **{"lstm": 100, "gru": 100, "correct-svm": 200})
    scores = score(forecasts, tracks).set_index("model")
    table = shown_tables(forecasts, tracks)["errors"]
    assert [row[0].text for row in table.cells[:3]] == ["LSTM", "GRU", "SVM corrector"]
    assert "\nsamples,2880,,,\n" in table.csv()
    found = pd.read_csv(io.StringIO(table.csv()), index_col="model")[:3]
    np.testing.assert_allclose(
        found[["24 h low", "24 h high"]], scores[["tpe_low_km", "tpe_high_km"]], atol=1e-4
    )
    assert found["24 h mark"].dropna().to_dict() == {
        scores["tpe_km"].idxmin(): "lowest tied",
        scores["tpe_km"][:2].idxmax(): "tied",
    }


def test_a_table_of_some_models_says_which_it_lacks(tracks):
    forecasts = noisy_models(tracks, a=100, b=100)
    forecasts.loc[forecasts["model"] == "b", "wind_kt"] = None
    tables = shown_tables(forecasts, tracks)
    assert "Shows 1 of the 2 models, those that have this score, and not b." in tables["wind"].caption
    assert "Shows" not in tables["pressure"].caption


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 12)), min_size=1, max_size=20),
    st.integers(30, 90),
)
def test_a_split_table_has_every_column_once_and_each_part_fits(columns, letters):
    headings = [Heading(str(number), group) for number, (group, _) in enumerate(columns)]
    row = ["name", *(number_cell(10.0**digits) for _, digits in columns)]
    parts = DisplayTable("t", "Title", "", [Heading("model"), *headings], [row]).split(letters)
    assert [heading for part in parts for heading in part.headings[1:]] == headings
    for part in parts:
        assert part.cells[0][0].text == "name"
        assert len("  ".join(cell.text for cell in part.cells[0])) <= letters


def test_the_coverage_table_says_where_a_radius_is_missing(tracks):
    forecasts = noisy_models(tracks, (24, 48, 72), a=100)
    lacks = (forecasts["lead"] == 72) | ((forecasts["lead"] == 48) & (forecasts["storm"] > "S201000"))
    forecasts.loc[lacks, ["radius67_km", "radius90_km"]] = None
    _, whole, partial, missing, *_ = shown_tables(forecasts, tracks)["coverage"].cells[0]
    assert float(whole.text) == pytest.approx(67, abs=3)
    assert partial.text.endswith(", n=20")
    assert missing.text == "no radius"


def test_a_users_words_stay_text_in_every_form():
    shown = DisplayTable(
        "t",
        "Title",
        "Caption.",
        [Heading(AWKWARD_NAME), Heading("x")],
        [[AWKWARD_NAME, number_cell(-1.25, 2, "best")]],
    )
    assert r"| =\<b\>\$x^\_\|[a]\(b) 100% \\end{tabular} | **-1.25** |" in shown.markdown()
    assert r"\textbackslash{}end\{tabular\}\end{tabular} & \textbf{$-$1.25} \\" in latex_table(shown)
    assert pd.read_csv(io.StringIO(shown.csv())).to_dict("records") == [
        {f"'{AWKWARD_NAME}": f"'{AWKWARD_NAME}", "x": -1.25, "x mark": "best"}
    ]


def foreign_table(rows):
    names = [
        ["Ω-λ", number_cell(1)],
        ["台風 ά", number_cell(2)],
        ["Météo Đà Nẵng «Тайфун»\x01", number_cell(3)],
    ]
    return DisplayTable(
        "t", "Title", "Basis: 再分析.", [Heading("模型", group="β"), Heading("x")], names * rows
    )


def test_greek_and_chinese_names_are_spelled_for_latex():
    latex = latex_table(foreign_table(1))
    assert r"$\Omega$-$\lambda$ & 1.0" in latex
    assert r"\tcsysletter{台}{53F0}\tcsysletter{風}{98A8}" in latex
    assert latex.index(r"\providecommand{\tcsysletter}") < latex.index(r"\begin{table}")


@pytest.mark.slow
@pytest.mark.needs("pdflatex")
def test_pdflatex_accepts_other_scripts_and_a_wide_table_needs_no_shrinking(tracks):
    Path("short.tex").write_text(latex_table(foreign_table(1)))
    Path("long.tex").write_text(latex_table(foreign_table(20)))
    forecasts = noisy_models(tracks, (6, 12, 24, 36, 48, 72, 96, 120), cliper=200, lfinformer=150)
    Path("wide.tex").write_text("".join(map(latex_table, shown_tables(forecasts, tracks).values())))
    # With nothing to shrink it, a table that is too wide for the line is reported as overfull.
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}\renewcommand{\resizebox}[3]{#3}"
        r"\begin{document}\listoftables\input{short}\input{long}\input{wide}\end{document}"
    )
    # The second pass reads the list of tables.
    for _ in range(2):
        done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], input=b"", capture_output=True)
        assert done.returncode == 0, done.stdout
    assert b"Overfull" not in done.stdout
