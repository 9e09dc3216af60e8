"""An idealised atmosphere: a balanced warm-core vortex, carried by a uniform flow through a tropical sounding."""

from typing import NamedTuple

import numpy as np

from tcsys.core.sphere import EARTH_RADIUS_KM, Floats, offset_km
from tcsys.wrf.case import Case
from tcsys.wrf.tracking.pressure import GAS_CONSTANT, GRAVITY

_VORTEX_TOP_HPA = 150
# A jet grows from nothing at the first pressure to its peak at the second, and fades again by the third.
_JET_HPA = (1050, 200, 20)
_SEA_LEVEL_HPA = 1011.0
# A strong storm's warm core would hold enough vapour to blow WRF up. So beyond this warming, the relative humidity
# falls as fast as the saturation vapour pressure rises.
_MAX_MOIST_WARMING_K = 4
_SATURATION_GROWTH_PER_K = 0.07
# Twice the Earth's rate of rotation, per second.
_TWO_OMEGA = 1.4584e-4
_EARTH_RADIUS_M = EARTH_RADIUS_KM * 1000
# A level's warming comes from the thickness between this ratio of pressure above it and below it.
_LAYER_RATIO = 1.01
# A moist tropical sounding: pressure in hPa, temperature in K, relative humidity in %.
_SOUNDING_HPA, _SOUNDING_K, _SOUNDING_HUMIDITY = np.array(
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
    """The settings of the idealised atmosphere. Campaigns use the defaults, and others stress WRF in benchmarks.

    peak_m_s, peak_km: the vortex's strongest wind, and the radius of that wind.
    max_steering_km_h: a limit on the speed of the flow that carries it.
    jet_m_s: the peak of a westerly jet at 200 hPa.
    cooler_k: how much colder than the tropical sounding the air and the sea are.
    """

    peak_m_s: float = 26
    peak_km: float = 160
    max_steering_km_h: float = 30
    jet_m_s: float = 0
    cooler_k: float = 0

    def tangential_m_s(self, radius_m: Floats) -> Floats:
        """The vortex's wind at 1000 hPa."""
        relative_radius = radius_m / (self.peak_km * 1000)
        return np.asarray(self.peak_m_s * relative_radius * np.exp(1 - relative_radius))


DEFAULT_WEATHER = Weather()


class IsobaricFields(NamedTuple):
    """Fields (y, x) on one pressure level: metres, kelvin, relative humidity in %, and the wind in m/s."""

    height: Floats
    temperature: Floats
    humidity: Floats
    u: Floats
    v: Floats


def steering_km_h(case: Case, weather: Weather = DEFAULT_WEATHER) -> tuple[float, float]:
    """The flow east and north that carries the vortex: the storm's motion at the start, up to a limit."""
    speed_km_h = max(np.hypot(case.east_km_h, case.north_km_h), 1e-9)
    share = min(1, weather.max_steering_km_h / speed_km_h)
    return case.east_km_h * share, case.north_km_h * share


def steered_position(case: Case, hours: float, weather: Weather = DEFAULT_WEATHER) -> tuple[float, float]:
    """The latitude and longitude to which the steering flow carries the storm in `hours`."""
    east_km_h, north_km_h = steering_km_h(case, weather)
    east_degrees = np.degrees(east_km_h * hours / EARTH_RADIUS_KM)
    north_degrees = np.degrees(north_km_h * hours / EARTH_RADIUS_KM)
    mean_lat = case.lat + north_degrees / 2
    return float(case.lat + north_degrees), float(case.lon + east_degrees / np.cos(np.radians(mean_lat)))


class IdealisedAtmosphere:
    """The atmosphere `hours` after a case's start, at the points `lat` and `lon`, which are (y, x).

    The vortex is in gradient and hydrostatic balance, and the steering flow is geostrophic at its centre.
    """

    def __init__(self, case: Case, hours: float, lat: Floats, lon: Floats, weather: Weather) -> None:
        self._weather = weather
        east_km_h, north_km_h = steering_km_h(case, weather)
        self._steering_u = east_km_h / 3.6
        self._steering_v = north_km_h / 3.6

        centre_lat, centre_lon = steered_position(case, hours, weather)
        x_km, y_km = offset_km(centre_lat, centre_lon, lat, lon)
        x_m = x_km * 1000
        y_m = y_km * 1000
        # The extra metre avoids a division by zero at the centre.
        radius_m = np.hypot(x_m, y_m) + 1
        coriolis = _TWO_OMEGA * np.sin(np.radians(centre_lat))
        angular_velocity = np.copysign(weather.tangential_m_s(radius_m), coriolis) / radius_m
        self._vortex_u = -angular_velocity * y_m
        self._vortex_v = angular_velocity * x_m

        # Gradient balance: the height falls inward by the integral of the centrifugal and Coriolis forces.
        radii_m, step_m = np.linspace(1e3, 2e6, 2000, retstep=True)
        tangential_m_s = weather.tangential_m_s(radii_m)

        def height_fall_m(force: Floats) -> Floats:
            inward_integral = np.cumsum(force[::-1])[::-1] * step_m
            return np.asarray(np.interp(radius_m, radii_m, inward_integral, right=0) / GRAVITY)

        self._centrifugal_fall_m = height_fall_m(tangential_m_s**2 / radii_m)
        self._coriolis_fall_m = height_fall_m(abs(coriolis) * tangential_m_s)

        # Geostrophic balance: the height, relative to the centre, that goes with 1 m/s of each component of the flow.
        cosine_change = np.cos(np.radians(lat)) - np.cos(np.radians(centre_lat))
        self._height_per_u = _TWO_OMEGA * _EARTH_RADIUS_M * cosine_change / GRAVITY
        self._height_per_v = _TWO_OMEGA * np.sin(np.radians(lat)) * x_m / GRAVITY

    def fields_at(self, hpa: float) -> IsobaricFields:
        temperature, humidity = _interpolate_sounding(np.asarray(np.log(hpa)), self._weather)
        thickness_m = self._height_anomaly_m(hpa / _LAYER_RATIO) - self._height_anomaly_m(hpa * _LAYER_RATIO)
        warming_k = GRAVITY / GAS_CONSTANT * thickness_m / np.log(_LAYER_RATIO**2)
        dry_warming_k = np.maximum(warming_k - _MAX_MOIST_WARMING_K, 0)
        flow_u, flow_v = self._background_flow_m_s(hpa)
        return IsobaricFields(
            height=_sounding_height_m(hpa, self._weather) + self._height_anomaly_m(hpa),
            temperature=temperature + warming_k,
            humidity=humidity * np.exp(-_SATURATION_GROWTH_PER_K * dry_warming_k),
            u=flow_u + _vortex_strength(hpa) * self._vortex_u,
            v=flow_v + _vortex_strength(hpa) * self._vortex_v,
        )

    def _background_flow_m_s(self, hpa: float) -> tuple[float, float]:
        jet_m_s = np.interp(-np.log(hpa), -np.log(_JET_HPA), (0, self._weather.jet_m_s, 0))
        return self._steering_u + float(jet_m_s), self._steering_v

    def _height_anomaly_m(self, hpa: float) -> Floats:
        flow_u, flow_v = self._background_flow_m_s(hpa)
        strength = _vortex_strength(hpa)
        vortex_fall_m = strength**2 * self._centrifugal_fall_m + strength * self._coriolis_fall_m
        return np.asarray(flow_u * self._height_per_u + flow_v * self._height_per_v - vortex_fall_m)


def _vortex_strength(hpa: float) -> float:
    """The vortex's share of its surface wind: 1 at 1000 hPa, fading smoothly to 0 at its top."""
    depth = np.clip(np.log(hpa / _VORTEX_TOP_HPA) / np.log(1000 / _VORTEX_TOP_HPA), 0, 1)
    return float(depth**2 * (3 - 2 * depth))


def _interpolate_sounding(log_hpa: Floats, weather: Weather) -> tuple[Floats, Floats]:
    """The temperature in K and the relative humidity in % away from the storm."""
    temperature = np.interp(log_hpa, np.log(_SOUNDING_HPA), _SOUNDING_K)
    humidity = np.interp(log_hpa, np.log(_SOUNDING_HPA), _SOUNDING_HUMIDITY)
    return temperature - weather.cooler_k, humidity


def _sounding_height_m(hpa: float, weather: Weather) -> float:
    """The height of a pressure level away from the storm, by the hypsometric equation."""
    log_hpa = np.linspace(np.log(hpa), np.log(_SEA_LEVEL_HPA), 200)
    temperature, humidity = _interpolate_sounding(log_hpa, weather)
    # The saturation vapour pressure is Clausius and Clapeyron's, from 6.11 hPa at freezing.
    vapour_hpa = humidity / 100 * 6.11 * np.exp(5420 * (1 / 273.15 - 1 / temperature))
    virtual_temperature = temperature / (1 - 0.378 * vapour_hpa / np.exp(log_hpa))
    return float(GAS_CONSTANT / GRAVITY * np.trapezoid(virtual_temperature, log_hpa))
