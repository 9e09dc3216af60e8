"""What a study or `train` has stored is found again, made again if it is lost, and never mistaken for the user's."""

import errno
import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from released import RELEASE, copy_study, forget_plugins, open_study, ran  # noqa: F401
from typer.testing import CliRunner

import tcsys
from tcsys import TrainedModel, UserError
from tcsys.cli.main import app
from tcsys.models import state_files
from tcsys.tracks.tables import to_csv

# Fixtures are imported, and then named as arguments.

SWEEPS = Path("out/sweeps")
SHIFTED = {"models": ["persistence", "correct-shifted"]}
SAVED = sorted(path.name for path in (RELEASE / "models").iterdir() if path.is_dir())


def assert_pinned(forecasts, pinned_file, models):
    """If this fails since a feature, the frame or a network was changed, raise the model version in keys.py."""
    pinned = pd.read_csv(RELEASE / pinned_file, parse_dates=["init"]).dropna(axis="columns", how="all")
    pinned = pinned[pinned["model"].isin(models)].reset_index(drop=True)
    assert set(pinned["model"]) == set(models)
    ours = pinned[["storm", "init", "lead", "model"]].merge(forecasts, how="left")
    for column in ("lat", "lon"):
        assert list(ours[column]) == pytest.approx(list(pinned[column]), abs=1e-4)
    for column in pinned.columns.intersection(["wind_kt", "pressure_hpa", "radius67_km"]):
        assert list(ours.reindex(columns=[column])[column]) == pytest.approx(
            list(pinned[column]), rel=1e-4, nan_ok=True
        )


def finished_forecasts(study):
    forecasts = study.outcome().forecasts
    return forecasts[(forecasts["split"] == "test") & forecasts["seed"].isna()]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def shifted_file(name):
    (folder,) = SWEEPS.glob("correct-shifted-*")
    return folder / name


def record_failure(trial, failure):
    path = shifted_file(f"trials/{trial}/trial.json")
    record = json.loads(path.read_text()) | {"failure": failure, "validation_km_per_day": None}
    shutil.rmtree(path.parent)
    path.parent.mkdir()
    path.write_text(json.dumps(record))


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    tracks = tcsys.read_tracks(RELEASE / "study/tracks.csv")
    store = tmp_path_factory.mktemp("cubes")
    cubes = tcsys.analysis_cubes([RELEASE / "study/fields.nc"], tracks, tcsys.CubeSettings(), store)
    return tracks, tcsys.read_forecasts(RELEASE / "study/aids.csv"), cubes


@pytest.mark.parametrize("name", SAVED)
def test_a_released_model_gives_the_forecasts_that_it_gave(name, inputs):
    tracks, guidance, cubes = inputs
    forecasts = tcsys.predict(RELEASE / "models" / name, tracks, "2019", guidance, cubes=cubes)
    assert_pinned(forecasts, "models/forecasts.csv", [name])


@pytest.mark.parametrize("follow_links", [False, True])
def test_a_copy_of_the_released_study_is_finished(follow_links, ran):
    study = copy_study(follow_links)
    before = contents(SWEEPS)
    assert list(study.sweep()) == list(study.settings.models)
    assert not ran
    shutil.rmtree(SWEEPS / "lease")
    assert contents(SWEEPS) == before
    assert_pinned(finished_forecasts(study), "study/forecasts.csv", study.settings.models)
    for name in study.settings.models:
        assert Path("out/models", name).readlink() == (RELEASE / "study/out/models" / name).readlink()


def test_another_model_version_uses_none_of_the_stored_work(monkeypatch, ran):
    from tcsys.core.storage import VERSIONS

    study = copy_study(**SHIFTED)
    TrainedModel.load("out/models/persistence").save("first")
    monkeypatch.setitem(VERSIONS, "model", 2)
    for folder in ("first", "out/models/persistence"):
        with pytest.raises(UserError, match=r"model of version 1, and this tcsys has .* version 2"):
            TrainedModel.load(folder)
    assert list(study.outcome().models["state"]) == ["running", "running"]
    study.sweep()
    assert len(ran) == 7
    assert len(list(SWEEPS.glob("persistence-*"))) == 2
    monkeypatch.setitem(VERSIONS, "model", 1)
    with pytest.raises(UserError, match="model of version 2"):
        TrainedModel.load("out/models/correct-shifted")


