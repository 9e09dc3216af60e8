"""What the GRIB and netCDF readers have in common: they list a file's planes, and read windows of them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from tcsys.core.sphere import Floats
from tcsys.cubes.grids import LatLonGrid

# Where a reader finds a plane in its file. The first number is that of the plane's `AnalysisField`.
PlaneAddress = tuple[int, ...]


class Plane(NamedTuple):
    """One channel at one time in a file. Times are seconds since 1970.

    address: reading in the order of addresses decompresses nothing twice.
    chunk_time: the first of the times that are compressed together with it.
    lat, lon: the centre, in a storm-centred file.
    """

    time: int
    channel: str
    address: PlaneAddress
    chunk_time: int
    lat: float | None = None
    lon: float | None = None


@dataclass
class Inventory:
    """A file's contents.

    planes: those of the channels that were asked for.
    offered: all the channels that it has.
    reach: in a storm-centred file, the degrees from the centre to the south, north, west and east edges.
    cube: the size and step, if such a file's grid is already a cube's.
    basis: the label that the file gives itself, such as "synthetic".
    passed_over: why each field that might have been wanted cannot be used.
    """

    planes: list[Plane] = field(default_factory=list)
    offered: list[str] = field(default_factory=list)
    reach: list[float] | None = None
    cube: tuple[int, float] | None = None
    basis: str = ""
    passed_over: list[str] = field(default_factory=list)


class PlaneWindow(NamedTuple):
    """The rows `top` to `bottom` and columns `left` to `right` of a plane, as in a slice."""

    address: PlaneAddress
    top: int
    bottom: int
    left: int
    right: int


class AnalysisField(Protocol):
    """Planes that share a grid and an encoding: a netCDF variable, or the one plane of a GRIB field."""

    @property
    def grid(self) -> LatLonGrid: ...

    def read(self, windows: Sequence[PlaneWindow]) -> Iterator[NDArray[Any]]:
        """Yield each window's values (rows, columns) as the file stores them. They must be in order of address."""

    def decode(self, stored: NDArray[Any]) -> Floats:
        """Turn stored values, of any shape, into the channel's unit, with NaN for what is missing."""


class AnalysisReader(Protocol):
    """An open GRIB or netCDF file."""

    def take_inventory(self, channels: Collection[str]) -> Inventory: ...

    def open_field(self, address: PlaneAddress) -> AnalysisField:
        """The field that holds the plane at `address`."""

    def close(self) -> None: ...
