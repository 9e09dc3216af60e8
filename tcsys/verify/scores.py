"""Score forecasts against best tracks. `score` and every report get their tidy tables from here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Unpack

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.tracks.index import ABSENT
from tcsys.verify.best_tracks import BestTracks
from tcsys.verify.breakdowns import breakdown_table
from tcsys.verify.common_sample import Comparison
from tcsys.verify.dropped import dropped_table
from tcsys.verify.inputs import ScoreOptions, VerificationInput, prepare_input, refuse_without_stages
from tcsys.verify.lead_errors import ForecastIndex, LeadErrors
from tcsys.verify.notes import method_notes
from tcsys.verify.rules import ComparisonRules
from tcsys.verify.sample_errors import error_table
from tcsys.verify.score_table import SCORE_COLUMNS, ScoreRow, sample_warnings, score_rows, score_table
from tcsys.verify.significance import paired_differences

_STANDARD_LEADS = (6, 12, 24, 36, 48, 72, 96, 120)


def score(
    forecasts: pd.DataFrame,
    tracks: pd.DataFrame,
    seasons: str | None = None,
    models: Sequence[str] = (),
    **options: Unpack[ScoreOptions],
) -> pd.DataFrame:
    """The score table, with a row for each model and lead.

    `tpe_km` is the mean error on the starts that the models at that lead have in common. A model so sparse that it
    would leave few of those is set aside, with a warning: its `n` is 0, and `n_own` and `tpe_own_km` give its error
    on all of its starts. `models` limits and orders the comparison, and none of them is set aside.

    leads: score only these.
    history: score only starts with this many hours of best track behind them. 0 leaves out those before genesis.
    against: the raw guidance, against which skill is measured. It is never set aside.
    ensembles: each mean's members, as shell patterns. A mean that the forecasts lack is made.
    tropical: score only where the storm is tropical or subtropical at both the start and the valid time, as NHC does.
    storms: score only these, each given by its identifier or its name.
    """
    inputs, rules = prepare_input(forecasts, tracks, seasons, models, **options)
    result = VerificationResult(inputs, rules, keep_comparisons=False)
    result.print_warnings()
    return result.scores


class VerificationResult:
    """The scores of one `VerificationInput`, as tidy tables.

    all_scores: a row for each model, lead, split, fold and seed. A missing fold is all folds together, and a missing
        seed is the finished model.
    pooled_scores: the rows that have neither a fold nor a seed.
    scores: those of them that are from the test, without the three columns that say so.
    warnings: what a reader must know about the common sample.
    notes: what a reader must know about the stages, the winds and the bases.
    comparisons: the test's comparison at each lead that has something to verify.

    A comparison holds every error at its lead. Without `keep_comparisons` each is freed once it is scored, which
    saves memory and leaves `breakdowns`, `differences`, `dropped` and `errors` with nothing to be made from.
    """

    def __init__(
        self, inputs: VerificationInput, rules: ComparisonRules, keep_comparisons: bool = True
    ) -> None:
        self.inputs = inputs
        self.rules = rules
        self.best_tracks = BestTracks(inputs.tracks)
        self.test_forecasts = inputs.forecasts_in("test")
        self.comparisons: dict[int, Comparison] = {}
        if inputs.tropical:
            fixes = self.best_tracks.fixes
            refuse_without_stages(fixes[fixes["storm"].isin(self.test_forecasts["storm"].unique())])

        rows: list[ScoreRow] = []
        for comparison in self._compare(self.test_forecasts, by_fold=False):
            rows += self._score_folds_and_seeds(comparison, "test")
            if keep_comparisons:
                self.comparisons[comparison.errors.lead] = comparison
        for comparison in self._compare(inputs.forecasts_in("validation"), by_fold=True):
            rows += self._score_folds_and_seeds(comparison, "validation")

        self.all_scores = score_table(rows, rules)
        self.pooled_scores = self.all_scores[self.all_scores["fold"].isna() & self.all_scores["seed"].isna()]
        is_test = self.pooled_scores["split"] == "test"
        self.scores = self.pooled_scores.loc[is_test, SCORE_COLUMNS].reset_index(drop=True)
        self._refuse_if_nothing_verifies()
        self.warnings = sample_warnings(self.scores, rules)
        self.notes = method_notes(inputs, rules, self.scores)

    def print_warnings(self) -> None:
        for warning in self.warnings:
            say(f"warning: {warning}")
        for note in self.notes:
            say(note)

    @cached_property
    def main_leads(self) -> list[int]:
        """The leads that get breakdowns and paired differences: all above 0, or of many the standard ones."""
        leads = [lead for lead in self.comparisons if lead > 0] or list(self.comparisons)
        if len(leads) <= len(_STANDARD_LEADS):
            return leads
        return [lead for lead in leads if lead in _STANDARD_LEADS] or leads[: len(_STANDARD_LEADS)]

    @cached_property
    def common_samples(self) -> dict[int, LeadErrors]:
        """The common sample at each main lead that has one."""
        samples = {lead: self.comparisons[lead].common_sample for lead in self.main_leads}
        return {lead: sample for lead, sample in samples.items() if len(sample)}

    @cached_property
    def importance(self) -> pd.DataFrame | None:
        """The permutation importance of a study's finished models, or None if there are none."""
        measure = self.inputs.measure_importance
        return measure() if measure else None

    @cached_property
    def breakdowns(self) -> pd.DataFrame:
        return breakdown_table(self.common_samples.values(), self.rules)

    @cached_property
    def differences(self) -> pd.DataFrame | None:
        """The paired tests of each two models at each main lead, or None if no two are scored."""
        comparisons = [self.comparisons[lead] for lead in self.main_leads]
        tables = [paired_differences(comparison) for comparison in comparisons if len(comparison.scored) > 1]
        if not tables:
            return None
        table = pd.concat(tables, ignore_index=True)
        basis = table["model"].map(self.rules.basis)
        rival_basis = table["rival"].map(self.rules.basis)
        same_basis = list(map(self.rules.same_basis, table["model"], table["rival"], strict=True))
        table = table.assign(basis=basis, rival_basis=rival_basis, same_basis=same_basis)
        # Columns that a script may take by position stay ahead of the later ones.
        pair_columns = list(table.filter(like="pair_"))
        return table[[*table.columns.drop(pair_columns), *pair_columns]]

    @cached_property
    def errors(self) -> pd.DataFrame | None:
        """Each verified test forecast's errors, or None if there is none."""
        if not self.comparisons:
            return None
        table = error_table(self.comparisons.values())
        return table.assign(basis=table["model"].map(self.rules.basis))

    @cached_property
    def dropped(self) -> pd.DataFrame:
        study_models = set() if self.inputs.models is None else set(self.inputs.models["model"])
        forecasters = study_models - set(self.rules.guidance)
        table = dropped_table(list(self.comparisons.values()), self.inputs.cases, forecasters)
        return table.assign(basis=table["model"].map(self.rules.basis))

    def _compare(self, forecasts: pd.DataFrame, by_fold: bool) -> Iterator[Comparison]:
        """The comparison at each lead that has something to verify."""
        if forecasts.empty:
            return
        index = ForecastIndex(
            forecasts, self.best_tracks, self.rules.needed_models, by_fold, self.inputs.tropical
        )
        for lead in sorted(set(self.inputs.leads)):
            comparison = Comparison.of(index.errors_at(lead), self.rules)
            if comparison.scored:
                yield comparison

    def _score_folds_and_seeds(self, whole: Comparison, split: str) -> Iterator[ScoreRow]:
        """The rows of the finished models and then of each seed, for all folds together and then for each.

        Each fold and seed compares the same models as the whole split, so the folds add up to the whole.
        """
        index = whole.errors.index
        versions: list[tuple[int | None, Sequence[str]]] = [(None, self.rules.models)]
        versions += index.models_by_seed.items()
        for seed, models in versions:
            of_seed = (
                whole if seed is None else replace(whole, errors=index.errors_at(whole.errors.lead, seed))
            )
            for fold, comparison in _whole_and_folds(of_seed):
                for row in score_rows(comparison, self.rules):
                    if row["model"] in models:
                        yield row | {"split": split, "fold": fold, "seed": seed}

    def _refuse_if_nothing_verifies(self) -> None:
        if not self.scores.empty or self.test_forecasts.empty:
            return
        models = self.inputs.models
        still_running = models is not None and (models["state"] == "running").any()
        # A campaign takes its storms from the tracks, so their names agree, and its report says how its cases ended.
        if still_running or self.inputs.cases is not None:
            return
        tracked = self.test_forecasts[self.test_forecasts["storm"].isin(self.inputs.tracks["storm"])]
        if len(tracked) and self.inputs.tropical:
            raise UserError(
                "no forecast's storm is tropical or subtropical at both its start and its valid time"
            )
        if len(tracked):
            storm = tracked["storm"].iloc[-1]
            times = self.inputs.tracks.loc[self.inputs.tracks["storm"] == storm, "time"]
            raise UserError(
                f"no forecast has a best-track fix at its valid time: the track of {storm} runs from {times.min()} "
                f"to {times.max()}, and it is forecast from {tracked['init'].iloc[-1]}"
            )
        forecast_storm = self.test_forecasts["storm"].iloc[-1]
        track_storm = self.inputs.tracks["storm"].iloc[-1]
        raise UserError(
            "no forecast has a best-track fix at its valid time. Check the seasons, and that both name "
            f"storms alike: the forecasts have {forecast_storm!r}, and the tracks {track_storm!r}"
        )


def _whole_and_folds(whole: Comparison) -> Iterator[tuple[int | None, Comparison]]:
    yield None, whole
    folds = whole.errors.folds
    for fold in np.unique(folds[folds != ABSENT]).tolist():
        yield fold, replace(whole, errors=whole.errors.of_starts(folds == fold))
