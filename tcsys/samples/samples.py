"""Samples: what is known at each start. What happened afterwards is held apart, in `Labelled`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcsys.core.errors import UserError
from tcsys.core.sphere import Floats, distance_km, wrap_180
from tcsys.samples import histories
from tcsys.samples.histories import LAT, LON, POSITION, QUANTITIES, REQUIRED_STEPS
from tcsys.tracks.fixes import first_issued, known_by
from tcsys.tracks.index import look_up
from tcsys.tracks.tables import HISTORY_HOURS, TIME_TYPE, select_synoptic

# The last axis of the guidance has the ensemble's spread after the position.
_GUIDANCE_COLUMNS = ["lat", "lon", "spread_km"]
SPREAD = _GUIDANCE_COLUMNS.index("spread_km")


@dataclass(frozen=True, eq=False)
class Samples:
    """What is known at each of n starts. NaN is a missing value. Indexing selects starts.

    storm, init: (n,) the storm's identifier and the start.
    leads: the hours ahead that are to be forecast.
    history: (n, 9, 4) latitude, longitude, wind and pressure every 6 h, oldest first. The last 5 positions exist.
    guidance: (n, 1 + leads, 3) latitude, longitude and ensemble spread, at lead 0 and then at each of `leads`.
    intensity: whether wind and pressure are to be forecast, after latitude and longitude.
    extras: (n, ...) each: the inputs that only some models take. See `tcsys.samples.extras`.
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
        return replace(
            self,
            storm=self.storm[rows],
            init=self.init[rows],
            history=self.history[rows],
            guidance=self.guidance[rows],
            extras={name: values[rows] for name, values in self.extras.items()},
        )

    def adding(self, name: str, values: NDArray[Any]) -> "Samples":
        """A copy with `values`, (n, ...), among its extras."""
        return replace(self, extras={**self.extras, name: values})

    @property
    def storm_count(self) -> int:
        return len(set(self.storm))

    @property
    def now(self) -> tuple[Floats, Floats]:
        """The latitude and longitude at the start, each (n, 1)."""
        return self.history[:, -1:, LAT], self.history[:, -1:, LON]

    @property
    def quantities(self) -> list[str]:
        """The names along the last axis of a forecast."""
        return QUANTITIES if self.intensity else QUANTITIES[POSITION]


class Labelled(NamedTuple):
    """Samples with their `truth`: (n, leads, quantities) from the best track, and NaN once the storm has ended."""

    samples: Samples
    truth: Floats

    def take(self, rows: NDArray[Any] | slice) -> "Labelled":
        return Labelled(self.samples[rows], self.truth[rows])

    def errors_km(self, forecast: Floats) -> Floats:
        """The position errors, (n, leads), with NaN where there is no truth."""
        return distance_km(forecast[..., LAT], forecast[..., LON], self.truth[..., LAT], self.truth[..., LON])

    def error_km_per_day(self, forecast: Floats) -> float:
        """The mean of position error divided by lead, which weighs the leads about alike. Models are chosen by it."""
        km_per_day = self.errors_km(forecast) * 24 / self.samples.leads
        has_truth = ~np.isnan(self.truth[..., LAT])
        return float(km_per_day[has_truth].mean())


