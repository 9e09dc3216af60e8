"""Read the namelist templates, the user's own or the shipped ones, and keep what they decide."""

import copy
import re
from pathlib import Path
from typing import Literal

import f90nml

from tcsys.core import shipped
from tcsys.core.errors import UserError, unknown
from tcsys.wrf.case import Analyses, Namelist, Templates

_FOLDER = "wrf_templates"
_DEFAULT_PHYSICS = "paper"
# A template from an earlier run has that run's dates, grids and files. They mean nothing here, and some
# (`history_interval_h`, `ref_x`) would override what namelists.py writes.
_OF_ANOTHER_RUN = re.compile(
    r"(start|end)_(date|year|month|day|hour|minute|second)|run_(days|hours|minutes|seconds)|interval_seconds"
    r"|(history|restart)(_interval(_[dhms])?)?|frames_per_outfile|iofields_filename|nocolons|auxinput1_inname"
    r"|max_dom|[se]_(we|sn)|d[xy]|grid_id|([ij]_)?parent_\w+|nested|(starting_)?time_step(_fract_num|_fract_den|_den)?"
    r"|map_proj|ref_(lat|lon|x|y)|truelat[12]|stand_lon|geog_data_path|opt_\w+_path|prefix|fg_name"
    r"|num_metgrid(_soil)?_levels|num_land_cat|nproc_[xy]|nio_\w+|spec_bdy_width|(spec|relax)_zone"
)


Stepping = Literal["adaptive", "fixed"]
_MAX_RADIATION_MINUTES = 60


def step_settings(stepping: Stepping, dx_km: float) -> Namelist:
    """What holds unless a template says otherwise."""
    if stepping == "fixed":
        return {
            "domains": {"use_adaptive_time_step": False},
            # WRF's own advice is a minute for each km.
            "physics": {"radt": min(round(dx_km), _MAX_RADIATION_MINUTES)},
        }
    return {
        "domains": {
            "use_adaptive_time_step": True,
            # Under WRF's 1.2, which lets the thin layers on a mountain's flank become unstable.
            "target_cfl": 1.0,
            "target_hcfl": 0.9,
            "max_step_increase_pct": 10,
            "min_time_step": round(2 * dx_km),
            # A typhoon crossing a mountain has blown up with 20 s a km.
            "max_time_step": round(13 * dx_km),
        },
        "physics": {"radt": min(round(2.25 * dx_km), _MAX_RADIATION_MINUTES)},
        # w_damping stays off: with a long step it made a mountain's flank less stable, not more.
        "dynamics": {"epssm": 0.5},
    }


def load_templates(
    own: Path | None,
    analyses: Analyses,
    stepping: Stepping,
    dx_km: float,
    levels: int | None = None,
    physics: str | None = None,
    seed: int | None = None,
) -> Templates:
    """Read the templates, taking any that the folder `own` has from there. A `seed` turns on SKEBS."""
    path = shipped.find(_FOLDER, "namelist.input", own)
    wrf = _read(path)
    if physics:
        wrf = merged(wrf, _physics_set(physics, own))
    elif "physics_suite" not in wrf.get("physics", {}):
        wrf = merged(_physics_set(_DEFAULT_PHYSICS, own), wrf)
    if wrf.get("domains", {}).get("use_adaptive_time_step", stepping == "adaptive") != (
        stepping == "adaptive"
    ):
        raise UserError(f"{path}: use_adaptive_time_step contradicts the study's `wrf.stepping: {stepping}`")
    wrf = merged(step_settings(stepping, dx_km), wrf)
    if levels:
        wrf = merged(wrf, {"domains": {"e_vert": levels}})
    if not isinstance(wrf["domains"].get("e_vert"), int):
        raise UserError(f"{path}: &domains needs e_vert")
    if seed is not None:
        wrf = merged(wrf, {"stoch": {"skebs": 1, "nens": seed}})
    vtable = _lines(shipped.find(_FOLDER, "Vtable.era5" if analyses == "era5" else "Vtable.fnl", own))
    fields = " ".join(_lines(shipped.find(_FOLDER, "output_fields.txt", own))).replace(",", " ").split()
    return Templates(
        wps=_read(shipped.find(_FOLDER, "namelist.wps", own)),
        wrf=wrf,
        vtable="\n".join(vtable) + "\n",
        output_fields=tuple(sorted(set(fields))),
    )


def merged(base: Namelist, changes: Namelist) -> Namelist:
    both = copy.deepcopy(base)
    for group, values in changes.items():
        settings = both.setdefault(group, {})
        for key, value in values.items():
            # A list may leave its first place, which is this domain's, empty.
            blank = isinstance(value, list) and value[0] is None and key in settings
            settings[key] = [settings[key], *value[1:]] if blank else value
    return both


def _physics_set(name: str, own: Path | None) -> Namelist:
    path = shipped.find(_FOLDER, f"physics/{name}.nml", own)
    if not path.is_file():
        folders = [folder for folder in (shipped.ROOT / _FOLDER, own) if folder]
        sets = {file.stem for folder in folders for file in folder.glob("physics/*.nml")}
        raise UserError(unknown("physics set", name, sorted(sets)))
    return _read(path)


def _lines(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return [line for line in text.splitlines() if line.strip() and not line.startswith("#")]


def _read(path: Path) -> Namelist:
    parser = f90nml.Parser()
    # Otherwise `mp_physics(2) = 8` would be taken for the first domain's.
    parser.global_start_index = 1
    try:
        groups = parser.reads("\n".join(_lines(path)) + "\n")
    except (ValueError, AssertionError, StopIteration, IndexError) as error:
        raise UserError(f"{path}: not a Fortran namelist ({error})") from None
    if not groups:
        raise UserError(f"{path}: holds no namelist group")
    namelist: Namelist = {}
    for name, group in groups.items():
        if name in namelist:
            raise UserError(f"{path}: &{name} stands twice, and WRF would read only the first")
        namelist[name] = {key: value for key, value in group.items() if not _OF_ANOTHER_RUN.fullmatch(key)}
    # A template may come from a nested run. There is one domain here.
    for name, key in (("domains", "e_vert"), ("geogrid", "geog_data_res")):
        if isinstance(values := namelist.get(name, {}).get(key), list):
            namelist[name][key] = values[0]
    return namelist
