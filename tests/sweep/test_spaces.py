"""Reading and checking search spaces."""

from pathlib import Path

import pytest
from released import (
    copy_study,
    forget_plugins,  # noqa: F401
    open_study,
)

from tcsys import Study, UserError
from tcsys.models.registry import MODELS
from tcsys.sweep.spaces import first_trial, load_space

STUDY = "tracks: t.csv\nsplit: {train: 2000-2010, test: 2011}\nmodels: [lstm]\n"


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("widht: 3", "did you mean 'width'"),
        ("width: [8, 1.5]", "whole number"),
        ("dropout: {log: [0, 0.5]}", "above 0"),
        ("dropout: 1", "out of range"),
        ("learning_rate: {normal: [1, 2]}", "expected a value"),
    ],
)
def test_a_search_space_is_checked_before_any_work(space, message):
    Path("s.yaml").write_text(STUDY + "sweep: {spaces: .}")
    Path("recurrent.yaml").write_text(space)
    with pytest.raises(UserError, match=f"recurrent.yaml, line 1: .*{message}"):
        Study("s.yaml")


@pytest.mark.parametrize("spec", [spec for spec in MODELS.values() if spec.space], ids=lambda spec: spec.name)
def test_each_shipped_space_holds_the_defaults(spec):
    first = first_trial(load_space(spec, None), spec.defaults)
    assert first
    assert first.items() <= spec.defaults.items()


def test_a_models_file_comes_before_its_familys():
    Path("gru.yaml").write_text("width: 7")
    assert load_space(MODELS["gru"], Path()) == {"width": ("choice", (7,))}
    assert len(load_space(MODELS["lstm"], Path())) > 1


def test_a_plugins_switch_can_be_swept():
    copy_study()
    Path("shifted.py").write_text(Path("shifted.py").read_text().replace("epochs=4", "epochs=4, bias=True"))
    space = Path("spaces/correct-shifted.yaml")
    space.write_text("bias: [false, true]")
    assert open_study().spaces["correct-shifted"] == {"bias": ("choice", (False, True))}
    for text, message in [
        ("flase", "expected true or false"),
        ("{uniform: [false, true]}", "expected a value"),
    ]:
        space.write_text(f"bias: {text}")
        with pytest.raises(UserError, match=message):
            open_study()


@pytest.mark.parametrize("text", ["", "# rnn, gru, lstm", "width:"])
def test_an_empty_search_space_is_refused_unless_it_is_written_out(text):
    copy_study()
    Path("spaces/recurrent.yaml").write_text(text)
    with pytest.raises(UserError, match=r"recurrent\.yaml names no setting"):
        open_study()
    Path("spaces/recurrent.yaml").write_text("{}")
    assert open_study().spaces["gru"] == {}
