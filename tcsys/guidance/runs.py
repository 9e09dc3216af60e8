"""Find the runs under a user's paths, whether they are WRF's or on a latitude-longitude grid."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tcsys.core.errors import UserError
from tcsys.core.files import Paths, find_files, is_netcdf, read_signature, unpack_to_folder
from tcsys.cubes.files import FieldFile, find_field_files, is_grib_or_netcdf, reporting_damage
from tcsys.guidance.grid_frames import open_surface_reader
from tcsys.guidance.grid_runs import GridRun, sort_into_runs
from tcsys.guidance.planes import SurfacePlane
from tcsys.wrf.tracking.runs import WrfoutRun, find_runs, looks_like_wrfout
from tcsys.wrf.tracking.wrfout import open_netcdf

# Archives keep one of these beside each GRIB file, and a shell's pattern names it too.
_INDEX_SUFFIXES = (".idx", ".index")


@contextmanager
def open_runs(
    paths: Paths, init_from_name: bool = False, on_damage: Callable[[UserError], None] | None = None
) -> Iterator[list[WrfoutRun | GridRun]]:
    """The runs, of which there is at least one. Compressed files stay unpacked until the block ends.

    A folder that holds WRF's output gives only that, since its GRIB files are what drove WRF. A damaged file's
    error goes to `on_damage`, or else is raised.
    """
    paths = [paths] if isinstance(paths, str | Path) else list(paths)
    wrf_paths = [path for path in paths if _holds_wrf_output(path)]
    grid_paths = [path for path in paths if path not in wrf_paths]
    runs: list[WrfoutRun | GridRun] = []
    if wrf_paths or not paths:
        runs += find_runs(wrf_paths, on_damage)
    with tempfile.TemporaryDirectory(prefix="tcsys-") as unpacked:
        planes: list[SurfacePlane] = []
        for path in grid_paths:
            own_planes = _list_planes_under(path, Path(unpacked), init_from_name, on_damage)
            # One of many files may well hold other fields, but a folder that holds none is a mistake.
            if not own_planes and not Path(path).is_file():
                raise _nothing_to_track(path)
            planes += own_planes
        runs += sort_into_runs(planes)
        if not runs:
            raise _nothing_to_track(paths[0])
        yield runs


def _nothing_to_track(path: str | Path) -> UserError:
    return UserError(
        f"{path}: no WRF output there, which is netCDF with wrfout in its name, and no sea-level pressure on a "
        "latitude-longitude grid, in GRIB or netCDF"
    )


def _holds_wrf_output(path: str | Path) -> bool:
    files = find_files(path)
    if any(map(looks_like_wrfout, files)):
        return True
    # A file that is named by itself may be called anything. If it is damaged, its reader will say so.
    with suppress(OSError):
        if files == [Path(path)] and is_netcdf(read_signature(files[0])):
            with open_netcdf(files[0]) as file:
                return "Times" in file.variables or "XLAT" in file.variables
    return False


def _list_planes_under(
    path: str | Path, unpacked: Path, init_from_name: bool, on_damage: Callable[[UserError], None] | None
) -> list[SurfacePlane]:
    planes = []
    for file in find_field_files(path, is_wanted=lambda file: file.suffix not in _INDEX_SUFFIXES):
        try:
            planes += _list_planes(file, unpacked, init_from_name)
        except UserError as error:
            if not on_damage:
                raise
            on_damage(error)
    return planes


def _list_planes(file: FieldFile, unpacked: Path, init_from_name: bool) -> list[SurfacePlane]:
    # The copies keep their folders' names, which may be those of the model and the cycle.
    folder = unpacked.joinpath(*file.path.resolve().parent.parts[1:])
    if file.path.suffix.lower() == ".zip":
        folder /= file.path.stem
    with reporting_damage(file.path):
        paths = unpack_to_folder(file.path, folder, is_grib_or_netcdf)
    if file.is_named and not paths:
        raise UserError(f"{file.path}: cannot be read as WRF output, GRIB or netCDF")
    planes = []
    for path in paths:
        with reporting_damage(path), closing(open_surface_reader(path)) as reader:
            planes += reader.list_planes(init_from_name)
    return planes
