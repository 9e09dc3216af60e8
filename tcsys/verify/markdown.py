"""The score table as a Markdown page: a row a model and a column a lead."""

import re
from collections.abc import Sequence

import pandas as pd


def score_page(scores: pd.DataFrame, title: str, notes: Sequence[str]) -> str:
    models, leads = scores["model"].unique(), sorted(scores["lead"].unique())
    errors = scores.pivot(index="model", columns="lead", values="tpe_km")
    counts = scores.groupby("lead")[["n", "storms"]].max()
    rows = [["model", *(f"{lead} h" for lead in leads)]]
    rows += [
        [_text(model), *("" if pd.isna(km) else f"{km:.1f}" for km in errors.loc[model])] for model in models
    ]
    rows += [
        [f"*{name}*", *map(str, counts[column])] for name, column in (("samples", "n"), ("storms", "storms"))
    ]
    widths = [max(4, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = [
        "| " + " | ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) + " |"
        for row in rows
    ]
    caption = "Mean track position error in km, on the samples that all models share at each lead."
    return "\n".join(
        [f"# {_text(title)}", "", caption, "", *lines, "", *(f"- {_text(note)}" for note in notes), ""]
    )


def _text(text: str) -> str:
    """Keep a user's words from being read as Markdown or HTML."""
    return re.sub(r"([\\`*\[\]<>|&]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))
