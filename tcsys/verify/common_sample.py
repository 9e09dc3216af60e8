"""Which models are compared at a lead, and the starts that they all have: the common sample."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from statistics import median_low

import numpy as np

from tcsys.core.sphere import Bools
from tcsys.verify.lead_errors import LeadErrors
from tcsys.verify.rules import ComparisonRules

# The common sample keeps at least this share of the storms that the median model has.
_MIN_STORM_SHARE = 0.4


@dataclass(frozen=True)
class Comparison:
    """The models that are compared at one lead.

    errors: those of every start and model.
    scored: the models with at least one forecast that can be verified.
    compared: those of them that are not set aside for having too few storms in common with the rest.
    """

    errors: LeadErrors
    scored: list[str]
    compared: list[str]

    @classmethod
    def of(cls, errors: LeadErrors, rules: ComparisonRules) -> Comparison:
        sample_sizes = dict(zip(errors.models, errors.verified.sum(axis=0), strict=True))
        scored = [model for model in rules.models if sample_sizes[model] > 0]
        never_set_aside = {*rules.always_compared, *rules.guidance.values()}
        required = np.array([model in never_set_aside for model in scored], bool)
        candidates = errors.of_models(scored)
        selected = select_models(candidates, candidates.verified, required)
        return cls(errors=errors, scored=scored, compared=list(compress(scored, selected)))

    @cached_property
    def in_common_sample(self) -> Bools:
        """For each start, whether every compared model can be verified on it."""
        return np.asarray(self.errors.of_models(self.compared).verified.all(axis=1))

    @cached_property
    def common_sample(self) -> LeadErrors:
        """The compared models' errors on the common sample. None is missing."""
        return self.errors.of_models(self.compared).of_starts(self.in_common_sample)


def select_models(errors: LeadErrors, available: Bools, required: Bools) -> Bools:
    """Choose the models that can be compared without leaving too few storms in common.

    `available` is (starts, models). `required` and the result have a value for each model.
    After the required models, each is added in turn from the most complete to the sparsest, if it leaves enough
    storms. Equally complete models are tried in order of name, so the order of the columns does not matter.
    """
    if not available.size:
        return required
    selected = required.copy()
    common = np.asarray(available[:, required].all(axis=1))
    storms_of_median_model = median_low(np.count_nonzero(errors.sum_by_storm(available), axis=0))
    storms_of_required = np.count_nonzero(errors.sum_by_storm(common))
    min_storms = max(1, _MIN_STORM_SHARE * min(storms_of_median_model, storms_of_required))
    most_complete_first = np.lexsort((np.array(errors.models), -available.sum(axis=0)))
    for column in most_complete_first:
        narrowed = common & available[:, column]
        if np.count_nonzero(errors.sum_by_storm(narrowed)) >= min_storms:
            selected[column] = True
            common = narrowed
    return selected
