"""Train a sweep's trials one epoch at a time, and make the record of each when it ends."""

import asyncio
import os
import time
import traceback
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from tcsys.models.base import Compute
from tcsys.models.spec import Parameters
from tcsys.sweep import gpu_check, gpu_faults
from tcsys.sweep.records import EpochReport, Sweep, TrialRecord
from tcsys.sweep.search import Trial
from tcsys.sweep.sharing import SharedDevice

_MAX_FAILURE_CHARACTERS = 300


class _StartedTrial(NamedTuple):
    sweep: Sweep
    start_time: float


class TrialRunner:
    """Holds one GPU or one core for a whole run, with its libraries and samples loaded, and trains trials on it.

    In a sweep it is a Ray actor. Its methods are coroutines, so Ray runs them on one thread, and trials alternate
    only between training steps. After a fatal CUDA error it ends its process, which Ray starts again.
    """

    def __init__(self, gpu: bool) -> None:
        device = gpu_faults.DEVICE if gpu else "cpu"
        self._device = SharedDevice(Compute(device, threads=1))
        self._started: dict[str, _StartedTrial] = {}
        self._has_gpu = gpu
        self._must_restart = False

    async def why_gpu_is_unusable(self) -> str:
        return gpu_faults.why_unusable()

    async def why_graphs_fail(self, swept_models: Collection[str]) -> str:
        # The check has its own event loop, and a thread can run only one.
        return await asyncio.to_thread(gpu_check.why_graphs_fail, swept_models)

    async def run_epoch(
        self,
        key: str,
        sweep_folder: str,
        trial_name: str,
        settings: Parameters,
        seed: int,
        epoch: int,
        graphs: bool = True,
    ) -> EpochReport:
        """Train a trial for one epoch. After its last, save its best fit in the sweep's folder.

        `epoch` counts from 1. `key` names this run of the trial, and must be new if the trial starts again. An error
        in training is reported as the trial's failure, and is not raised, since the other trials must go on.
        """
        if epoch == 1:
            self._started[key] = _StartedTrial(sweep=Sweep.open(Path(sweep_folder)), start_time=time.time())
        # A runner that Ray has restarted no longer knows the key. Tune sees the KeyError as it would see its death.
        sweep, start_time = self._started[key]
        best_fit = None
        failure = ""
        try:
            if epoch == 1:
                self._device.start(key, sweep.load_training_set(), sweep.parameters(settings), seed, graphs)
            best_fit = await self._device.run_epoch(key)
            if epoch == sweep.epochs:
                sweep.save_fit(trial_name, best_fit)
        except Exception as error:
            traceback.print_exc()
            best_fit = None
            failure = f"{type(error).__name__}: {error}"[:_MAX_FAILURE_CHARACTERS]
            if self._has_gpu and gpu_faults.is_fatal(failure):
                # The process ends in `drop`, once this report has given the reason.
                self._must_restart = True
        return EpochReport(
            validation_km_per_day=best_fit.validation_km_per_day if best_fit else None,
            best_epoch=best_fit.epoch if best_fit else None,
            failure=failure,
            epochs=epoch,
            started=start_time,
            seconds=round(time.time() - start_time, 2),
            device=self._device.compute.device,
            node=os.environ.get("SLURMD_NODENAME") or os.uname().nodename,
        )

    async def drop(self, key: str) -> None:
        """Free the memory of a trial that has ended, or end this process if its GPU has failed."""
        self._started.pop(key, None)
        try:
            self._device.drop(key)
        except RuntimeError:
            # Waiting for the trial's stream can be the first call to meet another trial's CUDA error.
            traceback.print_exc()
            self._must_restart = True
        if self._must_restart:
            # Ray restarts an actor that dies, but not one that exits in good order.
            os._exit(1)


def trial_record(
    trial: Trial, last_report: EpochReport, errors_by_epoch: Mapping[int, float | None]
) -> TrialRecord:
    """The record of a trial that has ended. `errors_by_epoch` has the validation errors of its earlier epochs."""
    last_epoch = last_report["epochs"] or 0
    earlier_errors = [errors_by_epoch[epoch] for epoch in range(1, last_epoch)]
    # The order of these keys is that of the trial table's columns.
    return TrialRecord(
        trial=trial.name,
        validation_km_per_day=last_report["validation_km_per_day"],
        best_epoch=last_report["best_epoch"],
        epochs=last_report["epochs"],
        seconds=last_report["seconds"],
        device=last_report["device"],
        node=last_report["node"],
        failure=last_report["failure"],
        started=last_report["started"],
        settings=trial.settings,
        curve=[*earlier_errors, last_report["validation_km_per_day"]],
    )
