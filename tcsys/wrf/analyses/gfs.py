"""Find the forecast hours of GFS cycles by what the files hold, whatever their names and folders.

Only the GRIB headers are read, and not through ecCodes, which is far slower: see benchmarks/gfs.py.
"""

import tarfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from tcsys.core import grib
from tcsys.core.errors import CaseFailure
from tcsys.core.grib import ByteRange, GribHeader
from tcsys.wrf import intermediate
from tcsys.wrf.analyses.archives import READER_THREADS, GribArchive, list_archive_files
from tcsys.wrf.case import AnalysisTime, Templates
from tcsys.wrf.checks import check_analysis_fields
from tcsys.wrf.vtable import Vtable

_NCEP = 7
# NCEP's numbers for the GFS's analysis, and for its forecasts after and before 2002.
_GFS_PROCESSES = (81, 96, 77)
# The final analysis waits for later observations than the GFS does, but its headers can be the GFS's.
_FINAL_ANALYSIS_PREFIXES = ("gdas", "fnl")
_INDEX_SUFFIXES = (".idx", ".inv")
# Each type of level that WPS counts as the surface, in either edition: ground, sea level, height and soil.
_SURFACE_LEVEL_TYPES = (1, 101, 102, 103, 105, 106, 112)


class _GfsFile(NamedTuple):
    """A GFS file, or such a member of a tar file, with the time and the grid spacing of its first field."""

    extent: ByteRange
    first_time: AnalysisTime
    grid_degrees: float


class GfsArchive(GribArchive):
    """NCEP's GFS forecasts. A file holds one cycle. Where several hold all of an hour, the finest grid is used."""

    def __init__(self, folder: Path, templates: Templates) -> None:
        self._folder = folder
        self._templates = templates
        self._files_by_cycle: dict[datetime, list[_GfsFile]] = defaultdict(list)
        self._unrecognised_paths: list[Path] = []
        # A name that starts with a dot is a download in progress.
        paths = [path for path in list_archive_files(folder) if not path.name.startswith(".")]
        with ThreadPoolExecutor(READER_THREADS) as readers:
            for path, files in zip(paths, readers.map(_identify_gfs_files, paths), strict=True):
                if not files and path.suffix not in _INDEX_SUFFIXES:
                    self._unrecognised_paths.append(path)
                for file in files:
                    self._files_by_cycle[file.first_time.reference].append(file)

    def byte_ranges(self, when: AnalysisTime) -> list[ByteRange]:
        fault = self._missing_hour_failure(when)
        # An hour nearly always starts a file, so those are tried first. But it may follow another hour in one file.
        files = self._files_by_cycle.get(when.reference, ())
        for file in sorted(files, key=lambda file: (file.first_time != when, file.grid_degrees)):
            try:
                return _find_hour_within(file.extent, when, self._templates)
            except CaseFailure as failure:
                if file.first_time == when:
                    fault = failure
        raise fault

    def _missing_hour_failure(self, when: AnalysisTime) -> CaseFailure:
        cycle = f"{when.reference:%Y-%m-%d %H}Z"
        problem = f"no file in {self._folder} holds hour {when.hour} of the {cycle} cycle"
        if self._unrecognised_paths:
            example = self._unrecognised_paths[0]
            problem += f"; some files there are not plain GRIB from the GFS, such as {example}"
        return CaseFailure("analysis-missing", problem)


def find_hour(path: Path, when: AnalysisTime, templates: Templates) -> list[ByteRange]:
    """Find the byte ranges that ungrib needs of one forecast hour. Raises CaseFailure unless the file has them all."""
    return _find_hour_within(_whole_file(path), when, templates)


def _find_hour_within(extent: ByteRange, when: AnalysisTime, templates: Templates) -> list[ByteRange]:
    vtable = Vtable(templates)
    messages = []
    levels: defaultdict[str, set[float]] = defaultdict(set)
    for message, field in _fields_at(extent, when):
        name = vtable.name(field.parameter, field.level_type, field.level)
        if not name:
            continue
        messages.append(message)
        if field.level_type == grib.ISOBARIC:
            levels[name].add(field.level)
        elif field.level_type in _SURFACE_LEVEL_TYPES:
            levels[name].add(intermediate.SURFACE)
    if not messages:
        raise CaseFailure("analysis-missing", f"{extent.path} does not hold {when}")
    check_analysis_fields(levels, templates, source=f"{extent.path}, for {when},")
    # A message that holds two fields was listed twice.
    return grib.join_adjacent(dict.fromkeys(messages))


def _fields_at(extent: ByteRange, when: AnalysisTime) -> Iterator[tuple[ByteRange, GribHeader]]:
    """Yield each GFS field of one forecast hour, with the message that holds it."""
    with extent.path.open("rb", buffering=0) as file:
        read = grib.byte_reader(file.fileno())
        for cycle, message in grib.scan_messages(*extent):
            try:
                fields = list(grib.read_headers(read, message))
            except ValueError as error:
                raise CaseFailure("analysis-incomplete", f"{extent.path}: {error}") from None
            for field in fields:
                if _gfs_time(cycle, field) == when:
                    yield message, field


def _gfs_time(cycle: datetime, field: GribHeader) -> AnalysisTime | None:
    """The time of a field, or None unless it is from the deterministic GFS and of one instant."""
    is_gfs = field.centre == _NCEP and field.process in _GFS_PROCESSES and field.member is None
    if not is_gfs or field.lead_minutes is None:
        return None
    return AnalysisTime(reference=cycle, valid=cycle + timedelta(minutes=field.lead_minutes))


def _identify_gfs_files(path: Path) -> list[_GfsFile]:
    """The GFS files that `path` is or holds. There may be none: an archive also has indexes and other products."""
    if path.name.lower().startswith(_FINAL_ANALYSIS_PREFIXES):
        return []
    gfs_files = []
    with path.open("rb", buffering=0) as file:
        read = grib.byte_reader(file.fileno())
        extents = _tar_members(path) if path.suffix == ".tar" else [_whole_file(path)]
        for extent in extents:
            with suppress(CaseFailure, ValueError):
                if gfs_file := _identify_by_first_field(read, extent):
                    gfs_files.append(gfs_file)
    return gfs_files


def _identify_by_first_field(read: grib.ReadBytes, extent: ByteRange) -> _GfsFile | None:
    for cycle, message in grib.scan_messages(*extent):
        field = next(grib.read_headers(read, message), None)
        if field is None:
            continue
        time = _gfs_time(cycle, field)
        if time is None:
            return None
        return _GfsFile(extent=extent, first_time=time, grid_degrees=grib.grid_step(read, message))
    return None


def _whole_file(path: Path) -> ByteRange:
    return ByteRange(path, 0, path.stat().st_size)


def _tar_members(path: Path) -> list[ByteRange]:
    """The byte range of each member, as far as the file can be read. NCEI delivers a cycle as a tar file."""
    members = []
    with suppress(tarfile.ReadError), tarfile.open(path, "r:") as tar:
        for member in tar:
            members.append(ByteRange(path, member.offset_data, member.offset_data + member.size))
    return members
