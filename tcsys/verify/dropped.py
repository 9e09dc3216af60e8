"""For each model and lead, how many starts were scored, and how many were dropped for each reason."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from tcsys.core.sphere import Bools
from tcsys.tracks.index import ABSENT
from tcsys.verify.common_sample import Comparison
from tcsys.verify.lead_errors import ForecastIndex

# A start that is not scored counts under the first of these that applies.
_STAGE_REASONS = ["no_stage", "not_tropical"]
DROP_REASONS = [
    "no_truth",
    *_STAGE_REASONS,
    "not_shared",
    "failed_case",
    "left_domain",
    "lost_track",
    "no_forecast",
]
_COUNTS = ["scored", *DROP_REASONS]
# The column and value of a campaign's status table that show each reason.
_CASE_ENDINGS = {
    "failed_case": ("state", "failed"),
    "left_domain": ("track", "left the domain"),
    "lost_track": ("track", "lost"),
}


def dropped_table(
    comparisons: Sequence[Comparison], cases: pd.DataFrame | None, forecasters: Collection[str]
) -> pd.DataFrame:
    """A row for each lead and scored model, whose counts add up to `starts`.

    The starts are those of any model, and of the campaign's `cases` in the seasons under test. How a case ended
    explains the missing forecasts of every model but the `forecasters`, which use no guidance. The reasons that
    concern stages have columns only if the sample is tropical.
    """
    rows = []
    if comparisons:
        reasons = _DropReasons(comparisons[0].errors.index, cases, forecasters)
        rows = [row for comparison in comparisons for row in reasons.count(comparison)]
    table = pd.DataFrame(rows, columns=["model", "lead", "starts", *_COUNTS])
    is_tropical = any(comparison.errors.index.tropical for comparison in comparisons)
    return table if is_tropical else table.drop(columns=_STAGE_REASONS)


class _DropReasons:
    """Arrays here have a value for each start of the forecasts, and then for each case that gave no forecast."""

    def __init__(
        self, index: ForecastIndex, cases: pd.DataFrame | None, forecasters: Collection[str]
    ) -> None:
        self._index = index
        self._forecasters = forecasters
        self._keys = index.keys
        self._case_endings: dict[str, Bools] = {}
        if cases is not None:
            cases = _in_tested_seasons(cases, index)
            case_keys = index.best_tracks.index.keys(cases["storm"], cases["init"])
            self._keys = np.concatenate([index.keys, np.setdiff1d(case_keys, index.keys)])
            for reason, (column, value) in _CASE_ENDINGS.items():
                ended_so = (cases[column] == value).to_numpy()
                self._case_endings[reason] = np.isin(self._keys, case_keys[ended_so])

    def count(self, comparison: Comparison) -> Iterator[dict[str, object]]:
        """The table's row for each scored model."""
        errors = comparison.errors
        best_tracks = self._index.best_tracks
        of_all_models = {"no_truth": best_tracks.index.find(self._keys, errors.lead) == ABSENT}
        if self._index.tropical:
            of_all_models["no_stage"] = best_tracks.lacks_stage(self._keys, errors.lead)
            of_all_models["not_tropical"] = ~best_tracks.is_tropical(self._keys, errors.lead)
        for model in comparison.scored:
            column = errors.models.index(model)
            applies = {name: np.zeros(len(self._keys), bool) for name in _COUNTS}
            if model in comparison.compared:
                applies["scored"] = self._pad(comparison.in_common_sample)
            applies |= of_all_models
            applies["not_shared"] = self._pad(errors.verified[:, column])
            if model not in self._forecasters:
                applies |= self._case_endings
            last_lead = self._index.last_lead[:, column]
            ends_early = np.isfinite(last_lead) & (last_lead < errors.lead)
            applies["lost_track"] = applies["lost_track"] | self._pad(ends_early)
            applies["no_forecast"][:] = True

            first_that_applies = np.argmax([applies[name] for name in _COUNTS], axis=0)
            counts = np.bincount(first_that_applies, minlength=len(_COUNTS))
            yield {
                "model": model,
                "lead": errors.lead,
                "starts": len(self._keys),
                **dict(zip(_COUNTS, counts, strict=True)),
            }

    def _pad(self, of_forecast_starts: Bools) -> Bools:
        """Append False for each case that gave no forecast."""
        return np.pad(of_forecast_starts, (0, len(self._keys) - len(of_forecast_starts)))


def _in_tested_seasons(cases: pd.DataFrame, index: ForecastIndex) -> pd.DataFrame:
    fixes = index.best_tracks.fixes
    seasons = fixes.loc[fixes["storm"].isin(index.starts["storm"].unique()), "season"].unique()
    storms = fixes.loc[fixes["season"].isin(seasons), "storm"].unique()
    return cases[cases["storm"].isin(storms)]
