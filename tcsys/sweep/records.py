"""A sweep's folder: what was requested, the records of its trials, and the model that they choose.

MODEL-DIGEST/sweep.json                 the `SweepRequest`
MODEL-DIGEST/plugin.py                  a copy of the plug-in, if the model is one
MODEL-DIGEST/trials/0003/trial.json     a `TrialRecord`
MODEL-DIGEST/trials/0003/fit.json       with the weights beside it, if the trial ran to its last epoch
MODEL-DIGEST/trials/0003-seed1/         the same for a further seed of the best settings
MODEL-DIGEST/model-0003-of-2-seeds/     the chosen model
samples/DIGEST.npz                      the training samples, while trials are running
"""

import math
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict, cast

import pandas as pd

from tcsys.core.storage import checksum, read_record, work_key, write_atomically, write_record
from tcsys.models.inputs import TrainingMetadata, TrainingSet, trial_metadata
from tcsys.models.plugin_imports import find_user_modules
from tcsys.models.plugins import load_plugin
from tcsys.models.registry import MODELS
from tcsys.models.spec import Parameters, Value
from tcsys.models.state_files import load_state, read_intact_record, save_state
from tcsys.models.trained import MODEL_RECORD, Fit, TrainedModel
from tcsys.samples.splits import load_split, save_split, split_digest
from tcsys.sweep.spaces import Dimension, DimensionKind, Space, count_points

SAMPLES_FOLDER = "samples"
_REQUEST_FILE = "sweep.json"
_PLUGIN_FILE = "plugin.py"
_TRIAL_FILE = "trial.json"
_FIT_FILE = "fit.json"


class Budget(NamedTuple):
    """How much a sweep may try.

    trials: how many settings are tried.
    seeds: how many times the best settings are fitted, counting the trial that found them.
    epochs: of each trial. None keeps the model's default.
    seed: of the search, and of each trial's training.
    parallel: the most trials of one sweep that run at once.
    """

    trials: int
    seeds: int
    epochs: int | None
    seed: int
    parallel: int


class SweepDefinition(TypedDict):
    """All that decides the result of each trial. Its digest names the sweep's folder, so its keys must not change.

    network: whether the model is a neural network, which can use a GPU.
    about: the training set's metadata.
    samples: the digest of the training and validation samples.
    plugin: the checksum of the plug-in's file, or None for a built-in model.
    imports: the checksums of the user's modules that the plug-in imports, by name.
    """

    model: str
    network: bool
    defaults: Parameters
    space: Mapping[str, tuple[DimensionKind, Sequence[Value]]]
    seed: int
    parallel: int
    about: TrainingMetadata
    samples: str
    plugin: str | None
    imports: NotRequired[dict[str, str]]


class SweepRequest(SweepDefinition):
    """What sweep.json holds. The two counts are not in the digest, so raising them carries a sweep on."""

    trials: int
    seeds: int


class EpochReport(TypedDict):
    """How a trial stands after an epoch. If its process died, all but `failure` may be None.

    validation_km_per_day: the least validation error so far, which was at `best_epoch`. None if the trial failed.
    epochs: how many it has run.
    failure: "ExceptionName: message", or empty.
    started: in seconds since 1970. It has run for `seconds` since.
    """

    validation_km_per_day: float | None
    best_epoch: int | None
    epochs: int | None
    seconds: float | None
    device: str | None
    node: str | None
    failure: str
    started: float | None


class TrialRecord(EpochReport):
    """What trial.json holds: the trial's name, its last report, and its settings.

    curve: `validation_km_per_day` after each epoch.
    """

    trial: str
    settings: dict[str, Value]
    curve: list[float | None]


# By the trial's name.
TrialRecords = dict[str, TrialRecord]


class _CachedRecord(NamedTuple):
    file_status: os.stat_result
    record: TrialRecord | None


