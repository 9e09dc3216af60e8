"""WRF's physics schemes: their names, the suites that choose them, and what some of them need."""

from typing import NamedTuple

from tcsys.wrf.columns import Namelist, filled_columns, given_columns, merge_namelists, outer_value


class SchemeKind(NamedTuple):
    """One of the settings that choose a scheme: what it is called in a paper, and its usual options' names."""

    title: str
    names: dict[int, str]


# The settings that a `physics_suite` fills in.
SCHEME_KINDS = {
    "mp_physics": SchemeKind(
        "Microphysics",
        {
            1: "Kessler",
            2: "Purdue Lin",
            3: "WSM3",
            4: "WSM5",
            5: "Ferrier",
            6: "WSM6",
            7: "Goddard",
            8: "Thompson",
            10: "Morrison",
            14: "WDM5",
            16: "WDM6",
            28: "aerosol-aware Thompson",
        },
    ),
    "cu_physics": SchemeKind(
        "Cumulus",
        {
            1: "Kain-Fritsch",
            2: "Betts-Miller-Janjic",
            3: "Grell-Freitas",
            5: "Grell 3D",
            6: "Tiedtke",
            11: "multi-scale Kain-Fritsch",
            16: "new Tiedtke",
            93: "Grell-Devenyi",
        },
    ),
    "ra_lw_physics": SchemeKind("Longwave radiation", {1: "RRTM", 3: "CAM", 4: "RRTMG", 5: "new Goddard"}),
    "ra_sw_physics": SchemeKind("Shortwave radiation", {1: "Dudhia", 3: "CAM", 4: "RRTMG", 5: "new Goddard"}),
    "bl_pbl_physics": SchemeKind(
        "Boundary layer", {1: "YSU", 2: "MYJ", 5: "MYNN 2.5", 7: "ACM2", 11: "Shin-Hong"}
    ),
    "sf_sfclay_physics": SchemeKind("Surface layer", {1: "revised MM5", 2: "Eta", 5: "MYNN", 91: "MM5"}),
    "sf_surface_physics": SchemeKind(
        "Land surface", {1: "thermal diffusion", 2: "Noah", 3: "RUC", 4: "Noah-MP", 7: "Pleim-Xiu"}
    ),
}
# Each suite's options, in the order of SCHEME_KINDS.
SUITES = {"tropical": (6, 16, 4, 4, 1, 91, 2), "conus": (8, 6, 4, 4, 2, 2, 2)}
# The option that leaves the choice to the suite.
FROM_SUITE = -1

# With any of these, WRF runs on and keeps its nests still.
_IMMOVABLE_OPTIONS = {
    ("physics", "cu_physics"): (93,),
    ("physics", "ra_lw_physics"): (3,),
    ("physics", "ra_sw_physics"): (3,),
    ("physics", "sf_urban_physics"): (1, 2),
    ("physics", "sf_surface_physics"): (7,),
}
# The options of mp_physics that compute lookup tables, unless they find them in the working folder.
_THOMPSON_OPTIONS = (8, 28, 38)


def suite_name(namelist: Namelist) -> str:
    """The namelist's physics suite in lower case, or "" if it has none."""
    name = str(outer_value(namelist, "physics", "physics_suite", "none")).lower()
    return "" if name == "none" else name


def with_suite_spelt_out(namelist: Namelist, grid_count: int) -> Namelist:
    """A copy with no suite, in which each of SCHEME_KINDS lists the option that WRF uses on each grid."""
    suite_options = SUITES.get(suite_name(namelist), (FROM_SUITE,) * len(SCHEME_KINDS))
    schemes = {}
    for key, suite_option in zip(SCHEME_KINDS, suite_options, strict=True):
        options = filled_columns(namelist.get("physics", {}).get(key), grid_count)
        schemes[key] = [suite_option if option in (None, FROM_SUITE) else option for option in options]
    spelt_out = merge_namelists(namelist, {"physics": schemes})
    spelt_out["physics"].pop("physics_suite", None)
    return spelt_out


def scheme_name(key: str, option: int) -> str:
    if option == 0:
        return "none"
    name = SCHEME_KINDS[key].names.get(option)
    return f"{name} ({key} = {option})" if name else f"{key} = {option}"


def setting_that_stops_nests(namelist: Namelist, grid_count: int) -> str:
    """The first setting with which WRF moves no nest, such as "ra_lw_physics = 3", or "" if there is none."""
    for (group, key), options in _IMMOVABLE_OPTIONS.items():
        for option in filled_columns(namelist.get(group, {}).get(key), grid_count)[1:]:
            if option in options:
                return f"{key} = {option}"
    return ""


def options_with_lookup_tables(namelist: Namelist, grid_count: int) -> list[int]:
    """The microphysics options in use that build lookup tables."""
    options = with_suite_spelt_out(namelist, grid_count)["physics"]["mp_physics"]
    return sorted(set(options).intersection(_THOMPSON_OPTIONS))


def nudged_grids(namelist: Namelist, grid_count: int) -> list[int]:
    """The numbers of the grids that are nudged to the analyses during the run."""
    numbers = set()
    for key in ("grid_fdda", "grid_sfdda"):
        options = given_columns(namelist.get("fdda", {}).get(key))[:grid_count]
        numbers |= {number for number, option in enumerate(options, 1) if option}
    return sorted(numbers)


def updates_sea_temperature(namelist: Namelist) -> bool:
    return bool(outer_value(namelist, "physics", "sst_update"))


def nests_need_every_time(namelist: Namelist, grid_count: int) -> bool:
    """Whether real needs the analyses on the nests at every time, and not only at the start."""
    is_nest_nudged = max(nudged_grids(namelist, grid_count), default=1) > 1
    return grid_count > 1 and (is_nest_nudged or updates_sea_temperature(namelist))
