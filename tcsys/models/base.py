"""What every model does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcsys.core.sphere import Floats
from tcsys.models.registry import ModelSpec, Parameters
from tcsys.samples.features import Scaler
from tcsys.samples.samples import Samples
from tcsys.samples.splits import Split

# All that a model has learned: arrays, and text in a library's own format.
State = dict[str, NDArray[Any] | str]


class Epoch(NamedTuple):
    validation_km_per_day: float
    state: State


class Compute(NamedTuple):
    """`threads` of None means the library's default."""

    device: str = "cpu"
    threads: int | None = None


@dataclass
class Model(ABC):
    spec: ModelSpec
    parameters: Parameters

    @abstractmethod
    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch | None]:
        """Train, yielding after each of `parameters["epochs"]`, or once if there is no such setting.

        It may also yield None at any time, to let the trials that share its GPU take a step.
        """

    @abstractmethod
    def predict(self, state: State, samples: Samples) -> Floats:
        """(n, leads, quantities). A corrector gives NaN where its guidance has no position."""


def array(state: State, name: str) -> NDArray[Any]:
    return np.asarray(state[name])


def part(state: State, prefix: str) -> State:
    """The entries that `named` put under `prefix`."""
    return {key.removeprefix(f"{prefix}."): x for key, x in state.items() if key.startswith(f"{prefix}.")}


def named(prefix: str, state: Mapping[str, NDArray[Any] | str]) -> State:
    return {f"{prefix}.{key}": value for key, value in state.items()}


def scaler(state: State, name: str) -> Scaler:
    return Scaler(array(state, f"{name}.mean"), array(state, f"{name}.spread"))


def fit_scaler(name: str, features: Floats) -> State:
    return named(name, Scaler.fit(features)._asdict())
