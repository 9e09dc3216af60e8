"""Nests: their size, and their place in the grid that holds them.

Each grid holds at most one nest. WRF numbers the grids from 1, outermost first. Positions in km are those of
`Domain.to_km`: from the outer grid's centre, along its axes.
"""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from tcsys.core.settings import Settings
from tcsys.core.sphere import Floats
from tcsys.wrf.domain import BOUNDARY_CELLS, Domain, around

# A nest needs this many cells across to have an interior, and to be shared between two MPI ranks.
MIN_NEST_CELLS = 30
# A nest starts at least this many of its parent's cells clear of the parent's boundary zone.
CLEAR_CELLS = 3
# The storm starts at least this share of a fixed nest's width inside that nest.
_START_INSET = 0.25


class NestRule(Settings):
    """One entry of a study's `wrf.nests`.

    ratio: how many times finer than its parent it is.
    size_km: the width of its square.
    follow: whether it moves with the storm.
    cumulus: whether it uses the cumulus scheme. By default that depends on its spacing.
    """

    ratio: Annotated[int, Field(ge=2, le=7)] = 3
    size_km: Annotated[float, Field(gt=0, le=20_000)]
    follow: bool = False
    cumulus: bool | None = None

    def parent_cells(self, parent_dx_km: float) -> int:
        """Its width in its parent's cells, of which WRF needs a whole number."""
        return round(self.size_km / parent_dx_km)


class Nest(Settings):
    """A case's nest at the start: a square of `cells` cells, whose south-west corner is in WRF's parent indices."""

    ratio: int
    cells: int
    i_parent_start: int
    j_parent_start: int
    follow: bool
    cumulus: bool | None = None


class Grid(NamedTuple):
    """The outer grid or a nest. `columns` and `rows` count cells, and `step_ratio` its steps in one outer step."""

    number: int
    dx_km: float
    columns: int
    rows: int
    west_km: float
    south_km: float
    step_ratio: int

    @property
    def cells(self) -> int:
        return self.columns * self.rows

    def mass_points(self, domain: Domain) -> tuple[Floats, Floats]:
        """Latitudes and longitudes, (south_north, west_east), as WRF's XLAT and XLONG."""
        x = self.west_km + (np.arange(self.columns) + 0.5) * self.dx_km
        y = self.south_km + (np.arange(self.rows) + 0.5) * self.dx_km
        return domain.from_km(*np.meshgrid(x, y))


def outer_mass_points(domain: Domain) -> tuple[Floats, Floats]:
    return _outer_grid(domain).mass_points(domain)


def list_grids(domain: Domain, nests: Sequence[Nest]) -> list[Grid]:
    """The outer grid and its nests, outermost first."""
    grids = [_outer_grid(domain)]
    for nest in nests:
        grids.append(_nest_grid(grids[-1], nest))
    return grids


def outer_domain(
    start: tuple[float, float],
    positions: tuple[ArrayLike, ArrayLike],
    margin_km: float,
    dx_km: float,
    rules: Sequence[NestRule],
    boundary_cells: int = BOUNDARY_CELLS,
) -> Domain:
    """The domain round the storm's likely `positions`, grown where its nests need more room.

    `start` and `positions` are latitudes and longitudes.
    """
    if not rules:
        return around(*positions, margin_km, dx_km, boundary_cells)
    half_width_km = rules[0].size_km / 2
    if rules[0].follow:
        # When the nests stop at the edge, a storm at the positions' rim is still well inside the innermost.
        margin_km = max(margin_km, half_width_km - _START_INSET * rules[-1].size_km)
    domain = around(*positions, margin_km, dx_km, boundary_cells)

    # The first nest must fit when it is centred on the start.
    reach_km = max(half_width_km + CLEAR_CELLS * dx_km - margin_km, 0)
    start_x, start_y = domain.to_km(*start)
    corner_lats, corner_lons = domain.from_km(
        start_x + reach_km * np.array([-1, -1, 1, 1]), start_y + reach_km * np.array([-1, 1, -1, 1])
    )
    lats = np.append(positions[0], corner_lats)
    lons = np.append(positions[1], corner_lons)
    return around(lats, lons, margin_km, dx_km, boundary_cells)


