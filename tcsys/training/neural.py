"""A network as a model: features in, the training loop, positions out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tcsys.models.base import Compute, Frame, Model, State, array, scaled_targets
from tcsys.models.networks import NETWORKS, Shape
from tcsys.models.registry import ModelSpec
from tcsys.samples import features
from tcsys.samples.samples import REQUIRED_STEPS, Samples
from tcsys.samples.scaling import Scaler
from tcsys.samples.splits import Split
from tcsys.tracks.sphere import Floats
from tcsys.training.loop import Examples, Trainer, evaluate, train_epoch

_INPUTS = ("sequence", "wide")
# These networks are too small to share out among a whole node's cores.
_MAX_THREADS = 4


class Prepared(NamedTuple):
    """A split as tensors. `scaling` is the part of a model's state that the training set alone decides."""

    train: Examples
    validation: tuple[Tensor, ...]
    scaling: State
    shape: Shape


def prepare(spec: ModelSpec, data: Split, device: str) -> Prepared:
    raw = _features(spec, data.train.samples)
    targets, scale = scaled_targets(data.train, spec.corrects)
    scaling: State = {"scale": np.array([scale])}
    for name, values in zip(_INPUTS, raw, strict=True):
        scaling[f"{name}.mean"], scaling[f"{name}.spread"] = Scaler.fit(values)
    target, weight = (_tensor(x, device) for x in (np.nan_to_num(targets), ~np.isnan(targets[..., 0])))
    inputs = _scaled(raw, scaling, device)
    held = _scaled(_features(spec, data.validation.samples), scaling, device)
    return Prepared(Examples(inputs, target, weight), held, scaling, _shape(inputs, data.train.samples))


class Neural(Model):
    """The mean of `networks` networks that differ in their seeds."""

    _prepared: tuple[Split, Compute, Prepared] | None = None

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[tuple[float, State]]:
        torch.set_num_threads(compute.threads or min(torch.get_num_threads(), _MAX_THREADS))
        # A sweep fits model after model to one split, which then stays on the device.
        if not (self._prepared and self._prepared[0] is data and self._prepared[1] == compute):
            self._prepared = data, compute, prepare(self.spec, data, compute.device)
        prepared, frame = self._prepared[2], Frame(data.validation.samples, self.spec.corrects)
        torch.manual_seed(seed)
        trainers = [
            Trainer(network, prepared.train, self.parameters, seed * 1000 + number)
            for number, network in enumerate(self._networks(prepared.shape))
        ]
        for epoch in range(int(self.parameters["epochs"]) + 1):
            if epoch:
                train_epoch(trainers)
            outputs, state = [], dict(prepared.scaling)
            for number, trainer in enumerate(trainers):
                with trainer.on_stream():
                    outputs.append(evaluate(trainer.average, prepared.validation).cpu().numpy())
                    weights = trainer.average.state_dict(prefix=f"{number}.")
                    state |= {name: weight.cpu().numpy().copy() for name, weight in weights.items()}
            residual = np.mean(outputs, axis=0) * array(state, "scale")
            yield data.validation.error_km_per_day(frame.positions(residual)), state

    def predict(self, state: State, samples: Samples) -> Floats:
        inputs, outputs = _scaled(_features(self.spec, samples), state, "cpu"), []
        for number, network in enumerate(self._networks(_shape(inputs, samples))):
            network.load_state_dict(
                {name: torch.tensor(state[f"{number}.{name}"]) for name in network.state_dict()}
            )
            outputs.append(evaluate(network.eval(), inputs).numpy())
        return Frame(samples, self.spec.corrects).positions(np.mean(outputs, axis=0) * array(state, "scale"))

    def _networks(self, shape: Shape) -> list[nn.Module]:
        return [
            NETWORKS[self.spec.name](shape, self.parameters) for _ in range(int(self.parameters["networks"]))
        ]


def _features(spec: ModelSpec, samples: Samples) -> tuple[Floats, Floats]:
    if spec.corrects:
        return features.sequence(samples)[:, -REQUIRED_STEPS:], features.corrector_features(samples)
    return features.sequence(samples), features.climate_and_persistence(samples)


def _scaled(raw: tuple[Floats, ...], state: State, device: str) -> tuple[Tensor, ...]:
    scalers = (Scaler(array(state, f"{name}.mean"), array(state, f"{name}.spread")) for name in _INPUTS)
    return tuple(_tensor(scaler(values), device) for scaler, values in zip(scalers, raw, strict=True))


def _tensor(values: np.ndarray, device: str) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float32, device=device).contiguous()


def _shape(inputs: tuple[Tensor, ...], samples: Samples) -> Shape:
    return Shape(inputs[0].shape[1], inputs[0].shape[2], inputs[1].shape[1], len(samples.leads))
