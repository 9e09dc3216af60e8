"""Forecasts paired with their best-track fixes, as arrays with a row for each start and a column for each model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from tcsys.core.sphere import Bools, Floats, Ints, offset_km
from tcsys.tracks.index import ABSENT, at_rows
from tcsys.tracks.tables import storm_time_keys
from tcsys.tracks.winds import convert_wind
from tcsys.verify.best_tracks import BestTracks


class ForecastIndex:
    """Numbers the starts and models of a forecast table once, so that each lead's errors take only a look-up.

    `starts` has the storm and init of each start, in order of storm. These arrays have a value for each:
        storm_numbers: its storm, counted from 0.
        folds: its fold, or ABSENT.
        keys: its key in the best tracks' index.

    With `by_fold`, a start that is in two folds, as in validation, is two samples.
    With `tropical`, a fix verifies a forecast only if the storm is tropical or subtropical then and at the start.
    Rows with no seed are the finished model's forecasts.
    """

    def __init__(
        self,
        forecasts: pd.DataFrame,
        best_tracks: BestTracks,
        models: Sequence[str],
        by_fold: bool = False,
        tropical: bool = False,
    ) -> None:
        self.forecasts = forecasts
        self.best_tracks = best_tracks
        self.models = list(models)
        self.tropical = tropical
        self._float_columns: dict[str, Floats] = {}

        model_codes, model_names = pd.factorize(forecasts["model"])
        self._row_model = pd.Index(self.models).get_indexer(model_names)[model_codes]
        self._row_lead = forecasts["lead"].to_numpy()
        self._row_seed = _integer_column(forecasts, "seed")
        row_fold = _integer_column(forecasts, "fold")
        row_storm, _ = pd.factorize(forecasts["storm"], sort=True)
        row_group = _number_storm_folds(row_storm, row_fold) if by_fold else row_storm
        self._row_start, start_keys = pd.factorize(storm_time_keys(row_group, forecasts["init"]), sort=True)

        # Any one of a start's rows gives its storm and init.
        row_of_start = np.empty(len(start_keys), int)
        row_of_start[self._row_start] = np.arange(len(forecasts))
        self.starts = forecasts[["storm", "init"]].iloc[row_of_start].reset_index(drop=True)
        self.storm_numbers: Ints = row_storm[row_of_start]
        self.keys = best_tracks.index.keys(self.starts["storm"], self.starts["init"])
        self.folds: Ints = np.full(len(start_keys), ABSENT)
        np.maximum.at(self.folds, self._row_start, row_fold)

    @cached_property
    def models_by_seed(self) -> dict[int, list[str]]:
        """The models that have forecasts from each seed."""
        seeds = sorted(set(pd.unique(self._row_seed).tolist()) - {ABSENT})
        models = {}
        for seed in seeds:
            columns = pd.unique(self._row_model[self._row_seed == seed])
            models[seed] = [self.models[column] for column in columns if column != ABSENT]
        return models

    @cached_property
    def last_lead(self) -> Floats:
        """The longest lead of each forecast, or minus infinity where there is none: (starts, models)."""
        last = np.full((len(self.starts), len(self.models)), -np.inf)
        rows = (self._row_model != ABSENT) & (self._row_seed == ABSENT)
        cells = (self._row_start[rows], self._row_model[rows])
        np.maximum.at(last, cells, self._row_lead[rows].astype(float))
        return last

    def forecasts_from(self, start: int) -> pd.DataFrame:
        """The finished models' rows for one of `starts`."""
        return self.forecasts.iloc[np.flatnonzero((self._row_start == start) & (self._row_seed == ABSENT))]

    def column(self, name: str) -> Floats:
        """A column of the forecast table, as floats."""
        if name not in self._float_columns:
            self._float_columns[name] = self.forecasts[name].to_numpy(float, na_value=np.nan)
        return self._float_columns[name]

    def errors_at(self, lead: int, seed: int = ABSENT) -> LeadErrors:
        """The errors of every start and model. A model that has this `seed` is represented by that seed alone."""
        forecast_rows = self._rows_at(lead, seed)
        fix_rows = self.best_tracks.index.find(self.keys, lead)
        if self.tropical:
            fix_rows[~self.best_tracks.is_tropical(self.keys, lead)] = ABSENT
        start, model = np.nonzero((forecast_rows != ABSENT) & (fix_rows != ABSENT)[:, None])
        observed = [self.best_tracks.columns[name][fix_rows[start]] for name in ("lat", "lon")]
        forecast = [self.column(name)[forecast_rows[start, model]] for name in ("lat", "lon")]
        east_km, north_km = np.full((2, *forecast_rows.shape), np.nan)
        east_km[start, model], north_km[start, model] = offset_km(*observed, *forecast)
        return LeadErrors(
            index=self,
            lead=lead,
            models=self.models,
            start_rows=np.arange(len(self.starts)),
            fix_rows=fix_rows,
            forecast_rows=forecast_rows,
            east_km=east_km,
            north_km=north_km,
        )

    def _rows_at(self, lead: int, seed: int) -> Ints:
        """Each forecast's row in the table, or ABSENT: (starts, models)."""
        rows = np.full((len(self.starts), len(self.models)), ABSENT)
        at_lead = np.flatnonzero(self._row_lead == lead)
        at_lead = at_lead[self._row_model[at_lead] != ABSENT]
        # The finished models come first, and the seed then replaces the whole column of each model that has it.
        for wanted_seed in dict.fromkeys([ABSENT, seed]):
            chosen = at_lead[self._row_seed[at_lead] == wanted_seed]
            rows[:, pd.unique(self._row_model[chosen])] = ABSENT
            rows[self._row_start[chosen], self._row_model[chosen]] = chosen
        return rows


