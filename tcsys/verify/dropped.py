"""What became of every start, for each model and lead: scored, or dropped and why."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from tcsys.verify.common_sample import Comparison
from tcsys.verify.pairing import Pairing
from tcsys.verify.truth import ABSENT, Bools

# A start counts under the first of these that applies.
FATES = ["scored", "no_truth", "not_shared", "failed_case", "left_domain", "lost_track", "no_forecast"]
_ENDINGS = {
    "failed_case": ("state", "failed"),
    "left_domain": ("track", "left the domain"),
    "lost_track": ("track", "lost"),
}


class DropReasons:
    """The starts are those of any model, and of the campaign's `cases` in the seasons under test.

    The cases explain the gaps of all models but the `independent` ones.
    """

    def __init__(self, pairing: Pairing, cases: pd.DataFrame | None, independent: Collection[str]) -> None:
        self._pairing, self._independent = pairing, independent
        self._keys = pairing.starts["key"].to_numpy()
        self._ended: dict[str, Bools] = {fate: np.zeros(len(self._keys), bool) for fate in _ENDINGS}
        if cases is not None:
            fixes = pairing.truth.fixes
            seasons = fixes.loc[fixes["storm"].isin(pairing.starts["storm"].unique()), "season"].unique()
            cases = cases[cases["storm"].isin(fixes.loc[fixes["season"].isin(seasons), "storm"].unique())]
            keys = pairing.truth.keys(cases["storm"], cases["init"])
            self._keys = np.concatenate([self._keys, np.setdiff1d(keys, self._keys)])
            self._ended = {
                fate: np.isin(self._keys, keys[(cases[column] == value).to_numpy()])
                for fate, (column, value) in _ENDINGS.items()
            }

    def rows(self, comparison: Comparison) -> Iterator[dict[str, object]]:
        panel, extra = comparison.panel, (0, len(self._keys) - len(comparison.panel))
        no_truth = self._pairing.truth.find(self._keys, panel.lead) == ABSENT
        common = np.pad(comparison.common, extra)
        for model in comparison.scored:
            index, depends = panel.models.index(model), model not in self._independent
            last = self._pairing.last_lead[:, index]
            tests = {fate: ended & depends for fate, ended in self._ended.items()}
            tests["lost_track"] |= np.pad(np.isfinite(last) & (last < panel.lead), extra)
            tests |= {"scored": common & (model in comparison.compared), "no_truth": no_truth}
            tests |= {
                "not_shared": np.pad(panel.verified[:, index], extra),
                "no_forecast": np.ones_like(common),
            }
            counts = np.bincount(np.argmax([tests[fate] for fate in FATES], axis=0), minlength=len(FATES))
            yield {
                "model": model,
                "lead": panel.lead,
                "starts": len(common),
                **dict(zip(FATES, counts, strict=True)),
            }
