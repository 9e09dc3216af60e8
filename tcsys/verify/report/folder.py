"""A report's folder. Its record lists what was written, so that only those files are ever replaced or removed."""

import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

from tcsys.core.errors import UserError
from tcsys.core.files import find_files
from tcsys.core.storage import read_record, write_atomically, write_record

PAGE = "report.html"
_RECORD = ".report.json"
# Holds a new report until all of it is written.
_STAGING = ".report.new"

_TIDY_TABLES = [
    *("scores", "all_scores", "differences", "breakdowns", "dropped", "errors"),
    *("forecasts", "models", "trials", "cases", "importance"),
]
_DISPLAY_TABLES = [
    *("errors", "own-samples", "quantiles", "skill", "along-track", "cross-track", "coverage", "ensembles"),
    *("wind", "pressure", "seeds", "latitude", "longitude", "dropped", "models", "campaign"),
    *("wrf-configuration", "settings", "trials", "importance"),
    *("by-turn", "by-intensity", "by-region", "by-month", "by-season"),
    *(f"correction-table-{number}" for number in range(2, 6)),
    *(f"lfinformer-table-{number}" for number in range(2, 9)),
]
_FIGURES = [
    *("error-by-lead", "error-by-season", "error-by-group", "tracks-typical", "tracks-worst", "tracks-turns"),
    *("forecast-against-observed", "mse-split", "mse-maps", "sweep-history", "learning-curves", "ranking"),
]
# Every file that the report on one study may have. A study checks these before it starts any work.
REPORT_FILES = [
    *(PAGE, "scores.md", "scores.parquet", "all_scores.parquet"),
    *(f"{name}.csv" for name in _TIDY_TABLES),
    *(f"tables/{name}.{suffix}" for name, suffix in product(_DISPLAY_TABLES, ("md", "tex", "csv"))),
    *(f"figures/{name}.{suffix}" for name, suffix in product(_FIGURES, ("png", "pdf"))),
]


class _ReportRecord(NamedTuple):
    """The digest of a report's inputs, and each file's size. Both are None while the files are being replaced."""

    digest: str | None
    files: Mapping[str, int | None]


def is_up_to_date(folder: Path, digest: str) -> bool:
    """Whether the folder holds the whole of a report that was made from inputs with this digest."""
    record = _read_report_record(folder)
    if record.digest != digest:
        return False
    return all(_has_size(folder / name, size) for name, size in record.files.items())


def refuse_overwriting(folder: Path, names: Collection[str], inputs: Iterable[str | Path]) -> None:
    """Refuse if a report with these files would replace or remove an input, or a file that no report wrote.

    `inputs` are PATHs, as the readers take them.
    """
    # A report that is being written records its files before it places them, so the record is read second.
    present = [name for name in names if (folder / name).exists() or (folder / name).is_symlink()]
    recorded = _recorded_files(folder)
    input_files = _input_files(inputs)
    for name in sorted({*present, *recorded}):
        file = folder / name
        if file.resolve() in input_files:
            raise UserError(
                f"{file} is an input, and the report would replace or remove it; "
                "read a copy of it from elsewhere, or choose another folder"
            )
        if name not in recorded:
            raise UserError(
                f"{file} is not from a report, and would be overwritten; move it, or choose another folder"
            )


def write_files(
    folder: Path, contents: Mapping[str, bytes], inputs: Iterable[str | Path], digest: str = ""
) -> None:
    """Replace the folder's report. If this is cut short, the folder never has files of both the old and the new."""
    refuse_overwriting(folder, contents, inputs)
    old_files = _recorded_files(folder)
    staging = folder / _STAGING
    try:
        for name, content in contents.items():
            with write_atomically(staging / name) as temporary:
                temporary.write_bytes(content)
        # If what follows is cut short, the next run finds no digest, and knows the files of both reports.
        unfinished = _ReportRecord(digest=None, files=dict.fromkeys([*old_files, *contents]))
        write_record(folder / _RECORD, unfinished._asdict())
        for name in old_files:
            (folder / name).unlink(missing_ok=True)
        for name in contents:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(staging / name, folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    finished = _ReportRecord(digest=digest, files={name: len(content) for name, content in contents.items()})
    write_record(folder / _RECORD, finished._asdict())


def _read_report_record(folder: Path) -> _ReportRecord:
    stored = read_record(folder / _RECORD) or {}
    return _ReportRecord(digest=stored.get("digest"), files=stored.get("files", {}))


def _has_size(file: Path, size: int | None) -> bool:
    return file.is_file() and file.stat().st_size == size


def _recorded_files(folder: Path) -> list[str]:
    """The names in the record, less any that a report cannot have written: links, and paths outside the folder."""
    names = []
    for name in _read_report_record(folder).files:
        is_outside = Path(name).is_absolute() or ".." in Path(name).parts
        if not is_outside and not (folder / name).is_symlink():
            names.append(name)
    return names


def _input_files(inputs: Iterable[str | Path]) -> set[Path]:
    files: set[Path] = set()
    for path in inputs:
        # An input that does not exist cannot be overwritten, and its reader will report it.
        with suppress(UserError):
            files.update(file.resolve() for file in find_files(path))
    return files
