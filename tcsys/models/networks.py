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


Builder = Callable[[Shape, Parameters], nn.Module]


class Linear(nn.Module):
    """One linear layer over the whole sequence and the vector."""

    def __init__(self, shape: Shape, given: Parameters) -> None:
        super().__init__()
        self.drop = nn.Dropout(float(given["dropout"]))
        self.head = zero_linear(shape.steps * shape.features + shape.wide, 2 * shape.leads)

    def forward(self, sequence: Tensor, wide: Tensor) -> Tensor:
        return torch.unflatten(
            self.head(self.drop(torch.cat([sequence.flatten(1), wide], dim=-1))), -1, (-1, 2)
        )


class Recurrent(nn.Module):
    """A recurrent `cell` over the sequence, after FECAM if asked, joined with the vector in one hidden layer."""

    def __init__(
        self,
        shape: Shape,
        given: Parameters,
        cell: Callable[..., nn.Module],
        both_ways: bool = False,
        fecam: bool = False,
    ) -> None:
        super().__init__()
        self.width = width = int(given["width"])
        self.fecam = Fecam(shape.steps, shape.features) if fecam else nn.Identity()
        self.cell = cell(
            shape.features, width, int(given["layers"]), batch_first=True, bidirectional=both_ways
        )
        self.head = nn.Sequential(
            nn.Dropout(float(given["dropout"])),
            nn.Linear(width * (1 + both_ways) + shape.wide, 2 * width),
            nn.GELU(),
            zero_linear(2 * width, 2 * shape.leads),
        )

    def forward(self, sequence: Tensor, wide: Tensor) -> Tensor:
        states, _ = self.cell(self.fecam(sequence))
        # The forward pass ends at the last step, and the backward one, if any, at the first.
        ends = states[:, -1, : self.width], states[:, 0, self.width :]
        return torch.unflatten(self.head(torch.cat([*ends, wide], dim=-1)), -1, (-1, 2))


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
        self.head = zero_linear(width, 2)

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


_CORRECTORS: dict[str, Builder] = {
    "linear": Linear,
    "gru": partial(Recurrent, cell=nn.GRU),
    "bilstm": partial(Recurrent, cell=nn.LSTM, both_ways=True),
    "transformer": EncoderDecoder,
}
NETWORKS: dict[str, Builder] = {
    "rnn": partial(Recurrent, cell=nn.RNN),
    "gru": partial(Recurrent, cell=nn.GRU),
    "lstm": partial(Recurrent, cell=nn.LSTM),
    "lstm-fecam": partial(Recurrent, cell=nn.LSTM, fecam=True),
    "transformer": EncoderDecoder,
    "informer": partial(EncoderDecoder, informer=True),
    "informer-lstm": partial(EncoderDecoder, informer=True, lstm=True),
    "lfinformer": partial(EncoderDecoder, informer=True, fecam=True, lstm=True),
    **{f"correct-{name}": partial(Normalised, build) for name, build in _CORRECTORS.items()},
    **{f"correct-{name}-no-tn": build for name, build in _CORRECTORS.items()},
}
