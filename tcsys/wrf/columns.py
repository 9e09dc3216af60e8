"""A namelist's settings, and the column that many of them have for each grid.

WRF gives a grid whose column is empty the setting's default, and not its parent's value. So for a case with nests,
tcsys fills every such column from the one before it.
"""

import copy
import re
from typing import Any

# A Fortran namelist: each group's settings, by the group's name. A list has a value for each grid, or None where
# the namelist leaves that grid's unset.
Namelist = dict[str, dict[str, Any]]

# By group, the names of the settings that have a column for each grid, from WRF 4.2 to 4.6. Nudging is left out,
# so that it applies only to the grids for which it is asked. A test compares these with a built WRF's.
_PER_GRID_PATTERNS = {
    "time_control": r"""
        (start|end)_(year|month|day|hour|minute|second) | input_from_(file|hires) | fine_input_stream
        | (history|inputout|aux(hist|input)\d+)_(interval|begin|end)(_[ydhms])? | frames_per_\w+ | iofields_filename
        | mean_(diag_)?interval\w* | julyr | julday | gmt""",
    "domains": r"""
        (min|max|starting)_time_step(_den)? | target_h?cfl | max_step_increase_pct | [se]_(we|sn|vert)
        | vert_refine_method | d[xy] | grid_(id|allowed) | parent_(id|grid_ratio|time_step_ratio) | [ij]_parent_start
        | ztop | moad_\w+ | shw | vortex_interval | max_vortex_speed | corral_dist | time_to_move
        | (swap|cycle|sr)_[xy]""",
    "physics": r"""
        (mp|ra_[ls]w|bl_pbl|cu|shcu|sf_(sfclay|surface|urban|lake))_physics | (ra|bl|cu|gsm|wtd|hail)dt
        | nssl_(hail_on|ipelec) | progn | naer | sbm_diagnostics | chem_opt | wif_fire_inj | dm_has_traj
        | cu_(diag|rad_feedback) | bmj_rad_feedback | kf_edrates | sas_pgcon | shallowcu_forced_ra | shcu_aerosols_opt
        | numbins | (th|r)binsize | min(deep|shallow)freq
        | tke_budget | shinhong_tke_diag | mfshconv | grav_settling | (scalar|tracer)_pblmix | topo_(wind|shading)
        | bl_mynn_(tkeadvect|tkebudget|edmf|edmf_mom|edmf_tke|mixscalars|output|cloudmix|mixqt)
        | slope_rad | aer_(type|(aod550|angexp|ssa|asy)_(opt|val))
        | sf_surf_irr_scheme | irr_\w+ | pxlsm_(smois_init|modis_veg) | shalwater_z0
        | lakedepth_default | lake_min_elev | use_lakedepth | windfarm_(opt|wake_model|overlap_method|deg)
        | prec_acc_dt | acc_phy_tend | hailcast_opt | nudge_light\w+ | lightning_(option|dt|start_seconds)
        | flashrate_factor | iccg_\w+ | cellcount_method | cldtop_adjustment""",
    "dynamics": r"""
        (diff|km)_opt(_dfi)? | (gwd|tracer|sfs|m)_opt | zdamp | dampcoef | k[hv]dif | diff_6th_\w+ | c_[sk]
        | (sm|em)div | epssm | non_hydrostatic | time_step_sound | \w+_adv_(order|opt|dfi_opt|z) | \w+_mix[26]_off
        | top_(radiation|lid) | mix_(isotropic|upper_bound|full_fields) | tke_(upper_bound|drag_coefficient|heat_flux)
        | pert_coriolis | coriolis2d | do_(coriolis|curvature|gradp|avgflx_em|avgflx_cugd) | tenddiag""",
    "stoch": r"""
        skebs | sppt | rand_perturb | spp | spp_(conv|pbl|lsm) | stoch_\w+_opt | tot_backscat_\w+ | multi_perturb | spdt
        | (gridpt_stddev|stddev_cutoff|lengthscale|timescale)_\w+ | pert_\w+""",
    "afwa": r"afwa_\w+_opt",
    "geogrid": r"geog_data_res",
}
_PER_GRID = {group: re.compile(pattern, re.VERBOSE) for group, pattern in _PER_GRID_PATTERNS.items()}


def has_columns(group: str, key: str) -> bool:
    return group in _PER_GRID and bool(_PER_GRID[group].fullmatch(key))


def given_columns(value: Any) -> list[Any]:
    """A setting's values as the namelist gives them, from the outer grid's on."""
    return value if isinstance(value, list) else [value]


def outer_value(namelist: Namelist, group: str, key: str, default: Any = None) -> Any:
    """A setting's value for the outer grid."""
    value = given_columns(namelist.get(group, {}).get(key))[0]
    return default if value is None else value


def filled_columns(value: Any, grid_count: int) -> list[Any]:
    """A value for each grid. One that the namelist leaves unset is that of the grid's parent."""
    given = given_columns(value)
    columns = [given[0]]
    for index in range(1, grid_count):
        is_set = index < len(given) and given[index] is not None
        columns.append(given[index] if is_set else columns[-1])
    return columns


def fill_all_columns(namelist: Namelist, grid_count: int) -> Namelist:
    """A copy in which each setting that has columns has one for every grid. With one grid, nothing changes."""
    filled = copy.deepcopy(namelist)
    for group, settings in filled.items():
        for key, value in settings.items():
            if grid_count > 1 and has_columns(group, key):
                settings[key] = filled_columns(value, grid_count)
    return filled


def merge_namelists(base: Namelist, changes: Namelist) -> Namelist:
    """A copy of `base` with the settings of `changes` added, or put in place of those that it has."""
    namelist = copy.deepcopy(base)
    for group, changed_settings in changes.items():
        settings = namelist.setdefault(group, {})
        for key, value in changed_settings.items():
            # `cu_physics(2) = 0` leaves the outer grid's value as it was.
            first_is_unset = isinstance(value, list) and value[0] is None
            if first_is_unset and key in settings:
                settings[key] = [given_columns(settings[key])[0], *value[1:]]
            else:
                settings[key] = value
    return namelist
