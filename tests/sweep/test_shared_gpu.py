"""Trials that share a GPU, on a stand-in for one. The tracks are synthetic."""

import asyncio
import re
from itertools import zip_longest
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from stand_in_gpu import DEVICE, StandInGpu

from tcsys.models.api import fit_epochs
from tcsys.models.base import Compute
from tcsys.models.neural.check_samples import check_training_sets
from tcsys.models.neural.streams import TrialStream
from tcsys.sweep import gpu_check, gpu_faults, sharing
from tcsys.sweep.messages import read_messages
from tcsys.sweep.sharing import SharedDevice


@pytest.fixture
def gpu():
    with StandInGpu().installed() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def linear_set(tmp_path_factory):
    return check_training_sets(["correct-linear-no-tn"], tmp_path_factory.mktemp("cubes"))[0]


def settings(training_set, epochs):
    return {**training_set.spec.defaults, "epochs": epochs, "dropout": 0.3}


def weights_on_the_cpu(training_set, epochs, seed):
    *_, fit = fit_epochs(training_set, settings(training_set, epochs), seed, Compute("cpu", threads=1))
    return fit.state


def run_epoch(device, key):
    return asyncio.run(device.run_epoch(key))


def test_a_long_trial_keeps_its_stream_while_more_than_32_others_come_and_go(gpu, linear_set):
    device = SharedDevice(Compute(DEVICE, threads=1))
    device.start("long", linear_set, settings(linear_set, 2), seed=0)
    run_epoch(device, "long")
    for number in range(34):
        device.start(number, linear_set, settings(linear_set, 1), seed=1)
        run_epoch(device, number)
        device.drop(number)
    np.testing.assert_equal(run_epoch(device, "long").state, weights_on_the_cpu(linear_set, 2, seed=0))
    device.drop("long")
    assert gpu.replays == 10 * (2 + 34)
    assert not gpu.live_graphs()


def test_a_trials_networks_share_its_stream_and_not_its_random_numbers(gpu, linear_set):
    def two_networks(training_set, parameters, seed, compute):
        """The first ends an epoch before the second."""
        first = fit_epochs(training_set, settings(training_set, 1), seed, compute)
        second = fit_epochs(training_set, parameters, seed, compute)
        for _, step in zip_longest(first, second):
            yield step

    device = SharedDevice(Compute(DEVICE, threads=1))
    with patch.object(sharing, "fit_epochs", two_networks):
        for seed in (0, 1):
            device.start(seed, linear_set, settings(linear_set, 2), seed)
            run_epoch(device, seed)
    assert [len(stream.graphs) for stream in gpu.streams if stream.graphs] == [2, 2]
    for seed in (0, 1):
        np.testing.assert_equal(run_epoch(device, seed).state, weights_on_the_cpu(linear_set, 2, seed))
        device.drop(seed)


def test_with_no_stream_free_a_network_takes_eager_steps(gpu, linear_set):
    streams = [TrialStream(DEVICE) for _ in range(32)]
    *_, fit = fit_epochs(linear_set, settings(linear_set, 1), 0, Compute(DEVICE, threads=1))
    np.testing.assert_equal(fit.state, weights_on_the_cpu(linear_set, 1, seed=0))
    assert gpu.replays == 0
    for stream in streams:
        stream.close()


def test_training_leaves_the_callers_random_numbers_alone(linear_set):
    before = torch.get_rng_state()
    weights_on_the_cpu(linear_set, 1, seed=5)
    assert torch.equal(torch.get_rng_state(), before)


def test_the_short_check_tells_sound_graphs_from_ones_that_do_nothing_or_crash(gpu):
    models = {"correct-linear", "correct-lightgbm"}
    assert gpu_check.why_graphs_fail(models) == ""
    assert gpu.replays
    gpu.graphs_work = False
    assert "differ from eager steps" in gpu_check.why_graphs_fail(models)
    gpu.is_lost = True
    assert "illegal memory access" in gpu_check.why_graphs_fail(models)


def test_the_full_check_reports_each_family(gpu, capsys, monkeypatch):
    monkeypatch.setattr(gpu_check, "_FULL_TRIALS", 2)
    monkeypatch.setattr(gpu_check, "network_families", lambda: {"linear": ["correct-linear"]})
    gpu_check.report_full_check(at_once=2)
    gpu.graphs_work = False
    gpu_check.report_full_check(at_once=2)
    Path("log").write_text(capsys.readouterr().out)
    messages = read_messages(Path("log"))
    assert [message.kind for message in messages] == ["ok", "ok", "ok", "fault"]
    assert re.fullmatch(r"linear: 2 trials .* 0\.00% .* speed-up [\d.]+", messages[1].text)


@pytest.mark.parametrize(
    ("failure", "fatal", "out_of_memory"),
    [
        ("OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB", False, True),
        ("AcceleratorError: CUDA error: out of memory", False, True),
        (
            "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
            False,
            True,
        ),
        (
            "AcceleratorError: CUDA error: operation failed due to a previous error during capture",
            True,
            False,
        ),
        ("KeyError: 'a bug'", False, False),
    ],
)
def test_failures_are_told_apart(gpu, failure, fatal, out_of_memory):
    assert gpu_faults.is_fatal(failure) == fatal
    assert gpu_faults.is_out_of_memory(failure) == out_of_memory
    gpu.is_lost = True
    assert gpu_faults.is_fatal(failure)
