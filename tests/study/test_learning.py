"""What a study trains each model on, what it stores them by, and that they forecast as `predict` does."""

import io
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from released import (
    QUICK_MODELS,
    SWEEPS,
    copy_study,
    file_contents,
    forget_plugins,  # noqa: F401
    open_study,
)
from serial_sweeps import trials_run  # noqa: F401
from typer.testing import CliRunner

import tcsys
from tcsys.cli.main import app
from tcsys.core.errors import NoCubes
from tcsys.models.registry import MODELS
from tcsys.tracks.tables import to_csv


def run_command(*arguments):
    """Run `tcsys` in this process, and return what it prints."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_before_any_work_every_model_is_running_and_nothing_is_forecast(project):
    models = ["persistence", "lstm", "correct-lightgbm", "correct-convgru-nfm"]
    project.study(guidance={"source": "cliper"}, models=models)
    outcome = project.open().outcome()
    assert list(outcome.models["model"]) == [*models, "cliper"]
    assert set(outcome.models["state"]) == {"running"}
    assert outcome.forecasts.empty


def test_other_test_storms_change_neither_a_sweep_nor_its_choice(trials_run):
    study = copy_study(models=["correct-shifted"], guidance={"source": "cliper"})
    chosen_before = study.sweep()["correct-shifted"]
    stored_before = file_contents(Path("out/models/correct-shifted").resolve().parent)
    trials_run.clear()

    tracks = tcsys.read_tracks("tracks.csv")
    tracks.loc[tracks["season"] == 2019, "lat"] += 3
    Path("tracks.csv").write_text(to_csv(tracks))
    split = {"train": "2014-2017", "test": "2019", "validation_share": 0.4}
    study = open_study(models=["correct-shifted"], guidance={"source": "cliper"}, split=split)
    chosen = study.sweep()["correct-shifted"]
    assert not trials_run
    assert chosen.parameters == chosen_before.parameters
    assert file_contents(Path("out/models/correct-shifted").resolve().parent) == stored_before
    assert set(study.outcome().forecasts.query("split == 'test'")["init"].dt.year) == {2019}


def test_two_correctors_on_different_aids_each_get_their_aid(trials_run):
    """The plug-in corrects one aid, and the blend another. Both aids drift east, `other` twice as fast."""
    copy_study()
    Path("spaces/correct-blend.yaml").write_text("width: 4")
    guidance = {"source": "files", "paths": "aids.csv", "aid": "drifting", "blend": ["other"]}
    sweep = {"trials": 1, "epochs": 1, "seeds": 1, "spaces": "spaces"}
    study = open_study(models=["correct-shifted", "correct-blend"], guidance=guidance, sweep=sweep)
    models = study.sweep()
    assert models["correct-shifted"].metadata["aids"] == ["drifting"]
    assert models["correct-blend"].metadata["aids"] == ["other"]

    outcome = study.outcome()
    assert list(outcome.models["corrects"]) == ["drifting", "other"]
    forecasts = outcome.forecasts.query("split == 'test' and lead == 72")
    lon = forecasts.pivot_table(index=["storm", "init"], columns="model", values="lon").dropna()
    aid_gap = (lon["other"] - lon["drifting"]).mean()
    assert aid_gap == pytest.approx(3, abs=0.1)
    assert (lon["correct-shifted"] - lon["drifting"]).mean() == pytest.approx(-0.9, abs=0.2)
    assert abs((lon["correct-blend"] - lon["other"]).mean()) < aid_gap / 2


def test_cubes_that_are_missing_are_looked_for_once(monkeypatch):
    searches = []

    def find_no_cubes(*arguments, **options):
        searches.append(arguments)
        raise NoCubes("there are none")

    monkeypatch.setattr("tcsys.study.cubes.study_cubes", find_no_cubes)
    outcome = copy_study(models=["correct-convgru-nfm", "correct-convlstm-wdl"]).outcome()
    assert list(outcome.models["state"]) == ["skipped", "skipped"]
    assert set(outcome.models["reason"]) == {"there are none"}
    assert len(searches) == 1


@pytest.mark.slow
def test_a_study_gives_what_predict_and_verify_give(trials_run):
    """The blend's test storms lack most of its aids, and the guidance is a hindcast for those storms alone."""
    models = ["cliper", "gru", "correct-kalman", "correct-blend"]
    copy_study()
    aids = tcsys.read_forecasts("aids.csv")
    is_training = aids["init"] < "2018"
    aids = pd.concat(
        [
            aids[is_training],
            aids[is_training & (aids["model"] == "other")].assign(model="third"),
            aids[~is_training & (aids["model"] == "drifting")].assign(basis="hindcast"),
        ]
    )
    Path("aids.csv").write_text(to_csv(aids))
    Path("spaces/correct-blend.yaml").write_text("width: 4\nlearning_rate: 0.05")
    study = open_study(models=models)
    scores = study.run().set_index(["model", "lead"])
    assert set(scores.loc[["drifting", "correct-kalman", "correct-blend"], "basis"]) == {"hindcast"}

    track_options = ["--tracks", "tracks.csv", "--seasons", "2018-2019"]
    for name in models:
        Path(f"{name}.csv").write_text(
            run_command("predict", f"out/models/{name}", *track_options, "--guidance", "aids.csv")
        )
    keys = ["model", "storm", "init", "lead"]
    predicted = pd.concat(pd.read_csv(f"{name}.csv") for name in models).set_index(keys).sort_index()
    written = pd.read_csv("out/results/forecasts.csv").set_index(keys).loc[models].sort_index()
    pd.testing.assert_frame_equal(
        written.dropna(axis="columns", how="all"),
        predicted.dropna(axis="columns", how="all"),
        atol=2e-4,
    )
    assert written.loc["correct-blend", "radius67_km"].isna().all()
    assert "with 1 of its 3 aids, correct-blend can give no radii" in " ".join(study.outcome().notes)

    printed = run_command("verify", *(f"{name}.csv" for name in models), *track_options)
    verified = pd.read_csv(io.StringIO(printed)).set_index(["model", "lead"]).query("lead % 24 == 0")
    assert len(verified) == 12
    assert list(scores.loc[verified.index, "n"]) == list(verified["n"])
    assert list(scores.loc[verified.index, "tpe_km"]) == pytest.approx(list(verified["tpe_km"]), abs=0.02)


