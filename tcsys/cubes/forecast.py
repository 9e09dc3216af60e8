"""Cubes of the fields that WRF forecast, round the storm that was tracked in each run."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import NoCubes
from tcsys.core.sphere import distance_km
from tcsys.core.storage import work_key, write_record
from tcsys.cubes.cubes import Cubes, NotExtracted
from tcsys.cubes.files import file_identity
from tcsys.cubes.getvar import PythonCommand, WrfoutCentre, getvar_cubes
from tcsys.cubes.grids import cube_offsets
from tcsys.cubes.parallel import run_all, worker_count
from tcsys.cubes.settings import INSIDE_CHANNEL, CubeSettings
from tcsys.cubes.store import (
    CubesRecord,
    CubeValues,
    cubes_record_path,
    has_part,
    load_part,
    part_key,
    part_path,
    read_cubes_record,
    save_cubes,
    save_part,
)
from tcsys.tracks.tables import TIME_TYPE, join_basis
from tcsys.wrf.tracking.wrfout import WrfoutFile, index_frames, open_frames, scan_wrfout

# Why a run has no cube at a lead.
_NO_STORM = "no tracked storm or output at that lead"
_MISSING_VALUES = "missing values, or a level above the model's top"
_PAST_OBSERVED_EDGE = "a cube past the edge of a domain drawn round the observed track (lower cubes.size)"


@dataclass(frozen=True)
class TrackedRun:
    """One WRF run's wrfout files, and the storm that was tracked in them.

    track: the storm's `time`, `lat` and `lon`, as `tcsys.locate` gives them.
    observed_domain: the domain was drawn round the observed track. Its edge then shows where the storm went, so
        a cube that reaches the edge is left out.
    """

    storm: str
    init: datetime
    files: Sequence[Path]
    track: pd.DataFrame
    observed_domain: bool
    basis: str = ""


class _RunPart(NamedTuple):
    """The part at `path`, which stores a run's cube for each lead of `centres`, in order of lead."""

    path: Path
    run: TrackedRun
    centres: dict[int, WrfoutCentre]
    basis: str


class _UsableCube(NamedTuple):
    part: _RunPart
    row_in_part: int
    lead: int
    is_past_edge: bool


def wrf_cubes(
    runs: Sequence[TrackedRun],
    leads: Iterable[int],
    settings: CubeSettings,
    store: Path,
    python: PythonCommand = None,
    may_extract: bool = True,
) -> Cubes:
    """The fields of `settings.wrf` for each run at each of `leads`, in hours, that its track reaches.

    Past the domain's edge the values are those at the edge, and the last channel, "wrf:inside", is 0.
    Raises NoCubes if wrf-python or a variable is missing, or no cube is complete, and without `may_extract`
    NotExtracted if the store lacks a part.
    """
    if not settings.wrf:
        raise NoCubes("the study names no field under cubes.wrf")
    store = Path(store).absolute()
    leads = sorted(set(leads))
    size, step = settings.grid
    channels = settings.wrf_channels

    parts = [_plan_part(run, leads, settings, store) for run in runs]
    parts = [part for part in parts if part.centres]
    missing = [part for part in parts if not has_part(part.path)]
    if missing and not may_extract:
        raise NotExtracted
    # Importing wrf-python takes longer than a run's fields, so each worker starts it once, for its share of the runs.
    workers = worker_count(len(missing))
    jobs = [partial(_extract_parts, missing[worker::workers], settings, python) for worker in range(workers)]
    run_all("extracting WRF's fields", jobs)

    cubes = _select_cubes(parts, requested=len(runs) * len(leads))
    return Cubes(
        storm=np.array([cube.part.run.storm for cube in cubes]),
        time=np.array([cube.part.run.init for cube in cubes], TIME_TYPE),
        lead=np.array([cube.lead for cube in cubes], np.int64),
        file=_assemble_cubes(cubes, len(channels), size, store),
        channels=channels,
        step_degrees=step,
        basis=join_basis(sorted({cube.part.basis for cube in cubes})),
    )


