"""What becomes of each setting in a user's namelists. It is honoured, or refused, or named as one that tcsys sets."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tcsys.core.errors import UserError
from tcsys.wrf import physics, streams
from tcsys.wrf.case import DEFAULT_BOUNDARY_HOURS, DEFAULT_OUTPUT_HOURS, AnalysisKind
from tcsys.wrf.columns import Namelist, filled_columns, given_columns, outer_value
from tcsys.wrf.domain import BOUNDARY_CELLS, STEP_S_PER_KM, SYNOPTIC_SECONDS, longest_step_dividing
from tcsys.wrf.nests import NestRule

Stepping = Literal["adaptive", "fixed"]

# The settings that belong to one run: its dates, its place, its files and its MPI layout. tcsys works them out for
# each case, so they are taken out of a template, and the user is told.
_SET_BY_TCSYS = re.compile(
    r"""(start|end)_(date|year|month|day|hour|minute|second) | run_(days|hours|minutes|seconds)
    | restart(_interval(_[dhms])?)? | frames_per_(outfile|auxhist\d+) | nocolons | auxinput1_inname | input_from_file
    | io_form_(restart|input|boundary|geogrid|metgrid) | ignore_iofields_warning | out_format
    | max_dom | [se]_(we|sn) | d[xy] | grid_id | ([ij]_)?parent_\w+ | nested | specified | num_moves | move_\w+
    | starting_time_step(_den)? | step_to_output_time | time_step_fract_(num|den)
    | map_proj | ref_(lat|lon|x|y) | truelat[12] | stand_lon | geog_data_path | opt_\w+_path | prefix | fg_name
    | num_metgrid(_soil)?_levels | num_land_cat | nproc_[xy] | nio_\w+""",
    re.VERBOSE,
)
# A setting that has this value is the same as none, and so does not make a case another one.
_DEFAULTS = {
    "interval_seconds": DEFAULT_BOUNDARY_HOURS * 3600,
    "spec_bdy_width": BOUNDARY_CELLS,
    "spec_zone": 1,
    "relax_zone": BOUNDARY_CELLS - 1,
}
# The settings by which a namelist shows that its nests follow a vortex.
_FOLLOWING_KEYS = ("vortex_interval", "max_vortex_speed", "corral_dist", "track_level")
_BOUNDARY_INTERVALS_S = (3600, 7200, 10800, 21600)
_PLAIN_OUTNAME = re.compile(r"[\w.-]*<domain>[\w.-]*<date>[\w.-]*")
_SAME_DX_M = 1


class _NumberForm(NamedTuple):
    """`keys` is a regular expression."""

    keys: str
    types: tuple[type[int] | type[float], ...]
    least: int
    has_columns: bool
    description: str


_NUMBER_FORMS = (
    _NumberForm(
        "max_dom|time_step|interval_seconds|spec_bdy_width", (int,), 1, False, "one whole number above 0"
    ),
    _NumberForm(
        "pmin|p_top_requested|reasonable_time_step_ratio|debug_level", (int, float), 0, False, "one number"
    ),
    _NumberForm(
        r"e_(vert|we|sn)|parent_grid_ratio|corral_dist|(history|inputout|auxhist\d+)_interval(_[dhms])?",
        (int,),
        0,
        True,
        "whole numbers",
    ),
    _NumberForm("|".join(physics.SCHEME_KINDS), (int,), physics.FROM_SUITE, True, "whole numbers"),
    _NumberForm("dx|radt", (int, float), 0, True, "numbers"),
)


class StudyChoices(NamedTuple):
    """The keys of a study's `wrf` section that bear on the namelists."""

    analyses: AnalysisKind
    stepping: Stepping
    dx_km: float
    levels: int | None = None
    time_step_s: int | None = None
    output_hours: int = DEFAULT_OUTPUT_HOURS
    nests: Sequence[NestRule] = ()

    @property
    def grid_count(self) -> int:
        return 1 + len(self.nests)

    @property
    def follows(self) -> bool:
        return any(nest.follow for nest in self.nests)


def split_settings(namelist: Namelist) -> tuple[Namelist, list[str]]:
    """Divide a namelist into the settings that are honoured, and the names of those that tcsys sets itself."""
    honoured: Namelist = {}
    set_by_tcsys = []
    for group, settings in namelist.items():
        for key, value in settings.items():
            if _SET_BY_TCSYS.fullmatch(key):
                set_by_tcsys.append(key)
            elif key not in _DEFAULTS or value != _DEFAULTS[key]:
                honoured.setdefault(group, {})[key] = value
    return honoured, set_by_tcsys


