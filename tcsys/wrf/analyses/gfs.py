"""Find the forecast hours of GFS cycles by what the files hold, whatever their names and folders."""

import tarfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from tcsys.core import grib
from tcsys.core.errors import CaseFailure
from tcsys.core.grib import Header, Piece
from tcsys.wrf import checks, intermediate
from tcsys.wrf.analyses.archives import READERS, Archive, files_under
from tcsys.wrf.case import AnalysisTime, Templates
from tcsys.wrf.vtable import Vtable

_NCEP = 7
# NCEP's numbers for the GFS's analysis, and for its forecasts after and before 2002.
_GFS_PROCESSES = (81, 96, 77)
# The final analysis waits for later observations than the GFS does, but its headers can be the GFS's.
_FINAL_ANALYSIS_NAMES = ("gdas", "fnl")
# Each type of level that WPS counts as the surface, in either edition: ground, sea level, height and soil.
_SURFACE_TYPES = (1, 101, 102, 103, 105, 106, 112)


class _File(NamedTuple):
    """A file, or a member of a tar file, and the time of its first field."""

    extent: Piece
    first: AnalysisTime
    grid_step: float


class GfsArchive(Archive):
    """A file holds one cycle. Where several hold all of an hour, the finest grid is taken."""

    def __init__(self, folder: Path, templates: Templates) -> None:
        self._folder = folder
        self._templates = templates
        self._cycles: dict[datetime, list[_File]] = defaultdict(list)
        self._passed_over: list[Path] = []
        # A name that starts with a dot is a download in progress.
        paths = [path for path in files_under(folder) if not path.name.startswith(".")]
        with ThreadPoolExecutor(READERS) as readers:
            for path, files in zip(paths, readers.map(_gfs_files, paths), strict=True):
                if not files and path.suffix not in (".idx", ".inv"):
                    self._passed_over.append(path)
                for file in files:
                    self._cycles[file.first.reference].append(file)

    def pieces(self, when: AnalysisTime) -> list[Piece]:
        absent = (
            f"no file in {self._folder} holds hour {when.hour} of the {when.reference:%Y-%m-%d %H}Z cycle"
        )
        if self._passed_over:
            absent += f"; some files there are not plain GRIB from the GFS, such as {self._passed_over[0]}"
        fault = CaseFailure("analysis-missing", absent)
        # An hour is nearly always a file of its own, but it may follow another in one file.
        files = self._cycles.get(when.reference, ())
        for file in sorted(files, key=lambda file: (file.first != when, file.grid_step)):
            try:
                return _hour_in(file.extent, when, self._templates)
            except CaseFailure as failure:
                if file.first == when:
                    fault = failure
        raise fault


def hour_in(path: Path, when: AnalysisTime, templates: Templates) -> list[Piece]:
    """The messages that ungrib takes. Raises CaseFailure unless the file has all that a case needs of that hour."""
    return _hour_in(Piece(path, 0, path.stat().st_size), when, templates)


def _hour_in(extent: Piece, when: AnalysisTime, templates: Templates) -> list[Piece]:
    vtable = Vtable(templates)
    taken = []
    levels: defaultdict[str, set[float]] = defaultdict(set)
    with extent.path.open("rb", buffering=0) as file:
        read = grib.reader(file.fileno())
        for cycle, message in grib.messages(*extent):
            try:
                fields = [header for header in grib.headers(read, message) if _time(cycle, header) == when]
            except ValueError as error:
                raise CaseFailure("analysis-incomplete", f"{extent.path}: {error}") from None
            for field in fields:
                if name := vtable.name(field.parameter, field.level_type, field.level):
                    taken.append(message)
                    if field.level_type == grib.ISOBARIC:
                        levels[name].add(field.level)
                    elif field.level_type in _SURFACE_TYPES:
                        levels[name].add(intermediate.SURFACE)
    if not taken:
        raise CaseFailure("analysis-missing", f"{extent.path} does not hold {when}")
    checks.analysis_fields(levels, templates, f"{extent.path}, for {when},")
    return grib.joined(dict.fromkeys(taken))


def _time(cycle: datetime, header: Header) -> AnalysisTime | None:
    """None for a field that is not the GFS's own, or not of one instant."""
    is_gfs = header.centre == _NCEP and header.process in _GFS_PROCESSES and header.member is None
    if not is_gfs or header.lead_minutes is None:
        return None
    return AnalysisTime(cycle, cycle + timedelta(minutes=header.lead_minutes))


def _gfs_files(path: Path) -> list[_File]:
    """Any other file gives nothing, since an archive also has index files and other products."""
    if path.name.lower().startswith(_FINAL_ANALYSIS_NAMES):
        return []
    files = []
    with path.open("rb", buffering=0) as file:
        read = grib.reader(file.fileno())
        for extent in _extents(path):
            with suppress(CaseFailure, ValueError):
                for cycle, message in grib.messages(*extent):
                    if header := next(grib.headers(read, message), None):
                        if first := _time(cycle, header):
                            files.append(_File(extent, first, grib.grid_step(read, message)))
                        break
    return files


def _extents(path: Path) -> list[Piece]:
    """NCEI delivers a cycle as a tar file, whose members are read where they lie."""
    if path.suffix != ".tar":
        return [Piece(path, 0, path.stat().st_size)]
    members = []
    with suppress(tarfile.ReadError), tarfile.open(path, "r:") as tar:
        for member in tar:
            members.append(Piece(path, member.offset_data, member.offset_data + member.size))
    return members
