"""Fixtures for the models and the study that release 0.1.0 made, and for finishing sweeps without Ray."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from tcsys import Study
from tcsys.models.api import fit_epochs
from tcsys.models.base import Compute
from tcsys.models.registry import MODELS
from tcsys.study import learning
from tcsys.sweep.search import next_trial

RELEASE = Path(__file__).parents[1] / "data/release-0.1.0"


@pytest.fixture(autouse=True)
def forget_plugins():
    before = dict(MODELS)
    yield
    MODELS.clear()
    MODELS.update(before)


def copy_study(follow_links=False, **changes):
    """Copy the released study into the working folder, and open it with these settings changed."""
    shutil.copytree(RELEASE / "study", ".", symlinks=not follow_links, dirs_exist_ok=True)
    return open_study(**changes)


def open_study(**changes):
    settings = yaml.safe_load((RELEASE / "study/study.yaml").read_text())
    Path("study.yaml").write_text(yaml.safe_dump(settings | changes))
    return Study("study.yaml")


@contextmanager
def sweeps_without_ray():
    """Sweeps run in this process, one trial after another. This lists those trials, as "MODEL TRIAL"."""
    trials = []

    def run_sweeps(sweeps, site, root, here):
        for sweep in sweeps:
            while sweep.missing():
                trial = next_trial(sweep, ())
                trials.append(f"{sweep.request['model']} {trial.name}")
                _run_trial(sweep, trial)

    with patch.object(learning, "run_sweeps", run_sweeps):
        yield trials


@pytest.fixture
def ran():
    with sweeps_without_ray() as trials:
        yield trials


def _run_trial(sweep, trial):
    curve = []
    record = {"trial": trial.name, "settings": trial.settings, "curve": curve, "seconds": 1, "started": 0}
    try:
        fits = fit_epochs(sweep.task(), sweep.parameters(trial.settings), trial.seed, Compute(threads=1))
        for best in filter(None, fits):
            curve.append(best.validation_km_per_day)
            if curve[-1] > trial.stop_thresholds.get(len(curve), float("inf")):
                break
        else:
            sweep.save_fit(trial.name, best)
        record |= {"validation_km_per_day": curve[-1], "epochs": len(curve), "failure": ""}
    except FloatingPointError as error:
        record |= {"validation_km_per_day": None, "failure": f"FloatingPointError: {error}"}
    sweep.record(record)
