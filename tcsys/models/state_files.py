"""A `State` on disk: a JSON record, with safetensors and text files beside it. Loading it runs no code."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from tcsys.core.errors import UserError
from tcsys.core.storage import checksum, read_record, write_atomically, write_record, write_text
from tcsys.models.base import State

_WEIGHTS_FILE = "weights.safetensors"


def save_state(path: Path, record: Mapping[str, Any], state: State) -> None:
    """Write `record` at `path`, and `state` in files beside it. All are complete before any old file is replaced.

    The record gains "files", the checksum of each of the others, so a mix of two saves cannot be loaded.
    """
    arrays = {key: np.asarray(value, order="C") for key, value in state.items() if not isinstance(value, str)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as staging_name:
        staging = Path(staging_name)
        with write_atomically(staging / _WEIGHTS_FILE) as file:
            file.write_bytes(safetensors.numpy.save(arrays))
        for name, text in _text_files(state).items():
            write_text(staging / name, text)
        checksums = {name: checksum(staging / name) for name in state_file_names(state)}
        write_record(staging / path.name, {**record, "files": checksums})
        # The record goes first, since it is what shows that the others are tcsys's to replace.
        for name in (path.name, *checksums):
            (staging / name).replace(path.with_name(name))


def load_state(path: Path) -> tuple[dict[str, Any], State]:
    """Read the record and the state that `save_state` was given. Refuses a missing or damaged file."""
    record = read_record(path)
    if record is None:
        raise UserError(f"{path.parent} is not a trained model: it has no {path.name}")
    if damaged := _damaged_files(path, record):
        raise UserError(
            f"{damaged[0]} is missing or is not the file that was saved; train the model, or run its study, again"
        )
    state: State = {}
    for file in listed_files(path, record):
        if file.name == _WEIGHTS_FILE:
            state.update(safetensors.numpy.load_file(file))
        else:
            state[file.stem] = file.read_text("utf-8")
    del record["files"]
    return record, state


def read_intact_record(path: Path) -> dict[str, Any] | None:
    """Read the record, or give None if it or a file that it lists is missing or damaged."""
    # Damage means that the work is done again. A record of a newer format is still refused, by `read_record`.
    try:
        json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    record = read_record(path)
    if not record or _damaged_files(path, record):
        return None
    return record


def state_file_names(state: State) -> list[str]:
    """The names of the files that `save_state` writes beside the record."""
    return [_WEIGHTS_FILE, *_text_files(state)]


def listed_files(path: Path, record: Mapping[str, Any]) -> dict[Path, str]:
    """The files beside the record at `path` that belong to it, and their checksums."""
    checksums = record.get("files", {})
    # Any folder in a name is dropped, so that a record cannot point outside the model's folder.
    return {path.with_name(Path(name).name): saved_checksum for name, saved_checksum in checksums.items()}


def _damaged_files(path: Path, record: Mapping[str, Any]) -> list[Path]:
    return [
        file
        for file, saved_checksum in listed_files(path, record).items()
        if not file.is_file() or checksum(file) != saved_checksum
    ]


def _text_files(state: State) -> dict[str, str]:
    """The state's strings, by the name of the file that holds each."""
    return {f"{key}.txt": value for key, value in state.items() if isinstance(value, str)}
