"""What the GRIB and netCDF readers of surface fields have in common."""

from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from tcsys.cubes.planes import AnalysisField, PlaneAddress

# Sea-level pressure, the wind at 10 m towards the east and the north, and the height of the ground.
Quantity = Literal["pressure", "u", "v", "terrain"]


class SurfacePlane(NamedTuple):
    """One quantity at one time, for one member, in a file.

    field: what its reader's `open_field` takes.
    address: its place in that field, for a `PlaneWindow`.
    start: of its forecast, or None if the file does not tell it.
    time: when it is valid. None for terrain, which serves for all times.
    member: its number or name in an ensemble, or "".
    basis: the label that the file gives itself, such as "synthetic".
    """

    path: Path
    quantity: Quantity
    field: tuple[int, ...]
    address: PlaneAddress = ()
    start: datetime | None = None
    time: datetime | None = None
    member: str = ""
    basis: str = ""


class SurfaceReader(Protocol):
    """An open GRIB or netCDF file."""

    def list_planes(self, init_from_name: bool) -> list[SurfacePlane]:
        """With `init_from_name`, a file that does not tell when its forecast starts is dated by its path."""

    def open_field(self, field: tuple[int, ...]) -> AnalysisField:
        """It decodes to m/s or metres. Pressure stays in the file's unit, which its values show."""

    def close(self) -> None: ...
