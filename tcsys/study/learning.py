"""A study's learning stage: fit the baselines, sweep the other models, and choose on validation.

Nothing here is fitted to a test storm, or chosen by one.
"""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd
from threadpoolctl import threadpool_limits

from tcsys.core import lease
from tcsys.core.console import say
from tcsys.core.errors import NoCubes
from tcsys.core.storage import work_key
from tcsys.cubes.cubes import NotExtracted
from tcsys.models.api import fit_seeds
from tcsys.models.cross_validation import cross_validate_if_small
from tcsys.models.inputs import ModelInputs, TrainingSet, fitted_spec, make_training_set, trial_metadata
from tcsys.models.prediction import Prediction
from tcsys.models.registry import MODELS
from tcsys.models.spec import ModelSpec
from tcsys.models.state_files import read_intact_record
from tcsys.models.trained import MODEL_RECORD, TrainedModel
from tcsys.samples.splits import split_digest
from tcsys.site.settings import Site
from tcsys.study.inputs import Fold, StudyInputs
from tcsys.study.model_links import link_models, prepare_links
from tcsys.study.paths import StudyPaths
from tcsys.sweep.ray_tune.job import run_sweeps
from tcsys.sweep.records import SAMPLES_FOLDER, Budget, Sweep
from tcsys.sweep.spaces import Space


@dataclass
class StudyModel:
    """One of a study's models in one fold, as far as it has got.

    reason: why it is not done, or why it has fewer seeds than were wanted.
    model_inputs, training_set: what it is trained on. None until its guidance and cubes are ready.
    sweep: None for a baseline, and until there is a training set.
    model, folder: the trained model and where it is saved, once it is done.
    seeds: how many fits the model is the mean of.
    """

    name: str
    fold: Fold
    state: Literal["done", "running", "skipped", "failed"] = "running"
    reason: str = ""
    model_inputs: ModelInputs | None = None
    training_set: TrainingSet | None = None
    sweep: Sweep | None = None
    model: TrainedModel | None = None
    folder: Path | None = None
    seeds: int = 0

    @property
    def label(self) -> str:
        """Its name in messages and in models/, such as "lstm" or "lstm-fold3"."""
        return f"{self.name}-fold{self.fold.number}" if self.fold.number else self.name

    @property
    def seeds_wanted(self) -> int | None:
        """How many fits it should be the mean of. None until there is a training set."""
        if self.sweep:
            return self.sweep.request["seeds"]
        return 1 if self.training_set else None


def train_models(
    inputs: StudyInputs, spaces: Mapping[str, Space], site: Site, paths: StudyPaths, here: bool
) -> list[StudyModel]:
    """Fit the baselines, run the missing trials, and save the chosen models and link to them.

    `spaces` has the search space of each model that is swept. `here` uses the current SLURM allocation.
    """
    with lease.exclusive(paths.sweep_lease, "this study's sweep is already running"):
        study_models = _list_models(inputs)
        prepare_links(paths, [study_model.label for study_model in study_models])
        _plan_models(study_models, inputs, spaces, paths, fit_baselines=True)
        sweeps = _prepare_sweeps(study_models, paths)
        run_sweeps(sweeps, site, paths.sweeps, here)
        model_folders = {}
        for study_model in study_models:
            _read_sweep_result(study_model, save=True)
            if study_model.state == "skipped":
                say(f"warning: {study_model.label} is skipped: {study_model.reason}")
            if study_model.folder:
                model_folders[study_model.label] = study_model.folder
        link_models(paths, model_folders)
    return study_models


def inspect_models(inputs: StudyInputs, spaces: Mapping[str, Space], paths: StudyPaths) -> list[StudyModel]:
    """Each model as far as it has got. This runs no trial, fits no baseline and writes nothing."""
    study_models = _list_models(inputs)
    _plan_models(study_models, inputs, spaces, paths, fit_baselines=False)
    for study_model in study_models:
        _read_sweep_result(study_model, save=False)
    return study_models


