"""The commands that set up a site and check it."""

from pathlib import Path

from typer.testing import CliRunner

from tcsys import Study, UserError
from tcsys.cli.main import app
from tcsys.core import shipped


def test_init_writes_valid_studies_and_keeps_edits():
    CliRunner().invoke(app, ["init", "new"], catch_exceptions=False)
    studies = sorted(Path("new/studies").iterdir())
    assert len(studies) == len(list(shipped.ROOT.glob("studies/*")))
    assert {Study(path).site_path for path in studies} == {Path("new/site.yaml").absolute()}
    Path("new/site.yaml").write_text("account: mine")
    CliRunner().invoke(app, ["init", "new"], catch_exceptions=False)
    assert Path("new/site.yaml").read_text() == "account: mine"


def test_doctor_names_data_that_cannot_be_used():
    Path("empty").mkdir()
    Path("site.yaml").write_text("data: {geog: empty, GFS: empty, fnl: absent, mine: empty}")
    result = CliRunner().invoke(app, ["doctor"])
    assert isinstance(result.exception, UserError)
    faults = [line for line in result.stdout.splitlines() if line.startswith("FAULT")]
    assert [line.split()[1] for line in faults] == ["data.geog:", "data.GFS:", "data.fnl:"]