@dataclass(frozen=True)
class LeadErrors:
    """Some models' position errors at one lead, from some starts, which are in order of storm.

    start_rows: (starts,) each start's row in `index.starts`.
    fix_rows: (starts,) the row of the best-track fix at the valid time, or ABSENT.
    forecast_rows: (starts, models) each forecast's row in the forecast table, or ABSENT.
    east_km, north_km: (starts, models) from the fix to the forecast, or NaN where either is absent.
    """

    index: ForecastIndex
    lead: int
    models: list[str]
    start_rows: Ints
    fix_rows: Ints
    forecast_rows: Ints
    east_km: Floats
    north_km: Floats

    def __len__(self) -> int:
        return len(self.start_rows)

    def of_starts(self, chosen: Bools) -> LeadErrors:
        return replace(
            self,
            start_rows=self.start_rows[chosen],
            fix_rows=self.fix_rows[chosen],
            forecast_rows=self.forecast_rows[chosen],
            east_km=self.east_km[chosen],
            north_km=self.north_km[chosen],
        )

    def of_models(self, models: Sequence[str]) -> LeadErrors:
        columns = self.columns_of(models)
        return replace(
            self,
            models=list(models),
            forecast_rows=self.forecast_rows[:, columns],
            east_km=self.east_km[:, columns],
            north_km=self.north_km[:, columns],
        )

    def columns_of(self, models: Sequence[str]) -> list[int]:
        return [self.models.index(model) for model in models]

    @property
    def best_tracks(self) -> BestTracks:
        return self.index.best_tracks

    @property
    def storm_numbers(self) -> Ints:
        return self.index.storm_numbers[self.start_rows]

    @property
    def folds(self) -> Ints:
        return self.index.folds[self.start_rows]

    @property
    def start_keys(self) -> Ints:
        """Each start's key in the best tracks' index."""
        return self.index.keys[self.start_rows]

    def forecast(self, column: str) -> Floats:
        """A column of the forecast table, which is all NaN if the table lacks it: (starts, models)."""
        if column not in self.index.forecasts:
            return np.full(self.forecast_rows.shape, np.nan)
        return at_rows(self.index.column(column), self.forecast_rows)

    def observed(self, column: str) -> Floats:
        """A column of the best tracks, at the valid time: (starts, 1)."""
        return at_rows(self.best_tracks.columns[column], self.fix_rows)[:, None]

    @cached_property
    def verified(self) -> Bools:
        """Where there is both a forecast and a fix: (starts, models)."""
        return np.asarray(~np.isnan(self.east_km))

    @cached_property
    def km(self) -> Floats:
        """The great-circle error: (starts, models). It is rounded, so that arithmetic noise is not a difference."""
        return np.asarray(np.hypot(self.east_km, self.north_km).round(8))

    @property
    def along_and_cross_km(self) -> tuple[Floats, Floats]:
        """The error ahead of the storm, and that to the right of its motion. Each is (starts, models)."""
        heading = at_rows(self.best_tracks.heading, self.fix_rows)[:, None]
        along = self.east_km * np.sin(heading) + self.north_km * np.cos(heading)
        cross = self.east_km * np.cos(heading) - self.north_km * np.sin(heading)
        return along, cross

    def intensity_error(self, column: str) -> Floats:
        """Forecast minus observed `wind_kt` or `pressure_hpa`: (starts, models). A wind is for the fix's period."""
        forecast = self.forecast(column)
        if column == "wind_kt" and "wind_minutes" in self.index.forecasts:
            forecast = convert_wind(forecast, self.forecast("wind_minutes"), self.observed("wind_minutes"))
        return forecast - self.observed(column)

    def sum_by_storm(self, values: Floats | Bools) -> Floats:
        """Sum (starts, ...) values over each storm's starts, which gives (storms, ...)."""
        return np.add.reduceat(values, self._first_start_of_storm, axis=0, dtype=float)

    @cached_property
    def _first_start_of_storm(self) -> Ints:
        return np.flatnonzero(np.diff(self.storm_numbers, prepend=ABSENT))


def _integer_column(table: pd.DataFrame, name: str) -> Ints:
    """A column with ABSENT for each missing value, or all ABSENT if the table lacks it."""
    if name not in table:
        return np.full(len(table), ABSENT)
    return np.asarray(table[name].astype("Int64").fillna(ABSENT), np.int64)


def _number_storm_folds(storm: Ints, fold: Ints) -> Ints:
    """One number for each pair of storm and fold, which sorts by storm first."""
    fold_from_zero = fold - ABSENT
    return np.asarray(storm * (fold_from_zero.max() + 1) + fold_from_zero)
