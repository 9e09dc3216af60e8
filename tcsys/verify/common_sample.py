"""Which models are compared at a lead, and on which samples."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_low

import numpy as np

from tcsys.verify.pairing import Panel
from tcsys.verify.truth import Bools

# The common sample keeps this share of the storms that the median model has.
LEAST_SHARE = 0.4
# Ours, then the ATCF aids of that kind, the newer first.
_CLIPERS = ("cliper", "CLP5", "C120", "CLIP")
# Ends the name under which a corrector that falls back to its guidance is also scored without doing so.
OWN = " (own)"


@dataclass(frozen=True)
class Rules:
    """
    models: those to score, in order.
    kept: never set aside, however sparse. Nor is any model's guidance.
    guidance: each model's raw guidance.
    ensembles: the members of each model that is a mean.
    basis: the label of each model that has one. Models are ranked only among those with the same label.
    """

    models: Sequence[str]
    kept: Collection[str] = ()
    guidance: Mapping[str, str] = field(default_factory=dict)
    ensembles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    basis: dict[str, str] = field(default_factory=dict)

    @property
    def unranked(self) -> set[str]:
        """Those that are scored, but are not in the contest for the best."""
        return {model for model in self.models if model.endswith(OWN)}

    @property
    def cliper(self) -> str | None:
        """Where studies are joined, each may have its own, as "STUDY: cliper". The first is the reference."""
        return next((m for name in _CLIPERS for m in self.models if m.rpartition(": ")[2] == name), None)

    @property
    def needed(self) -> list[str]:
        """The models whose forecasts are read."""
        members = (member for each in self.ensembles.values() for member in each)
        return list(dict.fromkeys([*self.models, *members, *self.guidance.values()]))


@dataclass(frozen=True)
class Comparison:
    """`scored` are the models with something to verify at this lead, and `compared` those not set aside."""

    panel: Panel
    scored: list[str]
    compared: list[str]

    @classmethod
    def of(cls, panel: Panel, rules: Rules) -> "Comparison":
        able = dict(zip(panel.models, panel.verified.sum(axis=0), strict=True))
        scored = [model for model in rules.models if able[model]]
        own = panel.of(scored)
        kept = {*rules.kept, *rules.guidance.values()}
        chosen = compatible(own, own.verified, np.array([model in kept for model in scored], bool))
        return cls(panel, scored, [model for model, joins in zip(scored, chosen, strict=True) if joins])

    @cached_property
    def common(self) -> Bools:
        """The starts that every compared model can be verified on."""
        return np.asarray(self.panel.of(self.compared).verified.all(axis=1))

    @cached_property
    def shared(self) -> Panel:
        """The compared models on the common sample, which has no gaps."""
        return self.panel.of(self.compared).where(self.common)


def compatible(panel: Panel, has: Bools, kept: Bools) -> Bools:
    """Which columns of `has`, (starts, models), can be compared without leaving too few storms in common.

    After the `kept` ones, each joins in turn from the most complete to the sparsest, if it leaves enough.
    Equally complete ones join in order of name, so the order of the columns has no say.
    """
    if not has.size:
        return kept
    chosen, common = kept.copy(), np.asarray(has[:, kept].all(axis=1))
    own = np.count_nonzero(panel.by_storm(has), axis=0)
    least = max(1, LEAST_SHARE * min(median_low(own), np.count_nonzero(panel.by_storm(common))))
    for index in np.lexsort((panel.models, -has.sum(axis=0))):
        if np.count_nonzero(panel.by_storm(joined := common & has[:, index])) >= least:
            chosen[index], common = True, joined
    return chosen
