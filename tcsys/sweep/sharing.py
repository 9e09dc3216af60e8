"""Train several trials in one process, alternating between them at each training step.

Separate processes on one GPU only take turns on it. Trials in one process each have a CUDA stream, so their work
overlaps (benchmarks/gpu_trials.py). This module stands apart so that it imports without Ray or pydantic.
"""

import asyncio
from collections.abc import Generator, Hashable, Iterator
from contextlib import closing

from tcsys.models.api import fit_epochs
from tcsys.models.base import Compute
from tcsys.models.inputs import TrainingSet
from tcsys.models.spec import Parameters
from tcsys.models.trained import Fit


class SharedDevice:
    """One GPU or CPU core and the trials in training on it, each under a key that the caller chooses."""

    def __init__(self, compute: Compute) -> None:
        self.compute = compute
        self._training_steps: dict[Hashable, Generator[Fit | None]] = {}

    def start(
        self, key: Hashable, training_set: TrainingSet, parameters: Parameters, seed: int, graphs: bool = True
    ) -> None:
        """Add a trial. Nothing is trained until its first epoch is asked for. Without `graphs`, its steps are eager."""
        steps = fit_epochs(training_set, parameters, seed, self.compute)
        self._training_steps[key] = _on_own_stream(steps, self.compute.device, graphs)

    async def run_epoch(self, key: Hashable) -> Fit:
        """Train a trial for its next epoch, and return its best fit so far."""
        for best_fit in self._training_steps[key]:
            if best_fit is not None:
                return best_fit
            # Let the other trials take a step.
            await asyncio.sleep(0)
        raise ValueError("the model's fit ended before its last epoch")

    def drop(self, key: Hashable) -> None:
        """Free a trial's memory and its stream."""
        if steps := self._training_steps.pop(key, None):
            steps.close()


def _on_own_stream(steps: Iterator[Fit | None], device: str, graphs: bool) -> Generator[Fit | None]:
    """The same steps. On a GPU, all the networks that they train share one stream, which no other trial has."""
    if device == "cpu":
        yield from steps
        return
    from tcsys.models.neural.streams import TrialStream

    with closing(TrialStream(device, graphs)) as stream:
        while True:
            # The block must end before each yield, when other trials run.
            with stream.as_current_trial():
                try:
                    step = next(steps)
                except StopIteration:
                    return
            yield step
