"""The report's own tables, made from an assessment's tidy ones."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from tcsys.verify.assessment import Assessment
from tcsys.verify.basis import footnote
from tcsys.verify.bootstrap import LEAST_STORMS
from tcsys.verify.breakdowns import SHARP
from tcsys.verify.common_sample import OWN
from tcsys.verify.dropped import FATES
from tcsys.verify.metrics import MSE_PARTS
from tcsys.verify.report.display import Cell, Table, number
from tcsys.verify.truth import LEAST_LEG_KM, LEG_HOURS, SHARP_DEGREES

Record = Mapping[Any, Any]
Rows = list[list[Cell | str]]
_INTERVALS = f"Square brackets give the 95% interval over storms, which needs {LEAST_STORMS} of them."
# Each table's name, title and caption, and for each group of columns its heading, score and decimals.
_BY_LEAD = [
    (
        "skill",
        "Skill",
        "Per cent by which the mean error is under the reference's, on all the n starts that both have, which "
        f"differ between models. {_INTERVALS}",
        [("against CLIPER", "skill_cliper_pct", 1), ("against the guidance", "skill_guidance_pct", 1)],
    ),
    (
        "own-samples",
        "Each model on its own samples",
        "Mean position error in km on all the samples that a model has. It cannot be compared between models.",
        [("error", "tpe_own_km", 1), ("samples", "n_own", 0)],
    ),
    (
        "quantiles",
        "Median and 90th percentile",
        "Position error in km, on the common sample.",
        [("median", "tpe_median_km", 1), ("90th percentile", "tpe_p90_km", 1)],
    ),
    (
        "along-track",
        "Along-track error",
        "In km, on the common samples where the storm moves. A positive bias is ahead of the storm.",
        [("bias", "along_bias_km", 1), ("MAE", "along_mae_km", 1)],
    ),
    (
        "cross-track",
        "Cross-track error",
        "In km, on the common samples where the storm moves. A positive bias is to the right of the storm's motion.",
        [("bias", "cross_bias_km", 1), ("MAE", "cross_mae_km", 1)],
    ),
    (
        "coverage",
        "Coverage of the radii",
        "Per cent of observed positions within the forecast's radius, on the common samples that have one.",
        [("67% radius", "cover67_pct", 1), ("90% radius", "cover90_pct", 1)],
    ),
    (
        "ensembles",
        "Ensembles",
        "In km, on the common samples with at least 2 members. The spread allows for the number of members, so a "
        "reliable ensemble's is near the RMS error of its mean. CRPS is the fair energy score.",
        [("spread", "spread_km", 0), ("RMS error", "ensemble_rmse_km", 0), ("CRPS", "crps_km", 0)],
    ),
    (
        "wind",
        "Wind error",
        "In knots, on the common samples where the best track and each of these models has a wind.",
        [("bias", "wind_bias_kt", 1), ("MAE", "wind_mae_kt", 1)],
    ),
    (
        "pressure",
        "Pressure error",
        "In hPa, on the common samples where the best track and each of these models has a pressure.",
        [("bias", "pressure_bias_hpa", 1), ("MAE", "pressure_mae_hpa", 1)],
    ),
]
_COORDINATE_SCORES = {"bias": "bias", "mae": "MAE", "rmse": "RMSE", "mape": "MAPE", "r2": "R²", "mse": "MSE"}
_GROUPINGS = {
    "intensity": "the best track's wind at the start",
    "region": "the storm's position at the start, or at the valid time if the best track begins later",
    "month": "the month of the start",
    "season": "season",
}


def headline(assessment: Assessment) -> Iterator[Table]:
    """The mean error of every model at each lead."""
    scores, leads = assessment.scores, assessment.leads
    if scores.empty:
        return
    found, models = _records(scores, "model", "lead"), _models(assessment, scores)
    rows: Rows = [
        [assessment.label(model), *(_error(found.get((model, lead))) for lead in leads)] for model in models
    ]
    counts = scores.groupby("lead")[["n", "storms"]].max().loc[leads]
    rows += [
        [name, *(number(n, 0) for n in counts[each])]
        for name, each in (("samples", "n"), ("storms", "storms"))
    ]
    caption = f"In km, on the samples common to the models at each lead. {_key(assessment, scores)}"
    if (scores.loc[scores["lead"].isin(leads), "n"] == 0).any():
        caption += " Round brackets give a model's error on its own n samples, which cannot be compared with the rest."
    yield _table(
        assessment, "errors", "Mean position error", caption, ["model"], _lead_header([""], leads), rows
    )


def score_tables(assessment: Assessment) -> Iterator[Table]:
    scores, leads = assessment.scores, assessment.leads
    found = _records(scores, "model", "lead")
    rows: Rows
    for name, title, caption, groups in _BY_LEAD:
        if name == "own-samples" and scores["n_own"].equals(scores["n"]):
            continue
        telling = scores[[column for _, column, _ in groups]].notna().any(axis=1)
        given = scores[telling & scores["lead"].isin(leads)]
        columns = [
            (heading, lead, score, decimals)
            for heading, score, decimals in groups
            for lead in leads
            if given.loc[given["lead"] == lead, score].notna().any()
        ]
        rows = [
            [
                assessment.label(model),
                *(_score(found.get((model, lead)), score, decimals) for _, lead, score, decimals in columns),
            ]
            for model in _models(assessment, given)
        ]
        if rows:
            header = [(heading, f"{lead} h") for heading, lead, _, _ in columns]
            yield _table(assessment, name, title, caption, ["model"], header, rows)


def coordinate_tables(assessment: Assessment) -> Iterator[Table]:
    if (focus := assessment.focus) is None:
        return
    found = _records(assessment.scores, "model", "lead")
    names = _COORDINATE_SCORES | {part: part.replace("2", "²") for part in MSE_PARTS}
    rows: Rows
    for axis, word in (("lat", "latitude"), ("lon", "longitude")):
        rows = [
            [
                assessment.label(model),
                *(number(found[model, focus.lead][f"{axis}_{score}"], 3) for score in names),
            ]
            for model in focus.models
        ]
        caption = (
            "Forecast minus observed, on the common sample. Bias, MAE and RMSE are in degrees, and MAPE in per cent. "
            "The MSE is in square degrees, and the last three columns add up to it."
        )
        header = [("", name) for name in names.values()]
        yield _table(assessment, word, f"Error of {word} at {focus.lead} h", caption, ["model"], header, rows)


def breakdown_tables(assessment: Assessment) -> Iterator[Table]:
    if (focus := assessment.focus) is None:
        return
    table, leads = assessment.breakdowns, list(assessment.shared)
    turns, groups = table[table["by"] == "turn"], (SHARP, f"no {SHARP}")
    found, counts = _records(turns, "group", "model", "lead"), _records(turns, "group", "lead")
    rows: Rows = [
        [
            assessment.label(model),
            *(_error(found.get((group, model, lead))) for group in groups for lead in leads),
        ]
        for model in _models(assessment, turns)
    ]
    rows += [
        [name, *(_score(counts.get((group, lead)), column, 0) for group in groups for lead in leads)]
        for name, column in (("samples", "n"), ("storms", "storms"))
    ]
    caption = (
        f"Mean position error in km. A forecast spans a sharp turn if, from its start until its valid time, the "
        f"best track bends by {SHARP_DEGREES}° or more between two {LEG_HOURS} h legs of at least "
        f"{LEAST_LEG_KM} km. {_key(assessment, turns)}"
    )
    yield _table(assessment, "by-turn", "Sharp turns", caption, ["model"], _lead_header(groups, leads), rows)

    models = assessment.featured
    for by, meaning in _GROUPINGS.items():
        part = table[(table["by"] == by) & (table["lead"] == focus.lead)]
        found = _records(part, "group", "model")
        rows = [
            [
                group,
                number(each["n"], 0),
                number(each["storms"], 0),
                *(_error(found[group, m]) for m in models),
            ]
            for (group,), each in _records(part, "group").items()
        ]
        header = [("", name) for name in ("samples", "storms", *map(assessment.label, models))]
        caption = f"Mean position error in km by {meaning}. {_key(assessment, part)}"
        if len(models) < len(assessment.standing):
            caption += " Some of the rivals are only in breakdowns.csv."
        yield _table(assessment, f"by-{by}", f"Error at {focus.lead} h by {by}", caption, [by], header, rows)


def sample_tables(assessment: Assessment) -> Iterator[Table]:
    """What was dropped, and how the scores vary between seeds."""
    if not assessment.leads:
        return
    dropped = assessment.dropped
    lead = assessment.leads[-1] if assessment.focus is None else assessment.focus.lead
    columns = ["starts", *(fate for fate in FATES if fate == "scored" or dropped[fate].any())]
    rows: Rows = [
        [assessment.label(model), *(number(each[column], 0) for column in columns)]
        for (model,), each in _records(dropped[dropped["lead"] == lead], "model").items()
    ]
    caption = (
        "Each start counts once, under the first column that applies. No truth: the best track has no fix at the "
        "valid time. Not shared: outside the common sample, or the model is set aside. Lost track: the forecast ends "
        "before this lead."
    )
    header = [("", column.replace("_", " ")) for column in columns]
    yield _table(
        assessment, "dropped", f"Samples kept and dropped at {lead} h", caption, ["model"], header, rows
    )

    table = assessment.all_scores
    seeded = table[(table["split"] == "test") & table["fold"].isna() & table["seed"].notna()]
    spread = seeded.groupby(["model", "lead"], as_index=False)["tpe_km"].agg(["mean", "std"])
    found, seeds = _records(pd.DataFrame(spread), "model", "lead"), seeded.groupby("model")["seed"].nunique()
    rows = [
        [
            assessment.label(model),
            number(seeds[model], 0),
            *(_between_seeds(found.get((model, lead))) for lead in assessment.leads),
        ]
        for model in _models(assessment, seeded)
    ]
    if rows:
        caption = "Mean position error in km of one seed alone: the mean ± the standard deviation over seeds."
        header = _lead_header([""], assessment.leads)
        yield _table(assessment, "seeds", "Spread between seeds", caption, ["model", "seeds"], header, rows)


def study_tables(assessment: Assessment) -> Iterator[Table]:
    """The state and cost of a study's models and cases."""
    models, cases = assessment.subject.models, assessment.subject.cases
    if models is not None and len(models):
        models = models.assign(seeds=_seeds(models))
        words = {
            "state": "state",
            "seeds": "seeds",
            "reason": "reason",
            "corrects": "corrects",
            "fallback_leads": "falls back at, h",
        }
        words = {name: text for name, text in words.items() if models[name].dropna().ne("").any()}
        figures = {
            "validation_km_per_day": ("validation, km a day", 1),
            "train_seconds": ("training, s", 1),
            "inference_ms": ("inference, ms", 3),
        }
        rows: Rows = [
            [assessment.label(model), *("" if pd.isna(each[name]) else str(each[name]) for name in words)]
            + [number(each[name], decimals) for name, (_, decimals) in figures.items()]
            for (model,), each in _records(models, "model").items()
        ]
        caption = "Validation is on each model's own leads and samples. Inference is for one start, batched on a CPU."
        header = [("", text) for text, _ in figures.values()]
        yield _table(assessment, "models", "Models", caption, ["model", *words.values()], header, rows)
    if cases is not None and len(cases):
        ends = cases.assign(
            ending=cases["cause"].where(cases["state"] == "failed", cases["track"]).astype("str").fillna("")
        )
        counts = ends.groupby(["state", "ending"], as_index=False).agg(
            n=("state", "size"), cost=("core_hours", "sum")
        )
        rows = [
            [state, ending, number(each["n"], 0), number(each["cost"], 2)]
            for (state, ending), each in _records(counts, "state", "ending").items()
        ]
        header, caption = (
            [("", "cases"), ("", "core-hours")],
            "The cases of all seasons. cases.csv lists them.",
        )
        yield _table(assessment, "campaign", "Campaign", caption, ["state", "track or cause"], header, rows)