def test_a_report_fits_no_baseline(trials_run):
    study = copy_study(models=["persistence", "gru", "correct-kalman"], guidance={"source": "cliper"})
    shutil.rmtree(next(SWEEPS.glob("cliper-*")))
    before = file_contents("out")
    outcome = study.outcome()
    assert list(outcome.models["state"]) == ["done", "done", "running", "running"]
    assert set(outcome.forecasts["model"]) == {"persistence", "gru"}
    assert file_contents("out") == before


def test_a_plugins_digest_follows_the_modules_that_it_imports(monkeypatch):
    modules = {
        "own_layers.py": "import numpy\ndef later():\n    from own_kit.inner import deep",
        "own_kit/__init__.py": "",
        "own_kit/inner/__init__.py": "",
        "own_kit/inner/deep.py": "from ..sizes import WIDTH",
        "own_kit/sizes.py": "WIDTH = 1",
        "own_kit/unused.py": "",
    }
    for name, text in modules.items():
        Path("code", name).parent.mkdir(parents=True, exist_ok=True)
        Path("code", name).write_text(text)
    monkeypatch.syspath_prepend(Path("code").absolute())
    copy_study()
    Path("shifted.py").write_text("import own_layers\n" + Path("shifted.py").read_text())
    study = open_study(models=QUICK_MODELS)
    for name, text in modules.items():
        before = study.outcome().provenance["sweeps"]
        Path("code", name).write_text(text + "\n# edited")
        assert (study.outcome().provenance["sweeps"] == before) == ("unused" in name)


def test_a_corrector_with_no_search_space_follows_cliper_and_its_defaults():
    kalman = MODELS["correct-kalman"]
    MODELS["correct-fixed"] = replace(kalman, name="correct-fixed", space=None)
    settings = {"models": ["correct-fixed", "cliper"], "guidance": {"source": "cliper"}}
    assert copy_study(**settings).sweep()["correct-fixed"].parameters == kalman.defaults

    edited = {**kalman.defaults, "storm_hours": 12.0}
    MODELS["correct-fixed"] = replace(MODELS["correct-fixed"], defaults=edited)
    assert open_study(**settings).sweep()["correct-fixed"].parameters == edited
