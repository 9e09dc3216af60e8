"""Read the namelist templates, and fill them in for a case."""

import copy
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import f90nml

from tcsys import shipped
from tcsys.errors import UserError, unknown
from tcsys.storage import write_text
from tcsys.tracks.sphere import wrap_180
from tcsys.wrf.case import Analyses, Case, Namelist, Templates
from tcsys.wrf.domain import BOUNDARY_CELLS, OUTPUT_SECONDS

_FOLDER = "wrf_templates"
# The output goes to a stream of its own, which holds only the listed fields whatever the physics.
_STREAM = 7
# What each retry after a blow-up keeps of the usual time step.
REPAIR_STEP_SHARES = (1, 2 / 3, 0.4)
_DAMPING = {"w_damping": 1, "epssm": 0.5}


class Inputs(NamedTuple):
    """What metgrid's output holds, which real must be told."""

    levels: int
    soil_levels: int
    land_categories: int


def load_templates(
    own: Path | None, analyses: Analyses, physics: str, levels: int | None, seed: int | None
) -> Templates:
    """Read the templates, taking any that the folder `own` has from there. A `seed` turns on SKEBS."""

    def find(name: str) -> Path:
        return shipped.find(_FOLDER, name, own)

    if not find(f"physics/{physics}.nml").is_file():
        sets = {
            file.stem
            for folder in (shipped.ROOT / _FOLDER, own)
            if folder
            for file in folder.glob("physics/*.nml")
        }
        raise UserError(unknown("physics set", physics, sorted(sets)))
    wrf = _merged(_read(find("namelist.input")), _read(find(f"physics/{physics}.nml")))
    if levels:
        wrf = _merged(wrf, {"domains": {"e_vert": levels}})
    if not isinstance(wrf.get("domains", {}).get("e_vert"), int):
        raise UserError(f"{find('namelist.input')}: &domains needs e_vert")
    if seed is not None:
        wrf = _merged(wrf, {"stoch": {"skebs": 1, "nens": seed}})
    vtable = _lines(find("Vtable.era5" if analyses == "era5" else "Vtable.fnl"))
    fields = " ".join(_lines(find("output_fields.txt"))).replace(",", " ").split()
    return Templates(
        wps=_read(find("namelist.wps")), wrf=wrf, vtable="\n".join(vtable) + "\n", output_fields=tuple(fields)
    )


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
    namelist = _merged(case.templates.wps, settings)
    for off_centre in ("ref_x", "ref_y"):
        namelist["geogrid"].pop(off_centre, None)
    # WPS reads the groups in this order without rewinding.
    _write(folder / "namelist.wps", {group: namelist[group] for group in settings})
    write_text(folder / "Vtable", case.templates.vtable)


def write_wrf(
    case: Case,
    folder: Path,
    inputs: Inputs,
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
    settings: Namelist = {
        "time_control": {
            **dict.fromkeys(("run_days", "run_hours", "run_minutes", "run_seconds"), 0),
            **times,
            "interval_seconds": OUTPUT_SECONDS,
            "restart": start > case.init,
            "restart_interval": restart_hours * 60,
            "history_interval": 0,
            "iofields_filename": "iofields.txt",
            "ignore_iofields_warning": False,
            f"auxhist{_STREAM}_outname": "wrfout_d<domain>_<date>",
            f"auxhist{_STREAM}_interval": OUTPUT_SECONDS // 60,
            f"frames_per_auxhist{_STREAM}": 1,
            **{f"io_form_{kind}": 2 for kind in (f"auxhist{_STREAM}", "restart", "input", "boundary")},
            "nocolons": False,
        },
        "domains": {
            "max_dom": 1,
            **_grid(case),
            "time_step": case.domain.time_step(REPAIR_STEP_SHARES[repairs]),
            "time_step_fract_num": 0,
            "num_metgrid_levels": inputs.levels,
            "num_metgrid_soil_levels": inputs.soil_levels,
            # With the mesh given, a launcher that starts the wrong number of ranks fails at once.
            "nproc_x": mesh[0],
            "nproc_y": mesh[1],
        },
        "physics": {"num_land_cat": inputs.land_categories},
        "bdy_control": {"specified": True, "spec_bdy_width": BOUNDARY_CELLS},
    }
    if repairs:
        settings["dynamics"] = _DAMPING
        settings["domains"]["use_adaptive_time_step"] = False
    _write(folder / "namelist.input", _merged(case.templates.wrf, settings))
    write_text(
        folder / "iofields.txt", "".join(f"+:h:{_STREAM}:{name}\n" for name in case.templates.output_fields)
    )


def describe_repair(case: Case, repairs: int) -> str:
    if not repairs:
        return ""
    changes = {"time_step": case.domain.time_step(REPAIR_STEP_SHARES[repairs]), **_DAMPING}
    return " ".join(f"{name}={value}" for name, value in changes.items())


def stamp(time: datetime) -> str:
    """A time as WRF writes it."""
    return f"{time:%Y-%m-%d_%H:%M:%S}"


def _grid(case: Case) -> dict[str, Any]:
    domain = case.domain
    return {"e_we": domain.e_we, "e_sn": domain.e_sn, "dx": domain.dx_km * 1000, "dy": domain.dx_km * 1000}


def _lines(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return [line for line in text.splitlines() if line.strip() and not line.startswith("#")]


def _read(path: Path) -> Namelist:
    try:
        groups = f90nml.reads("\n".join(_lines(path)) + "\n")
    except (ValueError, AssertionError, StopIteration, IndexError) as error:
        raise UserError(f"{path}: not a Fortran namelist ({error})") from None
    if not groups:
        raise UserError(f"{path}: holds no namelist group")
    namelist = {name: dict(group) for name, group in groups.items()}
    # A template may come from a nested run. There is one domain here.
    if isinstance(levels := namelist.get("domains", {}).get("e_vert"), list):
        namelist["domains"]["e_vert"] = levels[0]
    return namelist


def _merged(base: Namelist, changes: Namelist) -> Namelist:
    merged = copy.deepcopy(base)
    for group, values in changes.items():
        merged.setdefault(group, {}).update(values)
    return merged


def _write(path: Path, namelist: Namelist) -> None:
    write_text(path, "".join(f"{f90nml.Namelist({group: values})}\n" for group, values in namelist.items()))
