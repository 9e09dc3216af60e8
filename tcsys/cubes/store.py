"""The folder in which cubes are kept.

`parts/` holds values as they are extracted, a week of fixes or one WRF run to a part. Models read `cubes-DIGEST.npy`,
which is put together from parts, and a record in `made/` says which such file a set of parts gave.
"""

import hashlib
import io
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from tokenize import TokenError
from typing import TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from tcsys.core.storage import checksum, read_scratch_record, work_key, write_atomically

# This is in every part's key. The second format of parts is the one that version 1 of the stage "cubes" stores.
_PART_FORMAT = 2
_DIGEST_BYTES = 32
_NAME_DIGITS = 20
# What a crash or a lost block leaves in a file.
_BLOCK_OF_ZEROS = bytes(512)

CubeValues = NDArray[np.float32]


def part_key(*inputs: object) -> str:
    return work_key("cubes", _PART_FORMAT, *inputs)


def part_path(store: Path, name: str) -> Path:
    return store / "parts" / f"{name}.npy"


def save_part(path: Path, values: CubeValues) -> None:
    """Write a .npy file, followed by its SHA-256."""
    content = io.BytesIO()
    np.save(content, values)
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        file.write(content.getbuffer())
        file.write(hashlib.sha256(content.getbuffer()).digest())


def load_part(path: Path) -> CubeValues:
    return np.asarray(np.load(path, mmap_mode="r"))


def has_part(path: Path) -> bool:
    """Whether the part is there and undamaged."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return False
    if hashlib.sha256(content[:-_DIGEST_BYTES]).digest() == content[-_DIGEST_BYTES:]:
        return True
    return _is_intact_without_digest(content)


def _is_intact_without_digest(content: bytes) -> bool:
    """Whether a part as the first release stored it is exactly one array, with no block of zeros."""
    stream = io.BytesIO(content)
    try:
        np.load(stream)
    except ValueError, EOFError, TokenError:
        return False
    return not stream.read() and _BLOCK_OF_ZEROS not in content


class CubesRecord(TypedDict):
    """`file` is the name of a file of cubes in the store."""

    file: str


def cubes_record_path(store: Path, key: str) -> Path:
    return store / "made" / f"{key}.json"


def read_cubes_record(store: Path, record_path: Path) -> CubesRecord | None:
    """The record, if it is there and the file of cubes that it names is undamaged."""
    record = read_scratch_record(record_path)
    if record and _is_intact(store / record["file"]):
        return cast(CubesRecord, record)
    return None


def save_cubes(store: Path, shape: tuple[int, ...], fill: Callable[[CubeValues], None]) -> Path:
    """Let `fill` write an array that may be larger than memory, and name its file for its contents."""
    draft = store / f".cubes.{secrets.token_hex(4)}"
    try:
        with write_atomically(draft) as temporary:
            values = np.lib.format.open_memmap(temporary, "w+", np.float32, shape)
            # A full disk is then an error here, and not a bus error in the middle of filling.
            with temporary.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, temporary.stat().st_size)
            fill(values)
            values.flush()
        path = store / _name_by_contents(draft)
        if not _is_intact(path):
            draft.replace(path)
        return path
    finally:
        draft.unlink(missing_ok=True)


def _name_by_contents(path: Path) -> str:
    digest = checksum(path).removeprefix("sha256:")
    return f"cubes-{digest[:_NAME_DIGITS]}.npy"


def _is_intact(path: Path) -> bool:
    return path.exists() and path.name == _name_by_contents(path)
