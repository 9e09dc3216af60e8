"""Run a sweep's missing trials with Ray Tune: Optuna proposes, ASHA stops, and actors are reused."""

import math
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import optuna
import ray
from ray import tune
from ray.tune.logger import JsonLoggerCallback
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from tcsys.models.base import Compute
from tcsys.models.registry import model_spec
from tcsys.training.fitting import best_device, fit_epochs
from tcsys.training.spaces import Dimension, first_trial
from tcsys.training.sweep import Sweep
from tcsys.training.trained import TrainedModel, build_model

_METRIC = "validation_km_per_day"
_OUTCOME = (_METRIC, "best_epoch", "epochs", "seconds", "device", "node", "failure", "started")


class _Trial(tune.Trainable):
    """An actor that trains one trial after another, an epoch a step, and saves each one's best epoch."""

    def setup(self, config: dict[str, Any], folder: str = "") -> None:
        self._sweep = Sweep(Path(folder))
        self._task, self._request = self._sweep.task(), self._sweep.request
        self._model = build_model(self._task.spec, {})
        self._compute = Compute(best_device() if ray.get_gpu_ids() else "cpu", threads=1)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._model.parameters = self._request["defaults"] | new_config
        self._epochs: Iterator[TrainedModel] = fit_epochs(
            self._model, self._task, self._request["seed"], self._compute
        )
        self._saved: TrainedModel | None = None
        self._started = time.time()
        return True

    def step(self) -> dict[str, Any]:
        outcome: dict[str, Any] = {_METRIC: math.inf, "best_epoch": None, "failure": "", "done": True}
        try:
            if self.iteration == 0:
                next(self._epochs)  # the untrained model
            best = next(self._epochs)
        except Exception as error:
            # One trial's settings may diverge or exhaust the memory, and the others must go on.
            outcome["failure"] = f"{type(error).__name__}: {error}"[:300]
        else:
            if best is not self._saved:
                best.save(self._sweep.trial_folder(self.trial_id))
                self._saved = best
            last = self.iteration + 1 >= self._request["defaults"]["epochs"]
            outcome |= {_METRIC: best.validation_km_per_day, "best_epoch": best.epoch, "done": last}
        return outcome | {
            "epochs": self.iteration + 1,
            "started": self._started,
            "seconds": round(time.time() - self._started, 2),
            "device": self._compute.device,
            "node": os.environ.get("SLURMD_NODENAME") or os.uname().nodename,
        }


class _Ledger(tune.Callback):
    """Records each trial as it ends. This, and not Ray's snapshot, is what a sweep resumes from."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        outcome = {key: trial.last_result[key] for key in _OUTCOME}
        if outcome["failure"]:
            outcome[_METRIC] = None
        self._sweep.record(trial.trial_id, outcome | {"settings": trial.config})


def tune_model(sweep: Sweep, trials_per_gpu: int, storage: Path) -> None:
    request, space, finished = sweep.request, sweep.space, sweep.finished()
    first = first_trial(space, request["defaults"])
    search = OptunaSearch(
        {name: _distribution(dimension) for name, dimension in space.items()},
        metric=_METRIC,
        mode="min",
        points_to_evaluate=[] if first in [trial["settings"] for trial in finished] else [first],
        # With the same seed, a resumed sweep would propose its finished trials again.
        seed=request["seed"] + len(finished),
    )
    for trial in finished:
        if not trial["failure"]:
            search.add_evaluated_point(trial["settings"], trial[_METRIC])

    cluster = ray.cluster_resources()
    resources, at_once = {"cpu": 1.0}, int(cluster["CPU"])
    if cluster.get("GPU") and model_spec(request["model"]).engine == "network":
        resources["gpu"] = math.floor(1e4 / trials_per_gpu) / 1e4
        at_once = min(at_once, int(cluster["GPU"]) * trials_per_gpu)
    epochs = request["defaults"]["epochs"]
    tune.Tuner(
        tune.with_resources(tune.with_parameters(_Trial, folder=str(sweep.folder)), resources),
        tune_config=tune.TuneConfig(
            metric=_METRIC,
            mode="min",
            search_alg=search,
            scheduler=ASHAScheduler(max_t=epochs, grace_period=max(epochs // 4, 1), reduction_factor=3),
            num_samples=sweep.missing(),
            max_concurrent_trials=at_once,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: str(trial.trial_id),
        ),
        run_config=tune.RunConfig(
            name=request["model"],
            storage_path=str(storage),
            callbacks=[_Ledger(sweep), JsonLoggerCallback()],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            failure_config=tune.FailureConfig(max_failures=1),
            verbose=0,
        ),
    ).fit()


def _distribution(dimension: Dimension) -> optuna.distributions.BaseDistribution:
    if dimension.kind == "choice":
        return optuna.distributions.CategoricalDistribution(dimension.values)
    (low, high), log = dimension.values, dimension.kind == "log"
    if isinstance(low, int):
        return optuna.distributions.IntDistribution(low, int(high), log=log)
    return optuna.distributions.FloatDistribution(float(low), float(high), log=log)