def check_file(path: Path, namelist: Namelist, choices: StudyChoices) -> None:
    """Refuse a namelist whose grids or input files are not the study's, which would otherwise be replaced."""
    settings = {key: value for group in namelist.values() for key, value in group.items()}
    _check_numbers(path, settings)
    max_dom = settings.get("max_dom", 1)
    ratios = given_columns(settings.get("parent_grid_ratio"))[1:max_dom]
    ratios_agree = all(
        ratio in (None, nest.ratio) for ratio, nest in zip(ratios, choices.nests, strict=False)
    )
    if max_dom not in (1, choices.grid_count) or not ratios_agree:
        raise UserError(
            f"{path}: max_dom is {max_dom}, and its nests are not those of the study's `wrf.nests`. Set max_dom = 1 "
            f"to run the study's grids, or give the study these lines:\n{_study_lines(settings, max_dom)}"
        )
    if any(given_columns(settings.get("obs_nudge_opt"))):
        raise UserError(
            f"{path}: obs_nudge_opt needs each case's observations, which tcsys does not have; remove it"
        )
    dx_m = given_columns(settings.get("dx"))[0]
    if dx_m and abs(dx_m - choices.dx_km * 1000) > _SAME_DX_M:
        raise UserError(
            f"{path}: dx is {dx_m / 1000:g} km, and the study's `wrf.dx_km` is {choices.dx_km:g}. "
            f"Set `wrf.dx_km: {dx_m / 1000:g}`, or remove dx, dy and any time_step from the namelist"
        )
    if settings.get("time_step_fract_num"):
        raise UserError(f"{path}: time_step must be whole seconds; remove time_step_fract_num")
    if len(given_columns(settings.get("fg_name"))) > 1:
        raise UserError(
            f"{path}: fg_name has several sources, and tcsys gives metgrid only that of `wrf.analyses`; keep one"
        )
    for name in given_columns(settings.get("constants_name")):
        if name and not (Path(str(name)).is_absolute() and Path(str(name)).is_file()):
            raise UserError(f"{path}: constants_name must be a file's full path, and {name!r} is not")


def check_combined(path: Path, namelist: Namelist, choices: StudyChoices) -> None:
    """Refuse a member's whole namelist.input, which `path` is blamed for, if WRF could not run it as it is written."""
    if namelist["domains"]["use_adaptive_time_step"] != (choices.stepping == "adaptive"):
        raise UserError(
            f"{path}: use_adaptive_time_step contradicts the study's `wrf.stepping: {choices.stepping}`"
        )
    eta_levels = namelist["domains"].get("eta_levels")
    levels = namelist["domains"]["e_vert"]
    if eta_levels and len(given_columns(eta_levels)) != levels:
        raise UserError(
            f"{path}: eta_levels has {len(given_columns(eta_levels))} values, and there are {levels} levels"
        )
    _check_schemes(path, namelist, choices.grid_count)
    _check_intervals(path, namelist, choices)
    _check_streams(path, namelist, choices)
    if choices.follows:
        _check_nests_can_move(path, namelist, choices.grid_count)


def _check_schemes(path: Path, namelist: Namelist, grid_count: int) -> None:
    suite = physics.suite_name(namelist)
    if suite and suite not in physics.SUITES:
        raise UserError(f"{path}: WRF has no physics_suite {suite!r}; it has {' and '.join(physics.SUITES)}")
    schemes = physics.with_suite_spelt_out(namelist, grid_count)["physics"]
    for key in physics.SCHEME_KINDS:
        if physics.FROM_SUITE in schemes[key]:
            raise UserError(f"{path}: {key} is left to a physics_suite, and none is named")
    if len(set(schemes["mp_physics"])) > 1:
        raise UserError(
            f"{path}: mp_physics differs between grids, and WRF would run the innermost's on all; give one"
        )


def _check_numbers(path: Path, settings: dict[str, Any]) -> None:
    """Refuse a value of the wrong kind in a setting that tcsys computes with."""
    for key, value in settings.items():
        for form in _NUMBER_FORMS:
            if not re.fullmatch(form.keys, key):
                continue
            numbers = [number for number in given_columns(value) if number is not None]
            has_right_count = len(numbers) > 0 if form.has_columns else numbers == [value]
            if not (has_right_count and all(isinstance(n, form.types) and n >= form.least for n in numbers)):
                raise UserError(f"{path}: {key} must be {form.description}, and not {value!r}")


