"""Find one storm's track in the output of one WRF run, and give it as the track table."""

import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.files import Paths
from tcsys.tracks.tables import TRACK_COLUMNS
from tcsys.wrf.tracking.runs import WrfoutRun, find_runs
from tcsys.wrf.tracking.tables import tabulate_fixes
from tcsys.wrf.tracking.tracker import follow
from tcsys.wrf.tracking.wrfout import open_frames

# What it means when a track ends in each way before its first fix.
_NO_STORM_REASONS = {
    "lost": "there is no closed low there",
    "left the domain": "that is at or beyond the domain's edge",
}


def locate(paths: Paths, lat: float, lon: float, storm: str = "storm") -> pd.DataFrame:
    """Follow the low that starts near (`lat`, `lon`) through one run's files or folder, nests included.

    Returns the track table, with a row for each output time and `storm` as the identifier. It stops where the storm
    is lost or leaves the domain: `attrs["ending"]` is "complete", "lost" or "left the domain".
    """
    if not (-90 <= lat <= 90 and -180 <= lon <= 360):
        raise UserError(f"{lat},{lon} is not a latitude and a longitude")
    run = _find_single_run(paths)
    track = follow(open_frames(run.files), lat, lon)
    if not track.fixes:
        reason = _NO_STORM_REASONS[track.ending]
        raise UserError(f"no storm near {lat},{lon} at {track.ended:%Y-%m-%dT%H:%M}: {reason}")
    if track.ended:
        say(f"The track ends before {track.ended:%Y-%m-%dT%H:%M}: {track.ending}.")
    table = tabulate_fixes(track.fixes).assign(storm=storm, name="")
    table = table[TRACK_COLUMNS]
    table.attrs["ending"] = track.ending
    return table


def _find_single_run(paths: Paths) -> WrfoutRun:
    run, *other_runs = find_runs(paths)
    if other_runs:
        raise UserError(
            f"{run.files[0].path} and {other_runs[0].files[0].path} are from different runs; give the files of "
            "one, or use `tcsys guidance`"
        )
    return run
