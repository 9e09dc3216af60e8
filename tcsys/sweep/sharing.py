"""Many trials in one process, taking turns step by step. It needs no Ray.

Processes that share a GPU only take turns on it. Trials in one process each have a stream, and truly overlap.
"""

import asyncio
from collections.abc import Hashable, Iterator

from tcsys.models.api import fit_epochs
from tcsys.models.base import Compute
from tcsys.models.inputs import TrainingSet
from tcsys.models.registry import Parameters
from tcsys.models.trained import Fit


class SharedDevice:
    def __init__(self, compute: Compute) -> None:
        self.compute = compute
        self._trials: dict[Hashable, Iterator[Fit | None]] = {}

    def start(self, key: Hashable, task: TrainingSet, parameters: Parameters, seed: int) -> None:
        self._trials[key] = fit_epochs(task, parameters, seed, self.compute)

    async def epoch(self, key: Hashable) -> Fit:
        """Take a trial through its next epoch, and return its best fit so far."""
        for best in self._trials[key]:
            if best:
                return best
            await asyncio.sleep(0)
        raise ValueError("the model's fit ended before its last epoch")

    def drop(self, key: Hashable) -> None:
        self._trials.pop(key, None)
