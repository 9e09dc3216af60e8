"""The features that the models take, and their scaling.

Each feature is computed from `Samples` alone, so none can see past the start. Saved models depend on the features
and on their order: a change to either needs a new model version in `tcsys.core.storage.VERSIONS`.
`tcsys.samples.feature_names` names them in that order.
"""

from typing import NamedTuple

import numpy as np

from tcsys.core.sphere import Floats, offset_km, wrap_180, wrap_360
from tcsys.samples.histories import LAT, LON, POSITION, PRESSURE, REQUIRED_STEPS, WIND
from tcsys.samples.samples import SPREAD, Samples
from tcsys.tracks.tables import STEP_HOURS

_STEPS_IN_LAST_DAY = REQUIRED_STEPS - 1
_DAYS_IN_YEAR = 365.25
# The leads of the guidance among the correction paper's features.
PAPER_LEADS = (24, 48, 72)
# Longitude as a number must jump by 360 somewhere. This meridian is in Africa, where no basin lies.
_WRAP_LONGITUDE = 20
# A scaled feature is capped at this many standard deviations, so that an outlier cannot give a wild forecast.
_MAX_DEVIATIONS = 8
# A feature with no more standard deviation than this is taken as constant.
_MIN_SPREAD = 1e-9


def velocity_km_h(samples: Samples) -> Floats:
    """(n, 8, 2): the east and north velocity on arrival at each fix after the first."""
    lat = samples.history[..., LAT]
    lon = samples.history[..., LON]
    # Looking back from the later fix gives east and north as they are at that fix.
    back_km: Floats = np.stack(offset_km(lat[:, 1:], lon[:, 1:], lat[:, :-1], lon[:, :-1]), axis=-1)
    return back_km / -STEP_HOURS


def sequence_features(samples: Samples) -> Floats:
    """(n, 9, 18): each fix's place, date, motion, intensity, their changes, and flags for what is missing."""
    history = samples.history
    lat = history[..., LAT]
    lon = history[..., LON]
    lon_angle = np.radians(lon)
    year_angle = np.repeat(_year_angle(samples)[:, None], lat.shape[1], axis=1)
    place_and_date = np.stack(
        [lat, np.sin(lon_angle), np.cos(lon_angle), np.sin(year_angle), np.cos(year_angle)], axis=-1
    )
    from_start_km = np.stack(offset_km(*samples.now, lat, lon), axis=-1)
    # The first fix has no velocity and no changes.
    velocity = np.pad(velocity_km_h(samples), ((0, 0), (1, 0), (0, 0)), constant_values=np.nan)
    velocity_change = np.diff(velocity, axis=1, prepend=np.nan)
    intensity = history[..., [WIND, PRESSURE]]
    intensity_change = np.diff(intensity, axis=1, prepend=np.nan)
    is_missing = np.isnan(history[..., [LAT, WIND, PRESSURE]])
    return np.concatenate(
        [place_and_date, from_start_km, velocity, velocity_change, intensity, intensity_change, is_missing],
        axis=-1,
    )


def cliper_features(samples: Samples) -> Floats:
    """(n, 18): CLIPER's predictors, which are place, date, intensity, its change in 12 h and the last day's motion."""
    lat, lon, wind, pressure = samples.history[:, -1].T
    lon_angle = np.radians(lon)
    year_angle = _year_angle(samples)
    place_and_date = [lat, np.sin(lon_angle), np.cos(lon_angle), np.sin(year_angle), np.cos(year_angle)]
    intensity_change = samples.history[:, -1, WIND:] - samples.history[:, -3, WIND:]
    motion = velocity_km_h(samples)[:, -_STEPS_IN_LAST_DAY:].reshape(len(samples), 2 * _STEPS_IN_LAST_DAY)
    return np.column_stack([*place_and_date, wind, pressure, intensity_change, np.isnan(wind), motion])


