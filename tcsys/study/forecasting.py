"""Forecast the test storms with a study's chosen models, and gather all that the tables are made from."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple, TypedDict

import pandas as pd

from tcsys.core.errors import NoCubes
from tcsys.core.storage import fingerprint
from tcsys.models.api import fallback_note, input_notes
from tcsys.models.inputs import corrected_name
from tcsys.models.prediction import Prediction
from tcsys.models.registry import MODELS
from tcsys.study import labels
from tcsys.study.importance import study_importance
from tcsys.study.inputs import StudyInputs
from tcsys.study.learning import StudyModel
from tcsys.sweep.records import settings_text
from tcsys.tracks.tables import FORECAST_COLUMNS, FORECAST_EXTRAS, TIME_TYPE
from tcsys.verify.inputs import MODEL_COLUMNS, SPLIT_COLUMNS, VerificationInput
from tcsys.verify.rules import NO_FALLBACK_SUFFIX

_FORECAST_TYPES = {
    "storm": "str",
    "model": "str",
    "split": "str",
    "init": TIME_TYPE,
    "fold": "Int64",
    "seed": "Int64",
}
# How a note words each state of a model that has no forecasts.
_STATE_PHRASES = {"running": "is unfinished", "skipped": "is skipped", "failed": "failed"}


class _ModelRow(TypedDict, total=False):
    """A row of the model table, which `VerificationInput` describes. A model with no forecasts has the first five."""

    model: str
    state: str
    reason: str
    seeds: int
    seeds_wanted: int | None
    corrects: str
    fallback_leads: str
    settings: str
    validation_km_per_day: float
    train_seconds: float
    inference_ms: float


class _ModelOutcome(NamedTuple):
    """One model's row of the model table, its forecasts in each fold, and the notes on it."""

    row: _ModelRow
    forecasts: list[pd.DataFrame]
    notes: list[str]


def make_outcome(
    inputs: StudyInputs, study_models: Sequence[StudyModel], cases: pd.DataFrame | None, title: str
) -> VerificationInput:
    """All that a study has computed so far. `study_models` has each model once for each fold."""
    settings = inputs.settings
    forecasts = list(_guidance_tables(inputs, study_models))
    notes = labels.notes(settings, inputs.tracks, cases)
    notes += _method_notes(study_models)
    rows = []
    finished = []
    for name in dict.fromkeys(study_model.name for study_model in study_models):
        folds = [study_model for study_model in study_models if study_model.name == name]
        model_outcome = _model_outcome(folds, settings.leads)
        rows.append(model_outcome.row)
        forecasts += model_outcome.forecasts
        notes += model_outcome.notes
        if model_outcome.forecasts:
            finished += folds
    if settings.runs_wrf and settings.wrf.analyses == labels.IDEALISED:
        title += f" ({labels.IDEALISED})"
    return VerificationInput(
        title=title,
        tracks=inputs.tracks,
        forecasts=_join_forecasts(forecasts),
        leads=settings.leads,
        notes=notes,
        provenance=_provenance(inputs, study_models),
        models=pd.DataFrame(rows, columns=MODEL_COLUMNS).astype({"seeds": "Int64", "seeds_wanted": "Int64"}),
        trials=_trial_table(study_models),
        cases=cases,
        tropical=settings.tropical,
        measure_importance=partial(study_importance, finished),
    )


def _method_notes(study_models: Sequence[StudyModel]) -> list[str]:
    """Each note on the models' inputs and training once, with the models that it is about."""
    models_by_note: dict[str, dict[str, None]] = {}
    for study_model in study_models:
        for note in _method_clauses(study_model):
            models_by_note.setdefault(note, {})[study_model.name] = None
    return [f"For {', '.join(models)}, {note}." for note, models in models_by_note.items()]


