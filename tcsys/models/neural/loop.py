"""The one training loop. It needs only PyTorch.

The data, the batch order and the learning-rate schedule all live on the device, so a step takes no input from
the host. On a GPU that step is captured once as a CUDA graph, and each network replays it on its own stream.
Cubes too large for the GPU are the exception: they are read for each batch, and the step is eager.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tcsys.models.neural.tensors import CubeInput, Input
from tcsys.models.registry import Parameters

_WARM_UP_STEPS = 2
_MIN_STEPS_PER_EPOCH = 10
# Models are chosen by their tracks, so intensity must not take the network over.
_INTENSITY_WEIGHT = 0.25


class Examples(NamedTuple):
    """`target` is (n, leads, outputs). `weight` has one column for both positions, and is 0 where there is none."""

    inputs: tuple[Input, ...]
    target: Tensor
    weight: Tensor


def distance_loss(output: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """The mean distance, which is what the tables score. The small constant keeps its gradient finite at 0."""
    error = output - target
    total = ((error[..., :2].square().sum(-1) + 1e-4).sqrt() * weight[..., 0]).sum()
    if output.shape[-1] > 2:
        total = total + _INTENSITY_WEIGHT * (error[..., 2:].abs() * weight[..., 1:]).sum()
    return total / weight[..., 0].sum()


@torch.no_grad()
def evaluate(network: nn.Module, inputs: Sequence[Input]) -> Tensor:
    size = 4096 if all(isinstance(x, Tensor) for x in inputs) else 256
    batches = torch.arange(len(inputs[0]), device=inputs[0].device).split(size)
    return torch.cat([network(*(x[rows] for x in inputs)) for rows in batches])


class Trainer:
    """Trains `network` with AdamW. The result is `average`, a running mean of its weights over half an epoch."""

    def __init__(
        self, network: nn.Module, data: Examples, given: Parameters, seed: int, graph: bool = True
    ) -> None:
        device, count = data.target.device, len(data.target)
        self.average = copy.deepcopy(network).to(device).eval().requires_grad_(False)
        self._network, self._data = network.to(device).train(), data
        self._weights: list[Tensor] = list(network.parameters())
        self._means: list[Tensor] = list(self.average.parameters())
        self._shuffle = torch.Generator().manual_seed(seed)

        # A small set gets smaller batches, or an epoch would be too few steps to learn anything.
        batch = min(int(given["batch_size"]), max(count // _MIN_STEPS_PER_EPOCH, 1))
        self.steps_per_epoch = count // batch
        self._order = torch.zeros((self.steps_per_epoch, batch), dtype=torch.long, device=device)
        self._steps_done = torch.zeros(1, dtype=torch.long, device=device)
        total = self.steps_per_epoch * int(given["epochs"])
        self._schedule = (float(given["learning_rate"]) * warm_cosine(total)).to(device)
        self._rate = torch.zeros((), device=device)
        on_gpu = device.type == "cuda"
        self._optimiser = torch.optim.AdamW(
            self._weights,
            lr=self._rate,
            weight_decay=float(given["weight_decay"]),
            fused=True,
            capturable=on_gpu,
        )
        self._stream = torch.cuda.Stream(device) if on_gpu else None
        if self._stream:
            self._stream.wait_stream(torch.cuda.current_stream(device))
        graph &= on_gpu and not any(isinstance(x, CubeInput) and x.on_disk for x in data.inputs)
        self._graph = self._captured() if graph else None

    def on_stream(self) -> AbstractContextManager[object]:
        """All work on this trainer's tensors must be inside this."""
        return torch.cuda.stream(self._stream) if self._stream else nullcontext()

    def epoch(self) -> Iterator[None]:
        """Train for an epoch, yielding after each step and until the GPU has done them, so that trainers overlap."""
        order = torch.randperm(len(self._data.target), generator=self._shuffle)
        with self.on_stream():
            self._order.copy_(order[: self._order.numel()].view_as(self._order))
        for _ in range(self.steps_per_epoch):
            with self.on_stream():
                (self._graph.replay if self._graph else self._step)()
            yield
        while self._stream and not self._stream.query():
            yield

    def _step(self) -> None:
        rows = self._order.index_select(0, self._steps_done % self.steps_per_epoch)[0]
        *inputs, target, weight = (x[rows] for x in (*self._data.inputs, *self._data[1:]))
        self._optimiser.zero_grad()
        distance_loss(self._network(*inputs), target, weight).backward()
        nn.utils.clip_grad_norm_(self._weights, 1.0, foreach=True)
        self._rate.copy_(self._schedule.index_select(0, self._steps_done)[0])
        self._optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(self._means, self._weights, min(2 / self.steps_per_epoch, 1))
        self._steps_done += 1

    def _captured(self) -> "torch.cuda.CUDAGraph":
        graph = torch.cuda.CUDAGraph()
        with self.on_stream(), _tf32():
            # Capture needs the optimiser's state and the libraries' workspaces to exist. These steps make them,
            # and are then undone.
            start = [weight.detach().clone() for weight in self._weights]
            for _ in range(_WARM_UP_STEPS):
                self._steps_done.zero_()
                self._step()
            with torch.no_grad():
                torch._foreach_copy_(self._weights + self._means, start + start)
                torch._foreach_zero_([x for state in self._optimiser.state.values() for x in state.values()])
            self._steps_done.zero_()
            self._optimiser.zero_grad()
            with torch.cuda.graph(graph, stream=self._stream):
                self._step()
        return graph


def warm_cosine(steps: int) -> Tensor:
    """The share of the learning rate at each step: up over the first twentieth, then down along a cosine."""
    done = (torch.arange(steps) + 1) / steps
    return (20 * done).clamp(max=1) * (0.02 + 0.49 * (1 + torch.cos(math.pi * done)))


@contextmanager
def _tf32() -> Iterator[None]:
    earlier = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(earlier)
