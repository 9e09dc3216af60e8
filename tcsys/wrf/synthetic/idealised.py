"""Synthetic analyses and geography: a balanced warm-core vortex in a uniform flow, over a warm ocean.

They prove that a site's chain works. They say nothing about forecast skill.
"""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tcsys.core.sphere import EARTH_RADIUS_KM, Floats, offset_km, wrap_180
from tcsys.core.storage import replacing, write_text
from tcsys.wrf.case import Case
from tcsys.wrf.tracking.pressure import GAS_CONSTANT, GRAVITY

LEVELS_HPA = (50, 70, *range(100, 901, 50), 925, 950, 975, 1000)
FOUR_SOIL_LAYERS = ((0, 10), (10, 40), (40, 100), (100, 200))
_VORTEX_TOP_HPA = 150
# A jet grows from nothing at the first pressure to its peak at the second, and fades again by the third.
_JET_HPA = (1050, 200, 20)
_SEA_LEVEL_HPA = 1011.0
_SEA_WARMER_K = 1.8
_MOIST_CORE_K, _VAPOUR_PER_K = 4, 0.07
_TWO_OMEGA = 1.4584e-4
_RADIUS_M = EARTH_RADIUS_KM * 1000
# A moist tropical sounding: pressure in hPa, temperature in K, relative humidity in %.
_SOUNDING = np.array(
    [
        (40, 212, 5),
        (70, 201, 15),
        (100, 196, 30),
        (150, 206, 35),
        (200, 219, 35),
        (300, 241, 40),
        (500, 267, 50),
        (700, 282, 62),
        (850, 291, 76),
        (1020, 300.8, 82),
    ]
).T


class Weather(NamedTuple):
    """The vortex's strongest wind and its radius, a cap on the steering flow, a westerly jet, and cooler air."""

    peak_m_s: float = 26
    peak_km: float = 160
    max_steering_km_h: float = 30
    jet_m_s: float = 0
    cooler_k: float = 0

    def tangential_m_s(self, radius_m: Floats) -> Floats:
        radii = radius_m / (self.peak_km * 1000)
        return np.asarray(self.peak_m_s * radii * np.exp(1 - radii))


USUAL = Weather()


class _Code(NamedTuple):
    """NCEP's number for a parameter in GRIB1, and its discipline, category and number in GRIB2."""

    grib1: int
    grib2: tuple[int, int, int]


_CODES = {
    "height": _Code(7, (0, 3, 5)),
    "temperature": _Code(11, (0, 0, 0)),
    "humidity": _Code(52, (0, 1, 1)),
    "u": _Code(33, (0, 2, 2)),
    "v": _Code(34, (0, 2, 3)),
    "pressure": _Code(1, (0, 3, 0)),
    "sea-level pressure": _Code(2, (0, 3, 1)),
    "land": _Code(81, (2, 0, 0)),
    "ice": _Code(91, (10, 2, 0)),
    "snow": _Code(65, (0, 1, 13)),
    "soil water": _Code(144, (2, 0, 192)),
}
# Each kind of level's number in GRIB1 and in GRIB2.
_LEVEL_TYPES = {"hPa": (100, 100), "m": (105, 103), "ground": (1, 1), "sea": (102, 101), "cm": (112, 106)}


class _Field(NamedTuple):
    name: str
    level_type: str
    level: tuple[int, ...]
    values: Floats | float


def steering_km_h(case: Case, weather: Weather = USUAL) -> tuple[float, float]:
    """The flow that carries the vortex: the storm's own motion at the start, up to a limit."""
    share = min(1, weather.max_steering_km_h / max(np.hypot(case.east_km_h, case.north_km_h), 1e-9))
    return case.east_km_h * share, case.north_km_h * share


def steered_position(case: Case, hours: float, weather: Weather = USUAL) -> tuple[float, float]:
    east, north = (np.degrees(speed * hours / EARTH_RADIUS_KM) for speed in steering_km_h(case, weather))
    return float(case.lat + north), float(case.lon + east / np.cos(np.radians(case.lat + north / 2)))


