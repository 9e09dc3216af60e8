"""`correct-blend`: a weighted mean of every forecast at hand, with a learned correction.

On a centre's a-decks, `classical/deck_blend.py` takes this network's place.

A *source* is one of those forecasts: each aid's present cycle and 3 earlier ones, and last of all CLIPER.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from tcsys.core.sphere import Floats
from tcsys.models.neural.layers import zero_linear
from tcsys.models.neural.networks import RecurrentNetwork, Shape, WithTemporalNorm
from tcsys.models.spec import Parameters
from tcsys.models.targets import TargetTransform, source_offsets
from tcsys.samples.extras import CYCLES
from tcsys.samples.samples import Samples

# Most of the skill comes from the few values that each source has for all leads. Multiplying them by this makes
# them learn faster than the weights of the layers.
_LR_MULTIPLIER = 4
# A source's error at the start, and its departure from the others, are capped at this many typical errors.
_MAX_TYPICAL_ERRORS = 6
# Before training, a source's logit is this for each cycle of its age. CLIPER counts as older than any cycle.
_LOGIT_PER_CYCLE = -1.5
# Taken from the logit of a source that is missing, to give it a weight of 0.
_MISSING_LOGIT_PENALTY = 1e4
# The factor on the GRU's output when there is one aid.
_BIAS_FACTOR = 0.25
_GATE_INPUTS = 4
_GATE_WIDTH = 16


def source_features(samples: Samples, transform: TargetTransform, cliper_forecast: Floats) -> Floats:
    """(n, leads, sources, 6): what `BlendNetwork` takes of each source, in the units of `transform`.

    The six are its offset from the aids' mean, east and north; its start error, which is the shift from its
    position at the start to the fix, east and north; and a flag for whether each of those pairs is known.
    """
    shape = (len(samples), len(samples.leads), -1, 2)
    offsets, start_errors = (values.reshape(shape) for values in source_offsets(samples, transform))
    offsets = np.concatenate([offsets, transform.to_outputs(cliper_forecast)[:, :, None]], axis=2)
    # CLIPER starts at the fix, so its start error is 0.
    start_errors = np.pad(start_errors, ((0, 0), (0, 0), (0, 1), (0, 0)))
    values = np.concatenate([offsets, start_errors], axis=-1)
    is_known = ~np.isnan(values[..., ::2])
    return np.concatenate([np.nan_to_num(values), is_known], axis=-1)


class BlendNetwork(nn.Module):
    """Shifts each source by a share of its start error, and takes a weighted mean.

    A weight depends on the source, the lead, the start error and the departure from the other sources. The weights
    are a softmax over the sources that exist, so any may be missing. Linear terms can then carry on a trend from
    cycle to cycle, and a GRU adds the bias that the storm's situation suggests.
    """

    prior_logits: Tensor

    def __init__(self, shape: Shape, parameters: Parameters) -> None:
        super().__init__()
        lead_count, source_count, _ = shape.extras[0]
        age_in_cycles = torch.cat([torch.arange(source_count - 1) % CYCLES, torch.tensor([CYCLES])])
        self.register_buffer("prior_logits", _LOGIT_PER_CYCLE * age_in_cycles, persistent=False)
        # These keep the names that they have in saved weights:
        #   trust  each source's learned logit
        #   shift  the share of its start error by which it is moved
        #   trend  the coefficients of its departure and of its start error in the linear terms
        #   judge  the gate, which adjusts the logit and the share for each sample
        self.trust = _SourceCoefficients(lead_count, source_count, columns=1)
        self.shift = _SourceCoefficients(lead_count, source_count, columns=1)
        self.trend = _SourceCoefficients(lead_count, source_count, columns=2)
        self.judge = nn.Sequential(
            nn.Linear(_GATE_INPUTS, _GATE_WIDTH), nn.GELU(), zero_linear(_GATE_WIDTH, 2)
        )
        self.bias = WithTemporalNorm(
            partial(RecurrentNetwork, cell="gru"), shape, {**parameters, "layers": 1}
        )
        # Several aids' biases mostly cancel, and what is left is easily mistaken for noise.
        aid_count = source_count // CYCLES
        self.bias_factor = _BIAS_FACTOR / aid_count**0.5

    def forward(self, sequence: Tensor, wide: Tensor, sources: Tensor) -> Tensor:
        """`sources` is from `source_features`, so dimension 2 runs over the sources."""
        offset, start_error, has_offset, has_start_error = sources.split([2, 2, 1, 1], dim=-1)
        start_error = start_error.clamp(-_MAX_TYPICAL_ERRORS, _MAX_TYPICAL_ERRORS)
        source_logits = self.prior_logits[:, None] + self.trust() - _MISSING_LOGIT_PENALTY * (1 - has_offset)
        consensus = (source_logits.softmax(2) * offset).sum(2, keepdim=True).detach()
        departure = offset - consensus

        logit_penalty, shift_gain = self._gate(departure, start_error, has_start_error)
        weights = (source_logits - logit_penalty).softmax(2)
        shifted = offset + (self.shift() + shift_gain) * start_error
        weighted_mean = (weights * shifted).sum(2)

        trend = self._trend_terms(departure, start_error, has_offset)
        output: Tensor = weighted_mean + trend + self.bias_factor * self.bias(sequence, wide)
        return output

    def _gate(self, departure: Tensor, start_error: Tensor, has_start_error: Tensor) -> tuple[Tensor, Tensor]:
        """What to take from each source's logit, and what to add to its share of the start error."""
        # The prior tells the gate the source's age. Dividing brings it near the size of the other inputs.
        age = self.prior_logits[:, None].expand_as(has_start_error) / 4
        inputs = torch.cat([_log_length(departure), _log_length(start_error), has_start_error, age], dim=-1)
        logit_penalty, shift_gain = self.judge(inputs).chunk(2, dim=-1)
        return logit_penalty, shift_gain

    def _trend_terms(self, departure: Tensor, start_error: Tensor, has_offset: Tensor) -> Tensor:
        """(batch, leads, 2): the linear terms, averaged over the sources that exist."""
        coefficients = self.trend()
        departure = departure.clamp(-_MAX_TYPICAL_ERRORS, _MAX_TYPICAL_ERRORS)
        terms: Tensor = coefficients[..., :1] * departure + coefficients[..., 1:] * start_error
        source_count = has_offset.sum(2).clamp(min=1)
        return (has_offset * terms).sum(2) / (_LR_MULTIPLIER * source_count)


class _SourceCoefficients(nn.Module):
    """Learned values, (leads, sources, columns), that start at 0.

    Each is the sum of a part that all leads share and a part for its lead alone, which learns more slowly.
    """

    def __init__(self, lead_count: int, source_count: int, columns: int) -> None:
        super().__init__()
        self.shared = nn.Parameter(torch.zeros(1, source_count, columns))
        # The part for each lead. "own" is its name in saved weights.
        self.own = nn.Parameter(torch.zeros(lead_count, source_count, columns))

    def forward(self) -> Tensor:
        return _LR_MULTIPLIER * self.shared + self.own


def _log_length(vectors: Tensor) -> Tensor:
    """The log of the length along the last dimension. The constant keeps it finite at a length of 0."""
    return (vectors.square().sum(-1, keepdim=True) + 0.25).log() / 2
