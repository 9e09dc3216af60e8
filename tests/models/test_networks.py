"""Each network in the registry is built of the layers that its name and the manual promise."""

import pytest
import torch
from learning_data import TRACKS
from torch import nn

from tcsys.models.neural.blend import BlendNetwork
from tcsys.models.neural.cube_layers import ChannelAttention, CompressedInteraction, ConvRecurrent
from tcsys.models.neural.cube_networks import CubeNetwork
from tcsys.models.neural.layers import Attention, AttentionBlock, Distil, Fecam, TemporalNorm
from tcsys.models.registry import MODELS
from tcsys.models.trained import build_model
from tcsys.samples.samples import build_samples

INFORMER = {"Transformer", "ProbSparse", "Distil"}
CUBE_NETWORK = {"TemporalNorm", "BiLSTM", "ChannelAttention"}
EXPECTED_LAYERS = {
    "rnn": {"RNN"},
    "gru": {"GRU"},
    "lstm": {"LSTM"},
    "lstm-fecam": {"LSTM", "Fecam"},
    "transformer": {"Transformer"},
    "informer": INFORMER,
    "informer-lstm": INFORMER | {"LSTM"},
    "lfinformer": INFORMER | {"LSTM", "Fecam"},
    "correct-linear": {"TemporalNorm"},
    "correct-linear-no-tn": set(),
    "correct-gru": {"TemporalNorm", "GRU"},
    "correct-gru-no-tn": {"GRU"},
    "correct-bilstm": {"TemporalNorm", "BiLSTM"},
    "correct-bilstm-no-tn": {"BiLSTM"},
    "correct-transformer": {"TemporalNorm", "Transformer"},
    "correct-transformer-no-tn": {"Transformer"},
    "correct-convlstm-wdl": CUBE_NETWORK | {"ConvLSTM"},
    "correct-convlstm-nfm": CUBE_NETWORK | {"ConvLSTM", "bi-interaction"},
    "correct-convlstm-xdeepfm": CUBE_NETWORK | {"ConvLSTM", "CompressedInteraction"},
    "correct-convgru-wdl": CUBE_NETWORK | {"ConvGRU"},
    "correct-convgru-nfm": CUBE_NETWORK | {"ConvGRU", "bi-interaction"},
    "correct-convgru-xdeepfm": CUBE_NETWORK | {"ConvGRU", "CompressedInteraction"},
    "correct-blend": {"TemporalNorm", "GRU", "BlendNetwork"},
}


def name_layer(module):
    """The name of a module that tells one variant from another, or None for any other module."""
    match module:
        case nn.LSTM(bidirectional=True):
            return "BiLSTM"
        case (
            nn.RNNBase()
            | Distil()
            | Fecam()
            | TemporalNorm()
            | ChannelAttention()
            | CompressedInteraction()
            | BlendNetwork()
        ):
            return type(module).__name__
        case AttentionBlock():
            return "Transformer"
        case Attention(sparsity="keys"):
            return "ProbSparse"
        case ConvRecurrent():
            return "ConvLSTM" if module.is_lstm else "ConvGRU"
        case CubeNetwork(join="nfm"):
            return "bi-interaction"
    return None


@pytest.mark.parametrize("name", EXPECTED_LAYERS)
def test_a_network_has_its_layers_and_they_all_affect_its_output(name):
    spec = MODELS[name]
    samples = build_samples(TRACKS[:10], spec.leads())
    torch.manual_seed(0)
    inputs = [torch.randn(2, 9, 6), torch.randn(2, 4)]
    if spec.needs == "cubes":
        inputs.append(torch.randn(2, 5, 2, 7, 7))
    if spec.needs == "aids":
        inputs.append(torch.rand(2, 3, 5, 6).round())
    network = build_model(spec, spec.defaults).build_network(inputs, samples)
    assert {name_layer(module) for module in network.modules()} - {None} == EXPECTED_LAYERS[name]

    output = network(*inputs)
    assert output.shape == (2, len(spec.leads()), 2)
    output.sum().backward()
    unused_weights = [key for key, weight in network.named_parameters() if weight.grad is None]
    assert unused_weights == []
