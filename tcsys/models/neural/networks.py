"""`Shape`, which says what every network takes and gives, and the networks that read only features."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from tcsys.models.neural.layers import AttentionBlock, Distil, Fecam, TemporalNorm, final_state, zero_linear
from tcsys.models.spec import Parameters

_CELLS = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}
# The standard deviation of a position embedding's initial values.
_EMBEDDING_STD = 0.2


class Shape(NamedTuple):
    """The sizes for which a network is built.

    A network is called with `sequence`, (batch, steps, features), which describes each fix of the history; with
    `wide`, (batch, wide), which describes the sample as a whole; and with any further inputs. It gives
    (batch, leads, outputs), in the units of `TargetTransform`. `extras` holds the shape of one sample of each
    further input.
    """

    steps: int
    features: int
    wide: int
    leads: int
    outputs: int = 2
    extras: tuple[tuple[int, ...], ...] = ()


NetworkBuilder = Callable[[Shape, Parameters], nn.Module]


class LinearNetwork(nn.Module):
    """One linear layer over the whole sequence and the wide features."""

    def __init__(self, shape: Shape, parameters: Parameters) -> None:
        super().__init__()
        self.dropout = nn.Dropout(float(parameters["dropout"]))
        self.head = _output_layer(shape.steps * shape.features + shape.wide, shape)

    def forward(self, sequence: Tensor, wide: Tensor) -> Tensor:
        features = torch.cat([sequence.flatten(1), wide], dim=-1)
        output: Tensor = self.head(self.dropout(features))
        return output


class RecurrentNetwork(nn.Module):
    """A recurrent `cell` over the sequence, after FECAM if asked, joined with the wide features in a hidden layer."""

    def __init__(
        self,
        shape: Shape,
        parameters: Parameters,
        cell: Literal["rnn", "gru", "lstm"],
        bidirectional: bool = False,
        fecam: bool = False,
    ) -> None:
        super().__init__()
        width = int(parameters["width"])
        directions = 2 if bidirectional else 1
        self.fecam = Fecam(shape.steps, shape.features) if fecam else nn.Identity()
        self.cell = _CELLS[cell](
            shape.features, width, int(parameters["layers"]), batch_first=True, bidirectional=bidirectional
        )
        self.head = nn.Sequential(
            nn.Dropout(float(parameters["dropout"])),
            nn.Linear(directions * width + shape.wide, 2 * width),
            nn.GELU(),
            _output_layer(2 * width, shape),
        )

    def forward(self, sequence: Tensor, wide: Tensor) -> Tensor:
        encoded = final_state(self.cell, self.fecam(sequence))
        output: Tensor = self.head(torch.cat([encoded, wide], dim=-1))
        return output


class EncoderDecoder(nn.Module):
    """A Transformer: embedding, encoder, FECAM and LSTM if asked, masked decoder and a linear head.

    An `informer` has ProbSparse attention and distils between its encoder's layers. The decoder has a token for
    each lead, which starts from the latest fix and the wide features.
    """

    def __init__(
        self,
        shape: Shape,
        parameters: Parameters,
        informer: bool = False,
        fecam: bool = False,
        lstm: bool = False,
    ) -> None:
        super().__init__()
        width = int(parameters["width"])
        layers = int(parameters["layers"])
        dropout = float(parameters["dropout"])
        sparsity = str(parameters["sparsity"]) if informer else None
        # The decoder attends to every layer of an Informer, each half the length of the one before, and to the
        # last layer alone of a Transformer.
        self.memory_layers = layers if informer else 1
        memory_length = sum(math.ceil(shape.steps / 2**layer) for layer in range(self.memory_layers))

        # In saved weights, "start" makes the decoder's tokens, and "past" and "future" are the position embeddings
        # of the fixes and of the leads.
        self.embed = nn.Linear(shape.features, width)
        self.start = nn.Linear(shape.features + shape.wide, width)
        self.past = nn.Parameter(_EMBEDDING_STD * torch.randn(shape.steps, width))
        self.future = nn.Parameter(_EMBEDDING_STD * torch.randn(shape.leads, width))
        self.encoder = nn.ModuleList(AttentionBlock(width, dropout, sparsity) for _ in range(layers))
        self.distil = nn.ModuleList(Distil(width) if informer else nn.Identity() for _ in range(layers - 1))
        self.norm = nn.LayerNorm(width)
        self.fecam = Fecam(memory_length, width) if fecam else nn.Identity()
        self.lstm = nn.LSTM(width, width, batch_first=True) if lstm else None
        self.decoder = AttentionBlock(width, dropout, sparsity, decoder=True)
        self.head = zero_linear(width, shape.outputs)

    def forward(self, sequence: Tensor, wide: Tensor) -> Tensor:
        memory = self._encode(sequence)
        latest_features = torch.cat([sequence[:, -1], wide], dim=-1)
        start_token = self.start(latest_features) + memory[:, -1]
        tokens = start_token[:, None] + self.future
        output: Tensor = self.head(self.decoder(tokens, memory))
        return output

    def _encode(self, sequence: Tensor) -> Tensor:
        """The memory to which the decoder attends, (batch, memory length, width)."""
        layer_outputs = [self.encoder[0](self.embed(sequence) + self.past)]
        for layer, distil in enumerate(self.distil, start=1):
            layer_outputs.append(self.encoder[layer](distil(layer_outputs[-1])))
        # Coarsest first, so that the memory ends on the latest fix at full resolution.
        layer_outputs.reverse()
        all_scales = torch.cat(layer_outputs[: self.memory_layers], dim=1)
        memory: Tensor = self.fecam(self.norm(all_scales))
        if self.lstm is not None:
            lstm_states, _ = self.lstm(memory)
            memory = memory + lstm_states
        return memory


class WithTemporalNorm(nn.Module):
    """Another network, whose sequence first passes through temporal normalisation."""

    def __init__(self, build_network: NetworkBuilder, shape: Shape, parameters: Parameters) -> None:
        super().__init__()
        self.norm = TemporalNorm(shape.features)
        self.network = build_network(shape._replace(features=2 * shape.features), parameters)

    def forward(self, sequence: Tensor, wide: Tensor) -> Tensor:
        output: Tensor = self.network(self.norm(sequence), wide)
        return output


def _output_layer(inputs: int, shape: Shape) -> nn.Module:
    """(batch, inputs) to (batch, leads, outputs), starting at 0."""
    return nn.Sequential(
        zero_linear(inputs, shape.leads * shape.outputs), nn.Unflatten(-1, (shape.leads, shape.outputs))
    )
