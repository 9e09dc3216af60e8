"""Read analyses in netCDF, on a latitude-longitude grid or already centred on storms.

The windows are read here, and not selected through xarray, so that each compressed chunk is decompressed once and
nearby times take one call. benchmarks/cubes.py measures what that gains.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import NDArray

from tcsys.core.sphere import Floats
from tcsys.cubes import cf
from tcsys.cubes.cf import NetcdfVariable, UnusableVariable
from tcsys.cubes.grids import TOLERANCE_DEGREES, GridAxis, LatLonGrid, cube_offsets
from tcsys.cubes.planes import Inventory, Plane, PlaneAddress, PlaneWindow
from tcsys.cubes.variables import VARIABLES, channel_name, unit_conversion
from tcsys.wrf.tracking.wrfout import open_netcdf

# Room for the compressed chunks that the storms of one level and one chunk of times touch.
_CACHE_BYTES = 2**28
_CACHE_SLOTS = 10_007
# A call into the library takes as long as reading this many values.
_CALL_COST_IN_VALUES = 10_000


def check_length(file: netCDF4.Dataset, path: Path) -> None:
    """Raise ValueError if a classic file is cut short, since the library reads its lost end as zeros."""
    if file.data_model.startswith("NETCDF3"):
        data_bytes = sum(variable.size * variable.dtype.itemsize for variable in file.variables.values())
        if path.stat().st_size < data_bytes:
            raise ValueError("it is cut short")


def enlarge_chunk_cache(variable: NetcdfVariable) -> bool:
    """Give a variable room to keep the chunks that storms touch. Returns whether it is stored in chunks."""
    is_chunked = isinstance(variable.chunking(), list)
    if is_chunked:
        variable.set_var_chunk_cache(size=_CACHE_BYTES, nelems=_CACHE_SLOTS, preemption=0)
    return is_chunked


class NetcdfReader:
    """An `AnalysisReader`.

    A plane's address is its variable's number, then an index for each dimension but the grid's two, time last.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = open_netcdf(path)
        self._variables = list(self._file.variables.values())
        self._cached_variable: NetcdfVariable | None = None

    def close(self) -> None:
        self._file.close()

    def take_inventory(self, channels: Collection[str]) -> Inventory:
        check_length(self._file, self._path)
        inventory = Inventory(basis=cf.declared_basis(self._file))
        for number, variable in enumerate(self._variables):
            if variable.ndim < 2 or not cf.identify_variable(variable):
                continue
            try:
                field = _NetcdfField(self._file, variable, self._path.name)
                planes = list(field.list_planes(channels, variable_number=number))
            except UnusableVariable as reason:
                inventory.passed_over.append(f"{variable.name} {reason}")
                continue
            inventory.planes += planes
            inventory.offered += field.channels
            if field.is_storm_centred:
                inventory.reach, inventory.cube = field.reach_and_cube_grid()
        return inventory

    def open_field(self, address: PlaneAddress) -> _NetcdfField:
        variable = self._variables[address[0]]
        # Each variable has a separate cache, and only one variable is read at a time.
        if self._cached_variable is not None:
            self._cached_variable.set_var_chunk_cache(size=0)
        if enlarge_chunk_cache(variable):
            self._cached_variable = variable
        return _NetcdfField(self._file, variable, self._path.name)


