"""Find the GRIB messages that drive each time of a case, and check that they are whole without decoding them."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

from tcsys.core import grib
from tcsys.core.console import progress
from tcsys.core.errors import CaseFailure
from tcsys.core.grib import Piece
from tcsys.wrf.case import AnalysisTime

READERS = 8
FNL_NAME = re.compile(r"fnl_(\d{8}_\d\d)_00(\.grib[12]|_c)?")
_GRIB_ENDINGS = (".grib", ".grb", ".grib1", ".grib2", ".grb2")
# Five fields on 21 levels from 1000 to 100 hPa, where one message may hold both wind components.
_FEWEST_MESSAGES = 84

Survey = tuple[dict[AnalysisTime, list[Piece]], dict[AnalysisTime, CaseFailure]]


class Archive(ABC):
    """A folder of GRIB files, in any subfolders."""

    @abstractmethod
    def pieces(self, when: AnalysisTime) -> list[Piece]:
        """The bytes that hold this time. Raises CaseFailure unless they are all there."""

    def survey(self, times: Iterable[AnalysisTime]) -> Survey:
        """The bytes that hold each sound time, and the fault of each other one."""
        pieces = {}
        faults = {}
        with ThreadPoolExecutor(READERS) as readers:
            searches = {when: readers.submit(self.pieces, when) for when in sorted(set(times))}
            with progress("checking analyses", len(searches)) as advance:
                for done, (when, search) in enumerate(searches.items(), 1):
                    try:
                        pieces[when] = search.result()
                    except CaseFailure as failure:
                        faults[when] = failure
                    advance(done)
        return pieces, faults


class FnlArchive(Archive):
    """FNL has a file for each time, which is found by its name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[datetime, list[Path]] = defaultdict(list)
        for path in files_under(folder):
            if named := FNL_NAME.fullmatch(path.name):
                self._files[datetime.strptime(named[1], "%Y%m%d_%H")].append(path)

    def pieces(self, when: AnalysisTime) -> list[Piece]:
        fault = CaseFailure("analysis-missing", f"no analysis of {when} in {self._folder}")
        # GRIB2 sorts last, and is the better copy where there are two.
        for path in sorted(self._files.get(when.valid, ()), key=lambda path: path.name, reverse=True):
            try:
                return analysis_in(path, when)
            except CaseFailure as failure:
                fault = failure
        raise fault


class Era5Archive(Archive):
    """An ERA5 file holds many times, and a time may lie in several files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._messages: dict[datetime, list[Piece]] = defaultdict(list)
        self._damage: list[str] = []
        for path in files_under(folder):
            if path.suffix.lower() in _GRIB_ENDINGS:
                try:
                    for time, message in list(grib.messages(path)):
                        self._messages[time].append(message)
                except CaseFailure as failure:
                    self._damage.append(failure.detail)

    def pieces(self, when: AnalysisTime) -> list[Piece]:
        if found := self._messages.get(when.valid):
            return _whole(found, found[0].path, when)
        damage = f" ({self._damage[0]})" if self._damage else ""
        raise CaseFailure("analysis-missing", f"no analysis of {when} in {self._folder}{damage}")


def analysis_in(path: Path, when: AnalysisTime) -> list[Piece]:
    """Raises CaseFailure unless the file holds a whole analysis of that time."""
    return _whole([message for time, message in grib.messages(path) if time == when.valid], path, when)


def files_under(folder: Path) -> list[Path]:
    def walk(inside: Path) -> Iterator[Path]:
        # Archives are often put together from links to a centre's copy of each year.
        for entry in inside.iterdir():
            if entry.is_file():
                yield entry
            elif entry.is_dir() and not inside.resolve().is_relative_to(entry.resolve()):
                yield from walk(entry)

    return sorted(walk(folder))


def _whole(messages: list[Piece], path: Path, when: AnalysisTime) -> list[Piece]:
    if len(messages) < _FEWEST_MESSAGES:
        raise CaseFailure("analysis-incomplete", f"{path} has only {len(messages)} fields for {when}")
    return grib.joined(messages)
