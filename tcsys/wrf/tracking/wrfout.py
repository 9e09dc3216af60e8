"""Read from WRF output only what the tracker needs: the lowest levels, in a window round the storm.

A frame, as WRF uses the word, is one output time of one grid.
"""

import mmap
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import netCDF4
import numpy as np

from tcsys.core.errors import UserError
from tcsys.core.sphere import Floats
from tcsys.wrf.filenames import parse_time
from tcsys.wrf.tracking.pressure import REFERENCE_DEPTH_PA, sea_level_hpa

_NEEDED_VARIABLES = ("Times", "XLAT", "XLONG", "HGT", "P", "PB", "PH", "PHB", "T", "QVAPOR")
_READ_ERRORS = (OSError, ValueError, RuntimeError)
# WRF's T is the potential temperature less this.
_BASE_THETA_K = 300

# Some rows and columns of a grid.
GridWindow = tuple[slice, slice]


@dataclass(frozen=True)
class SurfaceFields:
    """Fields (y, x) in a window. The wind is u and v at 10 m along the grid's axes, if the output has them."""

    slp_hpa: Floats
    terrain_m: Floats
    wind_m_s: tuple[Floats, Floats] | None


@dataclass(frozen=True)
class WrfoutFile:
    """What one output file's attributes and times say.

    grid: its GRID_ID, which is 1 for the outermost domain.
    start: the start of the simulation, if the file tells it.
    resumed: the start of the job that wrote the file, which is later after a restart.
    synthetic: whether the file says that it is synthetic, as the stand-in's output does.
    """

    path: Path
    grid: int
    dx_km: float
    start: datetime | None
    resumed: datetime | None
    times: tuple[datetime, ...]
    synthetic: bool


class FrameKey(NamedTuple):
    """Identifies a frame of a run. Keys sort by time, and then with the finest grid first."""

    time: datetime
    dx_km: float
    grid: int


