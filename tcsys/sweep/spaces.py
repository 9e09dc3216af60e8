"""Search spaces, read from tune/*.yaml: for each setting a fixed value, a list of choices, or a range."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import yaml
from pydantic import BeforeValidator, TypeAdapter, create_model

from tcsys.core import shipped
from tcsys.core.errors import UserError
from tcsys.core.settings import Settings, load
from tcsys.models.registry import CHOICES, MAY_BE_ZERO, ModelSpec, Parameters, Value

# Exclusive upper limits, and inclusive lower ones above the usual.
_BELOW = {"dropout": 1, "feature_share": 1 + 1e-9}
_AT_LEAST = {"leaves": 2}


class Dimension(NamedTuple):
    """`values` are the choices, or the two ends of a range."""

    kind: Literal["choice", "uniform", "log"]
    values: tuple[Value, ...]

    def nearest(self, value: Value) -> Value:
        if isinstance(value, str):
            return value if value in self.values else self.values[0]
        if self.kind == "choice":
            return min(self.values, key=lambda choice: abs(float(choice) - value))
        return sorted([*self.values, value], key=float)[1]


Space = dict[str, Dimension]


def load_space(spec: ModelSpec, own: Path | None) -> Space:
    """Read the model's own file in the folder `own`, or else its family's. A setting left out keeps its default."""
    fields: dict[str, Any] = {
        name: (
            Annotated[Any, BeforeValidator(lambda given, name=name: _dimension(name, spec, given))],
            None,
        )
        for name in spec.defaults
        if name != "epochs"
    }
    mine = own / f"{spec.name}.yaml" if own else None
    path = mine if mine and mine.is_file() else shipped.find("tune", f"{spec.space}.yaml", own)
    if spec.own and path != mine:
        return {}
    read = load(path, create_model("Space", __base__=Settings, **fields))
    space = {name: dimension for name, dimension in read if dimension}
    if not space and yaml.load(path.read_bytes(), yaml.BaseLoader) != {}:
        raise UserError(
            f"{path} names no setting; remove it to use the usual space, or write {{}} in it to fit the defaults alone"
        )
    return space


def first_trial(space: Space, defaults: Parameters) -> dict[str, Value]:
    """The point nearest to the defaults, so that a sweep never does worse than they do on validation."""
    return {name: dimension.nearest(defaults[name]) for name, dimension in space.items()}


def _dimension(name: str, spec: ModelSpec, given: Any) -> Dimension:
    default = spec.defaults[name]
    if not isinstance(given, dict):
        choices = given if isinstance(given, list) and given else [given]
        return Dimension("choice", tuple(dict.fromkeys(_value(name, spec, text) for text in choices)))
    kind, ends = next(iter(given.items()), (None, None))
    if (
        isinstance(default, str | bool)
        or len(given) > 1
        or kind not in ("uniform", "log")
        or not isinstance(ends, list)
    ):
        raise ValueError("expected a value, a list of choices, {uniform: [low, high]} or {log: [low, high]}")
    values = tuple(_value(name, spec, text) for text in ends)
    if len(values) != 2 or float(values[0]) >= float(values[1]) or (kind == "log" and not values[0]):
        raise ValueError(
            f"{ends} is not a range from a lower to a higher value" + ", above 0" * (kind == "log")
        )
    return Dimension(kind, values)


def _value(name: str, spec: ModelSpec, text: Any) -> Value:
    default = spec.defaults[name]
    if isinstance(default, str):
        if not isinstance(text, str):
            raise ValueError(f"expected a word, not {text!r}")
        if name in CHOICES and text not in CHOICES[name]:
            raise ValueError(f"expected one of {', '.join(CHOICES[name])}, not {text!r}")
        return str(text)
    if isinstance(default, bool):
        try:
            return TypeAdapter(bool).validate_python(text)
        except ValueError:
            raise ValueError(f"expected true or false, not {text!r}") from None
    if not isinstance(default, int | float):
        raise ValueError(f"its default, {default!r}, is not a number, a word, true or false")
    try:
        value = type(default)(text)
    except (TypeError, ValueError):
        raise ValueError(f"expected a {'whole ' * isinstance(default, int)}number, not {text!r}") from None
    if spec.own and math.isfinite(value):
        return value
    if not _AT_LEAST.get(name, 0) <= value < _BELOW.get(name, math.inf) or not (value or name in MAY_BE_ZERO):
        raise ValueError(f"{text} is out of range")
    return value