def failure_messages(study_models: Sequence[StudyModel]) -> list[str]:
    """A line for each model that failed or lacks seeds."""
    lines = []
    for study_model in study_models:
        if study_model.state == "failed":
            lines.append(f"{study_model.label} failed: {study_model.reason}")
        elif study_model.state == "done" and study_model.reason:
            lines.append(f"{study_model.label} lacks seeds: {study_model.reason}")
    return lines


def _list_models(inputs: StudyInputs) -> list[StudyModel]:
    """Each model in each fold, with nothing done yet. CLIPER is added if it is the guidance."""
    names = list(inputs.settings.models)
    if inputs.settings.corrects_cliper and "cliper" not in names:
        names.append("cliper")
    return [StudyModel(name=name, fold=fold) for fold in inputs.folds() for name in names]


def _plan_models(
    study_models: Sequence[StudyModel],
    inputs: StudyInputs,
    spaces: Mapping[str, Space],
    paths: StudyPaths,
    fit_baselines: bool,
) -> None:
    """Give each model its training set, and then its sweep or, for a baseline, its trained model."""
    budget = Budget(**inputs.settings.sweep.model_dump(include=set(Budget._fields)))
    # CLIPER's last digits depend on the number of threads, and a corrector's trials would inherit them.
    with threadpool_limits(1, "blas"):
        for fold_models in _group_by_fold(study_models):
            fold_data = _FoldData(inputs=inputs, fold=fold_models[0].fold, guidance=inputs.guidance)
            baselines = [study_model for study_model in fold_models if study_model.name not in spaces]
            swept_models = [study_model for study_model in fold_models if study_model.name in spaces]
            # CLIPER comes first, since it may be the guidance.
            baselines.sort(key=lambda study_model: study_model.name != "cliper")
            for study_model in baselines:
                _attach_training_set(study_model, fold_data)
                _load_baseline(study_model, paths, fit_if_missing=fit_baselines)
                if study_model.name == "cliper" and study_model.model and inputs.settings.corrects_cliper:
                    fold_data.use_as_guidance(study_model.model)
            for study_model in swept_models:
                _attach_training_set(study_model, fold_data)
                if study_model.training_set and not study_model.training_set.spec.space:
                    _load_baseline(study_model, paths, fit_if_missing=fit_baselines)
                elif study_model.training_set:
                    space = spaces[study_model.name]
                    _plan_sweep(study_model, space, budget, paths)


def _plan_sweep(study_model: StudyModel, space: Space, budget: Budget, paths: StudyPaths) -> None:
    """Give the model its sweep, which is cross-validated if its samples are few."""
    assert study_model.training_set
    study_model.sweep = Sweep.plan(paths.sweeps, study_model.training_set, space, budget)
    # Release 0.1.0 cross-validated nothing, and a sweep that it began is kept.
    if not study_model.sweep.folder.exists():
        study_model.training_set = cross_validate_if_small(study_model.training_set)
        study_model.sweep = Sweep.plan(paths.sweeps, study_model.training_set, space, budget)


def _group_by_fold(study_models: Sequence[StudyModel]) -> list[list[StudyModel]]:
    groups: dict[int | None, list[StudyModel]] = {}
    for study_model in study_models:
        groups.setdefault(study_model.fold.number, []).append(study_model)
    return list(groups.values())


