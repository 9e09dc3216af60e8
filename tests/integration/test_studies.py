"""Whole studies, with the real Ray. The tracks are synthetic."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
import stand_in_gpu
from support import Project, biased_guidance, processes_in, steered, table, tcsys, wait_for

from tcsys import TrainedModel, UserError, predict, score
from tcsys.cubes.dataset import cubes_dataset, write_cubes
from tcsys.tracks.tables import to_csv
from tcsys.verify.inputs import VerificationInput

PLUGIN = """
import os
import numpy as np
import stand_in_gpu
import torch
import tcsys

def is_first_time(trouble):
    with open(trouble, "a") as file:
        print(os.getpid(), file=file)
    with open(trouble) as file:
        return len(file.readlines()) == 1

class Tiny(torch.nn.Module):
    def __init__(self, shape, settings):
        super().__init__()
        if settings["trouble"] == "memory" and is_first_time("memory"):
            raise torch.OutOfMemoryError("CUDA out of memory")
        if settings["trouble"] == "address" and is_first_time("address"):
            stand_in_gpu.INSTALLED[0].is_lost = True
        if settings["trouble"] == "divergence":
            raise FloatingPointError("it diverged")
        self.layer = torch.nn.Linear(shape.wide, shape.leads * shape.outputs)
        self.leads = shape.leads

    def forward(self, sequence, wide):
        return self.layer(wide).unflatten(-1, (self.leads, -1))

class Still(tcsys.Model):
    def fit(self, data, seed, compute):
        yield data.validation.error_km_per_day(self.predict({}, data.validation.samples)), {}

    def predict(self, state, samples):
        return np.repeat(samples.history[:, -1:, :2], len(samples.leads), axis=1)

tcsys.register("tiny", Tiny, trouble="none")
tcsys.register("still", Still)
"""


def define_study(project, trials, models=("correct-lightgbm",), epochs=3, seeds=1, **changes):
    """Write a study of persistence and these models, in which the correctors correct CLIPER."""
    budget = {"trials": trials, "epochs": epochs, "seeds": seeds, "spaces": "."}
    settings = {"guidance": {"source": "cliper"}, "models": ["persistence", *models], "sweep": budget}
    project.study(**(settings | changes))


def trial_files(project):
    return list(project.out.glob("sweeps/*/trials/*/trial.json"))


def untimed_trials(project):
    return project.open().outcome().trials.drop(columns=["started", "seconds"])


class FinishedStudy(NamedTuple):
    project: Project
    run: subprocess.CompletedProcess
    processes_left: list
    outcome: VerificationInput


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tracks):
    """One `tcsys run`, in which one of the LSTM's two trials has a learning rate that must diverge."""
    project = Project(tmp_path_factory.mktemp("finished") / "it's a project", tracks)
    define_study(project, 2, ["lstm", "correct-lightgbm", "correct-convgru-nfm"], seeds=2)
    (project.folder / "recurrent.yaml").write_text("width: 8\nlearning_rate: [3e-3, 1e30]")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.folder.parent)
        patch.delenv("TCSYS_SITE", raising=False)
        run = tcsys("run", project.study_file)
        processes_left = processes_in(project.folder)
        outcome = project.open().outcome()
    return FinishedStudy(project=project, run=run, processes_left=processes_left, outcome=outcome)


def test_a_run_scores_its_models_on_a_common_sample(finished):
    scores = table(finished.run)
    assert {"persistence", "cliper", "lstm", "correct-lightgbm"} <= set(scores["model"])
    assert (scores.groupby("lead")["n"].nunique() == 1).all()


def test_the_notes_say_what_was_not_run(finished):
    page = (finished.project.out / "results/scores.md").read_text()
    assert "No WRF was run" in page
    assert "correct-convgru-nfm is skipped: it needs fields round the storm" in page


def test_a_trial_that_diverges_fails_alone(finished):
    trials = finished.outcome.trials
    assert list(trials["failure"] != "") == list(trials["settings"].str.contains("1e+30", regex=False))
    assert trials["failure"].str.contains("diverged").sum() == 1