@dataclass(frozen=True)
class Sweep:
    """One model's search, and the folder that records it.

    The folder's name is a digest of the data and settings, so a changed study never meets old trials. The search's
    trials are numbered. The best is then fitted again with further seeds, which are recorded as trials too.
    A trial that diverged has finished. One that met an accident, or whose record is damaged, has not.
    """

    folder: Path
    request: SweepRequest
    # Every record at the last look, accidents included.
    _records: TrialRecords = field(default_factory=dict, init=False, repr=False, compare=False)
    _file_cache: dict[Path, _CachedRecord] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @classmethod
    def plan(cls, root: Path, training_set: TrainingSet, space: Space, budget: Budget) -> "Sweep":
        """The sweep of these samples and settings, whose folder is in `root`. Nothing is written."""
        spec = training_set.spec
        definition = _define(training_set, space, budget)
        request: SweepRequest = {
            **definition,
            "trials": int(min(budget.trials, count_points(space))),
            "seeds": budget.seeds if spec.seeds else 1,
        }
        key = work_key("model", definition)
        return cls(folder=root / f"{spec.name}-{key}", request=request)

    @classmethod
    def open(cls, folder: Path) -> "Sweep":
        """The sweep that `prepare` wrote in `folder`."""
        request = read_record(folder / _REQUEST_FILE) or {}
        return cls(folder=folder, request=cast(SweepRequest, request))

    def prepare(self, training_set: TrainingSet) -> None:
        """Write all that a node needs to run the missing trials, and clear the records of accidents."""
        if not self.count_missing():
            return
        for accident in self._accidents():
            self._trial_file(accident["trial"], _TRIAL_FILE).unlink()
        write_record(self.folder / _REQUEST_FILE, self.request)
        if not self._samples_file.exists():
            save_split(training_set.data, self._samples_file)
        spec = training_set.spec
        if spec.plugin_file:
            with write_atomically(self.folder / _PLUGIN_FILE) as temporary:
                shutil.copyfile(spec.plugin_file, temporary)

    # What a trial needs, and what it leaves.

    @cached_property
    def space(self) -> Space:
        stored_space = self.request["space"]
        return {name: Dimension(kind, tuple(values)) for name, (kind, values) in stored_space.items()}

    @property
    def epochs(self) -> int:
        """The epochs of a trial that is not stopped early. A model with no such setting has one."""
        return int(self.request["defaults"].get("epochs", 1))

    def load_training_set(self) -> TrainingSet:
        """Read the samples that `prepare` wrote, after loading the model's plug-in if it has one."""
        if self.request["plugin"]:
            load_plugin(self.folder / _PLUGIN_FILE)
        spec = MODELS[self.request["model"]]
        return TrainingSet(spec, load_split(self._samples_file), self.request["about"])

    def parameters(self, settings: Parameters) -> Parameters:
        """The model's defaults, with a trial's settings in place of those that are searched."""
        return {**self.request["defaults"], **settings}

    def save_fit(self, trial_name: str, fit: Fit) -> None:
        record = fit._asdict()
        state = record.pop("state")
        save_state(self._trial_file(trial_name, _FIT_FILE), record, state)

    def save_record(self, record: TrialRecord) -> None:
        """Record a trial that has ended. A sweep resumes from these records, and never from Ray's snapshots."""
        write_record(self._trial_file(record["trial"], _TRIAL_FILE), record)
        self._records[record["trial"]] = record

    # How far the sweep has got. The methods that take `finished` are given the result of `finished_trials`.

    def finished_trials(self, refresh: bool = True) -> TrialRecords:
        """The records of the trials that have finished. Without `refresh`, the folder is not read again."""
        if refresh:
            self._read_records()
        return {name: record for name, record in self._records.items() if not is_accident(record)}

    def search_trial_names(self) -> list[str]:
        """The names of all the search's trials, in order: 0000, 0001 and so on."""
        return [f"{number:04}" for number in range(self.request["trials"])]

    def best_trial(self, finished: TrialRecords) -> TrialRecord | None:
        """The trial with the least validation error. None until the search has finished, or if every trial failed."""
        names = self.search_trial_names()
        if any(name not in finished for name in names):
            return None
        successes = [finished[name] for name in names if not finished[name]["failure"]]
        return min(successes, key=validation_error, default=None)

    def chosen_fits(self, finished: TrialRecords) -> list[TrialRecord]:
        """The fits that the model is the mean of: the best trial, and then its further seeds that succeeded."""
        return [record for record in self._fits_of_best(finished).values() if not record["failure"]]

    def seeds_to_fit(self, finished: TrialRecords) -> dict[str, int]:
        """The seed, by trial name, of each fit of the best settings that is missing or has lost needed weights."""
        seeds = self._seeds_wanted(self.best_trial(finished))
        names_to_fit = seeds.keys() - self._fits_of_best(finished).keys()
        chosen_fits = self.chosen_fits(finished)
        # The weights of the trials are needed only until the model of all the seeds has been saved.
        if chosen_fits and (names_to_fit or not self._model_is_saved(chosen_fits)):
            for record in chosen_fits:
                if not read_intact_record(self._trial_file(record["trial"], _FIT_FILE)):
                    names_to_fit.add(record["trial"])
        return {name: seed for name, seed in seeds.items() if name in names_to_fit}

    def count_missing(self) -> int:
        """How many trials are still to run, further seeds included."""
        finished = self.finished_trials()
        unfinished = [name for name in self.search_trial_names() if name not in finished]
        if unfinished:
            further_seeds = self.request["seeds"] - 1
            return len(unfinished) + further_seeds
        return len(self.seeds_to_fit(finished))

    def failure_reason(self) -> str:
        """Why the sweep has ended without a model. Empty if it has a model, or has not ended."""
        if accidents := self._accidents():
            record = accidents[0]
            settings = settings_text(record["settings"])
            return f"trial {record['trial']} ({settings}) failed: {record['failure']}"
        if self.count_missing() or self.best_trial(self.finished_trials()):
            return ""
        return "every trial diverged"

    # The results.

    def chosen_model(self, training_set: TrainingSet, save: bool) -> tuple[TrainedModel, Path]:
        """The mean of the best settings' seeds, and its folder. The sweep must have finished.

        A model that is not in that folder yet is made from the trials' weights, and written there if `save` is set.
        """
        chosen_fits = self.chosen_fits(self.finished_trials())
        folder = self._model_folder(chosen_fits)
        if self._model_is_saved(chosen_fits):
            saved_model = TrainedModel.load(folder)
            # The aids' winds bear on no trial, so they can change while the sweep stays the same.
            if saved_model.metadata.items() <= training_set.metadata.items():
                return saved_model, folder
        fits = [self._load_fit(record["trial"]) for record in chosen_fits]
        parameters = self.parameters(chosen_fits[0]["settings"])
        # The quickest fit is the one that lost least time to loading libraries and sharing its device.
        seconds = min(record["seconds"] for record in chosen_fits if record["seconds"] is not None)
        model = TrainedModel.from_fits(training_set, parameters, fits, seconds)
        if save:
            model.write(folder)
        return model, folder

    def table(self) -> pd.DataFrame:
        """A row for each trial that has ended. Further seeds are left out, unless they failed."""
        best = self.best_trial(self.finished_trials())
        rows = []
        for record in self._reported_records():
            row = {"model": self.request["model"], **record}
            row.pop("curve", None)
            row["settings"] = settings_text(record["settings"])
            row["chosen"] = record == best
            errors = record.get("curve", ())
            row["curve"] = " ".join(f"{error:.2f}" for error in errors if error is not None)
            rows.append(row)
        table = pd.DataFrame(rows)
        return table.astype(dict.fromkeys(table.columns.intersection(["best_epoch", "epochs"]), "Int64"))

    @property
    def _samples_file(self) -> Path:
        return self.folder.parent / SAMPLES_FOLDER / f"{self.request['samples']}.npz"

    def _trial_file(self, trial_name: str, file_name: str) -> Path:
        return self.folder / "trials" / trial_name / file_name

    def _read_records(self) -> None:
        self._records.clear()
        for path in self.folder.glob(f"trials/*/{_TRIAL_FILE}"):
            with suppress(FileNotFoundError):
                if record := self._read_trial_file(path):
                    self._records[path.parent.name] = record

    def _read_trial_file(self, path: Path) -> TrialRecord | None:
        """None if the file is damaged. A running sweep is polled twice a second, so an unchanged file is not read."""
        file_status = path.stat()
        if path not in self._file_cache or self._file_cache[path].file_status != file_status:
            record = cast(TrialRecord | None, read_intact_record(path))
            self._file_cache[path] = _CachedRecord(file_status=file_status, record=record)
        return self._file_cache[path].record

    def _load_fit(self, trial_name: str) -> Fit:
        record, state = load_state(self._trial_file(trial_name, _FIT_FILE))
        return Fit(**record, state=state)

    def _seeds_wanted(self, best: TrialRecord | None) -> dict[str, int]:
        """The seed, by trial name, of each fit of the best settings. The first is the trial that found them."""
        if best is None:
            return {}
        first_seed = self.request["seed"]
        seeds = {best["trial"]: first_seed}
        for seed in range(first_seed + 1, first_seed + self.request["seeds"]):
            seeds[f"{best['trial']}-seed{seed}"] = seed
        return seeds

    def _fits_of_best(self, finished: TrialRecords) -> TrialRecords:
        """The finished fits of the best settings, including any that diverged."""
        best = self.best_trial(finished)
        if best is None:
            return {}
        fits = {name: finished[name] for name in self._seeds_wanted(best) if name in finished}
        # A trial that was run again may have got other settings, and its old seeds then do not belong to it.
        return {name: record for name, record in fits.items() if record["settings"] == best["settings"]}

    def _reported_records(self) -> list[TrialRecord]:
        """The records of the search, and of the further seeds that failed. Accidents are included."""
        best = self.best_trial(self.finished_trials())
        records = self._records
        search_records = [records[name] for name in self.search_trial_names() if name in records]
        seed_records = [records[name] for name in self._seeds_wanted(best) if name in records]
        return search_records + [record for record in seed_records if record["failure"]]

    def _accidents(self) -> list[TrialRecord]:
        return [record for record in self._reported_records() if is_accident(record)]

    def _model_folder(self, chosen_fits: Sequence[TrialRecord]) -> Path:
        return self.folder / f"model-{chosen_fits[0]['trial']}-of-{len(chosen_fits)}-seeds"

    def _model_is_saved(self, chosen_fits: Sequence[TrialRecord]) -> bool:
        """Whether the model of these fits is stored undamaged, and has their settings."""
        model_record = read_intact_record(self._model_folder(chosen_fits) / MODEL_RECORD)
        if model_record is None:
            return False
        saved_parameters: Parameters = model_record["parameters"]
        return chosen_fits[0]["settings"].items() <= saved_parameters.items()


