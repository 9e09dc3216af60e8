"""Turn WRF runs that a user made without tcsys into guidance."""

import os
import re
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

import pandas as pd

from tcsys.core.console import progress, say
from tcsys.core.errors import UserError
from tcsys.core.files import Paths
from tcsys.core.sphere import distance_km
from tcsys.tracks.tables import STEP_HOURS
from tcsys.tracks.validation import validate_tracks
from tcsys.wrf.tracking.runs import WrfoutRun, find_runs
from tcsys.wrf.tracking.tables import TrackedForecast, tabulate_forecasts
from tcsys.wrf.tracking.tracker import Track, follow
from tcsys.wrf.tracking.wrfout import open_frames

_HOUR = timedelta(hours=1)
_BEST_TRACK_STEP = STEP_HOURS * _HOUR
# A time step that does not divide the output interval writes a little after the hour.
_HOUR_TOLERANCE = timedelta(minutes=10)


class _StormInRun(NamedTuple):
    """One storm's track in one run.

    target_storm: the storm that the run was made for, taken to be the one nearest its innermost grid's centre.
    from_centre_km: how far `storm` starts from that centre.
    """

    run: WrfoutRun
    storm: str
    track: Track
    target_storm: str
    from_centre_km: float


def wrf_guidance(
    paths: Paths, tracks: pd.DataFrame, name: str = "wrf", basis: str = "hindcast"
) -> pd.DataFrame:
    """Make the forecast table of every storm of `tracks` that is in a run's domain at the run's start.

    `paths` are wrfout files, or folders with any number of runs. The best tracks give only the starting position.
    Leads are the whole hours that have output, from the finest grid that holds the storm. The model is called
    `name`, or `name-FOLDER` where several runs share a storm and start. `basis` labels the rows, but for those of
    synthetic output. A run or file that cannot be used is left out with a warning.
    """
    tracks = validate_tracks(tracks)
    runs = find_runs(paths, on_damage=lambda error: say(f"warning: left out {error}"))
    storms_in_runs: list[_StormInRun] = []
    used_runs = 0
    with progress("runs", len(runs)) as advance:
        for done, run in enumerate(runs, 1):
            try:
                storms_in_runs += _track_storms(run, tracks)
                used_runs += 1
            except UserError as error:
                say(f"warning: left out the run of {run.start:%Y-%m-%dT%H:%M} in {run.folder}: {error}")
            advance(done)
    if not storms_in_runs:
        raise UserError("no run gave a forecast")

    members = _name_members(_group_into_ensembles(storms_in_runs), name)
    endings = Counter(member.track.ending for _, member in members)
    say(
        f"{len(members)} forecasts from {used_runs} of {len(runs)} runs; {endings['lost']} lost the storm "
        f"and {endings['left the domain']} left the domain."
    )
    forecasts = [
        TrackedForecast(
            storm=member.storm,
            init=member.run.start,
            model=model,
            fixes=member.track.fixes,
            basis="synthetic" if member.run.files[0].synthetic else basis,
        )
        for model, member in members
    ]
    # Grids with different time steps may write one hour at different minutes.
    key = ["model", "storm", "init", "lead"]
    return tabulate_forecasts(forecasts).drop_duplicates(key).sort_values(key, ignore_index=True)


def _track_storms(run: WrfoutRun, tracks: pd.DataFrame) -> list[_StormInRun]:
    """Follow each storm that the best tracks have at the run's start. Raises UserError if the run shows none."""
    times = _hourly_times(run)
    if not times or min(times) > run.start + _BEST_TRACK_STEP + _HOUR_TOLERANCE:
        raise UserError(f"it has no output in its first {STEP_HOURS} h, where the storm must be picked up")
    start_fixes = _fixes_nearest_in_time(tracks, run.start)
    if start_fixes.empty:
        raise UserError("the tracks have no storm at that time")
    start_fixes["km"] = distance_km(*_innermost_centre(run), start_fixes["lat"], start_fixes["lon"])
    nearest_first = start_fixes.sort_values("km")[["storm", "lat", "lon", "km"]]

    storms: list[_StormInRun] = []
    for storm, lat, lon, km in nearest_first.to_numpy():
        track = follow(open_frames(run.files, times), lat, lon)
        # Two weak or merging storms of the best tracks may be one low in the model.
        if not track.fixes or any(track.fixes[0] == other.track.fixes[0] for other in storms):
            continue
        target_storm = storms[0].storm if storms else storm
        storms.append(
            _StormInRun(run=run, storm=storm, track=track, target_storm=target_storm, from_centre_km=km)
        )
    if not storms:
        raise UserError(f"it has no closed low where {' or '.join(start_fixes['storm'])} is")
    return storms


