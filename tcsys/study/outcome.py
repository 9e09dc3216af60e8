"""All that a study has computed so far, as tables. The results and the report are made from this alone."""

from typing import Any, NamedTuple

import pandas as pd

MODEL_COLUMNS = [
    "model",
    "state",
    "reason",
    "corrects",
    "fallback_leads",
    "validation_km_per_day",
    "settings",
    "train_seconds",
    "inference_ms",
    "seeds",
    "seeds_wanted",
]


class Outcome(NamedTuple):
    """
    tracks: the track table, with `season`, for at least every storm that is forecast.
    forecasts: the forecast table, guidance included, with `split` ("test" or "validation"), `fold` and `seed`.
        Both are nullable integers. `fold` is missing in a split by season; a storm is tested in one fold only.
        `seed` is missing for guidance and for the finished model, which is the mean of its seeds.
    leads: those that the tables report.
    models: a row a model of the study, in MODEL_COLUMNS. `state` is "done", "running", "skipped" or "failed",
        and only the first has forecasts. `corrects` is a corrector's guidance. `fallback_leads` is text, such as
        "24 48". `seeds` counts the fits that it has, in the fold with the fewest, of `seeds_wanted`.
        `inference_ms` is the time for one start, in a batch on the CPU.
    trials: a row a trial or failed seed: model, fold, trial, started, validation_km_per_day, best_epoch, epochs,
        seconds, device, node, failure, chosen, and `settings` as "name=value name=value". None with no sweep.
    cases: the campaign's status table, or None with no campaign.
    notes: what a reader of the tables must be told.
    provenance: JSON-like facts: the study's settings, and its inputs.
    """

    title: str
    tracks: pd.DataFrame
    forecasts: pd.DataFrame
    leads: tuple[int, ...]
    models: pd.DataFrame
    trials: pd.DataFrame | None
    cases: pd.DataFrame | None
    notes: list[str]
    provenance: dict[str, Any]
