"""A network as a model: features in, the training loop, forecasts out."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from tcsys.core.sphere import Floats
from tcsys.models.base import Compute, Epoch, Model, State, fit_scaler, named, part, scaler
from tcsys.models.classical.baselines import Cliper
from tcsys.models.neural import blend
from tcsys.models.neural.loop import Examples, Trainer, evaluate
from tcsys.models.neural.networks import Shape
from tcsys.models.neural.tensors import CubeInput, Input, fit_cubes, tensor
from tcsys.models.neural.variants import NETWORKS
from tcsys.models.registry import MODELS
from tcsys.models.targets import TargetTransform, fit_frame
from tcsys.samples import features
from tcsys.samples.extras import AIDS
from tcsys.samples.samples import REQUIRED_STEPS, Samples
from tcsys.samples.splits import Split

# These networks are too small to share out among a whole node's cores.
_MAX_THREADS = 4
_TRACK_ONLY = Cliper(MODELS["cliper"], {})


class Prepared(NamedTuple):
    """A split as tensors. `state` is the part of a model's state that does not depend on its network."""

    train: Examples
    validation: tuple[Input, ...]
    state: State


# Many trials and seeds are fitted to one split, which stays on the device for as long as its samples are in use.
_PREPARED: WeakKeyDictionary[Samples, dict[object, Prepared]] = WeakKeyDictionary()


class Neural(Model):
    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch | None]:
        torch.set_num_threads(compute.threads or min(torch.get_num_threads(), _MAX_THREADS))
        prepared = self.prepare(data, compute.device)
        frame = TargetTransform(data.validation.samples, self.spec.corrects, prepared.state)
        torch.manual_seed(seed)
        trainer = Trainer(
            self.network(prepared.train.inputs, data.train.samples), prepared.train, self.parameters, seed
        )
        for _ in range(int(self.parameters["epochs"])):
            yield from trainer.epoch()
            with trainer.on_stream():
                outputs = evaluate(trainer.average, prepared.validation).cpu().numpy()
                weights = {name: x.cpu().numpy().copy() for name, x in trainer.average.state_dict().items()}
            error = data.validation.error_km_per_day(frame.forecast(outputs))
            yield Epoch(error, prepared.state | named("network", weights))

    def predict(self, state: State, samples: Samples) -> Floats:
        inputs = self._inputs(state, samples, "cpu")
        network = self.network(inputs, samples)
        network.load_state_dict({name: torch.tensor(x) for name, x in part(state, "network").items()})
        return TargetTransform(samples, self.spec.corrects, state).forecast(
            evaluate(network.eval(), inputs).numpy()
        )

    def network(self, inputs: tuple[Input, ...], samples: Samples) -> nn.Module:
        sequence, wide, *extras = (tuple(x.shape[1:]) for x in inputs)
        shape = Shape(
            sequence[0], sequence[1], wide[0], len(samples.leads), len(samples.quantities), tuple(extras)
        )
        network: nn.Module = (self.spec.own or NETWORKS[self.spec.name])(shape, self.parameters)
        return network

    def prepare(self, data: Split, device: str) -> Prepared:
        samples, key = data.train.samples, (device, self.spec.corrects, self.parameters.get("target"))
        if key not in (known := _PREPARED.setdefault(samples, {})):
            targets, state = fit_frame(self, data.train)
            for name, values in self._features(samples).items():
                state |= fit_scaler(name, values)
            for name, file in samples.cubes.items():
                state |= named(name, fit_cubes(file, samples.extras[name]))
            if AIDS in samples.extras:
                state |= named("cliper", next(_TRACK_ONLY.fit(data, 0, Compute())).state)
            target, weight = (
                tensor(x, device) for x in (np.nan_to_num(targets), ~np.isnan(targets[..., 1:]))
            )
            train, held = (self._inputs(state, each.samples, device) for each in data)
            known[key] = Prepared(Examples(train, target, weight), held, state)
        return known[key]

    def _features(self, samples: Samples) -> dict[str, Floats]:
        if self.spec.corrects:
            sequence = features.sequence(samples)[:, -REQUIRED_STEPS:]
            return {"sequence": sequence, "wide": features.corrector_features(samples)}
        return {"sequence": features.sequence(samples), "wide": features.climate_and_persistence(samples)}

    def _inputs(self, state: State, samples: Samples, device: str) -> tuple[Input, ...]:
        plain = [scaler(state, name)(values) for name, values in self._features(samples).items()]
        if AIDS in samples.extras:
            track_only = _TRACK_ONLY.predict(part(state, "cliper"), samples)
            plain.append(blend.candidates(samples, TargetTransform(samples, True, state), track_only))
        cubes = sorted(samples.cubes.items())
        return (
            *(tensor(values, device) for values in plain),
            *(CubeInput(file, samples.extras[name], part(state, name), device) for name, file in cubes),
        )
