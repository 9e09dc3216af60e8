"""The report on a verification: tidy tables, tables for reading, figures, and a page that shows them all."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Unpack

import pandas as pd

from tcsys.verify.inputs import ScoreOptions, describe_truth, prepare_input
from tcsys.verify.report.folder import write_files
from tcsys.verify.scores import VerificationResult


def write_report(
    forecasts: pd.DataFrame,
    tracks: pd.DataFrame,
    folder: str | Path,
    seasons: str | None = None,
    models: Sequence[str] = (),
    sources: Mapping[str, object] | None = None,
    inputs: Iterable[str | Path] = (),
    **options: Unpack[ScoreOptions],
) -> pd.DataFrame:
    """Return the table that `score` does, and write report.html in `folder` with all its tables and figures.

    `sources` says where the inputs came from, for the page's provenance, and its "tracks" and "agency" name the
    truth. `inputs` are the paths that were read,
    none of whose files is ever replaced or removed.
    """
    # Matplotlib is slow to import, and every use of a module in this package runs this file.
    from tcsys.verify.report.contents import make_report

    verification_input, rules = prepare_input(forecasts, tracks, seasons, models, **options)
    choices = {"seasons": seasons, "models": models, **options}
    provenance = {
        **(sources or {}),
        "forecast rows": len(verification_input.forecasts),
        "best-track fixes": len(verification_input.tracks),
        **{name: value for name, value in choices.items() if value or (name == "history" and value == 0)},
    }
    result = VerificationResult(
        verification_input._replace(provenance=provenance, truth=_truth(sources or {})), rules
    )
    result.print_warnings()
    report = make_report({"": result})
    write_files(Path(folder), report.files, inputs)
    return report.scores


def _truth(sources: Mapping[str, object]) -> str:
    tracks = sources.get("tracks", "")
    paths = [str(path) for path in tracks] if isinstance(tracks, list | tuple) else [str(tracks)]
    return describe_truth(paths, str(sources.get("agency") or ""))
