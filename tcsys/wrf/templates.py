"""Combine the shipped templates, the user's and the study's keys into one member's namelists.

A setting of namelist.input comes from the last of these that has it:
1. the defaults for the kind of time stepping;
2. the default physics set, unless a `physics_suite` is named. For a member that names a set, only its schemes;
3. the shipped template;
4. the user's template;
5. the member's physics set and seed, and the study's levels and time step;
6. the case's dates, grids and files, which namelists.py fills in.
"""

from pathlib import Path

from tcsys.core.errors import UserError
from tcsys.wrf import physics, streams
from tcsys.wrf.case import DEFAULT_TOP_PA, Templates
from tcsys.wrf.columns import Namelist, filled_columns, given_columns, merge_namelists, outer_value
from tcsys.wrf.namelist_files import find_physics_set, find_template, read_namelist, read_without_comments
from tcsys.wrf.user_settings import Stepping, StudyChoices, check_combined, check_file, split_settings

DEFAULT_PHYSICS = "paper"
_MAX_RADIATION_MINUTES = 60
# The values of pmin that tcsys chooses among. FNL has reached 10 hPa in every era, and 1 hPa since 2016.
_ANALYSIS_TOPS_PA = (5000.0, 1000.0, 100.0)
# In a checkout, the shipped templates are the files that a user edits, so they may lack these.
_WRF_ESSENTIALS: Namelist = {"time_control": {}, "domains": {"e_vert": 33}}
_WPS_ESSENTIALS: Namelist = {
    "share": {},
    "geogrid": {"geog_data_res": "default"},
    "ungrib": {"pmin": _ANALYSIS_TOPS_PA[0]},
    "metgrid": {},
}
# What WRF takes for a grid that has no list of fields.
_NO_IOFIELDS = "NONE_SPECIFIED"


def load_templates(
    user_folder: Path | None, choices: StudyChoices, physics_set: str | None = None, seed: int | None = None
) -> Templates:
    """Read one member's templates. `physics_set` names a file of physics/, and a `seed` turns on SKEBS.

    The user's namelists change the shipped ones. Any other file of theirs replaces the shipped file of its name.
    """
    reader = _NamelistReader(choices)
    wrf_path = find_template("namelist.input", user_folder)
    wps_path = find_template("namelist.wps", user_folder)
    users_wrf = reader.read(wrf_path)
    users_wps = reader.read(wps_path)

    wrf = merge_namelists(_shipped_namelist("namelist.input", _WRF_ESSENTIALS), users_wrf)
    default_physics = reader.read(find_physics_set(DEFAULT_PHYSICS, user_folder))
    if physics_set:
        wrf = _apply_physics_set(wrf, reader.read(find_physics_set(physics_set, user_folder)))
        # The default set's other settings suit only its own schemes.
        schemes = {
            key: value
            for key, value in default_physics.get("physics", {}).items()
            if key in physics.SCHEME_KINDS
        }
        default_physics = {"physics": schemes}
    if not physics.suite_name(wrf):
        wrf = merge_namelists(default_physics, wrf)
    wrf = merge_namelists(stepping_defaults(choices.stepping, choices.dx_km), wrf)
    wrf = merge_namelists(wrf, _study_settings(choices, seed))
    wrf["domains"]["e_vert"] = _levels_of_every_grid(wrf_path, wrf, choices.grid_count)
    wps = merge_namelists(_shipped_namelist("namelist.wps", _WPS_ESSENTIALS), users_wps)
    _move_boundary_interval(wps_path, wps, wrf)
    check_combined(wrf_path, wrf, choices)

    pmin_notices = _reach_model_top(wps, wrf)
    resolutions = filled_columns(wps["geogrid"]["geog_data_res"], choices.grid_count)
    wps["geogrid"]["geog_data_res"] = resolutions if choices.nests else resolutions[0]
    iofields = _read_iofields(
        wrf_path, wrf["time_control"].pop("iofields_filename", None), choices.grid_count
    )

    vtable_name = "Vtable.era5" if choices.analyses == "era5" else "Vtable.fnl"
    field_list = read_without_comments(find_template("output_fields.txt", user_folder))
    notices = [*reader.notices, *pmin_notices, *_override_notices(users_wrf, wrf, wps, choices)]
    return Templates(
        wps=wps,
        wrf=wrf,
        vtable=read_without_comments(find_template(vtable_name, user_folder)),
        output_fields=tuple(sorted(set(field_list.replace(",", " ").split()))),
        iofields=iofields,
        notices=tuple(notices),
    )


