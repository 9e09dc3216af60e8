"""Train several trials in one process, alternating between them at each training step.

Separate processes on one GPU only take turns on it. Trials in one process each have a CUDA stream, so their work
overlaps (benchmarks/gpu_trials.py). This module stands apart so that it imports without Ray or pydantic.
"""

import asyncio
from collections.abc import Hashable, Iterator

from tcsys.models.api import fit_epochs
from tcsys.models.base import Compute
from tcsys.models.inputs import TrainingSet
from tcsys.models.spec import Parameters
from tcsys.models.trained import Fit


class SharedDevice:
    """One GPU or CPU core and the trials in training on it, each under a key that the caller chooses."""

    def __init__(self, compute: Compute) -> None:
        self.compute = compute
        self._training_steps: dict[Hashable, Iterator[Fit | None]] = {}

    def start(self, key: Hashable, training_set: TrainingSet, parameters: Parameters, seed: int) -> None:
        """Add a trial. No training is done until its first epoch is asked for."""
        self._training_steps[key] = fit_epochs(training_set, parameters, seed, self.compute)

    async def run_epoch(self, key: Hashable) -> Fit:
        """Train a trial for its next epoch, and return its best fit so far."""
        for best_fit in self._training_steps[key]:
            if best_fit is not None:
                return best_fit
            # Let the other trials take a step.
            await asyncio.sleep(0)
        raise ValueError("the model's fit ended before its last epoch")

    def drop(self, key: Hashable) -> None:
        """Free a trial's memory."""
        self._training_steps.pop(key, None)
