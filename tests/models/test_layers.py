import math

import numpy as np
import pytest
import scipy.fft
import scipy.signal
import torch
from torch import nn

from tcsys.models.neural.cube_layers import ChannelAttention, Cin, ConvRecurrent, bi_interaction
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
    fecam, x = Fecam(9, 4), torch.randn(2, 9, 4)
    for weight in fecam.parameters():
        weight.zero_()
    assert torch.allclose(fecam(x), x, atol=1e-5)
    fecam.by_frequency[2].bias[1:] = -50
    assert torch.allclose(fecam(x), x.mean(1, keepdim=True).expand_as(x), atol=1e-5)


def test_dense_attention_agrees_with_pytorchs():
    ours, theirs, x, memory = (
        Attention(8),
        nn.MultiheadAttention(8, 4, batch_first=True),
        torch.randn(2, 5, 8),
        torch.randn(2, 7, 8),
    )
    theirs.in_proj_weight.copy_(torch.cat([ours.query.weight, ours.key_value.weight]))
    theirs.in_proj_bias.copy_(torch.cat([ours.query.bias, ours.key_value.bias]))
    theirs.out_proj.load_state_dict(ours.out.state_dict())
    assert torch.allclose(ours(x, memory), theirs(x, memory, memory)[0], atol=1e-5)


@pytest.mark.parametrize("sparsity", ["keys", "queries"])
def test_sparse_attention_agrees_with_a_plain_loop(sparsity):
    layer, x = Attention(3, sparsity), torch.randn(1, 40, 3)
    keep = math.ceil(5 * math.log(40))
    query, (key, value) = layer.query(x)[0].numpy(), np.split(layer.key_value(x)[0].numpy(), 2, axis=1)
    scores = query @ key.T / math.sqrt(3)
    peaked = np.argsort(scores.max(1) - scores.mean(1))[-keep:]
    mixed = []
    for index, row in enumerate(scores):
        used = np.argsort(row)[-keep:] if sparsity == "keys" else np.arange(40)
        weights = np.exp(row[used]) if sparsity == "keys" or index in peaked else np.ones(40)
        mixed.append(weights @ value[used] / weights.sum())
    assert torch.allclose(layer(x, x)[0], layer.out(torch.tensor(np.array(mixed)).float()), atol=1e-5)


@pytest.mark.parametrize("sparsity", ["keys", "queries"])
@pytest.mark.parametrize("length", [12, 40])
def test_the_decoder_is_causal(sparsity, length):
    block, x, memory = (
        AttentionBlock(8, 0, sparsity, decoder=True),
        torch.randn(2, length, 8),
        torch.randn(2, 5, 8),
    )
    changed = torch.cat([x[:, :-4], torch.randn(2, 4, 8)], dim=1)
    assert torch.allclose(block(x, memory)[:, :-4], block(changed, memory)[:, :-4], atol=1e-6)
    assert not torch.allclose(block(x, memory)[:, -1], block(changed, memory)[:, -1])


def test_distilling_halves_the_length():
    assert Distil(4)(torch.randn(2, 9, 4)).shape == (2, 5, 4)


def test_temporal_normalisation_keeps_the_level_apart():
    x = 10 * torch.randn(2, 5, 3)
    plain, raised = TemporalNorm(3)(x), TemporalNorm(3)(x + 7)
    assert torch.allclose(plain[..., :3], raised[..., :3], atol=1e-4)
    assert torch.allclose(plain[..., :3].std(1, correction=0), torch.ones(2, 3), atol=1e-2)
    assert torch.allclose(raised[..., 3:] - plain[..., 3:], torch.tensor(7.0), atol=1e-4)


@pytest.mark.parametrize("lstm", [True, False])
def test_a_convolutional_cell_at_one_point_is_pytorchs_own_cell(lstm):
    ours, theirs, x = (
        ConvRecurrent(3, lstm),
        (nn.LSTM if lstm else nn.GRU)(3, 3, batch_first=True),
        torch.randn(2, 5, 3),
    )
    for side, convolve in (("ih", ours.from_input), ("hh", ours.from_state)):
        getattr(theirs, f"weight_{side}_l0").copy_(convolve.weight[..., 1, 1])
        getattr(theirs, f"bias_{side}_l0").copy_(convolve.bias)
    assert torch.allclose(ours(x[..., None, None])[..., 0, 0], theirs(x)[0][:, -1], atol=1e-6)


def test_channel_attention_adds_a_weighed_copy():
    block, x = ChannelAttention(4), torch.randn(1, 4, 5, 5)
    kernels, plain = block.convolve.weight.numpy(), x[0].numpy()
    copy = (
        np.array(
            [
                sum(
                    scipy.signal.correlate2d(field.clip(0), k, "same")
                    for field, k in zip(plain, row, strict=True)
                )
                for row in kernels
            ]
        )
        + block.convolve.bias.numpy()[:, None, None]
    )
    weights = block.weigh(torch.tensor(copy.mean((1, 2)))).numpy()
    assert block(x)[0].numpy() == pytest.approx(plain + weights[:, None, None] * copy, abs=1e-5)


def test_bi_interaction_is_the_sum_over_pairs():
    x = torch.randn(2, 5, 3)
    assert torch.allclose(
        bi_interaction(x), sum(x[:, i] * x[:, j] for i in range(5) for j in range(i)), atol=1e-5
    )


def test_the_cin_agrees_with_a_plain_loop():
    cin, x = Cin(fields=4, maps=3, layers=2), torch.randn(1, 4, 6)
    latest, pooled = list(x[0]), []
    for layer in cin.compress:
        weights = layer.weight.view(3, len(latest), 4)
        latest = [
            sum(w[i, j] * row * x[0, j] for i, row in enumerate(latest) for j in range(4)) for w in weights
        ]
        pooled += [row.sum() for row in latest]
    assert torch.allclose(cin(x)[0], torch.stack(pooled), atol=1e-5)
