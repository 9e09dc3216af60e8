"""A domain's size, time step and MPI mesh, for any storm."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tcsys.wrf import domain


@given(st.floats(-45, 45), st.floats(0, 360), st.floats(-40, 40), st.floats(-30, 30))
def test_a_domain_holds_its_points_clear_of_the_boundary(lat, lon, east, north):
    points = domain.likely_positions(lat, lon, east, north, 72, 1)
    grid = domain.around(*points, 100, 27)
    for km, size in zip(grid.to_km(*points), (grid.e_we, grid.e_sn), strict=True):
        room = ((size - 2) / 2 - domain.BOUNDARY_CELLS) * 27 - np.abs(km).max()
        assert 100 <= room < 130
    step_s = domain.longest_step_dividing([], grid.step_limit_s)
    assert 21600 % step_s == 0
    assert 100 < step_s <= 162


@given(st.integers(31, 400), st.integers(31, 400), st.integers(1, 128))
def test_a_mesh_fits_wrfs_rule(e_we, e_sn, ranks):
    x, y = domain.choose_mesh(e_we, e_sn, ranks)
    assert min(ranks, 2) <= x * y <= ranks
    assert min(e_we // x, e_sn // y) >= 10
