"""The correction paper's networks that read cubes: a BiLSTM, a ConvLSTM or ConvGRU, and three ways to join them."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from tcsys.models.neural.cube_layers import (
    ChannelAttention,
    CompressedInteraction,
    ConvCell,
    ConvRecurrent,
    bi_interaction,
)
from tcsys.models.neural.layers import TemporalNorm, final_state, zero_linear
from tcsys.models.neural.networks import Shape
from tcsys.models.spec import Parameters

# The recurrent cell works on about this many grid points a side.
_COARSE_POINTS = 8
# Its last state is pooled to 2 x 2 points, one for each quadrant round the storm.
_POOLED_POINTS = 2
_QUADRANTS = _POOLED_POINTS**2
_TRACK_EMBEDDINGS = 2
_CIN_LAYERS = 2
# The wide features are scaled down, or their many weights would fit the noise before the deep part had learned.
_WIDE_DIVISOR = 4


class CubeEncoder(nn.Module):
    """Encodes cubes, (batch, time, channels, y, x), as a vector for each quadrant, (batch, 4, `width`)."""

    def __init__(self, cube_shape: tuple[int, ...], width: int, cell: ConvCell) -> None:
        super().__init__()
        _, channels, *grid_shape = cube_shape
        stride = math.ceil(max(grid_shape) / _COARSE_POINTS)
        odd_kernel_size = stride if stride % 2 == 1 else stride + 1
        self.coarsen = nn.Conv2d(channels, width, odd_kernel_size, stride, padding=stride // 2)
        self.cell = ConvRecurrent(width, cell)
        self.attention = ChannelAttention(width)

    def forward(self, cubes: Tensor) -> Tensor:
        coarse = self.coarsen(cubes.flatten(0, 1)).unflatten(0, cubes.shape[:2])
        encoded = self.attention(self.cell(coarse))
        quadrants = functional.adaptive_avg_pool2d(encoded, _POOLED_POINTS)
        return quadrants.flatten(2).transpose(1, 2)


class CubeNetwork(nn.Module):
    """A linear part on the wide features, plus a deep part on embeddings of the track and of each cube quadrant.

    `join` says how the embeddings, which the papers on these methods call fields, are combined. Wide and Deep
    ("wdl") passes them to a hidden layer. NFM passes their bi-interaction pooling. xDeepFM is Wide and Deep with
    a compressed interaction network (CIN) beside the hidden layer.
    """

    def __init__(
        self, shape: Shape, parameters: Parameters, cell: ConvCell, join: Literal["wdl", "nfm", "xdeepfm"]
    ) -> None:
        super().__init__()
        self.join = join
        width = int(parameters["width"])
        channels = int(parameters["channels"])
        quadrant_count = _QUADRANTS * len(shape.extras)
        embedding_count = _TRACK_EMBEDDINGS + quadrant_count

        # In saved weights, "track" and "cubes" are the encoders, and "from_track" and "from_cubes" turn what they
        # give into embeddings.
        self.norm = TemporalNorm(shape.features)
        self.track = nn.LSTM(2 * shape.features, width, batch_first=True, bidirectional=True)
        self.cubes = nn.ModuleList(CubeEncoder(cube_shape, channels, cell) for cube_shape in shape.extras)
        self.from_track = nn.Sequential(
            nn.Dropout(float(parameters["dropout"])),
            nn.Linear(2 * width + shape.wide, _TRACK_EMBEDDINGS * width),
        )
        self.from_cubes = nn.Parameter(torch.randn(quadrant_count, channels, width) / channels**0.5)
        # With a constant added to each embedding, a product of embeddings also holds each of them alone.
        self.constants = nn.Parameter(0.5 * torch.randn(embedding_count, width))

        deep_inputs = width if join == "nfm" else embedding_count * width
        self.deep = nn.Sequential(nn.Linear(deep_inputs, 2 * width), nn.GELU())
        head_inputs = shape.wide + 2 * width
        self.cin = None
        if join == "xdeepfm":
            self.cin = CompressedInteraction(embedding_count, maps=channels, layers=_CIN_LAYERS)
            head_inputs += _CIN_LAYERS * channels
        self.head = zero_linear(head_inputs, 2 * shape.leads)

    def forward(self, sequence: Tensor, wide: Tensor, *cubes: Tensor) -> Tensor:
        embeddings = self._embed(sequence, wide, cubes)
        deep_input = bi_interaction(embeddings) if self.join == "nfm" else embeddings.flatten(1)
        parts = [wide / _WIDE_DIVISOR, self.deep(deep_input)]
        if self.cin is not None:
            parts.append(self.cin(embeddings) / embeddings.shape[-1])
        output = self.head(torch.cat(parts, dim=-1))
        return torch.unflatten(output, -1, (-1, 2))

    def _embed(self, sequence: Tensor, wide: Tensor, cubes: tuple[Tensor, ...]) -> Tensor:
        """(batch, embeddings, width): the track's embeddings, and then each quadrant's."""
        track_state = final_state(self.track, self.norm(sequence))
        track = self.from_track(torch.cat([track_state, wide], dim=-1))
        quadrants = torch.cat([encoder(x) for encoder, x in zip(self.cubes, cubes, strict=True)], dim=1)
        quadrant_embeddings = torch.einsum("bqc,qcw->bqw", quadrants, self.from_cubes)
        track_embeddings = track.unflatten(-1, (_TRACK_EMBEDDINGS, -1))
        return torch.cat([track_embeddings, quadrant_embeddings], dim=1) + self.constants
