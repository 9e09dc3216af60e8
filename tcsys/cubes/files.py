"""Find a user's files of analyses, tell GRIB from netCDF by their first bytes, and open the reader for each."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from tcsys.core.errors import NoCubes, UserError
from tcsys.core.files import UNPACKING_ERRORS, Paths, find_files, is_netcdf, read_signature, unpack_to_folder
from tcsys.core.grib import is_grib
from tcsys.core.storage import fingerprint
from tcsys.cubes.cf import import_decoder
from tcsys.cubes.grib import GribReader
from tcsys.cubes.netcdf import NetcdfReader
from tcsys.cubes.planes import AnalysisReader

# What unpacking, or either reader, raises for a damaged file.
_DAMAGE_ERRORS = (*UNPACKING_ERRORS, ValueError, IndexError)


class FieldFile(NamedTuple):
    """A file among the user's paths, which may be packed, or hold no fields at all.

    identity: a key that changes when the file does.
    is_named: the user gave this very file, and not a folder or glob, so it must hold fields.
    """

    path: Path
    identity: str
    is_named: bool


def file_identity(path: Path) -> str:
    """A key of 20 hexadecimal digits from a file's real path, size and time of change. It names stored work."""
    status = path.stat()
    facts = (path.resolve(), status.st_size, status.st_mtime_ns)
    # A fingerprint has 10 digits, so two of an archive's tens of thousands of files might share one. The facts
    # as one value and as three values give two independent fingerprints, and so a key twice as long.
    first_half = fingerprint(facts)
    second_half = fingerprint(*facts)
    return first_half + second_half


def find_field_files(paths: Paths, is_wanted: Callable[[Path], bool]) -> list[FieldFile]:
    """The wanted files that `paths` name, each once, in the order of `paths` and then of their names."""
    if isinstance(paths, str | Path):
        paths = [paths]
    by_identity: dict[str, FieldFile] = {}
    for path in paths:
        try:
            files = find_files(path)
        except UserError as error:
            raise NoCubes(str(error)) from None
        for file in filter(is_wanted, files):
            field_file = FieldFile(
                path=file.absolute(), identity=file_identity(file), is_named=file == Path(path).expanduser()
            )
            by_identity.setdefault(field_file.identity, field_file)
    return list(by_identity.values())


def unpack_fields(file: FieldFile, folder: Path) -> list[Path]:
    """The file itself if it is GRIB or netCDF, or else copies under `folder` of any such files packed in it."""
    with reporting_damage(file.path):
        paths = unpack_to_folder(file.path, folder / file.identity, is_grib_or_netcdf)
    if file.is_named and not paths:
        raise UserError(f"{file.path}: neither GRIB nor netCDF")
    return paths


@contextmanager
def open_reader(path: Path) -> Iterator[AnalysisReader]:
    """Open a GRIB or netCDF file. Damage that is met within the block raises a UserError that names the file."""
    with reporting_damage(path):
        signature = read_signature(path)
        if not is_grib_or_netcdf(signature):
            raise ValueError("it changed while it was being read")
        reader: AnalysisReader = NetcdfReader(path) if is_netcdf(signature) else GribReader(path)
        with closing(reader):
            yield reader


def import_before_forking(first_file: Path) -> None:
    """Import netCDF's decoder, unless the files are GRIB. Each worker would else take longer on that than on a part."""
    if not is_grib(read_signature(first_file)):
        import_decoder()


def is_grib_or_netcdf(signature: bytes) -> bool:
    return is_netcdf(signature) or is_grib(signature)


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turn what a damaged file raises within the block into a UserError that names the file."""
    try:
        yield
    except _DAMAGE_ERRORS as error:
        # The system's errors, such as a full disk, are no fault of the file's contents. netCDF's are negative.
        if isinstance(error, OSError) and (error.errno or 0) > 0:
            raise
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"{path}: cannot be read ({reason}); download it again or remove it") from None
