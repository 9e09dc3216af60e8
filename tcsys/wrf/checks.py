"""Check the files that each program wrote, since WPS exits with 0 and reports success on most errors.

Every check raises CaseFailure. Its cause stands unless `diagnosis.diagnose` finds a better one in the logs.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import product
from pathlib import Path

import netCDF4
import numpy as np

from tcsys.core.errors import CaseFailure
from tcsys.core.files import is_netcdf, read_signature
from tcsys.wrf import intermediate
from tcsys.wrf.case import DEFAULT_TOP_PA, Case, Templates
from tcsys.wrf.filenames import geo_em_name, met_em_name, wrfinput_name, wrfout_name
from tcsys.wrf.namelists import MetgridDimensions
from tcsys.wrf.tracking.wrfout import is_whole, open_netcdf, read_times

_LOWEST_LEVEL_PA = 100_000
_MAX_LACKING_SHOWN = 4
# Any real air temperature lies between 100 and 400 K.
_MIDDLE_TEMPERATURE_K = 250
_TEMPERATURE_RANGE_K = 150


def check_geogrid(folder: Path, case: Case) -> None:
    for grid in case.grids:
        with _open_output(folder / geo_em_name(grid.number), cause="geography") as file:
            if not np.isin(file["LANDMASK"][:], (0, 1)).all():
                raise CaseFailure("geography", "the land mask has holes, so tiles are missing")


def check_ungrib(path: Path, case: Case) -> None:
    """Check the intermediate file of one time."""
    if not path.exists():
        raise CaseFailure("analysis-missing", f"ungrib wrote no {path.name}")
    levels = defaultdict(set)
    for slab in intermediate.read_slabs(path):
        levels[slab.field].add(slab.level)
    check_analysis_fields(levels, case.templates, path.name)


def check_analysis_fields(levels: defaultdict[str, set[float]], templates: Templates, source: str) -> None:
    """Refuse an analysis that lacks a field or level that real needs.

    `levels` holds each field's levels by its WPS name, in pascals or as `intermediate.SURFACE`. `source` names the
    analysis in the message.
    """
    lacking = []
    for field in intermediate.SURFACE_FIELDS:
        if intermediate.SURFACE not in levels[field]:
            lacking.append(f"{field} at the surface")

    all_levels = {level for field in intermediate.UPPER_AIR_FIELDS for level in levels[field]}
    isobaric_pa = {level for level in all_levels if level < intermediate.SURFACE}
    # Every whole analysis reaches the default top. One that does is not to blame for a higher top.
    top_pa = max(templates.top_pa, DEFAULT_TOP_PA)
    if not isobaric_pa or min(isobaric_pa) > top_pa or max(isobaric_pa) < _LOWEST_LEVEL_PA:
        lacking.append(f"levels from 1000 to {top_pa / 100:g} hPa")
    for field in intermediate.UPPER_AIR_FIELDS:
        lacking += [f"{field} at {level / 100:g} hPa" for level in isobaric_pa - levels[field]]

    if not any(intermediate.is_soil(field) for field in levels):
        lacking.append("soil layers")
    if lacking:
        raise CaseFailure("analysis-incomplete", f"{source} lacks {', '.join(lacking[:_MAX_LACKING_SHOWN])}")
    if min(isobaric_pa) > templates.top_pa:
        raise CaseFailure(
            "model-top",
            f"{source} ends at {min(isobaric_pa) / 100:g} hPa, and the model at {templates.top_pa / 100:g}",
        )


def check_metgrid(folder: Path, case: Case) -> MetgridDimensions:
    """Check every time's met_em file, and return the dimensions that they share."""
    last_time_with: dict[MetgridDimensions, datetime] = {}
    times_and_grids = [(time, 1) for time in case.times] + [
        (case.init, grid.number) for grid in case.grids[1:]
    ]
    for time, grid in times_and_grids:
        with _open_output(folder / met_em_name(time, grid), cause="metgrid-output") as file:
            dimensions = MetgridDimensions(
                levels=len(file.dimensions["num_metgrid_levels"]),
                soil_levels=int(file.NUM_METGRID_SOIL_LEVELS),
                land_categories=int(file.NUM_LAND_CAT),
            )
            last_time_with[dimensions] = time
            # Outside a regional analysis, metgrid fills in a flag value.
            top_temperature_k = file["TT"][0, -1]
            if not (np.abs(top_temperature_k - _MIDDLE_TEMPERATURE_K) < _TEMPERATURE_RANGE_K).all():
                raise CaseFailure("analysis-area", f"the analysis of {time} does not cover the domain")
    if len(last_time_with) > 1:
        counts = [f"{dimensions.levels} levels at {time}" for dimensions, time in last_time_with.items()]
        raise CaseFailure("levels", " but ".join(counts))
    return next(iter(last_time_with))


def check_real(folder: Path, case: Case) -> None:
    # The boundary file holds the start of each interval, so it lacks the last time.
    expected_times = {"wrfbdy_d01": case.times[:-1]}
    expected_times |= {wrfinput_name(grid.number): [case.init] for grid in case.grids}
    for name, times in expected_times.items():
        with _open_output(folder / name, cause="boundaries") as file:
            if read_times(file) != times:
                raise CaseFailure("boundaries", f"{name} does not hold the case's times")


def check_wrf(folder: Path, case: Case, times: Sequence[datetime]) -> None:
    """Check every grid's wrfout file at each of `times`, and the files of the user's streams."""
    for time, grid in product(times, case.grids):
        name = wrfout_name(time, grid.number)
        with _open_output(folder / name, cause="output-times") as file:
            if read_times(file) != [time]:
                raise CaseFailure("output-times", f"{name} does not hold the time in its name")
            if not np.isfinite(file["P"][0, 0]).all():
                raise CaseFailure("blow-up", f"the pressure at {time} is not finite")
    for stream in case.streams:
        for path in stream.files(folder):
            if is_netcdf(read_signature(path)) and not is_whole(path):
                raise CaseFailure("lost-write", f"{path.name} is cut short")


@contextmanager
def _open_output(path: Path, cause: str) -> Iterator[netCDF4.Dataset]:
    """Open a program's netCDF file. If it is missing, or the block cannot read it, the case fails with `cause`."""
    if path.exists() and not is_whole(path):
        raise CaseFailure("lost-write", f"{path.name} is cut short")
    try:
        with open_netcdf(path) as file:
            yield file
    except OSError, IndexError, KeyError, AttributeError, ValueError, RuntimeError:
        problem = "damaged" if path.exists() else "missing"
        raise CaseFailure(cause, f"{path.name} is {problem}") from None
