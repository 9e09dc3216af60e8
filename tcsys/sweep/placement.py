"""Which runner gets a trial, how many others may share it, and whether a trial starts again after an accident.

A runner is a process with one core, and perhaps a GPU. Only those with a GPU train several trials at once.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tcsys.sweep.gpu_faults import is_out_of_memory

# PyTorch has this many CUDA streams on a GPU, and each trial needs one to itself.
MAX_TRIALS_PER_GPU = 32
# One run gives a trial this many ordinary starts. On a GPU, a neighbour or a graph may have been to blame for both
# accidents, so the trial has one more, alone and with eager steps.
_ORDINARY_STARTS = 2


class RunnerSize(NamedTuple):
    """`slots` is the most trials that the runner trains at once."""

    gpu: bool
    slots: int


class TrialName(NamedTuple):
    """The name of a sweep's folder, and of one of its trials."""

    sweep: str
    trial: str


@dataclass
class Place:
    """Where and how a trial is running.

    limit: the most trials that its runner may have while it runs, itself included.
    peak: the most that the runner has had since it started.
    """

    runner: str
    limit: int
    graphs: bool
    peak: int = 1


class Placement:
    """The trials on each runner. Those of `eager_runners` use no CUDA graphs."""

    def __init__(self, sizes: Mapping[str, RunnerSize]) -> None:
        self.eager_runners: set[str] = set()
        self._sizes = sizes
        self._places: dict[str, dict[TrialName, Place]] = {runner: {} for runner in sizes}
        self._accidents: Counter[TrialName] = Counter()
        self._abandoned: set[TrialName] = set()
        self._limits_by_sweep: dict[str, int] = {}

    def unavailable_trials(self, sweep: str) -> set[str]:
        """The sweep's trials that are running, or that this run will not start again."""
        names = self._abandoned.union(*self._places.values())
        return {name.trial for name in names if name.sweep == sweep}

    def has_room(self, sweep: str, network: bool) -> bool:
        """Whether a runner could take a new trial of this sweep."""
        return self._least_busy_runner(network, self._sweep_limit(sweep)) is not None

    def place(self, name: TrialName, network: bool) -> Place | None:
        """Note that the trial starts, and return where. None means that no runner has room for it now."""
        is_last_start = self._accidents[name] >= _ORDINARY_STARTS
        limit = 1 if is_last_start else self._sweep_limit(name.sweep)
        runner = self._least_busy_runner(network, limit)
        if runner is None:
            return None
        places = self._places[runner]
        places[name] = Place(runner, limit, graphs=not is_last_start and runner not in self.eager_runners)
        for place in places.values():
            place.peak = max(place.peak, len(places))
        return places[name]

    def release(self, name: TrialName, runner: str, accident: str) -> bool:
        """Note that the trial has ended, and return whether it is to start again. `accident` may be empty."""
        place = self._places[runner].pop(name)
        if not accident:
            return False
        if place.peak > 1 and is_out_of_memory(accident):
            # Halving the peak, and not the limit, counts as one the trials that ran out together.
            self._limits_by_sweep[name.sweep] = min(self._sweep_limit(name.sweep), place.peak // 2)
            return True
        self._accidents[name] += 1
        starts = _ORDINARY_STARTS + 1 if self._sizes[runner].gpu else _ORDINARY_STARTS
        if self._accidents[name] >= starts:
            self._abandoned.add(name)
        return name not in self._abandoned

    def _sweep_limit(self, sweep: str) -> int:
        return self._limits_by_sweep.get(sweep, MAX_TRIALS_PER_GPU)

    def _least_busy_runner(self, network: bool, limit: int) -> str | None:
        """Networks go to GPUs and other models to cores, if there are runners of both."""
        suitable = [runner for runner, size in self._sizes.items() if size.gpu == network]
        if not suitable:
            suitable = list(self._sizes)
        with_room = [runner for runner in suitable if self._free_slots(runner, limit) > 0]
        return min(with_room, key=lambda runner: len(self._places[runner]), default=None)

    def _free_slots(self, runner: str, limit: int) -> int:
        neighbours = self._places[runner].values()
        limits = [limit, self._sizes[runner].slots, *(place.limit for place in neighbours)]
        return min(limits) - len(neighbours)
