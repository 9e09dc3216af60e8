"""Features of a sample. Each is computed from `Samples` alone, so none can see past the start time."""

from typing import NamedTuple

import numpy as np

from tcsys.core.sphere import Floats, offset_km, wrap_180, wrap_360
from tcsys.samples.samples import LAT, LON, PRESSURE, REQUIRED_STEPS, WIND, Samples
from tcsys.tracks.tables import STEP_HOURS

PAPER_LEADS = (24, 48, 72)
# Longitude as a number must jump somewhere. This is Africa, where no basin lies.
_SEAM = 20


def velocity_km_h(samples: Samples) -> Floats:
    """(n, 8, 2): east and north velocity on arrival at each fix after the first."""
    lat, lon = samples.history[..., LAT], samples.history[..., LON]
    return np.stack(offset_km(lat[:, 1:], lon[:, 1:], lat[:, :-1], lon[:, :-1]), axis=-1) / -STEP_HOURS


def sequence(samples: Samples) -> Floats:
    """(n, 9, 18): each fix's place, motion, intensity, their changes, its date, and flags for what is missing."""
    history = samples.history

    def change(values: Floats) -> Floats:
        return np.diff(values, axis=1, prepend=np.nan)

    velocity = np.pad(velocity_km_h(samples), ((0, 0), (1, 0), (0, 0)), constant_values=np.nan)
    lon, intensity = np.radians(history[..., LON]), history[..., [WIND, PRESSURE]]
    year = _year_angle(samples)[:, None] + np.zeros(lon.shape)
    flat = np.stack([history[..., LAT], np.sin(lon), np.cos(lon), np.sin(year), np.cos(year)], axis=-1)
    since = np.stack(offset_km(*samples.now, history[..., LAT], history[..., LON]), axis=-1)
    missing = np.isnan(history[..., [LAT, WIND, PRESSURE]])
    return np.concatenate(
        [flat, since, velocity, change(velocity), intensity, change(intensity), missing], axis=-1
    )


def climate_and_persistence(samples: Samples) -> Floats:
    """(n, 18): place, date, intensity, its change in 12 h and the last day's motion, as CLIPER uses them."""
    lat, lon, wind, pressure = samples.history[:, -1].T
    year = _year_angle(samples)
    place = [lat, np.sin(np.radians(lon)), np.cos(np.radians(lon)), np.sin(year), np.cos(year)]
    motion = velocity_km_h(samples)[:, 1 - REQUIRED_STEPS :].reshape(len(samples), 8)
    change = samples.history[:, -1, WIND:] - samples.history[:, -3, WIND:]
    return np.column_stack([*place, wind, pressure, change, np.isnan(wind), motion])


def paper_features(samples: Samples) -> Floats:
    """(n, 59): Table 1 of the correction paper, in its order. Within a group, the newest fix comes first."""
    lat, lon, wind = (samples.history[:, : -REQUIRED_STEPS - 1 : -1, column] for column in (LAT, LON, WIND))
    lon = _SEAM + wrap_360(lon[:, :1] - _SEAM) + wrap_180(lon - lon[:, :1])
    d_lat, d_lon, d_wind = (values[:, :-1] - values[:, 1:] for values in (lat, lon, wind))
    squares = np.column_stack([(d_lat**2).sum(axis=1), (d_lon**2).sum(axis=1)])
    east, north = velocity_km_h(samples)[:, :-REQUIRED_STEPS:-1].transpose(2, 0, 1)
    heading = np.degrees(np.arctan2(east, north))
    aid = np.full((len(samples), len(PAPER_LEADS), 2), np.nan)
    for column, lead in enumerate(PAPER_LEADS):
        if lead in samples.leads:
            aid[:, column] = samples.guidance[:, 1 + list(samples.leads).index(lead), :2]
    return np.column_stack(
        [
            lon,
            lat,
            wind,
            samples.init.astype("datetime64[M]").astype(int) % 12 + 1,
            d_lat,
            d_lon,
            d_wind,
            squares,
            np.sqrt(squares),
            np.sign(lat[:, 0]) * np.sqrt(np.abs(lat[:, 0])),
            np.sqrt(lon[:, 0]),
            # Two fixes give no change of speed, so "acceleration" is that which covers the step from rest.
            2 * np.hypot(east, north) / STEP_HOURS,
            # The angles that each position makes with the equator and with the prime meridian.
            np.degrees(np.arctan2(lat, lon))[:, :-1],
            np.degrees(np.arctan2(lon, lat))[:, :-1],
            heading,
            wrap_180(heading[:, :-1] - heading[:, 1:]),
            aid[..., 0],
            lon[:, :1] + wrap_180(aid[..., 1] - lon[:, :1]),
        ]
    )


def corrector_features(samples: Samples) -> Floats:
    """The paper's 59, then the guidance as seen from the storm: its starting offset, velocity and spread."""
    aid = samples.guidance
    away = np.stack(offset_km(*samples.now, aid[..., LAT], aid[..., LON]), axis=-1)
    velocity = away[:, 1:] / samples.leads[:, None]
    recent = velocity_km_h(samples)[:, -1:]
    parts = [away[:, 0], velocity, velocity - recent, recent, aid[:, 1:, 2], np.isnan(aid[..., LAT])]
    return np.column_stack([paper_features(samples), *(part.reshape(len(samples), -1) for part in parts)])


def _year_angle(samples: Samples) -> Floats:
    days = (samples.init - samples.init.astype("datetime64[Y]")) / np.timedelta64(1, "D")
    return np.asarray(2 * np.pi * days / 365.25)


# A value far outside the training range is capped, so that it cannot throw a forecast off the map.
_LIMIT = 8


class Scaler(NamedTuple):
    """A feature that never varied in training has infinite `spread`: nothing was learned of it, so it reads 0."""

    mean: Floats
    spread: Floats

    @classmethod
    def fit(cls, features: Floats) -> "Scaler":
        """Features are on the last axis. Missing values are left out."""
        rows = np.ma.masked_invalid(features.reshape(-1, features.shape[-1]))
        spread = rows.std(axis=0).filled(0)
        return cls(rows.mean(axis=0).filled(0), np.where(spread > 1e-9, spread, np.inf))

    def __call__(self, features: Floats) -> Floats:
        """A missing value becomes the mean. The features carry flags that tell it from a real one."""
        return np.asarray(np.nan_to_num(((features - self.mean) / self.spread).clip(-_LIMIT, _LIMIT)))