def test_a_study_gives_what_predict_and_verify_give(ran):
    """The blend's test storms lack most of its aids, and the guidance is a hindcast for those storms alone."""
    models = ["cliper", "gru", "correct-kalman", "correct-blend"]
    copy_study()
    aids = tcsys.read_forecasts("aids.csv")
    trained_on = aids["init"] < "2018"
    aids = pd.concat(
        [
            aids[trained_on],
            aids[trained_on & (aids["model"] == "other")].assign(model="third"),
            aids[~trained_on & (aids["model"] == "drifting")].assign(basis="hindcast"),
        ]
    )
    Path("aids.csv").write_text(to_csv(aids))
    Path("spaces/correct-blend.yaml").write_text("width: 4\nlearning_rate: 0.05")
    study = open_study(models=models)
    scores = study.run().set_index(["model", "lead"])
    assert set(scores.loc[["drifting", "correct-kalman", "correct-blend"], "basis"]) == {"hindcast"}

    best = "--tracks", "tracks.csv", "--seasons", "2018-2019"
    for name in models:
        Path(f"{name}.csv").write_text(
            command("predict", f"out/models/{name}", *best, "--guidance", "aids.csv")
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

    printed = command("verify", *(f"{name}.csv" for name in models), *best)
    verified = pd.read_csv(io.StringIO(printed)).set_index(["model", "lead"]).query("lead % 24 == 0")
    assert len(verified) == 12
    assert list(scores.loc[verified.index, "n"]) == list(verified["n"])
    assert list(scores.loc[verified.index, "tpe_km"]) == pytest.approx(list(verified["tpe_km"]), abs=0.02)


@pytest.mark.parametrize(
    ("trial", "failure"),
    [
        ("0001", "its process died twice, as when it runs out of memory"),
        ("0003", "OutOfMemoryError: CUDA out of memory"),
        ("0003-seed1", "KeyError: 'a bug'"),
    ],
)
def test_a_trial_recorded_as_failed_through_bad_luck_runs_again(trial, failure, ran):
    study = copy_study(**SHIFTED)
    record_failure(trial, failure)
    shutil.rmtree(shifted_file("model-0003-of-2-seeds"))
    outcome = study.outcome()
    row = outcome.models.set_index("model").loc["correct-shifted"]
    assert (row["state"], row["seeds"], row["seeds_wanted"]) == ("failed", int("seed" in trial), 2)
    assert any(note.startswith("correct-shifted failed") and failure in note for note in outcome.notes)
    assert list(outcome.trials.loc[outcome.trials["failure"] == failure, "trial"]) == [trial]
    assert "correct-shifted" not in set(outcome.forecasts["model"])

    study.sweep()
    assert ran == [f"correct-shifted {trial}"]
    assert_pinned(finished_forecasts(study), "study/forecasts.csv", ["correct-shifted"])


@pytest.mark.parametrize(
    ("diverged", "state", "seeds", "message"),
    [
        (["0003-seed1"], "done", 1, "correct-shifted lacks seeds: it has 1 of its 2 seeds"),
        (
            [f"000{number}" for number in range(6)],
            "failed",
            0,
            "correct-shifted failed: every trial diverged",
        ),
    ],
)
def test_divergence_is_final_and_is_told(diverged, state, seeds, message, ran):
    study = copy_study(**SHIFTED)
    for trial in diverged:
        record_failure(trial, "FloatingPointError: training diverged in epoch 1")
    for stage in (study.sweep, study.run):
        with pytest.raises(UserError, match=message):
            stage()
        assert message in study.paths.result("scores.md").read_text()
    assert not ran
    outcome = study.outcome()
    assert outcome.models[["state", "seeds", "seeds_wanted"]].to_numpy().tolist() == [
        ["done", 1, 1],
        [state, seeds, 2],
    ]
    assert any(note.startswith(message) for note in outcome.notes)


MODEL = "correct-shifted-*/model-*/"
TRIALS = "correct-shifted-*/trials/"


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:50])])
@pytest.mark.parametrize(
    ("patterns", "again"),
    [
        (["persistence-*/weights.safetensors", MODEL + "model.json"], []),
        (["persistence-*/model.json", MODEL + "weights.safetensors"], []),
        ([TRIALS + "*/weights.safetensors"], []),
        (["correct-shifted-*/**/weights.safetensors"], ["0003", "0003-seed1"]),
        ([TRIALS + "0002/trial.json", TRIALS + "0003-seed1/fit.json", MODEL + "*"], ["0002", "0003-seed1"]),
    ],
)
def test_what_is_purged_or_damaged_is_made_again_if_it_is_needed(harm, patterns, again, ran):
    study = copy_study(**SHIFTED)
    for pattern in patterns:
        for path in list(SWEEPS.glob(pattern)):
            harm(path)
    study.sweep()
    assert ran == [f"correct-shifted {trial}" for trial in again]
    assert_pinned(finished_forecasts(study), "study/forecasts.csv", SHIFTED["models"])
    assert len(TrainedModel.load("out/models/correct-shifted").fits) == 2


