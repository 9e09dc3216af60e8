import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import biased_guidance, processes_in, table, tcsys, wait_for

from tcsys import TrainedModel, UserError
from tcsys.tracks.tables import to_csv


def test_train_predict_verify(project, tracks):
    best, guidance = ("--tracks", project.folder / "tracks.csv"), ("--guidance", "aid.csv")
    Path("aid.csv").write_text(to_csv(biased_guidance(tracks).assign(basis="synthetic")))
    assert "correct-lightgbm" in tcsys("models").stdout.splitlines()
    assert len(table(tcsys("tracks", best[1]))) == len(tracks)
    assert (
        "needs guidance"
        in tcsys("train", "correct-lightgbm", *best, "--seasons", "2017", "--out", "m", fails=True).stderr
    )
    tcsys(
        "train",
        "correct-lightgbm",
        *best,
        *guidance,
        "--aid",
        "drifting",
        "--seasons",
        "2015-2017",
        "--out",
        "m",
    )
    Path("ours.csv").write_text(tcsys("predict", "m", *best, *guidance, "--seasons", "2018-2019").stdout)
    scores = table(tcsys("verify", "ours.csv", "aid.csv", *best, "--seasons", "2018")).query("lead == 72")
    assert scores["n"].nunique() == 1
    assert set(scores["basis"]) == {"synthetic"}
    assert scores.set_index("model")["tpe_km"].idxmin() == "correct-lightgbm"


@pytest.mark.parametrize(
    "arguments",
    [
        ("tracks", "nowhere"),
        ("run", "nowhere.yaml"),
        ("predict", ".", "--tracks", "x"),
        ("locate", "x", "--near", "north"),
        ("train", "lstn", "--tracks", "x", "--seasons", "2000", "--out", "m"),
    ],
)
def test_a_mistake_gives_one_message(arguments):
    done = tcsys(*arguments, fails=True)
    assert re.fullmatch(r"error: .+\n", done.stderr)
    assert not done.stdout


def test_help_loads_no_heavy_library():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, tcsys.cli.main; print(*sys.modules)"], text=True
    )
    assert "typer" in loaded.split()
    assert not {"numpy", "pandas", "pydantic"} & set(loaded.split())


def sweep_study(project, trials, models=("correct-lightgbm",), epochs=3, **more):
    budget = {"trials": trials, "epochs": epochs, "spaces": "."}
    project.study(guidance={"source": "cliper"}, models=["persistence", *models], sweep=budget, **more)


def trial_ids(project):
    return {path.parent.name for path in project.out.glob("sweeps/*/trials/*/trial.json")}


def test_a_study_runs_once_and_carries_on(project):
    sweep_study(project, 3, ["lstm", "correct-lightgbm"])
    (project.folder / "recurrent.yaml").write_text("width: 8\nlearning_rate: [3e-3, 1e30]")
    with pytest.raises(UserError, match="has not finished"):
        project.open().report()
    first = tcsys("run", project.study_file)
    scores, trials = table(first), pd.read_csv(project.out / "results/trials.csv")
    assert set(scores["model"]) == {"persistence", "cliper", "lstm", "correct-lightgbm"}
    assert (scores.groupby("lead")["n"].nunique() == 1).all()
    assert "No WRF was run" in (project.out / "results/scores.md").read_text()
    # The wild learning rate diverges, and fails alone.
    assert trials["failure"].notna().equals(trials["settings"].str.contains("1e+30", regex=False))
    assert trials["failure"].notna().any()
    for name, own in trials.groupby("model"):
        chosen = TrainedModel.load(project.out / "models" / name)
        assert chosen.validation_km_per_day == pytest.approx(own["validation_km_per_day"].min(), abs=1e-3)
    assert not processes_in(project.folder)

    (project.out / "sweeps/ray.log").unlink()
    assert tcsys("run", project.study_file).stdout == first.stdout
    assert not (project.out / "sweeps/ray.log").exists()

    sweep_study(project, 3, [], leads=[24])
    assert set(table(tcsys("run", project.study_file))["model"]) == {"persistence", "cliper"}
    assert {path.name for path in (project.out / "models").iterdir()} == {"persistence", "cliper"}


def test_a_killed_sweep_leaves_nothing_running_and_redoes_no_trial(project):
    sweep_study(project, 12, epochs=6)
    running = project.start("sweep")
    wait_for(lambda: len(trial_ids(project)) >= 2)
    assert (
        "already running" in tcsys("sweep", project.study_file, fails=True).stderr
        or running.poll() is not None
    )
    running.kill()
    running.communicate()
    wait_for(lambda: not processes_in(project.folder), 30)
    before = trial_ids(project)
    tcsys("sweep", project.study_file)
    assert before <= trial_ids(project)
    assert (
        pd.read_csv(project.out / "results/trials.csv")["settings"].nunique() == len(trial_ids(project)) == 12
    )


def addresses_contacted(*arguments):
    """Run in a network namespace that has only loopback, and return the addresses that it tried."""
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto", "-o", "trace"]
    tcsys(*arguments, prefix=[*isolated, *trace])
    found = re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', Path("trace").read_text())
    return {"127.0.0.1" if address == "::1" else address for address in found}


@pytest.mark.needs("strace")
def test_ray_and_dask_contact_nothing_outside(project):
    sweep_study(project, 1)
    assert addresses_contacted("sweep", project.study_file) == {"127.0.0.1"}
    project.campaign_study(1)
    assert addresses_contacted("campaign", "run", project.study_file, "--rehearse") == {"127.0.0.1"}


@pytest.mark.needs("slurm")
@pytest.mark.parametrize(
    "image", [None, pytest.param("TCSYS_PYTHON_IMAGE", marks=pytest.mark.needs("python-image"))]
)
def test_a_submitted_sweep_uses_two_nodes(project, slurm, image):
    job = {"nodes": 2, "cores": 1, "memory_gb": 4, "image": image and os.environ[image]}
    project.site(scheduler="slurm", interface="lo", sweep=job)
    sweep_study(project, 8)
    assert "exec " in tcsys("submit", project.study_file, "--dry-run").stdout
    assert not slurm.jobs()
    assert list(table(tcsys("submit", project.study_file))["stage"]) == ["sweep", "study"]
    assert "already in the queue" in tcsys("submit", project.study_file, fails=True).stderr
    wait_for(lambda: not slurm.jobs(), 240)
    logs = "".join(path.read_text() for path in (project.out / "jobs").glob("*.log"))
    assert (project.out / "results/scores.csv").exists(), logs
    assert pd.read_csv(project.out / "results/trials.csv")["node"].nunique() == 2
    assert not processes_in(project.folder)
