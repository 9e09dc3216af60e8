"""The layers that read sequences, against SciPy, PyTorch and plain loops."""

import math

import numpy as np
import pytest
import scipy.fft
import torch
from torch import nn

from tcsys.models.neural.layers import Attention, AttentionBlock, Distil, Fecam, TemporalNorm, dct_matrix


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def test_dct_agrees_with_scipy():
    x = torch.randn(14)
    assert (dct_matrix(14) @ x).numpy() == pytest.approx(scipy.fft.dct(x.numpy(), norm="ortho"), abs=1e-5)


def test_fecam_weighs_the_spectrum():
    fecam = Fecam(9, 4)
    x = torch.randn(2, 9, 4)
    for weight in fecam.parameters():
        weight.zero_()
    assert torch.allclose(fecam(x), x, atol=1e-5)
    # With every frequency but the lowest shut out, the mean over time is left.
    fecam.by_frequency[2].bias[1:] = -50
    assert torch.allclose(fecam(x), x.mean(1, keepdim=True).expand_as(x), atol=1e-5)


def test_dense_attention_agrees_with_pytorchs():
    ours = Attention(8)
    theirs = nn.MultiheadAttention(8, 4, batch_first=True)
    x = torch.randn(2, 5, 8)
    memory = torch.randn(2, 7, 8)
    theirs.in_proj_weight.copy_(torch.cat([ours.query.weight, ours.key_value.weight]))
    theirs.in_proj_bias.copy_(torch.cat([ours.query.bias, ours.key_value.bias]))
    theirs.out_proj.load_state_dict(ours.out.state_dict())
    assert torch.allclose(ours(x, memory), theirs(x, memory, memory)[0], atol=1e-5)


@pytest.mark.parametrize("sparsity", ["keys", "queries"])
def test_sparse_attention_agrees_with_a_plain_loop(sparsity):
    layer = Attention(3, sparsity)
    x = torch.randn(1, 40, 3)
    keep_count = math.ceil(5 * math.log(40))
    query = layer.query(x)[0].numpy()
    key, value = np.split(layer.key_value(x)[0].numpy(), 2, axis=1)
    scores = query @ key.T / math.sqrt(3)
    peaked_queries = np.argsort(scores.max(1) - scores.mean(1))[-keep_count:]
    attended = []
    for index, row in enumerate(scores):
        kept_keys = np.argsort(row)[-keep_count:] if sparsity == "keys" else np.arange(40)
        weights = np.exp(row[kept_keys]) if sparsity == "keys" or index in peaked_queries else np.ones(40)
        attended.append(weights @ value[kept_keys] / weights.sum())
    expected = layer.out(torch.tensor(np.array(attended)).float())
    assert torch.allclose(layer(x, x)[0], expected, atol=1e-5)


@pytest.mark.parametrize("sparsity", ["keys", "queries"])
@pytest.mark.parametrize("length", [12, 40])
def test_the_decoder_is_causal(sparsity, length):
    block = AttentionBlock(8, 0, sparsity, decoder=True)
    x = torch.randn(2, length, 8)
    memory = torch.randn(2, 5, 8)
    changed = torch.cat([x[:, :-4], torch.randn(2, 4, 8)], dim=1)
    assert torch.allclose(block(x, memory)[:, :-4], block(changed, memory)[:, :-4], atol=1e-6)
    assert not torch.allclose(block(x, memory)[:, -1], block(changed, memory)[:, -1])


def test_distilling_halves_the_length():
    assert Distil(4)(torch.randn(2, 9, 4)).shape == (2, 5, 4)


def test_temporal_normalisation_keeps_the_level_apart():
    x = 10 * torch.randn(2, 5, 3)
    plain = TemporalNorm(3)(x)
    raised = TemporalNorm(3)(x + 7)
    assert torch.allclose(plain[..., :3], raised[..., :3], atol=1e-4)
    assert torch.allclose(plain[..., :3].std(1, correction=0), torch.ones(2, 3), atol=1e-2)
    assert torch.allclose(raised[..., 3:] - plain[..., 3:], torch.tensor(7.0), atol=1e-4)