def build_samples(
    tracks: pd.DataFrame,
    leads: tuple[int, ...],
    guidance: pd.DataFrame | None = None,
    latest: bool = False,
    fixes: pd.DataFrame | None = None,
    from_first_fix: bool = False,
) -> Samples:
    """Make a sample of each synoptic fix with 24 h of history and, given one aid's `guidance`, a forecast from it.

    With `latest`, each storm has one sample: from its last fix, or the last at which the guidance starts.
    Given the `fixes` of the day, the starts and the histories are theirs, and `tracks` is not read.
    `from_first_fix` also takes the starts with less history, and makes up the rest from the guidance's motion.
    """
    # A cycle whose forecast reaches none of the leads cannot be a storm's last start.
    guidance_at_leads = None if guidance is None else guidance[guidance["lead"].isin(leads)]
    storm, init, history = _starts_and_histories(tracks, fixes, guidance_at_leads, latest)
    aid = np.full((len(storm), 1 + len(leads), len(_GUIDANCE_COLUMNS)), np.nan)
    if guidance is not None:
        for column, lead in enumerate((0, *leads)):
            at_lead = guidance[guidance["lead"] == lead]
            aid[:, column] = look_up(at_lead, _GUIDANCE_COLUMNS, storm, init, [0], "init")[:, 0]
    if from_first_fix:
        history = histories.completed(history, _guidance_motion(history, aid, leads))

    is_usable = ~np.isnan(history[:, -REQUIRED_STEPS:, LAT]).any(axis=1)
    # If the guidance starts at none of the fixes, the history is not at fault, and the caller says what is.
    guidance_has_no_start = from_first_fix or (latest and len(storm) == 0)
    if not is_usable.any() and not guidance_has_no_start:
        raise UserError(_short_history_message(latest, has_guidance=guidance is not None))
    if guidance is not None:
        is_usable &= ~np.isnan(aid[:, 1:, LAT]).all(axis=1)
    samples = Samples(storm=storm, init=init, leads=np.array(leads), history=history, guidance=aid)
    return samples[np.flatnonzero(is_usable)]


def _starts_and_histories(
    tracks: pd.DataFrame, fixes: pd.DataFrame | None, guidance: pd.DataFrame | None, latest: bool
) -> tuple[NDArray[np.str_], NDArray[np.datetime64], Floats]:
    if fixes is not None:
        tracks = first_issued(fixes)
    if latest:
        storm, init = _latest_starts(tracks, guidance)
        if fixes is not None:
            tracks = known_by(fixes, pd.Series(init, index=storm))
        return storm, init, histories.interpolated(tracks, storm, init)
    starts = select_synoptic(tracks)
    storm = starts["storm"].to_numpy(str)
    init = starts["time"].to_numpy(TIME_TYPE)
    if fixes is not None:
        return storm, init, histories.from_fixes(fixes, storm, init)
    return storm, init, histories.from_tracks(starts, storm, init)


def _guidance_motion(history: Floats, aid: Floats, leads: tuple[int, ...]) -> Floats:
    """(n, 2): degrees of latitude and longitude an hour, from the fix to the guidance's first position after it."""
    change = aid[:, 1:, POSITION] - history[:, -1:, POSITION]
    change[..., LON] = wrap_180(change[..., LON])
    first_lead = np.argmax(~np.isnan(change[..., LAT]), axis=1)
    return np.asarray(change[np.arange(len(change)), first_lead] / np.array(leads)[first_lead, None])


def label(samples: Samples, tracks: pd.DataFrame) -> Labelled:
    """Add the truth, keeping the samples that can be verified at some lead that they forecast."""
    truth = look_up(tracks, samples.quantities, samples.storm, samples.init, samples.leads)
    lacks_guidance = np.isnan(samples.guidance[:, 1:, LAT])
    if not lacks_guidance.all():
        # These are a corrector's samples, and it forecasts only where its guidance does.
        truth[lacks_guidance] = np.nan
    has_truth = ~np.isnan(truth[..., LAT]).all(axis=1)
    return Labelled(samples, truth).take(np.flatnonzero(has_truth))


def _short_history_message(latest: bool, has_guidance: bool) -> str:
    need = f"a forecast needs {HISTORY_HOURS} h of history"
    if not latest:
        return f"{need}, and no fix at 00, 06, 12 or 18 UTC has it; `latest` starts from the last fix, at any hour"
    start = "last fix with guidance" if has_guidance else "last fix"
    return (
        f"{need}, with fixes at most {histories.LONGEST_GAP} apart, and no storm has that before its {start}"
    )


def _latest_starts(
    tracks: pd.DataFrame, guidance: pd.DataFrame | None
) -> tuple[NDArray[np.str_], NDArray[np.datetime64]]:
    """The storms, and the time of each one's last fix, or of the last at which the guidance starts."""
    fixes = tracks[["storm", "time"]]
    if guidance is not None:
        guidance_starts = guidance[["storm", "init"]].drop_duplicates()
        fixes = fixes.merge(guidance_starts.rename(columns={"init": "time"}))
    last_time = fixes.groupby("storm", sort=False)["time"].max()
    return last_time.index.to_numpy(str), last_time.to_numpy(TIME_TYPE)
