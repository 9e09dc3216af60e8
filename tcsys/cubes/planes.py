"""What each format's reader offers: a list of a file's two-dimensional fields, and windows of them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from tcsys.core.sphere import Floats
from tcsys.cubes.grids import Grid

Address = tuple[int, ...]


class Plane(NamedTuple):
    """One channel at one time. Times are seconds since 1970.

    address: where the reader finds it. Reading in the order of addresses unpacks nothing twice.
    chunk_time: the first of the times that are compressed together with it.
    lat, lon: the centre, in a storm-centred file.
    """

    time: int
    channel: str
    address: Address
    chunk_time: int
    lat: float | None = None
    lon: float | None = None


@dataclass
class Inventory:
    """A file's contents. `planes` are of the channels asked for, and `offered` names all that it has.

    reach: in a storm-centred file, the degrees from the centre to the south, north, west and east edges.
    cube: the size and step, if such a file's grid is already a cube's.
    passed_over: why each field that might have been wanted cannot be used.
    """

    planes: list[Plane] = field(default_factory=list)
    offered: list[str] = field(default_factory=list)
    reach: list[float] | None = None
    cube: tuple[int, float] | None = None
    basis: str = ""
    passed_over: list[str] = field(default_factory=list)


class Window(NamedTuple):
    """The rows `top` to `bottom` and columns `left` to `right` of a plane, as in a slice."""

    address: Address
    top: int
    bottom: int
    left: int
    right: int


class Field(Protocol):
    @property
    def grid(self) -> Grid: ...

    def read(self, windows: Sequence[Window]) -> Iterator[NDArray[Any]]:
        """Values as the file stores them. The windows are in order of address."""

    def unpack(self, stored: NDArray[Any]) -> Floats:
        """To the channel's unit, with NaN for what is missing."""


class Reader(Protocol):
    def inventory(self, channels: Collection[str]) -> Inventory: ...

    def field(self, address: Address) -> Field:
        """Planes whose addresses begin with the same number share one."""

    def close(self) -> None: ...
