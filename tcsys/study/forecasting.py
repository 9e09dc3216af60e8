"""Forecast the test storms with a study's chosen models, and gather all that the tables are made from."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from tcsys.core.errors import NoCubes
from tcsys.core.storage import fingerprint
from tcsys.models.api import fallback_note
from tcsys.models.inputs import MEAN_OF_AIDS
from tcsys.models.prediction import Prediction
from tcsys.models.registry import MODELS
from tcsys.study import labels
from tcsys.study.inputs import StudyInputs
from tcsys.study.learning import StudyModel
from tcsys.study.outcome import MODEL_COLUMNS, Outcome
from tcsys.sweep.records import settings_text
from tcsys.tracks.tables import FORECAST_COLUMNS, FORECAST_EXTRAS, TIME_TYPE
from tcsys.verify.common_sample import OWN

_PLACE = ["split", "fold", "seed"]
_UNDONE = {"running": "is unfinished", "skipped": "is skipped", "failed": "failed"}


def outcome(
    inputs: StudyInputs, entries: Sequence[StudyModel], cases: pd.DataFrame | None, title: str
) -> Outcome:
    settings, parts = inputs.settings, list(_guidance(inputs, entries))
    rows, notes = [], labels.notes(settings, inputs.tracks, cases)
    for name in dict.fromkeys(entry.name for entry in entries):
        of_model = [entry for entry in entries if entry.name == name]
        row, own, remarks = _model(of_model, settings.leads)
        rows.append(row | _seeds(of_model))
        parts += own
        notes += remarks
        if row["state"] != "done":
            notes.append(f"{name} {_UNDONE[row['state']]}: {row['reason']}.")
            continue
        if row["reason"]:
            notes.append(f"{name} lacks seeds: {row['reason']}.")
        if row["fallback_leads"]:
            some = " That is so in at least one fold." * bool(settings.split.folds)
            note = fallback_note(name, row["fallback_leads"].split())
            notes.append(f"{note}{some} {name}{OWN} is its score without that.")
    forecasts = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    forecasts = forecasts.reindex(
        columns=[*FORECAST_COLUMNS, *(x for x in FORECAST_EXTRAS if x in forecasts), *_PLACE]
    )
    types = {
        "storm": "str",
        "model": "str",
        "split": "str",
        "init": TIME_TYPE,
        "fold": "Int64",
        "seed": "Int64",
    }
    trials = [
        table.assign(fold=entry.fold.number)
        for entry in entries
        if entry.sweep and len(table := entry.sweep.table())
    ]
    if settings.runs_wrf and settings.wrf.analyses == labels.IDEALISED:
        title += f" ({labels.IDEALISED})"
    return Outcome(
        title=title,
        tracks=inputs.tracks,
        forecasts=forecasts.astype(types),
        leads=settings.leads,
        models=pd.DataFrame(rows, columns=MODEL_COLUMNS).astype({"seeds": "Int64", "seeds_wanted": "Int64"}),
        trials=pd.concat(trials, ignore_index=True).astype({"fold": "Int64"}) if trials else None,
        cases=cases,
        notes=notes,
        provenance={
            "study": settings.model_dump(
                mode="json", exclude_none=True, exclude=set() if settings.runs_wrf else {"cases", "wrf"}
            ),
            "tracks": _summary(inputs.tracks),
            "guidance": None if inputs.guidance is None else _summary(inputs.guidance),
            "sweeps": [entry.sweep.folder.name for entry in entries if entry.sweep],
        },
    )


def _guidance(inputs: StudyInputs, entries: Sequence[StudyModel]) -> Iterator[pd.DataFrame]:
    """The guidance that was corrected or named, or else all of it, and the plain mean of what was blended."""
    settings, shown = inputs.settings, inputs.guidance
    if shown is not None and not settings.runs_wrf:
        corrected = [
            entry.evidence.aids[0] for entry in entries if entry.evidence and len(entry.evidence.aids) == 1
        ]
        named = {*inputs.aid, *inputs.blend, *corrected}
        if named or any(MODELS[entry.name].corrects for entry in entries):
            shown = shown[shown["model"].isin(named)]
    for fold in inputs.folds():
        own = [entry for entry in entries if entry.fold.number == fold.number]
        tables = [] if shown is None else [shown]
        for evidence in (entry.evidence for entry in own if entry.evidence and len(entry.evidence.aids) > 1):
            mean = evidence._replace(tracks=pd.concat([fold.train, fold.test])).to_correct()
            tables += [] if mean is None else [mean]
        held = {storm for entry in own if entry.task for storm in entry.task.data.validation.samples.storm}
        for table in tables:
            for split, storms in (("test", set(fold.test["storm"])), ("validation", held)):
                yield table[table["storm"].isin(storms)].assign(split=split, fold=fold.number)


def _model(
    entries: Sequence[StudyModel], leads: tuple[int, ...]
) -> tuple[dict[str, Any], list[pd.DataFrame], list[str]]:
    """One model's row of the model table, its forecasts, and notes on them. All its folds must be done for those."""
    name = entries[0].name
    if undone := [entry for entry in entries if not entry.model]:
        shown = next((entry for entry in undone if entry.state == "failed"), undone[0])
        return {"model": name, "state": shown.state, "reason": shown.reason}, [], []
    models = [entry.model for entry in entries if entry.model]
    fallback = sorted({lead for model in models for lead in model.fallback})
    tables = []
    notes = []
    for entry in entries:
        assert entry.model and entry.evidence
        try:
            test = Prediction.of(entry.model, entry.evidence._replace(tracks=entry.fold.test))
        except NoCubes as reason:
            return {"model": name, "state": "skipped", "reason": str(reason)}, [], []
        tables.append(_forecasts(entry, test, leads, bool(fallback)))
        if test.why_no_radii:
            where = f"fold {entry.fold.number}" if entry.fold.number else "the test seasons"
            notes.append(f"In {where}, {test.why_no_radii}.")
    aids = models[0].metadata["aids"]
    row = {
        "model": name,
        "state": "done",
        "reason": min(entries, key=lambda entry: entry.seeds).reason,
        "corrects": MEAN_OF_AIDS if len(aids) > 1 else "".join(aids),
        "fallback_leads": " ".join(map(str, fallback)),
        "settings": "; ".join(dict.fromkeys(settings_text(model.parameters) for model in models)),
    }
    figures = ("validation_km_per_day", "train_seconds", "inference_ms")
    return row | {key: fmean(getattr(model, key) for model in models) for key in figures}, tables, notes


def _seeds(entries: Sequence[StudyModel]) -> dict[str, int | None]:
    fewest = min(entries, key=lambda entry: entry.seeds)
    return {"seeds": fewest.seeds, "seeds_wanted": fewest.seeds_wanted}


def _forecasts(entry: StudyModel, test: Prediction, leads: tuple[int, ...], with_own: bool) -> pd.DataFrame:
    """One fold's: the finished model's test forecasts at every lead, and the rest at `leads`."""
    assert entry.evidence and entry.task
    more = []
    if with_own:
        more.append(test.table_without_fallback().assign(model=entry.name + OWN))
    if len(test.model.fits) > 1:
        more.extend(test.seed_tables())
    validation = Prediction(test.model, entry.evidence, entry.task.data.validation.samples)
    more.append(validation.table().assign(split="validation"))
    table = pd.concat([test.table(), *(each[each["lead"].isin(leads)] for each in more)], ignore_index=True)
    return table.assign(split=table["split"].fillna("test"), fold=entry.fold.number)


def _summary(table: pd.DataFrame) -> dict[str, object]:
    digest = fingerprint(int(pd.util.hash_pandas_object(table, index=False).sum()))
    return {"rows": len(table), "storms": table["storm"].nunique(), "digest": digest}
