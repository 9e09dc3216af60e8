"""Check the value of a model's setting, which a user gives in a search space, on the command line or in Python."""

import math
from collections.abc import Mapping
from typing import Any

from tcsys.core.errors import UserError, describe_unknown
from tcsys.models.registry import CHOICES, MAY_BE_ZERO
from tcsys.models.spec import ModelSpec, Parameters, Value

# Limits on the built-in models' settings. A value may equal its lower limit, but must be below its upper one.
_LOWER_LIMITS = {"leaves": 2}
_UPPER_LIMITS = {"dropout": 1, "feature_share": 1 + 1e-9}
_SWITCHES = {
    **dict.fromkeys(["1", "on", "t", "true", "y", "yes"], True),
    **dict.fromkeys(["0", "off", "f", "false", "n", "no"], False),
}


def with_settings(spec: ModelSpec, settings: Mapping[str, object]) -> Parameters:
    """The model's defaults, with these values or their texts in place of some. A wrong one is a `UserError`."""
    parameters = dict(spec.defaults)
    for name, value in settings.items():
        if not spec.defaults:
            raise UserError(f"{spec.name} has no settings")
        if name not in spec.defaults:
            raise UserError(f"{spec.name}: {describe_unknown('setting', name, spec.defaults)}")
        try:
            parameters[name] = parse_value(name, spec, str(value))
        except ValueError as error:
            raise UserError(f"{spec.name}: {name}: {error}") from None
    return parameters


def parse_value(name: str, spec: ModelSpec, text: Any) -> Value:
    """Convert text to the type of the setting's default. A wrong value is a `ValueError`."""
    default = spec.defaults[name]
    if isinstance(default, str):
        return _parse_word(name, text)
    if isinstance(default, bool):
        return _parse_switch(text)
    if not isinstance(default, int | float):
        raise ValueError(f"its default, {default!r}, is not a number, a word, true or false")
    try:
        number = type(default)(text)
    except (TypeError, ValueError):
        expected = "a whole number" if isinstance(default, int) else "a number"
        raise ValueError(f"expected {expected}, not {text!r}") from None
    # tcsys knows no limits for a plug-in's settings.
    is_allowed = math.isfinite(number) if spec.is_plugin else _is_within_limits(name, number)
    if not is_allowed:
        raise ValueError(f"{text} is out of range")
    return number


def _parse_word(name: str, text: Any) -> str:
    if not isinstance(text, str):
        raise ValueError(f"expected a word, not {text!r}")
    if name in CHOICES and text not in CHOICES[name]:
        raise ValueError(f"expected one of {', '.join(CHOICES[name])}, not {text!r}")
    return text


def _parse_switch(text: Any) -> bool:
    word = str(text).lower()
    if word not in _SWITCHES:
        raise ValueError(f"expected true or false, not {text!r}")
    return _SWITCHES[word]


def _is_within_limits(name: str, number: float) -> bool:
    if number == 0 and name not in MAY_BE_ZERO:
        return False
    return _LOWER_LIMITS.get(name, 0) <= number < _UPPER_LIMITS.get(name, math.inf)
