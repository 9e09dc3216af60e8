"""All the tidy tables of one subject. The displayed tables and the figures are made from these."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from tcsys.verify.basis import tagged
from tcsys.verify.breakdowns import breakdown_rows, breakdown_table
from tcsys.verify.common_sample import Comparison
from tcsys.verify.dropped import FATES, DropReasons
from tcsys.verify.inputs import VerificationInput
from tcsys.verify.pairing import Panel
from tcsys.verify.scores import SCORE_COLUMNS, Row, cautions, compare, score_rows, score_table
from tcsys.verify.significance import differences
from tcsys.verify.truth import ABSENT, Truth

_USUAL_LEADS = (6, 12, 24, 36, 48, 72, 96, 120)
_FOCUS_LEAD = 72
_MOST_FEATURED = 7


class Assessment:
    """`all_scores` has a row for each model, lead, split, fold and seed. A missing fold is all folds together,
    and a missing seed is the finished model. `pooled` is the rows that have neither, and `scores` those of them
    from the test.
    """

    def __init__(self, subject: VerificationInput) -> None:
        self.subject, self.rules = subject, subject.rules
        self.truth = Truth(subject.tracks)
        self.comparisons = self._compare(subject.forecasts, by_fold=False)
        validation = {} if subject.validation is None else self._compare(subject.validation, by_fold=True)
        rows = [*self._rows("test", self.comparisons), *self._rows("validation", validation)]
        table = score_table(rows, self.rules, ["split", "fold", "seed"])
        self.all_scores = table.astype({"split": "str", "fold": "Int64", "seed": "Int64"})
        self.pooled = self.all_scores[self.all_scores["fold"].isna() & self.all_scores["seed"].isna()]
        self.scores = self.pooled.loc[self.pooled["split"] == "test", SCORE_COLUMNS].reset_index(drop=True)
        subject.refuse_unverified(self.scores)
        self.cautions = cautions(self.scores, self.rules)

    @cached_property
    def leads(self) -> list[int]:
        """Those that are displayed: all, unless they are too many for a page."""
        leads = [lead for lead in self.comparisons if lead > 0] or list(self.comparisons)
        if len(leads) <= len(_USUAL_LEADS):
            return leads
        return [lead for lead in leads if lead in _USUAL_LEADS] or leads[: len(_USUAL_LEADS)]

    @cached_property
    def shared(self) -> dict[int, Panel]:
        """The common sample at each displayed lead that has one."""
        return {lead: panel for lead in self.leads if len(panel := self.comparisons[lead].shared)}

    @cached_property
    def focus(self) -> Panel | None:
        """The common sample that figures of one lead show: 72 h, or the nearest."""
        return min(self.shared.values(), key=lambda panel: abs(panel.lead - _FOCUS_LEAD), default=None)

    @cached_property
    def standing(self) -> list[str]:
        """The compared models from the least error at the focus lead, less the unranked if there are others."""
        if self.focus is None:
            return []
        totals = self.focus.error.sum(axis=0)
        ordered = [model for _, model in sorted(zip(totals, self.focus.models, strict=True))]
        return [model for model in ordered if model not in self.rules.unranked] or ordered

    @cached_property
    def principals(self) -> list[str]:
        """Those on the track maps: the first corrector's guidance or else the runner-up, that corrector, the first."""
        guidance = self.rules.guidance
        corrector = next((m for m in self.standing if guidance.get(m, m) != m), None)
        wanted = [guidance[corrector], corrector] if corrector else self.standing[1:2]
        return [model for model in dict.fromkeys([*wanted, *self.standing[:1]]) if model in self.standing]

    @cached_property
    def featured(self) -> list[str]:
        """As many as can be told apart in one figure: the principals, CLIPER, and the next in standing."""
        cliper = [model for model in self.standing if model == self.rules.cliper]
        return list(dict.fromkeys([*self.principals, *cliper, *self.standing]))[:_MOST_FEATURED]

    def label(self, model: str) -> str:
        return tagged(model, self.rules.basis)

    @cached_property
    def breakdowns(self) -> pd.DataFrame:
        return breakdown_table(
            [row for panel in self.shared.values() for row in breakdown_rows(panel, self.rules)]
        )

    @cached_property
    def differences(self) -> pd.DataFrame | None:
        parts = [differences(panel) for panel in self.shared.values() if len(panel.models) > 1]
        if not parts:
            return None
        table = pd.concat(parts, ignore_index=True)
        labels = {
            f"{name}basis": table[side].map(self.rules.basis)
            for name, side in (("", "model"), ("rival_", "rival"))
        }
        return table.assign(**labels)

    @cached_property
    def dropped(self) -> pd.DataFrame:
        rows: list[dict[str, object]] = []
        if self.comparisons:
            models, pairing = self.subject.models, next(iter(self.comparisons.values())).panel.pairing
            own = set() if models is None else set(models["model"]) - set(self.rules.guidance)
            fates = DropReasons(pairing, self.subject.cases, own)
            rows = [row for comparison in self.comparisons.values() for row in fates.rows(comparison)]
        table = pd.DataFrame(rows, columns=["model", "lead", "starts", *FATES])
        return table.assign(basis=table["model"].map(self.rules.basis))

    def _compare(self, forecasts: pd.DataFrame, by_fold: bool) -> dict[int, Comparison]:
        return {each.panel.lead: each for each in compare(self.subject, forecasts, self.truth, by_fold)}

    def _rows(self, split: str, comparisons: dict[int, Comparison]) -> Iterator[Row]:
        """Each fold and seed keeps the whole split's choice of models and samples, so the parts add up to it."""
        for lead, whole in comparisons.items():
            pairing, folds = whole.panel.pairing, whole.panel.about("fold")
            for seed, models in [(None, list(self.rules.models)), *pairing.seeds.items()]:
                seeded = whole if seed is None else replace(whole, panel=pairing.panel(lead, seed))
                for fold in [None, *np.unique(folds[folds != ABSENT])]:
                    part = (
                        seeded if fold is None else replace(seeded, panel=seeded.panel.where(folds == fold))
                    )
                    for row in score_rows(part, self.rules):
                        if row["model"] in models:
                            yield row | {"split": split, "fold": fold, "seed": seed}
