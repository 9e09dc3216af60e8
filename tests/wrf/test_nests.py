"""Where nests are placed, and which are refused."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from tcsys.campaign.plan import plan_cases
from tcsys.campaign.settings import Selection, WrfRun
from tcsys.core.sphere import distance_km
from tcsys.wrf import domain, nests
from tcsys.wrf.nests import NestRule


def cells_inside(grid, outer, lat, lon):
    """How many cells lie between a point's cell and the grid's nearest edge."""
    distances = distance_km(lat, lon, *grid.mass_points(outer))
    row, column = np.unravel_index(distances.argmin(), distances.shape)
    return min(row, column, grid.rows - 1 - row, grid.columns - 1 - column)


@given(
    lat=st.floats(-45, 45),
    lon=st.floats(0, 360),
    motion=st.tuples(st.floats(-40, 40), st.floats(-30, 30)),
    hours=st.sampled_from([6, 72]),
    size_km=st.integers(1300, 3000),
    follow=st.booleans(),
)
def test_each_nest_holds_the_start_and_lies_clear_of_its_parents_edge(
    lat, lon, motion, hours, size_km, follow
):
    rules = [NestRule(size_km=size_km, follow=follow), NestRule(size_km=600, follow=follow)]
    positions = domain.likely_positions(lat, lon, *motion, hours, spread=1)
    track = domain.likely_positions(lat, lon, *motion, hours, spread=0)
    outer = nests.outer_domain((lat, lon), positions, 300, 81, rules)
    grids = nests.list_grids(outer, nests.place_nests(outer, rules, (lat, lon), track))
    for parent, grid in pairwise(grids):
        share_inside = cells_inside(grid, outer, lat, lon) / grid.columns
        assert share_inside > (0.44 if follow else 0.15)
        lats, lons = grid.mass_points(outer)
        for corner in ((0, 0), (-1, -1)):
            assert cells_inside(parent, outer, lats[corner], lons[corner]) > domain.BOUNDARY_CELLS + 1


def test_a_fixed_nest_lies_ahead_of_the_storm_whatever_the_storm_then_did(tracks):
    run = WrfRun(dx_km=81, nests=[{"size_km": 2400}])
    (case,) = plan_cases(tracks, Selection(only=["S201800"]), run)
    lats, lons = case.grids[1].mass_points(case.domain)
    ahead = (lons.mean() % 360 - case.lon) * case.east_km_h + (lats.mean() - case.lat) * case.north_km_h
    assert ahead > 0
    assert distance_km(case.lat, case.lon, lats.mean(), lons.mean()) > 300
    diverted = tracks.assign(lat=tracks["lat"].mask(tracks["time"] > case.init, 5))
    assert plan_cases(diverted, Selection(only=["S201800"]), run)[0].key == case.key


def test_nests_count_in_cost_memory_and_ranks(tracks):
    def plan(**run):
        return plan_cases(tracks, Selection(only=["S201800"]), WrfRun(dx_km=81, **run))[0]

    nested = plan(nests=[{"size_km": 810, "follow": True}])
    single = nested.model_copy(update={"nests": ()})
    assert nested.points - single.points == 30 * 30 * 33
    nest_steps = 3 * 72 * 3600 / nested.time_step()
    assert nested.cell_steps - single.cell_steps == pytest.approx(30 * 30 * 33 * nest_steps, rel=0.1)
    assert (single.mesh(9), nested.mesh(9)) == ((3, 3), (2, 2))


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ({"nests": [{"size_km": 100}]}, "at least 270"),
        ({"nests": [{"size_km": 900}, {"size_km": 1800}]}, "outermost first"),
        ({"nests": [{"size_km": 1800}, {"size_km": 600, "follow": True}]}, "all follow or none"),
        (
            {"nests": [{"size_km": 1800, "follow": True}, {"size_km": 600, "follow": True, "ratio": 5}]},
            "the same ratio",
        ),
        ({"nests": [{"size_km": 900}], "stepping": "adaptive"}, "nests need `fixed`"),
        ({"output_hours": 4}, "1, 2, 3 or 6"),
    ],
)
def test_mistakes_are_named(run, message):
    with pytest.raises(ValidationError, match=message):
        WrfRun(**run)
