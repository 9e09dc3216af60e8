"""The networks. Each maps a sequence (batch, time, features) and a vector (batch, wide) to (batch, leads, 2)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tcsys.models.layers import AttentionBlock, Distil, Fecam, TemporalNorm, zero_linear
from tcsys.models.registry import Parameters


class Shape(NamedTuple):
    steps: int
    features: int
    wide: int
    leads: int


class Recurrent(nn.Module):
    """An LSTM over the sequence, joined with the vector in one hidden layer."""

    def __init__(
        self, shape: Shape, given: Parameters, both_ways: bool = False, normalise: bool = False
    ) -> None:
        super().__init__()
        width, self.directions = int(given["width"]), 1 + both_ways
        self.norm = TemporalNorm(shape.features) if normalise else nn.Identity()
        inputs = shape.features * (1 + normalise)
        self.cell = nn.LSTM(inputs, width, int(given["layers"]), batch_first=True, bidirectional=both_ways)
        self.head = nn.Sequential(
            nn.Dropout(float(given["dropout"])),
            nn.Linear(width * self.directions + shape.wide, 2 * width),
            nn.GELU(),
            zero_linear(2 * width, 2 * shape.leads),
        )

    def forward(self, sequence: Tensor, wide: Tensor) -> Tensor:
        _, (final, _) = self.cell(self.norm(sequence))
        out: Tensor = self.head(torch.cat([*final[-self.directions :], wide], dim=-1))
        return out.unflatten(-1, (-1, 2))  # type: ignore[no-any-return]


class LFInformer(nn.Module):
    """Embedding, ProbSparse encoder with distilling, FECAM, LSTM, masked decoder and a linear head.

    The decoder has a token for each lead, which starts from the latest fix and the vector.
    """

    def __init__(self, shape: Shape, given: Parameters) -> None:
        super().__init__()
        width, layers = int(given["width"]), int(given["layers"])
        block = partial(AttentionBlock, width, float(given["dropout"]), str(given["sparsity"]))
        self.embed, self.start = (
            nn.Linear(shape.features, width),
            nn.Linear(shape.features + shape.wide, width),
        )
        self.past, self.future = (
            nn.Parameter(0.2 * torch.randn(n, width)) for n in (shape.steps, shape.leads)
        )
        self.encoder = nn.ModuleList(block() for _ in range(layers))
        self.distil = nn.ModuleList(Distil(width) for _ in range(layers - 1))
        length = sum(-(-shape.steps // 2**layer) for layer in range(layers))
        self.norm, self.fecam = nn.LayerNorm(width), Fecam(length, width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.decoder = block(decoder=True)
        self.head = zero_linear(width, 2)

    def forward(self, sequence: Tensor, wide: Tensor) -> Tensor:
        scales = [self.encoder[0](self.embed(sequence) + self.past)]
        for layer, distil in enumerate(self.distil, 1):
            scales.append(self.encoder[layer](distil(scales[-1])))
        # Coarsest first, so that the LSTM ends on the latest fix at full resolution.
        memory = self.fecam(self.norm(torch.cat(scales[::-1], dim=1)))
        memory = memory + self.lstm(memory)[0]
        tokens = (self.start(torch.cat([sequence[:, -1], wide], dim=-1)) + memory[:, -1])[
            :, None
        ] + self.future
        out: Tensor = self.head(self.decoder(tokens, memory))
        return out


NETWORKS: dict[str, Callable[[Shape, Parameters], nn.Module]] = {
    "lstm": Recurrent,
    "lfinformer": LFInformer,
    "correct-bilstm": partial(Recurrent, both_ways=True, normalise=True),
}
