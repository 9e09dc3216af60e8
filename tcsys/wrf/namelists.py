"""Write a case's namelists: its templates, with the dates, grids and file names filled in."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import f90nml

from tcsys.core.sphere import wrap_180
from tcsys.core.storage import write_text
from tcsys.wrf import nest_settings, physics, streams
from tcsys.wrf.case import Case
from tcsys.wrf.columns import Namelist, fill_all_columns, merge_namelists, outer_value
from tcsys.wrf.filenames import format_time
from tcsys.wrf.vtable import remove_landn_grib1_code

# What `nwp_diagnostics = 1` computes: maxima since the last output time.
_NWP_FIELDS = ("WSPD10MAX", "W_UP_MAX", "W_DN_MAX", "UP_HELI_MAX", "W_MEAN", "GRPL_MAX")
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
    grid_count = len(case.grids)
    last_of_nests = last
    if not physics.nests_need_every_time(case.templates.wrf, grid_count):
        # A nest takes only its initial conditions from the analyses, so a run for later times leaves it out.
        last_of_nests = first
        if first > case.init:
            grid_count = 1
    settings: Namelist = {
        "share": {
            "max_dom": grid_count,
            "start_date": [format_time(first)] * grid_count,
            "end_date": [format_time(last), *[format_time(last_of_nests)] * (grid_count - 1)],
            "interval_seconds": case.boundary_seconds,
            "io_form_geogrid": streams.NETCDF_FORM,
            "opt_output_from_geogrid_path": "./",
        },
        "geogrid": {
            **_grid_settings(case),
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
            "io_form_metgrid": streams.NETCDF_FORM,
            "opt_output_from_metgrid_path": "./",
            "opt_metgrid_tbl_path": "./",
        },
    }
    if case.analyses == "idealised":
        settings["geogrid"]["geog_data_res"] = "default"
    namelist = fill_all_columns(merge_namelists(case.templates.wps, settings), len(case.grids))
    # WPS reads the groups in the order of `settings`, without rewinding.
    _write_namelist(folder / "namelist.wps", {group: namelist[group] for group in settings} | namelist)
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
            "max_dom": len(case.grids),
            **_grid_settings(case),
            "time_step": step_s,
            "starting_time_step": step_s,
            # An adaptive step always lands on the analyses' times, which include the output's. This switch would
            # make it aim for the history stream too, and divide by its interval, which is usually 0.
            "step_to_output_time": False,
            "num_metgrid_levels": inputs.levels,
            "num_metgrid_soil_levels": inputs.soil_levels,
            # With the mesh given, a launcher that starts the wrong number of ranks fails at once.
            "nproc_x": ranks_x,
            "nproc_y": ranks_y,
        },
        "physics": {"num_land_cat": inputs.land_categories},
        "bdy_control": {"specified": True, "spec_bdy_width": case.templates.boundary_cells},
        "namelist_quilt": {"nio_tasks_per_group": 0, "nio_groups": 1},
    }
    if repairs:
        settings["dynamics"] = _REPAIR_DAMPING
        settings["domains"]["use_adaptive_time_step"] = False
    settings = merge_namelists(settings, nest_settings.wrf_settings(case, step_s))
    settings["time_control"] |= _write_field_lists(case, folder)
    namelist = merge_namelists(case.templates.wrf, settings)
    _write_namelist(folder / "namelist.input", fill_all_columns(namelist, len(case.grids)))


def time_steps(case: Case) -> list[int]:
    """The outer grid's time step in seconds for the first run, and for each repair in turn."""
    steps = [case.time_step(share) for share in _STEP_SHARES]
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
        "interval_seconds": case.boundary_seconds,
        "input_from_file": True,
        "restart": start > case.init,
        "restart_interval": restart_hours * 60,
        # Below 1, WRF does not log a write that failed.
        "debug_level": max(debug_level, 1),
        **_output_settings(case),
        "io_form_restart": streams.NETCDF_FORM,
        "io_form_input": streams.NETCDF_FORM,
        "io_form_boundary": streams.NETCDF_FORM,
    }


def _output_settings(case: Case) -> _Group:
    """The wrfout files go to an auxiliary stream, which holds only the listed fields whatever the physics."""
    number = _wrfout_stream(case)
    settings: _Group = {
        f"auxhist{number}_outname": "wrfout_d<domain>_<date>",
        f"auxhist{number}_interval": case.output_hours * 60,
        f"frames_per_auxhist{number}": 1,
        f"io_form_auxhist{number}": streams.NETCDF_FORM,
    }
    for stream in case.streams:
        settings |= stream.file_settings(case.templates.wrf)
    if not any(stream.name == streams.HISTORY for stream in case.streams):
        settings["history_interval"] = 0
        if _has_nwp_diagnostics(case):
            # WRF resets these diagnostics at the history's interval, so the stream runs and writes nothing.
            settings["history_interval"] = case.output_hours * 60
            settings["io_form_history"] = 0
    return settings


def _write_field_lists(case: Case, folder: Path) -> _Group:
    """Write each grid's list of changes to the streams' fields, and return the settings that name the lists."""
    fields = list(case.templates.output_fields)
    if _has_nwp_diagnostics(case):
        fields += [name for name in _NWP_FIELDS if name not in fields]
    number = _wrfout_stream(case)
    wrfout_lines = "".join(f"+:h:{number}:{name}\n" for name in fields)
    names = []
    for grid, users_lines in enumerate(case.templates.iofields or [""], 1):
        names.append("iofields.txt" if grid == 1 else f"iofields_d{grid:02}.txt")
        write_text(folder / names[-1], users_lines + wrfout_lines)
    return {"iofields_filename": names, "ignore_iofields_warning": False}


def _wrfout_stream(case: Case) -> int:
    return streams.free_stream_number(case.templates.wrf, case.templates.iofields)


def _has_nwp_diagnostics(case: Case) -> bool:
    return bool(outer_value(case.templates.wrf, "time_control", "nwp_diagnostics"))


def _date_settings(prefix: str, time: datetime) -> _Group:
    units = ("year", "month", "day", "hour", "minute", "second")
    return {f"{prefix}_{unit}": getattr(time, unit) for unit in units}


def _grid_settings(case: Case) -> _Group:
    dx_m = case.domain.dx_km * 1000
    return {**nest_settings.placement(case), "dx": dx_m, "dy": dx_m}


def _write_namelist(path: Path, namelist: Namelist) -> None:
    # Given all the groups at once, f90nml would sort them.
    groups = [f90nml.Namelist({name: settings}) for name, settings in namelist.items()]
    write_text(path, "".join(f"{group}\n" for group in groups))