def test_the_chosen_model_is_the_best_trial_and_its_further_seeds(finished):
    for name, model_trials in finished.outcome.trials.groupby("model"):
        chosen = TrainedModel.load(finished.project.out / "models" / name)
        assert [fit.seed for fit in chosen.fits] == [0, 1]
        assert chosen.fits[0].validation_km_per_day == model_trials["validation_km_per_day"].min()


def test_a_models_forecast_is_the_mean_of_its_seeds(finished):
    lstm = finished.outcome.forecasts.query("model == 'lstm' and split == 'test' and lead == 72")
    lat_by_seed = lstm.dropna(subset="seed").groupby(["storm", "init"])["lat"]
    assert lat_by_seed.std().mean() > 0
    assert list(lstm[lstm["seed"].isna()]["lat"]) == pytest.approx(list(lat_by_seed.mean()))


def test_a_run_leaves_no_process(finished):
    assert not finished.processes_left


def test_a_second_run_prints_the_same_scores_and_starts_no_ray(finished):
    ray_log = finished.project.out / "sweeps/ray.log"
    ray_log.unlink()
    assert tcsys("run", finished.project.study_file).stdout == finished.run.stdout
    assert not ray_log.exists()


def test_a_killed_sweep_leaves_nothing_running_and_ends_as_one_on_one_core(project):
    define_study(project, 12, epochs=6)
    running = project.start("sweep")
    wait_for(lambda: len(trial_files(project)) >= 2)
    with pytest.raises(UserError, match="already running"):
        project.open().sweep()
    running.kill()
    running.communicate()
    wait_for(lambda: not processes_in(project.folder), 30)
    before = {path: path.read_text() for path in trial_files(project)}
    assert len(before) < 12
    project.open().sweep()
    assert all(path.read_text() == text for path, text in before.items())
    trials = untimed_trials(project)
    assert trials["settings"].nunique() == 12
    assert trials["epochs"].min() < trials.loc[trials["chosen"], "epochs"].item() == 6

    project.out.rename(project.out.with_name("first"))
    project.site(sweep={"cores": 1})
    project.open().sweep()
    pd.testing.assert_frame_equal(untimed_trials(project), trials, check_exact=True)


def test_plugin_models_share_a_gpu_and_fail_alone(project, tracks, monkeypatch):
    """The GPU is a stand-in whose graphs do nothing, so the trials learn only if the sweep turns to eager steps."""
    stand_in_gpu.use_in_child_processes(monkeypatch)
    (project.folder / "mine.py").write_text(PLUGIN)
    (project.folder / "tiny.yaml").write_text("trouble: [none, memory, address, divergence]")
    project.site(sweep={"cores": 1, "gpus": 1, "trials_per_gpu": 3})
    define_study(project, 9, ["tiny", "still"], epochs=6, plugins="mine.py")
    assert "CUDA graphs failed their check" in tcsys("sweep", project.study_file).stderr
    trials = project.open().outcome().trials.query("model == 'tiny'").set_index("settings")
    assert list(trials.index[trials["failure"] != ""]) == ["trouble=divergence"]
    assert len(trials) == 4
    assert trials.loc["trouble=none", "best_epoch"] > 1
    assert len((project.out / "sweeps/memory").read_text().split()) > 1
    # The illegal address ended the process that met it.
    assert len(set((project.out / "sweeps/address").read_text().split())) > 1

    options = ["--tracks", project.folder / "tracks.csv", "--seasons", "2019"]
    without_plugin = tcsys("predict", project.out / "models/tiny", *options, fails=True)
    assert "give its --plugin" in without_plugin.stderr
    with_plugin = tcsys(
        "predict", project.out / "models/still", *options, "--plugin", project.folder / "mine.py"
    )
    assert len(table(with_plugin))
    assert len(predict(project.out / "models/tiny", tracks, "2019"))


