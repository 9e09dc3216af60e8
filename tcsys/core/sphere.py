"""Longitudes and great-circle geometry on a spherical Earth, and the array types that all packages share.

Angles are degrees, distances are km, and arguments broadcast against each other.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

EARTH_RADIUS_KM = 6371.0


def wrap_360(lon: ArrayLike) -> Floats:
    """Longitude in [0, 360)."""
    # The first remainder of a tiny negative number rounds up to 360 itself.
    return np.asarray(np.asarray(lon, dtype=float) % 360 % 360)


def wrap_180(angle: ArrayLike) -> Floats:
    """An angle, or a difference of longitudes, in [-180, 180)."""
    return wrap_360(np.asarray(angle, dtype=float) + 180) - 180


def unwrap_longitudes(lon: ArrayLike) -> Floats:
    """The same longitudes in the narrowest range that holds them all, so 350 and 10 become 350 and 370."""
    wrapped = wrap_360(lon)
    ordered = np.sort(wrapped, axis=None)
    gap_to_the_west = np.diff(ordered, prepend=ordered[-1] - 360)
    west_edge = ordered[gap_to_the_west.argmax()]
    return np.where(wrapped < west_edge, wrapped + 360, wrapped)


def offset_km(lat: ArrayLike, lon: ArrayLike, to_lat: ArrayLike, to_lon: ArrayLike) -> tuple[Floats, Floats]:
    """East and north parts of the great-circle path to a point: the azimuthal equidistant projection."""
    start_lat = np.radians(np.asanyarray(lat))
    end_lat = np.radians(np.asanyarray(to_lat))
    lon_change = np.radians(np.asanyarray(to_lon) - np.asanyarray(lon))
    # The end as a unit vector from the Earth's centre, along the east, north and up of the start.
    east = np.cos(end_lat) * np.sin(lon_change)
    north = np.cos(start_lat) * np.sin(end_lat) - np.sin(start_lat) * np.cos(end_lat) * np.cos(lon_change)
    up = np.sin(start_lat) * np.sin(end_lat) + np.cos(start_lat) * np.cos(end_lat) * np.cos(lon_change)
    length_km = EARTH_RADIUS_KM * np.arctan2(np.hypot(east, north), up)
    bearing = np.arctan2(east, north)
    return length_km * np.sin(bearing), length_km * np.cos(bearing)


def distance_km(lat: ArrayLike, lon: ArrayLike, to_lat: ArrayLike, to_lon: ArrayLike) -> Floats:
    """Great-circle distance."""
    east_km, north_km = offset_km(lat, lon, to_lat, to_lon)
    return np.asarray(np.hypot(east_km, north_km))


def displace(
    lat: ArrayLike, lon: ArrayLike, east_km: ArrayLike, north_km: ArrayLike
) -> tuple[Floats, Floats]:
    """The latitude and the longitude, in [0, 360), at an offset from a point: the inverse of `offset_km`."""
    start_lat = np.radians(np.asanyarray(lat))
    east_km = np.asanyarray(east_km)
    north_km = np.asanyarray(north_km)
    arc = np.hypot(east_km, north_km) / EARTH_RADIUS_KM
    bearing = np.arctan2(east_km, north_km)
    # The end as a unit vector from the Earth's centre, along the east and north of the start.
    east = np.sin(arc) * np.sin(bearing)
    north = np.sin(arc) * np.cos(bearing)
    # The same vector along the Earth's axis, and away from the axis in the plane of the start's meridian.
    along_axis = np.sin(start_lat) * np.cos(arc) + np.cos(start_lat) * north
    from_axis = np.cos(start_lat) * np.cos(arc) - np.sin(start_lat) * north
    end_lat = np.degrees(np.arctan2(along_axis, np.hypot(from_axis, east)))
    lon_change = np.degrees(np.arctan2(east, from_axis))
    return end_lat, wrap_360(np.asanyarray(lon) + lon_change)