def _table(
    assessment: Assessment,
    name: str,
    title: str,
    caption: str,
    labels: Sequence[str],
    header: Sequence[tuple[str, str]],
    rows: Sequence[Sequence[Cell | str]],
) -> Table:
    caption = f"{caption} {footnote(assessment.rules.basis)}".strip()
    return Table(name, title, caption, [*(("", label) for label in labels), *header], rows)


def _key(assessment: Assessment, shown: pd.DataFrame) -> str:
    """What the intervals and marks mean, in a table of these rows of mean errors."""
    if shown["storms"].max() < LEAST_STORMS:
        return f"With fewer than {LEAST_STORMS} storms there are no intervals, and no model is marked as the best."
    rules = assessment.rules
    key = (
        f"{_INTERVALS} Bold is significantly better than every rival; where none is, italics mark the lowest and "
        "those not significantly worse (paired, 5%)."
    )
    if len({rules.basis.get(model) for model in shown["model"]}) > 1:
        key += " Only models with the same basis are rivals."
    if rules.unranked:
        key += f" An{OWN} row is no rival."
    return key


def _seeds(models: pd.DataFrame) -> list[str]:
    """Such as "2 of 3", for each model that has seeds."""
    counts = models.reindex(columns=["seeds", "seeds_wanted"]).astype(float).fillna(0)
    return [f"{had:.0f} of {wanted:.0f}" if wanted else "" for had, wanted in counts.to_numpy()]


