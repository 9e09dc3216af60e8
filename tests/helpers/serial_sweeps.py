"""Finish sweeps in this process, without Ray. The trials are trained and recorded by the code that Ray would run."""

import asyncio
from contextlib import contextmanager
from unittest.mock import patch

import pytest

from tcsys.study import learning
from tcsys.sweep.search import next_trial
from tcsys.sweep.trials import TrialRunner, trial_record


def run_trial(sweep, trial):
    """Train a trial of a prepared sweep until it ends, and return its record, which is not saved."""
    runner = TrialRunner(gpu=False)
    errors_by_epoch = {}
    for epoch in range(1, sweep.epochs + 1):
        report = asyncio.run(
            runner.run_epoch(trial.name, str(sweep.folder), trial.name, trial.settings, trial.seed, epoch)
        )
        errors_by_epoch[epoch] = report["validation_km_per_day"]
        if report["failure"] or trial.should_stop(epoch, errors_by_epoch[epoch]):
            break
    return trial_record(trial, report, errors_by_epoch)


def finish_sweep(sweep):
    """Run each missing trial of a prepared sweep once, in order, and return their names."""
    names = []
    while trial := next_trial(sweep, excluded=names):
        names.append(trial.name)
        sweep.save_record(run_trial(sweep, trial))
    return names


@contextmanager
def sweeps_without_ray():
    """Within the block, a study's trials run one after another. Yields a list that collects them as "MODEL TRIAL"."""
    trials = []

    def run_sweeps(sweeps, site, root, here):
        for sweep in sweeps:
            for name in finish_sweep(sweep):
                trials.append(f"{sweep.request['model']} {name}")

    with patch.object(learning, "run_sweeps", run_sweeps):
        yield trials


@pytest.fixture
def trials_run():
    """Studies run without Ray, and this lists their trials as "MODEL TRIAL"."""
    with sweeps_without_ray() as trials:
        yield trials
