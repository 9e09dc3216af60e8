"""The failures that tcsys expects. Any other exception is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in a command, a setting or an input file. The message says how to mend it."""


class NoCubes(UserError):
    """The fields that a model needs are not to be had, so a study skips it. The text is the reason."""


class CaseFailure(Exception):
    """One WRF case cannot go on. `cause` is a key of `tcsys.wrf.diagnosis.CAUSES`."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail


def unknown(kind: str, value: str, choices: Iterable[str]) -> str:
    """Word a bad choice, with the nearest good one or else all of them."""
    known = list(choices)
    if close := get_close_matches(value, known, n=1):
        return f"unknown {kind} {value!r}; did you mean {close[0]!r}?"
    shown = ", ".join(known[:40]) + (", ..." if len(known) > 40 else "")
    return f"unknown {kind} {value!r}; " + (f"choose from {shown}" if known else "there are none")
