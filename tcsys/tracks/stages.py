"""A fix's stage: whether the system was then a tropical cyclone, or what else it was.

A track table's `stage` is one of the four words below, and is missing where the source does not say.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

TROPICAL = "tropical"
SUBTROPICAL = "subtropical"
EXTRATROPICAL = "extratropical"
# Any other system: a wave, a disturbance, a monsoon depression, or a post-tropical or remnant low.
DISTURBANCE = "disturbance"

# The codes of ATCF, HURDAT2 and IBTrACS, and our words in capitals.
LETTER_CODES = {
    **dict.fromkeys(["TD", "TS", "STS", "TY", "ST", "TC", "HU", "HR", "TROPICAL"], TROPICAL),
    **dict.fromkeys(["SD", "SS", "SUBTROPICAL"], SUBTROPICAL),
    **dict.fromkeys(["EX", "ET", "EXTRATROPICAL"], EXTRATROPICAL),
    **dict.fromkeys(["DB", "DS", "LO", "MD", "PT", "WV", "DISTURBANCE"], DISTURBANCE),
}
# CMA's category 0 is "weaker than a depression, or unknown".
CMA_CATEGORIES = {0: DISTURBANCE, **dict.fromkeys(range(1, 7), TROPICAL), 9: EXTRATROPICAL}
# JMA's grade 7 only marks a storm's entry into its area.
JMA_GRADES = {**dict.fromkeys([2, 3, 4, 5, 9], TROPICAL), 6: EXTRATROPICAL}


def from_letters(codes: "pd.Series[str]") -> "pd.Series[str]":
    """The stage of each of `LETTER_CODES`, in either case. Any other text gives a missing value."""
    return from_codes(codes.str.upper(), LETTER_CODES)


def from_codes(codes: ArrayLike, stage_of_code: Mapping[Any, str]) -> "pd.Series[str]":
    """The stage of each code, or a missing value. A series of codes keeps its index."""
    column = pd.Series(codes)
    # Each of the few distinct codes is looked up once, since a table may have a million rows.
    code_of_row, distinct_codes = column.factorize(use_na_sentinel=False)
    stages = pd.array([stage_of_code.get(code) for code in distinct_codes], dtype="str")
    return pd.Series(stages.take(code_of_row), index=column.index)