@dataclass
class _FoldData:
    """One fold's guidance and training sets. Models that take the same kind of input share their samples."""

    inputs: StudyInputs
    fold: Fold
    guidance: pd.DataFrame | None
    _by_input_kind: dict[tuple[bool, str], tuple[ModelInputs, TrainingSet]] = field(default_factory=dict)

    def use_as_guidance(self, cliper: TrainedModel) -> None:
        """Make the guidance this model's forecasts of all the fold's storms."""
        tracks = pd.concat([self.fold.train, self.fold.test])
        self.guidance = Prediction.from_inputs(cliper, ModelInputs(tracks, fixes=self.inputs.fixes)).table()

    def training_data(self, spec: ModelSpec) -> tuple[ModelInputs, TrainingSet]:
        """What this model is trained on, as tables and as samples. Raises NoCubes."""
        input_kind = (spec.corrects, spec.needs)
        if input_kind not in self._by_input_kind:
            settings = self.inputs.settings
            model_inputs = self.inputs.training_inputs(spec, self.fold, self.guidance)
            leads = spec.leads(settings.leads)
            training_set = make_training_set(
                spec, model_inputs, leads, settings.split.validation_share, settings.intensity
            )
            self._by_input_kind[input_kind] = (model_inputs, training_set)
        model_inputs, training_set = self._by_input_kind[input_kind]
        return model_inputs, training_set._replace(spec=fitted_spec(spec, training_set.metadata))


def _attach_training_set(study_model: StudyModel, fold_data: _FoldData) -> None:
    """Give the model its inputs and training set, or else the reason why it cannot have them."""
    spec = MODELS[study_model.name]
    if spec.corrects and fold_data.inputs.guidance_pending:
        study_model.reason = fold_data.inputs.guidance_pending
        return
    if spec.corrects and fold_data.guidance is None:
        study_model.reason = "its guidance, cliper, is still to be fitted"
        return
    try:
        study_model.model_inputs, study_model.training_set = fold_data.training_data(spec)
    except NotExtracted as error:
        study_model.reason = str(error)
    except NoCubes as error:
        study_model.state = "skipped"
        study_model.reason = str(error)


def _load_baseline(study_model: StudyModel, paths: StudyPaths, fit_if_missing: bool) -> None:
    """Give a model that has no settings to search the trained model that is stored for its training set."""
    training_set = study_model.training_set
    if training_set is None:
        return
    key_inputs: list[object] = [split_digest(training_set.data), trial_metadata(training_set.metadata)]
    if defaults := training_set.spec.defaults:
        key_inputs.append(defaults)
    key = work_key("model", *key_inputs)
    folder = paths.sweeps / f"{study_model.name}-{key}"
    if not read_intact_record(folder / MODEL_RECORD):
        if not fit_if_missing:
            study_model.reason = "it is still to be fitted"
            return
        fit_seeds(training_set).write(folder)
    study_model.state = "done"
    study_model.model = TrainedModel.load(folder)
    study_model.folder = folder
    study_model.seeds = 1


def _prepare_sweeps(study_models: Sequence[StudyModel], paths: StudyPaths) -> list[Sweep]:
    """Write what the nodes need for each model's sweep, and return the sweeps."""
    # Samples that an interrupted run left may since have been damaged.
    shutil.rmtree(paths.sweeps / SAMPLES_FOLDER, ignore_errors=True)
    sweeps = []
    for study_model in study_models:
        if study_model.sweep and study_model.training_set:
            study_model.sweep.prepare(study_model.training_set)
            sweeps.append(study_model.sweep)
    return sweeps


def _read_sweep_result(study_model: StudyModel, save: bool) -> None:
    """Set a swept model's state from its sweep's records. `save` writes the chosen model, if it is new."""
    sweep = study_model.sweep
    if sweep is None or study_model.training_set is None:
        return
    study_model.seeds = len(sweep.chosen_fits(sweep.finished_trials()))
    if failure := sweep.failure_reason():
        study_model.state = "failed"
        study_model.reason = failure
    elif missing_count := sweep.count_missing():
        study_model.reason = f"{missing_count} trials are still to run"
    else:
        study_model.state = "done"
        study_model.model, study_model.folder = sweep.chosen_model(study_model.training_set, save)
        if study_model.seeds != study_model.seeds_wanted:
            study_model.reason = (
                f"it has {study_model.seeds} of its {study_model.seeds_wanted} seeds, since the rest diverged"
            )