def paper_features(samples: Samples) -> Floats:
    """(n, 59): Table 1 of the correction paper, in its order. Within a group, the newest fix comes first."""
    last_day = np.flip(samples.history[:, -REQUIRED_STEPS:], axis=1)
    lat = last_day[..., LAT]
    lon = last_day[..., LON]
    wind = last_day[..., WIND]
    start_lon = _WRAP_LONGITUDE + wrap_360(lon[:, :1] - _WRAP_LONGITUDE)
    lon = start_lon + wrap_180(lon - lon[:, :1])
    month = samples.init.astype("datetime64[M]").astype(int) % 12 + 1

    lat_change = lat[:, :-1] - lat[:, 1:]
    lon_change = lon[:, :-1] - lon[:, 1:]
    wind_change = wind[:, :-1] - wind[:, 1:]
    sums_of_squares = np.column_stack([(lat_change**2).sum(axis=1), (lon_change**2).sum(axis=1)])

    velocity = np.flip(velocity_km_h(samples)[:, -_STEPS_IN_LAST_DAY:], axis=1)
    east, north = np.moveaxis(velocity, -1, 0)
    # Two fixes give no change of speed, so "acceleration" is that which covers the step from rest.
    acceleration = 2 * np.hypot(east, north) / STEP_HOURS
    heading = np.degrees(np.arctan2(east, north))
    turn = wrap_180(heading[:, :-1] - heading[:, 1:])
    angle_from_equator = np.degrees(np.arctan2(lat, lon))[:, :-1]
    angle_from_prime_meridian = np.degrees(np.arctan2(lon, lat))[:, :-1]

    aid = _guidance_at_paper_leads(samples)
    aid_lon = lon[:, :1] + wrap_180(aid[..., LON] - lon[:, :1])
    return np.column_stack(
        [
            lon,
            lat,
            wind,
            month,
            lat_change,
            lon_change,
            wind_change,
            sums_of_squares,
            np.sqrt(sums_of_squares),
            np.sign(lat[:, 0]) * np.sqrt(np.abs(lat[:, 0])),
            np.sqrt(lon[:, 0]),
            acceleration,
            angle_from_equator,
            angle_from_prime_meridian,
            heading,
            turn,
            aid[..., LAT],
            aid_lon,
        ]
    )


def corrector_features(samples: Samples) -> Floats:
    """(n, features): the paper's 59, then the guidance as seen from the storm: its offset, velocity and spread."""
    aid = samples.guidance
    aid_offset_km = np.stack(offset_km(*samples.now, aid[..., LAT], aid[..., LON]), axis=-1)
    aid_velocity = aid_offset_km[:, 1:] / samples.leads[:, None]
    storm_velocity = velocity_km_h(samples)[:, -1:]
    groups = [
        paper_features(samples),
        aid_offset_km[:, 0],
        aid_velocity,
        aid_velocity - storm_velocity,
        storm_velocity,
        aid[:, 1:, SPREAD],
        np.isnan(aid[..., LAT]),
    ]
    return np.column_stack([group.reshape(len(samples), -1) for group in groups])


def _guidance_at_paper_leads(samples: Samples) -> Floats:
    """(n, 3, 2): the guidance's positions at 24, 48 and 72 h, with NaN at a lead that the samples lack."""
    leads = list(samples.leads)
    positions = np.full((len(samples), len(PAPER_LEADS), 2), np.nan)
    for column, lead in enumerate(PAPER_LEADS):
        if lead in leads:
            positions[:, column] = samples.guidance[:, 1 + leads.index(lead), POSITION]
    return positions


def _year_angle(samples: Samples) -> Floats:
    """(n,): the start's time of year, in radians."""
    days = (samples.init - samples.init.astype("datetime64[Y]")) / np.timedelta64(1, "D")
    return np.asarray(2 * np.pi * days / _DAYS_IN_YEAR)


class Scaler(NamedTuple):
    """Standardises features, which lie along the last axis, by their training mean and standard deviation.

    A feature that never varied in training has infinite `spread`: nothing was learned of it, so it is scaled to 0.
    """

    mean: Floats
    spread: Floats

    @classmethod
    def fit(cls, features: Floats) -> "Scaler":
        """Measure each feature, leaving out missing values."""
        rows = np.ma.masked_invalid(features.reshape(-1, features.shape[-1]))
        spread = rows.std(axis=0).filled(0)
        return cls(mean=rows.mean(axis=0).filled(0), spread=np.where(spread > _MIN_SPREAD, spread, np.inf))

    def __call__(self, features: Floats) -> Floats:
        """Scale the features. A missing value becomes the mean; other features flag that it was missing."""
        deviations = (features - self.mean) / self.spread
        return np.asarray(np.nan_to_num(deviations.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)))
