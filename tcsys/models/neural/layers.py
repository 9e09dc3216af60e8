"""Layers of the networks that read sequences. Tensors are (batch, time, width) unless another shape is given.

No shape here depends on a value and no tensor is read back to the host, so a training step can be a CUDA graph.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

_MAX_HEADS = 4
# Added to a variance, so that a feature that hardly changes with time is not magnified.
_TEMPORAL_NORM_EPSILON = 1e-2


class Attention(nn.Module):
    """Multi-head attention, dense or ProbSparse, which keeps `factor` ln L of L terms.

    `sparsity` "keys" keeps each query's top keys, as the LFInformer paper says. "queries" keeps the queries
    whose scores are most peaked and gives the rest the mean value, as Informer does. With `causal`, "queries"
    acts as "keys", because ranking the queries would let a later one affect an earlier one.
    """

    def __init__(
        self, width: int, sparsity: str | None = None, causal: bool = False, factor: float = 5
    ) -> None:
        super().__init__()
        self.head_count = math.gcd(width, _MAX_HEADS)
        self.causal = causal
        self.factor = factor
        self.sparsity = "keys" if sparsity and causal else sparsity
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, memory: Tensor) -> Tensor:
        """The queries come from `x`, and the keys and values from `memory`."""
        query = self.query(x)
        key, value = self.key_value(memory).chunk(2, dim=-1)
        query = self._split_heads(query)
        key = self._split_heads(key)
        value = self._split_heads(value)
        key_count = key.shape[2]
        keep_count = max(math.ceil(self.factor * math.log(key_count)), 1)
        if self.sparsity and keep_count < key_count:
            attended = self._attend_sparsely(query, key, value, keep_count)
        else:
            attended = functional.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        output: Tensor = self.out(attended.transpose(1, 2).flatten(2))
        return output

    def _split_heads(self, x: Tensor) -> Tensor:
        """(batch, time, width) to (batch, heads, time, width / heads)."""
        return torch.unflatten(x, -1, (self.head_count, -1)).transpose(1, 2)

    def _attend_sparsely(self, query: Tensor, key: Tensor, value: Tensor, keep_count: int) -> Tensor:
        scores = query @ key.transpose(2, 3) / math.sqrt(key.shape[-1])
        if self.causal:
            future_mask = torch.full(scores.shape[2:], -math.inf, device=scores.device).triu(1)
            scores = scores + future_mask
        if self.sparsity == "keys":
            lowest_kept = scores.detach().topk(keep_count).values[..., -1:]
            scores = scores.masked_fill(scores < lowest_kept, -math.inf)
        else:
            peakedness = (scores.amax(-1) - scores.mean(-1)).detach()
            lowest_kept = peakedness.topk(keep_count).values[..., -1:]
            # A query whose scores are all 0 gets the mean value.
            scores = scores * (peakedness >= lowest_kept)[..., None]
        return scores.softmax(-1) @ value


class AttentionBlock(nn.Module):
    """Self-attention, then for a decoder cross-attention, then a feed-forward layer; each residual and pre-normed."""

    def __init__(self, width: int, dropout: float, sparsity: str | None, decoder: bool = False) -> None:
        super().__init__()
        # In saved weights, "own" is the self-attention, "cross" the cross-attention and "feed" the feed-forward.
        self.own_norm = nn.LayerNorm(width)
        self.own = Attention(width, sparsity, causal=decoder)
        if decoder:
            self.cross_norm = nn.LayerNorm(width)
            self.cross = Attention(width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor:
        """A decoder is also given `memory`, the encoder's output."""
        normed = self.own_norm(x)
        x = x + self.dropout(self.own(normed, normed))
        if memory is not None:
            x = x + self.dropout(self.cross(self.cross_norm(x), memory))
        output: Tensor = x + self.dropout(self.feed(x))
        return output


class Distil(nn.Module):
    """Informer's distilling: convolution, ELU and max-pooling, which halve the length, rounding up."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolve = nn.Conv1d(width, width, kernel_size=3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        convolved = functional.elu(self.convolve(x.transpose(1, 2)))
        pooled = functional.max_pool1d(convolved, kernel_size=3, stride=2, padding=1)
        return pooled.transpose(1, 2)


def dct_matrix(length: int) -> Tensor:
    """The orthonormal DCT-II, (frequency, time). Its transpose is the inverse."""
    steps = torch.arange(length, dtype=torch.float64)
    cosines = torch.cos(math.pi * steps[:, None] * (steps + 0.5) / length)
    return functional.normalize(cosines, dim=1).float()


class Fecam(nn.Module):
    """Frequency-enhanced channel attention: DCT along time, a weight for each channel and frequency, inverse DCT."""

    dct: Tensor

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.register_buffer("dct", dct_matrix(length), persistent=False)
        self.by_frequency = nn.Sequential(nn.Linear(length, length), nn.ReLU(), nn.Linear(length, length))
        self.by_channel = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, x: Tensor) -> Tensor:
        spectrum = x.transpose(1, 2) @ self.dct.T
        logits = self.by_frequency(spectrum) + self.by_channel(spectrum.abs().mean(-1))[..., None]
        # Doubled, so that an untrained layer passes its input on at about full strength.
        weights = 2 * logits.sigmoid()
        filtered: Tensor = (weights * spectrum) @ self.dct
        return filtered.transpose(1, 2)


class TemporalNorm(nn.Module):
    """Normalises each feature over one sample's time axis, and appends the mean that this removes.

    The output therefore has twice the features of the input.
    """

    def __init__(self, features: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(features))
        self.shift = nn.Parameter(torch.zeros(features))

    def forward(self, x: Tensor) -> Tensor:
        variance, mean = torch.var_mean(x, dim=1, keepdim=True, correction=0)
        anomaly = (x - mean) * torch.rsqrt(variance + _TEMPORAL_NORM_EPSILON)
        return torch.cat([anomaly * self.scale + self.shift, mean.expand_as(x)], dim=-1)


def final_state(rnn: nn.RNNBase, x: Tensor) -> Tensor:
    """Run `rnn` over `x`, and give its top layer's last state in each direction, (batch, directions * width)."""
    _, last_states = rnn(x)
    if isinstance(rnn, nn.LSTM):
        last_states, _ = last_states
    directions = 2 if rnn.bidirectional else 1
    return torch.cat(last_states[-directions:].unbind(), dim=-1)


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """An output layer that starts at 0, so that an untrained network gives persistence or its guidance."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
