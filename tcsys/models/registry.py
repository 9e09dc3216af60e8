"""The table of every model: its name, class and default settings.

To add a model, write its class in a file under classical/ or neural/, and give it a row in `_BUILT_IN` with a
function that imports the class. The imports are inside functions so that this module loads no learning library.

A `Model` has a row such as `ModelSpec("mine", _load_mine)`. `Cliper`, in classical/baselines.py, is one to copy.
A network has a row such as `_network("mlp", _load_mlp, defaults=NETWORK_DEFAULTS | {"width": 64})`. It is built
from a `Shape` and those settings, as `LinearNetwork` is in neural/networks.py.
"""

from functools import partial

from tcsys.core.errors import UserError, describe_unknown
from tcsys.models.spec import ModelSpec, Parameters, Value

# The settings that are words, and those that may be 0. Every other setting must be positive.
CHOICES = {"sparsity": ("keys", "queries"), "target": ("residual", "absolute")}
MAY_BE_ZERO = ("dropout", "weight_decay", "l2", "epsilon")

# What the training loop takes. A plug-in's network gets these too.
NETWORK_DEFAULTS: dict[str, Value] = {
    "epochs": 12,
    "batch_size": 256,
    "learning_rate": 3e-3,
    "weight_decay": 0.05,
}
_NETWORK = NETWORK_DEFAULTS | {"dropout": 0.0}
_RECURRENT = _NETWORK | {"width": 64, "layers": 1}
_TRANSFORMER = _NETWORK | {"width": 32, "layers": 2}
_INFORMER = _TRANSFORMER | {"sparsity": "keys"}
_RESIDUAL: dict[str, Value] = {"target": "residual"}
_CORRECTOR = _NETWORK | _RESIDUAL | {"batch_size": 128, "dropout": 0.1}
_LINEAR_CORRECTOR = _CORRECTOR | {"learning_rate": 1e-3}
_SEQUENCE_CORRECTOR = _CORRECTOR | {"width": 32, "layers": 1}
_CUBE_CORRECTOR = _CORRECTOR | {"batch_size": 64, "width": 16, "channels": 8}
_BLEND = _NETWORK | {
    "epochs": 8,
    "batch_size": 128,
    "learning_rate": 7e-3,
    "weight_decay": 0.3,
    "dropout": 0.3,
    "width": 32,
}
_TREES = _RESIDUAL | {"epochs": 12, "learning_rate": 0.03, "min_leaf": 40, "feature_share": 0.5, "l2": 10.0}
_XGBOOST = _TREES | {"depth": 3}
_LIGHTGBM = _TREES | {"leaves": 8}
_SVM = _RESIDUAL | {"cost": 0.2, "gamma": 0.5, "epsilon": 0.3}
_KALMAN = {"shared_variance": 0.01, "shared_hours": 720.0, "storm_variance": 0.1, "storm_hours": 48.0}


def _load_persistence() -> type:
    from tcsys.models.classical.baselines import Persistence

    return Persistence


def _load_cliper() -> type:
    from tcsys.models.classical.baselines import Cliper

    return Cliper


def _load_svm() -> type:
    from tcsys.models.classical.svm import SvmCorrector

    return SvmCorrector


def _load_xgboost() -> type:
    from tcsys.models.classical.trees import XgBoostCorrector

    return XgBoostCorrector


def _load_lightgbm() -> type:
    from tcsys.models.classical.trees import LightGbmCorrector

    return LightGbmCorrector


def _load_kalman() -> type:
    from tcsys.models.classical.kalman import KalmanCorrector

    return KalmanCorrector


def _load_linear() -> type:
    from tcsys.models.neural.networks import LinearNetwork

    return LinearNetwork


def _load_recurrent() -> type:
    from tcsys.models.neural.networks import RecurrentNetwork

    return RecurrentNetwork


def _load_encoder_decoder() -> type:
    from tcsys.models.neural.networks import EncoderDecoder

    return EncoderDecoder


def _load_cube_network() -> type:
    from tcsys.models.neural.cube_networks import CubeNetwork

    return CubeNetwork


def _load_blend() -> type:
    from tcsys.models.neural.blend import BlendNetwork

    return BlendNetwork


def _load_deck_blend() -> type:
    from tcsys.models.classical.deck_blend import DeckBlend

    return DeckBlend


