"""Judge each program by the files that it wrote. WPS exits with 0 and reports success on most errors."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import netCDF4
import numpy as np

from tcsys.core.errors import CaseFailure
from tcsys.wrf import intermediate
from tcsys.wrf.case import Case, Templates
from tcsys.wrf.namelists import CaseInputs, stamp
from tcsys.wrf.tracking.wrfout import is_whole, open_netcdf, read_times

_UPPER_AIR = ("TT", "UU", "VV", "RH", "HGT")
_AT_SURFACE = ("TT", "UU", "VV", "RH", "PSFC", "SOILHGT", "SKINTEMP", "LANDSEA")
_LOWEST_LEVEL_PA = 100_000


def analysis_name(time: datetime) -> str:
    return f"FILE:{time:%Y-%m-%d_%H}"


def met_name(time: datetime) -> str:
    return f"met_em.d01.{stamp(time)}.nc"


def output_name(time: datetime) -> str:
    return f"wrfout_d01_{stamp(time)}"


def restart_name(time: datetime) -> str:
    return f"wrfrst_d01_{stamp(time)}"


@contextmanager
def _opened(path: Path, cause: str) -> Iterator[netCDF4.Dataset]:
    if path.exists() and not is_whole(path):
        raise CaseFailure("lost-write", f"{path.name} is cut short")
    try:
        with open_netcdf(path) as file:
            yield file
    except (OSError, IndexError, KeyError, AttributeError, ValueError, RuntimeError):
        raise CaseFailure(cause, f"{path.name} is {'damaged' if path.exists() else 'missing'}") from None


def geogrid(folder: Path) -> None:
    with _opened(folder / "geo_em.d01.nc", "geography") as file:
        if not np.isin(file["LANDMASK"][:], (0, 1)).all():
            raise CaseFailure("geography", "the land mask has holes, so tiles are missing")


def ungrib(path: Path, case: Case) -> Path:
    if not path.exists():
        raise CaseFailure("analysis-missing", f"ungrib wrote no {path.name}")
    levels = defaultdict(set)
    for slab in intermediate.slabs(path):
        levels[slab.field].add(slab.level)
    analysis_fields(levels, case.templates, path.name)
    return path


def analysis_fields(levels: defaultdict[str, set[float]], templates: Templates, source: str) -> None:
    """Refuse an analysis that lacks what real needs. `levels` has each field's, in pascals or as SURFACE."""
    lacking = [
        f"{field} at the surface" for field in _AT_SURFACE if intermediate.SURFACE not in levels[field]
    ]
    top = templates.wrf["domains"].get("p_top_requested", 5000)
    aloft = {level for field in _UPPER_AIR for level in levels[field] if level < intermediate.SURFACE}
    if min(aloft, default=np.inf) > top or max(aloft) < _LOWEST_LEVEL_PA:
        lacking.append(f"levels from 1000 to {top / 100:g} hPa")
    lacking += [f"{field} at {level / 100:g} hPa" for field in _UPPER_AIR for level in aloft - levels[field]]
    if not any(map(intermediate.is_soil, levels)):
        lacking.append("soil layers")
    if lacking:
        raise CaseFailure("analysis-incomplete", f"{source} lacks {', '.join(lacking[:4])}")


def metgrid(folder: Path, case: Case) -> CaseInputs:
    found = {}
    for time in case.times:
        with _opened(folder / met_name(time), "metgrid-output") as file:
            levels = len(file.dimensions["num_metgrid_levels"])
            found[CaseInputs(levels, int(file.NUM_METGRID_SOIL_LEVELS), int(file.NUM_LAND_CAT))] = time
            # Outside a regional analysis, metgrid fills in a flag value.
            if not (np.abs(file["TT"][0, -1] - 250) < 150).all():
                raise CaseFailure("analysis-area", f"the analysis of {time} does not cover the domain")
    if len(found) > 1:
        raise CaseFailure(
            "levels", " but ".join(f"{inputs.levels} at {time}" for inputs, time in found.items())
        )
    return next(iter(found))


def real(folder: Path, case: Case) -> None:
    for name, times in (("wrfinput_d01", case.times[:1]), ("wrfbdy_d01", case.times[:-1])):
        with _opened(folder / name, "boundaries") as file:
            if read_times(file) != times:
                raise CaseFailure("boundaries", f"{name} does not hold the case's times")


def wrf(folder: Path, case: Case) -> None:
    for time in case.times:
        with _opened(folder / output_name(time), "output-times") as file:
            if read_times(file) != [time]:
                raise CaseFailure("output-times", f"{output_name(time)} does not hold its time")
            if not np.isfinite(file["P"][0, 0]).all():
                raise CaseFailure("blow-up", f"the pressure at {time} is not finite")
