"""The training loop of every network. It needs only PyTorch.

The data, the batch order and the learning-rate schedule all live on the device, so a step takes no input from
the host. On a GPU that step is captured once as a CUDA graph, and replayed on its trial's stream.
Cubes too large for the GPU are the exception: they are read for each batch, and the step is eager.

This is why there is no DataLoader, scheduler or AveragedModel here. benchmarks/gpu_trials.py measures the gain
over a loop that uses them.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from tcsys.models.neural.streams import RandomStream, TrialStream
from tcsys.models.neural.tensors import CubeInput, NetworkInput
from tcsys.models.spec import Parameters

_STEPS_BEFORE_CAPTURE = 2
_MIN_STEPS_PER_EPOCH = 10
_MAX_GRADIENT_NORM = 1.0
# Models are chosen by their tracks, so intensity must not dominate the loss.
_INTENSITY_WEIGHT = 0.25
# Added to a squared distance, to keep the gradient of its root finite at 0.
_DISTANCE_EPSILON = 1e-4
_EVALUATION_BATCH = 4096
_EVALUATION_BATCH_WITH_CUBES = 256


class TrainingTensors(NamedTuple):
    """A training set on its device.

    inputs: the network's arguments, each (n, ...).
    target: (n, leads, outputs), the outputs that would be right.
    weight: (n, leads, outputs - 1), 1 where the target is known and else 0. East and north share the first column.
    """

    inputs: tuple[NetworkInput, ...]
    target: Tensor
    weight: Tensor


def distance_loss(output: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """The mean distance, which is what the tables score, plus a share of any absolute error in intensity."""
    error = output - target
    position_weight = weight[..., 0]
    distance = (error[..., :2].square().sum(-1) + _DISTANCE_EPSILON).sqrt()
    total = (distance * position_weight).sum()
    has_intensity = output.shape[-1] > 2
    if has_intensity:
        total = total + _INTENSITY_WEIGHT * (error[..., 2:].abs() * weight[..., 1:]).sum()
    return total / position_weight.sum()


def learning_rate_schedule(steps: int) -> Tensor:
    """The share of the learning rate at each step: up over the first twentieth, then down a cosine to 0.02."""
    share_done = (torch.arange(steps) + 1) / steps
    warm_up = (20 * share_done).clamp(max=1)
    cosine_decay = 0.02 + 0.49 * (1 + torch.cos(math.pi * share_done))
    return warm_up * cosine_decay


@torch.no_grad()
def evaluate(network: nn.Module, inputs: Sequence[NetworkInput]) -> Tensor:
    """The network's outputs for all the samples, computed in batches."""
    has_cubes = any(isinstance(x, CubeInput) for x in inputs)
    batch_size = _EVALUATION_BATCH_WITH_CUBES if has_cubes else _EVALUATION_BATCH
    outputs = []
    for rows in torch.arange(len(inputs[0]), device=inputs[0].device).split(batch_size):
        batch = [x[rows] for x in inputs]
        outputs.append(network(*batch))
    return torch.cat(outputs)


