"""Turn a user's own WRF runs into guidance."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tcsys.core.console import progress, say
from tcsys.core.errors import UserError
from tcsys.core.sphere import distance_km
from tcsys.tracks.checked import checked_tracks
from tcsys.tracks.tables import FORECAST_COLUMNS, KNOTS_PER_M_S, STEP_HOURS, TIME_TYPE
from tcsys.wrf.tracking.runs import Run, find_runs
from tcsys.wrf.tracking.tracker import Track, follow
from tcsys.wrf.tracking.wrfout import frames_of

_HOUR = timedelta(hours=1)
# A time step that does not divide the output interval writes a little after the hour.
_ON_THE_HOUR = timedelta(minutes=10)


class _Forecast(NamedTuple):
    """`subject` is the storm that the run was made for, taken to be the one nearest its innermost grid's centre."""

    run: Run
    storm: str
    track: Track
    subject: str
    off_centre_km: float


def wrf_guidance(
    paths: str | Path | Iterable[str | Path], tracks: pd.DataFrame, name: str = "wrf", basis: str = "hindcast"
) -> pd.DataFrame:
    """The forecast table of every storm of `tracks` that is in a run's domain at the run's start.

    The best tracks give only the starting position. Leads are the whole hours that have output, from the finest
    grid that holds the storm. Several runs of one storm and start are called `name-FOLDER`.
    """
    tracks = checked_tracks(tracks)
    runs = find_runs(paths, lambda error: say(f"warning: left out {error}"))
    forecasts, left_out = [], 0
    with progress("runs", len(runs)) as advance:
        for done, run in enumerate(runs, 1):
            try:
                forecasts += _track_storms(run, tracks)
            except UserError as error:
                left_out += 1
                say(f"warning: left out the run of {run.start:%Y-%m-%dT%H:%M} in {run.folder}: {error}")
            advance(done)
    if not forecasts:
        raise UserError("no run gave a forecast")
    named = _named(_rivals(forecasts), name)
    endings = Counter(forecast.track.ending for _, forecast in named)
    say(
        f"{len(named)} forecasts from {len(runs) - left_out} of {len(runs)} runs; {endings['lost']} lost the storm "
        f"and {endings['left the domain']} left the domain."
    )
    rows = [
        (
            *(forecast.storm, forecast.run.start, round((fix.time - forecast.run.start) / _HOUR), model),
            *(fix.lat, fix.lon, (fix.wind_m_s or np.nan) * KNOTS_PER_M_S, fix.pressure_hpa),
            "synthetic" if forecast.run.outputs[0].synthetic else basis,
        )
        for model, forecast in named
        for fix in forecast.track.fixes
    ]
    table = pd.DataFrame(rows, columns=[*FORECAST_COLUMNS, "wind_kt", "pressure_hpa", "basis"])
    # Grids with different time steps may write one hour at different minutes.
    key = ["model", "storm", "init", "lead"]
    return table.astype({"init": TIME_TYPE}).drop_duplicates(key).sort_values(key, ignore_index=True)


def _hourly(run: Run) -> set[datetime]:
    """Each grid's output time nearest to each whole hour of lead."""
    nearest: dict[tuple[int, int], tuple[timedelta, datetime]] = {}
    for output in run.outputs:
        for time in output.times:
            lead = round((time - run.start) / _HOUR)
            if lead >= 0 and (off := abs(time - run.start - lead * _HOUR)) <= _ON_THE_HOUR:
                nearest[output.grid, lead] = min(nearest.get((output.grid, lead), (off, time)), (off, time))
    return {time for _, time in nearest.values()}


def _centre(run: Run) -> tuple[float, float]:
    """The middle of the innermost grid, where it starts."""
    finest = min(run.outputs, key=lambda output: (output.dx_km, output.times[0]))
    [(lat, lon)] = [(frame.lat, frame.lon) for frame in frames_of([finest], finest.times[:1])]
    middle = lat.shape[0] // 2, lat.shape[1] // 2
    return float(lat[middle]), float(lon[middle])


def _track_storms(run: Run, tracks: pd.DataFrame) -> list[_Forecast]:
    times, step = _hourly(run), STEP_HOURS * _HOUR
    if not times or min(times) > run.start + step + _ON_THE_HOUR:
        raise UserError(f"it has no output in its first {STEP_HOURS} h, where the storm must be picked up")
    apart = (tracks["time"] - run.start).abs()
    starts = tracks.loc[apart[apart <= step].sort_values(kind="stable").index].drop_duplicates("storm")
    if starts.empty:
        raise UserError("the tracks have no storm at that time")
    starts["km"] = distance_km(*_centre(run), starts["lat"], starts["lon"])
    found: list[tuple[str, Track, float]] = []
    for storm, lat, lon, km in starts.sort_values("km")[["storm", "lat", "lon", "km"]].to_numpy():
        track = follow(frames_of(run.outputs, times), lat, lon)
        # Two weak or merging storms of the tracks may be one low in the model.
        if track.fixes and all(track.fixes[0] != other.fixes[0] for _, other, _ in found):
            found.append((storm, track, km))
    if not found:
        raise UserError(f"it has no closed low where {' or '.join(starts['storm'])} is")
    return [_Forecast(run, storm, track, found[0][0], km) for storm, track, km in found]


def _rivals(forecasts: list[_Forecast]) -> list[list[_Forecast]]:
    """The forecasts of each storm and start. Runs made for that storm displace runs made for its neighbour."""
    groups: dict[tuple[str, datetime], list[_Forecast]] = defaultdict(list)
    for forecast in forecasts:
        groups[forecast.storm, forecast.run.start].append(forecast)
    chosen = []
    for group in groups.values():
        subject = min(group, key=lambda each: (each.subject != each.storm, each.off_centre_km)).subject
        chosen.append([each for each in group if each.subject == subject])
    return chosen


def _named(groups: list[list[_Forecast]], name: str) -> list[tuple[str, _Forecast]]:
    """A member is named by the words of its path that differ between rivals, so it has one name in every case."""
    top = os.path.commonpath([each.run.folder for group in groups for each in group])

    def words(forecast: _Forecast) -> list[str]:
        return re.findall(r"[^/_\s]+", str(forecast.run.folder).removeprefix(top))

    telling: set[str] = set()
    for group in groups:
        sets = [set(words(each)) for each in group]
        telling |= set.union(*sets) - set.intersection(*sets)
    named: list[tuple[str, _Forecast]] = []
    for group in groups:
        models = ["-".join([name, *(word for word in words(each) if word in telling)]) for each in group]
        if len(set(models)) < len(models):
            folders = " and ".join(str(each.run.folder) for each in group)
            raise UserError(f"the runs in {folders} need folder names that differ by a word")
        named += zip(models, group, strict=True)
    return named
