"""Blocks of the networks that read cubes. Like those in `layers`, each can be part of a CUDA graph."""

import torch
from torch import Tensor, nn


class ConvRecurrent(nn.Module):
    """A recurrent cell whose products are 3 x 3 convolutions: (batch, time, channels, y, x) to its last state.

    The gates are in the order of PyTorch's own LSTM and GRU.
    """

    def __init__(self, channels: int, lstm: bool) -> None:
        super().__init__()
        self.lstm = lstm
        self.from_input, self.from_state = (
            nn.Conv2d(channels, (3 + lstm) * channels, 3, padding=1) for _ in range(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        state = memory = torch.zeros_like(x[:, 0])
        # The inputs' share of the gates does not wait on the state, so all times go through at once.
        for given in self.from_input(x.flatten(0, 1)).unflatten(0, x.shape[:2]).unbind(1):
            carried = self.from_state(state)
            if self.lstm:
                admit, keep, new, show = (given + carried).chunk(4, dim=1)
                memory = keep.sigmoid() * memory + admit.sigmoid() * new.tanh()
                state = show.sigmoid() * memory.tanh()
            else:
                (reset, keep, new), held = given.chunk(3, dim=1), carried.chunk(3, dim=1)
                new = (new + (reset + held[0]).sigmoid() * held[2]).tanh()
                state = torch.lerp(new, state, (keep + held[1]).sigmoid())
        return state


class ChannelAttention(nn.Module):
    """Residual channel attention: a convolved copy is added, each channel weighed by all the channels' means."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolve = nn.Conv2d(channels, channels, 3, padding=1)
        narrow = max(channels // 4, 2)
        self.weigh = nn.Sequential(
            nn.Linear(channels, narrow), nn.ReLU(), nn.Linear(narrow, channels), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        copy = self.convolve(x.relu())
        out: Tensor = x + copy * self.weigh(copy.mean((2, 3)))[..., None, None]
        return out


def bi_interaction(fields: Tensor) -> Tensor:
    """NFM's pooling: (batch, fields, size) to the sum over all pairs of fields of their product, (batch, size)."""
    return (fields.sum(1).square() - fields.square().sum(1)) / 2


class Cin(nn.Module):
    """xDeepFM's compressed interaction network: (batch, fields, size) to (batch, layers * maps)."""

    def __init__(self, fields: int, maps: int, layers: int) -> None:
        super().__init__()
        self.compress = nn.ModuleList(
            nn.Linear((maps if layer else fields) * fields, maps, bias=False) for layer in range(layers)
        )

    def forward(self, fields: Tensor) -> Tensor:
        first = latest = fields.transpose(1, 2)
        pooled = []
        for compress in self.compress:
            latest = compress((latest[..., None] * first[..., None, :]).flatten(2))
            pooled.append(latest.sum(1))
        return torch.cat(pooled, dim=-1)
