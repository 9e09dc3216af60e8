"""Four idealised cases that stress WRF's time step in different ways, with their analyses and geography."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tcsys.core.sphere import offset_km
from tcsys.wrf import domain
from tcsys.wrf.case import Case, Templates
from tcsys.wrf.synthetic import idealised
from tcsys.wrf.synthetic.idealised import Weather

DX_KM = 27
_MARGIN_KM = 330
_ISLAND = (23.5, 121.0)


class Storm(NamedTuple):
    """`drift_km_h` is how much faster than its steering the vortex moves, east and north."""

    init: datetime
    hours: int
    lat: float
    lon: float
    motion_km_h: tuple[float, float]
    weather: Weather
    drift_km_h: tuple[float, float]


STORMS = {
    "strong": Storm(datetime(2018, 8, 1), 36, 15, 140, (-12, 4), Weather(55, 120), (-3, 6)),
    "fast": Storm(datetime(2018, 2, 1), 24, -21, 175, (42, -18), Weather(30, 140, 60), (-3, -3)),
    "high-latitude": Storm(datetime(2018, 9, 1), 24, 42, -5, (0, 10), Weather(32, 160, 60, 45, 10), (25, 5)),
    "steep": Storm(datetime(2018, 7, 1), 36, 22, 124.3, (-17, 2), Weather(40, 130), (-2, 3)),
}


def make_case(name: str, templates: Templates) -> Case:
    storm = STORMS[name]
    km = np.outer((0, storm.hours), np.add(storm.motion_km_h, storm.drift_km_h))
    lats = storm.lat + km[:, 1] / 111.2
    lons = storm.lon + km[:, 0] / 111.2 / np.cos(np.radians(lats.mean()))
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
    idealised.write_geography(folder)
    lon, lat = np.meshgrid(np.arange(-179.875, 180, 0.25), np.arange(-89.875, 90, 0.25))
    east, north = offset_km(*_ISLAND, lat, lon)
    metres = np.rint(3500 * np.exp(-((east / 45) ** 2) - (north / 130) ** 2))[None]
    land = metres > 100
    idealised.write_data_set(folder, "topo_gmted2010_30s", metres * land)
    idealised.write_data_set(folder, "modis_landuse_20class_30s_with_lakes", np.where(land, 2, 17))
    for layer in ("top", "bot"):
        idealised.write_data_set(folder, f"soiltype_{layer}_30s", np.where(land, 6, 14))
