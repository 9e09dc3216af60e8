"""Geometry on a sphere of radius 6371 km. Angles are degrees, and arguments broadcast."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

EARTH_RADIUS_KM = 6371.0
Floats = NDArray[np.floating[Any]]


def wrap_360(lon: ArrayLike) -> Floats:
    """Longitude in [0, 360)."""
    # The first remainder of a tiny negative number rounds up to 360 itself.
    return np.asarray(np.asarray(lon, dtype=float) % 360 % 360)


def wrap_180(angle: ArrayLike) -> Floats:
    """An angle, or a difference of longitudes, in [-180, 180)."""
    return wrap_360(np.asarray(angle, dtype=float) + 180) - 180


def offset_km(lat: ArrayLike, lon: ArrayLike, to_lat: ArrayLike, to_lon: ArrayLike) -> tuple[Floats, Floats]:
    """East and north parts of the great-circle path to a point: the azimuthal equidistant projection."""
    start, end, turn = np.radians(lat), np.radians(to_lat), np.radians(np.subtract(to_lon, lon))
    east = np.cos(end) * np.sin(turn)
    north = np.cos(start) * np.sin(end) - np.sin(start) * np.cos(end) * np.cos(turn)
    up = np.sin(start) * np.sin(end) + np.cos(start) * np.cos(end) * np.cos(turn)
    length, bearing = EARTH_RADIUS_KM * np.arctan2(np.hypot(east, north), up), np.arctan2(east, north)
    return length * np.sin(bearing), length * np.cos(bearing)


def distance_km(lat: ArrayLike, lon: ArrayLike, to_lat: ArrayLike, to_lon: ArrayLike) -> Floats:
    """Great-circle distance."""
    return np.asarray(np.hypot(*offset_km(lat, lon, to_lat, to_lon)))


def displace(
    lat: ArrayLike, lon: ArrayLike, east_km: ArrayLike, north_km: ArrayLike
) -> tuple[Floats, Floats]:
    """The latitude and longitude at an offset from a point: the inverse of `offset_km`."""
    start, arc = np.radians(lat), np.hypot(east_km, north_km) / EARTH_RADIUS_KM
    bearing = np.arctan2(east_km, north_km)
    east, north = np.sin(arc) * np.sin(bearing), np.sin(arc) * np.cos(bearing)
    polar = np.sin(start) * np.cos(arc) + np.cos(start) * north
    outward = np.cos(start) * np.cos(arc) - np.sin(start) * north
    end = np.degrees(np.arctan2(polar, np.hypot(outward, east)))
    return end, wrap_360(np.add(lon, np.degrees(np.arctan2(east, outward))))


def unbroken(lon: ArrayLike) -> Floats:
    """The same longitudes with the circle cut at their widest gap, so some may pass 360."""
    wrapped = wrap_360(lon)
    ordered = np.sort(wrapped, axis=None)
    first = ordered[np.diff(ordered, prepend=ordered[-1] - 360).argmax()]
    return np.where(wrapped < first, wrapped + 360, wrapped)
