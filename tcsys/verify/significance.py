"""Paired comparisons of models: skill against a reference, differences, and which model is best."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from tcsys.core.sphere import Floats
from tcsys.verify.bootstrap import SIGNIFICANCE_LEVEL, positive_ratio, storm_ratio
from tcsys.verify.lead_errors import LeadErrors
from tcsys.verify.metrics import ScoreColumns
from tcsys.verify.rules import ComparisonRules

BEST = "best"
TIED = "tied"


def rank_models(sample: LeadErrors, rules: ComparisonRules) -> dict[str, str]:
    """Mark the best models on a common sample, among those of the same basis. The others are left out.

    The model with the least error is BEST if it beats every other significantly. If not, it and those that it does
    not beat are TIED. BEST needs all of its tests to pass, so they need no correction for multiple comparisons.
    """
    if not len(sample):
        return {}
    models_by_basis = defaultdict(list)
    for model in sorted(set(sample.models) - rules.unranked):
        models_by_basis[rules.basis.get(model)].append(model)
    ranks: dict[str, str] = {}
    for models in models_by_basis.values():
        if len(models) > 1:
            unbeaten = _unbeaten_models(sample, models)
            ranks |= dict.fromkeys(unbeaten, BEST if len(unbeaten) == 1 else TIED)
    return ranks


def _unbeaten_models(sample: LeadErrors, models: Sequence[str]) -> list[str]:
    """The one of `models` with the least error, and those that are not significantly worse."""
    km = sample.km[:, sample.columns_of(models)]
    leader = km.sum(axis=0).argmin()
    excess_by_storm = sample.sum_by_storm(km - km[:, [leader]])
    p_values = storm_ratio(excess_by_storm, _starts_by_storm(sample)).p_value
    return [model for model, p_value in zip(models, p_values, strict=True) if p_value > SIGNIFICANCE_LEVEL]


def skill(
    errors: LeadErrors, models: Sequence[str], references: Mapping[str, str], kind: str
) -> ScoreColumns:
    """For each of `models`, the per cent by which its mean error is below its reference's.

    The sample is all the starts that those two have, whatever a third model lacks. `kind` is "cliper" or
    "guidance", and goes into the columns' names.
    """
    reference_models = [references.get(model, model) for model in models]
    model_km = errors.km[:, errors.columns_of(models)]
    reference_km = errors.km[:, errors.columns_of(reference_models)]
    has_reference = np.not_equal(models, reference_models)
    paired = ~np.isnan(model_km + reference_km) & has_reference
    ratio = positive_ratio(
        errors.sum_by_storm(np.where(paired, model_km, 0)),
        errors.sum_by_storm(np.where(paired, reference_km, 0)),
    )
    return {
        f"skill_{kind}_pct": 100 * (1 - ratio.value),
        f"skill_{kind}_low_pct": 100 * (1 - ratio.high),
        f"skill_{kind}_high_pct": 100 * (1 - ratio.low),
        f"n_skill_{kind}": paired.sum(axis=0),
    }


def paired_differences(sample: LeadErrors) -> pd.DataFrame:
    """A row for each pair of models: `model`'s mean error minus `rival`'s, and how often `model` was the nearer."""
    model, rival = np.triu_indices(len(sample.models), 1)
    names = np.array(sample.models)
    km_by_storm = sample.sum_by_storm(sample.km)
    difference = storm_ratio(km_by_storm[:, model] - km_by_storm[:, rival], _starts_by_storm(sample))
    share_nearer = np.array([(model_km[:, None] < sample.km).mean(axis=0) for model_km in sample.km.T])
    return pd.DataFrame(
        {
            "model": names[model],
            "rival": names[rival],
            "lead": sample.lead,
            "n": len(sample),
            "storms": len(km_by_storm),
            "difference_km": difference.value,
            "low_km": difference.low,
            "high_km": difference.high,
            "p_value": difference.p_value,
            "nearer_pct": 100 * share_nearer[model, rival],
        }
    )


def _starts_by_storm(sample: LeadErrors) -> Floats:
    """The number of each storm's starts, which in a common sample is the same for every model: (storms, 1)."""
    return sample.sum_by_storm(sample.verified[:, :1])
