"""Training with settings of one's own or of another model, and the versions that a model records."""

import json
import tomllib
from pathlib import Path

import pytest
import torch
import yaml
from learning_data import GUIDANCE, TRACKS
from typer.testing import CliRunner

import tcsys
from tcsys import TrainedModel, UserError, train
from tcsys.cli.main import app
from tcsys.tracks.tables import to_csv

ROOT = Path(__file__).parents[2]


def test_set_changes_the_network_and_like_carries_it_to_other_seasons():
    Path("tracks.csv").write_text(to_csv(TRACKS))

    def run(*options):
        result = CliRunner().invoke(
            app, ["train", "gru", "--tracks", "tracks.csv", *options], catch_exceptions=False
        )
        assert result.exit_code == 0
        return TrainedModel.load(options[-1])

    first = run(
        "--seasons", "2017", "--set", "width=8", "--set", "epochs=2", "--lead", "96", "--out", "first"
    )
    second = run("--seasons", "2017-2018", "--like", "first", "--set", "epochs=1", "--out", "second")
    assert second.parameters == first.parameters | {"epochs": 1}
    assert (second.leads[-1], second.metadata["seasons"]) == (96, "2017-2018")
    # A GRU's three gates each have a square matrix of its width.
    assert (3 * 8, 8) in {values.shape for values in second.fits[0].state.values()}

    (fit,) = json.loads(Path("second/model.json").read_text())["fits"]
    assert (fit["software"]["tcsys"], fit["software"]["torch"]) == (tcsys.__version__, torch.__version__)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cots": 1}, "unknown setting 'cots'; did you mean 'cost'"),
        ({"cost": "much"}, "cost: expected a number"),
        ({"cost": -1}, "out of range"),
        ({"target": "both"}, "expected one of residual, absolute"),
    ],
)
def test_a_wrong_setting_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        train("correct-svm", TRACKS, "2017", GUIDANCE, settings=settings)


def test_another_models_settings_are_refused():
    with pytest.raises(UserError, match="another model, persistence"):
        train("cliper", TRACKS, "2017", like=train("persistence", TRACKS, "2017"))


def test_the_command_the_citation_and_the_package_give_one_version():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"tcsys {tcsys.__version__}\n"
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == tcsys.__version__
    version_file = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["version"]["path"]
    assert f'VERSION = "{tcsys.__version__}"' in (ROOT / version_file).read_text()