def _lead_header(groups: Sequence[str], leads: Sequence[int]) -> list[tuple[str, str]]:
    return [(group, f"{lead} h") for group in groups for lead in leads]


def _records(table: pd.DataFrame, *key: str) -> dict[tuple[Any, ...], Record]:
    return {tuple(row[name] for name in key): row for row in table.to_dict("records")}


def _models(assessment: Assessment, table: pd.DataFrame) -> list[str]:
    present = set(table.loc[table["lead"].isin(assessment.leads), "model"])
    return [model for model in assessment.rules.models if model in present]


def _error(row: Record | None) -> Cell:
    if row is None:
        return number(math.nan)
    if not row["n"]:
        return Cell(math.nan, f"({row['tpe_own_km']:.1f}, n={row['n_own']})")
    return number(row["tpe_km"], 1, row["rank"], row["tpe_low_km"], row["tpe_high_km"])


def _score(row: Record | None, column: str, decimals: int) -> Cell:
    if row is None:
        return number(math.nan)
    if not column.startswith("skill") or pd.isna(row[column]):
        return number(row[column], decimals)
    stem = column.removesuffix("_pct")
    cell = number(row[column], decimals, low=row[f"{stem}_low_pct"], high=row[f"{stem}_high_pct"])
    return Cell(cell.value, f"{cell.text}, n={row[f'n_{stem}']}")


def _between_seeds(row: Record | None) -> Cell:
    if row is None or pd.isna(row["std"]):
        return number(math.nan)
    return Cell(row["mean"], f"{row['mean']:.1f} ± {row['std']:.1f}")
