"""Search spaces, read from tune/*.yaml: for each setting a fixed value, a list of choices, or a range."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import yaml
from pydantic import BeforeValidator, create_model

from tcsys.core import shipped
from tcsys.core.errors import UserError
from tcsys.core.settings import Settings, load_settings
from tcsys.models.setting_values import parse_value
from tcsys.models.spec import ModelSpec, Parameters, Value

DimensionKind = Literal["choice", "uniform", "log"]


class Dimension(NamedTuple):
    """The values that one setting may take. `values` are the choices, or the two ends of a range."""

    kind: DimensionKind
    values: tuple[Value, ...]

    def nearest(self, value: Value) -> Value:
        """The allowed value that is nearest to `value`. For a word that is not allowed, that is the first choice."""
        if isinstance(value, str):
            return value if value in self.values else self.values[0]
        if self.kind == "choice":
            return min(self.values, key=lambda choice: abs(float(choice) - value))
        # The middle one of the three is the value, clipped to the range.
        return sorted([*self.values, value], key=float)[1]


# By the setting's name.
Space = dict[str, Dimension]


def load_space(spec: ModelSpec, user_folder: Path | None) -> Space:
    """Read a model's search space. A setting that it leaves out keeps its default.

    The file is the first that exists of: the model's in `user_folder`, its family's there, and its family's in the
    shipped tune/. A plug-in has no family, so without a file of its name nothing is searched.
    """
    model_file = user_folder / f"{spec.name}.yaml" if user_folder else None
    if model_file and model_file.is_file():
        path = model_file
    else:
        path = shipped.find("tune", f"{spec.space}.yaml", user_folder)
    if spec.is_plugin and path != model_file:
        return {}
    settings = load_settings(path, _file_schema(spec))
    space = {name: dimension for name, dimension in settings if dimension is not None}
    if not space and yaml.load(path.read_bytes(), yaml.BaseLoader) != {}:
        raise UserError(
            f"{path} names no setting; remove it to use the usual space, or write {{}} in it to fit the defaults alone"
        )
    return space


def first_trial(space: Space, defaults: Parameters) -> dict[str, Value]:
    """The settings nearest to the defaults, so that a sweep never does worse than they do on validation."""
    return {name: dimension.nearest(defaults[name]) for name, dimension in space.items()}


def count_points(space: Space) -> float:
    """How many different settings the space holds: infinitely many if it has a range."""
    if any(dimension.kind != "choice" for dimension in space.values()):
        return math.inf
    return math.prod(len(dimension.values) for dimension in space.values())


def _file_schema(spec: ModelSpec) -> type[Settings]:
    """A settings class with an optional key for each of the model's settings, but `epochs`, which the study gives."""
    fields: dict[str, Any] = {}
    for name in spec.defaults:
        if name != "epochs":
            parse = BeforeValidator(partial(_parse_dimension, name, spec))
            fields[name] = (Annotated[Any, parse], None)
    return create_model("Space", __base__=Settings, **fields)


def _parse_dimension(name: str, spec: ModelSpec, given: Any) -> Dimension:
    if isinstance(given, dict):
        return _parse_range(name, spec, given)
    texts = given if isinstance(given, list) and given else [given]
    choices = [parse_value(name, spec, text) for text in texts]
    return Dimension(kind="choice", values=tuple(dict.fromkeys(choices)))


def _parse_range(name: str, spec: ModelSpec, given: dict[Any, Any]) -> Dimension:
    wrong_form = "expected a value, a list of choices, {uniform: [low, high]} or {log: [low, high]}"
    if isinstance(spec.defaults[name], str | bool) or len(given) != 1:
        raise ValueError(wrong_form)
    kind, texts = next(iter(given.items()))
    if kind not in ("uniform", "log") or not isinstance(texts, list):
        raise ValueError(wrong_form)
    ends = tuple(parse_value(name, spec, text) for text in texts)
    rises = len(ends) == 2 and float(ends[0]) < float(ends[1])
    if kind == "log" and (not rises or ends[0] == 0):
        raise ValueError(f"{texts} is not a range from a lower to a higher value, above 0")
    if not rises:
        raise ValueError(f"{texts} is not a range from a lower to a higher value")
    return Dimension(kind=kind, values=ends)
