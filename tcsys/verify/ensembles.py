"""Ensembles: which models are members, their mean, and their spread and CRPS."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from tcsys.core.errors import UserError
from tcsys.core.sphere import distance_km
from tcsys.tracks.ensemble import mean_forecast
from tcsys.tracks.tables import joined_basis
from tcsys.verify.metrics import known_mean
from tcsys.verify.pairing import Panel


def find_ensembles(models: Sequence[str], named: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """The members of `NAME-mean` are `NAME-*`, and AEMN's are GEFS's. `named` gives others, by shell patterns."""
    usual = {"AEMN": r"AC00|AP\d\d"} | {
        model: re.escape(model.removesuffix("mean")) + r"\S+" for model in models if model.endswith("-mean")
    }
    found = {
        mean: [model for model in models if model != mean and re.fullmatch(pattern, model)]
        for mean, pattern in usual.items()
        if mean in models
    }
    for mean, patterns in named.items():
        if idle := [each for each in patterns if not any(fnmatchcase(model, each) for model in models)]:
            raise UserError(f"the ensemble {mean}: no model matches {idle[0]!r}")
        found[mean] = [m for m in models if m != mean and any(fnmatchcase(m, each) for each in patterns)]
        if len(found[mean]) < 2:
            raise UserError(f"the ensemble {mean} needs at least 2 members")
    return {mean: members for mean, members in found.items() if len(members) > 1}


def members_mean(forecasts: pd.DataFrame, name: str, members: Sequence[str]) -> pd.DataFrame:
    """The members' mean position, where more than half of them have one."""
    own = forecasts[forecasts["model"].isin(members)]
    return mean_forecast(own, name, least=len(members) // 2 + 1).assign(
        basis=joined_basis(own.get("basis", ()))
    )


def ensemble_scores(mean: Panel, members: Panel) -> dict[str, float]:
    """On the starts that have at least 2 members. Both scores allow for the number at each start.

    `spread_km` is the RMS error that the mean would have if the truth were one more member. For M members, that
    is their RMS distance from their mean times the root of (M + 1) / (M - 1). `crps_km` is the energy score, which
    is CRPS for a position, in its fair form: it does not favour an ensemble for having more members.
    """
    several = members.verified.sum(axis=1) > 1
    members = members.where(several)
    size = members.verified.sum(axis=1)
    lat = members.forecast("lat")
    lon = members.forecast("lon")
    distances = np.zeros(len(members))
    squares = np.zeros(len(members))
    for i in range(1, len(members.models)):
        apart = distance_km(lat[:, [i]], lon[:, [i]], lat[:, :i], lon[:, :i])
        distances += np.nansum(apart, axis=1)
        squares += np.nansum(apart**2, axis=1)
    pairs = size * (size - 1)
    variance = squares / pairs
    return {
        "n_ensemble": len(members),
        "spread_km": float(np.sqrt(known_mean(variance * (size + 1) / size))),
        "ensemble_rmse_km": float(np.sqrt(known_mean(mean.error[several, 0] ** 2))),
        "crps_km": float(known_mean(known_mean(members.error.T) - distances / pairs)),
    }