def _method_clauses(study_model: StudyModel) -> Iterator[str]:
    if not study_model.model_inputs or not study_model.training_set:
        return
    fold = study_model.fold
    yield from input_notes(study_model.model_inputs._replace(tracks=pd.concat([fold.train, fold.test])))
    if "folds" in study_model.training_set.metadata:
        yield (
            "the samples were few, so cross-validation over seasons chose the settings and the epoch instead. The "
            "validation storms, at least a fifth of the training storms, only sized the radii and decided any fallback"
        )
    if study_model.training_set.spec.refits:
        yield (
            "nothing was chosen on the validation storms. They gave its validation error and radii, and it was then "
            "fitted to them too, so its validation rows in all_scores.csv and its importance are not of unseen storms"
        )


def _guidance_tables(inputs: StudyInputs, study_models: Sequence[StudyModel]) -> Iterator[pd.DataFrame]:
    """For each fold and split: the guidance that is scored, and the plain mean of any aids that were blended."""
    guidance = _scored_guidance(inputs, study_models)
    for fold in inputs.folds():
        tables = [] if guidance is None else [guidance]
        validation_storms: set[str] = set()
        for study_model in study_models:
            if study_model.fold.number != fold.number:
                continue
            if study_model.model_inputs and len(study_model.model_inputs.aids) > 1:
                all_tracks = pd.concat([fold.train, fold.test])
                mean_of_aids = study_model.model_inputs._replace(tracks=all_tracks).guidance_to_correct()
                if mean_of_aids is not None:
                    tables.append(mean_of_aids)
            if study_model.training_set:
                validation_storms.update(study_model.training_set.data.validation.samples.storm)
        storms_by_split = {"test": set(fold.test["storm"]), "validation": validation_storms}
        for table in tables:
            for split, storms in storms_by_split.items():
                yield table[table["storm"].isin(storms)].assign(split=split, fold=fold.number)


def _scored_guidance(inputs: StudyInputs, study_models: Sequence[StudyModel]) -> pd.DataFrame | None:
    """The aids that the study names or corrects. All are scored if it runs WRF, or names none and has no corrector."""
    guidance = inputs.guidance
    if guidance is None or inputs.settings.runs_wrf:
        return guidance
    aids = {*inputs.aid, *inputs.blend}
    for study_model in study_models:
        if study_model.model_inputs and len(study_model.model_inputs.aids) == 1:
            aids.update(study_model.model_inputs.aids)
    has_corrector = any(MODELS[study_model.name].corrects for study_model in study_models)
    if aids or has_corrector:
        return guidance[guidance["model"].isin(aids)]
    return guidance


def _model_outcome(folds: Sequence[StudyModel], leads: Sequence[int]) -> _ModelOutcome:
    """Forecast with one model in each of its folds. It has no forecasts until all of them are done."""
    name = folds[0].name
    if unfinished := [study_model for study_model in folds if not study_model.model]:
        failed = [study_model for study_model in unfinished if study_model.state == "failed"]
        first = (failed or unfinished)[0]
        return _without_forecasts(folds, first.state, first.reason)

    models = [study_model.model for study_model in folds if study_model.model]
    fallback_leads = sorted({lead for model in models for lead in model.fallback})
    forecasts = []
    notes: list[str] = []
    for study_model in folds:
        assert study_model.model and study_model.model_inputs
        fold = study_model.fold
        try:
            test = Prediction.from_inputs(
                study_model.model, study_model.model_inputs._replace(tracks=fold.test)
            )
        except NoCubes as reason:
            return _without_forecasts(folds, "skipped", str(reason))
        forecasts.append(_fold_forecasts(study_model, test, leads, has_fallback=bool(fallback_leads)))
        if test.missing_radii_note:
            where = f"fold {fold.number}" if fold.number else "the test seasons"
            notes.append(f"In {where}, {test.missing_radii_note}.")

    why_seeds_are_missing = _with_fewest_seeds(folds).reason
    if why_seeds_are_missing:
        notes.append(f"{name} lacks seeds: {why_seeds_are_missing}.")
    if fallback_leads:
        sentences = [fallback_note(name, fallback_leads)]
        if folds[0].fold.number is not None:
            sentences.append("That is so in at least one fold.")
        sentences.append(f"{name}{NO_FALLBACK_SUFFIX} is its score without that fallback.")
        notes.append(" ".join(sentences))

    metadata = models[0].metadata
    row = _state_row(folds, "done", why_seeds_are_missing) | _ModelRow(
        corrects=corrected_name(metadata["aids"], metadata.get("consensus")),
        fallback_leads=" ".join(map(str, fallback_leads)),
        settings="; ".join(dict.fromkeys(settings_text(model.parameters) for model in models)),
        validation_km_per_day=fmean(model.validation_km_per_day for model in models),
        train_seconds=fmean(model.train_seconds for model in models),
        inference_ms=fmean(model.inference_ms for model in models),
    )
    return _ModelOutcome(row=row, forecasts=forecasts, notes=notes)


