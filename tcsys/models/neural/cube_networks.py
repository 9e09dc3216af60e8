"""The correction paper's networks that read cubes: BiLSTM, ConvLSTM or ConvGRU, and one of three ways to join them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tcsys.models.neural.cube_layers import ChannelAttention, Cin, ConvRecurrent, bi_interaction
from tcsys.models.neural.layers import TemporalNorm, sequence_ends, zero_linear
from tcsys.models.neural.networks import Shape
from tcsys.models.registry import Parameters

# The recurrent cell works on about this many points a side, and its state is pooled to the second number.
_GRID, _POOLED = 8, 2
_CIN_LAYERS = 2


class CubeEncoder(nn.Module):
    """(batch, time, channels, y, x) to (batch, 4, width): a vector for each quadrant round the storm."""

    def __init__(self, size: tuple[int, ...], width: int, lstm: bool) -> None:
        super().__init__()
        stride = -(-max(size[2:]) // _GRID)
        self.coarsen = nn.Conv2d(size[1], width, stride | 1, stride, padding=stride // 2)
        self.cell, self.attention = ConvRecurrent(width, lstm), ChannelAttention(width)

    def forward(self, cubes: Tensor) -> Tensor:
        coarse = self.coarsen(cubes.flatten(0, 1)).unflatten(0, cubes.shape[:2])
        return (
            functional.adaptive_avg_pool2d(self.attention(self.cell(coarse)), _POOLED)
            .flatten(2)
            .transpose(1, 2)
        )


class CubeNetwork(nn.Module):
    """A linear wide part on the vector, added to a deep part on fields: the track's, and each cube quadrant's.

    Wide and Deep passes the fields to a hidden layer. NFM passes their bi-interaction pooling. xDeepFM is Wide
    and Deep with a CIN beside the hidden layer.
    """

    def __init__(self, shape: Shape, given: Parameters, lstm: bool, join: str) -> None:
        super().__init__()
        width, size, self.join = int(given["width"]), int(given["channels"]), join
        self.norm = TemporalNorm(shape.features)
        self.track = nn.LSTM(2 * shape.features, width, batch_first=True, bidirectional=True)
        self.cubes = nn.ModuleList(CubeEncoder(extra, size, lstm) for extra in shape.extras)
        self.from_track = nn.Sequential(
            nn.Dropout(float(given["dropout"])), nn.Linear(2 * width + shape.wide, 2 * width)
        )
        count = _POOLED**2 * len(self.cubes)
        self.from_cubes = nn.Parameter(torch.randn(count, size, width) / size**0.5)
        # With a constant in each field, a product of fields also holds each of them alone.
        self.constants = nn.Parameter(0.5 * torch.randn(2 + count, width))
        self.deep = nn.Sequential(
            nn.Linear(width * (1 if join == "nfm" else 2 + count), 2 * width), nn.GELU()
        )
        self.cin = Cin(2 + count, size, _CIN_LAYERS) if join == "xdeepfm" else None
        self.head = zero_linear(shape.wide + 2 * width + _CIN_LAYERS * size * bool(self.cin), 2 * shape.leads)

    def forward(self, sequence: Tensor, wide: Tensor, *cubes: Tensor) -> Tensor:
        track = self.from_track(torch.cat([sequence_ends(self.track, self.norm(sequence)), wide], dim=-1))
        quadrants = torch.cat([encode(x) for encode, x in zip(self.cubes, cubes, strict=True)], dim=1)
        embedded = torch.einsum("bqc,qcw->bqw", quadrants, self.from_cubes)
        fields = torch.cat([track.unflatten(-1, (2, -1)), embedded], dim=1) + self.constants
        # The wide part is scaled down, or its many weights would fit the noise before the deep part had learned.
        parts = [wide / 4, self.deep(bi_interaction(fields) if self.join == "nfm" else fields.flatten(1))]
        if self.cin:
            parts.append(self.cin(fields) / fields.shape[-1])
        return torch.unflatten(self.head(torch.cat(parts, dim=-1)), -1, (-1, 2))
