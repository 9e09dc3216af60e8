"""Paired comparisons of models: skill against a reference, differences, and which is best."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from tcsys.verify.bootstrap import LEVEL, positive_ratio, storm_ratio
from tcsys.verify.common_sample import Rules
from tcsys.verify.metrics import Columns
from tcsys.verify.pairing import Panel

BEST, TIED = "best", "tied"


def ranks(shared: Panel, rules: Rules) -> dict[str, str]:
    """BEST for the model with the least error if it beats every rival significantly; else TIED, for it and for
    the rivals that it does not beat. The claim needs all its tests to pass, so they need no correction for number.
    """
    found: dict[str, str] = {}
    for label in {rules.basis.get(model) for model in shared.models}:
        names = [m for m in sorted(shared.models) if rules.basis.get(m) == label and m not in rules.unranked]
        if len(names) < 2 or not len(shared):
            continue
        error = shared.error[:, [shared.models.index(name) for name in names]]
        leader = error.sum(axis=0).argmin()
        totals, counts = shared.by_storm(error - error[:, [leader]]), shared.by_storm(shared.verified[:, :1])
        p_values = storm_ratio(totals, counts).p_value
        level = [name for name, p_value in zip(names, p_values, strict=True) if p_value > LEVEL]
        found |= dict.fromkeys(level, BEST if len(level) == 1 else TIED)
    return found


def skill(panel: Panel, models: Sequence[str], references: Mapping[str, str], name: str) -> Columns:
    """For each of `models`, the per cent by which its error is under its reference's, on all the starts that
    both have. No third model has a say in that sample. `name` is the references' in the columns' names.
    """
    rivals = [references.get(model, model) for model in models]
    own = panel.error[:, [panel.models.index(model) for model in models]]
    theirs = panel.error[:, [panel.models.index(rival) for rival in rivals]]
    used = ~np.isnan(own + theirs) & np.not_equal(models, rivals)
    ratio = positive_ratio(panel.by_storm(np.where(used, own, 0)), panel.by_storm(np.where(used, theirs, 0)))
    return {
        f"skill_{name}_pct": 100 * (1 - ratio.value),
        f"skill_{name}_low_pct": 100 * (1 - ratio.high),
        f"skill_{name}_high_pct": 100 * (1 - ratio.low),
        f"n_skill_{name}": used.sum(axis=0),
    }


def differences(shared: Panel) -> pd.DataFrame:
    """A row for each pair of models: `model`'s mean error minus `rival`'s, and how often `model` was the nearer."""
    first, second = np.triu_indices(len(shared.models), 1)
    totals, names = shared.by_storm(shared.error), np.array(shared.models)
    change = storm_ratio(totals[:, first] - totals[:, second], shared.by_storm(shared.verified[:, :1]))
    nearer = np.array([(own[:, None] < shared.error).mean(axis=0) for own in shared.error.T])
    return pd.DataFrame(
        {
            "model": names[first],
            "rival": names[second],
            "lead": shared.lead,
            "n": len(shared),
            "storms": len(totals),
            "difference_km": change.value,
            "low_km": change.low,
            "high_km": change.high,
            "p_value": change.p_value,
            "nearer_pct": 100 * nearer[first, second],
        }
    )
