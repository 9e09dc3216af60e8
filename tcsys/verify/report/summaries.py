"""The report's tables for reading, pivoted from the tidy tables."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from tcsys.verify.best_tracks import LEG_HOURS, MIN_LEG_KM, SHARP_TURN_DEGREES
from tcsys.verify.bootstrap import MIN_STORMS
from tcsys.verify.breakdowns import NO_SHARP_TURN, SHARP_TURN
from tcsys.verify.dropped import DROP_REASONS
from tcsys.verify.report.display import MISSING_NUMBER, Cell, DisplayTable, Heading, number_cell
from tcsys.verify.report.frames import TidyRow, display_table, number_cells, pivot_cells
from tcsys.verify.report.presentation import COORDINATE_NAMES, SCORE_NAMES, Presentation
from tcsys.verify.rules import NO_FALLBACK_SUFFIX, ComparisonRules


class _ColumnGroup(NamedTuple):
    """One score, shown in a column for each lead."""

    heading: str
    score: str
    decimals: int


class _TableByLead(NamedTuple):
    """A table with a row for each model."""

    name: str
    title: str
    caption: str
    groups: list[_ColumnGroup]


_INTERVALS = f"Square brackets give the 95% interval over storms, which needs {MIN_STORMS} of them."
_CROSSED_BASIS_MARK = "†"
_ON_COMMON_SAMPLE = "those on the common sample"
_LOWEST_MARK = "•"
_TABLES_BY_LEAD = [
    _TableByLead(
        name="skill",
        title="Skill",
        caption="Per cent by which the mean error is under the reference's, on all the n starts that both have, which "
        f"differ between models. {_INTERVALS}",
        groups=[
            _ColumnGroup("against CLIPER", "skill_cliper_pct", 1),
            _ColumnGroup("against the guidance", "skill_guidance_pct", 1),
        ],
    ),
    _TableByLead(
        name="own-samples",
        title="Each model on its own samples",
        caption="Mean position error in km on all the samples that a model has. It cannot be compared between models.",
        groups=[_ColumnGroup("error", "tpe_own_km", 1), _ColumnGroup("samples", "n_own", 0)],
    ),
    _TableByLead(
        name="quantiles",
        title="Median and 90th percentile",
        caption="Position error in km, on the common sample.",
        groups=[_ColumnGroup("median", "tpe_median_km", 1), _ColumnGroup("90th percentile", "tpe_p90_km", 1)],
    ),
    _TableByLead(
        name="along-track",
        title="Along-track error",
        caption="In km, on the common samples where the storm moves. A positive bias is ahead of the storm.",
        groups=[_ColumnGroup("bias", "along_bias_km", 1), _ColumnGroup("MAE", "along_mae_km", 1)],
    ),
    _TableByLead(
        name="cross-track",
        title="Cross-track error",
        caption="In km, on the common samples where the storm moves. A positive bias is to the right of the "
        "storm's motion.",
        groups=[_ColumnGroup("bias", "cross_bias_km", 1), _ColumnGroup("MAE", "cross_mae_km", 1)],
    ),
    _TableByLead(
        name="coverage",
        title="Coverage of the radii",
        caption="Per cent of observed positions within the forecast's radius, on the common samples that have one. "
        "Where only some do, n counts them.",
        groups=[_ColumnGroup("67% radius", "cover67_pct", 1), _ColumnGroup("90% radius", "cover90_pct", 1)],
    ),
    _TableByLead(
        name="ensembles",
        title="Ensembles",
        caption="In km, on the common samples with at least 2 members. The spread allows for the number of members, "
        "so a reliable ensemble's is near the RMS error of its mean. CRPS is the fair energy score.",
        groups=[
            _ColumnGroup("spread", "spread_km", 0),
            _ColumnGroup("RMS error", "ensemble_rmse_km", 0),
            _ColumnGroup("CRPS", "crps_km", 0),
        ],
    ),
    _TableByLead(
        name="wind",
        title="Wind error",
        caption="In knots, on the common samples where the best track and each of these models has a wind. A forecast "
        "is converted to the best track's averaging period, where both periods are known.",
        groups=[_ColumnGroup("bias", "wind_bias_kt", 1), _ColumnGroup("MAE", "wind_mae_kt", 1)],
    ),
    _TableByLead(
        name="pressure",
        title="Pressure error",
        caption="In hPa, on the common samples where the best track and each of these models has a pressure.",
        groups=[_ColumnGroup("bias", "pressure_bias_hpa", 1), _ColumnGroup("MAE", "pressure_mae_hpa", 1)],
    ),
]
# What each breakdown divides the starts by, for its caption.
_GROUPINGS = {
    "intensity": "the best track's wind at the start",
    "region": "the storm's position at the start, or at the valid time if the best track begins later",
    "month": "the month of the start",
    "season": "season",
}
# Columns of tidy tables, and their headings.
_SIZE_HEADINGS = {"n": "samples", "storms": "storms"}


def headline_table(shown: Presentation) -> DisplayTable | None:
    """The mean error of every model at each lead, or None if nothing is scored."""
    scores = shown.result.scores
    if scores.empty:
        return None
    caption = f"In km, on the samples common to the models at each lead. {_explain_marks(shown, scores)}"
    scores = _at_shown_leads(shown, scores)
    if (scores["n"] == 0).any():
        caption += " Round brackets give a model's error on its own n samples, which cannot be compared with the rest."
    cells = _errors_by_lead(shown, scores, shown.leads, _models_in(shown, scores))
    return display_table(shown, cells, name="errors", title="Mean position error", caption=caption)


def score_tables(shown: Presentation) -> Iterator[DisplayTable]:
    """Each of the other scores that some model has, by lead."""
    scores = shown.result.scores
    for table in _TABLES_BY_LEAD:
        if table.name == "own-samples" and scores["n_own"].equals(scores["n"]):
            continue
        has_score = scores[[group.score for group in table.groups]].notna().any(axis=1)
        rows = _at_shown_leads(shown, scores[has_score])
        if rows.empty:
            continue
        blocks = []
        for group in table.groups:
            if table.name == "skill" and group.score.split("_")[1] not in shown.skill_kinds:
                continue
            leads = sorted(rows.loc[rows[group.score].notna(), "lead"].unique())
            if table.name == "coverage" and leads:
                leads = shown.leads
            cells = pivot_cells(
                _at_shown_leads(shown, scores), partial(_score_cell, shown.rules, group), "model", "lead"
            )
            cells = cells.reindex(index=_models_in(shown, rows), columns=leads)
            blocks.append(cells.set_axis(_lead_headings(leads, group.heading), axis="columns"))
        cells = pd.concat(blocks, axis="columns")
        caption = table.caption + shown.say_which_are_shown(list(cells.index), "those that have this score")
        if any(isinstance(cell, Cell) and _CROSSED_BASIS_MARK in cell.text for cell in cells.to_numpy().flat):
            caption += f" {_CROSSED_BASIS_MARK} The two differ in basis, so this is not a fair contest."
        yield display_table(shown, cells, name=table.name, title=table.title, caption=caption)


def coordinate_tables(shown: Presentation) -> Iterator[DisplayTable]:
    """The errors of latitude and of longitude, at the headline lead."""
    sample = shown.headline_sample
    if sample is None:
        return
    scores = shown.result.scores
    scores = scores[scores["lead"] == sample.lead].set_index("model").loc[sample.models]
    caption = (
        "Forecast minus observed, on the common sample. Bias, MAE and RMSE are in degrees, and MAPE in per cent. "
        "The MSE is in square degrees, and the last three columns add up to it."
    )
    caption += shown.say_which_are_shown(sample.models, _ON_COMMON_SAMPLE)
    for coordinate, name in COORDINATE_NAMES.items():
        headings = {f"{coordinate}_{score}": heading for score, heading in SCORE_NAMES.items()}
        cells = number_cells(scores, headings, decimals=3)
        yield display_table(
            shown, cells, name=name, title=f"Error of {name} at {sample.lead} h", caption=caption
        )


def breakdown_tables(shown: Presentation) -> Iterator[DisplayTable]:
    if shown.headline_sample is None:
        return
    yield _turn_table(shown)
    for by in _GROUPINGS:
        yield _group_table(shown, by, shown.headline_sample.lead)


def _turn_table(shown: Presentation) -> DisplayTable:
    breakdowns = shown.result.breakdowns
    turns = breakdowns[breakdowns["by"] == "turn"]
    leads = list(shown.result.common_samples)
    blocks = []
    for group in (SHARP_TURN, NO_SHARP_TURN):
        blocks.append(
            _errors_by_lead(shown, turns[turns["group"] == group], leads, _models_in(shown, turns), group)
        )
    caption = (
        "Mean position error in km. A forecast spans a sharp turn if, from its start until its valid time, the "
        f"best track bends by {SHARP_TURN_DEGREES}° or more between two {LEG_HOURS} h legs of at least "
        f"{MIN_LEG_KM} km. {_explain_marks(shown, turns)}"
    )
    caption += shown.say_which_are_shown(_models_in(shown, turns), _ON_COMMON_SAMPLE)
    return display_table(
        shown, pd.concat(blocks, axis="columns"), name="by-turn", title="Sharp turns", caption=caption
    )


def _group_table(shown: Presentation, by: str, lead: int) -> DisplayTable:
    """A row for each group of one breakdown, and a column for each coloured model."""
    breakdowns = shown.result.breakdowns
    rows = breakdowns[(breakdowns["by"] == by) & (breakdowns["lead"] == lead)]
    sizes = number_cells(rows.drop_duplicates("group").set_index("group"), _SIZE_HEADINGS, decimals=0)
    errors = pivot_cells(_with_lowest(shown, rows, "group"), _error_cell, "group", "model").reindex(
        index=sizes.index, columns=shown.coloured_models
    )
    labels = shown.labels_of(shown.coloured_models)
    cells = pd.concat([sizes, errors.rename(columns=labels.tagged)], axis="columns").rename_axis(by)
    caption = f"Mean position error in km by {_GROUPINGS[by]}. {_explain_marks(shown, rows)}"
    caption += shown.say_which_are_shown(shown.coloured_models, "the leading ones and their references")
    if len(shown.coloured_models) < len(shown.ranking):
        caption += (
            " The marks allow for every compared model, and breakdowns.csv has those that are not shown."
        )
    table = display_table(shown, cells, name=f"by-{by}", title=f"Error at {lead} h by {by}", caption=caption)
    return replace(table, note=labels.note, row_basis=[labels.shared] * len(cells))


def sample_tables(shown: Presentation) -> Iterator[DisplayTable]:
    """Which starts were dropped, and how the error varies between seeds."""
    if not shown.leads:
        return
    yield _dropped_table(shown)
    scores = shown.result.all_scores
    by_seed = scores[(scores["split"] == "test") & scores["fold"].isna() & scores["seed"].notna()]
    if _models_in(shown, by_seed):
        yield _seed_table(shown, by_seed)


def _dropped_table(shown: Presentation) -> DisplayTable:
    dropped = shown.result.dropped
    lead = shown.leads[-1] if shown.headline_sample is None else shown.headline_sample.lead
    reasons = [reason for reason in DROP_REASONS if reason in dropped and dropped[reason].any()]
    headings = {column: column.replace("_", " ") for column in ["starts", "scored", *reasons]}
    counts = dropped[dropped["lead"] == lead].set_index("model")
    cells = number_cells(counts, headings, decimals=0)
    caption = (
        "Each start counts once, under the first column that applies. No truth: the best track has no fix at the "
        "valid time. Not shared: outside the common sample, or the model is set aside. Lost track: the forecast ends "
        "before this lead."
    )
    caption += shown.say_which_are_shown(list(counts.index), "those that are scored at this lead")
    if shown.result.inputs.tropical:
        caption += " Not tropical: at the start or at the valid time. No stage: the best track does not say."
    return display_table(
        shown, cells, name="dropped", title=f"Samples kept and dropped at {lead} h", caption=caption
    )


def _seed_table(shown: Presentation, by_seed: pd.DataFrame) -> DisplayTable:
    seed_counts = by_seed.groupby("model")[["seed"]].nunique()
    spread = by_seed.groupby(["model", "lead"])["tpe_km"].agg(["mean", "std"]).reset_index()
    errors = pivot_cells(spread, _seed_spread_cell, "model", "lead").reindex(columns=shown.leads)
    blocks = [
        number_cells(seed_counts, {"seed": "seeds"}, decimals=0),
        errors.set_axis(_lead_headings(shown.leads), axis="columns"),
    ]
    cells = pd.concat(blocks, axis="columns").loc[_models_in(shown, by_seed)]
    caption = "Mean position error in km of one seed alone: the mean ± the standard deviation over seeds."
    caption += shown.say_which_are_shown(list(cells.index), "those with several seeds")
    return display_table(shown, cells, name="seeds", title="Spread between seeds", caption=caption)


def _errors_by_lead(
    shown: Presentation, scores: pd.DataFrame, leads: list[int], models: list[str], group: str = ""
) -> pd.DataFrame:
    """A row of mean errors for each model, and below them the numbers of samples and storms."""
    errors = pivot_cells(_with_lowest(shown, scores, "lead"), _error_cell, "model", "lead").reindex(
        index=models
    )
    sizes = number_cells(scores.groupby("lead")[list(_SIZE_HEADINGS)].max(), _SIZE_HEADINGS, decimals=0)
    cells = pd.concat([errors, sizes.T]).reindex(columns=leads).rename_axis("model")
    return cells.set_axis(_lead_headings(leads, group), axis="columns")


def _lead_headings(leads: list[int], group: str = "") -> pd.Index[Any]:
    return pd.Index([Heading(f"{lead} h", group) for lead in leads], tupleize_cols=False)


def _at_shown_leads(shown: Presentation, table: pd.DataFrame) -> pd.DataFrame:
    return table[table["lead"].isin(shown.leads)]


def _models_in(shown: Presentation, table: pd.DataFrame) -> list[str]:
    """The models that the table has at a shown lead, in the order of the rules."""
    present = set(_at_shown_leads(shown, table)["model"])
    return [model for model in shown.rules.models if model in present]


def _with_lowest(shown: Presentation, scores: pd.DataFrame, within: str) -> pd.DataFrame:
    """Add `lowest`: whether a mean error is the least of two or more rivals, among the rows that share `within`."""
    error_km = scores["tpe_km"].mask(scores["model"].isin(shown.rules.unranked))
    rivals = error_km.groupby([scores[within], scores["basis"]])
    return scores.assign(lowest=(error_km == rivals.transform("min")) & (rivals.transform("count") > 1))


def _explain_marks(shown: Presentation, scores: pd.DataFrame) -> str:
    """What the intervals and the marks mean, in a table of these mean errors."""
    sentences = [f"{_LOWEST_MARK} marks the lowest error."] if scores["model"].nunique() > 1 else []
    if scores["storms"].max() < MIN_STORMS:
        sentences.append(f"With fewer than {MIN_STORMS} storms there are no intervals or tests.")
    else:
        sentences.append(
            f"{_INTERVALS} Bold is significantly better than every other model; where none is, italics mark the "
            "lowest and those not significantly worse (paired, 5%)."
        )
    if scores["basis"].nunique() > 1:
        sentences.append("A model is ranked and marked only among those with the same basis.")
    if shown.rules.unranked:
        sentences.append(
            f"A row marked{NO_FALLBACK_SUFFIX} is a corrector without its fallback, and is not ranked."
        )
    return " ".join(sentences)


def _error_cell(row: TidyRow) -> Cell:
    """The mean error on the common sample, or in round brackets that of a model which is set aside."""
    if row["n"] == 0:
        details = {"own": row["tpe_own_km"], "own n": row["n_own"]}
        return Cell(math.nan, f"({row['tpe_own_km']:.1f}, n={row['n_own']})", details=details)
    cell = number_cell(row["tpe_km"], mark=row["rank"], low=row["tpe_low_km"], high=row["tpe_high_km"])
    if not row["lowest"]:
        return cell
    return cell.with_detail("mark", f"lowest {cell.mark}".strip(), f"{_LOWEST_MARK} {cell.text}")


def _score_cell(rules: ComparisonRules, group: _ColumnGroup, row: TidyRow) -> Cell:
    if group.score.startswith("skill"):
        return _skill_cell(rules, group.score.split("_")[1], row)
    if group.score.startswith("cover"):
        return _coverage_cell(group.score.removeprefix("cover").removesuffix("_pct"), row)
    return number_cell(row[group.score], group.decimals)


def _skill_cell(rules: ComparisonRules, kind: str, row: TidyRow) -> Cell:
    """The skill against "cliper" or "guidance", with its interval and its number of starts."""
    value = row[f"skill_{kind}_pct"]
    if pd.isna(value):
        return MISSING_NUMBER
    cell = number_cell(value, low=row[f"skill_{kind}_low_pct"], high=row[f"skill_{kind}_high_pct"])
    starts = row[f"n_skill_{kind}"]
    cell = cell.with_detail("n", starts, f"{cell.text}, n={starts}")
    if rules.same_basis(row["model"], rules.references[kind][row["model"]]):
        return cell
    return cell.with_detail("mark", "other basis", f"{cell.text} {_CROSSED_BASIS_MARK}")


def _coverage_cell(percent: str, row: TidyRow) -> Cell:
    cell = number_cell(row[f"cover{percent}_pct"])
    with_radius = row[f"n_radius{percent}"]
    if with_radius == row["n"]:
        return cell
    return cell.with_detail("n", with_radius, f"{cell.text}, n={with_radius}" if with_radius else "no radius")


def _seed_spread_cell(row: TidyRow) -> Cell:
    if pd.isna(row["std"]):
        return MISSING_NUMBER
    return Cell(row["mean"], f"{row['mean']:.1f} ± {row['std']:.1f}", details={"sd": row["std"]})