# What the rows of each family of networks have in common.
_network = partial(ModelSpec, is_network=True)
_recurrent = partial(_network, load_class=_load_recurrent, defaults=_RECURRENT, space="recurrent")
_attention = partial(_network, load_class=_load_encoder_decoder, defaults=_INFORMER, space="attention")
_linear_corrector = partial(_network, corrects=True, defaults=_LINEAR_CORRECTOR, space="correct-linear")
_sequence_corrector = partial(_network, corrects=True, defaults=_SEQUENCE_CORRECTOR, space="correct-sequence")
_cube_corrector = partial(
    _network,
    load_class=_load_cube_network,
    corrects=True,
    needs="cubes",
    defaults=_CUBE_CORRECTOR,
    space="correct-cubes",
)
_BILSTM: Parameters = {"cell": "lstm", "bidirectional": True}

_BUILT_IN = (
    ModelSpec("persistence", _load_persistence, seeds=0),
    ModelSpec("cliper", _load_cliper, seeds=0),
    _recurrent("rnn", architecture={"cell": "rnn"}),
    _recurrent("gru", architecture={"cell": "gru"}),
    _recurrent("lstm", architecture={"cell": "lstm"}),
    _recurrent("lstm-fecam", architecture={"cell": "lstm", "fecam": True}),
    _attention("transformer", defaults=_TRANSFORMER),
    _attention("informer", architecture={"informer": True}),
    _attention("informer-lstm", architecture={"informer": True, "lstm": True}),
    # It averages 3 seeds, since the seed moves its error at 72 h by as much as it gains over simpler models.
    _attention("lfinformer", architecture={"informer": True, "fecam": True, "lstm": True}, seeds=3),
    _linear_corrector("correct-linear", _load_linear, temporal_norm=True),
    _linear_corrector("correct-linear-no-tn", _load_linear),
    _sequence_corrector("correct-gru", _load_recurrent, architecture={"cell": "gru"}, temporal_norm=True),
    _sequence_corrector("correct-gru-no-tn", _load_recurrent, architecture={"cell": "gru"}),
    _sequence_corrector("correct-bilstm", _load_recurrent, architecture=_BILSTM, temporal_norm=True),
    _sequence_corrector("correct-bilstm-no-tn", _load_recurrent, architecture=_BILSTM),
    _sequence_corrector("correct-transformer", _load_encoder_decoder, temporal_norm=True),
    _sequence_corrector("correct-transformer-no-tn", _load_encoder_decoder),
    _cube_corrector("correct-convlstm-wdl", architecture={"cell": "lstm", "join": "wdl"}),
    _cube_corrector("correct-convlstm-nfm", architecture={"cell": "lstm", "join": "nfm"}),
    _cube_corrector("correct-convlstm-xdeepfm", architecture={"cell": "lstm", "join": "xdeepfm"}),
    _cube_corrector("correct-convgru-wdl", architecture={"cell": "gru", "join": "wdl"}),
    _cube_corrector("correct-convgru-nfm", architecture={"cell": "gru", "join": "nfm"}),
    _cube_corrector("correct-convgru-xdeepfm", architecture={"cell": "gru", "join": "xdeepfm"}),
    ModelSpec("correct-svm", _load_svm, corrects=True, defaults=_SVM, space="correct-svm", seeds=0),
    ModelSpec("correct-xgboost", _load_xgboost, corrects=True, defaults=_XGBOOST, space="correct-xgboost"),
    ModelSpec(
        "correct-lightgbm", _load_lightgbm, corrects=True, defaults=_LIGHTGBM, space="correct-lightgbm"
    ),
    ModelSpec(
        "correct-kalman",
        _load_kalman,
        corrects=True,
        needs="verified",
        defaults=_KALMAN,
        space="correct-kalman",
        seeds=0,
    ),
    _network(
        "correct-blend",
        _load_blend,
        corrects=True,
        needs="aids",
        defaults=_BLEND,
        space="correct-blend",
        seeds=5,
    ),
)

# What `correct-blend` is where its aids are those of a centre's a-decks. It has no search space.
DECK_BLEND = ModelSpec(
    "correct-blend",
    _load_deck_blend,
    corrects=True,
    needs="aids",
    defaults={"l2": 2.0, "half_life_years": 6.0},
    seeds=0,
    refits=True,
)

# By name. `tcsys.register` adds plug-ins.
MODELS = {spec.name: spec for spec in _BUILT_IN}


def model_spec(name: str) -> ModelSpec:
    if name not in MODELS:
        raise UserError(describe_unknown("model", name, MODELS))
    return MODELS[name]