def place_nests(
    domain: Domain,
    rules: Sequence[NestRule],
    start: tuple[float, float],
    track: tuple[ArrayLike, ArrayLike],
    boundary_cells: int = BOUNDARY_CELLS,
) -> tuple[Nest, ...]:
    """Centre following nests on the `start`, and fixed ones on as much of the likely `track` as the innermost holds."""
    if not rules:
        return ()
    start_km = np.array(domain.to_km(*start))
    track_km = np.array(domain.to_km(*track)).reshape(2, -1)
    middle_km = (track_km.min(axis=1) + track_km.max(axis=1)) / 2
    innermost = rules[-1]
    reach_km = 0 if innermost.follow else (0.5 - _START_INSET) * innermost.size_km
    x_km, y_km = np.clip(middle_km, start_km - reach_km, start_km + reach_km)
    nests = []
    parent = _outer_grid(domain)
    for rule in rules:
        width = rule.parent_cells(parent.dx_km)
        edge_cells = boundary_cells + CLEAR_CELLS
        nest = Nest(
            ratio=rule.ratio,
            cells=width * rule.ratio,
            i_parent_start=_first_index(
                (x_km - parent.west_km) / parent.dx_km, width, parent.columns, edge_cells
            ),
            j_parent_start=_first_index(
                (y_km - parent.south_km) / parent.dx_km, width, parent.rows, edge_cells
            ),
            follow=rule.follow,
            cumulus=rule.cumulus,
        )
        nests.append(nest)
        parent = _nest_grid(parent, nest)
    return tuple(nests)


def moved_grids(domain: Domain, nests: Sequence[Nest], lat: float, lon: float, edge_cells: int) -> list[Grid]:
    """The grids with each following nest centred on a point, but at least `edge_cells` from its parent's edge."""
    x_km, y_km = domain.to_km(lat, lon)
    grids = [_outer_grid(domain)]
    for nest in nests:
        parent = grids[-1]
        width = nest.cells // nest.ratio
        column = (float(x_km) - parent.west_km) / parent.dx_km
        row = (float(y_km) - parent.south_km) / parent.dx_km
        corner = {
            "i_parent_start": _first_index(column, width, parent.columns, edge_cells),
            "j_parent_start": _first_index(row, width, parent.rows, edge_cells),
        }
        grids.append(_nest_grid(parent, nest.model_copy(update=corner) if nest.follow else nest))
    return grids


def _first_index(centre: float, width: int, parent_width: int, edge_cells: int) -> int:
    """WRF's index, from 1, of the first parent cell under a nest. All four arguments count the parent's cells."""
    cells_before = math.floor(centre - width / 2 + 0.5)
    return 1 + min(max(cells_before, edge_cells), parent_width - width - edge_cells)


def _outer_grid(domain: Domain) -> Grid:
    columns = domain.e_we - 1
    rows = domain.e_sn - 1
    return Grid(
        number=1,
        dx_km=domain.dx_km,
        columns=columns,
        rows=rows,
        west_km=-columns * domain.dx_km / 2,
        south_km=-rows * domain.dx_km / 2,
        step_ratio=1,
    )


def _nest_grid(parent: Grid, nest: Nest) -> Grid:
    return Grid(
        number=parent.number + 1,
        dx_km=parent.dx_km / nest.ratio,
        columns=nest.cells,
        rows=nest.cells,
        west_km=parent.west_km + (nest.i_parent_start - 1) * parent.dx_km,
        south_km=parent.south_km + (nest.j_parent_start - 1) * parent.dx_km,
        step_ratio=parent.step_ratio * nest.ratio,
    )
