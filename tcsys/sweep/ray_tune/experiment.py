"""Run the missing trials of all sweeps as one Ray Tune experiment, so that the cluster stays full to the end.

Tune is given a searcher and a scheduler that only pass on the decisions of `tcsys.sweep.search`.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import ray
from ray import tune
from ray.exceptions import RayActorError
from ray.tune.logger import JsonLoggerCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from tcsys.core.errors import UserError
from tcsys.sweep import messages
from tcsys.sweep.placement import MAX_TRIALS_PER_GPU, Place, Placement, RunnerSize, TrialName
from tcsys.sweep.ray_tune.relay import Relay
from tcsys.sweep.records import EpochReport, Sweep, is_accident
from tcsys.sweep.search import Trial, next_trial
from tcsys.sweep.trials import TrialRunner, trial_record

# The runners hold all the cores, but Tune needs each of its trials to ask for some resource.
_RELAY_MEMORY_BYTES = 2**20
_UNLIMITED = -1


class _RunningTrial(NamedTuple):
    sweep: Sweep
    trial: Trial
    runner_name: str
    errors_by_epoch: dict[int, float | None]


def tune_sweeps(sweeps: Sequence[Sweep], trials_per_gpu: int, tune_folder: Path) -> None:
    """Run the missing trials on the Ray cluster that this process is the head of. Tune logs in `tune_folder`."""
    unfinished = [sweep for sweep in sweeps if sweep.count_missing()]
    runner_sizes = _plan_runners(unfinished, trials_per_gpu)
    # Tune would otherwise start one trial at a time.
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(sum(size.slots for size in runner_sizes.values()))
    dispatcher = _TrialDispatcher(unfinished, runner_sizes)
    tuner = tune.Tuner(
        tune.with_resources(Relay, tune.PlacementGroupFactory([{"memory": _RELAY_MEMORY_BYTES}])),
        tune_config=tune.TuneConfig(
            search_alg=dispatcher,
            scheduler=_EarlyStopping(dispatcher),
            num_samples=_UNLIMITED,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: str(trial.trial_id),
        ),
        run_config=tune.RunConfig(
            name="sweeps",
            storage_path=str(tune_folder),
            callbacks=[JsonLoggerCallback()],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    )
    tuner.fit()


def _plan_runners(sweeps: Sequence[Sweep], trials_per_gpu: int) -> dict[str, RunnerSize]:
    """A runner for each core of the cluster, by name. The first have a GPU each, if there is a network to train."""
    resources = ray.cluster_resources()
    cores = int(resources["CPU"])
    has_networks = any(sweep.request["network"] for sweep in sweeps)
    gpus = int(resources.get("GPU", 0)) if has_networks else 0
    gpu_runner = RunnerSize(gpu=True, slots=min(trials_per_gpu, MAX_TRIALS_PER_GPU))
    cpu_runner = RunnerSize(gpu=False, slots=1)
    return {f"runner-{number}": gpu_runner if number < gpus else cpu_runner for number in range(cores)}


class _TrialDispatcher(Searcher):
    """Gives each trial that can start to a runner with a free slot, and records the trial when it ends.

    A trial that meets an accident starts again, as often as `Placement` allows. After that, it and the trials that
    learn from it are left for the next run. `trial_id` is Tune's name for one start of a trial.
    """

    def __init__(self, sweeps: Sequence[Sweep], runner_sizes: Mapping[str, RunnerSize]) -> None:
        super().__init__()
        self.running: dict[str, _RunningTrial] = {}
        self._active_sweeps = list(sweeps)
        self._runner_sizes = runner_sizes
        self._runners: dict[str, Any] = {}
        self._placement = Placement(runner_sizes)
        self._nothing_can_start = False
        # These are placed first, or the others could take every core of a node that has GPUs.
        gpu_runners = {name: self._start_runner(name) for name, size in runner_sizes.items() if size.gpu}
        self._placement.eager_runners = _check_gpus(gpu_runners, {sweep.request["model"] for sweep in sweeps})

    def suggest(self, trial_id: str) -> Any:
        """The config of a `Relay` for the next trial. None has Tune ask again later, and FINISHED ends the run."""
        if self._nothing_can_start:
            return None
        for sweep in list(self._active_sweeps):
            sweep_name = sweep.folder.name
            is_network = sweep.request["network"]
            if not self._placement.has_room(sweep_name, is_network):
                continue
            trial = next_trial(sweep, excluded=self._placement.unavailable_trials(sweep_name))
            if trial is None:
                if not any(running.sweep is sweep for running in self.running.values()):
                    self._active_sweeps.remove(sweep)
            elif place := self._placement.place(TrialName(sweep_name, trial.name), is_network):
                return self._assign(trial_id, sweep, trial, place)
        # Tune asks many times a second, and the answer cannot change until a trial ends.
        self._nothing_can_start = True
        return None if self.running else Searcher.FINISHED

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self.running[trial_id].errors_by_epoch[result["epochs"]] = result["validation_km_per_day"]

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        sweep, trial, runner_name, errors_by_epoch = self.running.pop(trial_id)
        record = trial_record(trial, _last_report(result, process_died=error), errors_by_epoch)
        accident = record["failure"] if is_accident(record) else ""
        if self._placement.release(TrialName(sweep.folder.name, trial.name), runner_name, accident):
            print(f"Trial {trial.name} of {sweep.folder.name} starts again: {record['failure']}", flush=True)
        else:
            sweep.save_record(record)
        self._runners[runner_name].drop.remote(trial_id)
        self._nothing_can_start = False

    def save(self, checkpoint_path: str) -> None:
        """Give Tune the checkpoint file that it expects. It is empty, since a sweep resumes from its records."""
        Path(checkpoint_path).touch()

    def _assign(self, trial_id: str, sweep: Sweep, trial: Trial, place: Place) -> dict[str, Any]:
        """Note that the trial is running, and return its relay's config."""
        if place.runner not in self._runners:
            self._start_runner(place.runner)
        self.running[trial_id] = _RunningTrial(
            sweep=sweep, trial=trial, runner_name=place.runner, errors_by_epoch={}
        )
        arguments = {
            "key": trial_id,
            "sweep_folder": str(sweep.folder),
            "trial_name": trial.name,
            "settings": trial.settings,
            "seed": trial.seed,
            "graphs": place.graphs,
        }
        return {"runner": place.runner, "epochs": sweep.epochs, "arguments": arguments}

    def _start_runner(self, name: str) -> Any:
        size = self._runner_sizes[name]
        actor_class = ray.remote(TrialRunner).options(
            name=name,
            num_cpus=1,
            num_gpus=1 if size.gpu else 0,
            max_restarts=_UNLIMITED,
            # An epoch goes on when its relay dies. With no limit, the next trial would start beside it.
            max_concurrency=size.slots,
        )
        self._runners[name] = actor_class.remote(size.gpu)
        return self._runners[name]