def write_analysis(
    case: Case,
    time: datetime,
    path: Path,
    edition: int = 2,
    soil: tuple[tuple[int, int], ...] = FOUR_SOIL_LAYERS,
    weather: Weather = USUAL,
) -> None:
    """Write a regional GRIB file at one degree, with FNL's codes, that covers the case's domain."""
    import eccodes

    lats, lons = case.domain.mass_points()
    lons = case.domain.lon + wrap_180(lons - case.domain.lon)
    rows = np.arange(min(np.ceil(lats.max()) + 4, 90), max(np.floor(lats.min()) - 5, -91), -1)
    columns = np.arange(np.floor(lons.min()) - 4, np.ceil(lons.max()) + 5)
    lon, lat = np.meshgrid(columns, rows)
    blank = eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
    keys: dict[str, float] = {"deleteLocalDefinition": 1, "centre": 7}
    keys |= {"table2Version": 2} if edition == 1 else {"shapeOfTheEarth": 6, "localTablesVersion": 1}
    keys |= {
        "generatingProcessIdentifier": 82,
        "dataDate": int(f"{time:%Y%m%d}"),
        "dataTime": time.hour * 100,
        "Ni": len(columns),
        "Nj": len(rows),
        "latitudeOfFirstGridPointInDegrees": float(rows[0]),
        "latitudeOfLastGridPointInDegrees": float(rows[-1]),
        "longitudeOfFirstGridPointInDegrees": float(columns[0] % 360),
        "longitudeOfLastGridPointInDegrees": float(columns[-1] % 360),
        "iDirectionIncrementInDegrees": 1.0,
        "jDirectionIncrementInDegrees": 1.0,
    }
    for key, value in keys.items():
        eccodes.codes_set(blank, key, value)
    with replacing(path) as aside, aside.open("wb") as file:
        for field in _fields(_Atmosphere(case, case.hour_of(time), lat, lon, weather), soil):
            message = eccodes.codes_clone(blank)
            for key, value in (_grib_keys(field, edition) | {"bitsPerValue": 16}).items():
                eccodes.codes_set(message, key, value)
            eccodes.codes_set_values(message, (field.values + np.zeros(lat.shape)).ravel())
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)
    eccodes.codes_release(blank)


def _grib_keys(field: _Field, edition: int) -> dict[str, int]:
    code, level_type = _CODES[field.name], _LEVEL_TYPES[field.level_type][edition - 1]
    if edition == 1:
        names = ("topLevel", "bottomLevel") if len(field.level) == 2 else ("level",)
        levels = dict(zip(names, field.level, strict=True))
        return {"indicatorOfParameter": code.grib1, "indicatorOfTypeOfLevel": level_type, **levels}
    keys = dict(zip(("discipline", "parameterCategory", "parameterNumber"), code.grib2, strict=True))
    for which, level in zip(("First", "Second"), field.level, strict=False):
        keys[f"typeOf{which}FixedSurface"] = level_type
        keys[f"scaleFactorOf{which}FixedSurface"] = 2 if field.level_type == "cm" else 0
        keys[f"scaledValueOf{which}FixedSurface"] = level * 100 if field.level_type == "hPa" else level
    return keys


def _fields(air: "_Atmosphere", soil: tuple[tuple[int, int], ...]) -> Iterator[_Field]:
    for hpa in LEVELS_HPA:
        yield from (_Field(name, "hPa", (hpa,), values) for name, values in air.at(hpa).items())
    low = air.at(1000)
    yield _Field("temperature", "m", (2,), low["temperature"] + 0.6)
    yield _Field("humidity", "m", (2,), low["humidity"])
    yield from (_Field(name, "m", (10,), 0.8 * low[name]) for name in "uv")
    pascals = 1e5 * np.exp(GRAVITY * low["height"] / (GAS_CONSTANT * 303))
    yield _Field("sea-level pressure", "sea", (0,), pascals)
    ground: dict[str, Floats | float] = {
        "pressure": pascals,
        "temperature": low["temperature"] + _SEA_WARMER_K,
        "height": 0.0,
        "land": 0.0,
        "ice": 0.0,
        "snow": 0.0,
    }
    yield from (_Field(name, "ground", (0,), values) for name, values in ground.items())
    for layer in soil:
        yield _Field("soil water", "cm", layer, 0.3)
        yield _Field("temperature", "cm", layer, 298.0)


class _Atmosphere:
    """The vortex is in gradient and hydrostatic balance, and the steering flow is geostrophic at its centre."""

    def __init__(self, case: Case, hours: float, lat: Floats, lon: Floats, weather: Weather) -> None:
        centre = steered_position(case, hours, weather)
        x, y = (km * 1000 for km in offset_km(*centre, lat, lon))
        radius = np.hypot(x, y) + 1
        coriolis = _TWO_OMEGA * np.sin(np.radians(centre[0]))
        turn = np.copysign(weather.tangential_m_s(radius), coriolis) / radius
        self._vortex = -turn * y, turn * x
        self._steering = [speed / 3.6 for speed in steering_km_h(case, weather)]
        self._weather = weather

        radii, step = np.linspace(1e3, 2e6, 2000, retstep=True)

        def inward_integral(force: Floats) -> Floats:
            return np.asarray(
                np.interp(radius, radii, np.cumsum(force[::-1])[::-1] * step, right=0) / GRAVITY
            )

        self._centrifugal_m = inward_integral(weather.tangential_m_s(radii) ** 2 / radii)
        self._coriolis_m = inward_integral(abs(coriolis) * weather.tangential_m_s(radii))
        # The slope of the height that balances 1 m/s of each component of the flow.
        cosines = np.cos(np.radians(lat)) - np.cos(np.radians(centre[0]))
        self._across_u_m = _TWO_OMEGA * _RADIUS_M * cosines / GRAVITY
        self._across_v_m = _TWO_OMEGA * np.sin(np.radians(lat)) * x / GRAVITY

    def _flow(self, hpa: float) -> tuple[float, float]:
        jet = np.interp(-np.log(hpa), -np.log(_JET_HPA), (0, self._weather.jet_m_s, 0))
        return self._steering[0] + float(jet), self._steering[1]

    def _anomaly_m(self, hpa: float) -> Floats:
        (u, v), strength = self._flow(hpa), _strength(hpa)
        dip = strength**2 * self._centrifugal_m + strength * self._coriolis_m
        return np.asarray(u * self._across_u_m + v * self._across_v_m - dip)

    def at(self, hpa: float) -> dict[str, Floats | float]:
        temperature, humidity = _sounding(np.log(hpa), self._weather)
        thickness = self._anomaly_m(hpa / 1.01) - self._anomaly_m(hpa * 1.01)
        warming = GRAVITY / GAS_CONSTANT * thickness / np.log(1.01**2)
        u, v = self._flow(hpa)
        return {
            "height": _mean_height_m(hpa, self._weather) + self._anomaly_m(hpa),
            "temperature": temperature + warming,
            # A strong storm's warm core would hold enough vapour to blow WRF up, so it is drier.
            "humidity": humidity * np.exp(-_VAPOUR_PER_K * np.maximum(warming - _MOIST_CORE_K, 0)),
            "u": u + _strength(hpa) * self._vortex[0],
            "v": v + _strength(hpa) * self._vortex[1],
        }


