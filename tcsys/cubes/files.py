"""Find the files of fields among a user's paths, tell their format from their first bytes, and open them."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from tcsys.core.errors import NoCubes, UserError
from tcsys.core.files import DECOMPRESSORS, find_files, is_netcdf
from tcsys.core.storage import fingerprint, replacing
from tcsys.cubes.grib import GribReader
from tcsys.cubes.netcdf import NetcdfReader
from tcsys.cubes.planes import Reader

Paths = str | Path | Iterable[str | Path]
MAX_UNPACKED_BYTES = 2**35
_HEAD_BYTES, _BLOCK_BYTES = 256, 2**22
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    IndexError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)


class FieldFile(NamedTuple):
    """`identity` changes when the file does. A file that was `named` itself must hold fields."""

    path: Path
    identity: str
    named: bool


def identity(path: Path) -> str:
    status = path.stat()
    facts = (path.resolve(), status.st_size, status.st_mtime_ns)
    # Tens of thousands of files need more digits than one fingerprint has.
    return fingerprint(facts) + fingerprint(*facts)


def field_files(paths: Paths, wanted: Callable[[Path], bool]) -> list[FieldFile]:
    """In the order of `paths` and then of names, each once."""
    found: dict[str, FieldFile] = {}
    for path in [paths] if isinstance(paths, str | Path) else paths:
        try:
            files = find_files(path)
        except UserError as absent:
            raise NoCubes(str(absent)) from None
        for file in filter(wanted, files):
            entry = FieldFile(file.absolute(), identity(file), file == Path(path).expanduser())
            found.setdefault(entry.identity, entry)
    return list(found.values())


def readable_parts(file: FieldFile, folder: Path) -> list[Path]:
    """The file itself, or copies under `folder` of what it packs, or nothing if it is of another kind."""
    with _reading(file.path):
        head = _head(file.path)
        if head.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(file.path) as archive:
                members = sorted(name for name in archive.namelist() if not name.endswith("/"))
                parts = [
                    _unpacked(file, archive.open(name), folder / file.identity / str(n) / Path(name).name)
                    for n, name in enumerate(members)
                ]
        elif opener := next((how for magic, how in DECOMPRESSORS.items() if head.startswith(magic)), None):
            parts = [_unpacked(file, opener(file.path), folder / file.identity / file.path.stem)]
        else:
            parts = [file.path if _format(head) else None]
    if file.named and not any(parts):
        raise UserError(f"{file.path}: neither GRIB nor netCDF")
    return [part for part in parts if part]


@contextmanager
def opened(path: Path) -> Iterator[Reader]:
    with _reading(path):
        if not (reader := _format(_head(path))):
            raise ValueError("it changed while it was being read")
        with closing(reader(path)) as file:
            yield file


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        if isinstance(error, OSError) and (error.errno or 0) > 0:
            # The system's own errors, such as a full disk, are no fault of the file's contents.
            raise
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"{path}: cannot be read ({reason}); download it again or remove it") from None


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _format(head: bytes) -> Callable[[Path], Reader] | None:
    if is_netcdf(head):
        return NetcdfReader
    # A bulletin's heading may come first. The edition tells a message from a text that mentions GRIB.
    start = head.find(b"GRIB")
    return GribReader if start >= 0 and head[start + 7 : start + 8] in (b"\x01", b"\x02") else None


def _unpacked(file: FieldFile, packed: IO[bytes], target: Path) -> Path | None:
    with packed:
        if not _format(block := packed.read(_HEAD_BYTES)):
            return None
        if not target.exists():
            with replacing(target) as aside, aside.open("wb") as copy:
                while copy.write(block):
                    if copy.tell() > MAX_UNPACKED_BYTES:
                        raise UserError(
                            f"{file.path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB; "
                            "unpack it yourself"
                        )
                    block = packed.read(_BLOCK_BYTES)
    return target
