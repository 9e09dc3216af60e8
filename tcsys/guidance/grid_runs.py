"""Sort the surface fields of latitude-longitude grids into runs: one member's forecast, or a series of analyses.

A run is known by the start and the member that its files give, so its steps and variables may be split between
files in any way. Paths matter only where two runs share those.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

from tcsys.core.console import say
from tcsys.guidance.grid_frames import GridFrame, open_grid_frames
from tcsys.guidance.netcdf import NAMES
from tcsys.guidance.planes import Quantity, SurfacePlane
from tcsys.tracks.formats.cycle_names import model_of_folder, remove_cycles

# Across a longer gap between two times, the nearest low may well be another storm.
MAX_GAP = timedelta(hours=24)

_HOUR = timedelta(hours=1)
_VARIABLE_NAMES = sorted((name for names in NAMES.values() for name in names), key=len, reverse=True)
_VARIABLE_IN_PATH = re.compile(rf"(?<![a-z0-9])({'|'.join(_VARIABLE_NAMES)})(?![a-z0-9])", re.IGNORECASE)
_STEP_WORD = r"(?:f|fh|step|lead)?0*{hours}h?"
# GEFS names each file after its member.
_GEFS_FILE = re.compile(r"ge[cp]\d\d")


@dataclass
class GridRun:
    """The planes of one forecast, or of a series of analyses, which has no `start`.

    folder: stands for the run in its model's name. It is its files' path, less the dates, steps and variables.
    member: what to add to its model's name, or "".
    """

    folder: Path
    start: datetime | None
    member: str
    planes_by_time: dict[datetime, dict[Quantity, SurfacePlane]]
    terrain: SurfacePlane | None

    @property
    def first_pressure(self) -> SurfacePlane:
        return self.planes_by_time[min(self.planes_by_time)]["pressure"]

    def default_model(self) -> str:
        """The word that its files' names begin with, or else the name of their folder."""
        path = self.first_pressure.path
        name = _VARIABLE_IN_PATH.sub("", remove_cycles(path.name))
        word = re.match(r"[^\W\d_][^\W_]*", name)
        if not word or re.fullmatch(_STEP_WORD.format(hours=r"\d*"), word[0], re.IGNORECASE):
            return model_of_folder(path)
        return "gefs" if _GEFS_FILE.fullmatch(word[0]) else word[0]

    def open_frames(self, times: Iterable[datetime]) -> Iterator[GridFrame]:
        """Yield the frames at `times`, as far as the first long gap between them."""
        times = sorted(times)
        for count, (time, next_time) in enumerate(pairwise(times), 1):
            if next_time - time > MAX_GAP:
                path = self.planes_by_time[time]["pressure"].path
                say(
                    f"warning: {path}: no field follows {time:%Y-%m-%dT%H:%M} within a day, so tracks stop there"
                )
                times = times[:count]
                break
        return open_grid_frames({time: self.planes_by_time[time] for time in times}, self.terrain)


def sort_into_runs(planes: list[SurfacePlane]) -> list[GridRun]:
    """The forecasts in order of start, and then any analyses, as one run for each member."""
    terrains = [plane for plane in planes if plane.quantity == "terrain"]
    timed_planes = [plane for plane in planes if plane.quantity != "terrain"]
    # Producers give the number 0 to a forecast that is in no ensemble.
    if {plane.member for plane in timed_planes} <= {"", "0"}:
        timed_planes = [plane._replace(member="") for plane in timed_planes]

    groups: list[tuple[datetime | None, list[SurfacePlane]]] = []
    analyses: list[SurfacePlane] = []
    for (start, _), same_start in _group(timed_planes, lambda plane: (plane.start, plane.member)).items():
        for group in _separate_models(same_start) if start else [same_start]:
            is_forecast = start and any(plane.time != start for plane in group)
            if is_forecast:
                groups.append((start, group))
            else:
                analyses += group
    groups.sort(key=lambda group: group[0] or datetime.max)
    groups += [(None, group) for group in _group(analyses, lambda plane: plane.member).values()]
    runs = [_make_run(start, group, terrains) for start, group in groups]
    return [run for run in runs if run]


def _group[Key: Hashable](
    planes: Iterable[SurfacePlane], key: Callable[[SurfacePlane], Key]
) -> dict[Key, list[SurfacePlane]]:
    groups = defaultdict(list)
    for plane in planes:
        groups[key(plane)].append(plane)
    return groups


def _separate_models(planes: list[SurfacePlane]) -> list[list[SurfacePlane]]:
    """Split the planes of one start and member by their paths, if two files give the pressure for one time."""
    pressures = {(plane.time, plane.path) for plane in planes if plane.quantity == "pressure"}
    if len({time for time, _ in pressures}) == len(pressures):
        return [planes]
    series = {path: _series_of(own) for path, own in _group(planes, lambda plane: plane.path).items()}
    return list(_group(planes, lambda plane: series[plane.path]).values())


def _series_of(planes: list[SurfacePlane]) -> Path:
    """The words of one file's path that all the files of its run share, as a path."""
    first = planes[0]
    text = _VARIABLE_IN_PATH.sub("", remove_cycles(str(first.path)))
    words = re.findall(r"[^\W_]+", text)
    if first.start and first.time and all(plane.time == first.time for plane in planes):
        step_word = _STEP_WORD.format(hours=(first.time - first.start) // _HOUR)
        steps = [i for i, word in enumerate(words) if re.fullmatch(step_word, word, re.IGNORECASE)]
        if steps:
            # An earlier word with the same number may be a member's.
            del words[steps[-1]]
    return Path("/", *words)


def _make_run(
    start: datetime | None, planes: list[SurfacePlane], terrains: list[SurfacePlane]
) -> GridRun | None:
    """The run of the times that have a pressure, if any has. Where two files hold a plane, the first is used."""
    planes_by_time: dict[datetime, dict[Quantity, SurfacePlane]] = defaultdict(dict)
    for plane in planes:
        assert plane.time
        planes_by_time[plane.time].setdefault(plane.quantity, plane)
    planes_by_time = {time: own for time, own in planes_by_time.items() if "pressure" in own}
    if not planes_by_time:
        return None
    path = planes_by_time[min(planes_by_time)]["pressure"].path
    # Terrain may be given only at the first step, or in a file of its own.
    terrain = min(
        terrains, key=lambda plane: (plane.path != path, plane.path.parent != path.parent), default=None
    )
    return GridRun(
        folder=_series_of([plane for plane in planes if plane.path == path]),
        start=start,
        member=planes[0].member,
        planes_by_time=planes_by_time,
        terrain=terrain,
    )
