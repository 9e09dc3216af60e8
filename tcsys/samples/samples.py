"""Samples: what is known at each start time. What happened afterwards is held apart, in `Labelled`."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcsys.errors import UserError
from tcsys.tracks.sphere import Floats, distance_km
from tcsys.tracks.tables import HISTORY_HOURS, STEP_HOURS, TIME_TYPE, synoptic

WINDOW_STEPS = 9
REQUIRED_STEPS = HISTORY_HOURS // STEP_HOURS + 1
LAT, LON, WIND, PRESSURE = range(4)


@dataclass(frozen=True)
class Samples:
    """n start times. NaN is a missing value.

    history: (n, 9, 4) latitude, longitude, wind and pressure every 6 h, oldest first. The last 5 positions exist.
    guidance: (n, 1 + leads, 3) latitude, longitude and ensemble spread, at lead 0 and then at each of `leads`.
    """

    storm: NDArray[np.str_]
    init: NDArray[np.datetime64]
    leads: NDArray[np.int64]
    history: Floats
    guidance: Floats

    def __len__(self) -> int:
        return len(self.storm)

    def __getitem__(self, rows: NDArray[Any] | slice) -> "Samples":
        parts = {name: getattr(self, name)[rows] for name in ("storm", "init", "history", "guidance")}
        return replace(self, **parts)

    @property
    def now(self) -> tuple[Floats, Floats]:
        """The starting latitude and longitude, each (n, 1)."""
        return self.history[:, -1:, LAT], self.history[:, -1:, LON]


class Labelled(NamedTuple):
    """`truth` is (n, leads, 2): the observed latitude and longitude, NaN once the storm has ended."""

    samples: Samples
    truth: Floats

    def take(self, rows: NDArray[Any]) -> "Labelled":
        return Labelled(self.samples[rows], self.truth[rows])

    def error_km_per_day(self, positions: Floats) -> float:
        """Mean position error over lead time, which weighs the leads about alike. Models are chosen by it."""
        errors = distance_km(positions[..., 0], positions[..., 1], self.truth[..., 0], self.truth[..., 1])
        return float((errors * 24 / self.samples.leads)[~np.isnan(self.truth[..., 0])].mean())


def build_samples(
    tracks: pd.DataFrame, leads: tuple[int, ...], guidance: pd.DataFrame | None = None
) -> Samples:
    """A sample for each synoptic fix with 24 h of history and, given one aid's `guidance`, a forecast from it."""
    fixes = synoptic(tracks)
    storm, init = fixes["storm"].to_numpy(str), fixes["time"].to_numpy(TIME_TYPE)
    past = STEP_HOURS * np.arange(1 - WINDOW_STEPS, 1)
    history = _look_up(fixes, ["lat", "lon", "wind_kt", "pressure_hpa"], storm, init, past)
    ready = ~np.isnan(history[:, -REQUIRED_STEPS:, LAT]).any(axis=1)
    if not ready.any():
        raise UserError(
            f"no fix at 00, 06, 12 or 18 UTC has the {HISTORY_HOURS} h of history that a forecast needs"
        )
    aid = np.full((len(storm), 1 + len(leads), 3), np.nan)
    if guidance is not None:
        for column, lead in enumerate((0, *leads)):
            at_lead = guidance[guidance["lead"] == lead].reindex(
                columns=["storm", "init", "lat", "lon", "spread_km"]
            )
            values = _look_up(
                at_lead.rename(columns={"init": "time"}),
                ["lat", "lon", "spread_km"],
                storm,
                init,
                np.zeros(1),
            )
            aid[:, column] = values[:, 0]
        ready &= ~np.isnan(aid[:, 1:, LAT]).all(axis=1)
    return Samples(storm, init, np.array(leads), history, aid)[np.flatnonzero(ready)]


def label(samples: Samples, tracks: pd.DataFrame) -> Labelled:
    """Add the truth, keeping the samples that can be verified at some lead that they forecast."""
    truth = _look_up(tracks, ["lat", "lon"], samples.storm, samples.init, samples.leads)
    unguided = np.isnan(samples.guidance[:, 1:, LAT])
    if not unguided.all():
        truth[unguided] = np.nan
    return Labelled(samples, truth).take(np.flatnonzero(~np.isnan(truth[..., 0]).all(axis=1)))


def _look_up(
    table: pd.DataFrame,
    columns: list[str],
    storm: NDArray[np.str_],
    time: NDArray[np.datetime64],
    hours: NDArray[Any],
) -> Floats:
    """(n, hours, columns): the table's values for each storm at each offset from `time`."""
    codes, _ = pd.factorize(np.concatenate([table["storm"].to_numpy(str), storm]))
    # One integer holds storm and time: the seconds of any real date fit in 40 bits.
    keys = (codes << 40) + np.concatenate([table["time"].to_numpy(TIME_TYPE), time]).astype(np.int64)
    wanted = keys[len(table) :, None] + hours.astype(np.int64) * 3600
    rows = pd.Index(keys[: len(table)]).get_indexer(pd.Index(wanted.ravel())).reshape(wanted.shape)
    # Row -1, which stands for "not found", is the row of NaN added here.
    return np.asarray(np.vstack([table[columns].to_numpy(float), np.full(len(columns), np.nan)])[rows])