class _NetcdfField:
    """One variable as an `AnalysisField`. Raises UnusableVariable if it is not an analysis on a usable grid."""

    def __init__(self, file: netCDF4.Dataset, variable: NetcdfVariable, file_name: str) -> None:
        self._file = file
        self._file_name = file_name
        self._variable = variable
        self._dimensions: tuple[str, ...] = variable.dimensions
        self._short_name = cf.identify_variable(variable) or ""
        coordinates = cf.coordinates_of(file, variable)

        # In a storm-centred file `lat` and `lon` are each plane's centre, and the grid is in degrees from there.
        self.is_storm_centred = all(
            name in self._dimensions and name in file.variables for name in ("dlat", "dlon")
        )
        self._lat = cf.find_horizontal(coordinates, "latitude", "north")
        self._lon = cf.find_horizontal(coordinates, "longitude", "east")
        self._rows = file["dlat"] if self.is_storm_centred else self._lat
        self._columns = file["dlon"] if self.is_storm_centred else self._lon
        self._grid_dimensions = [*self._rows.dimensions, *self._columns.dimensions]
        self._check_grid()

        self._time = cf.find_time(coordinates)
        self._pressure = cf.find_pressure(coordinates)
        off_grid = [name for name in self._dimensions if name not in self._grid_dimensions]
        self._address_dimensions = sorted(off_grid, key=lambda name: name in self._time.dimensions)

        unit = cf.text_attribute(variable, "units")
        channel_unit = VARIABLES[self._short_name].unit
        conversion = unit_conversion(unit, channel_unit)
        if conversion is None:
            raise UnusableVariable(f"has the unit {unit!r}, which cannot be turned into {channel_unit}")
        self._conversion = conversion
        if cf.is_time_mean(file, variable, self._time):
            raise UnusableVariable("is a mean over time, not an analysis")

    def _check_grid(self) -> None:
        has_two_axes = len(set(self._grid_dimensions)) >= 2
        row_unit = cf.text_attribute(self._rows, "units", "degrees")
        if not has_two_axes or (self.is_storm_centred and not row_unit.startswith("deg")):
            raise UnusableVariable("is not on a grid in degrees of latitude and longitude")

    @cached_property
    def channels(self) -> list[str]:
        """The channel of each level, in the file's order."""
        if not VARIABLES[self._short_name].on_levels:
            return [self._short_name]
        if self._pressure is not None:
            return [channel_name(self._short_name, hpa) for hpa in cf.read_levels_hpa(self._pressure)]
        hpa = cf.level_from_names(self._file, self._file_name, self._variable, self._short_name)
        return [channel_name(self._short_name, hpa)]

    def list_planes(self, channels: Collection[str], variable_number: int) -> Iterator[Plane]:
        """Yield the planes of `channels` that have a time and, if storm-centred, a centre, in order of address."""
        levels = [index for index, channel in enumerate(self.channels) if channel in channels]
        times = cf.read_seconds(self._time)
        indices_by_dimension = [self._wanted_indices(name, levels) for name in self._address_dimensions]
        if not levels:
            return
        has_time_axis = self._time.ndim > 0
        times_per_chunk = self._times_per_chunk()
        level_position = self._level_position()
        centres = self._centres(len(times))
        for indices in itertools.product(*indices_by_dimension):
            time_index = indices[-1] if has_time_axis else 0
            level_index = 0 if level_position is None else indices[level_position]
            lat, lon = centres[time_index]
            has_position = lat is None or np.isfinite([lat, lon]).all()
            if times[time_index] != cf.NO_TIME and has_position:
                yield Plane(
                    time=times[time_index],
                    channel=self.channels[level_index],
                    address=(variable_number, *indices),
                    chunk_time=times[time_index - time_index % times_per_chunk],
                    lat=lat,
                    lon=lon,
                )

    def _wanted_indices(self, dimension: str, levels: list[int]) -> Iterable[int]:
        length = len(self._file.dimensions[dimension])
        # ERA5 and its early release each fill one `expver`, and leave the other missing.
        if length == 1 or dimension in (*self._time.dimensions, "expver"):
            return range(length)
        if self._pressure is not None and dimension in self._pressure.dimensions:
            return levels
        if dimension == "number" and dimension in self._file.variables:
            is_control_member = cf.read_coordinate(self._file[dimension]) == 0
            return np.flatnonzero(is_control_member).tolist()
        raise UnusableVariable(f"has the dimension {dimension!r}, which is neither time nor pressure")

    def _times_per_chunk(self) -> int:
        chunk_shape = self._variable.chunking()
        if not isinstance(chunk_shape, list) or not self._time.ndim:
            return 1
        return chunk_shape[self._dimensions.index(self._address_dimensions[-1])]

    def _level_position(self) -> int | None:
        """Which of the address's dimensions is pressure, if there are several levels."""
        if self._pressure is None or len(self.channels) == 1:
            return None
        return self._address_dimensions.index(self._pressure.dimensions[0])

    def _centres(self, time_count: int) -> list[tuple[Any, Any]]:
        """The latitude and longitude of each time's centre, which are None unless the field is storm-centred."""
        if not self.is_storm_centred:
            return [(None, None)] * time_count
        lats = np.broadcast_to(cf.read_coordinate(self._lat), time_count)
        lons = np.broadcast_to(cf.read_coordinate(self._lon), time_count)
        return list(zip(lats.tolist(), lons.tolist(), strict=True))

    def reach_and_cube_grid(self) -> tuple[list[float], tuple[int, float] | None]:
        """The `reach` and `cube` of a storm-centred file's `Inventory`."""
        rows = np.sort(cf.read_coordinate(self._rows))
        columns = np.sort(cf.read_coordinate(self._columns))
        reach = [float(-rows[0]), float(rows[-1]), float(-columns[0]), float(columns[-1])]
        size = len(rows)
        step = round(float(np.ptp(rows)) / max(size - 1, 1), 6)
        is_cube = (
            size % 2 == 1
            and len(columns) == size
            and np.allclose([rows, columns], cube_offsets(size, step), rtol=0, atol=TOLERANCE_DEGREES)
        )
        return reach, (size, step) if is_cube else None

    @cached_property
    def grid(self) -> LatLonGrid:
        return LatLonGrid(
            rows=GridAxis(cf.read_coordinate(self._rows), circular=False),
            columns=GridAxis(cf.read_coordinate(self._columns), circular=not self.is_storm_centred),
        )

    def read(self, windows: Sequence[PlaneWindow]) -> Iterator[NDArray[Any]]:
        for box, group in _group_windows(windows):
            first_time = box.address[-1]
            planes = self._read_box(box, last_time=group[-1].address[-1])
            for window in group:
                rows = slice(window.top - box.top, window.bottom - box.top)
                columns = slice(window.left - box.left, window.right - box.left)
                yield planes[window.address[-1] - first_time, rows, columns]

    def _read_box(self, box: PlaneWindow, last_time: int) -> NDArray[Any]:
        """The stored values (times, rows, columns) in `box`, from its time's index to the index `last_time`."""
        row_dimension, column_dimension = self._grid_dimensions
        selection: dict[str, int | slice] = dict(zip(self._address_dimensions, box.address[1:], strict=True))
        selection[row_dimension] = slice(box.top, box.bottom)
        selection[column_dimension] = slice(box.left, box.right)
        wanted_order = self._grid_dimensions
        if self._address_dimensions:
            time_dimension = self._address_dimensions[-1]
            selection[time_dimension] = slice(box.address[-1], last_time + 1)
            wanted_order = [time_dimension, *wanted_order]
        values = self._variable[tuple(selection[name] for name in self._dimensions)]
        stored_order = [name for name in self._dimensions if name in wanted_order]
        ordered: NDArray[Any] = np.transpose(values, [stored_order.index(name) for name in wanted_order])
        return ordered if self._address_dimensions else ordered[np.newaxis]

    def decode(self, stored: NDArray[Any]) -> Floats:
        return cf.decode_values(self._variable, stored) * self._conversion.scale + self._conversion.offset


