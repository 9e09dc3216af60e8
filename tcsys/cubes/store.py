"""The folder in which cubes are kept: parts as they are extracted, and the files that models read."""

import hashlib
import io
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcsys.core.storage import checksum, read_scratch_record, replacing, work_key

# The second layout of parts is the one that the stage's version 1 stores.
_LAYOUT = 2
_DIGEST_BYTES = 32
# What a crash or a lost block leaves in a file.
_HOLE = bytes(512)

Values = NDArray[np.float32]


def part_key(*inputs: object) -> str:
    return work_key("cubes", _LAYOUT, *inputs)


def save_part(path: Path, values: Values) -> None:
    """A .npy file, followed by its SHA-256."""
    content = io.BytesIO()
    np.save(content, values)
    with replacing(path) as aside, aside.open("wb") as file:
        file.write(content.getbuffer())
        file.write(hashlib.sha256(content.getbuffer()).digest())


def load_part(path: Path) -> Values:
    return np.asarray(np.load(path, mmap_mode="r"))


def has_part(path: Path) -> bool:
    """Whether the part is there and whole. One that was stored without a digest must have no hole."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return False
    if hashlib.sha256(content[:-_DIGEST_BYTES]).digest() == content[-_DIGEST_BYTES:]:
        return True
    stream = io.BytesIO(content)
    try:
        np.load(stream)
    except (ValueError, EOFError, TokenError):
        return False
    return not stream.read() and _HOLE not in content


def made_cubes(store: Path, index: Path) -> dict[str, Any] | None:
    """The record at `index`, if the file of cubes that it names is whole."""
    made = read_scratch_record(index)
    return made if made and _is_whole(store / made["file"]) else None


def save_cubes(store: Path, shape: tuple[int, ...], fill: Callable[[Values], None]) -> Path:
    """Let `fill` write an array that may be larger than memory, and name its file for its contents."""
    draft = store / f".cubes.{secrets.token_hex(4)}"
    try:
        with replacing(draft) as aside:
            values = np.lib.format.open_memmap(aside, "w+", np.float32, shape)
            # A full disk is then an error here, and not a bus error in the middle of filling.
            with aside.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, aside.stat().st_size)
            fill(values)
            values.flush()
        path = store / _name_by_contents(draft)
        return path if _is_whole(path) else draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _name_by_contents(path: Path) -> str:
    return f"cubes-{checksum(path).removeprefix('sha256:')[:20]}.npy"


def _is_whole(path: Path) -> bool:
    return path.exists() and path.name == _name_by_contents(path)
