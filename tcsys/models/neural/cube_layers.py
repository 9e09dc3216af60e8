"""Layers of the networks that read cubes. Like those in `layers`, each can be part of a CUDA graph."""

from typing import Literal

import torch
from torch import Tensor, nn

ConvCell = Literal["lstm", "gru"]
_GATE_COUNTS = {"lstm": 4, "gru": 3}


class ConvRecurrent(nn.Module):
    """ConvLSTM or ConvGRU, whose products are 3 x 3 convolutions: (batch, time, channels, y, x) to the last state.

    The gates are in the same order as in `nn.LSTM` and `nn.GRU`.
    """

    def __init__(self, channels: int, cell: ConvCell) -> None:
        super().__init__()
        self.is_lstm = cell == "lstm"
        gate_channels = _GATE_COUNTS[cell] * channels
        self.from_input = nn.Conv2d(channels, gate_channels, kernel_size=3, padding=1)
        self.from_state = nn.Conv2d(channels, gate_channels, kernel_size=3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        hidden = torch.zeros_like(x[:, 0])
        cell_state = hidden
        # The input's terms in the gates do not depend on the state, so all times are convolved at once.
        all_input_terms = self.from_input(x.flatten(0, 1)).unflatten(0, x.shape[:2])
        for input_terms in all_input_terms.unbind(1):
            hidden_terms = self.from_state(hidden)
            if self.is_lstm:
                hidden, cell_state = _lstm_step(input_terms, hidden_terms, cell_state)
            else:
                hidden = _gru_step(input_terms, hidden_terms, hidden)
        return hidden


def _lstm_step(input_terms: Tensor, hidden_terms: Tensor, cell_state: Tensor) -> tuple[Tensor, Tensor]:
    """The next hidden state and cell state."""
    input_gate, forget_gate, candidate, output_gate = (input_terms + hidden_terms).chunk(4, dim=1)
    cell_state = forget_gate.sigmoid() * cell_state + input_gate.sigmoid() * candidate.tanh()
    return output_gate.sigmoid() * cell_state.tanh(), cell_state


def _gru_step(input_terms: Tensor, hidden_terms: Tensor, hidden: Tensor) -> Tensor:
    """The next hidden state."""
    input_reset, input_update, input_candidate = input_terms.chunk(3, dim=1)
    hidden_reset, hidden_update, hidden_candidate = hidden_terms.chunk(3, dim=1)
    reset_gate = (input_reset + hidden_reset).sigmoid()
    candidate = (input_candidate + reset_gate * hidden_candidate).tanh()
    update_gate = (input_update + hidden_update).sigmoid()
    return torch.lerp(candidate, hidden, update_gate)


class ChannelAttention(nn.Module):
    """Residual channel attention on (batch, channels, y, x).

    A convolution of the input is added to it, with a weight for each channel that depends on all the channels' means.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolve = nn.Conv2d(channels, channels, kernel_size=3, padding=1)
        bottleneck = max(channels // 4, 2)
        self.weigh = nn.Sequential(
            nn.Linear(channels, bottleneck), nn.ReLU(), nn.Linear(bottleneck, channels), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        convolved = self.convolve(x.relu())
        channel_weights = self.weigh(convolved.mean((2, 3)))
        output: Tensor = x + convolved * channel_weights[..., None, None]
        return output


def bi_interaction(embeddings: Tensor) -> Tensor:
    """NFM's pooling: (batch, embeddings, width) to the sum over all pairs of their product, (batch, width)."""
    return (embeddings.sum(1).square() - embeddings.square().sum(1)) / 2


class CompressedInteraction(nn.Module):
    """xDeepFM's compressed interaction network (CIN): (batch, embeddings, width) to (batch, layers * maps)."""

    def __init__(self, embedding_count: int, maps: int, layers: int) -> None:
        super().__init__()
        input_counts = [embedding_count if layer == 0 else maps for layer in range(layers)]
        self.compress = nn.ModuleList(
            nn.Linear(input_count * embedding_count, maps, bias=False) for input_count in input_counts
        )

    def forward(self, embeddings: Tensor) -> Tensor:
        first_maps = embeddings.transpose(1, 2)
        maps = first_maps
        pooled = []
        for compress in self.compress:
            products = maps[..., None] * first_maps[..., None, :]
            maps = compress(products.flatten(2))
            pooled.append(maps.sum(1))
        return torch.cat(pooled, dim=-1)
