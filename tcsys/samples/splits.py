"""Training and validation sets: making them, naming them by a digest, and storing them for a sweep's nodes.

Samples are always split by whole storms, since one storm's samples are nearly copies of each other.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcsys.core.errors import UserError
from tcsys.core.storage import write_atomically
from tcsys.samples.histories import WIND
from tcsys.samples.samples import Labelled, Samples

VALIDATION_SHARE = 0.1
# One storm to train on, and one to validate.
MIN_STORMS = 2

_DIGEST_LENGTH = 16
_DIGEST_DECIMALS = 3
_DIGEST_MISSING_VALUE = -999

_Arrays = dict[str, NDArray[Any]]


class Split(NamedTuple):
    """A model is fitted to `train`. `validation`, of other storms, chooses its epoch and its settings."""

    train: Labelled
    validation: Labelled

    def joined(self) -> Labelled:
        """Both sets as one."""
        train = _labelled_to_arrays(self.train)
        validation = _labelled_to_arrays(self.validation)
        arrays = {name: np.concatenate([train[name], validation[name]]) for name in train}
        return _labelled_from_arrays(arrays | {"leads": train["leads"]}, self.train.samples.cubes)


def hold_out(data: Labelled, share: float = VALIDATION_SHARE) -> Split:
    """Keep the latest `share` of the storms for validation, with at least one storm on each side."""
    samples = data.samples
    storms_by_time = pd.unique(samples.storm[np.argsort(samples.init, kind="stable")])
    storm_count = len(storms_by_time)
    if storm_count < MIN_STORMS:
        raise UserError(
            f"training needs at least {MIN_STORMS} storms that can be verified, and there are {storm_count}"
        )
    validation_count = np.clip(round(share * storm_count), 1, storm_count - 1)
    is_validation = np.isin(samples.storm, storms_by_time[-validation_count:])
    return Split(train=data.take(~is_validation), validation=data.take(is_validation))


def split_into_folds(storms: Iterable[str], count: int, seed: int) -> list[list[str]]:
    """Divide the storms at random into `count` folds of nearly one size."""
    shuffled = np.random.default_rng(seed).permutation(sorted(set(storms)))
    storms_needed = count + MIN_STORMS
    if len(shuffled) < storms_needed:
        raise UserError(f"{count} folds need at least {storms_needed} storms, and there are {len(shuffled)}")
    return [sorted(shuffled[fold::count].tolist()) for fold in range(count)]


def split_digest(data: Split) -> str:
    """A digest that is the same for the same samples on any machine. Stored sweeps are found by it."""
    cube_names = " ".join(file.name for file in data.train.samples.cubes.values())
    sha256 = hashlib.sha256(cube_names.encode())
    for values in _split_to_arrays(data).values():
        if values.dtype.kind == "f":
            # The last digits, the bits of NaN and the sign of 0 differ between machines. Adding 0 turns -0 into 0.
            values = np.nan_to_num(values, nan=_DIGEST_MISSING_VALUE).round(_DIGEST_DECIMALS) + 0
        sha256.update(values.tobytes())
    return sha256.hexdigest()[:_DIGEST_LENGTH]


def save_split(data: Split, path: Path) -> None:
    """Write a .npz file. It names the files of cubes by relative paths, and does not copy them."""
    arrays = _split_to_arrays(data)
    for name, cube_file in data.train.samples.cubes.items():
        arrays[f"cubes.{name}"] = np.array(os.path.relpath(cube_file, path.parent))
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


@lru_cache(maxsize=2)
def load_split(path: Path) -> Split:
    """Read what `save_split` wrote. It can be cached, since the file is named by the split's digest."""
    with np.load(path) as file:
        arrays = dict(file)
    cubes = {
        name: Path(os.path.normpath(path.parent / str(relative_path)))
        for name, relative_path in _under_prefix(arrays, "cubes.").items()
    }
    return Split(
        train=_labelled_from_arrays(_under_prefix(arrays, "train."), cubes),
        validation=_labelled_from_arrays(_under_prefix(arrays, "validation."), cubes),
    )


def _split_to_arrays(data: Split) -> _Arrays:
    """Every array, by its name in the stored file. The digest depends on their order."""
    arrays: _Arrays = {}
    for part, labelled in data._asdict().items():
        arrays |= {f"{part}.{name}": values for name, values in _labelled_to_arrays(labelled).items()}
    return arrays


def _labelled_to_arrays(labelled: Labelled) -> _Arrays:
    samples = labelled.samples
    arrays = {name: getattr(samples, name) for name in ("storm", "init", "history", "guidance", "leads")}
    arrays |= {f"extras.{name}": values for name, values in samples.extras.items()}
    return arrays | {"truth": labelled.truth}


def _labelled_from_arrays(arrays: _Arrays, cubes: Mapping[str, Path]) -> Labelled:
    truth = arrays["truth"]
    samples = Samples(
        storm=arrays["storm"],
        init=arrays["init"],
        leads=arrays["leads"],
        history=arrays["history"],
        guidance=arrays["guidance"],
        intensity=truth.shape[-1] > WIND,
        extras=_under_prefix(arrays, "extras."),
        cubes=cubes,
    )
    return Labelled(samples, truth)


def _under_prefix(arrays: _Arrays, prefix: str) -> _Arrays:
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}
