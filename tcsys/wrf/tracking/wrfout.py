"""Read from WRF output only what the tracker needs: the lowest levels, in a window round the storm."""

import mmap
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

import netCDF4
import numpy as np

from tcsys.core import files
from tcsys.core.errors import UserError
from tcsys.core.sphere import Floats
from tcsys.wrf.tracking.pressure import REFERENCE_DEPTH_PA, sea_level_hpa

NEEDED = ("Times", "XLAT", "XLONG", "HGT", "P", "PB", "PH", "PHB", "T", "QVAPOR")
UNREADABLE = (OSError, ValueError, RuntimeError)
_BASE_THETA_K = 300
_TIME_FORM = "%Y-%m-%d_%H:%M:%S"

Window = tuple[slice, slice]


@dataclass(frozen=True)
class Surface:
    """Fields (y, x) in a window. The wind is at 10 m along the grid's axes, if the output has it."""

    slp_hpa: Floats
    terrain_m: Floats
    wind_m_s: tuple[Floats, Floats] | None


class Frame:
    """One output time of an open file."""

    def __init__(self, file: netCDF4.Dataset, index: int, time: datetime, nested: bool) -> None:
        self._file, self._index, self.time, self.nested = file, index, time, nested
        self.dx_km = float(file.DX) / 1000

    @cached_property
    def lat(self) -> Floats:
        return self._read("XLAT", ...)

    @cached_property
    def lon(self) -> Floats:
        return self._read("XLONG", ...)

    def sample(self) -> Floats:
        """A row of pressures, which tells one run from another."""
        return self._read("P", 0, self.lat.shape[0] // 2)

    def _read(self, name: str, *where: object) -> Floats:
        variable = self._file[name]
        # NCO and xarray may store a fixed grid once, for all times.
        return np.asarray(variable[(self._index, *where) if variable.ndim > 2 else where])

    def surface(self, window: Window) -> Surface:
        levels = self._file["P"].shape[1]
        # The lowest half nearly always reaches far enough up.
        for count in (levels // 2 + 1, levels):
            low, edges = (slice(count), *window), (slice(count + 1), *window)
            pressure = self._read("P", *low) + self._read("PB", *low)
            if (pressure[-1] < pressure[0] - REFERENCE_DEPTH_PA).all():
                break
        else:
            raise UserError(f"{self._file.filepath()}: the pressure at {self.time} is not valid")
        slp = sea_level_hpa(
            pressure,
            self._read("T", *low) + _BASE_THETA_K,
            self._read("QVAPOR", *low),
            self._read("PH", *edges) + self._read("PHB", *edges),
        )
        windy = {"U10", "V10"} <= self._file.variables.keys()
        wind = (self._read("U10", *window), self._read("V10", *window)) if windy else None
        return Surface(slp, self._read("HGT", *window), wind)


def is_netcdf(path: Path) -> bool:
    with path.open("rb") as file:
        return files.is_netcdf(file.read(4))


def open_netcdf(path: Path, memory: mmap.mmap | None = None) -> netCDF4.Dataset:
    file = netCDF4.Dataset(path, memory=memory)
    file.set_auto_maskandscale(False)
    file.set_auto_chartostring(False)
    return file


@contextmanager
def open_whole(path: Path) -> Iterator[netCDF4.Dataset]:
    """Raises one of UNREADABLE unless the file has all its bytes.

    The library reads a classic file's lost end as zeros from disk, but refuses to from memory.
    """
    with path.open("rb") as raw:
        memory = mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ)
    with open_netcdf(path, memory) as file:
        # netCDF-4 checks its own length. A classic file ends with its last variable that has times, if any has.
        variables = list(file.variables.values())
        if variables and file.data_model.startswith("NETCDF3"):
            unlimited = {name for name, dimension in file.dimensions.items() if dimension.isunlimited()}
            last = next(
                (each for each in reversed(variables) if unlimited & {*each.dimensions}), variables[-1]
            )
            try:
                if last.size:
                    last[(-1,) * last.ndim]
            except RuntimeError:
                raise ValueError("it is cut short") from None
        yield file


def is_whole(path: Path) -> bool:
    try:
        with open_whole(path):
            return True
    except UNREADABLE:
        return False


def read_times(file: netCDF4.Dataset) -> list[datetime]:
    return [datetime.strptime(row.tobytes().decode(), _TIME_FORM) for row in file["Times"][:]]


@dataclass(frozen=True)
class Output:
    """What one file says of itself. `start` is the run's, and `resumed` is that of the restart that wrote it."""

    path: Path
    grid: int
    dx_km: float
    start: datetime | None
    resumed: datetime | None
    times: tuple[datetime, ...]
    synthetic: bool


def scan(path: Path) -> Output:
    try:
        with open_whole(path) as file:
            if missing := [name for name in NEEDED if name not in file.variables]:
                raise UserError(f"{path}: the tracker needs WRF output with {', '.join(missing)}")
            start, resumed = (
                datetime.strptime(file.getncattr(name), _TIME_FORM) if name in file.ncattrs() else None
                for name in ("SIMULATION_START_DATE", "START_DATE")
            )
            times = tuple(read_times(file))
            if times and not start and "XTIME" in file.variables:
                # An auxiliary stream, such as our own campaigns write, has only the minutes since the start.
                since = times[0] - datetime.min - timedelta(minutes=float(file["XTIME"][0]))
                start = datetime.min + timedelta(minutes=round(since / timedelta(minutes=1)))
            told = f"{getattr(file, 'TITLE', '')} {getattr(file, 'comment', '')}"
            grid, synthetic = int(getattr(file, "GRID_ID", 1)), "synthetic" in told.lower()
            return Output(path, grid, float(file.DX) / 1000, start, resumed, times, synthetic)
    except (*UNREADABLE, AttributeError, OverflowError) as error:
        raise UserError(f"{path}: cannot be read as WRF output ({error})") from None


def frames(paths: Iterable[Path]) -> Iterator[Frame]:
    """The frames of one run's files."""
    return frames_of([scan(path) for path in paths])


def latest_copies(outputs: Sequence[Output]) -> dict[tuple[datetime, float, int], tuple[Output, int]]:
    """The file and index that hold each time, grid spacing and grid. Where restarts overlap, the later wins."""
    return {
        (time, output.dx_km, output.grid): (output, index)
        for output in sorted(outputs, key=lambda output: (output.resumed or datetime.min, output.path))
        for index, time in enumerate(output.times)
    }


def frames_of(outputs: Sequence[Output], times: Container[datetime] | None = None) -> Iterator[Frame]:
    """All frames or those at `times`: in time order, finest grid first."""
    found = {key: place for key, place in latest_copies(outputs).items() if times is None or key[0] in times}
    if not found:
        raise UserError("the WRF output holds no time")
    outermost = max(output.dx_km for output in outputs)
    # Each grid keeps its current file open.
    opened: dict[int, tuple[Output, netCDF4.Dataset]] = {}
    try:
        for (time, dx_km, grid), (output, index) in sorted(found.items()):
            if grid in opened and opened[grid][0] is not output:
                opened.pop(grid)[1].close()
            if grid not in opened:
                opened[grid] = output, open_netcdf(output.path)
            yield Frame(opened[grid][1], index, time, nested=dx_km < outermost)
    finally:
        for _, file in opened.values():
            file.close()
