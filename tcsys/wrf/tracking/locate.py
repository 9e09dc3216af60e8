"""The storm's track in any WRF output, as the track table."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.tracks.tables import KNOTS_PER_M_S, TIME_TYPE, TRACK_COLUMNS
from tcsys.wrf.tracking import tracker, wrfout
from tcsys.wrf.tracking.runs import find_runs


def locate(
    paths: str | Path | Iterable[str | Path], lat: float, lon: float, storm: str = "storm"
) -> pd.DataFrame:
    """Follow the low that starts near (`lat`, `lon`) through one run's files or folder, nests included.

    The table stops where the storm is lost or leaves the domain, and `attrs["ending"]` says which.
    """
    if not (-90 <= lat <= 90 and -180 <= lon <= 360):
        raise UserError(f"{lat},{lon} is not a latitude and a longitude")
    first, *others = find_runs(paths)
    if others:
        raise UserError(
            f"{first.outputs[0].path} and {others[0].outputs[0].path} are from different runs; give the files of "
            "one, or use `tcsys guidance`"
        )
    track = tracker.follow(wrfout.frames_of(first.outputs), lat, lon)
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
