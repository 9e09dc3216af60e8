"""Find each analysis time in a folder of GRIB files, and check that it is whole, without decoding it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tcsys.errors import CaseFailure

_FNL_NAME = re.compile(r"fnl_(\d{8}_\d\d)_00(\.grib[12]|_c)?")
_HEAD_BYTES = 40
# Five fields on the 21 levels that the oldest FNL has them all on.
_FEWEST_MESSAGES = 105


class Piece(NamedTuple):
    """The bytes `start` to `end` of a file."""

    path: Path
    start: int
    end: int


class Archive:
    """FNL has a file a time, found by name. ERA5 files hold many times, and are found by content."""

    def __init__(self, folder: Path, by_name: bool) -> None:
        self._folder = folder
        self._files: dict[datetime, list[Path]] = defaultdict(list)
        self._messages: dict[datetime, list[Piece]] = defaultdict(list)
        self._damage: list[str] = []
        for path in sorted(_files_under(folder)):
            if by_name and (named := _FNL_NAME.fullmatch(path.name)):
                self._files[datetime.strptime(named[1], "%Y%m%d_%H")].append(path)
            elif not by_name and path.suffix.lower() in (".grib", ".grb", ".grib1", ".grib2", ".grb2"):
                try:
                    for time, piece in _messages(path):
                        self._messages[time].append(piece)
                except CaseFailure as failure:
                    self._damage.append(failure.detail)

    def pieces(self, time: datetime) -> list[Piece]:
        """The bytes that hold `time`. Raises CaseFailure if they are missing or not whole."""
        # GRIB2 sorts last, and is the better copy where both exist.
        if files := self._files.get(time):
            found = [
                piece for held, piece in _messages(max(files, key=lambda path: path.name)) if held == time
            ]
            where = str(files[-1])
        elif found := self._messages.get(time, []):
            where = str(found[0].path)
        else:
            damage = f" ({self._damage[0]})" if self._damage else ""
            raise CaseFailure(
                "analysis-missing", f"no analysis of {time:%Y-%m-%d %H}Z in {self._folder}{damage}"
            )
        # One GRIB2 message may hold both wind components.
        if len(found) < _FEWEST_MESSAGES * 4 // 5:
            raise CaseFailure(
                "analysis-incomplete", f"{where} has only {len(found)} fields for {time:%Y-%m-%d %H}Z"
            )
        return list(_joined(found))


def extract(pieces: Iterable[Piece], target: Path) -> None:
    with target.open("wb") as copy:
        for piece in pieces:
            with piece.path.open("rb") as file:
                file.seek(piece.start)
                copy.write(file.read(piece.end - piece.start))


def _files_under(folder: Path) -> Iterator[Path]:
    # Archives are often put together from links to a centre's copy of each year.
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _files_under(entry) if not folder.resolve().is_relative_to(entry.resolve()) else ()
        elif entry.exists():
            yield entry


def _joined(pieces: list[Piece]) -> Iterator[Piece]:
    run = pieces[0]
    for piece in pieces[1:]:
        if (piece.path, piece.start) == (run.path, run.end):
            run = run._replace(end=piece.end)
        else:
            yield run
            run = piece
    yield run


def _messages(path: Path) -> Iterator[tuple[datetime, Piece]]:
    size, end = path.stat().st_size, 0
    with path.open("rb", buffering=0) as file:
        while (start := _next_message(file, end)) is not None:
            file.seek(start)
            head = file.read(_HEAD_BYTES)
            old = head[7:8] == b"\x01"
            end = start + int.from_bytes(head[4:7] if old else head[8:16])
            file.seek(max(min(end, size) - 4, 0))
            if not start + _HEAD_BYTES < end <= size or file.read(4) != b"7777":
                raise CaseFailure("analysis-incomplete", f"{path} is cut short or damaged at byte {start}")
            year = (head[32] - 1) * 100 + head[20] if old else int.from_bytes(head[28:30])
            yield datetime(year, *(head[21:24] if old else head[30:33])), Piece(path, start, end)  # type: ignore[arg-type]


def _next_message(file: BinaryIO, position: int) -> int | None:
    """Messages may be padded with a few bytes."""
    file.seek(position)
    offset = file.read(1024).find(b"GRIB")
    return position + offset if offset >= 0 else None
