"""The tracker, on synthetic fields in which the storm's position is known."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tcsys.core.sphere import displace, distance_km, offset_km
from tcsys.wrf.domain import Domain
from tcsys.wrf.nests import outer_mass_points
from tcsys.wrf.tracking.tracker import follow
from tcsys.wrf.tracking.wrfout import SurfaceFields


class SyntheticFrame:
    """The fields `step` times 6 h after the start, on a grid round `centre`.

    Lows are (lat, lon, depth in hPa). A mountain is (lat, lon), and has a false low on it. A `spin` of 1 gives the
    last low an anticlockwise wind, and -1 a clockwise one.
    """

    dx_km = 27
    dy_km = 27
    grid = 1
    nested = False

    def __init__(self, step, lows, mountain=None, centre=(20, 140), spin=None):
        self.time = datetime(2020, 1, 1) + timedelta(hours=6 * step)
        self.lat, self.lon = outer_mass_points(
            Domain(lat=centre[0], lon=centre[1], e_we=101, e_sn=81, dx_km=27)
        )
        self.slp = np.full_like(self.lat, 1010)
        self.terrain = np.zeros_like(self.lat)
        self.wind = None
        for lat, lon, depth in lows:
            self.slp -= depth * np.exp(-((distance_km(lat, lon, self.lat, self.lon) / 130) ** 2))
            if spin:
                east, north = offset_km(lat, lon, self.lat, self.lon)
                self.wind = (-spin * north / 50, spin * east / 50)
        if mountain:
            self.terrain = 3000 * np.exp(-((distance_km(*mountain, self.lat, self.lon) / 60) ** 2))
            self.slp -= 40 * np.maximum(self.terrain - 1000, 0) / 2000

    def around(self, lat, lon, reach_km):
        return self

    def read_surface(self, window):
        wind = tuple(component[window] for component in self.wind) if self.wind else None
        return SurfaceFields(slp_hpa=self.slp[window], terrain_m=self.terrain[window], wind_m_s=wind)


def lons(track):
    return [round(fix.lon, 1) for fix in track.fixes]


@settings(max_examples=25)
@given(st.floats(-40, 40), st.sampled_from([0, 140, 180]), st.floats(-30, 30), st.floats(-20, 20))
def test_it_finds_the_centre_between_grid_points_anywhere(lat, lon, east, north):
    path = [displace(lat, lon, east * 6 * (step - 2), north * 6 * (step - 2)) for step in range(5)]
    frames = [SyntheticFrame(step, [(*at, 20)], centre=(lat, lon)) for step, at in enumerate(path)]
    track = follow(frames, *path[0])
    assert track.ending == "complete"
    assert max(distance_km(*at, fix.lat, fix.lon) for at, fix in zip(path, track.fixes, strict=True)) < 3


@settings(max_examples=25)
@given(st.floats(-14, 14), st.floats(-14, 14))
def test_it_finds_the_centre_of_a_low_that_is_drawn_out_along_a_diagonal(east_km, north_km):
    centre = displace(20, 140, east_km, north_km)
    frame = SyntheticFrame(0, [])
    east, north = offset_km(*centre, frame.lat, frame.lon)
    frame.slp -= 10 * np.exp(-(((east + north) / 400) ** 2) - ((east - north) / 150) ** 2)
    (fix,) = follow([frame], 20, 140).fixes
    assert distance_km(*centre, fix.lat, fix.lon) < 4


def test_it_does_not_jump_to_a_deeper_low():
    frames = [SyntheticFrame(step, [(20, 142 - step, 8), (23.2, 140, 50)]) for step in range(5)]
    track = follow(frames, 20, 142)
    assert lons(track) == [142, 141, 140, 139, 138]


def test_a_storm_that_fills_is_lost_and_its_neighbour_is_not_taken():
    frames = [
        SyntheticFrame(step, [(20, 142 - step, depth), (20, 137.5, 15)])
        for step, depth in enumerate([15, 10, 0, 0])
    ]
    track = follow(frames, 20, 142)
    assert (lons(track), track.ending, track.ended) == ([142, 141], "lost", frames[2].time)


@pytest.mark.parametrize(("depth", "expected"), [(28, [143, 141.5, 138.8]), (14, [143, 141.5])])
def test_a_storm_that_forms_again_in_its_lee_low_is_known_by_its_depth(depth, expected):
    lee_low = (20, 138.5, 10)
    lows = [[(20, 143, 33), lee_low], [(20, 141.5, 33), lee_low], [(20, 138.8, depth)]]
    frames = [SyntheticFrame(step, lows_now, mountain=(20, 140)) for step, lows_now in enumerate(lows)]
    assert lons(follow(frames, 20, 143)) == expected


def test_it_does_not_jump_to_high_terrain():
    frames = [SyntheticFrame(step, [(20, 142 - step, 10)], mountain=(21.3, 140)) for step in range(5)]
    track = follow(frames, 20, 142)
    assert lons(track) == [142, 141, 140, 139, 138]
    assert max(abs(fix.lat - 20) for fix in track.fixes) < 0.05


def test_a_storm_hidden_by_a_mountain_is_picked_up_beyond_it():
    frames = [SyntheticFrame(step, [(20, 143 - 1.5 * step, 20)], mountain=(20, 140)) for step in range(5)]
    track = follow(frames, 20, 143)
    assert (lons(track), track.ending) == ([143, 141.5, 138.5, 137], "complete")


@pytest.mark.parametrize("degrees_a_step", [1, 2, 3.5])
def test_leaving_the_domain(degrees_a_step):
    frames = [SyntheticFrame(step, [(20, 144 + degrees_a_step * step, 20)]) for step in range(12)]
    track = follow(frames, 20, 144)
    assert track.ending == "left the domain"
    assert lons(track) == list(np.arange(144, 151.6, degrees_a_step))


@pytest.mark.parametrize(("lat", "spin", "found"), [(20, 1, 1), (20, -1, 0), (-20, -1, 1)])
def test_the_wind_must_be_cyclonic(lat, spin, found):
    frame = SyntheticFrame(0, [(lat, 140, 10)], centre=(lat, 140), spin=spin)
    assert len(follow([frame], lat, 140).fixes) == found
