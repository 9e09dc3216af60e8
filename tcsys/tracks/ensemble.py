"""The ensemble mean: the unweighted mean of several forecasts of one storm, as arrays or as a table.

Longitudes are averaged as differences from the first member's, so that the mean of 359 and 1 is 0.
"""

import numpy as np
import pandas as pd

from tcsys.core.sphere import Floats, distance_km, wrap_180, wrap_360
from tcsys.tracks.tables import INTENSITY_COLUMNS
from tcsys.tracks.winds import commonest_period, in_period

_KEY = ["storm", "init", "lead"]


def mean_position(positions: Floats) -> Floats:
    """The mean of (members, ..., values) over its members. The first two values are latitude and longitude."""
    lon = positions[..., 1]
    mean = positions.mean(axis=0)
    mean[..., 1] = wrap_360(lon[0] + wrap_180(lon - lon[0]).mean(axis=0))
    return np.asarray(mean)


def mean_forecast(forecasts: pd.DataFrame, name: str, min_members: int = 1) -> pd.DataFrame:
    """The mean of all the models in a forecast table, as the forecast table of one model called `name`.

    It has a row for each storm, start and lead at which `min_members` or more models have a position.
    `spread_km` is their root-mean-square distance from the mean position.
    """
    wind_minutes = commonest_period(forecasts)
    forecasts = in_period(forecasts, wind_minutes)
    intensities = forecasts.columns.intersection(INTENSITY_COLUMNS)
    members = forecasts[[*_KEY, "lat", "lon", *intensities]]
    first_lon = members.groupby(_KEY)["lon"].transform("first")
    members = members.assign(lon=first_lon + wrap_180(members["lon"] - first_lon))

    centre = members.groupby(_KEY)[["lat", "lon"]].transform("mean")
    members["squared_km"] = distance_km(members["lat"], members["lon"], centre["lat"], centre["lon"]) ** 2

    groups = members.groupby(_KEY)
    mean = groups.mean()[groups.size() >= min_members].reset_index()
    mean.insert(len(_KEY), "model", name)
    mean["lon"] = wrap_360(mean["lon"])
    mean["spread_km"] = np.sqrt(mean.pop("squared_km"))
    if wind_minutes and "wind_kt" in mean:
        mean["wind_minutes"] = np.where(mean["wind_kt"].notna(), wind_minutes, np.nan)
    return mean