def _hourly_times(run: WrfoutRun) -> set[datetime]:
    """Each grid's output time nearest to each whole hour of lead."""
    candidates: dict[tuple[int, int], list[tuple[timedelta, datetime]]] = defaultdict(list)
    for file in run.files:
        for time in file.times:
            lead = round((time - run.start) / _HOUR)
            from_hour = abs(time - run.start - lead * _HOUR)
            if lead >= 0 and from_hour <= _HOUR_TOLERANCE:
                candidates[file.grid, lead].append((from_hour, time))
    return {time for _, time in map(min, candidates.values())}


def _fixes_nearest_in_time(tracks: pd.DataFrame, time: datetime) -> pd.DataFrame:
    """Each storm's fix nearest to `time`, for the storms that have one within a step of the best tracks."""
    gaps = (tracks["time"] - time).abs()
    gaps = gaps[gaps <= _BEST_TRACK_STEP].sort_values(kind="stable")
    return tracks.loc[gaps.index].drop_duplicates("storm")


def _innermost_centre(run: WrfoutRun) -> tuple[float, float]:
    """The latitude and longitude of the middle of the innermost grid, at its first time, since a nest may move."""
    file = min(run.files, key=lambda file: (file.dx_km, file.times[0]))
    grids = [(frame.lat, frame.lon) for frame in open_frames([file], file.times[:1])]
    lat, lon = grids[0]
    middle = (lat.shape[0] // 2, lat.shape[1] // 2)
    return float(lat[middle]), float(lon[middle])


def _group_into_ensembles(storms_in_runs: list[_StormInRun]) -> list[list[_StormInRun]]:
    """Group the forecasts by storm and start, and keep in each group only the runs made for one storm.

    That is the group's storm if any run was made for it, and else the storm of the run centred nearest to it.
    """
    groups: dict[tuple[str, datetime], list[_StormInRun]] = defaultdict(list)
    for forecast in storms_in_runs:
        groups[forecast.storm, forecast.run.start].append(forecast)
    ensembles = []
    for group in groups.values():
        best = min(
            group, key=lambda forecast: (forecast.target_storm != forecast.storm, forecast.from_centre_km)
        )
        ensembles.append([forecast for forecast in group if forecast.target_storm == best.target_storm])
    return ensembles


def _name_members(ensembles: list[list[_StormInRun]], name: str) -> list[tuple[str, _StormInRun]]:
    """Pair each member with its model's name: `name`, and the words of its path that tell members apart.

    A word counts if it differs within any ensemble, so that a member has the same name for every storm and start.
    """
    top_folder = os.path.commonpath([member.run.folder for ensemble in ensembles for member in ensemble])

    def path_words(member: _StormInRun) -> list[str]:
        return re.findall(r"[^/_\s]+", str(member.run.folder).removeprefix(top_folder))

    member_words: set[str] = set()
    for ensemble in ensembles:
        word_sets = [set(path_words(member)) for member in ensemble]
        member_words |= set.union(*word_sets) - set.intersection(*word_sets)

    def model_name(member: _StormInRun) -> str:
        words = [word for word in path_words(member) if word in member_words]
        return "-".join([name, *words])

    members: list[tuple[str, _StormInRun]] = []
    for ensemble in ensembles:
        models = [model_name(member) for member in ensemble]
        if len(set(models)) < len(models):
            folders = " and ".join(str(member.run.folder) for member in ensemble)
            raise UserError(f"the runs in {folders} need folder names that differ by a word")
        members += zip(models, ensemble, strict=True)
    return members
