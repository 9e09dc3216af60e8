"""What becomes of the torn and mistyped lines in an agency's file."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcsys.core.console import say
from tcsys.core.files import Source

CUT_SHORT = "the file stops in the middle of this line; get it again"
# Stands for a wind or pressure that is not a number. It is impossible, so it is counted and left empty.
GARBAGE = -(2**31)
_PLACES_SHOWN = 10


def impossible(times: ArrayLike, lat: ArrayLike, lon: ArrayLike) -> NDArray[np.bool_]:
    """Which fixes have no such date or place."""
    return np.asarray(np.isnat(times) | (np.abs(lat) > 90) | (np.abs(lon) > 360))


def report_bad_lines(source: Source, bad: Sequence[int], total: int) -> None:
    """Warn that the lines numbered `bad` are left out of `total`, or refuse a file that is past trusting."""
    if bad[-1] > source.utf8.count(b"\n"):
        raise source.error(bad[-1], CUT_SHORT)
    if 2 * len(bad) > total:
        raise source.error(bad[0], f"torn or mistyped, as are most of the lines ({len(bad)} of {total})")
    problem = f"left out a torn or mistyped line ({len(bad)} in all)"
    if len(bad) > 1:
        problem += f"; the next are at {', '.join(map(str, bad[1:_PLACES_SHOWN]))}"
    say(f"warning: {source.error(bad[0], problem)}")
