"""Turn runs that a user has from outside tcsys into guidance: WRF's, or forecasts on a latitude-longitude grid."""

import os
import re
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tcsys.core.console import progress, say
from tcsys.core.errors import UserError
from tcsys.core.files import Paths
from tcsys.core.sphere import distance_km
from tcsys.guidance.grid_frames import GRID_BOUNDARY_CELLS
from tcsys.guidance.grid_runs import MAX_GAP, GridRun
from tcsys.guidance.runs import open_runs
from tcsys.tracks.tables import STEP_HOURS, join_basis
from tcsys.tracks.validation import validate_tracks
from tcsys.wrf.tracking.lows import Fix
from tcsys.wrf.tracking.runs import WrfoutRun
from tcsys.wrf.tracking.tables import TrackedForecast, tabulate_forecasts
from tcsys.wrf.tracking.tracker import Follower, Track, advance_all, follow
from tcsys.wrf.tracking.wrfout import open_frames

_HOUR = timedelta(hours=1)
_BEST_TRACK_STEP = STEP_HOURS * _HOUR
# A time step that does not divide the output interval writes a little after the hour.
_HOUR_TOLERANCE = timedelta(minutes=10)


class _StormInRun(NamedTuple):
    """One storm's track in one run.

    folder: its words tell the run from others of the same `model`, `member`, storm and start.
    target_storm: the storm that a WRF run was made for, taken to be the one nearest its innermost grid's centre.
        A latitude-longitude grid serves all its storms alike.
    from_centre_km: how far `storm` starts from that centre.
    """

    folder: Path
    start: datetime
    model: str
    basis: str
    storm: str
    track: Track
    target_storm: str
    from_centre_km: float = 0
    member: str = ""


def wrf_guidance(
    paths: Paths,
    tracks: pd.DataFrame,
    name: str | None = None,
    basis: str | None = None,
    init_from_name: bool = False,
) -> pd.DataFrame:
    """Make the forecast table of every storm of `tracks` that is in a run's domain at the run's start.

    `paths` are files, or folders with any number of runs: WRF's output, or forecasts of sea-level pressure on a
    latitude-longitude grid, in GRIB or netCDF. The best tracks give only the starting position. Leads are the whole
    hours that have output, from the finest grid that holds the storm.

    The model is called `name`, which by default is "wrf" for WRF and comes from the files' names for a grid. It is
    `name-FOLDER` where several runs share a storm and start, and `name-NUMBER` for a grid's member. `basis` labels the
    rows, but for those of synthetic output. By default it is "hindcast" for WRF, and empty for a grid.

    Analyses, and any run or file that cannot be used, are left out with a warning. A netCDF file that has only valid
    times is taken for analyses, unless `init_from_name` says that the date and hour in its path are its start.
    """
    tracks = validate_tracks(tracks)
    storms_in_runs: list[_StormInRun] = []
    used_runs = 0
    with open_runs(paths, init_from_name, on_damage=lambda error: say(f"warning: left out {error}")) as found:
        runs = _leave_out_analyses(found)
        # An ensemble's members are mostly left out for one reason.
        warn_once = cache(say)
        with progress("runs", len(runs)) as advance:
            for done, run in enumerate(runs, 1):
                try:
                    if isinstance(run, WrfoutRun):
                        storms_in_runs += _track_in_wrf(run, tracks, name, basis)
                    else:
                        storms_in_runs += _track_on_grid(run, tracks, name, basis)
                    used_runs += 1
                except UserError as error:
                    place = run.folder if isinstance(run, WrfoutRun) else run.first_pressure.path
                    warn_once(f"warning: left out the run of {run.start:%Y-%m-%dT%H:%M} in {place}: {error}")
                advance(done)
    if not storms_in_runs:
        raise UserError("no run gave a forecast")

    members = _name_members(_group_into_ensembles(storms_in_runs))
    endings = Counter(member.track.ending for _, member in members)
    say(
        f"{len(members)} forecasts from {used_runs} of {len(runs)} runs; {endings['lost']} lost the storm "
        f"and {endings['left the domain']} left the domain."
    )
    forecasts = [
        TrackedForecast(
            storm=member.storm, init=member.start, model=model, fixes=member.track.fixes, basis=member.basis
        )
        for model, member in members
    ]
    # Grids with different time steps may write one hour at different minutes.
    key = ["model", "storm", "init", "lead"]
    return tabulate_forecasts(forecasts).drop_duplicates(key).sort_values(key, ignore_index=True)


