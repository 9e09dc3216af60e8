"""Every file of a report: the tidy tables, the displayed tables, the figures and the page."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Unpack

import pandas as pd

from tcsys.core.console import say
from tcsys.tracks.tables import to_csv
from tcsys.verify.assessment import Assessment
from tcsys.verify.inputs import Options, VerificationInput
from tcsys.verify.report.folder import PAGE, write_files
from tcsys.verify.report.page import Chapter, html

# The tidy tables that are written even with no rows, and also as Parquet.
_ALWAYS = ("scores", "all_scores")


class Report(NamedTuple):
    scores: pd.DataFrame
    files: dict[str, bytes]


def write_report(
    forecasts: pd.DataFrame,
    tracks: pd.DataFrame,
    folder: str | Path,
    seasons: str | None = None,
    models: Sequence[str] = (),
    sources: Mapping[str, object] | None = None,
    inputs: Iterable[str | Path] = (),
    **options: Unpack[Options],
) -> pd.DataFrame:
    """Do as `score` does, and write report.html in `folder` with all its tables and figures.

    `sources` says where the inputs came from, for the page's provenance. `inputs` are the paths that were read,
    none of whose files is ever replaced or removed.
    """
    subject = VerificationInput.of(forecasts, tracks, seasons, models, **options)
    choices = {"seasons": seasons, "models": models, **options}
    sizes = {"forecast rows": len(subject.forecasts), "best-track fixes": len(subject.tracks)}
    provenance = {
        **(sources or {}),
        **sizes,
        **{name: value for name, value in choices.items() if value or value == 0},
    }
    assessment = Assessment(replace(subject, provenance=provenance))
    for caution in assessment.cautions:
        say(f"warning: {caution}")
    report = make_report({"": assessment})
    write_files(Path(folder), report.files, inputs)
    return report.scores


def make_report(parts: Mapping[str, Assessment]) -> Report:
    """With several parts, each has a chapter and folders of its own, and the tidy tables gain a `study` column."""
    several = len(parts) > 1
    chapters = [
        Chapter(part, f"{index}-{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')[:40]}/" if several else "")
        for index, (name, part) in enumerate(parts.items(), 1)
    ]
    pieces: dict[str, list[pd.DataFrame]] = {}
    for study, part in parts.items():
        for name, table in _tidy(part).items():
            if table is not None and (len(table) or name in _ALWAYS):
                pieces.setdefault(name, []).append(table.assign(study=study) if several else table)
    tables = {name: pd.concat(each, ignore_index=True) for name, each in pieces.items()}
    files = {f"{name}.csv": to_csv(table).encode() for name, table in tables.items()}
    files |= {f"{name}.parquet": tables[name].to_parquet(index=False) for name in _ALWAYS}
    page = html("Combined report" if several else chapters[0].title, chapters, sorted(files))
    files["scores.md"] = "\n".join(chapter.markdown() for chapter in chapters).encode()
    for chapter in chapters:
        files |= chapter.files()
    return Report(tables["scores"], files | {PAGE: page.encode()})


def _tidy(part: Assessment) -> dict[str, pd.DataFrame | None]:
    subject = part.subject
    records = {"models": subject.models, "trials": subject.trials}
    return {
        "scores": part.scores,
        "all_scores": part.all_scores,
        "differences": part.differences,
        "breakdowns": part.breakdowns,
        "dropped": part.dropped,
        "cases": subject.cases,
        **{
            name: table if table is None else table.assign(basis=table["model"].map(part.rules.basis))
            for name, table in records.items()
        },
    }
