"""Run the missing trials of all sweeps as one Ray Tune experiment, so that a cluster stays full to the end."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray import tune
from ray.tune.logger import JsonLoggerCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from tcsys.sweep.host import Host
from tcsys.sweep.records import Record, Sweep, is_accident
from tcsys.sweep.relay import Relay
from tcsys.sweep.search import Trial, next_trial

_METRIC = "validation_km_per_day"
_OUTCOME = (_METRIC, "best_epoch", "epochs", "seconds", "device", "node", "failure", "started")
# The most times that one run starts a trial.
_TRIES = 2


class _Place(NamedTuple):
    gpu: bool
    slots: int


class _Running(NamedTuple):
    sweep: Sweep
    trial: Trial
    host: str
    curve: dict[int, float]


class _Dispatcher(Searcher):
    """Gives each trial that can start to a host with room, and records it when it ends.

    A trial that meets an accident starts again. If that recurs, it and the trials that learn from it are left for
    the next run.
    """

    def __init__(self, sweeps: Sequence[Sweep], places: dict[str, _Place]) -> None:
        super().__init__()
        self._sweeps, self._places = list(sweeps), places
        self._hosts: dict[str, Any] = {}
        self.running: dict[str, _Running] = {}
        self._tries: dict[Path, Counter[str]] = {sweep.folder: Counter() for sweep in sweeps}
        self._blocked = False
        # These are placed first, or the others could take every core of a node that has GPUs.
        ray.get([self._start(name).__ray_ready__.remote() for name, place in places.items() if place.gpu])

    def suggest(self, trial_id: str) -> Any:
        if self._blocked:
            return None
        load = Counter(each.host for each in self.running.values())
        for sweep in list(self._sweeps):
            if not (host := self._host_for(sweep, load)):
                continue
            tries = self._tries[sweep.folder]
            names = {each.trial.name for each in self.running.values() if each.sweep is sweep}
            if trial := next_trial(sweep, names | {name for name in tries if tries[name] >= _TRIES}):
                if host not in self._hosts:
                    self._start(host)
                tries[trial.name] += 1
                self.running[trial_id] = _Running(sweep, trial, host, {})
                asked = {
                    "key": trial_id,
                    "folder": str(sweep.folder),
                    "trial": trial.name,
                    "settings": trial.settings,
                    "seed": trial.seed,
                }
                return {"host": host, "epochs": sweep.epochs, "asked": asked}
            if not names:
                self._sweeps.remove(sweep)
        # Tune asks many times a second, and the answer cannot change until a trial ends.
        self._blocked = True
        return None if self.running else Searcher.FINISHED

    def _host_for(self, sweep: Sweep, load: Counter[str]) -> str | None:
        suited = [name for name, place in self._places.items() if place.gpu == sweep.request["network"]]
        free = [name for name in suited or self._places if load[name] < self._places[name].slots]
        return min(free, key=load.__getitem__, default=None)

    def _start(self, name: str) -> Any:
        gpu, slots = self._places[name]
        # An epoch goes on when its relay dies. With no limit, the next trial would share its random numbers.
        options = {"num_cpus": 1, "num_gpus": int(gpu), "max_restarts": -1, "max_concurrency": slots}
        self._hosts[name] = ray.remote(Host).options(name=name, **options).remote(gpu)
        return self._hosts[name]

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self.running[trial_id].curve[result["epochs"]] = result[_METRIC]

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        sweep, trial, host, curve = self.running.pop(trial_id)
        outcome: Record = {key: (result or {}).get(key) for key in _OUTCOME}
        if error:
            outcome |= {_METRIC: None, "failure": "its process died or froze, as when memory runs out"}
        errors = [*(curve[epoch] for epoch in range(1, outcome["epochs"] or 0)), outcome[_METRIC]]
        if is_accident(outcome) and self._tries[sweep.folder][trial.name] < _TRIES:
            print(f"Trial {trial.name} of {sweep.folder.name} starts again: {outcome['failure']}", flush=True)
        else:
            sweep.record({"trial": trial.name, **outcome, "settings": trial.settings, "curve": errors})
        self._hosts[host].drop.remote(trial_id)
        self._blocked = False

    def save(self, checkpoint_path: str) -> None:
        """Each sweep's own records are what it resumes from."""
        Path(checkpoint_path).touch()


class _Halving(FIFOScheduler):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._dispatcher = dispatcher

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        bar = self._dispatcher.running[trial.trial_id].trial.stop_thresholds.get(result["epochs"])
        return self.STOP if bar is not None and result[_METRIC] > bar else self.CONTINUE


def tune_sweeps(sweeps: Sequence[Sweep], trials_per_gpu: int, storage: Path) -> None:
    sweeps = [sweep for sweep in sweeps if sweep.missing()]
    cluster = ray.cluster_resources()
    networks = any(sweep.request["network"] for sweep in sweeps)
    cores = int(cluster["CPU"])
    gpus = min(int(cluster.get("GPU", 0)), cores) * networks
    places = {f"host-{n}": _Place(n < gpus, trials_per_gpu if n < gpus else 1) for n in range(cores)}
    # Tune would otherwise start one trial at a time.
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(sum(place.slots for place in places.values()))
    dispatcher = _Dispatcher(sweeps, places)
    tune.Tuner(
        # The hosts hold the cores, and a trial must ask for something.
        tune.with_resources(Relay, tune.PlacementGroupFactory([{"memory": 2**20}])),
        tune_config=tune.TuneConfig(
            search_alg=dispatcher,
            scheduler=_Halving(dispatcher),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: str(trial.trial_id),
        ),
        run_config=tune.RunConfig(
            name="sweeps",
            storage_path=str(storage),
            callbacks=[JsonLoggerCallback()],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    ).fit()