def _check_gpus(runners: Mapping[str, Any], swept_models: set[str]) -> set[str]:
    """The names of the runners whose CUDA graphs fail a short check. Raises UserError if a GPU is unusable."""
    for reason in ray.get([runner.why_gpu_is_unusable.remote() for runner in runners.values()]):
        if reason:
            raise UserError(reason)
    checks = {name: runner.why_graphs_fail.remote(swept_models) for name, runner in runners.items()}
    failed = set()
    for name, check in checks.items():
        try:
            reason = ray.get(check)
        except RayActorError:
            reason = "the process died"
        else:
            if reason:
                # The check may have left CUDA unusable in that process.
                ray.kill(runners[name], no_restart=False)
        if reason:
            failed.add(name)
            messages.send(
                "warning",
                f"CUDA graphs failed their check on a GPU ({reason}), so its trials take slower, eager steps; "
                "`tcsys doctor --gpu` tells more",
            )
    return failed


def _last_report(result: Mapping[str, Any] | None, process_died: bool) -> EpochReport:
    """The runner's report, picked out of Tune's last result for a trial. There may be no result if a process died."""
    result = result or {}
    report = cast(EpochReport, {key: result.get(key) for key in EpochReport.__annotations__})
    if process_died:
        report["validation_km_per_day"] = None
        report["failure"] = "its process died or froze, as when memory runs out"
    return report


class _EarlyStopping(FIFOScheduler):
    """Has Tune stop a trial whose validation error is above one of its stop thresholds."""

    def __init__(self, dispatcher: _TrialDispatcher) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._dispatcher = dispatcher

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        running = self._dispatcher.running[trial.trial_id]
        if running.trial.should_stop(result["epochs"], result["validation_km_per_day"]):
            return self.STOP
        return self.CONTINUE