def test_ten_folds_test_each_storm_once_and_never_learn_from_it(project, tracks):
    aids = pd.concat([biased_guidance(tracks), biased_guidance(tracks, -2).assign(model="other")])
    (project.folder / "aids.csv").write_text(to_csv(aids.assign(storm="their " + aids["storm"])))
    guidance = {"source": "files", "paths": "aids.csv"}
    split = {"seasons": "2016-2019", "folds": 10}
    define_study(project, 1, ["correct-kalman"], split=split, guidance=guidance)
    with pytest.raises(UserError, match="must name the aid to correct: one of drifting, other"):
        project.open().run()
    define_study(project, 1, ["correct-kalman"], split=split, guidance=guidance | {"aid": "drifting"})
    scores = project.open().run().query("lead == 72").set_index("model")
    outcome = project.open().outcome()
    assert set(scores.index) == {"drifting", "persistence", "correct-kalman"}
    assert set(scores["storms"]) == {48}
    assert scores.loc["correct-kalman", "tpe_km"] < scores.loc["drifting", "tpe_km"] / 3
    uses = outcome.forecasts.drop_duplicates(["storm", "fold", "split"])
    assert not uses.duplicated(["storm", "fold"]).any()
    assert set(uses[uses["split"] == "test"].groupby("fold").size()) == {4, 5}
    for fold, tested in uses[uses["split"] == "test"].groupby("fold"):
        metadata = TrainedModel.load(project.out / f"models/correct-kalman-fold{fold}").metadata
        assert metadata["train_storms"] + metadata["validation_storms"] + len(tested) == 48
    assert any("later storms" in note for note in outcome.notes)


def test_a_study_feeds_its_cube_models_from_files(project):
    tracks, guidance, cubes = steered(project.folder / "made.npy", size=7, per_season=40)
    (project.folder / "tracks.csv").write_text(to_csv(tracks))
    (project.folder / "aid.csv").write_text(to_csv(guidance))
    write_cubes(cubes_dataset(cubes, tracks), project.folder / "fields.nc")
    sources = {"guidance": {"source": "files", "paths": "aid.csv"}, "cubes": {"paths": "fields.nc"}}
    define_study(project, 1, ["correct-convlstm-wdl"], epochs=12, **sources)
    assert list(project.open().outcome().models["reason"])[-1] == "its cubes are still to be extracted"
    assert not list(project.out.glob("cubes/**/*.npy"))
    project.open().sweep()
    outcome = project.open().outcome()
    scores = score(outcome.forecasts.query("split == 'test' and lead == 72"), tracks).set_index("model")
    assert scores.loc["correct-convlstm-wdl", "tpe_km"] < 0.7 * scores.loc["unswept", "tpe_km"]
    assert "synthetic" in scores.loc["correct-convlstm-wdl", "basis"]


def addresses_contacted(*arguments):
    """Run in a network namespace that has only loopback, and return the addresses that it tried."""
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto", "-o", "trace"]
    tcsys(*arguments, prefix=[*isolated, *trace])
    found = re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', Path("trace").read_text())
    return {"127.0.0.1" if address == "::1" else address for address in found}


@pytest.mark.needs("strace")
def test_ray_and_dask_contact_nothing_outside(project):
    define_study(project, 1)
    assert addresses_contacted("sweep", project.study_file) == {"127.0.0.1"}
    project.campaign_study(1)
    assert addresses_contacted("campaign", "run", project.study_file, "--rehearse") == {"127.0.0.1"}


@pytest.mark.needs("slurm")
@pytest.mark.parametrize(
    "image", [None, pytest.param("TCSYS_PYTHON_IMAGE", marks=pytest.mark.needs("python-image"))]
)
def test_a_submitted_sweep_uses_two_nodes(project, slurm, image):
    job = {"nodes": 2, "cores": 1, "memory_gb": 4, "image": os.environ[image] if image else None}
    project.site(scheduler="slurm", interface="lo", sweep=job)
    define_study(project, 8)
    assert "exec " in tcsys("submit", project.study_file, "--dry-run").stdout
    assert not slurm.jobs()
    assert list(table(tcsys("submit", project.study_file))["stage"]) == ["sweep", "study"]
    assert "already in the queue" in tcsys("submit", project.study_file, fails=True).stderr
    wait_for(lambda: not slurm.jobs(), 240)
    logs = "".join(path.read_text() for path in (project.out / "jobs").glob("*.log"))
    assert (project.out / "results/scores.csv").exists(), logs
    assert pd.read_csv(project.out / "results/trials.csv")["node"].nunique() == 2
    assert not processes_in(project.folder)
