"""Each network variant, composed from a few classes."""

from functools import partial

from torch import nn

from tcsys.models.neural.blend import Blend
from tcsys.models.neural.cube_networks import CubeNetwork
from tcsys.models.neural.networks import Builder, EncoderDecoder, Linear, Normalised, Recurrent

_CORRECTORS: dict[str, Builder] = {
    "linear": Linear,
    "gru": partial(Recurrent, cell=nn.GRU),
    "bilstm": partial(Recurrent, cell=nn.LSTM, both_ways=True),
    "transformer": EncoderDecoder,
}
NETWORKS: dict[str, Builder] = {
    "rnn": partial(Recurrent, cell=nn.RNN),
    "gru": partial(Recurrent, cell=nn.GRU),
    "lstm": partial(Recurrent, cell=nn.LSTM),
    "lstm-fecam": partial(Recurrent, cell=nn.LSTM, fecam=True),
    "transformer": EncoderDecoder,
    "informer": partial(EncoderDecoder, informer=True),
    "informer-lstm": partial(EncoderDecoder, informer=True, lstm=True),
    "lfinformer": partial(EncoderDecoder, informer=True, fecam=True, lstm=True),
    **{f"correct-{name}": partial(Normalised, build) for name, build in _CORRECTORS.items()},
    **{f"correct-{name}-no-tn": build for name, build in _CORRECTORS.items()},
    **{
        f"correct-{cell}-{join}": partial(CubeNetwork, lstm=cell == "convlstm", join=join)
        for cell in ("convlstm", "convgru")
        for join in ("wdl", "nfm", "xdeepfm")
    },
    "correct-blend": Blend,
}
