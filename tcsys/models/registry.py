"""Every model's name, kind and default settings. Importing this loads no learning library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tcsys.errors import UserError, unknown

Value = int | float | str
Parameters = Mapping[str, Value]

FORECASTER_LEADS = tuple(range(6, 73, 6))
CORRECTOR_LEADS = (24, 48, 72)
# The settings that are words, and those that may be 0. Every other must be positive.
CHOICES = {"sparsity": ("keys", "queries")}
MAY_BE_ZERO = ("dropout", "weight_decay", "l2")


@dataclass(frozen=True)
class ModelSpec:
    """`space` names the file in tune/. A model without one has nothing to sweep."""

    name: str
    engine: Literal["persistence", "cliper", "network", "lightgbm"]
    space: str | None = None
    defaults: Parameters = field(default_factory=dict)

    @property
    def corrects(self) -> bool:
        return self.name.startswith("correct-")

    def leads(self, wanted: tuple[int, ...] = ()) -> tuple[int, ...]:
        """The leads that it forecasts in a study that reports on `wanted`."""
        if self.corrects:
            return wanted or CORRECTOR_LEADS
        return tuple(sorted({*FORECASTER_LEADS, *wanted}))


_NETWORK: dict[str, Value] = {
    "epochs": 12,
    "batch_size": 256,
    "learning_rate": 3e-3,
    "weight_decay": 0.05,
    "dropout": 0.0,
    "networks": 1,
}
_RECURRENT = _NETWORK | {"width": 64, "layers": 1}
_TRANSFORMER = _NETWORK | {"width": 32, "layers": 2}
_CORRECTOR = _NETWORK | {"batch_size": 128, "dropout": 0.1}
_SEQUENCE_CORRECTOR = _CORRECTOR | {"width": 32, "layers": 1}
_TREES: dict[str, Value] = {
    "epochs": 12,
    "learning_rate": 0.03,
    "leaves": 8,
    "min_leaf": 40,
    "feature_share": 0.5,
    "l2": 10.0,
}


def _networks(names: str, space: str, defaults: Parameters) -> list[ModelSpec]:
    """Each corrector comes with and without temporal normalisation."""
    endings = ("", "-no-tn") if names.startswith("correct-") else ("",)
    return [
        ModelSpec(name + ending, "network", space, defaults) for name in names.split() for ending in endings
    ]


MODELS = {
    spec.name: spec
    for spec in (
        ModelSpec("persistence", "persistence"),
        ModelSpec("cliper", "cliper"),
        *_networks("rnn gru lstm lstm-fecam", "recurrent", _RECURRENT),
        *_networks("transformer", "attention", _TRANSFORMER),
        *_networks("informer informer-lstm lfinformer", "attention", _TRANSFORMER | {"sparsity": "keys"}),
        *_networks("correct-linear", "correct-linear", _CORRECTOR | {"learning_rate": 1e-3}),
        *_networks("correct-gru correct-bilstm correct-transformer", "correct-sequence", _SEQUENCE_CORRECTOR),
        ModelSpec("correct-lightgbm", "lightgbm", "correct-trees", _TREES),
    )
}


def model_spec(name: str) -> ModelSpec:
    if name not in MODELS:
        raise UserError(unknown("model", name, MODELS))
    return MODELS[name]
