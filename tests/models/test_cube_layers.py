"""The layers that read cubes, against SciPy, PyTorch and plain loops."""

from itertools import combinations

import numpy as np
import pytest
import scipy.signal
import torch
from torch import nn

from tcsys.models.neural.cube_layers import (
    ChannelAttention,
    CompressedInteraction,
    ConvRecurrent,
    bi_interaction,
)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize(("cell", "pytorch_class"), [("lstm", nn.LSTM), ("gru", nn.GRU)])
def test_a_convolutional_cell_at_one_point_is_pytorchs_cell(cell, pytorch_class):
    ours = ConvRecurrent(3, cell)
    theirs = pytorch_class(3, 3, batch_first=True)
    x = torch.randn(2, 5, 3)
    for side, convolution in (("ih", ours.from_input), ("hh", ours.from_state)):
        getattr(theirs, f"weight_{side}_l0").copy_(convolution.weight[..., 1, 1])
        getattr(theirs, f"bias_{side}_l0").copy_(convolution.bias)
    their_states, _ = theirs(x)
    assert torch.allclose(ours(x[..., None, None])[..., 0, 0], their_states[:, -1], atol=1e-6)


def test_channel_attention_adds_a_weighted_convolution():
    layer = ChannelAttention(4)
    x = torch.randn(1, 4, 5, 5)
    channels = x[0].numpy()
    kernels = layer.convolve.weight.numpy()
    convolved = np.zeros_like(channels) + layer.convolve.bias.numpy()[:, None, None]
    for output, source in np.ndindex(4, 4):
        convolved[output] += scipy.signal.correlate2d(
            channels[source].clip(0), kernels[output, source], "same"
        )
    weights = layer.weigh(torch.tensor(convolved.mean((1, 2)))).numpy()
    assert layer(x)[0].numpy() == pytest.approx(channels + weights[:, None, None] * convolved, abs=1e-5)


def test_bi_interaction_is_the_sum_over_pairs():
    x = torch.randn(2, 5, 3)
    expected = sum(x[:, i] * x[:, j] for i, j in combinations(range(5), 2))
    assert torch.allclose(bi_interaction(x), expected, atol=1e-5)


def test_the_cin_agrees_with_a_plain_loop():
    cin = CompressedInteraction(embedding_count=4, maps=3, layers=2)
    embeddings = torch.randn(4, 6)
    maps = embeddings
    pooled = []
    for layer in cin.compress:
        weights = layer.weight.view(3, len(maps), 4)
        next_maps = torch.zeros(3, 6)
        for output, i, j in np.ndindex(weights.shape):
            next_maps[output] += weights[output, i, j] * maps[i] * embeddings[j]
        maps = next_maps
        pooled.append(maps.sum(1))
    assert torch.allclose(cin(embeddings[None])[0], torch.cat(pooled), atol=1e-5)
