"""Bilinear interpolation from a latitude-longitude grid to the points of a cube."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcsys.core.sphere import Floats

# Coordinates are often stored in single precision.
TOLERANCE_DEGREES = 1e-4
# A cell this many times the usual width is the unsampled side of a regional grid.
_GAP = 1.5


def offsets(size: int, step: float) -> Floats:
    """The degrees from a cube's centre to each of its rows or columns."""
    return (np.arange(size) - size // 2) * float(step)


class Stencil(NamedTuple):
    """For n cubes along one axis, each of s points.

    picks: (n, 2s) the file's points before each point and then those after, counted from `start`.
    weight: (n, s) of the points after. inside: (n,) whether the grid holds the whole cube.
    """

    start: NDArray[np.intp]
    stop: NDArray[np.intp]
    picks: NDArray[np.intp]
    weight: Floats
    inside: NDArray[np.bool_]


class Axis:
    """Coordinates in any order. A circular axis may follow any convention, and repeat a meridian."""

    def __init__(self, degrees: ArrayLike, circular: bool) -> None:
        given = np.asarray(degrees, dtype=float)
        self._circular = circular
        self._points, self._order = np.unique(given % 360 if circular else given, return_index=True)
        cells = np.diff(self._points)
        cells = np.sort(cells[cells > TOLERANCE_DEGREES])
        self._widest = _GAP * cells[(len(cells) - 1) // 2] if len(cells) else 0
        if circular:
            self._points = np.r_[self._points[-1] - 360, self._points, self._points[0] + 360]
            self._order = np.r_[self._order[-1], self._order, self._order[0]]

    def stencil(self, degrees: Floats) -> Stencil:
        points, wanted = self._points, degrees % 360 if self._circular else degrees
        before = (np.searchsorted(points, wanted + TOLERANCE_DEGREES) - 1).clip(0)
        past = wanted - points[before]
        # A point on the grid takes nothing from its neighbour, which may be missing.
        exact = np.abs(past) <= TOLERANCE_DEGREES
        after = np.where(exact, before, np.minimum(before + 1, len(points) - 1))
        width = points[after] - points[before]
        inside = exact | ((past > 0) & (past < width) & (width <= self._widest))
        index = self._order[np.hstack([before, after])]
        start = index.min(axis=1)
        weight = np.divide(past, width, out=np.zeros_like(past), where=width > 0)
        return Stencil(start, index.max(axis=1) + 1, index - start[:, None], weight, inside.all(axis=1))


class Grid(NamedTuple):
    rows: Axis
    columns: Axis


def blend(corners: Floats, down: Floats, across: Floats) -> Floats:
    """(n, 2s, 2s) values at two stencils' indices, and their weights, to (n, s, s)."""
    size = down.shape[1]
    rows = corners[:, :size] + (corners[:, size:] - corners[:, :size]) * down[:, :, None]
    return np.asarray(rows[..., :size] + (rows[..., size:] - rows[..., :size]) * across[:, None, :])
