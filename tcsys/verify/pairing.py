"""Forecasts beside their truth, as arrays with a row a start and a column a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from tcsys.core.sphere import Floats, offset_km
from tcsys.tracks.tables import storm_time_keys
from tcsys.verify.truth import ABSENT, Bools, Ints, Truth, taken


class Pairing:
    """Numbers the starts of a forecast table once, so that each lead's `Panel` is only a look-up.

    `starts` has storm, init, fold (ABSENT for none), `number` for the storm and `key` into the truth, in order
    of storm. With `by_fold`, a start that is in two folds, as in validation, is two samples.
    """

    def __init__(
        self, forecasts: pd.DataFrame, truth: Truth, models: Sequence[str], by_fold: bool = False
    ) -> None:
        self.truth, self.models, self.forecasts = truth, list(models), forecasts
        self._columns: dict[str, Floats] = {}
        codes, names = pd.factorize(forecasts["model"])
        self._model = pd.Index(self.models).get_indexer(names)[codes]
        self._lead = forecasts["lead"].to_numpy()
        self._seed, fold = self._integers("seed"), self._integers("fold")
        storm, _ = pd.factorize(forecasts["storm"], sort=True)
        sample = storm * (fold.max() + 2) + fold + 1 if by_fold else storm
        self._start, keys = pd.factorize(storm_time_keys(sample, forecasts["init"]), sort=True)
        example, folds = np.empty(len(keys), int), np.full(len(keys), ABSENT)
        example[self._start] = np.arange(len(forecasts))
        np.maximum.at(folds, self._start, fold)
        starts = forecasts[["storm", "init"]].iloc[example].reset_index(drop=True)
        self.starts = starts.assign(
            fold=folds, number=storm[example], key=truth.keys(starts["storm"], starts["init"])
        )

    @cached_property
    def numbers(self) -> dict[str, Ints]:
        return {name: self.starts[name].to_numpy(np.int64) for name in ("fold", "number", "key")}

    @cached_property
    def seeds(self) -> dict[int, list[str]]:
        """The models that have each seed."""
        return {
            seed: [
                self.models[index] for index in pd.unique(self._model[self._seed == seed]) if index != ABSENT
            ]
            for seed in sorted(pd.unique(self._seed).tolist())
            if seed != ABSENT
        }

    @cached_property
    def last_lead(self) -> Floats:
        """(starts, models) the longest lead of each forecast, or minus infinity for none."""
        last = np.full((len(self.starts), len(self.models)), -np.inf)
        rows = (self._model != ABSENT) & (self._seed == ABSENT)
        np.maximum.at(last, (self._start[rows], self._model[rows]), self._lead[rows].astype(float))
        return last

    def forecasts_from(self, start: int) -> pd.DataFrame:
        """The finished models' rows for one of `starts`."""
        return self.forecasts.iloc[np.flatnonzero((self._start == start) & (self._seed == ABSENT))]

    def column(self, name: str) -> Floats:
        if name not in self._columns:
            self._columns[name] = self.forecasts[name].to_numpy(float, na_value=np.nan)
        return self._columns[name]

    def panel(self, lead: int, seed: int = ABSENT) -> "Panel":
        """Every start and model. With a `seed`, its forecasts stand in for those of the models that have it."""
        rows = np.full((len(self.starts), len(self.models)), ABSENT)
        at_lead = np.flatnonzero(self._lead == lead)
        at_lead = at_lead[self._model[at_lead] != ABSENT]
        for each in dict.fromkeys([ABSENT, seed]):
            chosen = at_lead[self._seed[at_lead] == each]
            rows[:, pd.unique(self._model[chosen])] = ABSENT
            rows[self._start[chosen], self._model[chosen]] = chosen
        fix = self.truth.find(self.numbers["key"], lead)
        start, model = np.nonzero((rows != ABSENT) & (fix != ABSENT)[:, None])
        observed = [self.truth.columns[name][fix[start]] for name in ("lat", "lon")]
        east, north = np.full((2, *rows.shape), np.nan)
        east[start, model], north[start, model] = offset_km(
            *observed, *(self.column(name)[rows[start, model]] for name in ("lat", "lon"))
        )
        return Panel(self, lead, self.models, np.arange(len(rows)), fix, rows, (east, north))

    def _integers(self, name: str) -> Ints:
        if name not in self.forecasts:
            return np.full(len(self.forecasts), ABSENT)
        return np.asarray(self.forecasts[name].astype("Int64").fillna(ABSENT), np.int64)


@dataclass(frozen=True)
class Panel:
    """One lead. For each start: its row in `pairing.starts`, the verifying `fix`, and each model's forecast row."""

    pairing: Pairing
    lead: int
    models: list[str]
    start: Ints
    fix: Ints
    rows: Ints
    # Kilometres east and north from the truth to each forecast.
    offset: tuple[Floats, Floats]

    def __len__(self) -> int:
        return len(self.start)

    def where(self, chosen: Bools) -> "Panel":
        offset = self.offset[0][chosen], self.offset[1][chosen]
        return replace(
            self, start=self.start[chosen], fix=self.fix[chosen], rows=self.rows[chosen], offset=offset
        )

    def of(self, models: Sequence[str]) -> "Panel":
        columns = [self.models.index(model) for model in models]
        offset = self.offset[0][:, columns], self.offset[1][:, columns]
        return replace(self, models=list(models), rows=self.rows[:, columns], offset=offset)

    def about(self, name: str) -> Ints:
        """The starts' `fold`, `number` or `key`."""
        return self.pairing.numbers[name][self.start]

    def forecast(self, name: str) -> Floats:
        """(starts, models)"""
        if name not in self.pairing.forecasts:
            return np.full(self.rows.shape, np.nan)
        return taken(self.pairing.column(name), self.rows)

    def observed(self, name: str) -> Floats:
        """(starts, 1) at the valid time."""
        return taken(self.pairing.truth.columns[name], self.fix)[:, None]

    @cached_property
    def verified(self) -> Bools:
        """(starts, models) where there is both a forecast and a truth."""
        return np.asarray(~np.isnan(self.offset[0]))

    @cached_property
    def error(self) -> Floats:
        """The great-circle error in km. It is rounded, so that arithmetic noise is not a difference."""
        return np.asarray(np.hypot(*self.offset).round(8))

    def by_storm(self, values: Floats | Bools) -> Floats:
        """(storms, ...) sums over each storm's starts."""
        return np.add.reduceat(values, self._storm_edges, axis=0, dtype=float)

    @cached_property
    def _storm_edges(self) -> Ints:
        return np.flatnonzero(np.diff(self.about("number"), prepend=ABSENT))
