"""Finding a cube's points on a grid's axis."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tcsys.cubes.grids import GridAxis


@given(st.integers(-360, 360), st.integers(3, 72), st.booleans(), st.booleans(), st.floats(-360, 720))
def test_a_longitude_is_found_in_any_convention_and_never_across_a_gap(west, count, signed, backward, lon):
    east_of_start = 5.0 * np.arange(count)
    values = np.random.default_rng(0).normal(size=count)
    shift = 180 if signed else 0
    stored = (west + east_of_start + shift) % 360 - shift
    order = slice(None, None, -1 if backward else 1)
    stencil = GridAxis(stored[order], circular=True).stencil(np.array([[lon]]))
    east = (lon - west + 1e-4) % 360 - 1e-4
    if abs(east - east_of_start[-1]) > 2e-4 and east < 359.999:
        assert stencil.inside[0] == (count == 72 or east <= east_of_start[-1])
    if stencil.inside[0]:
        before, after = values[order][stencil.start[0] + stencil.neighbours[0]]
        found = before + (after - before) * stencil.weight[0, 0]
        assert found == pytest.approx(np.interp(east, east_of_start, values, period=360), abs=1e-3)
