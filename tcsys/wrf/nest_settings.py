"""The namelist settings that place a case's nests, move them, and choose their cumulus scheme."""

from tcsys.wrf.case import Case
from tcsys.wrf.columns import Namelist, filled_columns, given_columns
from tcsys.wrf.domain import SYNOPTIC_SECONDS
from tcsys.wrf.physics import FROM_SUITE

# A grid finer than this resolves deep convection.
RESOLVES_CUMULUS_KM = 5
# WRF refuses these settings on a grid that has no cumulus scheme. Each is given with its value for off.
_NEED_CUMULUS = {"cu_rad_feedback": False, "cu_diag": 0, "kf_edrates": 0}
# WRF follows the lowest height of this pressure. Its default of 500 hPa is too high for a weak storm, and it cannot
# see a storm where the ground is above the level, as much of Taiwan is at 850 hPa.
_TRACK_LEVEL_PA = 70_000
_MIN_VORTEX_MINUTES = 15
# A WRF that can follow a vortex moves every nest from this many minutes into the run.
_NEVER_MINUTES = 1e6


def placement(case: Case) -> dict[str, object]:
    """The settings that namelist.wps and namelist.input share."""
    grids = case.grids
    if not case.nests:
        return {"e_we": case.domain.e_we, "e_sn": case.domain.e_sn}
    return {
        "e_we": [grid.columns + 1 for grid in grids],
        "e_sn": [grid.rows + 1 for grid in grids],
        "parent_id": [1, *(grid.number for grid in grids[:-1])],
        "parent_grid_ratio": [1, *(nest.ratio for nest in case.nests)],
        "i_parent_start": [1, *(nest.i_parent_start for nest in case.nests)],
        "j_parent_start": [1, *(nest.j_parent_start for nest in case.nests)],
    }


def wrf_settings(case: Case, step_s: int) -> Namelist:
    """What the nests add to namelist.input besides their `placement`. `step_s` is the outer grid's time step."""
    if not case.nests:
        return {}
    spacings_m = [grid.dx_km * 1000 for grid in case.grids]
    is_nest = [grid.number > 1 for grid in case.grids]
    domains = {
        "dx": spacings_m,
        "dy": spacings_m,
        "grid_id": [grid.number for grid in case.grids],
        "parent_time_step_ratio": [1, *(nest.ratio for nest in case.nests)],
    }
    return {
        "domains": domains | _movement(case, step_s),
        "physics": _cumulus_settings(case),
        "bdy_control": {"specified": [not nested for nested in is_nest], "nested": is_nest},
    }


def corral_cells(case: Case) -> list[int]:
    """For each grid, WRF's corral_dist: a following nest stays more than this many cells inside its parent.

    The first nest stops at the outer grid's boundary zone. A deeper one makes its parent move instead, so its corral
    is as wide as can be, which keeps the parent centred on the storm too.
    """
    grids = case.grids
    if given := case.templates.wrf["domains"].get("corral_dist"):
        return filled_columns(given, len(grids))
    boundary_cells = case.templates.boundary_cells
    corrals = [boundary_cells, boundary_cells]
    for parent, nest in zip(grids[1:], case.nests[1:], strict=False):
        gap_cells = (parent.columns - nest.cells // nest.ratio) // 2
        # A move of the parent shifts the nest by `ratio` cells, which must not reach the corral's other side.
        corrals.append(max(gap_cells - nest.ratio - 1, boundary_cells))
    return corrals


def cumulus_options(case: Case) -> list[int]:
    """Each grid's cu_physics. The study's `cumulus` decides, then the namelist's column, then the grid's spacing."""
    given = given_columns(case.templates.wrf["physics"].get("cu_physics"))
    outer_option = FROM_SUITE if given[0] is None else given[0]
    options = [outer_option]
    for index, (grid, nest) in enumerate(zip(case.grids[1:], case.nests, strict=True), 1):
        column = given[index] if index < len(given) else None
        if nest.cumulus is not None:
            options.append(outer_option if nest.cumulus else 0)
        elif column is not None:
            options.append(column)
        else:
            options.append(0 if grid.dx_km < RESOLVES_CUMULUS_KM else options[-1])
    return options


def _cumulus_settings(case: Case) -> dict[str, object]:
    options = cumulus_options(case)
    settings: dict[str, object] = {"cu_physics": options}
    physics = case.templates.wrf["physics"]
    for key, off in _NEED_CUMULUS.items():
        if key in physics:
            values = filled_columns(physics[key], len(options))
            settings[key] = [value if option else off for value, option in zip(values, options, strict=True)]
    return settings


def _movement(case: Case, step_s: int) -> dict[str, object]:
    if not case.follows:
        return {"time_to_move": _NEVER_MINUTES}
    domains = case.templates.wrf["domains"]
    return {
        "vortex_interval": domains.get("vortex_interval", _vortex_minutes(step_s)),
        "track_level": domains.get("track_level", _TRACK_LEVEL_PA),
        "corral_dist": corral_cells(case),
    }


def _vortex_minutes(step_s: int) -> int:
    """How often WRF looks for the vortex: on a step, and at every restart time, so that a resumed run moves alike."""
    minutes = _MIN_VORTEX_MINUTES
    while minutes * 60 % step_s or SYNOPTIC_SECONDS % (minutes * 60):
        minutes += 1
    return minutes
