"""Make every file of a report, in memory."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from tcsys.tracks.tables import to_csv
from tcsys.verify.report.folder import PAGE
from tcsys.verify.report.page import TablesAndFigures, render_page
from tcsys.verify.report.presentation import Presentation
from tcsys.verify.scores import VerificationResult

# These tidy tables are written even with no rows, and also as Parquet.
_MAIN_TABLES = ("scores", "all_scores")
_MAX_FOLDER_NAME = 40


class Report(NamedTuple):
    """The score table, and the contents of each file by its path within the report's folder."""

    scores: pd.DataFrame
    files: dict[str, bytes]


def make_report(results: Mapping[str, VerificationResult]) -> Report:
    """The report on one or more results, by the name of their study.

    With several, each has its part of the page and its subfolders, and the tidy tables gain a `study` column.
    """
    several = len(results) > 1
    parts = []
    style_numbers: dict[str, int] = {}
    for number, (study, result) in enumerate(results.items(), 1):
        shown = Presentation(result, style_numbers)
        style_numbers = shown.style_numbers | style_numbers
        parts.append(TablesAndFigures(shown, _subfolder(number, study) if several else ""))

    tables = _joined_tidy_tables(results)
    files = {f"{name}.csv": to_csv(table).encode() for name, table in tables.items()}
    files |= {f"{name}.parquet": tables[name].to_parquet(index=False) for name in _MAIN_TABLES}
    page = render_page("Combined report" if several else parts[0].title, parts, downloads=sorted(files))
    files["scores.md"] = "\n".join(part.markdown_summary() for part in parts).encode()
    for part in parts:
        files |= part.files()
    files[PAGE] = page.encode()
    return Report(scores=tables["scores"], files=files)


def _subfolder(number: int, study: str) -> str:
    safe_name = re.sub(r"[^A-Za-z0-9]+", "-", study).strip("-")
    return f"{number}-{safe_name[:_MAX_FOLDER_NAME]}/"


def _joined_tidy_tables(results: Mapping[str, VerificationResult]) -> dict[str, pd.DataFrame]:
    pieces = defaultdict(list)
    for study, result in results.items():
        for name, table in _tidy_tables(result).items():
            if table is not None and (len(table) or name in _MAIN_TABLES):
                pieces[name].append(table.assign(study=study) if len(results) > 1 else table)
    return {name: pd.concat(tables, ignore_index=True) for name, tables in pieces.items()}


def _tidy_tables(result: VerificationResult) -> dict[str, pd.DataFrame | None]:
    def with_basis(table: pd.DataFrame | None) -> pd.DataFrame | None:
        return None if table is None else table.assign(basis=table["model"].map(result.rules.basis))

    return {
        "scores": result.scores,
        "all_scores": result.all_scores,
        "differences": result.differences,
        "breakdowns": result.breakdowns,
        "dropped": result.dropped,
        "errors": result.errors,
        "cases": result.inputs.cases,
        "models": with_basis(result.inputs.models),
        "trials": with_basis(result.inputs.trials),
        "importance": with_basis(result.importance),
    }