class _AdamW:
    """The fused step of `torch.optim.AdamW`. That class imports PyTorch's compiler, which takes as long as PyTorch."""

    def __init__(self, weights: Sequence[Tensor], weight_decay: float) -> None:
        self._weights = weights
        self._weight_decay = weight_decay
        self._means = [torch.zeros_like(weight) for weight in weights]
        self._mean_squares = [torch.zeros_like(weight) for weight in weights]
        self._step_counts = [torch.zeros((), device=weight.device) for weight in weights]

    @torch.no_grad()
    def step(self, learning_rate: Tensor) -> None:
        """Apply the gradients, and clear them."""
        gradients = {
            index: weight.grad for index, weight in enumerate(self._weights) if weight.grad is not None
        }
        adamw(
            params=[self._weights[index] for index in gradients],
            grads=list(gradients.values()),
            exp_avgs=[self._means[index] for index in gradients],
            exp_avg_sqs=[self._mean_squares[index] for index in gradients],
            max_exp_avg_sqs=[],
            state_steps=[self._step_counts[index] for index in gradients],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for weight in self._weights:
            weight.grad = None

    def reset(self) -> None:
        torch._foreach_zero_(self._means + self._mean_squares + self._step_counts)


class Trainer:
    """Trains a new network with AdamW. The result is `average`, a running mean of its weights over half an epoch.

    `seed` decides the initial weights, the order of the batches and the dropout. `stream` is None on a CPU.
    """

    def __init__(
        self,
        build_network: Callable[[], nn.Module],
        data: TrainingTensors,
        parameters: Parameters,
        seed: int,
        stream: TrialStream | None,
    ) -> None:
        device = data.target.device
        sample_count = len(data.target)
        self._stream = stream
        self._random = RandomStream(seed, stream.device if stream else None)
        with self._random.active():
            network = build_network()
        self.average = copy.deepcopy(network).to(device).eval().requires_grad_(False)
        self._network = network.to(device).train()
        self._data = data
        self._weights: list[Tensor] = list(network.parameters())
        self._average_weights: list[Tensor] = list(self.average.parameters())
        self._shuffle_generator = torch.Generator().manual_seed(seed)

        # A small set gets smaller batches, or an epoch would be too few steps to learn anything.
        largest_batch = max(sample_count // _MIN_STEPS_PER_EPOCH, 1)
        batch_size = min(int(parameters["batch_size"]), largest_batch)
        self.steps_per_epoch = sample_count // batch_size
        # A graph reads and writes fixed addresses, so these tensors are only ever changed in place.
        self._batch_rows = torch.zeros((self.steps_per_epoch, batch_size), dtype=torch.long, device=device)
        self._steps_done = torch.zeros(1, dtype=torch.long, device=device)
        total_steps = self.steps_per_epoch * int(parameters["epochs"])
        self._schedule = (float(parameters["learning_rate"]) * learning_rate_schedule(total_steps)).to(device)
        self._optimiser = _AdamW(self._weights, float(parameters["weight_decay"]))

        self._graph = None
        if stream:
            stream.cuda_stream.wait_stream(torch.cuda.current_stream(device))
            reads_disk = any(isinstance(x, CubeInput) and x.on_disk for x in data.inputs)
            if stream.captures and not reads_disk:
                self._graph = self._capture_graph(stream)

    @contextmanager
    def on_stream(self) -> Iterator[None]:
        """The context of this trainer's CUDA stream and random numbers. All work on its tensors must be inside it."""
        cuda_context = torch.cuda.stream(self._stream.cuda_stream) if self._stream else nullcontext()
        with cuda_context, self._random.active():
            yield

    def epoch(self) -> Iterator[None]:
        """Train for an epoch, yielding after each step and until the GPU has done them, so that trainers overlap."""
        order = torch.randperm(len(self._data.target), generator=self._shuffle_generator)
        with self.on_stream():
            self._batch_rows.copy_(order[: self._batch_rows.numel()].view_as(self._batch_rows))
        for _ in range(self.steps_per_epoch):
            with self.on_stream():
                if self._graph:
                    self._graph.replay()
                else:
                    with _allow_tf32() if self._stream else nullcontext():
                        self._step()
            yield
        while self._stream and not self._stream.cuda_stream.query():
            yield

    def _step(self) -> None:
        # Indexing by the step's number would read it back to the host. `index_select` does not.
        rows = self._batch_rows.index_select(0, self._steps_done % self.steps_per_epoch)[0]
        inputs = [_take(x, rows) for x in self._data.inputs]
        target = _take(self._data.target, rows)
        weight = _take(self._data.weight, rows)
        distance_loss(self._network(*inputs), target, weight).backward()
        nn.utils.clip_grad_norm_(self._weights, _MAX_GRADIENT_NORM, foreach=True)
        self._optimiser.step(learning_rate=self._schedule.index_select(0, self._steps_done)[0])
        averaging_rate = min(2 / self.steps_per_epoch, 1)
        with torch.no_grad():
            torch._foreach_lerp_(self._average_weights, self._weights, averaging_rate)
        self._steps_done += 1

    def _capture_graph(self, stream: TrialStream) -> torch.cuda.CUDAGraph:
        with self.on_stream(), _allow_tf32():
            # Capture needs the libraries' workspaces to exist. These steps make them, and are then undone. They draw
            # other random numbers, so the graph gets those that eager steps would.
            initial_weights = [weight.detach().clone() for weight in self._weights]
            with RandomStream(0, stream.device).active():
                for _ in range(_STEPS_BEFORE_CAPTURE):
                    self._steps_done.zero_()
                    self._step()
            with torch.no_grad():
                torch._foreach_copy_(self._weights + self._average_weights, initial_weights + initial_weights)
            self._optimiser.reset()
            self._steps_done.zero_()
            return stream.capture(self._step)


def _take(values: NetworkInput, rows: Tensor) -> Tensor:
    """`values[rows]`. On a CPU `index_select` is faster, since it copies whole rows."""
    return values.index_select(0, rows) if isinstance(values, Tensor) else values[rows]


@contextmanager
def _allow_tf32() -> Iterator[None]:
    """Let a GPU multiply matrices in TF32, which is faster and less precise than float32."""
    earlier_precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(earlier_precision)
