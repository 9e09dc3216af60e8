"""The Ray actor that holds one GPU or one core for a whole run, and does the work of the trials sent to it.

Tune's own actors only relay to it. They import no learning library, and so cost little to start.
"""

import os
import time
import traceback
from pathlib import Path
from typing import Any

from tcsys.models.api import best_device
from tcsys.models.base import Compute
from tcsys.models.registry import Parameters
from tcsys.sweep.records import Sweep
from tcsys.sweep.sharing import SharedDevice


class Host:
    """Its methods are coroutines, so Ray runs them on one thread, and they alternate only between steps."""

    def __init__(self, gpu: bool) -> None:
        self._device = SharedDevice(Compute(best_device() if gpu else "cpu", threads=1))
        self._trials: dict[str, tuple[Sweep, float]] = {}

    async def epoch(
        self, key: str, folder: str, trial: str, settings: Parameters, seed: int, number: int
    ) -> dict[str, Any]:
        """Run a trial's epoch `number`, from 1, and after its last save the best. `key` names this try of it."""
        outcome: dict[str, Any] = {"validation_km_per_day": None, "best_epoch": None, "failure": ""}
        if number == 1:
            self._trials[key] = Sweep.open(Path(folder)), time.time()
        # A host that has been restarted does not know the trial. That is raised to Tune, as its death would be.
        sweep, started = self._trials[key]
        try:
            if number == 1:
                self._device.start(key, sweep.task(), sweep.parameters(settings), seed)
            best = await self._device.epoch(key)
            if number == sweep.epochs:
                sweep.save_fit(trial, best)
        except Exception as error:
            # The other trials must go on.
            traceback.print_exc()
            outcome["failure"] = f"{type(error).__name__}: {error}"[:300]
        else:
            outcome |= {"validation_km_per_day": best.validation_km_per_day, "best_epoch": best.epoch}
        return outcome | {
            "epochs": number,
            "started": started,
            "seconds": round(time.time() - started, 2),
            "device": self._device.compute.device,
            "node": os.environ.get("SLURMD_NODENAME") or os.uname().nodename,
        }

    async def drop(self, key: str) -> None:
        self._device.drop(key)
        self._trials.pop(key, None)
