"""Write a case's namelists: its templates, with the dates, grid and file names filled in."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import f90nml

from tcsys.core.sphere import wrap_180
from tcsys.core.storage import write_text
from tcsys.wrf.case import Case, Namelist
from tcsys.wrf.domain import BOUNDARY_CELLS, OUTPUT_SECONDS, Domain
from tcsys.wrf.filenames import format_time
from tcsys.wrf.templates import merge_namelists
from tcsys.wrf.vtable import remove_landn_grib1_code

# The output goes to an auxiliary history stream, which holds only the listed fields whatever the physics.
_STREAM = 7
# The value of an io_form setting that means netCDF.
_NETCDF = 2
# A repair is a new start after a blow-up, with damping and a fixed step. These are the shares of the usual step
# that are tried in turn.
_STEP_SHARES = (1, 2 / 3, 0.4)
_REPAIR_DAMPING = {"w_damping": 1, "epssm": 0.5}

_Group = dict[str, object]


class MetgridDimensions(NamedTuple):
    """The dimensions of metgrid's output, which namelist.input must repeat."""

    levels: int
    soil_levels: int
    land_categories: int


def write_wps(case: Case, folder: Path, first: datetime, last: datetime) -> None:
    """Write namelist.wps, for the times `first` to `last`, and the Vtable.

    WPS limits the length of a path, so every path is that of a link in `folder`.
    """
    domain = case.domain
    lon = float(wrap_180(domain.lon).round(2))
    settings: Namelist = {
        "share": {
            "max_dom": 1,
            "start_date": format_time(first),
            "end_date": format_time(last),
            "interval_seconds": OUTPUT_SECONDS,
            "io_form_geogrid": _NETCDF,
            "opt_output_from_geogrid_path": "./",
        },
        "geogrid": {
            **_grid_settings(domain),
            "map_proj": domain.projection,
            "ref_lat": domain.lat,
            "truelat1": domain.lat,
            "truelat2": domain.lat,
            "ref_lon": lon,
            "stand_lon": lon,
            "geog_data_path": "./geog",
            "opt_geogrid_tbl_path": "./",
        },
        "ungrib": {"out_format": "WPS", "prefix": "FILE"},
        "metgrid": {
            "fg_name": "FILE",
            "io_form_metgrid": _NETCDF,
            "opt_output_from_metgrid_path": "./",
            "opt_metgrid_tbl_path": "./",
        },
    }
    if case.analyses == "idealised":
        settings["geogrid"]["geog_data_res"] = "default"
    namelist = merge_namelists(case.templates.wps, settings)
    # WPS reads the groups in the order of `settings`, without rewinding.
    _write_namelist(folder / "namelist.wps", {group: namelist[group] for group in settings})
    write_text(folder / "Vtable", remove_landn_grib1_code(case.templates.vtable))


def write_wrf(
    case: Case,
    folder: Path,
    inputs: MetgridDimensions,
    mesh: tuple[int, int],
    repairs: int,
    start: datetime,
    restart_hours: int,
) -> None:
    """Write namelist.input and the list of output fields.

    mesh: the MPI ranks along x and y.
    repairs: how many times the case has blown up, which decides its time step and damping.
    start: the case's start, or the time of the restart file to resume from.
    restart_hours: the interval at which WRF writes restart files.
    """
    step_s = time_steps(case)[repairs]
    ranks_x, ranks_y = mesh
    settings: Namelist = {
        "time_control": _time_control(case, start, restart_hours),
        "domains": {
            "max_dom": 1,
            **_grid_settings(case.domain),
            "time_step": step_s,
            "starting_time_step": step_s,
            # An adaptive step always lands on the analyses' times, which are the output's. This switch would
            # make it aim for the unused history stream too, and divide by its interval of 0.
            "step_to_output_time": False,
            "num_metgrid_levels": inputs.levels,
            "num_metgrid_soil_levels": inputs.soil_levels,
            # With the mesh given, a launcher that starts the wrong number of ranks fails at once.
            "nproc_x": ranks_x,
            "nproc_y": ranks_y,
        },
        "physics": {"num_land_cat": inputs.land_categories},
        "bdy_control": {"specified": True, "spec_bdy_width": BOUNDARY_CELLS},
        "namelist_quilt": {"nio_tasks_per_group": 0, "nio_groups": 1},
    }
    if repairs:
        settings["dynamics"] = _REPAIR_DAMPING
        settings["domains"]["use_adaptive_time_step"] = False
    _write_namelist(folder / "namelist.input", merge_namelists(case.templates.wrf, settings))
    field_lines = [f"+:h:{_STREAM}:{name}\n" for name in case.templates.output_fields]
    write_text(folder / "iofields.txt", "".join(field_lines))


def time_steps(case: Case) -> list[int]:
    """The time step in seconds for the first run, and for each repair in turn."""
    steps = [case.domain.time_step(share) for share in _STEP_SHARES]
    if case.templates.wrf["domains"].get("use_adaptive_time_step"):
        # An adaptive run begins with the usual step, and its first repair only holds that step fixed.
        return [steps[0], *steps]
    return steps


def describe_repair(case: Case, repairs: int) -> str:
    """The namelist settings that a case runs with after `repairs` blow-ups, as text for its record."""
    if not repairs:
        return ""
    changes = {"time_step": time_steps(case)[repairs], **_REPAIR_DAMPING}
    return " ".join(f"{name}={value}" for name, value in changes.items())


def _time_control(case: Case, start: datetime, restart_hours: int) -> _Group:
    debug_level = case.templates.wrf.get("time_control", {}).get("debug_level", 0)
    return {
        # With no run length, WRF runs to the end date.
        "run_days": 0,
        "run_hours": 0,
        "run_minutes": 0,
        "run_seconds": 0,
        **_date_settings("start", start),
        **_date_settings("end", case.times[-1]),
        "interval_seconds": OUTPUT_SECONDS,
        "input_from_file": True,
        "restart": start > case.init,
        "restart_interval": restart_hours * 60,
        # Below 1, WRF does not log a write that failed.
        "debug_level": max(debug_level, 1),
        "history_interval": 0,
        "iofields_filename": "iofields.txt",
        "ignore_iofields_warning": False,
        f"auxhist{_STREAM}_outname": "wrfout_d<domain>_<date>",
        f"auxhist{_STREAM}_interval": OUTPUT_SECONDS // 60,
        f"frames_per_auxhist{_STREAM}": 1,
        f"io_form_auxhist{_STREAM}": _NETCDF,
        "io_form_restart": _NETCDF,
        "io_form_input": _NETCDF,
        "io_form_boundary": _NETCDF,
    }


def _date_settings(prefix: str, time: datetime) -> _Group:
    units = ("year", "month", "day", "hour", "minute", "second")
    return {f"{prefix}_{unit}": getattr(time, unit) for unit in units}


def _grid_settings(domain: Domain) -> _Group:
    dx_m = domain.dx_km * 1000
    return {"e_we": domain.e_we, "e_sn": domain.e_sn, "dx": dx_m, "dy": dx_m}


def _write_namelist(path: Path, namelist: Namelist) -> None:
    # Given all the groups at once, f90nml would sort them.
    groups = [f90nml.Namelist({name: settings}) for name, settings in namelist.items()]
    write_text(path, "".join(f"{group}\n" for group in groups))
