"""Tracks, and forecasts of them whose errors are known."""

import numpy as np
import pandas as pd
from outcomes import noisy

from tcsys.core.sphere import displace

DEGREE_KM = 6371 * np.pi / 180
START = pd.Timestamp("2020-08-01")


def one_track(lat, lon, hours=24, **columns):
    """The storm A, with a fix every `hours` from START."""
    times = pd.date_range(START, periods=np.broadcast(lat, lon).size, freq=f"{hours}h", unit="s")
    return pd.DataFrame({"storm": "A", "time": times, "lat": lat, "lon": lon, "season": 2020, **columns})


STATIONARY_TRACK = one_track([0.0] * 4, 359.5)


def forecast_rows(*rows, lat=0.0, **columns):
    """Forecasts of the storm A. Each row is a model, the day of the start, a lead and a longitude."""
    table = pd.DataFrame(rows, columns=["model", "day", "lead", "lon"])
    return table.assign(storm="A", init=START + pd.to_timedelta(table["day"], unit="D"), lat=lat, **columns)


def noisy_models(tracks, leads=(24,), **km_a_day):
    """Forecasts by each named model, with its size of random error."""
    random = np.random.default_rng(0)
    return pd.concat([noisy(tracks, model, sigma, leads, random) for model, sigma in km_a_day.items()])


def perfect_forecasts(tracks, lead=24):
    return noisy(tracks, "exact", 0, [lead], np.random.default_rng(0))[
        ["storm", "init", "lead", "lat", "lon"]
    ]


def moved(forecasts, model, east_km, north_km=0.0):
    lat, lon = displace(forecasts["lat"], forecasts["lon"], east_km, north_km)
    return forecasts.assign(model=model, lat=lat, lon=lon)


def wild_models(tracks, storms, count):
    """Against CLIP's 200 km, each model's true mean error is 100 km. Its errors differ widely between storms."""
    random = np.random.default_rng(storms)
    truth = perfect_forecasts(tracks).groupby("storm").head(3)[: 3 * storms]
    errors = 100 * random.lognormal(-(0.8**2) / 2, 0.8, (count, storms)).repeat(3, axis=1)
    models = (moved(truth, f"m{index}", km) for index, km in enumerate(errors))
    return pd.concat([*models, moved(truth, "CLIP", 200)])
