"""Paired comparisons of models: skill against a reference, differences, and which model is best."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from tcsys.core.sphere import Floats
from tcsys.verify.bootstrap import SIGNIFICANCE_LEVEL, positive_ratio, ratio_on_own_storms, storm_ratio
from tcsys.verify.common_sample import Comparison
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


def paired_differences(comparison: Comparison) -> pd.DataFrame:
    """A row for each pair of scored models: `model`'s mean error minus `rival`'s, and how often it was the nearer.

    The columns that begin with `pair_` are on all the samples that those two have, and the others on the common
    sample. `n` is 0 if either model is set aside.
    """
    errors = comparison.errors.of_models(comparison.scored)
    table = _compare_pairs(errors).add_prefix("pair_")
    if len(comparison.common_sample) and len(comparison.compared) > 1:
        common = _compare_pairs(comparison.common_sample)
    else:
        common = _compare_pairs(errors)[:0]
    table = common.reindex(table.index).join(table).fillna({"n": 0, "storms": 0})
    table.insert(0, "lead", errors.lead)
    return table.astype({"n": int, "storms": int}).reset_index()


def _compare_pairs(errors: LeadErrors) -> pd.DataFrame:
    """The paired test of each two models on the starts that both have, indexed by `model` and `rival`."""
    sums = []
    # Taking one model at a time bounds the memory, since a-decks may have thousands of pairs.
    for column in range(len(errors.models) - 1):
        excess_km = errors.km[:, [column]] - errors.km[:, column + 1 :]
        terms = (np.nan_to_num(excess_km), ~np.isnan(excess_km), excess_km < 0)
        sums.append([errors.sum_by_storm(term) for term in terms])
    # Each is (storms, pairs).
    excess_km, starts, times_nearer = (np.hstack(term) for term in zip(*sums, strict=True))
    difference = ratio_on_own_storms(excess_km, starts)
    samples = starts.sum(axis=0)
    return pd.DataFrame(
        {
            "n": samples.astype(int),
            "storms": np.count_nonzero(starts, axis=0),
            "difference_km": difference.value,
            "low_km": difference.low,
            "high_km": difference.high,
            "p_value": difference.p_value,
            "nearer_pct": 100 * times_nearer.sum(axis=0) / np.where(samples > 0, samples, np.nan),
        },
        index=pd.MultiIndex.from_tuples(list(combinations(errors.models, 2)), names=["model", "rival"]),
    )


def _starts_by_storm(sample: LeadErrors) -> Floats:
    """The number of each storm's starts, which in a common sample is the same for every model: (storms, 1)."""
    return sample.sum_by_storm(sample.verified[:, :1])
