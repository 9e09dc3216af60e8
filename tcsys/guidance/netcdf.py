"""Find sea-level pressure, the 10 m wind and terrain in netCDF, and read windows of them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import NDArray

from tcsys.core.errors import UserError
from tcsys.core.sphere import Floats
from tcsys.cubes import cf
from tcsys.cubes.cf import NetcdfVariable, UnusableVariable
from tcsys.cubes.grids import GridAxis, LatLonGrid
from tcsys.cubes.netcdf import check_length, enlarge_chunk_cache
from tcsys.cubes.planes import PlaneWindow
from tcsys.cubes.variables import VARIABLES, unit_conversion
from tcsys.guidance.netcdf_times import label_planes
from tcsys.guidance.planes import Quantity, SurfacePlane
from tcsys.wrf.tracking.wrfout import open_netcdf


def _wind_names(letter: str) -> tuple[str, ...]:
    forms = "{}10 {}10m 10{} {}_10m {}as 10m_{}_component_of_wind {}grd10m {}grd_10maboveground"
    return tuple(form.format(letter) for form in forms.split())


# Each quantity's names and standard names, in lower case, with the preferred first.
NAMES: dict[Quantity, tuple[str, ...]] = {
    "pressure": (
        "msl",
        *VARIABLES["msl"].names,
        *("air_pressure_at_sea_level", "mslp", "slp", "psl", "pmsl", "prmslmsl", "prmsl_meansealevel"),
    ),
    "u": _wind_names("u"),
    "v": _wind_names("v"),
    "terrain": ("orog", "orography", "surface_altitude", "hgt_surface", "hgtsfc", "geopotential_at_surface"),
}
# ERA5 gives the ground's geopotential the name that it has on pressure levels.
_ERA5_TERRAIN = "z"
# Ground that is nowhere lower than this is taken for a pressure level that has lost its axis.
_MAX_LOWEST_GROUND_M = 20


class NetcdfSurfaceReader:
    """A `SurfaceReader`. A field is a variable's number, and an address indexes its dimensions but the grid's."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = open_netcdf(path)
        self._variables = list(self._file.variables.values())

    def close(self) -> None:
        self._file.close()

    def list_planes(self, init_from_name: bool) -> list[SurfacePlane]:
        check_length(self._file, self._path)
        planes: list[SurfacePlane] = []
        for quantity, names in NAMES.items():
            number = self._find_variable(names)
            if number is None:
                continue
            try:
                planes += self._planes_of(number, quantity, init_from_name)
            except UnusableVariable as reason:
                raise UserError(f"{self._path}: {self._variables[number].name} {reason}") from None
        return planes + self._era5_terrain()

    def _find_variable(self, names: Sequence[str]) -> int | None:
        for name in names:
            for number, variable in enumerate(self._variables):
                own_names = (variable.name.lower(), cf.text_attribute(variable, "standard_name"))
                if variable.ndim >= 2 and name in own_names:
                    return number
        return None

    def _planes_of(self, number: int, quantity: Quantity, init_from_name: bool) -> list[SurfacePlane]:
        field = _SurfaceField(self._file, self._variables[number])
        plane = SurfacePlane(
            path=self._path,
            quantity=quantity,
            field=(number,),
            address=(0,) * len(field.plane_dimensions),
            basis=cf.declared_basis(self._file),
        )
        if quantity == "terrain":
            return [plane]
        labels = label_planes(self._file, self._path, field.plane_dimensions, init_from_name)
        return [
            plane._replace(
                address=address,
                start=labels.start[address].item(),
                time=labels.time[address].item(),
                member=str(labels.member[address]),
            )
            for address in np.ndindex(labels.time.shape)
            if not np.isnat(labels.time[address])
        ]

    def _era5_terrain(self) -> list[SurfacePlane]:
        number = self._find_variable([_ERA5_TERRAIN])
        if number is None:
            return []
        try:
            field = _SurfaceField(self._file, self._variables[number])
        except UnusableVariable:
            return []
        if cf.find_pressure(field.coordinates) is not None:
            return []
        (plane,) = self._planes_of(number, "terrain", init_from_name=False)
        whole_plane = PlaneWindow(plane.address, 0, field.lat.size, 0, field.lon.size)
        heights_m = field.decode(next(field.read([whole_plane])))
        return [plane] if (heights_m < _MAX_LOWEST_GROUND_M).any() else []

    def open_field(self, field: tuple[int, ...]) -> _SurfaceField:
        variable = self._variables[field[0]]
        enlarge_chunk_cache(variable)
        return _SurfaceField(self._file, variable)


class _SurfaceField:
    """One variable as an `AnalysisField`. Raises UnusableVariable if its grid or its unit cannot be used."""

    def __init__(self, file: netCDF4.Dataset, variable: NetcdfVariable) -> None:
        self._variable = variable
        self.coordinates = cf.coordinates_of(file, variable)
        axes = [coordinate for coordinate in self.coordinates if coordinate.ndim]
        self.lat = cf.find_horizontal(axes, "latitude", "north")
        self.lon = cf.find_horizontal(axes, "longitude", "east")
        self._grid_dimensions = [*self.lat.dimensions, *self.lon.dimensions]
        if self.lat.dimensions == self.lon.dimensions:
            raise UnusableVariable("is not on a regular grid of latitudes and longitudes; regrid it")
        self.plane_dimensions = [name for name in variable.dimensions if name not in self._grid_dimensions]
        self._scale = _scale_of(variable)

    @cached_property
    def grid(self) -> LatLonGrid:
        return LatLonGrid(
            rows=GridAxis(cf.read_coordinate(self.lat), circular=False),
            columns=GridAxis(cf.read_coordinate(self.lon), circular=True),
        )

    def read(self, windows: Sequence[PlaneWindow]) -> Iterator[NDArray[Any]]:
        dimensions = self._variable.dimensions
        rows, columns = self._grid_dimensions
        for window in windows:
            selection: dict[str, int | slice] = dict(zip(self.plane_dimensions, window.address, strict=True))
            selection[rows] = slice(window.top, window.bottom)
            selection[columns] = slice(window.left, window.right)
            values = self._variable[tuple(selection[name] for name in dimensions)]
            yield values if dimensions.index(rows) < dimensions.index(columns) else values.T

    def decode(self, stored: NDArray[Any]) -> Floats:
        return cf.decode_values(self._variable, stored) * self._scale


def _scale_of(variable: NetcdfVariable) -> float:
    """What turns a wind into m/s, or terrain into metres. The AI models' files often give no unit."""
    name = variable.name.lower()
    if name in NAMES["u"] + NAMES["v"]:
        wanted_unit = "m s-1"
        usual_unit = wanted_unit
    elif name in (*NAMES["terrain"], _ERA5_TERRAIN):
        wanted_unit = "m"
        usual_unit = "m2 s-2" if name in (_ERA5_TERRAIN, "geopotential_at_surface") else wanted_unit
    else:
        return 1
    unit = cf.text_attribute(variable, "units") or usual_unit
    conversion = unit_conversion(unit, wanted_unit)
    if conversion is None:
        raise UnusableVariable(f"has the unit {unit!r}, which cannot be turned into {wanted_unit}")
    return conversion.scale