def _leave_out_analyses(runs: list[WrfoutRun | GridRun]) -> list[WrfoutRun | GridRun]:
    """The runs that have a start. A track through analyses follows the real storm, and would win any contest."""
    forecasts = [run for run in runs if run.start]
    analyses = [run for run in runs if isinstance(run, GridRun) and not run.start]
    if analyses:
        plane = analyses[0].first_pressure
        problem = (
            f"{plane.path} holds analyses, which are no forecast; `tcsys locate` follows a storm in them"
        )
        if plane.start is None:
            problem += ". If it is a forecast whose start is in its name, give --init-from-name"
        if not forecasts:
            raise UserError(problem)
        say(f"warning: left out what has no leads: {problem}")
    return forecasts


def _track_on_grid(
    run: GridRun, tracks: pd.DataFrame, name: str | None, basis: str | None
) -> list[_StormInRun]:
    """As `_track_in_wrf`, but no fix after the start is used, and the first output may be up to a day later."""
    start = run.start
    assert start
    times = [time for time in run.planes_by_time if time >= start and not (time - start) % _HOUR]
    if not times or min(times) > start + MAX_GAP:
        raise UserError("it has no output in its first day, where the storm must be picked up")
    start_fixes = _fixes_nearest_in_time(tracks, start, hours_after=0)
    followers = [
        Follower(lat, lon, boundary_cells=GRID_BOUNDARY_CELLS, seen=seen)
        for lat, lon, seen in start_fixes[["lat", "lon", "time"]].to_numpy()
    ]
    advance_all(followers, run.open_frames(times))

    # Two storms of the best tracks may be one low in the model, which then goes to the nearer.
    claims: dict[Fix, list[tuple[float, str, Track]]] = defaultdict(list)
    for follower, (storm, lat, lon) in zip(
        followers, start_fixes[["storm", "lat", "lon"]].to_numpy(), strict=True
    ):
        track = follower.track()
        if track.fixes:
            first = track.fixes[0]
            claims[first].append((float(distance_km(lat, lon, first.lat, first.lon)), storm, track))
    if not claims:
        raise UserError(f"it has no closed low where {' or '.join(start_fixes['storm'])} is")
    return [
        _StormInRun(
            folder=run.folder,
            start=start,
            model=name or run.default_model(),
            member=run.member,
            basis=join_basis([run.first_pressure.basis, basis]),
            storm=storm,
            track=track,
            target_storm=storm,
        )
        for _, storm, track in map(min, claims.values())
    ]