def _group_windows(windows: Sequence[PlaneWindow]) -> Iterator[tuple[PlaneWindow, list[PlaneWindow]]]:
    """Group windows at nearby times that are quicker to read in one call. Yield the box round each group, and it.

    A box has the address of its group's first window.
    """
    if not windows:
        return
    box = windows[0]
    group = [box]
    cost_apart = _area(box) + _CALL_COST_IN_VALUES
    for window in windows[1:]:
        window_cost = _area(window) + _CALL_COST_IN_VALUES
        wider_box = _box_round(box, window)
        only_time_differs = window.address[:-1] == box.address[:-1]
        time_count = window.address[-1] - box.address[-1] + 1
        if only_time_differs and time_count * _area(wider_box) <= cost_apart + window_cost:
            box = wider_box
            group.append(window)
            cost_apart += window_cost
        else:
            yield box, group
            box = window
            group = [window]
            cost_apart = window_cost
    yield box, group


def _area(window: PlaneWindow) -> int:
    return (window.bottom - window.top) * (window.right - window.left)


def _box_round(first: PlaneWindow, second: PlaneWindow) -> PlaneWindow:
    return PlaneWindow(
        address=first.address,
        top=min(first.top, second.top),
        bottom=max(first.bottom, second.bottom),
        left=min(first.left, second.left),
        right=max(first.right, second.right),
    )
