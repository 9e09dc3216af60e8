"""Say when a case's nests stopped holding its storm, or could follow it no further."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from tcsys.wrf.case import Case
from tcsys.wrf.filenames import wrfout_name
from tcsys.wrf.nest_settings import corral_cells
from tcsys.wrf.tracking.lows import Fix
from tcsys.wrf.tracking.wrfout import read_frames


def describe_nests(case: Case, fixes: Sequence[Fix], folder: Path) -> str:
    """Such as "d02 stopped at the outer grid's edge at 54 h; d02 lost the storm at 66 h", or "" if all went well.

    `folder` holds the case's wrfout files. Each event is given at the first fix that shows it.
    """
    events = []
    if case.follows:
        times_at_edge = (fix.time for fix in fixes if _is_first_nest_at_edge(case, fix.time, folder))
        if time := next(times_at_edge, None):
            events.append(f"d02 stopped at the outer grid's edge at {case.hour_of(time):g} h")
    for grid in reversed(case.grids[1:]):
        times_outside = (fix.time for fix in fixes if fix.grid < grid.number)
        if time := next(times_outside, None):
            events.append(f"d{grid.number:02} lost the storm at {case.hour_of(time):g} h")
    return "; ".join(events)


def _is_first_nest_at_edge(case: Case, time: datetime, folder: Path) -> bool:
    """Whether WRF would refuse the first nest another move towards the outer grid's nearest edge."""
    outer, nest, *_ = case.grids
    corners = [
        (frame.lat[0, 0], frame.lon[0, 0]) for frame in read_frames([folder / wrfout_name(time, nest.number)])
    ]
    x_km, y_km = case.domain.to_km(*corners[0])
    # The corner's mass point is less than half of an outer cell from the corner.
    cells_to_west = round((float(x_km) - outer.west_km) / outer.dx_km)
    cells_to_south = round((float(y_km) - outer.south_km) / outer.dx_km)
    width = nest.columns // nest.step_ratio
    cells_to_east = outer.columns - width - cells_to_west
    cells_to_north = outer.rows - width - cells_to_south
    return min(cells_to_west, cells_to_south, cells_to_east, cells_to_north) <= corral_cells(case)[1] + 1