def _check_intervals(path: Path, namelist: Namelist, choices: StudyChoices) -> None:
    boundary_s = outer_value(namelist, "time_control", "interval_seconds", _DEFAULTS["interval_seconds"])
    possible_s = (SYNOPTIC_SECONDS,) if choices.analyses == "fnl" else _BOUNDARY_INTERVALS_S
    if boundary_s not in possible_s:
        raise UserError(
            f"{path}: interval_seconds is {boundary_s}; with `wrf.analyses: {choices.analyses}` it must be "
            f"{' or '.join(map(str, possible_s))}"
        )
    output_s = choices.output_hours * 3600
    if choices.stepping == "adaptive" and output_s % boundary_s:
        raise UserError(
            f"an adaptive step lands only on the analyses' times, every {boundary_s // 3600} h; for "
            f"`wrf.output_hours: {choices.output_hours}`, set `wrf.stepping: fixed`"
        )

    step_s = outer_value(namelist, "domains", "time_step")
    if step_s is None:
        return
    source = "wrf.time_step_s" if choices.time_step_s else f"{path}: time_step"
    limit_s = choices.dx_km * outer_value(namelist, "domains", "reasonable_time_step_ratio", STEP_S_PER_KM)
    nearest_s = longest_step_dividing([output_s, boundary_s], min(step_s, limit_s))
    if step_s > limit_s:
        raise UserError(f"{source} is {step_s} s, past WRF's limit for {choices.dx_km:g} km; use {nearest_s}")
    if step_s != nearest_s:
        raise UserError(
            f"{source} is {step_s} s, with which WRF would miss the times of its output or analyses; use {nearest_s}"
        )


def _check_streams(path: Path, namelist: Namelist, choices: StudyChoices) -> None:
    settings = namelist["time_control"]
    for stream in streams.requested_streams(namelist, choices.grid_count):
        has_minutes = outer_value(namelist, "time_control", "history_interval")
        if stream.name == streams.HISTORY and settings.get("nwp_diagnostics") and not has_minutes:
            raise UserError(
                f"{path}: nwp_diagnostics needs the outer grid's history_interval, which is in minutes"
            )
        if not _PLAIN_OUTNAME.fullmatch(stream.outname):
            raise UserError(
                f"{path}: the name of the {stream.name} stream's files must have no folder, and be of the form "
                "'NAME_d<domain>_<date>'. tcsys keeps each case's files in that case's output folder"
            )


def _check_nests_can_move(path: Path, namelist: Namelist, grid_count: int) -> None:
    remedy = "change that, or set `follow: false` in `wrf.nests`"
    if setting := physics.setting_that_stops_nests(namelist, grid_count):
        raise UserError(f"{path}: WRF moves no nest with {setting}; {remedy}")
    if physics.nests_need_every_time(namelist, grid_count):
        raise UserError(
            f"{path}: sst_update, or nudging on a nest, would use fields of the place where the nest began; {remedy}"
        )


def _study_lines(settings: dict[str, Any], grid_count: int) -> str:
    """The study's keys for the grids of a namelist. Where it is silent, they are a usual nest's."""
    dx_km = (given_columns(settings.get("dx"))[0] or 27_000) / 1000
    ratios = filled_columns(settings.get("parent_grid_ratio", [1, 3]), grid_count)
    columns = filled_columns(settings.get("e_we", 101), grid_count)
    rows = filled_columns(settings.get("e_sn", 101), grid_count)
    follow = "true" if any(key in settings for key in _FOLLOWING_KEYS) else "false"
    lines = ["wrf:", f"  dx_km: {dx_km:g}", "  nests:"]
    parents = filled_columns(settings.get("parent_id"), grid_count)
    for index in range(1, grid_count):
        if "parent_id" in settings and parents[index] != index:
            lines.append(
                f"    # d{index + 1:02} and later grids are left out, since tcsys puts one nest in each grid."
            )
            break
        ratio = ratios[index] or 3
        dx_km /= ratio
        size_km = (max(columns[index] or 0, rows[index] or 0) - 1) * dx_km
        lines.append(f"    - {{ratio: {ratio}, size_km: {size_km:.0f}, follow: {follow}}}")
    return "\n".join(lines)
