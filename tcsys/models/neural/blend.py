"""`correct-blend`: a weighted mean of every forecast at hand, with a learned correction."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from tcsys.core.sphere import Floats
from tcsys.models.neural.layers import zero_linear
from tcsys.models.neural.networks import Normalised, Recurrent, Shape
from tcsys.models.registry import Parameters
from tcsys.models.targets import TargetTransform
from tcsys.samples.extras import AIDS, CYCLES
from tcsys.samples.samples import Samples

# A few numbers hold most of the skill. This lets them move faster than the weights of the layers.
_PACE = 4
# No one forecast, however wild, may pull harder than this many typical errors.
_REACH = 6
_BIAS_SHARE = 0.25
_JUDGE_WIDTH = 16


def candidates(samples: Samples, frame: TargetTransform, track_only: Floats) -> Floats:
    """(n, leads, forecasts, 6), in the frame's units, for each aid's cycles and then the track-only forecast.

    The six are its offset from the aids' mean, how far it misplaces the storm now, and whether each is known.
    """
    aids = samples.extras[AIDS].reshape(len(samples), -1, 1 + len(samples.leads), 2)
    offsets = np.stack(
        [frame.outputs(forecast) for forecast in (*aids[:, :, 1:].swapaxes(0, 1), track_only)], axis=2
    )
    misses = np.stack(
        [frame.as_residual(aid, samples.history[:, -1]) for aid in aids[:, :, 0].swapaxes(0, 1)], axis=2
    )
    values = np.concatenate([offsets, np.pad(misses, ((0, 0), (0, 0), (0, 1), (0, 0)))], axis=-1)
    return np.concatenate([np.nan_to_num(values), ~np.isnan(values[..., ::2])], axis=-1)


class Blend(nn.Module):
    """Each forecast is moved by a share of its present miss, and weighed by its source and how it looks today.

    The weights are a softmax over the forecasts that exist, so any may be missing. Linear terms can then carry
    on a trend from cycle to cycle, and a GRU adds the bias that the storm's situation suggests.
    """

    prior: Tensor

    def __init__(self, shape: Shape, given: Parameters) -> None:
        super().__init__()
        leads, count, _ = shape.extras[0]
        age = torch.cat([torch.arange(count - 1) % CYCLES, torch.tensor([CYCLES])])
        self.register_buffer("prior", -1.5 * age, persistent=False)
        self.trust, self.shift, self.trend = (_Table(leads, count, columns) for columns in (1, 1, 2))
        self.judge = nn.Sequential(nn.Linear(4, _JUDGE_WIDTH), nn.GELU(), zero_linear(_JUDGE_WIDTH, 2))
        self.bias = Normalised(partial(Recurrent, cell=nn.GRU), shape, {**given, "layers": 1})
        # Several aids' biases mostly cancel, and what is left is easily mistaken for noise.
        self.bias_share = _BIAS_SHARE / (count // CYCLES) ** 0.5

    def forward(self, sequence: Tensor, wide: Tensor, forecasts: Tensor) -> Tensor:
        offset, miss, present, placed = forecasts.split([2, 2, 1, 1], dim=-1)
        miss = miss.clamp(-_REACH, _REACH)
        logits = self.prior[:, None] + self.trust() - 1e4 * (1 - present)
        apart = offset - (logits.softmax(2) * offset).sum(2, keepdim=True).detach()
        sizes = [(x.square().sum(-1, keepdim=True) + 0.25).log() / 2 for x in (apart, miss)]
        doubt, pull = self.judge(
            torch.cat([*sizes, placed, self.prior[:, None].expand_as(placed) / 4], dim=-1)
        ).chunk(2, -1)
        mean = ((logits - doubt).softmax(2) * (offset + (self.shift() + pull) * miss)).sum(2)
        terms = self.trend()[..., :1] * apart.clamp(-_REACH, _REACH) + self.trend()[..., 1:] * miss
        trend = (present * terms).sum(2) / (_PACE * present.sum(2).clamp(min=1))
        out: Tensor = mean + trend + self.bias_share * self.bias(sequence, wide)
        return out


class _Table(nn.Module):
    """(leads, forecasts, columns), from 0: a value that the leads share, and each lead's slower departure from it."""

    def __init__(self, leads: int, count: int, columns: int) -> None:
        super().__init__()
        self.shared, self.own = (nn.Parameter(torch.zeros(n, count, columns)) for n in (1, leads))

    def forward(self) -> Tensor:
        return _PACE * self.shared + self.own
