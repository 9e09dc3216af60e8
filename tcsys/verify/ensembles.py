"""Ensembles: which models are members, their mean, and their spread and CRPS."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from tcsys.core.errors import UserError
from tcsys.core.sphere import distance_km
from tcsys.tracks.ensemble import mean_forecast
from tcsys.tracks.tables import join_basis
from tcsys.verify.lead_errors import LeadErrors
from tcsys.verify.metrics import nan_mean

# GEFS's mean and members, as a-decks name them.
_GEFS_MEAN = "AEMN"
_GEFS_MEMBERS = r"AC00|AP\d\d"


def find_ensembles(models: Sequence[str], patterns: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """The members of each ensemble mean that has at least 2.

    The members of `NAME-mean` are `NAME-*`, and those of AEMN are GEFS's. `patterns` gives the members of other
    means, as shell patterns.
    """
    ensembles = _ensembles_by_naming(models)
    for mean, member_patterns in patterns.items():
        ensembles[mean] = _matching_members(models, mean, member_patterns)
    return {mean: members for mean, members in ensembles.items() if len(members) > 1}


def _ensembles_by_naming(models: Sequence[str]) -> dict[str, list[str]]:
    expressions = {_GEFS_MEAN: _GEFS_MEMBERS} if _GEFS_MEAN in models else {}
    for model in models:
        if model.endswith("-mean"):
            expressions[model] = re.escape(model.removesuffix("mean")) + r"\S+"
    ensembles = {}
    for mean, expression in expressions.items():
        ensembles[mean] = [model for model in models if model != mean and re.fullmatch(expression, model)]
    return ensembles


def _matching_members(models: Sequence[str], mean: str, patterns: Sequence[str]) -> list[str]:
    matched = set()
    for pattern in patterns:
        matches = {model for model in models if fnmatchcase(model, pattern)}
        if not matches:
            raise UserError(f"the ensemble {mean}: no model matches {pattern!r}")
        matched |= matches
    members = [model for model in models if model in matched and model != mean]
    if len(members) < 2:
        raise UserError(f"the ensemble {mean} needs at least 2 members")
    return members


def ensemble_mean(forecasts: pd.DataFrame, name: str, members: Sequence[str]) -> pd.DataFrame:
    """The members' mean position as the model `name`, where more than half of them have a position."""
    member_rows = forecasts[forecasts["model"].isin(members)]
    majority = len(members) // 2 + 1
    mean = mean_forecast(member_rows, name, majority)
    return mean.assign(basis=join_basis(member_rows.get("basis", ())))


def ensemble_scores(mean: LeadErrors, members: LeadErrors) -> dict[str, float]:
    """Spread and CRPS, on the starts that have at least 2 members. Both allow for the number at each start.

    `spread_km` is the RMS error that the mean would have if the best track were one more member. For M members,
    that is their RMS distance from their mean times the root of (M + 1) / (M - 1). `crps_km` is the energy score,
    which is CRPS for a position, in its fair form: it does not favour an ensemble for having more members.
    """
    has_two_members = members.verified.sum(axis=1) > 1
    members = members.of_starts(has_two_members)
    size = members.verified.sum(axis=1)
    lat = members.forecast("lat")
    lon = members.forecast("lon")
    # For each start, sums over the pairs of members.
    distances = np.zeros(len(members))
    squared_distances = np.zeros(len(members))
    for i in range(1, len(members.models)):
        to_earlier_members = distance_km(lat[:, [i]], lon[:, [i]], lat[:, :i], lon[:, :i])
        distances += np.nansum(to_earlier_members, axis=1)
        squared_distances += np.nansum(to_earlier_members**2, axis=1)
    ordered_pairs = size * (size - 1)
    variance = squared_distances / ordered_pairs
    mean_member_error = nan_mean(members.km.T)
    return {
        "n_ensemble": len(members),
        "spread_km": float(np.sqrt(nan_mean(variance * (size + 1) / size))),
        "ensemble_rmse_km": float(np.sqrt(nan_mean(mean.km[has_two_members, 0] ** 2))),
        "crps_km": float(nan_mean(mean_member_error - distances / ordered_pairs)),
    }
