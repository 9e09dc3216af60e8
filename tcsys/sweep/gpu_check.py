"""Check on the GPU at hand that trials which share it as CUDA graphs end as they do alone with eager steps.

As a program, this is what `tcsys doctor --gpu` runs on each node. It imports neither Ray nor pydantic.
"""

import asyncio
import sys
import tempfile
import time
import traceback
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tcsys.models.base import Compute
from tcsys.models.inputs import TrainingSet
from tcsys.models.neural.check_samples import check_training_sets
from tcsys.models.registry import MODELS
from tcsys.models.spec import Parameters
from tcsys.sweep import gpu_faults, messages
from tcsys.sweep.sharing import SharedDevice

# More than PyTorch's 32 streams, so that streams are used again while the first trial still holds its own.
_FULL_TRIALS = 40
_SHORT_TRIALS = 3
_BATCH_SIZES = (32, 64)
# The two ways draw the same random numbers, but a GPU's sums vary in their order.
_TOLERANCE = 0.02


class _CheckTrial(NamedTuple):
    training_set: TrainingSet
    parameters: Parameters


class Comparison(NamedTuple):
    """`difference` is the most by which a trial's validation error as a graph differs, as a share of its eager one."""

    difference: float
    speed_up: float

    @property
    def passed(self) -> bool:
        return self.difference <= _TOLERANCE


def network_families() -> dict[str, list[str]]:
    """The names of the built-in networks, by the search space that they share."""
    families: dict[str, list[str]] = {}
    for spec in MODELS.values():
        if spec.is_network and spec.space and not spec.is_plugin:
            families.setdefault(spec.space, []).append(spec.name)
    return families


def compare(models: Sequence[str], trial_count: int, at_once: int) -> Comparison:
    """Train trials of these models in rotation: one at a time with eager steps, and then `at_once` as graphs."""
    with tempfile.TemporaryDirectory() as folder:
        trials = _plan_trials(check_training_sets(models, Path(folder)), trial_count)
        # Neither side is timed while it loads the libraries and the samples.
        warm_up = [trial._replace(parameters={**trial.parameters, "epochs": 1}) for trial in trials]
        asyncio.run(_train(warm_up[: len(models)], at_once=1, graphs=False))
        started = time.perf_counter()
        eager_errors = asyncio.run(_train(trials, at_once=1, graphs=False))
        eager_ended = time.perf_counter()
        graph_errors = asyncio.run(_train(trials, at_once, graphs=True))
        graph_seconds = time.perf_counter() - eager_ended
    difference = np.abs(np.divide(graph_errors, eager_errors) - 1).max()
    return Comparison(difference=float(difference), speed_up=(eager_ended - started) / graph_seconds)


def why_graphs_fail(swept_models: Collection[str]) -> str:
    """A short check, of one swept model from each family, or of `gru` for plug-ins. It gives "" if graphs pass."""
    models = []
    for family in network_families().values():
        models += [name for name in family if name in swept_models][-1:]
    trial_count = max(len(models), _SHORT_TRIALS)
    try:
        comparison = compare(models or ["gru"], trial_count, at_once=trial_count - 1)
    except Exception as error:
        traceback.print_exc()
        return gpu_faults.describe_error(error)
    return "" if comparison.passed else f"they differ from eager steps by {comparison.difference:.1%}"


def _plan_trials(training_sets: Sequence[TrainingSet], trial_count: int) -> list[_CheckTrial]:
    """Trials of unequal length, with dropout. Among many, the first outlasts the rest."""
    trials = []
    for number in range(trial_count):
        training_set = training_sets[number % len(training_sets)]
        epochs = 1 + trial_count // 4 if number == 0 else 1 + number % 3
        batch_size = _BATCH_SIZES[number % len(_BATCH_SIZES)]
        settings = {"epochs": epochs, "batch_size": batch_size, "dropout": 0.1}
        trials.append(_CheckTrial(training_set, {**training_set.spec.defaults, **settings}))
    return trials


async def _train(trials: Sequence[_CheckTrial], at_once: int, graphs: bool) -> list[float]:
    """Each trial's validation error. A trial starts when another ends, as in a sweep."""
    device = SharedDevice(Compute(gpu_faults.DEVICE, threads=1))
    slots = asyncio.Semaphore(at_once)

    async def train_one(number: int, trial: _CheckTrial) -> float:
        async with slots:
            device.start(number, trial.training_set, trial.parameters, seed=number, graphs=graphs)
            try:
                for _ in range(int(trial.parameters["epochs"])):
                    best_fit = await device.run_epoch(number)
            finally:
                device.drop(number)
        return best_fit.validation_km_per_day

    return await asyncio.gather(*(train_one(number, trial) for number, trial in enumerate(trials)))


def report_full_check(at_once: int) -> None:
    """Send a message on the GPU, and one on each family of networks."""
    import torch

    if reason := gpu_faults.why_unusable():
        messages.send("fault", reason)
        return
    messages.send("ok", f"PyTorch {torch.__version__} runs on {torch.cuda.get_device_name()}")
    for family, models in network_families().items():
        try:
            comparison = compare(models, _FULL_TRIALS, at_once)
        except Exception as error:
            traceback.print_exc()
            failure = gpu_faults.describe_error(error)
            remedy = "lower sweep.trials_per_gpu" if gpu_faults.is_out_of_memory(failure) else "report this"
            messages.send("fault", f"{family}: {failure}; {remedy}. No further family was checked")
            return
        messages.send(
            "ok" if comparison.passed else "fault",
            f"{family}: {_FULL_TRIALS} trials as graphs, {at_once} at once, differ from eager ones by at most "
            f"{comparison.difference:.2%} ({_TOLERANCE:.0%} is allowed); speed-up {comparison.speed_up:.1f}",
        )


if __name__ == "__main__":
    # `run_with_ray` puts a plan for Ray first, which is not needed here.
    report_full_check(at_once=int(sys.argv[-1]))
