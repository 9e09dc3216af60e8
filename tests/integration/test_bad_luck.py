"""Whatever befalls a study, it ends as a clean run does. These use the real Ray, on synthetic tracks.

For a longer search:

    TCSYS_LUCK_SEEDS="1 2 3" TCSYS_ACCIDENTS=12 pytest -s -k random tests/integration/test_bad_luck.py
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from accidents import UnluckyCommand
from installs import stand_in_install
from released import copy_study, forget_plugins, open_study, shifted_sweep_folder  # noqa: F401
from serial_sweeps import sweeps_without_ray
from support import TCSYS, processes_in, tcsys, wait_for

from tcsys import UserError

# This seed strikes the campaign twice, and the sweep three times.
SEEDS = [int(seed) for seed in os.environ.get("TCSYS_LUCK_SEEDS", "217").split()]
ACCIDENTS = int(os.environ.get("TCSYS_ACCIDENTS", "5"))

# Each line of troubles.txt is "N TROUBLE": it befalls the Nth fit that starts, between its first two epochs.
TROUBLED_PLUGIN = """
import os
import signal
from pathlib import Path

FOLDER = Path(os.environ['TROUBLES'])


class Troubled(Shifted):
    def fit(self, data, seed, compute):
        with open(FOLDER / "starts.txt", "a") as starts:
            starts.write(".")
        troubles = dict(line.split() for line in (FOLDER / "troubles.txt").read_text().splitlines())
        trouble = troubles.get(str(len((FOLDER / "starts.txt").read_text())))
        epochs = super().fit(data, seed, compute)
        yield next(epochs)
        if trouble == "bug":
            raise KeyError("a bug")
        if trouble:
            os.kill(os.getpid(), getattr(signal, trouble))
        yield from epochs


tcsys.register("correct-shifted", Troubled, degrees=0.3, epochs=4)
"""


def define_study(project):
    """A campaign of stand-ins, trials that learn from others and are stopped early, dropout and further seeds."""
    (project.folder / "recurrent.yaml").write_text(
        "width: 128\ndropout: 0.2\nlearning_rate: {log: [1e-3, 3e-2]}"
    )
    wrf = stand_in_install(project.folder / "built") | {"restart_hours": 6}
    project.site(wrf=wrf, workers={"cores": 2}, sweep={"cores": 2})
    project.study(
        split={"train": "2015-2017", "test": "2018-2019"},
        leads=[12],
        cases={"only": ["S201500", "S201600", "S201700", "S201800"]},
        wrf={"analyses": "idealised", "hours": 12, "dx_km": 120},
        guidance={"source": "wrf"},
        models=["cliper", "gru", "correct-kalman"],
        sweep={"trials": 7, "epochs": 4, "seeds": 2, "spaces": "."},
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_random_accidents_leave_the_scores_of_a_clean_run(project, tmp_path, small_disk, seed):
    define_study(project)
    tcsys("run", project.study_file)
    out = small_disk / "out"
    arguments = ["run", project.study_file, "--out", out]
    final_count = count_files(project.out)
    unlucky = UnluckyCommand(
        command=[*TCSYS, *arguments],
        disk=small_disk,
        progress=lambda: count_files(out) / final_count,
        log=tmp_path / "unlucky.log",
        seed=seed,
    )
    exit_code = unlucky.run(ACCIDENTS)
    if exit_code != 0:
        tcsys(*arguments)
    for name in ("results/scores.csv", "results/forecasts.csv", "guidance.csv"):
        assert (out / name).read_bytes() == (project.out / name).read_bytes()
    pd.testing.assert_frame_equal(read_trials(out), read_trials(project.out), check_exact=True)
    wait_for(lambda: not processes_in(small_disk), 60)


def count_files(out):
    """The files in a study's output folder, as a measure of its progress."""
    count = 0
    for folder, _, files in os.walk(out):
        parts = Path(folder).parts
        # Ray's files and the scratch come and go.
        if "ray" in parts or "scratch" in parts:
            continue
        # The many files of the results come all at once, so they count for less.
        count += len(files) / 5 if "results" in parts else len(files)
    return count


def read_trials(out):
    return pd.read_csv(out / "results/trials.csv").drop(columns=["started", "seconds"])


def test_an_accident_is_tried_again_and_teaches_the_search_nothing(monkeypatch, tmp_path, capfd):
    """Trial 0000 is killed, and 0001 frozen. 0002 meets a bug twice, so 0006, which learns from it, must wait."""
    settings = {
        "models": ["persistence", "correct-shifted"],
        "sweep": {"trials": 7, "seeds": 2, "spaces": "spaces"},
    }
    Path("site.yaml").write_text("sweep: {cores: 1}")
    clean_study = copy_study(**settings)
    # The released sweep was made with other libraries, whose last digits differ.
    shutil.rmtree(shifted_sweep_folder())
    with sweeps_without_ray():
        clean_study.sweep()
    expected = clean_study.outcome()

    Path("shifted.py").write_text(Path("shifted.py").read_text() + TROUBLED_PLUGIN)
    monkeypatch.setenv("TROUBLES", str(tmp_path))
    Path("troubles.txt").write_text("1 SIGKILL\n3 SIGSTOP\n5 bug\n6 bug")
    study = open_study(**settings)
    with suppress(UserError):
        study.sweep()
    assert "frozen for 30 s" in Path("out/sweeps/ray.log").read_text() + capfd.readouterr().err
    outcome = study.outcome()
    assert list(outcome.models["state"]) == ["done", "failed"]
    assert list(outcome.trials["failure"]) == ["", "", "KeyError: 'a bug'", "", "", ""]

    study.sweep()
    # The search's trials, one further seed, and the starts that met an accident.
    assert len(Path("starts.txt").read_text()) == 7 + 1 + 4
    outcome = study.outcome()
    columns = ["trial", "settings", "validation_km_per_day", "epochs", "failure", "chosen"]
    pd.testing.assert_frame_equal(outcome.trials[columns], expected.trials[columns], check_exact=True)
    pd.testing.assert_frame_equal(outcome.forecasts, expected.forecasts, check_exact=True)