def _strength(hpa: float) -> float:
    """The vortex's share of its surface wind: 1 at 1000 hPa, fading smoothly to 0 at its top."""
    depth = np.clip(np.log(hpa / _VORTEX_TOP_HPA) / np.log(1000 / _VORTEX_TOP_HPA), 0, 1)
    return float(depth**2 * (3 - 2 * depth))


def _sounding(log_hpa: Floats, weather: Weather) -> tuple[Floats, Floats]:
    temperature, humidity = (np.interp(log_hpa, np.log(_SOUNDING[0]), column) for column in _SOUNDING[1:])
    return temperature - weather.cooler_k, humidity


def _mean_height_m(hpa: float, weather: Weather) -> float:
    log_hpa = np.linspace(np.log(hpa), np.log(_SEA_LEVEL_HPA), 200)
    kelvin, humidity = _sounding(log_hpa, weather)
    vapour_hpa = humidity / 100 * 6.11 * np.exp(5420 * (1 / 273.15 - 1 / kelvin))
    virtual = kelvin / (1 - 0.378 * vapour_hpa / np.exp(log_hpa))
    return float(GAS_CONSTANT / GRAVITY * np.trapezoid(virtual, log_hpa))


# The data sets that WPS's GEOGRID.TBL requires by default: value, number of layers, and extra index lines.
_WATER = 'mminlu="MODIFIED_IGBP_MODIS_NOAH"\niswater=17\nislake=21\nisice=15\nisurban=13\n'
DEFAULT_GEOGRAPHY = {
    "topo_gmted2010_30s": (0, 1, ""),
    "modis_landuse_20class_30s_with_lakes": (17, 1, f"category_min=1\ncategory_max=21\n{_WATER}"),
    **{f"soiltype_{layer}_30s": (14, 1, "category_min=1\ncategory_max=16\n") for layer in ("top", "bot")},
    "soiltemp_1deg": (295, 1, ""),
    "maxsnowalb_modis": (0, 1, ""),
    **dict.fromkeys(("albedo_modis", "greenfrac_fpar_modis", "lai_modis_10m"), (0, 12, "")),
    **{f"orogwd_10m/{name}": (0, 1, "") for name in ("con", "var")},
    **{f"orogwd_10m/{kind}{n}": (0, 1, "") for kind in ("oa", "ol") for n in range(1, 5)},
}


def write_geography(folder: Path) -> None:
    """Write a planet that is all ocean, at 5 degrees."""
    for name, (value, layers, _) in DEFAULT_GEOGRAPHY.items():
        write_data_set(folder, name, np.full((layers, 36, 72), value, float))


def write_data_set(folder: Path, name: str, values: Floats) -> None:
    """Write one of DEFAULT_GEOGRAPHY from whole numbers that cover the globe: (layer, south to north, 180 W to E)."""
    layers, rows, columns = values.shape
    step, extra = 180 / rows, DEFAULT_GEOGRAPHY[name][2]
    with replacing(folder / name / f"00001-{columns:05}.00001-{rows:05}") as tile:
        values.astype(">u2").tofile(tile)
    write_text(
        folder / name / "index",
        f"type={'categorical' if extra else 'continuous'}\n{extra}projection=regular_ll\ndx={step}\ndy={step}\n"
        f"known_x=1\nknown_y=1\nknown_lat={step / 2 - 90}\nknown_lon={step / 2 - 180}\nwordsize=2\n"
        f'tile_x={columns}\ntile_y={rows}\ntile_z={layers}\nunits="none"\ndescription="synthetic"\n',
    )
