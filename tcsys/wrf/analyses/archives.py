"""Find the GRIB messages of each time in a folder of FNL or ERA5, and check that they are whole without decoding."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tcsys.core import grib
from tcsys.core.console import progress
from tcsys.core.errors import CaseFailure
from tcsys.core.files import walk_folder
from tcsys.core.grib import ByteRange
from tcsys.wrf.case import AnalysisTime

READER_THREADS = 8
FNL_NAME = re.compile(r"fnl_(\d{8}_\d\d)_00(\.grib[12]|_c)?")
_GRIB_SUFFIXES = (".grib", ".grb", ".grib1", ".grib2", ".grb2")
# Five fields on 21 levels from 1000 to 100 hPa, where one message may hold both wind components.
_MIN_MESSAGES = 84


class ArchiveSurvey(NamedTuple):
    """The byte ranges of each time that an archive has whole, and what is wrong with each other time."""

    byte_ranges: dict[AnalysisTime, list[ByteRange]]
    faults: dict[AnalysisTime, CaseFailure]


class GribArchive(ABC):
    """A folder of GRIB files, in any subfolders."""

    @abstractmethod
    def byte_ranges(self, when: AnalysisTime) -> list[ByteRange]:
        """The byte ranges that hold this time's messages. Raises CaseFailure unless they are all there."""

    def survey(self, times: Iterable[AnalysisTime]) -> ArchiveSurvey:
        """Look for many times at once. The results are in time order."""
        survey = ArchiveSurvey(byte_ranges={}, faults={})
        with ThreadPoolExecutor(READER_THREADS) as readers:
            searches = {when: readers.submit(self.byte_ranges, when) for when in sorted(set(times))}
            with progress("checking analyses", len(searches)) as advance:
                for done, (when, search) in enumerate(searches.items(), 1):
                    try:
                        survey.byte_ranges[when] = search.result()
                    except CaseFailure as failure:
                        survey.faults[when] = failure
                    advance(done)
        return survey


class FnlArchive(GribArchive):
    """NCEP's final analyses. There is a file for each time, which is found by its name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[datetime, list[Path]] = defaultdict(list)
        for path in list_archive_files(folder):
            if match := FNL_NAME.fullmatch(path.name):
                self._files[datetime.strptime(match[1], "%Y%m%d_%H")].append(path)

    def byte_ranges(self, when: AnalysisTime) -> list[ByteRange]:
        fault = CaseFailure("analysis-missing", f"no analysis of {when} in {self._folder}")
        # GRIB2 sorts last, and is the better copy where there are two.
        copies = sorted(self._files.get(when.valid, ()), key=lambda path: path.name, reverse=True)
        for path in copies:
            try:
                return find_analysis(path, when)
            except CaseFailure as failure:
                fault = failure
        raise fault


class Era5Archive(GribArchive):
    """ECMWF's reanalysis. A file holds many times, and a time may lie in several files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._messages: dict[datetime, list[ByteRange]] = defaultdict(list)
        self._damage_reports: list[str] = []
        for path in list_archive_files(folder):
            if path.suffix.lower() not in _GRIB_SUFFIXES:
                continue
            # Nothing is used from a damaged file, so it is listed to its end first.
            try:
                messages = list(grib.scan_messages(path))
            except CaseFailure as failure:
                self._damage_reports.append(failure.detail)
                continue
            for time, message in messages:
                self._messages[time].append(message)

    def byte_ranges(self, when: AnalysisTime) -> list[ByteRange]:
        if messages := self._messages.get(when.valid):
            _check_message_count(messages, messages[0].path, when)
            return grib.join_adjacent(messages)
        problem = f"no analysis of {when} in {self._folder}"
        if self._damage_reports:
            problem += f" ({self._damage_reports[0]})"
        raise CaseFailure("analysis-missing", problem)


def find_analysis(path: Path, when: AnalysisTime) -> list[ByteRange]:
    """Find one time's byte ranges in a file. Raises CaseFailure unless it holds a whole analysis of that time."""
    messages = [message for time, message in grib.scan_messages(path) if time == when.valid]
    _check_message_count(messages, path, when)
    return grib.join_adjacent(messages)


def list_archive_files(folder: Path) -> list[Path]:
    """Every file under a folder, in order of path. An archive is empty before the first fetch."""
    return [path for path in walk_folder(folder, include_hidden=True) if path.exists()]


def _check_message_count(messages: list[ByteRange], path: Path, when: AnalysisTime) -> None:
    if len(messages) < _MIN_MESSAGES:
        raise CaseFailure("analysis-incomplete", f"{path} has only {len(messages)} fields for {when}")
