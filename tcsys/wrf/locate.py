"""The storm's track in any WRF output, as the track table."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from tcsys.console import say
from tcsys.errors import UserError
from tcsys.tracks.tables import KNOTS_PER_M_S, TIME_TYPE, TRACK_COLUMNS
from tcsys.wrf import tracker, wrfout


def locate(
    paths: str | Path | Iterable[str | Path], lat: float, lon: float, storm: str = "storm"
) -> pd.DataFrame:
    """Follow the low that starts near (`lat`, `lon`) through one run's files, or the wrfout files in a folder.

    The table stops where the storm is lost or leaves the domain, and `attrs["ending"]` says which.
    """
    if not (-90 <= lat <= 90 and -180 <= lon <= 360):
        raise UserError(f"{lat},{lon} is not a latitude and a longitude")
    files = []
    for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        found = [file for file in path.glob("wrfout*") if wrfout.is_netcdf(file)] if path.is_dir() else [path]
        if not (found and path.exists()):
            raise UserError(f"{path}: no WRF output there")
        files += found
    track = tracker.follow(wrfout.frames(files), lat, lon)
    if not track.fixes:
        reason = (
            "that is at or beyond the domain's edge"
            if track.ending != "lost"
            else "there is no closed low there"
        )
        raise UserError(f"no storm near {lat},{lon} at {track.ended:%Y-%m-%dT%H:%M}: {reason}")
    if track.ended:
        say(f"The track ends before {track.ended:%Y-%m-%dT%H:%M}: {track.ending}.")
    table = pd.DataFrame(track.fixes).astype({"time": TIME_TYPE}).assign(storm=storm, name="")
    table["wind_kt"] = np.array(table["wind_m_s"], dtype=float) * KNOTS_PER_M_S
    table = table[TRACK_COLUMNS]
    table.attrs["ending"] = track.ending
    return table
