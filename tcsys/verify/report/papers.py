"""Our counterparts of the two papers' tables, with the published figures beside them.

Each file in published/ holds one table's figures as printed. A row is named by our name for the model, and perhaps
by a split or a fold. A column is named by its score and lead, such as "tpe_km 24".
"""

import csv
import math
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

import pandas as pd

from tcsys.verify.report.display import Cell, DisplayTable, Heading, number_cell
from tcsys.verify.report.names import display_name
from tcsys.verify.report.presentation import COORDINATE_NAMES, SCORE_NAMES, Presentation
from tcsys.verify.scores import VerificationResult
from tcsys.verify.significance import BEST, rank_models

# The values of the `source` column.
OURS = "ours"
PUBLISHED = "published (other data)"


class _Paper(NamedTuple):
    """`titles` gives the title of each table by its number in the paper."""

    name: str
    source: str
    titles: dict[int, str]


class _Column(NamedTuple):
    """A column of figures. `score` is our name for it. Only the inference time has no lead."""

    score: str
    lead: int | None = None


class _PublishedRow(NamedTuple):
    """`labels` has the row's model, and perhaps its split or fold. `figures` are as printed."""

    labels: dict[str, str]
    figures: list[str]


class _PublishedTable(NamedTuple):
    label_names: list[str]
    columns: list[_Column]
    rows: list[_PublishedRow]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(row.labels["model"] for row in self.rows))

    @property
    def leads(self) -> list[int]:
        return sorted({column.lead for column in self.columns if column.lead is not None})


