"""Split by whole storms, since one storm's samples are nearly copies of each other."""

import hashlib
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tcsys.core.errors import UserError
from tcsys.core.storage import replacing
from tcsys.samples.samples import ARRAYS, Labelled, Samples

VALIDATION_SHARE = 0.1


class Split(NamedTuple):
    train: Labelled
    validation: Labelled


def hold_out(data: Labelled, share: float = VALIDATION_SHARE) -> Split:
    """Keep the latest `share` of the storms, and at least one, for validation."""
    samples = data.samples
    storms = pd.unique(samples.storm[np.argsort(samples.init, kind="stable")])
    if len(storms) < 2:
        raise UserError(f"training needs at least 2 storms that can be verified, and there are {len(storms)}")
    count = min(max(round(share * len(storms)), 1), len(storms) - 1)
    held = np.isin(samples.storm, storms[-count:])
    return Split(data.take(~held), data.take(held))


def deal_folds(storms: Iterable[str], count: int, seed: int) -> list[list[str]]:
    """Deal the storms at random into `count` folds of nearly one size."""
    shuffled = np.random.default_rng(seed).permutation(sorted(set(storms)))
    if len(shuffled) < count + 2:
        raise UserError(f"{count} folds need at least {count + 2} storms, and there are {len(shuffled)}")
    return [sorted(map(str, shuffled[number::count])) for number in range(count)]


def digest(data: Split) -> str:
    """The same for the same samples on any machine: their last digits and the bits of NaN do not count."""
    total = hashlib.sha256(" ".join(file.name for file in data.train.samples.cubes.values()).encode())
    for values in _arrays(data).values():
        plain = np.nan_to_num(values, nan=-999).round(3) + 0 if values.dtype.kind == "f" else values
        total.update(plain.tobytes())
    return total.hexdigest()[:16]


def save_split(data: Split, path: Path) -> None:
    cubes = {
        f"cubes.{name}": np.array(os.path.relpath(file, path.parent))
        for name, file in data.train.samples.cubes.items()
    }
    with replacing(path) as aside, aside.open("wb") as file:
        np.savez(file, allow_pickle=False, **_arrays(data), **cubes)


@lru_cache(maxsize=2)
def load_split(path: Path) -> Split:
    """The file's name is its digest, so one name is always one split."""
    with np.load(path) as file:

        def under(prefix: str) -> dict[str, np.ndarray]:
            return {key.removeprefix(prefix): file[key] for key in file if key.startswith(prefix)}

        cubes = {
            name: Path(os.path.normpath(path.parent / str(text))) for name, text in under("cubes.").items()
        }
        parts = []
        for part in Split._fields:
            truth = file[f"{part}.truth"]
            own = {name: file[f"{part}.{name}"] for name in (*ARRAYS, "leads")}
            samples = Samples(
                **own, intensity=truth.shape[-1] > 2, extras=under(f"{part}.extras."), cubes=cubes
            )
            parts.append(Labelled(samples, truth))
        return Split(*parts)


def _arrays(data: Split) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for part, (samples, truth) in data._asdict().items():
        arrays |= {f"{part}.{name}": getattr(samples, name) for name in (*ARRAYS, "leads")}
        arrays |= {f"{part}.extras.{name}": values for name, values in samples.extras.items()}
        arrays[f"{part}.truth"] = truth
    return arrays