def _plan_part(run: TrackedRun, leads: Sequence[int], settings: CubeSettings, store: Path) -> _RunPart:
    """The run's part, with a centre for each of `leads` at which it has both a tracked storm and output."""
    outputs = [scan_wrfout(Path(path).absolute()) for path in sorted(run.files) if Path(path).exists()]
    basis = run.basis
    if not basis and any(output.synthetic for output in outputs):
        basis = "synthetic"

    # Each time's frames, finest grid first.
    frames_by_time = defaultdict(list)
    for frame_key, frame in sorted(index_frames(outputs).items()):
        frames_by_time[frame_key.time].append(frame)

    size, step = settings.grid
    centres = {}
    for fix in run.track.to_dict("records"):
        lead = (fix["time"] - run.init) / pd.Timedelta(hours=1)
        if lead in leads and fix["time"] in frames_by_time:
            *nests, outermost = frames_by_time[fix["time"]]
            holding = (nest for nest in nests if _holds_cube(*nest, fix["lat"], fix["lon"], size, step))
            output, index = next(holding, outermost)
            centres[int(lead)] = WrfoutCentre(
                path=output.path, time_index=index, lat=fix["lat"], lon=fix["lon"]
            )
    centres = dict(sorted(centres.items()))

    inputs = [(file_identity(path), index, lat, lon) for path, index, lat, lon in centres.values()]
    key = part_key((settings.wrf_channels, size, step), inputs)
    return _RunPart(
        path=part_path(store, f"wrf-{run.init:%Y%m%d%H}-{key}"), run=run, centres=centres, basis=basis
    )


def _holds_cube(output: WrfoutFile, index: int, lat: float, lon: float, size: int, step: float) -> bool:
    """Whether each corner of the cube round a point, and the middle of each side, is nearest to an inner cell."""
    grids = [(frame.lat, frame.lon) for frame in open_frames([output], [output.times[index]])]
    grid_lat, grid_lon = grids[0]
    offsets = cube_offsets(size, step)[[0, size // 2, -1]]
    for north, east in product(offsets, offsets):
        distances = distance_km(lat + north, lon + east, grid_lat, grid_lon)
        if distances[1:-1, 1:-1].min() > distances.min():
            return False
    return True


def _extract_parts(parts: Sequence[_RunPart], settings: CubeSettings, python: PythonCommand) -> None:
    centres = [centre for part in parts for centre in part.centres.values()]
    size, step = settings.grid
    with closing(getvar_cubes(centres, settings.wrf, size, step, python)) as cubes:
        for part in parts:
            part_cubes = list(islice(cubes, len(part.centres)))
            save_part(part.path, np.array(part_cubes))


def _select_cubes(parts: Sequence[_RunPart], requested: int) -> list[_UsableCube]:
    """The stored cubes that a model may use. The user is told why others of the `requested` number are left out."""
    cubes = []
    left_out = Counter({_NO_STORM: requested - sum(len(part.centres) for part in parts)})
    for part in parts:
        for row, (lead, values) in enumerate(zip(part.centres, load_part(part.path), strict=True)):
            inside_domain = values[-1]
            is_past_edge = not inside_domain.all()
            if not np.isfinite(values).all():
                left_out[_MISSING_VALUES] += 1
            elif is_past_edge and part.run.observed_domain:
                left_out[_PAST_OBSERVED_EDGE] += 1
            else:
                cubes.append(_UsableCube(part=part, row_in_part=row, lead=lead, is_past_edge=is_past_edge))

    summary = f"{requested} runs and leads"
    if causes := ", ".join(f"{count} with {cause}" for cause, count in left_out.items() if count):
        summary += f"; left out are {causes}"
    if not cubes:
        raise NoCubes(f"WRF's fields give no complete cube for any of {summary}")
    say(f"Cubes of WRF's fields for {len(cubes)} of {summary}.")
    if past_edge := sum(cube.is_past_edge for cube in cubes):
        say(
            f"{past_edge} of them reach past the domain, where they repeat its edge and {INSIDE_CHANNEL} is 0."
        )
    return cubes


def _assemble_cubes(cubes: Sequence[_UsableCube], channel_count: int, size: int, store: Path) -> Path:
    """The file of these cubes, which is copied together from their parts unless the store has it."""
    key = work_key("cubes", [(cube.part.path.name, cube.row_in_part) for cube in cubes])
    record_path = cubes_record_path(store, key)
    if record := read_cubes_record(store, record_path):
        return store / record["file"]

    def fill(values: CubeValues) -> None:
        for row, cube in enumerate(cubes):
            values[row] = load_part(cube.part.path)[cube.row_in_part]

    file = save_cubes(store, (len(cubes), channel_count, size, size), fill)
    write_record(record_path, CubesRecord(file=file.name))
    return file
