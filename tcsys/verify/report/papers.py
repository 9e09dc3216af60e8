"""Our counterparts of the two papers' tables, with the published figures beside them.

Each file in published/ holds one table's figures as printed. A column is named by its score and lead, and a row by
our name for the model.
"""

import csv
import math
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

import pandas as pd

from tcsys.verify.assessment import Assessment
from tcsys.verify.basis import footnote
from tcsys.verify.report.display import Cell, Table, number
from tcsys.verify.significance import BEST, ranks

OURS, PUBLISHED = "ours", "published (other data)"


class Paper(NamedTuple):
    name: str
    source: str
    tables: dict[int, str]


PAPERS = {
    "correction": Paper(
        "correction paper",
        "doi:10.3390/atmos15091125, for its own WRF hindcasts of 2018-2022 against CMA's tracks",
        {
            2: "Position error of the sequence correctors, in km",
            3: "Position error of the other correctors, in km",
            4: "Error of longitude, in degrees",
            5: "Error of latitude, in degrees",
        },
    ),
    "lfinformer": Paper(
        "LFInformer paper",
        "doi:10.3390/app16010436, for JMA's and IBTrACS's tracks of 1951-2022",
        {
            2: "Position error in each fold, in km",
            3: "Ablation at 6 h, in degrees",
            4: "Position error of the forecasters, in km",
            5: "Position error beside the agencies', in km",
            6: "Error of each coordinate at 6 h, in degrees and MAPE in per cent",
            7: "Error of each coordinate at 48 h, in degrees and MAPE in per cent",
            8: "Inference time for one start, in ms",
        },
    ),
}
_BESIDE_WRF = "Beside the published WRF stands the guidance that our correctors were given."
_COORDINATES = "Training storms are not scored here. The paper prints its MAPE as degrees."
_REMARKS = {
    **{f"correction-{index}": _BESIDE_WRF for index in PAPERS["correction"].tables},
    "lfinformer-4": "The published 48 h figures disagree with that paper's Table 7, which implies over 300 km.",
    "lfinformer-6": _COORDINATES,
    "lfinformer-7": _COORDINATES,
    "lfinformer-8": "Ours are from batches on the CPU. The machines differ too.",
}
_GUIDANCE = "WRF"
# The agencies' official forecasts, as a-decks name them.
_AIDS = {"CMA": ("CMA", "BABJ"), "JMA": ("JMA", "RJTD"), "JTWC": ("JTWC",)}
_AXES = {"lat": "latitude", "lon": "longitude"}
_SCORES = {"bias": "MBE", "mae": "MAE", "rmse": "RMSE", "mape": "MAPE", "r2": "R²"}


def paper_tables(assessment: Assessment) -> Iterator[Table]:
    """The tables in which at least one of the paper's own models has a figure of ours."""
    for key, paper in PAPERS.items():
        for index, title in paper.tables.items():
            name = f"{key}-{index}"
            text = (files("tcsys.verify.report") / "published" / f"{name}.csv").read_text(encoding="utf-8")
            printed = list(csv.DictReader(text.splitlines()))
            labels = [column for column in ("model", "split", "fold") if column in printed[0]]
            columns = [column for column in printed[0] if column not in labels]
            if rows := _rows(assessment, printed, labels, columns):
                caption = (
                    f"The published figures are from other data ({paper.source}), so they give a scale and no "
                    "ranking."
                )
                if columns != ["inference_ms"]:
                    caption = f"Ours are on the common sample ({_sizes(assessment, columns)}). {caption}"
                if any(isinstance(cell, Cell) and cell.mark for row in rows for cell in row):
                    caption += " Bold is significantly better than each of our other rows of the same basis."
                more = (_REMARKS.get(name), footnote(assessment.rules.basis))
                header = [*(("", label) for label in [*labels, "source"]), *_header(columns)]
                heading = f"{title}, after the {paper.name}'s Table {index}"
                yield Table(
                    f"{key}-table-{index}", heading, " ".join(filter(None, [caption, *more])), header, rows
                )


