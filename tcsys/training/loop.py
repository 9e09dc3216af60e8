"""The one training loop. It needs only PyTorch.

The data, the batch order and the learning-rate schedule all live on the device, so a step takes no input from
the host. On a GPU that step is captured once as a CUDA graph, and each network replays it on its own stream.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tcsys.models.registry import Parameters

_PREDICT_ROWS = 4096
_WARM_UP_STEPS = 2
_MIN_STEPS_PER_EPOCH = 10


class Examples(NamedTuple):
    """`target` is (n, leads, 2), and `weight` (n, leads) is 0 where there is none."""

    inputs: tuple[Tensor, ...]
    target: Tensor
    weight: Tensor


def distance_loss(output: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """The mean distance, which is what the tables score. The small constant keeps its gradient finite at 0."""
    distance = ((output - target).square().sum(-1) + 1e-4).sqrt()
    return (distance * weight).sum() / weight.sum()


@torch.no_grad()
def evaluate(network: nn.Module, inputs: Sequence[Tensor]) -> Tensor:
    return torch.cat([network(*rows) for rows in zip(*(x.split(_PREDICT_ROWS) for x in inputs), strict=True)])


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
        self._advance: Callable[[], None] = self._captured() if on_gpu and graph else self._step

    def on_stream(self) -> AbstractContextManager[object]:
        """All work on this trainer's tensors must be inside this."""
        return torch.cuda.stream(self._stream) if self._stream else nullcontext()

    def shuffle(self) -> None:
        order = torch.randperm(len(self._data.target), generator=self._shuffle)
        with self.on_stream():
            self._order.copy_(order[: self._order.numel()].view_as(self._order))

    def step(self) -> None:
        with self.on_stream():
            self._advance()

    def _step(self) -> None:
        rows = self._order.index_select(0, self._steps_done % self.steps_per_epoch)[0]
        *inputs, target, weight = (x.index_select(0, rows) for x in (*self._data.inputs, *self._data[1:]))
        self._optimiser.zero_grad()
        distance_loss(self._network(*inputs), target, weight).backward()
        nn.utils.clip_grad_norm_(self._weights, 1.0, foreach=True)
        self._rate.copy_(self._schedule.index_select(0, self._steps_done)[0])
        self._optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(self._means, self._weights, min(2 / self.steps_per_epoch, 1))
        self._steps_done += 1

    def _captured(self) -> Callable[[], None]:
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
        return graph.replay


def train_epoch(trainers: Sequence[Trainer]) -> None:
    """Take each trainer through an epoch. Their steps alternate, so that on a GPU they overlap."""
    for trainer in trainers:
        trainer.shuffle()
    for step in range(max(trainer.steps_per_epoch for trainer in trainers)):
        for trainer in trainers:
            if step < trainer.steps_per_epoch:
                trainer.step()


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
