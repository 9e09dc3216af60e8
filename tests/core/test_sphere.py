import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tcsys.core.sphere import displace, distance_km, offset_km, wrap_180, wrap_360

lats = st.floats(-85, 85)
lons = st.floats(-360, 720)
offsets_km = st.floats(-8000, 8000)
SPHERE = pyproj.Geod(a=6371000, b=6371000)


@given(lats, lons, lats, lons)
def test_distance_agrees_with_proj(lat, lon, to_lat, to_lon):
    _, _, metres = SPHERE.inv(lon, lat, to_lon, to_lat)
    assert distance_km(lat, lon, to_lat, to_lon) == pytest.approx(metres / 1000, abs=1e-4)


@given(lats, lons, offsets_km, offsets_km)
def test_offset_undoes_displace(lat, lon, east, north):
    assert offset_km(lat, lon, *displace(lat, lon, east, north)) == pytest.approx((east, north), abs=1e-4)


def test_east_is_east_across_the_date_line():
    assert offset_km(0, 179.5, 0, -179.5) == pytest.approx((6371 * np.pi / 180, 0))


@given(st.floats(-1e4, 1e4) | st.just(-1e-20))
def test_wrapping_stays_in_range(angle):
    assert 0 <= wrap_360(angle) < 360
    assert -180 <= wrap_180(angle) < 180
