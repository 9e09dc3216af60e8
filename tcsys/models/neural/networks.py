"""The networks. See `Shape` for what each takes and gives."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tcsys.models.neural.layers import AttentionBlock, Distil, Fecam, TemporalNorm, sequence_ends, zero_linear
from tcsys.models.registry import Parameters


class Shape(NamedTuple):
    """A network maps (batch, steps, features), (batch, wide) and any extras to (batch, leads, outputs).

    `extras` holds the shape of one sample of each further input.
    """

    steps: int
    features: int
    wide: int
    leads: int
    outputs: int = 2
    extras: tuple[tuple[int, ...], ...] = ()


Builder = Callable[[Shape, Parameters], nn.Module]


def _each_lead(inputs: int, shape: Shape) -> nn.Module:
    return nn.Sequential(
        zero_linear(inputs, shape.leads * shape.outputs), nn.Unflatten(-1, (shape.leads, shape.outputs))
    )


class Linear(nn.Module):
    """One linear layer over the whole sequence and the vector."""

    def __init__(self, shape: Shape, given: Parameters) -> None:
        super().__init__()
        self.drop = nn.Dropout(float(given["dropout"]))
        self.head = _each_lead(shape.steps * shape.features + shape.wide, shape)

    def forward(self, sequence: Tensor, wide: Tensor) -> Tensor:
        out: Tensor = self.head(self.drop(torch.cat([sequence.flatten(1), wide], dim=-1)))
        return out


class Recurrent(nn.Module):
    """A recurrent `cell` over the sequence, after FECAM if asked, joined with the vector in one hidden layer."""

    def __init__(
        self,
        shape: Shape,
        given: Parameters,
        cell: Callable[..., nn.RNNBase],
        both_ways: bool = False,
        fecam: bool = False,
    ) -> None:
        super().__init__()
        width = int(given["width"])
        self.fecam = Fecam(shape.steps, shape.features) if fecam else nn.Identity()
        self.cell = cell(
            shape.features, width, int(given["layers"]), batch_first=True, bidirectional=both_ways
        )
        self.head = nn.Sequential(
            nn.Dropout(float(given["dropout"])),
            nn.Linear(width * (1 + both_ways) + shape.wide, 2 * width),
            nn.GELU(),
            _each_lead(2 * width, shape),
        )

    def forward(self, sequence: Tensor, wide: Tensor) -> Tensor:
        out: Tensor = self.head(torch.cat([sequence_ends(self.cell, self.fecam(sequence)), wide], dim=-1))
        return out


class EncoderDecoder(nn.Module):
    """Embedding, encoder, FECAM and LSTM if asked, masked decoder and a linear head.

    An `informer` has ProbSparse attention and distils between its encoder's layers. The decoder has a token for
    each lead, which starts from the latest fix and the vector.
    """

    def __init__(
        self, shape: Shape, given: Parameters, informer: bool = False, fecam: bool = False, lstm: bool = False
    ) -> None:
        super().__init__()
        width, layers = int(given["width"]), int(given["layers"])
        block = partial(
            AttentionBlock, width, float(given["dropout"]), str(given["sparsity"]) if informer else None
        )
        self.embed, self.start = (
            nn.Linear(shape.features, width),
            nn.Linear(shape.features + shape.wide, width),
        )
        self.past, self.future = (
            nn.Parameter(0.2 * torch.randn(n, width)) for n in (shape.steps, shape.leads)
        )
        self.encoder = nn.ModuleList(block() for _ in range(layers))
        self.distil = nn.ModuleList(Distil(width) if informer else nn.Identity() for _ in range(layers - 1))
        lengths = [-(-shape.steps // 2**layer) for layer in range(layers)] if informer else [shape.steps]
        self.scales = len(lengths)
        self.norm, self.fecam = nn.LayerNorm(width), Fecam(sum(lengths), width) if fecam else nn.Identity()
        self.lstm = nn.LSTM(width, width, batch_first=True) if lstm else None
        self.decoder = block(decoder=True)
        self.head = zero_linear(width, shape.outputs)

    def forward(self, sequence: Tensor, wide: Tensor) -> Tensor:
        encoded = [self.encoder[0](self.embed(sequence) + self.past)]
        for layer, distil in enumerate(self.distil, 1):
            encoded.append(self.encoder[layer](distil(encoded[-1])))
        # Coarsest first, so that the memory ends on the latest fix at full resolution.
        memory = self.fecam(self.norm(torch.cat(encoded[::-1][: self.scales], dim=1)))
        if self.lstm:
            memory = memory + self.lstm(memory)[0]
        tokens = (self.start(torch.cat([sequence[:, -1], wide], dim=-1)) + memory[:, -1])[
            :, None
        ] + self.future
        out: Tensor = self.head(self.decoder(tokens, memory))
        return out


class Normalised(nn.Module):
    """Another network, behind temporal normalisation."""

    def __init__(self, build: Builder, shape: Shape, given: Parameters) -> None:
        super().__init__()
        self.norm = TemporalNorm(shape.features)
        self.network = build(shape._replace(features=2 * shape.features), given)

    def forward(self, sequence: Tensor, wide: Tensor) -> Tensor:
        out: Tensor = self.network(self.norm(sequence), wide)
        return out
