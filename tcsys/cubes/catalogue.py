"""The inventories of a user's files of analyses. Each is taken once, and kept in the store."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

from tcsys.core.storage import fingerprint, read_scratch_record, work_key, write_record
from tcsys.cubes.files import FieldFile, import_before_forking, open_reader, unpack_fields
from tcsys.cubes.parallel import run_all
from tcsys.cubes.planes import Inventory, Plane

# Files are listed in batches, since a record for each of an archive's files would use up a quota of inodes.
_MAX_BATCH_FILES = 64
_MAX_BATCH_BYTES = 2**30
# Raise this when the readers would list other fields of the same files. Parts and cubes keep their names.
_INVENTORY_VERSION = 3


class CataloguedFile(NamedTuple):
    """A GRIB or netCDF file at `path`, which is the user's `original` or a copy of something packed in it.

    identity: the original's, as in `FieldFile`.
    """

    path: Path
    original: Path
    identity: str
    inventory: Inventory


class _StoredInventory(TypedDict):
    """An `Inventory`. As one line of JSON within the JSON, the planes are far smaller, and quicker to write."""

    planes: str
    offered: list[str]
    reach: list[float] | None
    cube: tuple[int, float] | None
    basis: str
    passed_over: list[str]


class _StoredFile(TypedDict):
    """A GRIB or netCDF file. `copy` is its path under the folder of unpacked files, or False if it is not packed."""

    copy: str | Literal[False]
    inventory: _StoredInventory


def catalogue_files(files: Sequence[FieldFile], channels: Sequence[str], store: Path) -> list[CataloguedFile]:
    """The GRIB and netCDF files that `files` are or hold, in order, each with its planes of `channels` listed."""
    records = store / "inventories" / work_key("cubes", _INVENTORY_VERSION, sorted(channels))
    unpacked = store / "unpacked"
    stored = _load_records(records, unpacked)
    unlisted = [file for file in files if _needs_listing(file, stored)]
    if unlisted:
        import_before_forking(unlisted[0].path)
        jobs = [partial(_list_batch, batch, channels, records, unpacked) for batch in _batches(unlisted)]
        run_all("listing fields", jobs)
        stored = _load_records(records, unpacked)
    return [
        CataloguedFile(
            path=unpacked / entry["copy"] if entry["copy"] else file.path,
            original=file.path,
            identity=file.identity,
            inventory=_decode_inventory(entry["inventory"]),
        )
        for file in files
        for entry in stored[file.identity]
    ]


def _needs_listing(file: FieldFile, stored: dict[str, list[_StoredFile]]) -> bool:
    if file.identity not in stored:
        return True
    # A file of another kind was passed over in its folder. Now that the user names it, listing it refuses it.
    return file.is_named and not stored[file.identity]


def _batches(files: Sequence[FieldFile]) -> Iterator[list[FieldFile]]:
    batch: list[FieldFile] = []
    batch_bytes = 0
    for file in files:
        batch.append(file)
        batch_bytes += file.path.stat().st_size
        if len(batch) == _MAX_BATCH_FILES or batch_bytes >= _MAX_BATCH_BYTES:
            yield batch
            batch = []
            batch_bytes = 0
    if batch:
        yield batch


def _list_batch(files: list[FieldFile], channels: Sequence[str], records: Path, unpacked: Path) -> None:
    """Take the inventories of `files`, and write them as one record in the folder `records`."""
    by_identity: dict[str, list[_StoredFile]] = {file.identity: [] for file in files}
    for file in files:
        for path in unpack_fields(file, unpacked):
            with open_reader(path) as reader:
                inventory = reader.take_inventory(channels)
            entry = _StoredFile(
                copy=False if path == file.path else str(path.relative_to(unpacked)),
                inventory=_encode_inventory(inventory),
            )
            by_identity[file.identity].append(entry)
    write_record(records / f"{fingerprint(*by_identity)}.json", {"files": by_identity})


def _load_records(records: Path, unpacked: Path) -> dict[str, list[_StoredFile]]:
    """What each of the user's files holds, by its identity. A file whose copies were removed is left out."""
    stored = {}
    for path in records.glob("[!.]*.json"):
        record = read_scratch_record(path) or {}
        for identity, entries in record.get("files", {}).items():
            copies = [unpacked / entry["copy"] for entry in entries if entry["copy"]]
            if all(copy.exists() for copy in copies):
                stored[identity] = entries
    return stored


def _encode_inventory(inventory: Inventory) -> _StoredInventory:
    return _StoredInventory(
        planes=json.dumps(inventory.planes, separators=(",", ":")),
        offered=inventory.offered,
        reach=inventory.reach,
        cube=inventory.cube,
        basis=inventory.basis,
        passed_over=inventory.passed_over,
    )


def _decode_inventory(stored: _StoredInventory) -> Inventory:
    # JSON gives tuples back as lists.
    planes = [
        Plane(time, channel, tuple(address), chunk_time, lat, lon)
        for time, channel, address, chunk_time, lat, lon in json.loads(stored["planes"])
    ]
    cube = stored["cube"]
    return Inventory(
        planes=planes,
        offered=stored["offered"],
        reach=stored["reach"],
        cube=(cube[0], cube[1]) if cube else None,
        basis=stored["basis"],
        passed_over=stored["passed_over"],
    )
