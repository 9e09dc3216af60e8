"""A study's learning stage: fit the baselines, sweep the rest, and pick on validation. It never sees the test set."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

import pandas as pd
from threadpoolctl import threadpool_limits

from tcsys.core import lease
from tcsys.core.console import say
from tcsys.core.errors import NoCubes
from tcsys.core.storage import work_key
from tcsys.cubes.cubes import NotExtracted
from tcsys.models.api import fit
from tcsys.models.inputs import ModelInputs, TrainingSet, make_training_set
from tcsys.models.prediction import Prediction
from tcsys.models.registry import MODELS
from tcsys.models.state_files import whole_record
from tcsys.models.trained import RECORD, TrainedModel
from tcsys.samples.splits import digest
from tcsys.site.settings import Site
from tcsys.study.inputs import Fold, StudyInputs
from tcsys.study.model_links import claim_links, link_models
from tcsys.study.paths import StudyPaths
from tcsys.sweep.job import run_sweeps
from tcsys.sweep.records import SAMPLES, Budget, Sweep
from tcsys.sweep.spaces import Space


@dataclass
class StudyModel:
    """One model in one fold. It has a `model`, and a `folder` for that, once it is done.

    `reason` says why it is not done, or why it has fewer `seeds` than were wanted.
    """

    name: str
    fold: Fold
    state: Literal["done", "running", "skipped", "failed"] = "running"
    reason: str = ""
    evidence: ModelInputs | None = None
    task: TrainingSet | None = None
    sweep: Sweep | None = None
    model: TrainedModel | None = None
    folder: Path | None = None
    seeds: int = 0

    @property
    def label(self) -> str:
        return self.name + f"-fold{self.fold.number}" * bool(self.fold.number)

    @property
    def seeds_wanted(self) -> int | None:
        """None until its samples can be made."""
        if self.sweep:
            return int(self.sweep.request["seeds"])
        return 1 if self.task else None


def survey(inputs: StudyInputs, spaces: dict[str, Space], paths: StudyPaths) -> list[StudyModel]:
    """Each model as far as it has got. This runs no trial, fits no baseline and writes nothing."""
    entries = _entries(inputs)
    _plan(entries, inputs, spaces, paths, fit_baselines=False)
    for entry in entries:
        _collect(entry, save=False)
    return entries


def learn(
    inputs: StudyInputs, spaces: dict[str, Space], site: Site, paths: StudyPaths, here: bool
) -> list[StudyModel]:
    """Run the missing trials, and save the chosen models."""
    with lease.exclusive(paths.sweep_lease, "this study's sweep is already running"):
        entries = _entries(inputs)
        claim_links(paths, [entry.label for entry in entries])
        _plan(entries, inputs, spaces, paths, fit_baselines=True)
        # Those that an interrupted run left may since have been damaged.
        shutil.rmtree(paths.sweeps / SAMPLES, ignore_errors=True)
        for entry in entries:
            if entry.sweep and entry.task:
                entry.sweep.prepare(entry.task)
        run_sweeps([entry.sweep for entry in entries if entry.sweep], site, paths.sweeps, here)
        for entry in entries:
            _collect(entry, save=True)
            if entry.state == "skipped":
                say(f"warning: {entry.label} is skipped: {entry.reason}")
        link_models(paths, {entry.label: entry.folder for entry in entries if entry.folder})
    return entries


def failures(entries: Sequence[StudyModel]) -> list[str]:
    """A line for each model that failed or lacks seeds."""
    lines = []
    for entry in entries:
        if entry.state == "failed":
            lines.append(f"{entry.label} failed: {entry.reason}")
        elif entry.state == "done" and entry.reason:
            lines.append(f"{entry.label} lacks seeds: {entry.reason}")
    return lines


def _entries(inputs: StudyInputs) -> list[StudyModel]:
    names = dict.fromkeys([*inputs.settings.models, *["cliper"] * inputs.corrects_cliper])
    return [StudyModel(name, fold) for fold in inputs.folds() for name in names]


def _plan(
    entries: Sequence[StudyModel],
    inputs: StudyInputs,
    spaces: dict[str, Space],
    paths: StudyPaths,
    fit_baselines: bool,
) -> None:
    # CLIPER's last digits depend on the number of threads, and a corrector's trials would inherit them.
    with threadpool_limits(1, "blas"):
        for _, of_fold in groupby(entries, key=lambda entry: entry.fold.number):
            _plan_fold(list(of_fold), inputs, spaces, paths, fit_baselines)


def _plan_fold(
    entries: Sequence[StudyModel],
    inputs: StudyInputs,
    spaces: dict[str, Space],
    paths: StudyPaths,
    fit_baselines: bool,
) -> None:
    """Baselines come first, since CLIPER may be the guidance."""
    settings, guidance = inputs.settings, inputs.guidance
    fold = entries[0].fold
    budget = Budget(**settings.sweep.model_dump(include=set(Budget._fields)))
    shared: dict[object, tuple[ModelInputs, TrainingSet]] = {}
    for entry in sorted(entries, key=lambda entry: entry.name in spaces):
        spec = MODELS[entry.name]
        if spec.corrects and (inputs.waiting or guidance is None):
            entry.reason = inputs.waiting or "its guidance, cliper, is still to be fitted"
            continue
        try:
            if (kind := (spec.corrects, spec.needs)) not in shared:
                evidence, leads = inputs.evidence(spec, fold, guidance), spec.leads(settings.leads)
                shared[kind] = (
                    evidence,
                    make_training_set(
                        spec, evidence, leads, settings.split.validation_share, settings.intensity
                    ),
                )
        except NoCubes as reason:
            entry.state = "running" if isinstance(reason, NotExtracted) else "skipped"
            entry.reason = str(reason)
            continue
        entry.evidence, entry.task = shared[kind][0], shared[kind][1]._replace(spec=spec)
        if entry.name in spaces:
            entry.sweep = Sweep.plan(paths.sweeps, entry.task, spaces[entry.name], budget)
            continue
        folder = (
            paths.sweeps / f"{entry.name}-{work_key('model', digest(entry.task.data), entry.task.metadata)}"
        )
        if not whole_record(folder / RECORD):
            if not fit_baselines:
                entry.reason = "it is still to be fitted"
                continue
            fit(entry.task).write(folder)
        entry.state = "done"
        entry.model = TrainedModel.load(folder)
        entry.folder = folder
        entry.seeds = 1
        if entry.name == "cliper" and inputs.corrects_cliper:
            guidance = Prediction.of(entry.model, ModelInputs(pd.concat([fold.train, fold.test]))).table()


def _collect(entry: StudyModel, save: bool) -> None:
    if not (entry.sweep and entry.task):
        return
    entry.seeds = len(entry.sweep.chosen(entry.sweep.finished()))
    if failure := entry.sweep.failure():
        entry.state = "failed"
        entry.reason = failure
    elif left := entry.sweep.missing():
        entry.reason = f"{left} trials are still to run"
    else:
        entry.state = "done"
        entry.model, entry.folder = entry.sweep.model(entry.task, save)
        if entry.seeds != entry.seeds_wanted:
            entry.reason = f"it has {entry.seeds} of its {entry.seeds_wanted} seeds, since the rest diverged"
