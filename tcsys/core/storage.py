"""Stored state: plain files, written aside and renamed, each record with its format version."""

import errno
import hashlib
import json
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from tcsys.core.errors import UserError

FORMAT = 1
_STALE_TRIES = 5


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` if the block succeeds, so readers never see half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        yield aside
        with aside.open("rb") as written:
            os.fsync(written.fileno())
        aside.replace(path)
    except OSError as error:
        if is_disk_full(error) and error.filename in (None, str(aside), aside):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        aside.unlink(missing_ok=True)


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as aside:
        aside.write_text(text, encoding="utf-8")


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **record}, indent=1, default=str) + "\n")


def read_record(path: Path) -> dict[str, Any] | None:
    """Return the record without its version, or None if there is no such file."""
    try:
        record: dict[str, Any] = json.loads(_read_replaced(path))
        version = record.pop("format")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged ({error}); remove it to redo that step") from None
    if version != FORMAT:
        raise UserError(f"{path} has format {version}, and this tcsys reads format {FORMAT}; upgrade tcsys")
    return record


def read_scratch_record(path: Path) -> dict[str, Any] | None:
    """A record of work that can be done again. A damaged one counts as none."""
    try:
        return read_record(path)
    except UserError:
        return None


def _read_replaced(path: Path) -> bytes:
    """On NFS, a read fails if another node replaces the file meanwhile. Opening it again finds the new one."""
    for _ in range(_STALE_TRIES):
        try:
            return path.read_bytes()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            time.sleep(0.1)
    return path.read_bytes()


def fingerprint(*parts: object) -> str:
    """A short digest of JSON-like values. It names the folder of whatever those values determine."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:10]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def tail(path: Path, size: int = 200_000) -> str:
    """The end of a log, or nothing if there is none."""
    try:
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - size, 0))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""


Stage = Literal["case", "conversion", "cubes", "model", "report"]

# Raise a stage's version when the same inputs would give another result. Its stored work is then redone, so
# the change needs a line in the changelog.
VERSIONS: dict[Stage, int] = {
    "case": 1,
    "conversion": 2,
    "cubes": 1,
    "model": 1,
    "report": 2,
}


def work_key(stage: Stage, *inputs: object) -> str:
    """`inputs` are JSON-like. Version 1 adds nothing to them, so it names the work that format 1 stored."""
    if VERSIONS[stage] == 1:
        return fingerprint(*inputs)
    return fingerprint(stage, VERSIONS[stage], *inputs)