def _rows(
    assessment: Assessment, printed: list[dict[str, str]], labels: list[str], columns: list[str]
) -> list[list[Cell | str]]:
    names = {row["model"]: _our_names(assessment, row["model"], printed) for row in printed}
    ours = [model for each in names.values() for model in each]
    if "fold" in labels:
        printed = _with_our_folds(assessment, printed)
    rows: list[list[Cell | str]] = []
    best, any_own = _best(assessment, ours, columns), False
    for row in printed:
        parts = [row[label] for label in labels[1:]]
        for model in names[row["model"]]:
            values = _our_values(assessment, model, row, columns)
            if not all(map(math.isnan, values)):
                any_own |= row["model"] != _GUIDANCE and row["model"] not in _AIDS
                cells = [
                    number(value, _decimals(column), BEST if (model, column) in best else "")
                    for column, value in zip(columns, values, strict=True)
                ]
                rows.append([assessment.label(model), *parts, OURS, *cells])
        if columns[0] in row:
            rows.append([row["model"], *parts, PUBLISHED, *(Cell(float(row[c]), row[c]) for c in columns)])
    return rows if any_own else []


def _sizes(assessment: Assessment, columns: list[str]) -> str:
    """The test's common samples at these columns' leads."""
    sizes = assessment.scores.groupby("lead")["n"].max()
    leads = sorted({int(column.split()[1]) for column in columns})
    return "tested: " + ", ".join(f"n={sizes.get(lead, 0)} at {lead} h" for lead in leads)


def _our_names(assessment: Assessment, model: str, printed: list[dict[str, str]]) -> list[str]:
    """The paper's WRF stands beside whatever guidance our correctors were given, under its own name."""
    rules = assessment.rules
    if model == _GUIDANCE:
        return list(
            dict.fromkeys(rules.guidance[row["model"]] for row in printed if row["model"] in rules.guidance)
        )
    return [name for name in _AIDS.get(model, (model,)) if name in rules.models]


def _folds(assessment: Assessment, model: str) -> pd.DataFrame:
    table = assessment.all_scores
    own = (table["model"] == model) & (table["split"] == "test") & table["seed"].isna()
    return table[own & table["fold"].notna()]


def _with_our_folds(assessment: Assessment, printed: list[dict[str, str]]) -> list[dict[str, str]]:
    """Our folds have other storms than the paper's, and need not be ten, so they are rows of their own."""
    model = printed[0]["model"]
    folds = sorted(_folds(assessment, model)["fold"].unique())
    return [{"model": model, "fold": str(fold), "ours": "yes"} for fold in folds] + printed


def _our_values(assessment: Assessment, model: str, row: dict[str, str], columns: list[str]) -> list[float]:
    if columns == ["inference_ms"]:
        models = assessment.subject.models
        return [
            math.nan
            if models is None
            else models.loc[models["model"] == model, "inference_ms"].astype(float).mean()
        ]
    if "fold" not in row:
        table = assessment.pooled
        table = table[(table["model"] == model) & (table["split"] == row.get("split", "test"))]
    else:
        table = _folds(assessment, model)
        if row["fold"].isdigit():
            table = table[(table["fold"] == int(row["fold"])) & ("ours" in row)]
    leads = table["lead"].to_numpy()
    found = (table[score][leads == int(lead)] for score, lead in map(str.split, columns))
    return [float(each.std() if row.get("fold") == "sd" else each.mean()) for each in found]


def _best(assessment: Assessment, models: list[str], columns: list[str]) -> set[tuple[str, str]]:
    """The models and columns to mark, in a contest between these alone."""
    found = set()
    for lead, comparison in assessment.comparisons.items():
        rivals = [model for model in models if model in comparison.compared]
        if len(rivals) > 1 and f"tpe_km {lead}" in columns:
            ranked = ranks(comparison.shared.of(rivals), assessment.rules)
            found |= {(model, f"tpe_km {lead}") for model, rank in ranked.items() if rank == BEST}
    return found


def _header(columns: list[str]) -> list[tuple[str, str]]:
    if columns == ["inference_ms"]:
        return [("", "ms")]
    parts = [(*score.split("_"), f"{lead} h") for score, lead in map(str.split, columns)]
    if len({lead for *_, lead in parts}) == 1:
        return [(_AXES[axis], _SCORES[score]) for axis, score, _ in parts]
    return [(_SCORES.get(score, ""), lead) for _, score, lead in parts]


def _decimals(column: str) -> int:
    return 2 if column.startswith("tpe") else 4 if "r2" in column else 3
