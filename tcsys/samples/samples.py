"""Samples: what is known at each start time. What happened afterwards is held apart, in `Labelled`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcsys.core.errors import UserError
from tcsys.core.sphere import Floats, distance_km, wrap_180, wrap_360
from tcsys.tracks.index import look_up
from tcsys.tracks.tables import HISTORY_HOURS, STEP_HOURS, TIME_TYPE, synoptic

WINDOW_STEPS = 9
REQUIRED_STEPS = HISTORY_HOURS // STEP_HOURS + 1
QUANTITIES = ["lat", "lon", "wind_kt", "pressure_hpa"]
LAT, LON, WIND, PRESSURE = range(4)
ARRAYS = ("storm", "init", "history", "guidance")

_PAST_HOURS = STEP_HOURS * np.arange(1 - WINDOW_STEPS, 1)
_LONGEST_GAP = np.timedelta64(12, "h")


@dataclass(frozen=True, eq=False)
class Samples:
    """n start times. NaN is a missing value.

    history: (n, 9, 4) latitude, longitude, wind and pressure every 6 h, oldest first. The last 5 positions exist.
    guidance: (n, 1 + leads, 3) latitude, longitude and ensemble spread, at lead 0 and then at each of `leads`.
    intensity: whether wind and pressure are to be forecast, after latitude and longitude.
    extras: (n, ...) each: the inputs that only some models take.
    cubes: for those extras that are rows of a file of cubes, that file.
    """

    storm: NDArray[np.str_]
    init: NDArray[np.datetime64]
    leads: NDArray[np.int64]
    history: Floats
    guidance: Floats
    intensity: bool = False
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    cubes: Mapping[str, Path] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.storm)

    def __getitem__(self, rows: NDArray[Any] | slice) -> "Samples":
        extras = {name: values[rows] for name, values in self.extras.items()}
        return replace(self, extras=extras, **{name: getattr(self, name)[rows] for name in ARRAYS})

    def adding(self, name: str, values: NDArray[Any]) -> "Samples":
        return replace(self, extras={**self.extras, name: values})

    @property
    def now(self) -> tuple[Floats, Floats]:
        """The starting latitude and longitude, each (n, 1)."""
        return self.history[:, -1:, LAT], self.history[:, -1:, LON]

    @property
    def quantities(self) -> list[str]:
        """The last axis of a forecast."""
        return QUANTITIES if self.intensity else QUANTITIES[:WIND]


class Labelled(NamedTuple):
    """`truth` is (n, leads, quantities), as observed. It is NaN once the storm has ended."""

    samples: Samples
    truth: Floats

    def take(self, rows: NDArray[Any] | slice) -> "Labelled":
        return Labelled(self.samples[rows], self.truth[rows])

    def errors_km(self, forecast: Floats) -> Floats:
        """(n, leads), NaN where there is no truth."""
        return distance_km(forecast[..., LAT], forecast[..., LON], self.truth[..., LAT], self.truth[..., LON])

    def error_km_per_day(self, forecast: Floats) -> float:
        """Mean position error over lead time, which weighs the leads about alike. Models are chosen by it."""
        rates = self.errors_km(forecast) * 24 / self.samples.leads
        return float(rates[~np.isnan(self.truth[..., LAT])].mean())


def build_samples(
    tracks: pd.DataFrame, leads: tuple[int, ...], guidance: pd.DataFrame | None = None, latest: bool = False
) -> Samples:
    """A sample for each synoptic fix with 24 h of history and, given one aid's `guidance`, a forecast from it.

    With `latest`, each storm has one sample: from its last fix, or the last at which the guidance starts.
    """
    if latest:
        storm, init, history = _latest_histories(tracks, guidance)
    else:
        fixes = synoptic(tracks)
        storm, init = fixes["storm"].to_numpy(str), fixes["time"].to_numpy(TIME_TYPE)
        history = look_up(fixes, QUANTITIES, storm, init, _PAST_HOURS)
    ready = ~np.isnan(history[:, -REQUIRED_STEPS:, LAT]).any(axis=1)
    if not ready.any() and (len(storm) or not latest):
        raise UserError(
            f"a forecast needs {HISTORY_HOURS} h of history, "
            + (
                f"with fixes at most {_LONGEST_GAP} apart, and no storm has that before its last "
                + ("fix" if guidance is None else "fix with guidance")
                if latest
                else "and no fix at 00, 06, 12 or 18 UTC has it; `latest` starts from the last fix, at any hour"
            )
        )
    aid = np.full((len(storm), 1 + len(leads), 3), np.nan)
    if guidance is not None:
        for column, lead in enumerate((0, *leads)):
            at_lead = guidance[guidance["lead"] == lead]
            aid[:, column] = look_up(at_lead, ["lat", "lon", "spread_km"], storm, init, [0], "init")[:, 0]
        ready &= ~np.isnan(aid[:, 1:, LAT]).all(axis=1)
    return Samples(storm, init, np.array(leads), history, aid)[np.flatnonzero(ready)]


def label(samples: Samples, tracks: pd.DataFrame) -> Labelled:
    """Add the truth, keeping the samples that can be verified at some lead that they forecast."""
    truth = look_up(tracks, samples.quantities, samples.storm, samples.init, samples.leads)
    unguided = np.isnan(samples.guidance[:, 1:, LAT])
    if not unguided.all():
        truth[unguided] = np.nan
    return Labelled(samples, truth).take(np.flatnonzero(~np.isnan(truth[..., LAT]).all(axis=1)))


def _latest_histories(
    tracks: pd.DataFrame, guidance: pd.DataFrame | None
) -> tuple[NDArray[np.str_], NDArray[np.datetime64], Floats]:
    """A live storm is fixed at any hour, so its history is interpolated to 6 h steps back from the start."""
    starts = tracks[["storm", "time"]]
    if guidance is not None:
        starts = starts.merge(guidance[["storm", "init"]].drop_duplicates().rename(columns={"init": "time"}))
    last = starts.groupby("storm", sort=False)["time"].max()
    init, by_storm = last.to_numpy(TIME_TYPE), tracks.sort_values("time").groupby("storm")
    history = np.full((len(last), WINDOW_STEPS, len(QUANTITIES)), np.nan)
    for row, storm in enumerate(last.index):
        fixes, wanted = by_storm.get_group(storm), init[row] + _PAST_HOURS.astype("timedelta64[h]")
        times, values = fixes["time"].to_numpy(TIME_TYPE), fixes[QUANTITIES].to_numpy(float)
        before, after = np.searchsorted(times, wanted, "right") - 1, np.searchsorted(times, wanted)
        span, change = times[after] - times[before], values[after] - values[before]
        change[:, LON] = wrap_180(change[:, LON])
        share = (wanted - times[before]) / np.maximum(span, np.timedelta64(1, "s"))
        known = (before >= 0) & (span <= _LONGEST_GAP)
        history[row, known] = (values[before] + share[:, None] * change)[known]
    history[..., LON] = wrap_360(history[..., LON])
    return last.index.to_numpy(str), init, history