def _define(training_set: TrainingSet, space: Space, budget: Budget) -> SweepDefinition:
    spec = training_set.spec
    defaults = dict(spec.defaults)
    if budget.epochs and "epochs" in defaults:
        defaults["epochs"] = budget.epochs
    definition = SweepDefinition(
        model=spec.name,
        network=spec.is_network,
        defaults=defaults,
        space=space,
        seed=budget.seed,
        parallel=budget.parallel,
        about=trial_metadata(training_set.metadata),
        samples=split_digest(training_set.data),
        plugin=checksum(spec.plugin_file) if spec.plugin_file else None,
    )
    imported_files = find_user_modules(spec.plugin_file) if spec.plugin_file else {}
    if imported_files:
        definition["imports"] = {name: checksum(file) for name, file in imported_files.items()}
    return definition


def is_accident(report: EpochReport) -> bool:
    """Whether a trial failed for a reason that says nothing of its settings, such as a full disk or a bug.

    That is any failure but divergence.
    """
    diverged = f"{FloatingPointError.__name__}:"
    return bool(report["failure"]) and not report["failure"].startswith(diverged)


def validation_error(report: EpochReport) -> float:
    """A trial's validation error in km a day, which is infinite if it failed."""
    error = report["validation_km_per_day"]
    return math.inf if error is None else error


def settings_text(settings: Parameters) -> str:
    """Settings as the tables show them: "dropout=0.1 width=32"."""
    return " ".join(f"{name}={value}" for name, value in sorted(settings.items()))
