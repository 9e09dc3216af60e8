"""The templates as release 0.1.0 read them, from which the names of the cases that it stored were made.

That release used a user's namelist in place of the shipped one, and dropped more of its settings.
"""

import re
from pathlib import Path

from tcsys.wrf.case import Templates
from tcsys.wrf.columns import Namelist, given_columns, merge_namelists
from tcsys.wrf.namelist_files import find_physics_set, find_template, read_namelist
from tcsys.wrf.templates import DEFAULT_PHYSICS, stepping_defaults
from tcsys.wrf.user_settings import StudyChoices

_DROPPED = re.compile(
    r"(start|end)_(date|year|month|day|hour|minute|second)|run_(days|hours|minutes|seconds)|interval_seconds"
    r"|(history|restart)(_interval(_[dhms])?)?|frames_per_outfile|iofields_filename|nocolons|auxinput1_inname"
    r"|max_dom|[se]_(we|sn)|d[xy]|grid_id|([ij]_)?parent_\w+|nested|(starting_)?time_step(_fract_num|_fract_den|_den)?"
    r"|map_proj|ref_(lat|lon|x|y)|truelat[12]|stand_lon|geog_data_path|opt_\w+_path|prefix|fg_name"
    r"|num_metgrid(_soil)?_levels|num_land_cat|nproc_[xy]|nio_\w+|spec_bdy_width|(spec|relax)_zone"
)


def released_templates(
    present: Templates,
    user_folder: Path | None,
    choices: StudyChoices,
    physics_set: str | None,
    seed: int | None,
) -> Templates:
    """What 0.1.0 made of the files and arguments from which `load_templates` makes `present`."""
    wrf = _read(find_template("namelist.input", user_folder))
    if physics_set:
        wrf = merge_namelists(wrf, _read(find_physics_set(physics_set, user_folder)))
    elif "physics_suite" not in wrf.get("physics", {}):
        wrf = merge_namelists(_read(find_physics_set(DEFAULT_PHYSICS, user_folder)), wrf)
    wrf = merge_namelists(stepping_defaults(choices.stepping, choices.dx_km), wrf)
    if choices.levels:
        wrf["domains"]["e_vert"] = choices.levels
    if seed is not None:
        wrf = merge_namelists(wrf, {"stoch": {"skebs": 1, "nens": seed}})
    wps = _read(find_template("namelist.wps", user_folder))
    return Templates(wps=wps, wrf=wrf, vtable=present.vtable, output_fields=present.output_fields)


def _read(path: Path) -> Namelist:
    namelist: Namelist = {}
    for name, group in read_namelist(path).items():
        namelist[name] = {key: value for key, value in group.items() if not _DROPPED.fullmatch(key)}
        for key in {"e_vert", "geog_data_res"} & group.keys():
            namelist[name][key] = given_columns(group[key])[0]
    return namelist