def _without_forecasts(folds: Sequence[StudyModel], state: str, reason: str) -> _ModelOutcome:
    note = f"{folds[0].name} {_STATE_PHRASES[state]}: {reason}."
    return _ModelOutcome(row=_state_row(folds, state, reason), forecasts=[], notes=[note])


def _state_row(folds: Sequence[StudyModel], state: str, reason: str) -> _ModelRow:
    fewest = _with_fewest_seeds(folds)
    return _ModelRow(
        model=fewest.name, state=state, reason=reason, seeds=fewest.seeds, seeds_wanted=fewest.seeds_wanted
    )


def _with_fewest_seeds(folds: Sequence[StudyModel]) -> StudyModel:
    return min(folds, key=lambda study_model: study_model.seeds)


def _fold_forecasts(
    study_model: StudyModel, test: Prediction, leads: Sequence[int], has_fallback: bool
) -> pd.DataFrame:
    """One model's forecasts in one fold.

    The finished model's test forecasts are at every lead. Those without the fallback, those of each seed and those
    of the validation storms are only at `leads`.
    """
    assert study_model.training_set
    others = []
    if has_fallback:
        others.append(test.table_without_fallback().assign(model=study_model.name + NO_FALLBACK_SUFFIX))
    if len(test.model.fits) > 1:
        others.extend(test.seed_tables())
    training_inputs = test.inputs._replace(tracks=study_model.fold.train)
    validation = Prediction(test.model, training_inputs, study_model.training_set.data.validation.samples)
    others.append(validation.table().assign(split="validation"))
    others = [table[table["lead"].isin(leads)] for table in others]
    forecasts = pd.concat([test.table(), *others], ignore_index=True)
    return forecasts.assign(split=forecasts["split"].fillna("test"), fold=study_model.fold.number)


def _join_forecasts(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    forecasts = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    extras = [name for name in FORECAST_EXTRAS if name in forecasts]
    return forecasts.reindex(columns=[*FORECAST_COLUMNS, *extras, *SPLIT_COLUMNS]).astype(_FORECAST_TYPES)


def _trial_table(study_models: Sequence[StudyModel]) -> pd.DataFrame | None:
    tables = []
    for study_model in study_models:
        if study_model.sweep:
            trials = study_model.sweep.table()
            if len(trials):
                tables.append(trials.assign(fold=study_model.fold.number))
    return pd.concat(tables, ignore_index=True).astype({"fold": "Int64"}) if tables else None


def _provenance(inputs: StudyInputs, study_models: Sequence[StudyModel]) -> dict[str, object]:
    settings = inputs.settings
    unused_sections = set() if settings.runs_wrf else {"cases", "wrf"}
    return {
        "study": settings.model_dump(mode="json", exclude_none=True, exclude=unused_sections),
        "tracks": _describe_table(inputs.tracks),
        "guidance": None if inputs.guidance is None else _describe_table(inputs.guidance),
        "fixes": None if inputs.fixes is None else _describe_table(inputs.fixes),
        "trained_with": {
            study_model.label: study_model.model.fits[0].software
            for study_model in study_models
            if study_model.model
        },
        "sweeps": [study_model.sweep.folder.name for study_model in study_models if study_model.sweep],
    }


def _describe_table(table: pd.DataFrame) -> dict[str, object]:
    digest = fingerprint(int(pd.util.hash_pandas_object(table, index=False).sum()))
    return {"rows": len(table), "storms": table["storm"].nunique(), "digest": digest}
