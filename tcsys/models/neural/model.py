"""`NeuralModel`, which makes a `Model` of any network: it prepares the inputs, trains, and forecasts."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from tcsys.core.sphere import Floats
from tcsys.models.base import Compute, Epoch, Model, State, add_prefix, fit_scaler, get_scaler, get_substate
from tcsys.models.classical.baselines import Cliper
from tcsys.models.neural.blend import source_features
from tcsys.models.neural.loop import Trainer, TrainingTensors, evaluate
from tcsys.models.neural.networks import NetworkBuilder, Shape, WithTemporalNorm
from tcsys.models.neural.streams import stream_for_fit
from tcsys.models.neural.tensors import CubeInput, NetworkInput, fit_cube_scaling, to_tensor
from tcsys.models.registry import MODELS
from tcsys.models.targets import TargetTransform, fit_targets
from tcsys.samples.extras import AIDS
from tcsys.samples.features import cliper_features, corrector_features, sequence_features
from tcsys.samples.histories import REQUIRED_STEPS
from tcsys.samples.samples import Samples
from tcsys.samples.splits import Split

# These networks are too small to share out among a whole node's cores.
_MAX_THREADS = 4
# A blend fits CLIPER, and takes its forecast as one more source.
_CLIPER = Cliper(MODELS["cliper"], {})


class PreparedSplit(NamedTuple):
    """A split on its device. `state` is the part of a model's state that does not depend on its network."""

    train: TrainingTensors
    validation: tuple[NetworkInput, ...]
    state: State


# Many trials and seeds are fitted to one split, which stays on the device for as long as its samples are in use.
_PREPARED_SPLITS: WeakKeyDictionary[Samples, dict[object, PreparedSplit]] = WeakKeyDictionary()


class NeuralModel(Model):
    """The network that `spec` names. Its weights are in the state under "network"."""

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch | None]:
        torch.set_num_threads(compute.threads or min(torch.get_num_threads(), _MAX_THREADS))
        prepared = self.prepare(data, compute.device)
        transform = TargetTransform(data.validation.samples, self.spec.corrects, prepared.state)
        build_network = partial(self.build_network, prepared.train.inputs, data.train.samples)
        with stream_for_fit(compute.device) as stream:
            trainer = Trainer(build_network, prepared.train, self.parameters, seed, stream)
            for _ in range(int(self.parameters["epochs"])):
                yield from trainer.epoch()
                with trainer.on_stream():
                    outputs = evaluate(trainer.average, prepared.validation).cpu().numpy()
                    weights = {
                        name: x.cpu().numpy().copy() for name, x in trainer.average.state_dict().items()
                    }
                error = data.validation.error_km_per_day(transform.to_forecast(outputs))
                yield Epoch(error, prepared.state | add_prefix("network", weights))

    def predict(self, state: State, samples: Samples) -> Floats:
        inputs = self._make_inputs(state, samples, "cpu")
        network = self.build_network(inputs, samples)
        weights = get_substate(state, "network")
        network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
        outputs = evaluate(network.eval(), inputs).numpy()
        return TargetTransform(samples, self.spec.corrects, state).to_forecast(outputs)

    def build_network(self, inputs: Sequence[NetworkInput], samples: Samples) -> nn.Module:
        """An untrained network on the CPU, sized for these inputs."""
        sequence, wide, *extras = inputs
        shape = Shape(
            steps=sequence.shape[1],
            features=sequence.shape[2],
            wide=wide.shape[1],
            leads=len(samples.leads),
            outputs=len(samples.quantities),
            extras=tuple(tuple(extra.shape[1:]) for extra in extras),
        )
        build: NetworkBuilder = partial(self.spec.load_class(), **self.spec.architecture)
        if self.spec.temporal_norm:
            return WithTemporalNorm(build, shape, self.parameters)
        return build(shape, self.parameters)

    def prepare(self, data: Split, device: str) -> PreparedSplit:
        """Scale the split and put it on the device, unless an earlier fit has done so."""
        cache = _PREPARED_SPLITS.setdefault(data.train.samples, {})
        key = (device, self.spec.corrects, self.parameters.get("target"))
        if key not in cache:
            targets, state = fit_targets(self, data.train)
            state |= self._fit_input_state(data)
            train = TrainingTensors(
                target=to_tensor(np.nan_to_num(targets), device),
                weight=to_tensor(~np.isnan(targets[..., 1:]), device),
                inputs=self._make_inputs(state, data.train.samples, device),
            )
            validation = self._make_inputs(state, data.validation.samples, device)
            cache[key] = PreparedSplit(train=train, validation=validation, state=state)
        return cache[key]

    def _fit_input_state(self, data: Split) -> State:
        """Learn what `_make_inputs` needs: the scaling of the features and cubes, and a blend's CLIPER."""
        samples = data.train.samples
        state: State = {}
        for name, features in self._features(samples).items():
            state |= fit_scaler(name, features)
        for name, file in samples.cubes.items():
            state |= add_prefix(name, fit_cube_scaling(file, samples.extras[name]))
        if AIDS in samples.extras:
            cliper_fit = next(_CLIPER.fit(data, seed=0, compute=Compute()))
            state |= add_prefix("cliper", cliper_fit.state)
        return state

    def _make_inputs(self, state: State, samples: Samples, device: str) -> tuple[NetworkInput, ...]:
        """The network's arguments: the sequence, the wide features, and then a blend's sources or any cubes."""
        arrays = [get_scaler(state, name)(features) for name, features in self._features(samples).items()]
        if AIDS in samples.extras:
            cliper_forecast = _CLIPER.predict(get_substate(state, "cliper"), samples)
            transform = TargetTransform(samples, corrects=True, state=state)
            arrays.append(source_features(samples, transform, cliper_forecast))
        inputs: list[NetworkInput] = [to_tensor(array, device) for array in arrays]
        for name, file in sorted(samples.cubes.items()):
            inputs.append(CubeInput(file, samples.extras[name], get_substate(state, name), device))
        return tuple(inputs)

    def _features(self, samples: Samples) -> dict[str, Floats]:
        """The unscaled features. A corrector sees the last 24 h of the history, and a forecaster all of it."""
        sequence = sequence_features(samples)
        if self.spec.corrects:
            return {"sequence": sequence[:, -REQUIRED_STEPS:], "wide": corrector_features(samples)}
        return {"sequence": sequence, "wide": cliper_features(samples)}
