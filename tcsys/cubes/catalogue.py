"""The inventories of a user's files. Each is taken once, and kept in the store."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tcsys.core.storage import fingerprint, read_scratch_record, work_key, write_record
from tcsys.cubes.files import FieldFile, opened, readable_parts
from tcsys.cubes.parallel import run_all
from tcsys.cubes.planes import Inventory, Plane

# A record for each of an archive's files would use up a quota of inodes.
_FILES_A_RECORD, _BYTES_A_RECORD = 64, 2**30
# Raise this when the readers would list other fields of the same files. Parts and cubes keep their names.
_LISTING = 3


class Source(NamedTuple):
    """`path` is what is read: the user's `file`, or a copy of something that it packs."""

    file: FieldFile
    path: Path
    inventory: Inventory


def catalogue(files: Sequence[FieldFile], channels: Sequence[str], store: Path) -> list[Source]:
    folder = store / "inventories" / work_key("cubes", _LISTING, sorted(channels))
    unpacked = store / "unpacked"
    known = _load(folder, unpacked)
    batches: list[list[FieldFile]] = []
    room = 0
    for file in files:
        if file.identity not in known or (file.named and not known[file.identity]):
            if room <= 0 or len(batches[-1]) == _FILES_A_RECORD:
                batches.append([])
                room = _BYTES_A_RECORD
            batches[-1].append(file)
            room -= file.path.stat().st_size
    if batches:
        run_all("listing fields", [partial(_take, batch, channels, folder, unpacked) for batch in batches])
        known = _load(folder, unpacked)
    return [
        Source(file, unpacked / part["copy"] if part["copy"] else file.path, _inventory(part["inventory"]))
        for file in files
        for part in known[file.identity]
    ]


def _take(files: list[FieldFile], channels: Sequence[str], folder: Path, unpacked: Path) -> None:
    taken: dict[str, list[dict[str, Any]]] = {file.identity: [] for file in files}
    for file in files:
        for path in readable_parts(file, unpacked):
            with opened(path) as reader:
                copy = path != file.path and path.relative_to(unpacked)
                inventory = reader.inventory(channels)
                # As one line of text the planes are far smaller, and quicker to write.
                stored = vars(inventory) | {"planes": json.dumps(inventory.planes, separators=(",", ":"))}
                taken[file.identity].append({"copy": copy, "inventory": stored})
    write_record(folder / f"{fingerprint(*taken)}.json", {"files": taken})


def _load(folder: Path, unpacked: Path) -> dict[str, list[dict[str, Any]]]:
    return {
        identity: parts
        for path in folder.glob("[!.]*.json")
        for identity, parts in (read_scratch_record(path) or {}).get("files", {}).items()
        if all((unpacked / part["copy"]).exists() for part in parts if part["copy"])
    }


def _inventory(stored: dict[str, Any]) -> Inventory:
    planes = [
        Plane(time, channel, tuple(at), *rest) for time, channel, at, *rest in json.loads(stored["planes"])
    ]
    return replace(Inventory(**stored), planes=planes, cube=stored["cube"] and tuple(stored["cube"]))
