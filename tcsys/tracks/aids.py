"""What an a-deck's aids are, by their ATCF names: which were at hand at a cycle's start, and which are official.

An *early* aid is ready at its start. A *late* one, such as a global model, arrives hours after it, so a forecaster has
only its earlier cycles. An aid of unknown name counts as late.
"""

import re
from collections.abc import Iterable
from enum import IntEnum

import numpy as np
import pandas as pd

from tcsys.core.sphere import wrap_180, wrap_360
from tcsys.tracks.tables import CARQ, INTENSITY_COLUMNS, STEP_HOURS

# The centres' plain or corrected means of other early aids, in order of preference.
_CONSENSUS = ("TVCN", "CONW", "TVCA", "TVCE", "TVCX", "TVDG", "HCCA", "TVCC", "TCON", "CONU", "GFEX", "GUNA")
# Extrapolation, climatology and trajectory models, which are far less skilful than the dynamical ones.
_SIMPLE = {
    "XTRP",
    "CLIP",
    "CLP5",
    "C120",
    "OCD5",
    "TCLP",
    "LBAR",
    "BAMS",
    "BAMM",
    "BAMD",
    "SBAM",
    "MBAM",
    "FBAM",
    "TABS",
    "TABM",
    "TABD",
}
# A late model's earlier cycle, moved to the new fix: AVNI is from 6 h before, and AVN2 from 12 h.
_INTERPOLATED = re.compile(r"[A-Z][A-Z0-9]{2}I|[A-Z]{3}2")
# The warning centres' forecasts, and their interpolated versions.
_OFFICIAL = re.compile(
    r"OF(C[LI2PO]|P[I2])|JTW[CI2]|J120|WRNG|OHPC|OOPC|NWOC"
    r"|RJT[DIZ]|BABJ|BBAJ|BCGZ|VHHH|RPMM|RCTP|RKSL|DEMS|FM[EM]E|NFFN|NZKL|NWBB|ABRF|ADRM|APRF"
)
# These are made after the season, from the best track.
_FROM_BEST_TRACK = {"BCD5", "BCS5", "BCLP"}


class AidKind(IntEnum):
    """From the most skilful at a start to the least. The numbers are part of a stored model's digest."""

    CONSENSUS = 0
    INTERPOLATED = 1
    LATE = 2
    SIMPLE = 3


def kind_of(aid: str) -> AidKind:
    if aid in _CONSENSUS:
        return AidKind.CONSENSUS
    if aid in _SIMPLE:
        return AidKind.SIMPLE
    return AidKind.INTERPOLATED if _INTERPOLATED.fullmatch(aid) else AidKind.LATE


def is_early(aid: str) -> bool:
    return kind_of(aid) != AidKind.LATE


def is_objective(aid: str) -> bool:
    """Whether it is a model's forecast of the day, and not a forecaster's, a fix, or one made after the season."""
    return aid != CARQ and aid not in _FROM_BEST_TRACK and not _OFFICIAL.fullmatch(aid)


def is_operational_deck(aids: Iterable[str]) -> bool:
    """Whether these aids are those of a centre's a-deck, and not only raw models that all arrive late alike."""
    return any(is_early(aid) or not is_objective(aid) for aid in aids)


def find_consensus(aids: Iterable[str]) -> str | None:
    present = set(aids)
    return next((aid for aid in _CONSENSUS if aid in present), None)


def best_at_hand(forecasts: pd.DataFrame, consensus: str | None) -> pd.DataFrame:
    """For each start and lead: the `consensus`, or failing that the aids of the best kind that has a forecast."""
    kinds = {aid: kind_of(aid) for aid in forecasts["model"].unique()}
    rank = forecasts["model"].map(kinds).astype(int).mask(forecasts["model"] == consensus, -1)
    best_rank = rank.groupby([forecasts["storm"], forecasts["init"], forecasts["lead"]]).transform("min")
    return forecasts[rank == best_rank]


def as_received(forecasts: pd.DataFrame, late_aids: Iterable[str]) -> pd.DataFrame:
    """The forecasts, with those of `late_aids` moved to the next cycle, when they were first at hand.

    Their valid times stay as they were, so each lead is 6 h shorter. Rows are interpolated to give the same leads
    as before.
    """
    is_late = forecasts["model"].isin(list(late_aids))
    if not is_late.any():
        return forecasts
    late = forecasts[is_late]
    late = pd.concat([late, _one_step_later(late)])
    late = late.assign(init=late["init"] + np.timedelta64(STEP_HOURS, "h"), lead=late["lead"] - STEP_HOURS)
    return pd.concat([forecasts[~is_late], late[late["lead"] >= 0]], ignore_index=True)


def _one_step_later(forecasts: pd.DataFrame) -> pd.DataFrame:
    """For each row whose forecast's next is more than 6 h later, a row that is interpolated to 6 h later."""
    rows = forecasts.sort_values("lead").reset_index(drop=True)
    columns = rows.columns.intersection(["lat", "lon", *INTENSITY_COLUMNS])
    change = -rows.groupby(["model", "storm", "init"])[["lead", *columns]].diff(-1)
    change["lon"] = wrap_180(change["lon"])
    rows[columns] += change[columns].mul(STEP_HOURS / change["lead"], axis="index")
    rows = rows.assign(lead=rows["lead"] + STEP_HOURS, lon=wrap_360(rows["lon"]))
    return rows[change["lead"] > STEP_HOURS]