def test_seeds_of_other_settings_never_join_the_model(ran):
    """A trial that is made again may get other settings, as where a GPU's earlier results differ."""
    study = copy_study(**SHIFTED)
    for name in ("trials/0003-seed1/trial.json", "model-0003-of-2-seeds/model.json"):
        shifted_file(name).write_text(
            shifted_file(name).read_text().replace('"degrees": 0.9', '"degrees": 0.1')
        )
    assert study.sweep()["correct-shifted"].parameters["degrees"] == pytest.approx(0.958, abs=1e-3)
    assert ran == ["correct-shifted 0003-seed1"]


def test_a_report_fits_no_baseline(ran):
    study = copy_study(models=["persistence", "gru", "correct-kalman"], guidance={"source": "cliper"})
    shutil.rmtree(next(SWEEPS.glob("cliper-*")))
    before = contents("out")
    outcome = study.outcome()
    assert list(outcome.models["state"]) == ["done", "done", "running", "running"]
    assert set(outcome.forecasts["model"]) == {"persistence", "gru"}
    assert contents("out") == before


def test_only_the_links_that_tcsys_made_are_touched(ran):
    study = copy_study(**SHIFTED)
    links = {"my-model": Path("../../spaces"), "for-the-paper": Path("out/models/gru").readlink()}
    for name, target in links.items():
        Path("out/models", name).symlink_to(target)
    study.sweep()
    assert {path.name for path in Path("out/models").iterdir()} == {*links, *SHIFTED["models"]}
    assert {name: Path("out/models", name).readlink() for name in links} == links


@pytest.mark.parametrize("kind", ["link", "file", "copy with a note"])
def test_anything_in_the_way_of_a_link_is_refused_before_any_work(kind, ran):
    study = copy_study(follow_links=True, **SHIFTED)
    shutil.rmtree(shifted_file(""))
    shutil.rmtree("out/models/correct-shifted")
    mine = Path("out/models/persistence")
    if kind != "copy with a note":
        shutil.rmtree(mine)
    if kind == "link":
        mine.symlink_to("../../tracks.csv")
    file = mine / "note.txt" if mine.is_dir() else mine
    file.touch()
    before = file.read_bytes()
    with pytest.raises(UserError, match="models/persistence is not a link that tcsys made"):
        study.sweep()
    assert not ran
    assert file.read_bytes() == before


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
    with pytest.raises(UserError, match=f"{name} is not from a tcsys model"):
        command(
            "train", "cliper", "--tracks", RELEASE / "study/tracks.csv", "--seasons", 2015, "--out", "theirs"
        )
    with pytest.raises(UserError, match=f"{name} is not from a tcsys model"):
        TrainedModel.load(RELEASE / "models/gru").save("theirs")
    assert contents("theirs") == {Path("theirs", name): text.encode()}


def test_a_model_is_replaced_only_by_a_whole_one(monkeypatch):
    trees = TrainedModel.load(RELEASE / "models/correct-lightgbm")
    network = TrainedModel.load(RELEASE / "models/gru")
    trees.save("model")
    Path("model/notes.txt").write_text("mine")
    before = contents("model")

    def no_room(path, record):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(state_files, "write_record", no_room)
        with pytest.raises(OSError, match="No space"):
            network.save("model")
    assert contents("model") == before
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


def test_a_plugins_digest_follows_the_users_own_modules(monkeypatch):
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
    study = open_study(**SHIFTED)
    for name, text in modules.items():
        before = study.outcome().provenance["sweeps"]
        Path("code", name).write_text(text + "\n# edited")
        assert (study.outcome().provenance["sweeps"] == before) == ("unused" in name)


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