def stepping_defaults(stepping: Stepping, dx_km: float) -> Namelist:
    """The settings of the time step and of the radiation's interval, for a template that does not give them."""
    if stepping == "fixed":
        return {
            "domains": {"use_adaptive_time_step": False},
            # WRF's advice is a minute for each km of the outer grid, and the same on its nests.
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


class _NamelistReader:
    """Reads the settings that are honoured from each namelist, and gathers a sentence on those that are not."""

    def __init__(self, choices: StudyChoices) -> None:
        self._choices = choices
        self.notices: list[str] = []

    def read(self, path: Path) -> Namelist:
        namelist = read_namelist(path)
        check_file(path, namelist, self._choices)
        honoured, set_by_tcsys = split_settings(namelist)
        if set_by_tcsys:
            self.notices.append(
                f"{path.name}: tcsys sets these itself for each case: {', '.join(set_by_tcsys)}."
            )
        return honoured


def _shipped_namelist(name: str, essentials: Namelist) -> Namelist:
    honoured, _ = split_settings(read_namelist(find_template(name, None)))
    return merge_namelists(essentials, honoured)


def _apply_physics_set(template: Namelist, physics_set: Namelist) -> Namelist:
    """The template with the set's settings. A set's suite displaces the template's schemes, which WRF would prefer.

    A nest on which the template turns cumulus off stays so, unless the set has a column for it.
    """
    namelist = merge_namelists(template, {"physics": {}})
    nest_options = given_columns(namelist["physics"].get("cu_physics"))[1:]
    if physics.suite_name(physics_set):
        for key in (*physics.SCHEME_KINDS, "num_soil_layers"):
            namelist["physics"].pop(key, None)
    namelist = merge_namelists(namelist, physics_set)
    outer_option = namelist["physics"].get("cu_physics", physics.FROM_SUITE)
    if 0 in nest_options and not isinstance(outer_option, list):
        namelist["physics"]["cu_physics"] = [
            outer_option,
            *(0 if option == 0 else None for option in nest_options),
        ]
    return namelist


def _study_settings(choices: StudyChoices, seed: int | None) -> Namelist:
    settings: Namelist = {"domains": {}}
    if choices.levels:
        settings["domains"]["e_vert"] = choices.levels
    if choices.time_step_s:
        settings["domains"]["time_step"] = choices.time_step_s
    if seed is not None:
        settings["stoch"] = {"skebs": 1, "nens": seed}
    return settings


def _levels_of_every_grid(path: Path, wrf: Namelist, grid_count: int) -> object:
    levels, *other_levels = set(filled_columns(wrf["domains"]["e_vert"], grid_count))
    if other_levels:
        raise UserError(f"{path}: e_vert must be the same for every grid")
    return levels


def _move_boundary_interval(wps_path: Path, wps: Namelist, wrf: Namelist) -> None:
    """Keep interval_seconds, which either namelist may give, in namelist.input alone."""
    interval_s = wps["share"].pop("interval_seconds", None)
    if (
        interval_s is not None
        and wrf["time_control"].setdefault("interval_seconds", interval_s) != interval_s
    ):
        raise UserError(f"{wps_path}: interval_seconds differs from that in namelist.input")


def _reach_model_top(wps: Namelist, wrf: Namelist) -> list[str]:
    """Have ungrib keep the analyses' levels up to the model's top. Returns a notice if that changes pmin."""
    top_pa = outer_value(wrf, "domains", "p_top_requested", DEFAULT_TOP_PA)
    given_pa = wps["ungrib"]["pmin"]
    if given_pa <= top_pa:
        return []
    pmin = next((pa for pa in _ANALYSIS_TOPS_PA if pa <= top_pa), float(top_pa))
    wps["ungrib"]["pmin"] = pmin
    return [
        f"namelist.wps: pmin is {pmin:g} and not {given_pa:g}, so that the analyses reach p_top_requested."
    ]


def _read_iofields(wrf_path: Path, names: object, grid_count: int) -> tuple[str, ...]:
    """For each grid, the text of the file that iofields_filename names. Empty if no grid has one."""
    texts = []
    for name in filled_columns(names, grid_count):
        if not name or name == _NO_IOFIELDS:
            texts.append("")
            continue
        path = wrf_path.parent / str(name)
        if not path.is_file():
            raise UserError(f"{wrf_path}: iofields_filename names {path}, which is missing")
        texts.append(read_without_comments(path))
    return tuple(texts) if any(texts) else ()


def _override_notices(users_wrf: Namelist, wrf: Namelist, wps: Namelist, choices: StudyChoices) -> list[str]:
    """A sentence for each setting of the user's that gives way to another, and for each stream that they ask for."""
    notices = []
    usual_levels = _WRF_ESSENTIALS["domains"]["e_vert"]
    for key, study_key, usual in (("e_vert", "levels", usual_levels), ("time_step", "time_step_s", None)):
        given = given_columns(users_wrf.get("domains", {}).get(key))[0]
        used = wrf["domains"].get(key)
        if given not in (None, usual, used):
            notices.append(
                f"namelist.input: {key} is {used} and not {given}, by the study's `wrf.{study_key}`."
            )
    if outer_value(wrf, "time_control", "debug_level") == 0:
        notices.append(
            "namelist.input: debug_level is 1 and not 0, at which WRF does not log a failed write."
        )
    if choices.nests and not choices.follows and "time_to_move" in wrf["domains"]:
        notices.append(
            "namelist.input: time_to_move is never reached, since the study's nests do not follow."
        )
    if choices.analyses == "idealised" and set(given_columns(wps["geogrid"]["geog_data_res"])) != {"default"}:
        notices.append(
            "namelist.wps: geog_data_res is 'default', since an idealised case has no other geography."
        )
    for stream in streams.requested_streams(wrf, choices.grid_count):
        notices.append(
            f"namelist.input: the {stream.name} stream is kept in each case's output folder as {stream.outname}, "
            "with one time in each file."
        )
    return notices
