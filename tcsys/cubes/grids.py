"""Bilinear interpolation from a latitude-longitude grid to the points of a cube.

It is written out so that only the grid points that a cube needs are read and decoded. benchmarks/cubes.py times it
against xarray's `interp`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcsys.core.sphere import Floats, wrap_180

# Coordinates this close are the same, since they are often stored in single precision.
TOLERANCE_DEGREES = 1e-4
# A cell wider than this many times the median cell is the gap round the back of a regional grid.
_MAX_CELL_RATIO = 1.5


def cube_offsets(size: int, step: float) -> Floats:
    """The degrees from a cube's centre to each of its rows or columns."""
    return (np.arange(size) - size // 2) * float(step)


class Stencil(NamedTuple):
    """The grid points and weights that give n cubes, each of s points, along one axis of a grid.

    start, stop: (n,) the slice of the axis that holds all the grid points that a cube needs.
    neighbours: (n, 2s) the grid point before each of a cube's points, then the one after each, from `start`.
    weight: (n, s) of the grid points after.
    inside: (n,) whether the grid holds the whole cube.
    """

    start: NDArray[np.intp]
    stop: NDArray[np.intp]
    neighbours: NDArray[np.intp]
    weight: Floats
    inside: NDArray[np.bool_]


class GridAxis:
    """A grid's coordinates, in any order. A circular axis may follow any convention, and repeat a meridian."""

    def __init__(self, degrees: ArrayLike, circular: bool) -> None:
        coordinates = np.asarray(degrees, dtype=float)
        if circular:
            coordinates = coordinates % 360
        points, file_indices = np.unique(coordinates, return_index=True)

        cells = np.diff(points)
        cells = np.sort(cells[cells > TOLERANCE_DEGREES])
        median_cell = cells[(len(cells) - 1) // 2] if len(cells) else 0

        if circular:
            # Each end is repeated a turn away, which gives the cell that spans 0 degrees its two sides.
            points = np.r_[points[-1] - 360, points, points[0] + 360]
            file_indices = np.r_[file_indices[-1], file_indices, file_indices[0]]
        self._circular = circular
        self._points = points
        self._file_indices = file_indices
        self._max_cell = _MAX_CELL_RATIO * median_cell
        self.step = float(median_cell)

    def points_around(self, degrees: float, reach: float) -> Floats:
        """The unbroken, ascending run of grid points within `reach` degrees of the one nearest to `degrees`.

        On a circular axis they go on past 0 or 360 degrees.
        """
        points = self._points
        if self._circular:
            points = np.sort(degrees + wrap_180(points - degrees))
        points = points[np.diff(points, prepend=-np.inf) > TOLERANCE_DEGREES]
        run_of_point = np.cumsum(np.diff(points, prepend=-np.inf) > self._max_cell)
        nearest = np.abs(points - degrees).argmin()
        in_reach = np.abs(points - points[nearest]) <= reach
        return np.asarray(points[in_reach & (run_of_point == run_of_point[nearest])])

    def stencil(self, degrees: Floats) -> Stencil:
        """The stencil for the points of n cubes at `degrees`, (n, s)."""
        points = self._points
        if self._circular:
            degrees = degrees % 360
        before = (np.searchsorted(points, degrees + TOLERANCE_DEGREES) - 1).clip(0)
        distance = degrees - points[before]
        # A point on the grid takes nothing from its neighbour, which may be missing.
        on_grid = np.abs(distance) <= TOLERANCE_DEGREES
        after = np.where(on_grid, before, np.minimum(before + 1, len(points) - 1))
        cell = points[after] - points[before]
        in_cell = (distance > 0) & (distance < cell) & (cell <= self._max_cell)

        file_indices = self._file_indices[np.hstack([before, after])]
        start = file_indices.min(axis=1)
        return Stencil(
            start=start,
            stop=file_indices.max(axis=1) + 1,
            neighbours=file_indices - start[:, None],
            weight=np.divide(distance, cell, out=np.zeros_like(distance), where=cell > 0),
            inside=(on_grid | in_cell).all(axis=1),
        )


class LatLonGrid(NamedTuple):
    rows: GridAxis
    columns: GridAxis


def interpolate(neighbours: Floats, row_weight: Floats, column_weight: Floats) -> Floats:
    """The values (n, s, s) of n patches, from those (n, 2s, 2s) at two stencils' neighbours, and their weights."""
    rows_before, rows_after = np.split(neighbours, 2, axis=1)
    rows = rows_before + (rows_after - rows_before) * row_weight[:, :, None]
    columns_before, columns_after = np.split(rows, 2, axis=2)
    return np.asarray(columns_before + (columns_after - columns_before) * column_weight[:, None, :])
