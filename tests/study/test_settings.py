"""Mistakes in a study file."""

from pathlib import Path

import pytest

from tcsys import Study, UserError

STUDY = "tracks: t.csv\nsplit: {train: 2000-2010, test: 2011}\nmodels: [lstm]\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lstm", "lfinformr", "line 3: models: unknown model 'lfinformr'; did you mean 'lfinformer'"),
        ("lstm", "correct-bilstm", "needs a `guidance` section"),
        ("2011", "2009-2012", "split.test: .* must come after"),
        ("2011", "soon", "split.test: 'soon' is not a season"),
        ("tracks: t.csv\n", "", "tracks: this key is required"),
        ("split:", "#", "split: models need `train` and `test`"),
        (STUDY, "tracks: t.csv\nguidance: {source: wrf}", "cases: without a `split`, choose the cases"),
        (
            "[lstm]",
            "[lstm]\ncases: {starts: {A: 2011-08-01T03:00}}",
            "line 4: cases.starts.A: .* not at 00, 06",
        ),
        ("[lstm]", "[lstm]\ncases: {starts: {A: [1/8/2011]}}", "expected a time such as"),
        (
            "[lstm]",
            "[lstm]\ncases: {starts: {A: 2011-08-01}, months: 8}",
            "cases.months: `starts` names every",
        ),
        ("[lstm]", "[lstm]\nwrf: {hours: 24}", "wrf: this section needs"),
        ("[lstm]", "[lstm]\nguidance: {source: wrf}\nwrf: {hours: 24}", "72 h is past the end"),
    ],
)
def test_a_study_mistake_gives_file_and_key(old, new, message):
    Path("s.yaml").write_text(STUDY.replace(old, new))
    with pytest.raises(UserError, match=f"s.yaml.*{message}"):
        Study("s.yaml")
