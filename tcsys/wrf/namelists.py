"""Fill in the namelist templates for a case."""

from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import f90nml

from tcsys.core.sphere import wrap_180
from tcsys.core.storage import write_text
from tcsys.wrf import vtable
from tcsys.wrf.case import Case, Namelist
from tcsys.wrf.domain import BOUNDARY_CELLS, OUTPUT_SECONDS
from tcsys.wrf.templates import merged

# The output goes to a stream of its own, which holds only the listed fields whatever the physics.
_STREAM = 7
_DAMPING = {"w_damping": 1, "epssm": 0.5}


class CaseInputs(NamedTuple):
    """What metgrid's output holds, which real must be told."""

    levels: int
    soil_levels: int
    land_categories: int


def write_wps(case: Case, folder: Path, first: datetime, last: datetime) -> None:
    """Write namelist.wps and the Vtable. Paths are links in `folder`, so WPS's limit on their length never bites."""
    domain = case.domain
    lon = float(wrap_180(domain.lon).round(2))
    settings: Namelist = {
        "share": {
            "max_dom": 1,
            "start_date": stamp(first),
            "end_date": stamp(last),
            "interval_seconds": OUTPUT_SECONDS,
            "io_form_geogrid": 2,
            "opt_output_from_geogrid_path": "./",
        },
        "geogrid": {
            **_grid(case),
            "map_proj": domain.projection,
            **dict.fromkeys(("ref_lat", "truelat1", "truelat2"), domain.lat),
            **dict.fromkeys(("ref_lon", "stand_lon"), lon),
            "geog_data_path": "./geog",
            "opt_geogrid_tbl_path": "./",
        },
        "ungrib": {"out_format": "WPS", "prefix": "FILE"},
        "metgrid": {
            "fg_name": "FILE",
            "io_form_metgrid": 2,
            "opt_output_from_metgrid_path": "./",
            "opt_metgrid_tbl_path": "./",
        },
    }
    if case.analyses == "idealised":
        settings["geogrid"]["geog_data_res"] = "default"
    namelist = merged(case.templates.wps, settings)
    # WPS reads the groups in this order without rewinding.
    _write(folder / "namelist.wps", {group: namelist[group] for group in settings})
    write_text(folder / "Vtable", vtable.for_ungrib(case.templates.vtable))


def write_wrf(
    case: Case,
    folder: Path,
    inputs: CaseInputs,
    mesh: tuple[int, int],
    repairs: int,
    start: datetime,
    restart_hours: int,
) -> None:
    """Write namelist.input for a run from `start`, which is a restart if it is after the case's own start."""
    times = {
        f"{edge}_{part}": getattr(time, part)
        for edge, time in (("start", start), ("end", case.times[-1]))
        for part in ("year", "month", "day", "hour", "minute", "second")
    }
    step = time_steps(case)[repairs]
    settings: Namelist = {
        "time_control": {
            **dict.fromkeys(("run_days", "run_hours", "run_minutes", "run_seconds"), 0),
            **times,
            "interval_seconds": OUTPUT_SECONDS,
            "input_from_file": True,
            "restart": start > case.init,
            "restart_interval": restart_hours * 60,
            # Below 1, WRF does not log a write that failed.
            "debug_level": max(case.templates.wrf.get("time_control", {}).get("debug_level", 0), 1),
            "history_interval": 0,
            "iofields_filename": "iofields.txt",
            "ignore_iofields_warning": False,
            f"auxhist{_STREAM}_outname": "wrfout_d<domain>_<date>",
            f"auxhist{_STREAM}_interval": OUTPUT_SECONDS // 60,
            f"frames_per_auxhist{_STREAM}": 1,
            **{f"io_form_{kind}": 2 for kind in (f"auxhist{_STREAM}", "restart", "input", "boundary")},
        },
        "domains": {
            "max_dom": 1,
            **_grid(case),
            "time_step": step,
            "starting_time_step": step,
            # An adaptive step always lands on the analyses' times, which are the output's. This switch would
            # make it aim for the unused history stream too, and divide by its interval of 0.
            "step_to_output_time": False,
            "num_metgrid_levels": inputs.levels,
            "num_metgrid_soil_levels": inputs.soil_levels,
            # With the mesh given, a launcher that starts the wrong number of ranks fails at once.
            "nproc_x": mesh[0],
            "nproc_y": mesh[1],
        },
        "physics": {"num_land_cat": inputs.land_categories},
        "bdy_control": {"specified": True, "spec_bdy_width": BOUNDARY_CELLS},
        "namelist_quilt": {"nio_tasks_per_group": 0, "nio_groups": 1},
    }
    if repairs:
        settings["dynamics"] = _DAMPING
        settings["domains"]["use_adaptive_time_step"] = False
    _write(folder / "namelist.input", merged(case.templates.wrf, settings))
    write_text(
        folder / "iofields.txt", "".join(f"+:h:{_STREAM}:{name}\n" for name in case.templates.output_fields)
    )


def time_steps(case: Case) -> list[int]:
    """The step at the start, and after each blow-up. An adaptive step first gives way to the usual fixed one."""
    adaptive = case.templates.wrf["domains"].get("use_adaptive_time_step")
    return [case.domain.time_step(share) for share in (*[1] * bool(adaptive), 1, 2 / 3, 0.4)]


def describe_repair(case: Case, repairs: int) -> str:
    if not repairs:
        return ""
    changes = {"time_step": time_steps(case)[repairs], **_DAMPING}
    return " ".join(f"{name}={value}" for name, value in changes.items())


def stamp(time: datetime) -> str:
    """A time as WRF writes it."""
    return f"{time:%Y-%m-%d_%H:%M:%S}"


def _grid(case: Case) -> dict[str, Any]:
    domain = case.domain
    return {"e_we": domain.e_we, "e_sn": domain.e_sn, "dx": domain.dx_km * 1000, "dy": domain.dx_km * 1000}


def _write(path: Path, namelist: Namelist) -> None:
    write_text(path, "".join(f"{f90nml.Namelist({group: values})}\n" for group, values in namelist.items()))
