"""Read the templates of the namelists, the Vtable and the output fields: the user's, or else the shipped ones.

A setting of namelist.input comes from the last of these that has it:
1. the defaults for the kind of time stepping;
2. the default physics set, unless the template has a `physics_suite` or the member names a set;
3. the template;
4. the member's physics set and seed, and the study's number of levels;
5. the case's dates, grid and files, which namelists.py fills in.
"""

import copy
import re
from pathlib import Path
from typing import Literal

import f90nml

from tcsys.core import shipped
from tcsys.core.errors import UserError, describe_unknown
from tcsys.wrf.case import AnalysisKind, Namelist, Templates

Stepping = Literal["adaptive", "fixed"]

_SHIPPED_FOLDER = "wrf_templates"
_DEFAULT_PHYSICS = "paper"
_MAX_RADIATION_MINUTES = 60
# A template from an earlier run has that run's dates, grids and files. They mean nothing here, and some
# (`history_interval_h`, `ref_x`) would override what namelists.py writes.
_RUN_SPECIFIC_KEY = re.compile(
    r"(start|end)_(date|year|month|day|hour|minute|second)|run_(days|hours|minutes|seconds)|interval_seconds"
    r"|(history|restart)(_interval(_[dhms])?)?|frames_per_outfile|iofields_filename|nocolons|auxinput1_inname"
    r"|max_dom|[se]_(we|sn)|d[xy]|grid_id|([ij]_)?parent_\w+|nested|(starting_)?time_step(_fract_num|_fract_den|_den)?"
    r"|map_proj|ref_(lat|lon|x|y)|truelat[12]|stand_lon|geog_data_path|opt_\w+_path|prefix|fg_name"
    r"|num_metgrid(_soil)?_levels|num_land_cat|nproc_[xy]|nio_\w+|spec_bdy_width|(spec|relax)_zone"
)


def load_templates(
    user_folder: Path | None,
    analyses: AnalysisKind,
    stepping: Stepping,
    dx_km: float,
    levels: int | None = None,
    physics: str | None = None,
    seed: int | None = None,
) -> Templates:
    """Read one member's templates. A file in the user's folder replaces the shipped file of that name.

    `levels` replaces e_vert, `physics` names a physics set, and a `seed` turns on SKEBS.
    """
    path = shipped.find(_SHIPPED_FOLDER, "namelist.input", user_folder)
    wrf = _read_namelist(path)
    if physics:
        wrf = merge_namelists(wrf, _read_physics_set(physics, user_folder))
    elif "physics_suite" not in wrf.get("physics", {}):
        wrf = merge_namelists(_read_physics_set(_DEFAULT_PHYSICS, user_folder), wrf)

    wrf = merge_namelists(_stepping_defaults(stepping, dx_km), wrf)
    is_adaptive = stepping == "adaptive"
    if wrf["domains"]["use_adaptive_time_step"] != is_adaptive:
        raise UserError(f"{path}: use_adaptive_time_step contradicts the study's `wrf.stepping: {stepping}`")

    if levels:
        wrf = merge_namelists(wrf, {"domains": {"e_vert": levels}})
    if not isinstance(wrf["domains"].get("e_vert"), int):
        raise UserError(f"{path}: &domains needs e_vert")
    if seed is not None:
        wrf = merge_namelists(wrf, {"stoch": {"skebs": 1, "nens": seed}})

    vtable_name = "Vtable.era5" if analyses == "era5" else "Vtable.fnl"
    vtable = _read_without_comments(shipped.find(_SHIPPED_FOLDER, vtable_name, user_folder))
    field_list = _read_without_comments(shipped.find(_SHIPPED_FOLDER, "output_fields.txt", user_folder))
    output_fields = set(field_list.replace(",", " ").split())
    return Templates(
        wps=_read_namelist(shipped.find(_SHIPPED_FOLDER, "namelist.wps", user_folder)),
        wrf=wrf,
        vtable=vtable,
        output_fields=tuple(sorted(output_fields)),
    )


def merge_namelists(base: Namelist, changes: Namelist) -> Namelist:
    """A copy of `base` with the settings of `changes` added, or put in place of those that it has."""
    namelist = copy.deepcopy(base)
    for group, changed_settings in changes.items():
        settings = namelist.setdefault(group, {})
        for key, value in changed_settings.items():
            # A list has a value for each domain. `cu_physics(2) = 0` leaves the first, which is ours, unset.
            first_is_unset = isinstance(value, list) and value[0] is None
            if first_is_unset and key in settings:
                settings[key] = [settings[key], *value[1:]]
            else:
                settings[key] = value
    return namelist


def _stepping_defaults(stepping: Stepping, dx_km: float) -> Namelist:
    """The settings of the time step and of the radiation's interval, for a template that does not give them."""
    if stepping == "fixed":
        return {
            "domains": {"use_adaptive_time_step": False},
            # WRF's advice is a minute for each km.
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


def _read_physics_set(name: str, user_folder: Path | None) -> Namelist:
    path = shipped.find(_SHIPPED_FOLDER, f"physics/{name}.nml", user_folder)
    if not path.is_file():
        files = list((shipped.ROOT / _SHIPPED_FOLDER).glob("physics/*.nml"))
        if user_folder:
            files += user_folder.glob("physics/*.nml")
        raise UserError(describe_unknown("physics set", name, sorted({file.stem for file in files})))
    return _read_namelist(path)


def _read_namelist(path: Path) -> Namelist:
    """Read a namelist template, without the settings that belong to one particular run."""
    parser = f90nml.Parser()
    # Otherwise `mp_physics(2) = 8` would be taken for the first domain's.
    parser.global_start_index = 1
    try:
        groups = parser.reads(_read_without_comments(path))
    except (ValueError, AssertionError, StopIteration, IndexError) as error:
        raise UserError(f"{path}: not a Fortran namelist ({error})") from None
    if not groups:
        raise UserError(f"{path}: holds no namelist group")
    namelist: Namelist = {}
    for name, group in groups.items():
        if name in namelist:
            raise UserError(f"{path}: &{name} stands twice, and WRF would read only the first")
        namelist[name] = {key: value for key, value in group.items() if not _RUN_SPECIFIC_KEY.fullmatch(key)}
    # A template may come from a nested run. There is one domain here.
    for name, key in (("domains", "e_vert"), ("geogrid", "geog_data_res")):
        value = namelist.get(name, {}).get(key)
        if isinstance(value, list):
            namelist[name][key] = value[0]
    return namelist


def _read_without_comments(path: Path) -> str:
    """A file's text, without blank lines and those that start with #."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    return "\n".join(lines) + "\n"
