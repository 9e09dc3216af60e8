"""Every model's name, kind and default settings. Importing this loads no learning library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tcsys.core.errors import UserError, unknown

Value = int | float | str
Parameters = Mapping[str, Value]

FORECASTER_LEADS = tuple(range(6, 73, 6))
CORRECTOR_LEADS = (24, 48, 72)
# The settings that are words, and those that may be 0. Every other must be positive.
CHOICES = {"sparsity": ("keys", "queries"), "target": ("residual", "absolute")}
MAY_BE_ZERO = ("dropout", "weight_decay", "l2", "epsilon")
NEURAL = "tcsys.models.neural.model:Neural"


@dataclass(frozen=True)
class ModelSpec:
    """
    engine: where its `Model` class is, which is imported only when needed.
    space: its file in tune/. A model without one is not swept.
    needs: what it takes besides the track and one aid.
    seeds: how many fits `train` averages; 0 if the seed changes nothing.
    own: a user's class, a `Model` or a network, and `source`, the file that registered it.
    """

    name: str
    engine: str
    space: str | None = None
    defaults: Parameters = field(default_factory=dict)
    needs: Literal["", "aids", "verified", "cubes"] = ""
    seeds: int = 1
    own: type | None = None
    source: Path | None = None

    @property
    def corrects(self) -> bool:
        return self.name.startswith("correct-")

    def leads(self, wanted: tuple[int, ...] = ()) -> tuple[int, ...]:
        """The leads that it forecasts where `wanted` are asked for. A forecaster gives every 6 h up to the last."""
        if self.corrects:
            return wanted or CORRECTOR_LEADS
        return tuple(range(6, max(*FORECASTER_LEADS, *wanted) + 1, 6))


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
_SVM = _RESIDUAL | {"cost": 0.2, "gamma": 0.5, "epsilon": 0.3}
_KALMAN = {"shared_variance": 0.01, "shared_hours": 720.0, "storm_variance": 0.1, "storm_hours": 48.0}


def _networks(names: str, space: str, defaults: Parameters) -> list[ModelSpec]:
    """Each corrector comes with and without temporal normalisation."""
    endings = ("", "-no-tn") if names.startswith("correct-") else ("",)
    return [ModelSpec(name + ending, NEURAL, space, defaults) for name in names.split() for ending in endings]


MODELS = {
    spec.name: spec
    for spec in (
        ModelSpec("persistence", "tcsys.models.classical.baselines:Persistence", seeds=0),
        ModelSpec("cliper", "tcsys.models.classical.baselines:Cliper", seeds=0),
        *_networks("rnn gru lstm lstm-fecam", "recurrent", _RECURRENT),
        *_networks("transformer", "attention", _TRANSFORMER),
        *_networks("informer informer-lstm", "attention", _INFORMER),
        # One seed moves its error at 72 h by as much as it gains over simpler models.
        ModelSpec("lfinformer", NEURAL, "attention", _INFORMER, seeds=3),
        *_networks("correct-linear", "correct-linear", _CORRECTOR | {"learning_rate": 1e-3}),
        *_networks("correct-gru correct-bilstm correct-transformer", "correct-sequence", _SEQUENCE_CORRECTOR),
        *(
            ModelSpec(f"correct-{cell}-{join}", NEURAL, "correct-cubes", _CUBE_CORRECTOR, "cubes")
            for cell in ("convlstm", "convgru")
            for join in ("wdl", "nfm", "xdeepfm")
        ),
        ModelSpec("correct-svm", "tcsys.models.classical.svm:SupportVectors", "correct-svm", _SVM, seeds=0),
        ModelSpec(
            "correct-xgboost",
            "tcsys.models.classical.trees:XgBoost",
            "correct-xgboost",
            _TREES | {"depth": 3},
        ),
        ModelSpec(
            "correct-lightgbm",
            "tcsys.models.classical.trees:LightGbm",
            "correct-lightgbm",
            _TREES | {"leaves": 8},
        ),
        ModelSpec(
            "correct-kalman",
            "tcsys.models.classical.kalman:Kalman",
            "correct-kalman",
            _KALMAN,
            "verified",
            seeds=0,
        ),
        ModelSpec("correct-blend", NEURAL, "correct-blend", _BLEND, "aids", seeds=5),
    )
}


def model_spec(name: str) -> ModelSpec:
    if name not in MODELS:
        raise UserError(unknown("model", name, MODELS))
    return MODELS[name]
