"""Sort a user's WRF output into runs. A run is all the grids and restarts of one simulation."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from tcsys.core.errors import UserError
from tcsys.core.files import Paths, find_files, is_netcdf
from tcsys.core.sphere import Floats
from tcsys.wrf.tracking.wrfout import WrfoutFile, open_frames, scan_wrfout


@dataclass
class WrfoutRun:
    """The output of one simulation. If that lies in several folders, `folder` has the outermost grid's first files."""

    folder: Path
    start: datetime
    files: list[WrfoutFile]

    def segments(self) -> set[tuple[int, datetime | None]]:
        """Each pair of a grid and a restart time that the run has output of."""
        return {(file.grid, file.resumed) for file in self.files}


def find_runs(paths: Paths, on_damage: Callable[[UserError], None] | None = None) -> list[WrfoutRun]:
    """Find the runs among these files, and among the wrfout files anywhere under these folders.

    Files that share a folder and a start are one run. A folder that holds only a nest or a restart joins the nearest
    run with that start which lacks it. A damaged file's error goes to `on_damage`, or else is raised.
    """
    if isinstance(paths, str | Path):
        paths = [paths]
    files = []
    for path in _find_wrfout_paths(paths):
        try:
            files.append(scan_wrfout(path))
        except UserError as error:
            if not on_damage:
                raise
            on_damage(error)
    groups = _group_by_folder_and_start([file for file in files if file.times])
    if not groups:
        raise UserError("no WRF output could be read")

    runs: list[WrfoutRun] = []
    # In this order a run comes before its nests and restarts.
    for group in sorted(groups, key=_first_segment):
        _refuse_mixed_runs(group)
        if parent := _find_parent_run(group, runs):
            parent.files += group.files
        else:
            runs.append(group)
    return sorted(runs, key=lambda run: (run.start, run.folder))


def _find_wrfout_paths(paths: Iterable[str | Path]) -> list[Path]:
    """The absolute path of each output file. One that is reached by several links is listed once."""
    by_target: dict[Path, Path] = {}
    for path in paths:
        candidates = find_files(path)
        names_one_file = candidates == [Path(path)]
        if not names_one_file:
            candidates = [file for file in candidates if looks_like_wrfout(file)]
        if not candidates:
            raise UserError(
                f"{path}: no WRF output there; its files must be netCDF, with wrfout in their names"
            )
        # abspath keeps a link's folder, which tells the run, and `resolve` would not.
        additions = {file.resolve(): Path(os.path.abspath(file)) for file in candidates}  # noqa: PTH100
        by_target = additions | by_target
    return sorted(by_target.values())


def looks_like_wrfout(path: Path) -> bool:
    """A run's folder holds much else, and a note or a picture may be named after the output."""
    if "wrfout" not in path.name:
        return False
    with path.open("rb") as file:
        return is_netcdf(file.read(4)) or not path.suffix


def _group_by_folder_and_start(files: list[WrfoutFile]) -> list[WrfoutRun]:
    groups: dict[tuple[Path, datetime | None], list[WrfoutFile]] = defaultdict(list)
    for file in files:
        groups[file.path.parent, file.start].append(file)
    runs = []
    for (folder, start), group in groups.items():
        if start is None:
            start = min(file.resumed or file.times[0] for file in group)
        runs.append(WrfoutRun(folder=folder, start=start, files=group))
    return runs


def _first_segment(run: WrfoutRun) -> tuple[datetime, int]:
    return min((resumed or run.start, grid) for grid, resumed in run.segments())


def _find_parent_run(group: WrfoutRun, runs: list[WrfoutRun]) -> WrfoutRun | None:
    """The run that a folder's files are a nest or restart of, or None if they are a separate run."""
    runs_by_shared_depth: dict[int, list[WrfoutRun]] = defaultdict(list)
    for run in runs:
        if run.start == group.start:
            shared_folder = Path(os.path.commonpath([run.folder, group.folder]))
            runs_by_shared_depth[len(shared_folder.parts)].append(run)
    if not runs_by_shared_depth:
        return None
    nearest = runs_by_shared_depth[max(runs_by_shared_depth)]
    # A subfolder belongs to the folder above it before it belongs to a sibling.
    if ancestors := [run for run in nearest if run.folder in group.folder.parents]:
        nearest = ancestors
    if len(nearest) == 1 and nearest[0].segments().isdisjoint(group.segments()):
        return nearest[0]
    return None


def _refuse_mixed_runs(group: WrfoutRun) -> None:
    """Raise UserError if two files hold one frame, unless one is from a later restart or is a copy."""
    first_file_with: dict[tuple[int, datetime | None, datetime], WrfoutFile] = {}
    for file in group.files:
        # Members of an ensemble may start alike, so the last time that two files share is compared.
        last_shared_times: dict[WrfoutFile, datetime] = {}
        for time in file.times:
            earlier_file = first_file_with.setdefault((file.grid, file.resumed, time), file)
            if earlier_file is not file:
                last_shared_times[earlier_file] = time
        for earlier_file, time in last_shared_times.items():
            if not np.array_equal(_read_pressure_row(earlier_file, time), _read_pressure_row(file, time)):
                raise UserError(
                    f"{earlier_file.path} and {file.path.name} are from different runs with one start; "
                    "give each run its own folder"
                )


def _read_pressure_row(file: WrfoutFile, time: datetime) -> Floats:
    rows = [frame.read_pressure_row() for frame in open_frames([file], {time})]
    return rows[0]