_PAPERS = {
    "correction": _Paper(
        name="correction paper",
        source="doi:10.3390/atmos15091125, for its own WRF hindcasts of 2018-2022 against CMA's tracks",
        titles={
            2: "Position error of the sequence correctors, in km",
            3: "Position error of the other correctors, in km",
            4: "Error of longitude, in degrees",
            5: "Error of latitude, in degrees",
        },
    ),
    "lfinformer": _Paper(
        name="LFInformer paper",
        source="doi:10.3390/app16010436, for JMA's and IBTrACS's tracks of 1951-2022",
        titles={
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
_WRF_REMARK = "Our row above the published WRF is the guidance that our correctors were given."
_COORDINATE_REMARK = "Training storms are not scored here. The paper prints its MAPE as degrees."
_REMARKS = {
    **{f"correction-{number}": _WRF_REMARK for number in _PAPERS["correction"].titles},
    "lfinformer-4": "The published 48 h figures disagree with that paper's Table 7, which implies over 300 km.",
    "lfinformer-6": _COORDINATE_REMARK,
    "lfinformer-7": _COORDINATE_REMARK,
    "lfinformer-8": "Ours are from batches on the CPU. The machines differ too.",
}
_PUBLISHED_GUIDANCE = "WRF"
# The agencies' official forecasts, as a-decks name them.
_AGENCY_AIDS = {"CMA": ("CMA", "BABJ"), "JMA": ("JMA", "RJTD"), "JTWC": ("JTWC",)}
# The correction paper calls the bias MBE.
_PAPER_SCORE_NAMES = SCORE_NAMES | {"bias": "MBE"}


def paper_tables(shown: Presentation) -> Iterator[DisplayTable]:
    """The tables for which we have a figure of at least one of the models that the paper trained."""
    for key, paper in _PAPERS.items():
        for number, title in paper.titles.items():
            published = _read_published(f"{key}-{number}")
            rows = _rows(shown, published)
            if not rows:
                continue
            our_models = [str(row[0]) if OURS in row else "" for row in rows]
            labels = shown.labels_of(filter(None, our_models))
            for row, model in zip(rows, our_models, strict=True):
                row[0] = Cell(str(row[0]), labels.tagged(model) if model else display_name(str(row[0])))
            sentences = [
                _describe_samples(shown.result, published.leads),
                f"The published figures are from other data ({paper.source}), so they show the size of the "
                "errors, and cannot be ranked against ours.",
                "Only the models of that table are shown.",
                _explain_bold(rows),
                _REMARKS.get(f"{key}-{number}"),
            ]
            yield DisplayTable(
                name=f"{key}-table-{number}",
                title=f"{title}, after the {paper.name}'s Table {number}",
                caption=" ".join(filter(None, sentences)),
                headings=_headings(published),
                rows=rows,
                label_columns=len(published.label_names) + 1,
                note=f"Our rows only. {labels.note}" if labels.note else "",
                row_basis=[shown.rules.basis.get(model, "") for model in our_models],
            )


def _read_published(name: str) -> _PublishedTable:
    text = (files("tcsys.verify.report") / "published" / f"{name}.csv").read_text(encoding="utf-8")
    records = list(csv.DictReader(text.splitlines()))
    label_names = [heading for heading in ("model", "split", "fold") if heading in records[0]]
    figure_names = [heading for heading in records[0] if heading not in label_names]
    columns = []
    for heading in figure_names:
        score, _, lead = heading.partition(" ")
        columns.append(_Column(score=score, lead=int(lead) if lead else None))
    rows = []
    for record in records:
        labels = {heading: record[heading] for heading in label_names}
        rows.append(_PublishedRow(labels=labels, figures=[record[heading] for heading in figure_names]))
    return _PublishedTable(label_names=label_names, columns=columns, rows=rows)


def _rows(shown: Presentation, published: _PublishedTable) -> list[list[Cell | str]]:
    """Each published row, below ours for the same model. None if we have only guidance and agencies' forecasts."""
    result = shown.result
    counterparts = {model: _our_models(result, model, published) for model in published.models}
    best = _best_cells(
        result, [ours for models in counterparts.values() for ours in models], published.columns
    )

    def our_rows(labels: dict[str, str]) -> list[list[Cell | str]]:
        paper_model, *other_labels = labels.values()
        rows: list[list[Cell | str]] = []
        for model in counterparts[paper_model]:
            values = _our_values(result, model, labels, published.columns)
            if all(map(math.isnan, values)):
                continue
            cells = []
            for column, value in zip(published.columns, values, strict=True):
                cells.append(number_cell(value, _decimals(column), BEST if (model, column) in best else ""))
            rows.append([model, *other_labels, OURS, *cells])
        return rows

    rows = []
    if "fold" in published.label_names:
        # Our folds have other storms than the paper's, and need not be ten, so they come first, apart from its.
        model = published.models[0]
        for fold in sorted(_scores_by_fold(result, model)["fold"].unique()):
            rows += our_rows({"model": model, "fold": str(fold)})
    has_trained_model = bool(rows)
    for labels, figures in published.rows:
        is_papers_fold = labels.get("fold", "").isdigit()
        ours = [] if is_papers_fold else our_rows(labels)
        if ours and labels["model"] not in (_PUBLISHED_GUIDANCE, *_AGENCY_AIDS):
            has_trained_model = True
        rows += ours
        rows.append([*labels.values(), PUBLISHED, *(Cell(float(figure), figure) for figure in figures)])
    return rows if has_trained_model else []


def _our_models(result: VerificationResult, model: str, published: _PublishedTable) -> list[str]:
    """Our counterparts of a published model. Those of its WRF are whatever guidance our correctors were given."""
    rules = result.rules
    if model == _PUBLISHED_GUIDANCE:
        aids = [rules.guidance[corrector] for corrector in published.models if corrector in rules.guidance]
        return list(dict.fromkeys(aids))
    return [name for name in _AGENCY_AIDS.get(model, (model,)) if name in rules.models]


def _our_values(
    result: VerificationResult, model: str, labels: dict[str, str], columns: list[_Column]
) -> list[float]:
    """One row of our figures, with NaN for each that we lack. Its `fold` is a number, the mean or "sd"."""
    if columns == [_Column("inference_ms")]:
        return [_inference_ms(result, model)]
    fold = labels.get("fold")
    if fold is None:
        scores = result.pooled_scores
        scores = scores[(scores["model"] == model) & (scores["split"] == labels.get("split", "test"))]
    else:
        scores = _scores_by_fold(result, model)
        if fold.isdigit():
            scores = scores[scores["fold"] == int(fold)]
    leads = scores["lead"].to_numpy()
    values = []
    for column in columns:
        at_lead = scores[column.score][leads == column.lead]
        values.append(float(at_lead.std() if fold == "sd" else at_lead.mean()))
    return values


def _inference_ms(result: VerificationResult, model: str) -> float:
    models = result.inputs.models
    if models is None:
        return math.nan
    return float(models.loc[models["model"] == model, "inference_ms"].astype(float).mean())


def _scores_by_fold(result: VerificationResult, model: str) -> pd.DataFrame:
    """A finished model's test scores in each fold."""
    scores = result.all_scores
    scores = scores[(scores["model"] == model) & (scores["split"] == "test")]
    return scores[scores["seed"].isna() & scores["fold"].notna()]


def _best_cells(
    result: VerificationResult, models: list[str], columns: list[_Column]
) -> set[tuple[str, _Column]]:
    """The models and columns to set in bold. Only these models are ranked."""
    best = set()
    for lead, comparison in result.comparisons.items():
        column = _Column("tpe_km", lead)
        compared = [model for model in models if model in comparison.compared]
        if len(compared) > 1 and column in columns:
            ranks = rank_models(comparison.common_sample.of_models(compared), result.rules)
            best |= {(model, column) for model, rank in ranks.items() if rank == BEST}
    return best


def _describe_samples(result: VerificationResult, leads: list[int]) -> str:
    if not leads:
        return ""
    sizes = result.scores.groupby("lead")["n"].max()
    listed = ", ".join(f"n={sizes.get(lead, 0)} at {lead} h" for lead in leads)
    return f"Ours are on the common sample (in the test, {listed})."


def _explain_bold(rows: list[list[Cell | str]]) -> str:
    if any(isinstance(cell, Cell) and cell.mark for row in rows for cell in row):
        return "Bold is significantly better than each of our other rows of the same basis."
    return ""


def _headings(published: _PublishedTable) -> list[Heading]:
    """A table of one lead is grouped by coordinate, and one of several leads by score."""
    headings = [Heading(name) for name in (*published.label_names, "source")]
    for column in published.columns:
        coordinate, _, score = column.score.partition("_")
        if column.lead is None:
            headings.append(Heading("ms"))
        elif len(published.leads) == 1:
            headings.append(Heading(_PAPER_SCORE_NAMES[score], group=COORDINATE_NAMES[coordinate]))
        else:
            headings.append(Heading(f"{column.lead} h", group=_PAPER_SCORE_NAMES.get(score, "")))
    return headings


def _decimals(column: _Column) -> int:
    if column.score == "tpe_km":
        return 2
    return 4 if column.score.endswith("r2") else 3
