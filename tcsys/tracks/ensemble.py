"""The plain mean of several forecasts of one storm."""

import numpy as np
import pandas as pd

from tcsys.core.sphere import Floats, distance_km, wrap_180, wrap_360

_KEY = ["storm", "init", "lead"]


def mean_position(positions: Floats) -> Floats:
    """The mean over the first axis. The last axis begins with latitude and longitude."""
    mean, lon = positions.mean(axis=0), positions[..., 1]
    mean[..., 1] = wrap_360(lon[0] + wrap_180(lon - lon[0]).mean(axis=0))
    return np.asarray(mean)


def mean_forecast(forecasts: pd.DataFrame, name: str, least: int = 1) -> pd.DataFrame:
    """The mean where at least `least` models have a position, with their root-mean-square distance from it."""
    table = forecasts[[*_KEY, "lat", "lon", *forecasts.columns.intersection(["wind_kt", "pressure_hpa"])]]
    first = table.groupby(_KEY)["lon"].transform("first")
    table = table.assign(lon=first + wrap_180(table["lon"] - first))
    centre = table.groupby(_KEY)[["lat", "lon"]].transform("mean")
    table["spread_km"] = distance_km(table["lat"], table["lon"], centre["lat"], centre["lon"]) ** 2
    groups = table.groupby(_KEY)
    mean = groups.mean()[groups.size() >= least].reset_index()
    mean.insert(len(_KEY), "model", name)
    return mean.assign(lon=wrap_360(mean["lon"]), spread_km=np.sqrt(mean["spread_km"]))
