"""A study's models/ folder: tcsys replaces its links there, and touches nothing of the user's."""

import shutil
from pathlib import Path

import pytest
from released import (
    QUICK_MODELS,
    copy_study,
    forget_plugins,  # noqa: F401
    shifted_sweep_folder,
)
from serial_sweeps import trials_run  # noqa: F401

from tcsys import UserError


def test_the_links_of_models_that_left_the_study_are_removed(trials_run):
    study = copy_study(models=["persistence"], guidance={"source": "cliper"}, leads=[24])
    assert Path("out/models/gru").is_symlink()
    assert set(study.sweep()) == {"persistence", "cliper"}
    assert {path.name for path in Path("out/models").iterdir()} == {"persistence", "cliper"}


def test_only_the_links_that_tcsys_made_are_touched(trials_run):
    study = copy_study(models=QUICK_MODELS)
    links = {"my-model": Path("../../spaces"), "for-the-paper": Path("out/models/gru").readlink()}
    for name, target in links.items():
        Path("out/models", name).symlink_to(target)
    study.sweep()
    assert {path.name for path in Path("out/models").iterdir()} == {*links, *QUICK_MODELS}
    assert {name: Path("out/models", name).readlink() for name in links} == links


@pytest.mark.parametrize("kind", ["link", "file", "copy with a note"])
def test_anything_in_the_way_of_a_link_is_refused_before_any_work(kind, trials_run):
    study = copy_study(follow_links=True, models=QUICK_MODELS)
    shutil.rmtree(shifted_sweep_folder())
    shutil.rmtree("out/models/correct-shifted")
    obstacle = Path("out/models/persistence")
    if kind != "copy with a note":
        shutil.rmtree(obstacle)
    if kind == "link":
        obstacle.symlink_to("../../tracks.csv")
    file = obstacle / "note.txt" if obstacle.is_dir() else obstacle
    file.touch()
    before = file.read_bytes()
    with pytest.raises(UserError, match="models/persistence is not a link that tcsys made"):
        study.sweep()
    assert not trials_run
    assert file.read_bytes() == before
