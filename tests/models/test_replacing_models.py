"""Saving a model replaces only an earlier model of tcsys's, and only by a whole one."""

import errno
from pathlib import Path

import pytest
from released import (
    RELEASE,
    file_contents,
)
from typer.testing import CliRunner

from tcsys import TrainedModel, UserError
from tcsys.cli.main import app
from tcsys.models import state_files


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("weights.safetensors", "theirs"),
        ("model.json", '{"format": "layers-model", "name": "cliper"}'),
        ("model.json", "theirs"),
    ],
)
def test_train_overwrites_no_other_programs_file(name, text):
    Path("theirs").mkdir()
    Path("theirs", name).write_text(text)
    tracks = str(RELEASE / "study/tracks.csv")
    train_command = ["train", "cliper", "--tracks", tracks, "--seasons", "2015", "--out", "theirs"]
    with pytest.raises(UserError, match=f"{name} is not from a tcsys model"):
        CliRunner().invoke(app, train_command, catch_exceptions=False)
    with pytest.raises(UserError, match=f"{name} is not from a tcsys model"):
        TrainedModel.load(RELEASE / "models/gru").save("theirs")
    assert file_contents("theirs") == {Path("theirs", name): text.encode()}


def test_a_model_is_replaced_only_by_a_whole_one(monkeypatch):
    trees = TrainedModel.load(RELEASE / "models/correct-lightgbm")
    network = TrainedModel.load(RELEASE / "models/gru")
    trees.save("model")
    Path("model/notes.txt").write_text("mine")
    before = file_contents("model")

    def no_room(path, record):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as disk_full:
        disk_full.setattr(state_files, "write_record", no_room)
        with pytest.raises(OSError, match="No space"):
            network.save("model")
    assert file_contents("model") == before
    network.save("model")
    assert TrainedModel.load("model").name == "gru"
    assert {path.name for path in Path("model").iterdir()} == {
        "model.json",
        "weights.safetensors",
        "notes.txt",
    }
    Path("model/seed0.trees-1.txt").write_text("mine")
    with pytest.raises(UserError, match=r"trees-1\.txt is not from a tcsys model"):
        trees.save("model")