class WrfoutFrame:
    """One output time of an open file. `nested` is whether the run has a coarser grid too."""

    def __init__(self, dataset: netCDF4.Dataset, index: int, time: datetime, nested: bool) -> None:
        self._dataset = dataset
        self._index = index
        self.time = time
        self.nested = nested
        self.grid = int(getattr(dataset, "GRID_ID", 1))
        self.dx_km = float(dataset.DX) / 1000
        self.dy_km = self.dx_km

    def around(self, lat: float, lon: float, reach_km: float) -> Self:
        """The whole grid, which has no seam, and cells of one size."""
        return self

    @cached_property
    def lat(self) -> Floats:
        return self._read("XLAT", ...)

    @cached_property
    def lon(self) -> Floats:
        return self._read("XLONG", ...)

    def read_pressure_row(self) -> Floats:
        """The middle row of the lowest level's perturbation pressure, which is enough to tell two runs apart."""
        return self._read("P", 0, self.lat.shape[0] // 2)

    def read_surface(self, window: GridWindow) -> SurfaceFields:
        pressure = self._read_low_level_pressure(window)
        levels = (slice(len(pressure)), *window)
        level_edges = (slice(len(pressure) + 1), *window)
        slp_hpa = sea_level_hpa(
            pressure=pressure,
            theta=self._read("T", *levels) + _BASE_THETA_K,
            vapour=self._read("QVAPOR", *levels),
            geopotential=self._read("PH", *level_edges) + self._read("PHB", *level_edges),
        )
        wind_m_s = None
        if "U10" in self._dataset.variables and "V10" in self._dataset.variables:
            wind_m_s = (self._read("U10", *window), self._read("V10", *window))
        return SurfaceFields(slp_hpa=slp_hpa, terrain_m=self._read("HGT", *window), wind_m_s=wind_m_s)

    def _read_low_level_pressure(self, window: GridWindow) -> Floats:
        """The pressure (level, y, x) in pascals, on enough levels for the reduction to sea level."""
        all_levels = self._dataset["P"].shape[1]
        # The lowest half nearly always reaches far enough up.
        for count in (all_levels // 2 + 1, all_levels):
            levels = (slice(count), *window)
            pressure = self._read("P", *levels) + self._read("PB", *levels)
            if (pressure[-1] < pressure[0] - REFERENCE_DEPTH_PA).all():
                return pressure
        raise UserError(f"{self._dataset.filepath()}: the pressure at {self.time} is not valid")

    def _read(self, name: str, *indices: object) -> Floats:
        variable = self._dataset[name]
        # NCO and xarray may store a fixed grid once, with no dimension for time.
        if variable.ndim <= 2:
            return np.asarray(variable[indices])
        return np.asarray(variable[(self._index, *indices)])


def open_netcdf(path: Path, memory: mmap.mmap | None = None) -> netCDF4.Dataset:
    """Open a file to read its values as they are stored, with no masking, scaling or decoding of text."""
    dataset = netCDF4.Dataset(path, memory=memory)
    dataset.set_auto_maskandscale(False)
    dataset.set_auto_chartostring(False)
    return dataset


def is_whole(path: Path) -> bool:
    """Whether a netCDF file exists and has all its bytes."""
    try:
        with _open_whole(path):
            return True
    except _READ_ERRORS:
        return False


def read_times(dataset: netCDF4.Dataset) -> list[datetime]:
    return [parse_time(characters.tobytes().decode()) for characters in dataset["Times"][:]]


def scan_wrfout(path: Path) -> WrfoutFile:
    """Read a file's attributes and times. Raises UserError unless it is whole and has what the tracker needs."""
    try:
        with _open_whole(path) as dataset:
            if missing := [name for name in _NEEDED_VARIABLES if name not in dataset.variables]:
                raise UserError(f"{path}: the tracker needs WRF output with {', '.join(missing)}")
            start = _read_time_attribute(dataset, "SIMULATION_START_DATE")
            resumed = _read_time_attribute(dataset, "START_DATE")
            times = tuple(read_times(dataset))
            if times and not start and "XTIME" in dataset.variables:
                # An auxiliary stream, such as a campaign writes, has only the minutes since the start.
                start = _round_to_minute(times[0] - timedelta(minutes=float(dataset["XTIME"][0])))
            descriptions = [str(getattr(dataset, name, "")) for name in ("TITLE", "comment")]
            return WrfoutFile(
                path=path,
                grid=int(getattr(dataset, "GRID_ID", 1)),
                dx_km=float(dataset.DX) / 1000,
                start=start,
                resumed=resumed,
                times=times,
                synthetic=any("synthetic" in text.lower() for text in descriptions),
            )
    except (*_READ_ERRORS, AttributeError, OverflowError) as error:
        raise UserError(f"{path}: cannot be read as WRF output ({error})") from None


def index_frames(files: Sequence[WrfoutFile]) -> dict[FrameKey, tuple[WrfoutFile, int]]:
    """Find the file, and the index along its times, of each frame. Where restarts overlap, the later one wins."""
    places = {}
    for file in sorted(files, key=lambda file: (file.resumed or datetime.min, file.path)):
        for index, time in enumerate(file.times):
            places[FrameKey(time=time, dx_km=file.dx_km, grid=file.grid)] = (file, index)
    return places


def read_frames(paths: Iterable[Path]) -> Iterator[WrfoutFrame]:
    """Yield all the frames of one run's files, as `open_frames` does."""
    return open_frames([scan_wrfout(path) for path in paths])


def open_frames(
    files: Sequence[WrfoutFile], times: Container[datetime] | None = None
) -> Iterator[WrfoutFrame]:
    """Yield one run's frames, or only those at `times`: in time order, and at each time the finest grid first.

    A frame can be read only until the next is asked for, since its file may then be closed.
    """
    places = index_frames(files)
    keys = sorted(key for key in places if times is None or key.time in times)
    if not keys:
        raise UserError("the WRF output holds no time")
    outermost_dx_km = max(file.dx_km for file in files)
    # Each grid keeps its current file open.
    current_files: dict[int, WrfoutFile] = {}
    datasets: dict[int, netCDF4.Dataset] = {}
    try:
        for key in keys:
            file, index = places[key]
            if current_files.get(key.grid) is not file:
                if key.grid in datasets:
                    datasets.pop(key.grid).close()
                datasets[key.grid] = open_netcdf(file.path)
                current_files[key.grid] = file
            yield WrfoutFrame(datasets[key.grid], index, key.time, nested=key.dx_km < outermost_dx_km)
    finally:
        for dataset in datasets.values():
            dataset.close()


@contextmanager
def _open_whole(path: Path) -> Iterator[netCDF4.Dataset]:
    """Open a netCDF file, and raise one of _READ_ERRORS unless it has all its bytes."""
    # From disk, the library reads a classic file's lost end as zeros. From memory, it refuses to.
    with path.open("rb") as file:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with open_netcdf(path, memory) as dataset:
        # netCDF-4 checks its length on opening.
        if dataset.variables and dataset.data_model.startswith("NETCDF3"):
            _check_last_value(dataset)
        yield dataset


def _check_last_value(dataset: netCDF4.Dataset) -> None:
    """Read the end of a classic file: its last variable with an unlimited dimension, or else its last variable."""
    variables = list(dataset.variables.values())
    unlimited = {name for name, dimension in dataset.dimensions.items() if dimension.isunlimited()}
    record_variables = (variable for variable in reversed(variables) if unlimited & set(variable.dimensions))
    last_variable = next(record_variables, variables[-1])
    try:
        if last_variable.size:
            last_variable[(-1,) * last_variable.ndim]
    except RuntimeError:
        raise ValueError("it is cut short") from None


def _read_time_attribute(dataset: netCDF4.Dataset, name: str) -> datetime | None:
    return parse_time(dataset.getncattr(name)) if name in dataset.ncattrs() else None


def _round_to_minute(time: datetime) -> datetime:
    minutes = round((time - datetime.min) / timedelta(minutes=1))
    return datetime.min + timedelta(minutes=minutes)
