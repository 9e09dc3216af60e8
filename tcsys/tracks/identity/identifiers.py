"""What a storm's identifier says, and how far it can be trusted to mean one storm."""

import pandas as pd

# An invest's number, or a word for no name, may pass to another system after this long.
PLACEHOLDER_GAP = pd.Timedelta(hours=72)
_INVEST = r"[A-Z]{2}9\d{5}(-\d+)?|9\d[A-Z]"
_NO_NAME = r"un.?named|not.?named|no.?name|\(?nameless\)?|unknown|invest.*|td|-+"


def is_invest(storms: "pd.Series[str]") -> "pd.Series[bool]":
    """ATCF's numbers from 90 are for systems that are being watched."""
    return storms.str.fullmatch(_INVEST)


def is_placeholder(storms: "pd.Series[str]") -> "pd.Series[bool]":
    return is_invest(storms) | storms.str.fullmatch(f"(?:{_NO_NAME})", case=False)


def is_name(storms: "pd.Series[str]") -> "pd.Series[bool]":
    return storms.str.fullmatch(r"\D{2,}")
