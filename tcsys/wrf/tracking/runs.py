"""Sort a user's WRF output into runs. A run is all the grids and restarts of one simulation."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from tcsys.core.errors import UserError
from tcsys.core.files import find_files
from tcsys.wrf.tracking.wrfout import Output, frames_of, is_netcdf, scan


@dataclass
class Run:
    folder: Path
    start: datetime
    outputs: list[Output]

    def parts(self) -> set[tuple[int, datetime | None]]:
        """Each grid and restart that it has."""
        return {(output.grid, output.resumed) for output in self.outputs}


def find_runs(
    paths: str | Path | Iterable[str | Path], on_damage: Callable[[UserError], None] | None = None
) -> list[Run]:
    """The runs among these files, and the wrfout files anywhere under these folders.

    Files that share a folder and a start are one run. So are a folder of its nest or restart and the nearest
    folder that lacks them. A damaged file goes to `on_damage`, or else is raised.
    """
    outputs = []
    for path in _files([paths] if isinstance(paths, str | Path) else paths):
        try:
            outputs.append(scan(path))
        except UserError as error:
            if not on_damage:
                raise
            on_damage(error)
    if not (found := _by_folder_and_start([output for output in outputs if output.times])):
        raise UserError("no WRF output could be read")
    runs: list[Run] = []
    for piece in sorted(found, key=_earliest_part):
        _refuse_mixed(piece)
        if whole := _whole_of(piece, runs):
            whole.outputs += piece.outputs
        else:
            runs.append(piece)
    return sorted(runs, key=lambda run: (run.start, run.folder))


def _files(paths: Iterable[str | Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in paths:
        found = find_files(path)
        if found != [Path(path)]:
            # A run's folder holds much else, and a note or picture may be named after the output.
            found = [file for file in found if "wrfout" in file.name and (is_netcdf(file) or not file.suffix)]
        if not found:
            raise UserError(
                f"{path}: no WRF output there; its files must be netCDF, with wrfout in their names"
            )
        files = {file.resolve(): Path(os.path.abspath(file)) for file in found} | files  # noqa: PTH100
    return sorted(files.values())


def _by_folder_and_start(outputs: list[Output]) -> list[Run]:
    pieces: dict[tuple[Path, datetime | None], list[Output]] = defaultdict(list)
    for output in outputs:
        pieces[output.path.parent, output.start].append(output)
    return [
        Run(folder, start or min(each.resumed or each.times[0] for each in piece), piece)
        for (folder, start), piece in pieces.items()
    ]


def _earliest_part(run: Run) -> tuple[datetime, int]:
    return min((resumed or run.start, grid) for grid, resumed in run.parts())


def _whole_of(piece: Run, runs: list[Run]) -> Run | None:
    """The run that `piece` is a nest or restart of."""
    shared: dict[int, list[Run]] = defaultdict(list)
    for run in runs:
        if run.start == piece.start:
            shared[len(Path(os.path.commonpath([run.folder, piece.folder])).parts)].append(run)
    nearest = shared[max(shared, default=0)]
    # A subfolder belongs to the folder above it before it belongs to a sibling.
    nearest = [run for run in nearest if run.folder in piece.folder.parents] or nearest
    return nearest[0] if len(nearest) == 1 and not nearest[0].parts() & piece.parts() else None


def _refuse_mixed(run: Run) -> None:
    """Two files may hold one time only if one is a later restart's, or a copy."""
    holders: dict[tuple[object, ...], Output] = {}
    for output in run.outputs:
        # Members of an ensemble may start alike, so the last shared time is compared.
        twins = {
            holders.setdefault((output.grid, output.resumed, time), output): time for time in output.times
        }
        for twin, time in twins.items():
            if twin is not output:
                one, other = (
                    [frame.sample() for frame in frames_of([each], {time})] for each in (twin, output)
                )
                if not np.array_equal(one[0], other[0]):
                    raise UserError(
                        f"{twin.path} and {output.path.name} are from different runs with one start; "
                        "give each run its own folder"
                    )
