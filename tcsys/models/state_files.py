"""What a model has learned, on disk: a JSON record, safetensors and text. Loading it runs no code."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from tcsys.core.errors import UserError
from tcsys.core.storage import checksum, read_record, replacing, write_record, write_text
from tcsys.models.base import State

_ARRAYS = "weights.safetensors"


def file_names(state: State) -> list[str]:
    """The files that `save_state` writes beside the record."""
    return [_ARRAYS, *_texts(state)]


def save_state(path: Path, record: Mapping[str, Any], state: State) -> None:
    """All is written aside before anything is replaced.

    The record holds the checksums of the files beside it, so a mix of two saves cannot be loaded.
    """
    arrays = {name: np.asarray(x, order="C") for name, x in state.items() if not isinstance(x, str)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as aside:
        with replacing(Path(aside, _ARRAYS)) as file:
            file.write_bytes(safetensors.numpy.save(arrays))
        for name, text in _texts(state).items():
            write_text(Path(aside, name), text)
        files = {name: checksum(Path(aside, name)) for name in file_names(state)}
        write_record(Path(aside, path.name), {**record, "files": files})
        # The record goes first, since it is what shows that the others are tcsys's to replace.
        for name in (path.name, *files):
            Path(aside, name).replace(path.with_name(name))


def load_state(path: Path) -> tuple[dict[str, Any], State]:
    record = read_record(path)
    if record is None:
        raise UserError(f"{path.parent} is not a trained model: it has no {path.name}")
    if damaged := _damaged_files(path, record):
        raise UserError(
            f"{damaged[0]} is missing or is not the file that was saved; train the model, or run its study, again"
        )
    state: State = {}
    for file in listed_files(path, record):
        state |= (
            safetensors.numpy.load_file(file)
            if file.name == _ARRAYS
            else {file.stem: file.read_text("utf-8")}
        )
    del record["files"]
    return record, state


def listed_files(path: Path, record: Mapping[str, Any]) -> dict[Path, str]:
    """The files beside the record at `path` that belong to it, and their checksums."""
    return {path.with_name(Path(name).name): saved for name, saved in record.get("files", {}).items()}


def whole_record(path: Path) -> dict[str, Any] | None:
    """The record, or None if it or a file that it lists is missing or damaged."""
    try:
        json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    record = read_record(path)
    return record if record and not _damaged_files(path, record) else None


def _damaged_files(path: Path, record: Mapping[str, Any]) -> list[Path]:
    files = listed_files(path, record)
    return [file for file, saved in files.items() if not file.is_file() or checksum(file) != saved]


def _texts(state: State) -> dict[str, str]:
    return {f"{name}.txt": text for name, text in state.items() if isinstance(text, str)}
