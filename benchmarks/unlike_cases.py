"""Four idealised cases that stress WRF's time step in different ways, with their analyses and geography."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tcsys.core.sphere import offset_km
from tcsys.wrf import domain
from tcsys.wrf.case import Case, Templates
from tcsys.wrf.synthetic import geography, idealised
from tcsys.wrf.synthetic.vortex import Weather

DX_KM = 27
_MARGIN_KM = 330
_KM_PER_DEGREE = 111.2
_ISLAND_CENTRE = (23.5, 121.0)
# Categories of MODIS's land use, and of WPS's soil types.
_FOREST = 2
_OCEAN = 17
_LOAM = 6
_WATER = 14


class IdealisedStorm(NamedTuple):
    """`motion_km_h` is the steering flow, and `drift_km_h` how much faster the vortex moves, both east and north."""

    init: datetime
    hours: int
    lat: float
    lon: float
    motion_km_h: tuple[float, float]
    weather: Weather
    drift_km_h: tuple[float, float]


STORMS = {
    "strong": IdealisedStorm(
        init=datetime(2018, 8, 1),
        hours=36,
        lat=15,
        lon=140,
        motion_km_h=(-12, 4),
        weather=Weather(peak_m_s=55, peak_km=120),
        drift_km_h=(-3, 6),
    ),
    "fast": IdealisedStorm(
        init=datetime(2018, 2, 1),
        hours=24,
        lat=-21,
        lon=175,
        motion_km_h=(42, -18),
        weather=Weather(peak_m_s=30, peak_km=140, max_steering_km_h=60),
        drift_km_h=(-3, -3),
    ),
    "high-latitude": IdealisedStorm(
        init=datetime(2018, 9, 1),
        hours=24,
        lat=42,
        lon=-5,
        motion_km_h=(0, 10),
        weather=Weather(peak_m_s=32, peak_km=160, max_steering_km_h=60, jet_m_s=45, cooler_k=10),
        drift_km_h=(25, 5),
    ),
    # This one crosses the island.
    "steep": IdealisedStorm(
        init=datetime(2018, 7, 1),
        hours=36,
        lat=22,
        lon=124.3,
        motion_km_h=(-17, 2),
        weather=Weather(peak_m_s=40, peak_km=130),
        drift_km_h=(-2, 3),
    ),
}


def make_case(name: str, templates: Templates) -> Case:
    """One of STORMS, on a domain round its start and its expected end."""
    storm = STORMS[name]
    velocity_km_h = np.add(storm.motion_km_h, storm.drift_km_h)
    east_km, north_km = np.outer(velocity_km_h, (0, storm.hours))
    lats = storm.lat + north_km / _KM_PER_DEGREE
    lons = storm.lon + east_km / _KM_PER_DEGREE / np.cos(np.radians(lats.mean()))
    return Case(
        storm=name,
        init=storm.init,
        member="control",
        hours=storm.hours,
        lat=storm.lat,
        lon=storm.lon % 360,
        east_km_h=storm.motion_km_h[0],
        north_km_h=storm.motion_km_h[1],
        domain=domain.around(lats, lons, _MARGIN_KM, DX_KM),
        analyses="fnl",
        templates=templates,
    )


def analysis_path(folder: Path, time: datetime) -> Path:
    return folder / f"fnl_{time:%Y%m%d_%H}_00.grib2"


def write_analyses(case: Case, folder: Path) -> None:
    for time in case.times:
        idealised.write_analysis(case, time, analysis_path(folder, time), weather=STORMS[case.storm].weather)


def write_geography(folder: Path) -> None:
    """An ocean with one island like Taiwan: a forested ridge 3,500 m high, 140 km wide and 400 km long."""
    geography.write_geography(folder)
    lon, lat = np.meshgrid(np.arange(-179.875, 180, 0.25), np.arange(-89.875, 90, 0.25))
    east_km, north_km = offset_km(*_ISLAND_CENTRE, lat, lon)
    height_m = np.rint(3500 * np.exp(-((east_km / 45) ** 2) - (north_km / 130) ** 2))[None]
    is_land = height_m > 100
    geography.write_data_set(folder, "topo_gmted2010_30s", np.where(is_land, height_m, 0))
    geography.write_data_set(
        folder, "modis_landuse_20class_30s_with_lakes", np.where(is_land, _FOREST, _OCEAN)
    )
    for layer in ("top", "bot"):
        geography.write_data_set(folder, f"soiltype_{layer}_30s", np.where(is_land, _LOAM, _WATER))
