"""The table of a campaign's grids, physics and WRF version, for the Methods section of a paper."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from tcsys.campaign.state import CaseState
from tcsys.wrf import nest_settings, physics
from tcsys.wrf.case import Case
from tcsys.wrf.columns import Namelist, filled_columns, outer_value
from tcsys.wrf.domain import longest_step_dividing

_SOURCES = {
    "fnl": "NCEP FNL analyses",
    "era5": "ERA5 reanalysis",
    "gfs": "the NCEP GFS forecast from the start",
    "idealised": "synthetic, of an idealised vortex",
}
_STOCHASTIC_SWITCHES = (
    "skebs",
    "sppt",
    "spp",
    "spp_conv",
    "spp_pbl",
    "spp_lsm",
    "multi_perturb",
    "perturb_bdy",
)
_PROJECTIONS = {"mercator": "Mercator", "lambert": "Lambert conformal"}


def configuration_table(cases: Sequence[Case], states: Sequence[CaseState]) -> pd.DataFrame:
    """The columns `setting`, `value` and `cases`, for the cases that are done. A setting has a row for each value."""
    done = [(case, state) for case, state in zip(cases, states, strict=True) if state.state == "done"]
    done_cases = [case for case, _ in done]
    cases_by_value: dict[str, dict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
    outer_size = _outer_size(done_cases) if done else ""
    for case, state in done:
        for setting, value in _describe(case, state, outer_size).items():
            cases_by_value[setting][value].append(case)
    rows = [
        (setting, value, _name_cases(chosen, done_cases))
        for setting, values in cases_by_value.items()
        for value, chosen in values.items()
    ]
    return pd.DataFrame(rows, columns=["setting", "value", "cases"])


def _describe(case: Case, state: CaseState, outer_size: str) -> dict[str, str]:
    namelist = case.templates.wrf
    title = state.provenance.get("wrf", "not recorded")
    settings = {
        "Model": title.removeprefix("OUTPUT FROM ").removesuffix(" MODEL"),
        "Initial and boundary conditions": f"{_SOURCES[case.analyses]}, every {case.boundary_seconds // 3600} h",
        "Length of run": f"{case.hours} h, with output every {case.output_hours} h",
        "Projection": _PROJECTIONS[case.domain.projection],
        "Grid d01": f"{case.domain.dx_km:g} km, {outer_size}",
    }
    feedback = "two-way" if outer_value(namelist, "domains", "feedback", 1) else "one-way"
    movement = "follows the vortex" if case.follows else "fixed"
    for grid in case.grids[1:]:
        size = f"{grid.columns} x {grid.rows} cells"
        settings[f"Grid d{grid.number:02}"] = f"{grid.dx_km:.4g} km, {size}, {feedback}, {movement}"
    settings["Vertical levels"] = f"{case.levels}, up to {case.templates.top_pa / 100:g} hPa"
    is_adaptive = outer_value(namelist, "domains", "use_adaptive_time_step")
    # Release 0.1.0 did not fit the step to the user's streams.
    step_s = (
        longest_step_dividing([], case.domain.step_limit_s) if state.is_of_first_release else case.time_step()
    )
    step = "adaptive" if is_adaptive else f"{step_s} s"
    settings["Time step of d01"] = f"after a blow-up, {state.repair}" if state.repair else step

    grid_count = len(case.grids)
    schemes = physics.with_suite_spelt_out(namelist, grid_count)["physics"]
    outer_cumulus = schemes["cu_physics"][0]
    schemes["cu_physics"] = [
        outer_cumulus if option == physics.FROM_SUITE else option
        for option in nest_settings.cumulus_options(case)
    ]
    for key, kind in physics.SCHEME_KINDS.items():
        settings[kind.title] = _by_grid([physics.scheme_name(key, option) for option in schemes[key]])
    radiation_minutes = filled_columns(namelist["physics"]["radt"], grid_count)
    settings["Interval of radiation"] = _by_grid([f"{minutes:g} min" for minutes in radiation_minutes])
    nudged = physics.nudged_grids(namelist, grid_count)
    settings["Nudging"] = "on " + ", ".join(f"d{number:02}" for number in nudged) if nudged else "none"
    settings["Sea temperature"] = _sea_temperature(namelist)
    settings["Random perturbations"] = _perturbations(namelist)
    return settings


def _sea_temperature(namelist: Namelist) -> str:
    if option := outer_value(namelist, "physics", "sf_ocean_physics"):
        return f"from an ocean model (sf_ocean_physics = {option})"
    return "updated from the analyses" if physics.updates_sea_temperature(namelist) else "as at the start"


def _perturbations(namelist: Namelist) -> str:
    schemes = [key.upper() for key in _STOCHASTIC_SWITCHES if outer_value(namelist, "stoch", key)]
    seed = outer_value(namelist, "stoch", "nens", 1)
    return f"{', '.join(schemes)}, seed {seed}" if schemes else "none"


def _by_grid(values: Sequence[str]) -> str:
    if len(set(values)) == 1:
        return values[0]
    return "; ".join(f"d{number:02}: {value}" for number, value in enumerate(values, 1))


def _outer_size(cases: Sequence[Case]) -> str:
    """Such as "120 to 141 x 98 to 113 cells", since each storm has its own outer grid."""
    spans = []
    for sizes in ([case.domain.e_we - 1 for case in cases], [case.domain.e_sn - 1 for case in cases]):
        spans.append(str(sizes[0]) if min(sizes) == max(sizes) else f"{min(sizes)} to {max(sizes)}")
    return f"{' x '.join(spans)} cells"


def _name_cases(chosen: Sequence[Case], all_cases: Sequence[Case]) -> str:
    """ "all", or the members if these are all of their cases, or else their number."""
    if len(chosen) == len(all_cases):
        return "all"
    members = dict.fromkeys(case.member for case in chosen)
    if len(chosen) == sum(case.member in members for case in all_cases):
        return f"member {', '.join(members)}"
    return f"{len(chosen)} of {len(all_cases)}"
