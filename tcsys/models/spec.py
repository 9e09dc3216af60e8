"""`ModelSpec`, which describes a model without loading it. This module imports no numerical library."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

# A model's settings, such as {"width": 64, "target": "residual"}.
Value = int | float | str
Parameters = Mapping[str, Value]

CORRECTOR_LEADS = (24, 48, 72)
_FORECASTER_STEP_HOURS = 6
_FORECASTER_LAST_LEAD = 72


@dataclass(frozen=True)
class ModelSpec:
    """One row of the registry.

    load_class: imports and returns its class: a `Model`, or if `is_network` a PyTorch module.
    corrects: whether it is a corrector. Otherwise it is a forecaster, which takes the track alone.
    needs: what a corrector takes besides the track and one aid. See `tcsys.samples.extras`.
    defaults: the settings that `train` uses and a sweep can vary.
    space: the name of its search space in tune/. A model without one is not swept, and is fitted with its defaults.
    seeds: how many fits `train` averages. Give 0 for a model with nothing random in it, which is fitted once.
    refits: whether validation chooses nothing for it, so that it never falls back to its guidance, and is fitted
        again to all the storms once the validation storms have given its error and its radii.
    architecture: a network's fixed options. It is built as `load_class()(shape, parameters, **architecture)`.
    temporal_norm: whether a network is wrapped in `WithTemporalNorm`.
    is_plugin: whether a user added it with `tcsys.register`.
    plugin_file: the plug-in file that did so, if tcsys ran one.
    """

    name: str
    load_class: Callable[[], type]
    corrects: bool = False
    needs: Literal["", "aids", "verified", "cubes"] = ""
    defaults: Parameters = field(default_factory=dict)
    space: str | None = None
    seeds: int = 1
    refits: bool = False
    is_network: bool = False
    architecture: Mapping[str, Value] = field(default_factory=dict)
    temporal_norm: bool = False
    is_plugin: bool = False
    plugin_file: Path | None = None

    def leads(self, wanted: tuple[int, ...] = ()) -> tuple[int, ...]:
        """The leads that it forecasts where `wanted` are asked for. A forecaster gives every 6 h up to the last."""
        if self.corrects:
            return wanted or CORRECTOR_LEADS
        last_lead = max([_FORECASTER_LAST_LEAD, *wanted])
        return tuple(range(_FORECASTER_STEP_HOURS, last_lead + 1, _FORECASTER_STEP_HOURS))
