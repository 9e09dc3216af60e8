"""Blocks of the networks. Tensors are (batch, time, width).

No shape here depends on a value and nothing reads a tensor back, so a training step can be a CUDA graph.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

_MAX_HEADS = 4


class Attention(nn.Module):
    """Multi-head attention, dense or ProbSparse, which keeps 5 ln L of L terms.

    `sparsity` "keys" keeps each query's top keys, as the LFInformer paper says. "queries" keeps the queries
    whose scores are most peaked and gives the rest the mean value, as Informer does. With `causal`, "queries"
    acts as "keys", because ranking the queries would let a later one affect an earlier one.
    """

    def __init__(
        self, width: int, sparsity: str | None = None, causal: bool = False, factor: float = 5
    ) -> None:
        super().__init__()
        self.heads, self.causal, self.factor = math.gcd(width, _MAX_HEADS), causal, factor
        self.sparsity = "keys" if sparsity and causal else sparsity
        self.query, self.key_value, self.out = (
            nn.Linear(width, width),
            nn.Linear(width, 2 * width),
            nn.Linear(width, width),
        )

    def forward(self, x: Tensor, memory: Tensor) -> Tensor:
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(x), *self.key_value(memory).chunk(2, dim=-1))
        )
        length = key.shape[2]
        keep = max(math.ceil(self.factor * math.log(length)), 1)
        if self.sparsity and keep < length:
            mixed = self._sparse(query, key, value, keep)
        else:
            mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        out: Tensor = self.out(mixed.transpose(1, 2).flatten(2))
        return out

    def _sparse(self, query: Tensor, key: Tensor, value: Tensor, keep: int) -> Tensor:
        scores = query @ key.transpose(2, 3) / math.sqrt(key.shape[-1])
        if self.causal:
            scores = scores + torch.full(scores.shape[2:], -math.inf, device=scores.device).triu(1)
        if self.sparsity == "keys":
            scores = scores.masked_fill(scores < scores.detach().topk(keep).values[..., -1:], -math.inf)
        else:
            peak = (scores.amax(-1) - scores.mean(-1)).detach()
            scores = scores * (peak >= peak.topk(keep).values[..., -1:])[..., None]
        return scores.softmax(-1) @ value


class AttentionBlock(nn.Module):
    """Self-attention, then for a decoder cross-attention, then a feed-forward layer; each residual and pre-normed."""

    def __init__(self, width: int, dropout: float, sparsity: str | None, decoder: bool = False) -> None:
        super().__init__()
        self.own_norm, self.own = nn.LayerNorm(width), Attention(width, sparsity, causal=decoder)
        if decoder:
            self.cross_norm, self.cross = nn.LayerNorm(width), Attention(width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.drop = nn.Dropout(dropout)

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor:
        normed = self.own_norm(x)
        x = x + self.drop(self.own(normed, normed))
        if memory is not None:
            x = x + self.drop(self.cross(self.cross_norm(x), memory))
        out: Tensor = x + self.drop(self.feed(x))
        return out


class Distil(nn.Module):
    """Informer's distilling: convolution, ELU and max-pooling, which halve the length."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolve = nn.Conv1d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return functional.max_pool1d(functional.elu(self.convolve(x.transpose(1, 2))), 3, 2, 1).transpose(
            1, 2
        )


def dct_matrix(length: int) -> Tensor:
    """The orthonormal DCT-II, (frequency, time). Its transpose is the inverse."""
    steps = torch.arange(length, dtype=torch.float64)
    basis = torch.cos(math.pi * steps[:, None] * (steps + 0.5) / length)
    return functional.normalize(basis, dim=1).float()


class Fecam(nn.Module):
    """Frequency-enhanced channel attention: DCT along time, a weight for each channel and frequency, inverse DCT."""

    basis: Tensor

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.register_buffer("basis", dct_matrix(length), persistent=False)
        self.by_frequency, self.by_channel = (
            nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size)) for size in (length, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        spectrum = x.transpose(1, 2) @ self.basis.T
        logits = self.by_frequency(spectrum) + self.by_channel(spectrum.abs().mean(-1))[..., None]
        # Doubled, so that an untrained block passes its input on at about full strength.
        out: Tensor = (2 * logits.sigmoid() * spectrum) @ self.basis
        return out.transpose(1, 2)


class TemporalNorm(nn.Module):
    """Normalise each feature over the sample's own time axis, and append the level that this removes."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.scale, self.shift = nn.Parameter(torch.ones(features)), nn.Parameter(torch.zeros(features))

    def forward(self, x: Tensor) -> Tensor:
        variance, level = torch.var_mean(x, dim=1, keepdim=True, correction=0)
        shape = (x - level) * torch.rsqrt(variance + 1e-2) * self.scale + self.shift
        return torch.cat([shape, level.expand_as(x)], dim=-1)


def sequence_ends(cell: nn.RNNBase, x: Tensor) -> Tensor:
    """The top layer's last state: the forward pass ends at the last step, and a backward one at the first."""
    states = cell(x)[0]
    return torch.cat([states[:, -1, : cell.hidden_size], states[:, 0, cell.hidden_size :]], dim=-1)


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """An output layer that starts at 0, so that an untrained network leaves its base forecast alone."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