def _track_in_wrf(
    run: WrfoutRun, tracks: pd.DataFrame, name: str | None, basis: str | None
) -> list[_StormInRun]:
    """Follow each storm that the best tracks have at the run's start. Raises UserError if the run shows none."""
    times = _hourly_times(run)
    if not times or min(times) > run.start + _BEST_TRACK_STEP + _HOUR_TOLERANCE:
        raise UserError(f"it has no output in its first {STEP_HOURS} h, where the storm must be picked up")
    start_fixes = _fixes_nearest_in_time(tracks, run.start, hours_after=STEP_HOURS)
    start_fixes["km"] = distance_km(*_innermost_centre(run), start_fixes["lat"], start_fixes["lon"])
    nearest_first = start_fixes.sort_values("km")[["storm", "lat", "lon", "km"]]
    if run.files[0].synthetic:
        basis = "synthetic"

    storms: list[_StormInRun] = []
    for storm, lat, lon, km in nearest_first.to_numpy():
        track = follow(open_frames(run.files, times), lat, lon)
        # Two weak or merging storms of the best tracks may be one low in the model.
        if not track.fixes or any(track.fixes[0] == other.track.fixes[0] for other in storms):
            continue
        storms.append(
            _StormInRun(
                folder=run.folder,
                start=run.start,
                model=name or "wrf",
                basis="hindcast" if basis is None else basis,
                storm=storm,
                track=track,
                target_storm=storms[0].storm if storms else storm,
                from_centre_km=km,
            )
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


def _fixes_nearest_in_time(tracks: pd.DataFrame, time: datetime, hours_after: int) -> pd.DataFrame:
    """Each storm's fix nearest to `time`, from a step of the best tracks before it to `hours_after` it."""
    times = tracks["time"][tracks["time"].between(time - _BEST_TRACK_STEP, time + hours_after * _HOUR)]
    if times.empty:
        raise UserError("the tracks have no storm at that time")
    gaps = (times - time).abs().sort_values(kind="stable")
    return tracks.loc[gaps.index].drop_duplicates("storm")


def _innermost_centre(run: WrfoutRun) -> tuple[float, float]:
    """The latitude and longitude of the middle of the innermost grid, at its first time, since a nest may move."""
    file = min(run.files, key=lambda file: (file.dx_km, file.times[0]))
    grids = [(frame.lat, frame.lon) for frame in open_frames([file], file.times[:1])]
    lat, lon = grids[0]
    middle = (lat.shape[0] // 2, lat.shape[1] // 2)
    return float(lat[middle]), float(lon[middle])


def _group_into_ensembles(storms_in_runs: list[_StormInRun]) -> list[list[_StormInRun]]:
    """Group the forecasts by name, storm and start, and keep in each group only the runs made for one storm.

    That is the group's storm if any run was made for it, and else the storm of the run centred nearest to it.
    """
    groups: dict[tuple[str, str, str, datetime], list[_StormInRun]] = defaultdict(list)
    for forecast in storms_in_runs:
        groups[forecast.model, forecast.member, forecast.storm, forecast.start].append(forecast)
    ensembles = []
    for group in groups.values():
        best = min(
            group, key=lambda forecast: (forecast.target_storm != forecast.storm, forecast.from_centre_km)
        )
        ensembles.append([forecast for forecast in group if forecast.target_storm == best.target_storm])
    return ensembles


def _name_members(ensembles: list[list[_StormInRun]]) -> list[tuple[str, _StormInRun]]:
    """Pair each member with its model's name: `model`, the words of its path that tell members apart, and `member`.

    A word counts if it differs within any ensemble, so that a member has the same name for every storm and start.
    """
    top_folder = os.path.commonpath([member.folder for ensemble in ensembles for member in ensemble])

    def path_words(member: _StormInRun) -> list[str]:
        return re.findall(r"[^/_\s]+", str(member.folder).removeprefix(top_folder))

    member_words: set[str] = set()
    for ensemble in ensembles:
        word_sets = [set(path_words(member)) for member in ensemble]
        member_words |= set.union(*word_sets) - set.intersection(*word_sets)

    def model_name(member: _StormInRun) -> str:
        words = [word for word in path_words(member) if word in member_words]
        return "-".join(filter(None, [member.model, *words, member.member]))

    members: list[tuple[str, _StormInRun]] = []
    for ensemble in ensembles:
        models = [model_name(member) for member in ensemble]
        if len(set(models)) < len(models):
            folders = " and ".join(str(member.folder) for member in ensemble)
            raise UserError(f"the runs in {folders} need folder names that differ by a word")
        members += zip(models, ensemble, strict=True)
    return members
