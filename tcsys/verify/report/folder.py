"""A report's folder. Its record lists what was written, so that only those files are ever replaced or removed."""

import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from tcsys.core.errors import UserError
from tcsys.core.files import find_files
from tcsys.core.storage import read_record, replacing, write_record

PAGE = "report.html"
_RECORD = ".report.json"
# Holds a new report until all of it is written.
_STAGING = ".report.new"


def holds(folder: Path, digest: str) -> bool:
    """Whether all of a report that was made from inputs with this digest is there."""
    record = read_record(folder / _RECORD) or {}
    return record.get("digest") == digest and all(
        (folder / name).is_file() and (folder / name).stat().st_size == size
        for name, size in record["files"].items()
    )


def refuse_loss(folder: Path, names: Collection[str], inputs: Iterable[str | Path]) -> None:
    """Refuse if a report with these files would replace or remove an input, or a file that no report wrote.

    `inputs` are PATHs, as the readers take them.
    """
    # A report that is being written records its files before it places them, so the record is read second.
    present = [name for name in names if (folder / name).exists() or (folder / name).is_symlink()]
    ours = _written(folder)
    read = _files_of(inputs)
    for name in sorted({*present, *ours}):
        file = folder / name
        if file.resolve() in read:
            raise UserError(
                f"{file} is an input, and the report would replace or remove it; "
                "read a copy of it from elsewhere, or choose another folder"
            )
        if name not in ours:
            raise UserError(
                f"{file} is not from a report, and would be overwritten; move it, or choose another folder"
            )


def write_files(
    folder: Path, contents: Mapping[str, bytes], inputs: Iterable[str | Path], digest: str = ""
) -> None:
    """Replace the folder's report. If this is cut short, the folder never has files of both the old and the new."""
    refuse_loss(folder, contents, inputs)
    old = _written(folder)
    staging = folder / _STAGING
    try:
        for name, content in contents.items():
            with replacing(staging / name) as aside:
                aside.write_bytes(content)
        # If this is cut short, the next run finds no digest, and knows the files of both.
        write_record(folder / _RECORD, {"digest": None, "files": dict.fromkeys([*old, *contents])})
        for name in old:
            (folder / name).unlink(missing_ok=True)
        for name in contents:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(staging / name, folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    sizes = {name: len(content) for name, content in contents.items()}
    write_record(folder / _RECORD, {"digest": digest, "files": sizes})


def _written(folder: Path) -> list[str]:
    """The names in the record. A report writes no link, and nothing outside its folder."""
    names = (read_record(folder / _RECORD) or {}).get("files", ())
    inside = (name for name in names if not Path(name).is_absolute() and ".." not in Path(name).parts)
    return [name for name in inside if not (folder / name).is_symlink()]


def _files_of(inputs: Iterable[str | Path]) -> set[Path]:
    files: set[Path] = set()
    for path in inputs:
        # What is not there cannot be lost, and its reader says so.
        with suppress(UserError):
            files.update(file.resolve() for file in find_files(path))
    return files


_TIDY = "scores all_scores differences breakdowns dropped forecasts models trials cases"
_TABLES = """
    errors own-samples quantiles skill along-track cross-track coverage ensembles wind pressure seeds latitude
    longitude dropped by-turn by-intensity by-region by-month by-season models campaign
"""
_PAPER_TABLES = [
    *(f"correction-table-{number}" for number in range(2, 6)),
    *(f"lfinformer-table-{number}" for number in range(2, 9)),
]
_FIGURES = """
    error-by-lead error-by-season error-by-group tracks-typical tracks-worst tracks-turns forecast-against-observed
    mse-split mse-maps sweep-history
"""
REPORT_FILES = [
    *(PAGE, "scores.md", "scores.parquet", "all_scores.parquet"),
    *(f"{name}.csv" for name in _TIDY.split()),
    *(f"tables/{name}.{kind}" for name in _TABLES.split() + _PAPER_TABLES for kind in ("md", "tex", "csv")),
    *(f"figures/{name}.{kind}" for name in _FIGURES.split() for kind in ("png", "pdf")),
]
