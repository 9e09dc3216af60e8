"""What every model does, and the frame in which the learned ones work."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcsys.models.registry import ModelSpec, Parameters
from tcsys.samples.features import velocity_km_h
from tcsys.samples.samples import LAT, LON, Labelled, Samples
from tcsys.samples.splits import Split
from tcsys.tracks.sphere import Floats, displace, offset_km

# All that a model has learned: arrays, and text in a library's own format.
State = dict[str, NDArray[Any] | str]


class Compute(NamedTuple):
    """`threads` of None means the library's default."""

    device: str = "cpu"
    threads: int | None = None


@dataclass
class Model(ABC):
    spec: ModelSpec
    parameters: Parameters

    @abstractmethod
    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[tuple[float, State]]:
        """Train, yielding the validation error in km a day and the state after each epoch.

        A model that starts from its guidance or from persistence yields that untrained state first.
        """

    @abstractmethod
    def predict(self, state: State, samples: Samples) -> Floats:
        """(n, leads, 2) latitude and longitude. A corrector gives NaN where its guidance has no position."""


def array(state: State, name: str) -> NDArray[Any]:
    return np.asarray(state[name])


class Frame:
    """Turns positions into residual velocities, in km/h east and north, and back.

    A corrector's residual is measured from its guidance, and a forecaster's from the last 6 h's motion carried
    on, so a model that outputs 0 is already sound. Dividing by the lead makes the leads alike in size.
    """

    def __init__(self, samples: Samples, corrects: bool) -> None:
        self._hours = samples.leads[:, None]
        aid = samples.guidance[:, 1:]
        self._origin = (aid[..., LAT], aid[..., LON]) if corrects else samples.now
        self._base_km_h = 0.0 if corrects else velocity_km_h(samples)[:, -1:]

    def residual(self, positions: Floats) -> Floats:
        offset = np.stack(offset_km(*self._origin, positions[..., 0], positions[..., 1]), axis=-1)
        return np.asarray(offset / self._hours - self._base_km_h)

    def positions(self, residual: Floats) -> Floats:
        offset = (residual + self._base_km_h) * self._hours
        return np.stack(displace(*self._origin, offset[..., 0], offset[..., 1]), axis=-1)


def scaled_targets(train: Labelled, corrects: bool) -> tuple[Floats, float]:
    """The training residuals over their typical size, and that size in km/h."""
    residual = Frame(train.samples, corrects).residual(train.truth)
    scale = max(float(np.nanmean(np.abs(residual))), 1e-6)
    return residual / scale, scale
