"""The failures that tcsys expects. Any other exception is a bug.

Every module imports this one, so it imports only the standard library.
"""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_CHOICES_SHOWN = 40


class UserError(Exception):
    """A mistake in a command, a setting or an input file. The message says how to mend it."""


class NoCubes(UserError):
    """The cubes that a model needs cannot be made, so a study skips the model. The message says why."""


class CaseFailure(Exception):
    """One WRF case cannot go on. `cause` is a key of `tcsys.wrf.diagnosis.CAUSES`."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail


def describe_unknown(kind: str, value: str, choices: Iterable[str]) -> str:
    """The message for a `value` that is not among `choices`. It suggests the nearest one, or else lists them."""
    choices = list(choices)
    problem = f"unknown {kind} {value!r}"
    if not choices:
        return f"{problem}; there are none"
    if nearest := get_close_matches(value, choices, n=1):
        return f"{problem}; did you mean {nearest[0]!r}?"
    listing = ", ".join(choices[:_MAX_CHOICES_SHOWN])
    if len(choices) > _MAX_CHOICES_SHOWN:
        listing += ", ..."
    return f"{problem}; choose from {listing}"
