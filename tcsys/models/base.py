"""The `Model` interface, and the `State` in which a model keeps what it has learned."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcsys.core.sphere import Floats
from tcsys.models.spec import ModelSpec, Parameters
from tcsys.samples.features import Scaler
from tcsys.samples.samples import Labelled, Samples
from tcsys.samples.splits import Split

# All that a model has learned: arrays, and text in a library's format. The keys are saved with the model, so
# renaming one stops older models from loading. Dots group them, as in "features.mean".
State = dict[str, NDArray[Any] | str]


class Epoch(NamedTuple):
    """What a model has learned after an epoch, and its `Labelled.error_km_per_day` on the validation set."""

    validation_km_per_day: float
    state: State


class Compute(NamedTuple):
    """Where to train: a PyTorch device, and a number of CPU threads, or None for the library's default."""

    device: str = "cpu"
    threads: int | None = None


@dataclass
class Model(ABC):
    """A way to forecast tracks or to correct guidance. Subclass it, and add the class with `tcsys.register`.

    An instance holds only its settings, in `parameters`, and its row of the registry, in `spec`. All that it
    learns goes into a state, a dictionary of NumPy arrays and strings, which `fit` yields and `predict` is given.
    tcsys chooses the epoch, averages the seeds, sizes the radii, falls back to the guidance and saves the state.

    `samples.guidance` is (n, 1 + leads, quantities), with the start first. Most built-in models learn scaled
    displacements and not positions, through `fit_targets` in tcsys/models/targets.py.

    This corrector removes the guidance's mean error in latitude:

        class Unbiased(tcsys.Model):
            def fit(self, data, seed, compute):
                errors = data.train.samples.guidance[:, 1:, 0] - data.train.truth[..., 0]
                state = {"bias": np.nanmean(errors, axis=0)}
                forecast = self.predict(state, data.validation.samples)
                yield data.validation.error_km_per_day(forecast), state

            def predict(self, state, samples):
                forecast = samples.guidance[:, 1:, :2].copy()
                forecast[..., 0] -= state["bias"]
                return forecast
    """

    spec: ModelSpec
    parameters: Parameters

    @abstractmethod
    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch | None]:
        """Train on `data.train`, yielding the validation error and the state after each epoch.

        The error is `data.validation.error_km_per_day(forecast)`. There are `parameters["epochs"]` epochs, or one
        if there is no such setting. A state must not be changed once it is yielded. `seed` is for all that is
        random, and `compute` gives the device and the number of threads. The method may also yield None at any
        time, to let the trials that share its GPU take a step.
        """

    @abstractmethod
    def predict(self, state: State, samples: Samples) -> Floats:
        """Forecast each sample at each of `samples.leads`, giving (n, leads, quantities).

        The quantities are `samples.quantities`: degrees north and east, and with `samples.intensity` also wind in
        knots and pressure in hPa. A corrector gives NaN where its guidance has no position.
        """


def validate(model: Model, state: State, validation: Labelled) -> Epoch:
    """Score a state on the validation set, giving what `Model.fit` yields."""
    forecast = model.predict(state, validation.samples)
    return Epoch(validation.error_km_per_day(forecast), state)


def get_array(state: State, key: str) -> NDArray[Any]:
    return np.asarray(state[key])


def add_prefix(prefix: str, state: Mapping[str, NDArray[Any] | str]) -> State:
    """The same entries with keys "PREFIX.KEY", to be merged into a larger state."""
    return {f"{prefix}.{key}": value for key, value in state.items()}


def get_substate(state: State, prefix: str) -> State:
    """The entries that `add_prefix` put under `prefix`, with the keys that they had before."""
    start = f"{prefix}."
    return {key.removeprefix(start): value for key, value in state.items() if key.startswith(start)}


def fit_scaler(name: str, features: Floats) -> State:
    """Fit a `Scaler`, and give the entries of a state from which `get_scaler` makes it again."""
    return add_prefix(name, Scaler.fit(features)._asdict())


def get_scaler(state: State, name: str) -> Scaler:
    return Scaler(mean=get_array(state, f"{name}.mean"), spread=get_array(state, f"{name}.spread"))
