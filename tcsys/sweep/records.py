"""A sweep's folder: what is asked, the trials that have finished, and the model that they choose. Knows no Ray."""

import math
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tcsys.core.storage import checksum, read_record, replacing, work_key, write_record
from tcsys.models.imports import own_modules
from tcsys.models.inputs import TrainingSet
from tcsys.models.plugins import load_plugin
from tcsys.models.registry import MODELS, NEURAL, Parameters
from tcsys.models.state_files import load_state, save_state, whole_record
from tcsys.models.trained import RECORD, Fit, TrainedModel
from tcsys.samples.splits import digest, load_split, save_split
from tcsys.sweep.spaces import Dimension, Space

SAMPLES = "samples"
_REQUEST, _TRIAL, _FIT, _PLUGIN = "sweep.json", "trial.json", "fit.json", "plugin.py"

Record = dict[str, Any]


class Budget(NamedTuple):
    """`epochs` of None leaves each model its own. At most `parallel` of a sweep's trials run at once."""

    trials: int
    seeds: int
    epochs: int | None
    seed: int
    parallel: int


@dataclass(frozen=True)
class Sweep:
    """The folder's name is a digest of the data and settings, so a changed study never meets old trials.

    Trials are numbered. The best is then fitted again with further seeds, which are recorded as trials too.
    A trial that met an accident, or whose record is damaged, has not finished.
    """

    folder: Path
    request: dict[str, Any]

    @classmethod
    def plan(cls, root: Path, task: TrainingSet, space: Space, budget: Budget) -> "Sweep":
        """Writes nothing. The numbers of trials and seeds are not in the digest: raising them carries a sweep on."""
        spec = task.spec
        epochs = {"epochs": budget.epochs} if budget.epochs and "epochs" in spec.defaults else {}
        request = {
            "model": spec.name,
            "network": spec.engine == NEURAL,
            "defaults": {**spec.defaults, **epochs},
            "space": space,
            "seed": budget.seed,
            "parallel": budget.parallel,
            "about": task.metadata,
            "samples": digest(task.data),
            "plugin": spec.source and checksum(spec.source),
        }
        if spec.source and (modules := own_modules(spec.source)):
            request["imports"] = {name: checksum(file) for name, file in modules.items()}
        points = math.prod(len(values) if kind == "choice" else math.inf for kind, values in space.values())
        counts = {"trials": min(budget.trials, points), "seeds": budget.seeds if spec.seeds else 1}
        return cls(root / f"{spec.name}-{work_key('model', request)}", request | counts)

    @classmethod
    def open(cls, folder: Path) -> "Sweep":
        return cls(folder, read_record(folder / _REQUEST) or {})

    def prepare(self, task: TrainingSet) -> None:
        """Write all that a node needs to run the missing trials."""
        if self.missing():
            for accident in self._accidents():
                self._file(accident["trial"], _TRIAL).unlink()
            write_record(self.folder / _REQUEST, self.request)
            if not self._samples.exists():
                save_split(task.data, self._samples)
            if task.spec.source:
                with replacing(self.folder / _PLUGIN) as aside:
                    shutil.copyfile(task.spec.source, aside)

    @property
    def _samples(self) -> Path:
        return self.folder.parent / SAMPLES / f"{self.request['samples']}.npz"

    @cached_property
    def space(self) -> Space:
        return {
            name: Dimension(kind, tuple(values)) for name, (kind, values) in self.request["space"].items()
        }

    @property
    def epochs(self) -> int:
        return int(self.request["defaults"].get("epochs", 1))

    def task(self) -> TrainingSet:
        if self.request["plugin"]:
            load_plugin(self.folder / _PLUGIN)
        return TrainingSet(MODELS[self.request["model"]], load_split(self._samples), self.request["about"])

    def parameters(self, settings: Parameters) -> Parameters:
        return {**self.request["defaults"], **settings}

    def save_fit(self, trial: str, fit: Fit) -> None:
        *facts, state = fit
        save_state(self._file(trial, _FIT), dict(zip(Fit._fields, facts, strict=False)), state)

    def record(self, outcome: Record) -> None:
        """This, and not Ray's snapshot, is what a sweep resumes from."""
        write_record(self._file(outcome["trial"], _TRIAL), outcome)
        self._records[outcome["trial"]] = outcome

    def _file(self, trial: str, name: str) -> Path:
        return self.folder / "trials" / trial / name

    @cached_property
    def _records(self) -> dict[str, Record]:
        return {}

    @cached_property
    def _last_read(self) -> dict[Path, tuple[os.stat_result, Record | None]]:
        return {}

    def _read(self, path: Path) -> Record | None:
        """A running sweep is looked at twice a second, so a record is read again only once it has changed."""
        status = path.stat()
        if path not in self._last_read or self._last_read[path][0] != status:
            self._last_read[path] = status, whole_record(path)
        return self._last_read[path][1]

    def finished(self, refresh: bool = True) -> dict[str, Record]:
        """By name. A trial that diverged has a `failure`. Without `refresh`, those already seen."""
        if refresh:
            self._records.clear()
            for path in self.folder.glob(f"trials/*/{_TRIAL}"):
                with suppress(FileNotFoundError):
                    if record := self._read(path):
                        self._records[path.parent.name] = record
        return {name: record for name, record in self._records.items() if not is_accident(record)}

    def searched(self) -> list[str]:
        return [f"{number:04}" for number in range(self.request["trials"])]

    def best(self, finished: dict[str, Record]) -> Record | None:
        """The trial with the least validation error, once all have run and unless all failed."""
        if any(name not in finished for name in self.searched()):
            return None
        sound = (finished[name] for name in self.searched() if not finished[name]["failure"])
        return min(sound, key=lambda trial: trial["validation_km_per_day"], default=None)

    def _seeds(self, best: Record | None) -> dict[str, int]:
        """The name and seed of each fit of the best settings, from the trial that found them."""
        if not best:
            return {}
        first = self.request["seed"]
        further = range(first + 1, first + self.request["seeds"])
        return {best["trial"]: first} | {f"{best['trial']}-seed{seed}": seed for seed in further}

    def _fitted(self, finished: dict[str, Record]) -> dict[str, Record]:
        """The best settings' finished fits. A trial that was made again may not have its old seeds' settings."""
        if not (best := self.best(finished)):
            return {}
        fits = {name: finished[name] for name in self._seeds(best) if name in finished}
        return {name: fit for name, fit in fits.items() if fit["settings"] == best["settings"]}

    def chosen(self, finished: dict[str, Record]) -> list[Record]:
        """The fits that the model is the mean of."""
        return [fit for fit in self._fitted(finished).values() if not fit["failure"]]

    def seeds_to_fit(self, finished: dict[str, Record]) -> dict[str, int]:
        """The name and seed of each fit of the best settings that is missing, or whose weights are needed and lost."""
        seeds = self._seeds(self.best(finished))
        left = seeds.keys() - self._fitted(finished).keys()
        chosen = self.chosen(finished)
        if chosen and (left or not self._is_saved(chosen)):
            left |= {fit["trial"] for fit in chosen if not whole_record(self._file(fit["trial"], _FIT))}
        return {name: seed for name, seed in seeds.items() if name in left}

    def missing(self) -> int:
        finished = self.finished()
        if left := sum(name not in finished for name in self.searched()):
            return int(left + self.request["seeds"] - 1)
        return len(self.seeds_to_fit(finished))

    def failure(self) -> str:
        """Why the sweep has ended without a model, if it has."""
        if accidents := self._accidents():
            trial = accidents[0]
            return f"trial {trial['trial']} ({settings_text(trial['settings'])}) failed: {trial['failure']}"
        return "" if self.missing() or self.best(self.finished()) else "every trial diverged"

    def _accidents(self) -> list[Record]:
        return [trial for trial in self._listed() if is_accident(trial)]

    def _listed(self) -> list[Record]:
        """The records of the search, and of the further seeds that failed."""
        seeds = self._seeds(self.best(self.finished()))
        failed = [name for name in seeds if self._records.get(name, {}).get("failure")]
        return [self._records[name] for name in (*self.searched(), *failed) if name in self._records]

    def _model_folder(self, chosen: list[Record]) -> Path:
        return self.folder / f"model-{chosen[0]['trial']}-of-{len(chosen)}-seeds"

    def _is_saved(self, chosen: list[Record]) -> bool:
        saved = whole_record(self._model_folder(chosen) / RECORD)
        return saved is not None and chosen[0]["settings"].items() <= saved["parameters"].items()

    def model(self, task: TrainingSet, save: bool) -> tuple[TrainedModel, Path]:
        """The mean of the best settings' seeds, and its folder. The sweep must have finished."""
        chosen = self.chosen(self.finished())
        folder = self._model_folder(chosen)
        if self._is_saved(chosen):
            return TrainedModel.load(folder), folder
        saved = (load_state(self._file(trial["trial"], _FIT)) for trial in chosen)
        fits = [Fit(**facts, state=state) for facts, state in saved]
        # The quickest is the one that paid least for loading libraries and sharing its device.
        seconds = min(trial["seconds"] for trial in chosen)
        model = TrainedModel.from_fits(task, self.parameters(chosen[0]["settings"]), fits, seconds)
        if save:
            model.write(folder)
        return model, folder

    def table(self) -> pd.DataFrame:
        """A row a trial that has ended, with its settings. Further seeds are left out, unless they failed."""
        best = self.best(self.finished())
        return pd.DataFrame(
            {
                "model": self.request["model"],
                **{key: value for key, value in trial.items() if key != "curve"},
                "settings": settings_text(trial["settings"]),
                "chosen": trial == best,
            }
            for trial in self._listed()
        )


def is_accident(outcome: Record) -> bool:
    """Only divergence is the fault of a trial's settings. Any other failure says nothing of them."""
    return bool(outcome["failure"]) and not outcome["failure"].startswith(f"{FloatingPointError.__name__}:")


def settings_text(settings: Parameters) -> str:
    return " ".join(f"{name}={value}" for name, value in sorted(settings.items()))
