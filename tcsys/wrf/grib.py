"""Find each analysis time in a folder of GRIB files, and check that it is whole, without decoding it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tcsys.console import progress
from tcsys.errors import CaseFailure

_FNL_NAME = re.compile(r"fnl_(\d{8}_\d\d)_00(\.grib[12]|_c)?")
_HEAD_BYTES = 40
# Five fields on 21 levels from 1000 to 100 hPa, where one message may hold both wind components.
_FEWEST_MESSAGES = 84
_READERS = 8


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
                    for time, piece in list(_messages(path)):
                        self._messages[time].append(piece)
                except CaseFailure as failure:
                    self._damage.append(failure.detail)

    def survey(
        self, times: Sequence[datetime]
    ) -> tuple[dict[datetime, list[Piece]], dict[datetime, CaseFailure]]:
        """The bytes that hold each sound time, and the fault of each other one."""
        pieces, faults = {}, {}
        with ThreadPoolExecutor(_READERS) as readers, progress("checking analyses", len(times)) as advance:
            for done, (time, found) in enumerate(
                [(time, readers.submit(self._pieces, time)) for time in times], 1
            ):
                try:
                    pieces[time] = found.result()
                except CaseFailure as failure:
                    faults[time] = failure
                advance(done)
        return pieces, faults

    def _pieces(self, time: datetime) -> list[Piece]:
        if time in self._messages:
            return _whole(self._messages[time], self._messages[time][0].path, time)
        damage = f" ({self._damage[0]})" if self._damage else ""
        fault = CaseFailure(
            "analysis-missing", f"no analysis of {time:%Y-%m-%d %H}Z in {self._folder}{damage}"
        )
        # GRIB2 sorts last, and is the better copy where there are two.
        for path in sorted(self._files.get(time, ()), key=lambda path: path.name, reverse=True):
            try:
                return pieces_of(path, time)
            except CaseFailure as failure:
                fault = failure
        raise fault


def pieces_of(path: Path, time: datetime) -> list[Piece]:
    """Raises CaseFailure unless the file holds a whole analysis of `time`."""
    return _whole([piece for held, piece in _messages(path) if held == time], path, time)


def _whole(messages: list[Piece], path: Path, time: datetime) -> list[Piece]:
    if len(messages) < _FEWEST_MESSAGES:
        raise CaseFailure(
            "analysis-incomplete", f"{path} has only {len(messages)} fields for {time:%Y-%m-%d %H}Z"
        )
    return list(_joined(messages))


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
            month, day, hour = head[21:24] if old else head[30:33]
            yield datetime(year, month, day, hour), Piece(path, start, end)


def _next_message(file: BinaryIO, position: int) -> int | None:
    """Messages may be padded with a few bytes."""
    file.seek(position)
    offset = file.read(1024).find(b"GRIB")
    return position + offset if offset >= 0 else None
