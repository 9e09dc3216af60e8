"""Find one storm's track in one run, and give it as the track table."""

from datetime import datetime

import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.files import Paths
from tcsys.guidance.grid_frames import GRID_BOUNDARY_CELLS
from tcsys.guidance.grid_runs import GridRun
from tcsys.guidance.runs import open_runs
from tcsys.tracks.tables import TRACK_COLUMNS
from tcsys.wrf.tracking.runs import WrfoutRun
from tcsys.wrf.tracking.tables import tabulate_fixes
from tcsys.wrf.tracking.tracker import follow
from tcsys.wrf.tracking.wrfout import open_frames

# What it means when a track ends in each way before its first fix.
_NO_STORM_REASONS = {
    "lost": "there is no closed low there",
    "left the domain": "that is at or beyond the domain's edge",
}


def locate(
    paths: Paths, lat: float, lon: float, storm: str = "storm", start: str | datetime | None = None
) -> pd.DataFrame:
    """Follow the low that starts near (`lat`, `lon`) through one run's files or folder, nests included.

    The files are WRF's output, or sea-level pressure on a latitude-longitude grid in GRIB or netCDF: a forecast or
    a series of analyses. `start` chooses among forecasts, or the analysis to begin at.

    Returns the track table, with a row for each output time and `storm` as the identifier. It stops where the storm
    is lost or leaves the domain: `attrs["ending"]` is "complete", "lost" or "left the domain".
    """
    if not (-90 <= lat <= 90 and -180 <= lon <= 360):
        raise UserError(f"{lat},{lon} is not a latitude and a longitude")
    start_time = _parse_start(start) if start else None
    with open_runs(paths) as runs:
        run = _choose_run(runs, start_time)
        if isinstance(run, WrfoutRun):
            track = follow(open_frames(run.files), lat, lon)
        else:
            times = [time for time in run.planes_by_time if time >= (start_time or time)]
            track = follow(run.open_frames(times), lat, lon, boundary_cells=GRID_BOUNDARY_CELLS)
    if not track.fixes:
        reason = _NO_STORM_REASONS[track.ending]
        raise UserError(f"no storm near {lat},{lon} at {track.ended:%Y-%m-%dT%H:%M}: {reason}")
    if track.ended:
        say(f"The track ends before {track.ended:%Y-%m-%dT%H:%M}: {track.ending}.")
    table = tabulate_fixes(track.fixes).assign(storm=storm, name="")
    table = table[TRACK_COLUMNS]
    table.attrs["ending"] = track.ending
    return table


def _parse_start(start: str | datetime) -> datetime:
    time_format = "%Y%m%d%H" if str(start).isdigit() else "ISO8601"
    time = pd.to_datetime(str(start), format=time_format, utc=True, errors="coerce")
    if pd.isna(time):
        raise UserError(f"the start {start!r} is not a time such as 2018-09-15T06:00")
    return time.tz_localize(None).to_pydatetime()


def _choose_run(runs: list[WrfoutRun | GridRun], start: datetime | None) -> WrfoutRun | GridRun:
    """The one run that has that start. Analyses are taken only where no forecast is."""
    forecasts = [run for run in runs if run.start and start in (None, run.start)]
    analyses = [run for run in runs if isinstance(run, GridRun) and not run.start]
    if start:
        analyses = [run for run in analyses if start in run.planes_by_time]
    if not forecasts and not analyses:
        raise UserError(f"no run starts at {start:%Y-%m-%dT%H:%M}, and no analysis has that time")
    run, *other_runs = forecasts or analyses
    if other_runs:
        raise UserError(
            f"{_describe(run)} and {_describe(other_runs[0])} are from different runs; give the files or the "
            "start of one, or use `tcsys guidance`"
        )
    return run


def _describe(run: WrfoutRun | GridRun) -> str:
    if isinstance(run, WrfoutRun):
        return str(run.files[0].path)
    details = [f"start {run.start:%Y-%m-%dT%H:%M}" if run.start else "analyses"]
    if run.member:
        details.append(f"member {run.member}")
    return f"{run.first_pressure.path} ({', '.join(details)})"
