"""How tcsys stores its work: the keys that name it, atomic writes, and JSON records with a format version."""

import errno
import hashlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from tcsys.core.errors import UserError

# The version of the layout of the JSON records. Each record holds it under the key "format".
FORMAT = 1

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

_FINGERPRINT_LENGTH = 10
_STALE_READ_RETRIES = 5
_STALE_READ_PAUSE_S = 0.1


def work_key(stage: Stage, *inputs: object) -> str:
    """The cache key of a stage's result: a fingerprint of its JSON-like `inputs` and of the stage's version."""
    # Work that was stored before stages had versions is keyed by its inputs alone, and counts as version 1.
    if VERSIONS[stage] == 1:
        return fingerprint(*inputs)
    return fingerprint(stage, VERSIONS[stage], *inputs)


def fingerprint(*parts: object) -> str:
    """A short digest of JSON-like values. It names the folder of whatever those values determine."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:_FINGERPRINT_LENGTH]


def checksum(path: Path) -> str:
    """The digest of a file's content, as "sha256:" and 64 hexadecimal digits."""
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` if the block succeeds, so readers never see half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        yield temporary
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        # The user knows the file by its final name, and a failed write may name no file at all.
        if is_disk_full(error) and error.filename in (None, str(temporary), temporary):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        temporary.unlink(missing_ok=True)


def link_or_copy(source: Path, target: Path) -> None:
    """Make `target` appear whole or not at all. `source` stays, for an attempt that has to resume."""
    with write_atomically(target) as temporary:
        try:
            os.link(source, temporary)
        except OSError:
            shutil.copyfile(source, temporary)


def is_disk_full(error: BaseException) -> bool:
    """Whether the error is from a full disk or an exhausted quota."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file atomically."""
    with write_atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """Write a JSON record atomically, with the format version. A value that JSON lacks is stored as its text."""
    text = json.dumps({"format": FORMAT, **record}, indent=1, default=str)
    write_text(path, text + "\n")


def read_record(path: Path) -> dict[str, Any] | None:
    """Read a JSON record, without its format version. Returns None if there is no such file.

    A record that is damaged, or of another format, is a `UserError`.
    """
    try:
        record: dict[str, Any] = json.loads(_read_with_retries(path))
        version = record.pop("format")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged ({error}); remove it to redo that step") from None
    if version != FORMAT:
        raise UserError(f"{path} has format {version}, and this tcsys reads format {FORMAT}; upgrade tcsys")
    return record


def read_scratch_record(path: Path) -> dict[str, Any] | None:
    """Read the record of work that can be redone. One that is absent, damaged or of another format gives None."""
    try:
        return read_record(path)
    except UserError:
        return None


def _read_with_retries(path: Path) -> bytes:
    """Read a file that another node may replace meanwhile.

    On NFS the read then fails with a stale file handle, and opening the path again finds the new file.
    """
    for _ in range(_STALE_READ_RETRIES):
        try:
            return path.read_bytes()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            time.sleep(_STALE_READ_PAUSE_S)
    return path.read_bytes()


def read_tail(path: Path, size: int = 200_000) -> str:
    """The last `size` bytes of a log as text, or "" if there is no such file."""
    try:
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - size, 0))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
