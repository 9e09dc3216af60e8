"""The tables of a study's records: its models, their settings, trials and importance, and its campaign."""

import re
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from tcsys.verify.report.display import Cell, DisplayTable, number_cell
from tcsys.verify.report.frames import TidyRow, display_table, number_cells, pivot_cells
from tcsys.verify.report.presentation import Presentation

_MAX_TRIALS_SHOWN = 5
# A setting's value that has more digits than anyone reads.
_LONG_NUMBER = re.compile(r"(?<==)-?\d+\.\d{5,}(?:e-?\d+)?")
# Columns of the model table, and their headings.
_MODEL_TEXT_HEADINGS = {
    "state": "state",
    "seeds": "seeds",
    "reason": "reason",
    "corrects": "corrects",
    "fallback_leads": "falls back at, h",
}


def study_tables(shown: Presentation) -> Iterator[DisplayTable]:
    """The state and cost of a study's models and cases."""
    inputs = shown.result.inputs
    if inputs.models is not None and len(inputs.models):
        yield _model_table(shown, inputs.models)
        yield from _settings_table(shown, inputs.models)
    if inputs.trials is not None and len(inputs.trials):
        yield _trial_table(shown, inputs.trials)
    if inputs.cases is not None and len(inputs.cases):
        yield _campaign_table(shown, inputs.cases)
    if inputs.wrf_configuration is not None and len(inputs.wrf_configuration):
        settings = inputs.wrf_configuration.set_index("setting")
        caption = "The grids, physics and version with which the finished cases were run."
        table = display_table(
            shown, settings, name="wrf-configuration", title="WRF's configuration", caption=caption
        )
        yield replace(table, note=shown.labels.note)


def importance_table(shown: Presentation) -> Iterator[DisplayTable]:
    """Each finished model's permutation importance, with a column for each group of features."""
    importance = shown.result.importance
    if importance is None:
        return

    def increase_cell(row: TidyRow) -> Cell:
        return number_cell(
            row["increase_km_per_day"],
            low=row["increase_low_km_per_day"],
            high=row["increase_high_km_per_day"],
        )

    models = importance.drop_duplicates("model").set_index("model")
    increases = pivot_cells(importance, increase_cell, index="model", columns="group")
    blocks = [
        number_cells(models, {"storms": "storms", "starts": "starts"}, decimals=0),
        number_cells(models, {"error_km_per_day": "error"}, decimals=1),
        increases[importance["group"].unique()],
    ]
    caption = (
        "The position error in km a day on starts of the validation storms, at each model's own leads, and how much "
        "it grows when one group of features is shuffled between them. Square brackets give 95% intervals. A "
        "corrector's correction is still added to its true guidance, and is 0 where it falls back to that. This "
        "shows what a model relies on, and not what a model trained without the group would lose."
    )
    cells = pd.concat(blocks, axis="columns")
    yield display_table(shown, cells, name="importance", title="Permutation importance", caption=caption)


def _model_table(shown: Presentation, models: pd.DataFrame) -> DisplayTable:
    models = models.assign(seeds=_describe_seeds(models)).set_index("model")
    texts = models[list(_MODEL_TEXT_HEADINGS)].astype("str").fillna("")
    is_used = texts.ne("").any()
    blocks = [
        models.index.to_frame(name="in commands"),
        texts.loc[:, is_used].rename(columns=_MODEL_TEXT_HEADINGS),
        number_cells(models, {"validation_km_per_day": "validation, km a day"}, decimals=1),
        number_cells(models, {"train_seconds": "training, s"}, decimals=1),
        number_cells(models, {"inference_ms": "inference, ms"}, decimals=3),
    ]
    cells = pd.concat(blocks, axis="columns")
    caption = (
        "Validation is on each model's own leads and samples. Inference is for one start, batched on a CPU."
    )
    return display_table(shown, cells, name="models", title="Models", caption=caption)


def _settings_table(shown: Presentation, models: pd.DataFrame) -> Iterator[DisplayTable]:
    settings = models.set_index("model")["settings"].dropna().astype("str")
    settings = settings[settings != ""]
    if len(settings):
        caption = (
            "The settings of each finished model that has any. Semicolons part those of different folds."
        )
        cells = settings.map(_settings_cell).to_frame()
        yield display_table(shown, cells, name="settings", title="Winning settings", caption=caption)


def _trial_table(shown: Presentation, trials: pd.DataFrame) -> DisplayTable:
    """Each model's chosen trials, and after them its next best."""
    trials = trials.reindex(columns=trials.columns.union(["epochs"])).reset_index(drop=True)
    trials = trials.assign(order=pd.factorize(trials["model"])[0], failure=trials["failure"].fillna(""))
    trials = trials.sort_values(["order", "chosen", "validation_km_per_day"], ascending=[True, False, True])
    best = trials[trials["chosen"] | (trials.groupby("model").cumcount() < _MAX_TRIALS_SHOWN)]
    names = best["trial"].astype("str")
    if best["fold"].notna().any():
        names = "fold " + best["fold"].astype("str") + ": " + names
    best = best.assign(trial=names).set_index(["model", "trial"])
    blocks = [
        best["failure"].mask(best["chosen"], "chosen").to_frame("outcome"),
        number_cells(best, {"validation_km_per_day": "validation, km a day"}, decimals=1),
        number_cells(best, {"epochs": "epochs"}, decimals=0),
        best["settings"].map(_settings_cell).to_frame(),
    ]
    caption = "Each model's trials, the best first."
    if len(best) < len(trials):
        caption += f" Shows {len(best)} of the {len(trials)}, and trials.csv has them all."
    return display_table(
        shown, pd.concat(blocks, axis="columns"), name="trials", title="Trials", caption=caption
    )


def _settings_cell(settings: str) -> Cell:
    return Cell(settings, _LONG_NUMBER.sub(lambda number: f"{float(number[0]):.3g}", settings))


def _describe_seeds(models: pd.DataFrame) -> list[str]:
    """Such as "2 of 3" for each model that has seeds, and nothing for the others."""
    counts = models.reindex(columns=["seeds", "seeds_wanted"]).astype(float).fillna(0)
    return [f"{seeds:.0f} of {wanted:.0f}" if wanted else "" for seeds, wanted in counts.to_numpy()]


def _campaign_table(shown: Presentation, cases: pd.DataFrame) -> DisplayTable:
    ending = cases["cause"].where(cases["state"] == "failed", cases["track"])
    ending = ending.astype("str").fillna("").rename("track or cause")
    totals = cases.groupby([cases["state"], ending])["core_hours"].agg(["size", "sum"])
    blocks = [
        number_cells(totals, {"size": "cases"}, decimals=0),
        number_cells(totals, {"sum": "core-hours"}, decimals=2),
    ]
    caption = "The cases of all seasons. cases.csv lists them."
    table = display_table(
        shown, pd.concat(blocks, axis="columns"), name="campaign", title="Campaign", caption=caption
    )
    return replace(table, note=shown.labels.note)
