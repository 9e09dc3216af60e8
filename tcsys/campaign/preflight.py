"""Check all that can be checked before the first core-hour, and turn the cases that pass into orders."""

import math
import shutil
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from tcsys.campaign.analyses import open_archive, plan_conversions
from tcsys.campaign.case_job import CaseJob
from tcsys.campaign.paths import CampaignPaths
from tcsys.core.console import say
from tcsys.core.errors import CaseFailure, UserError
from tcsys.core.grib import Piece
from tcsys.core.storage import checksum
from tcsys.site import jobs
from tcsys.site.install import Install, find_install
from tcsys.site.settings import Site
from tcsys.wrf.case import AnalysisTime, Case
from tcsys.wrf.synthetic import idealised

# Measured on studies/idealised.yaml; see docs/performance.md.
CORE_SECONDS_PER_CELL_STEP = 4.4e-6
# In single-precision 3-D fields: an output time, a met_em file, and wrfinput or a restart.
_OUTPUT_FIELDS, _MET_FIELDS, _STATE_FIELDS = 10, 10, 130
_GLOBAL_ANALYSIS_BYTES = {"fnl": 40e6, "era5": 850e6, "idealised": 0}
# GFS comes on several grids, so its scratch is this many times its messages' bytes.
_GFS_UNPACKING = 5
# Twice what wrf takes with the paper's physics.
_MEMORY_BYTES_PER_POINT = 2500
# Each core should see at least this many cases, or too many stand idle while the last ones finish.
_CASES_IN_TURN = 4
# A job's time limit loses the work since the last restart file, so a job should see many of them.
_RESTARTS_A_JOB = 10


def prepare(
    cases: Sequence[Case], site: Site, paths: CampaignPaths, rehearsal: bool
) -> tuple[list[CaseJob], dict[str, CaseFailure]]:
    """Print the cost. Returns the orders, and the fault of each case whose analyses are bad, by its key."""
    paths.scratch.mkdir(parents=True, exist_ok=True)
    paths.folder.mkdir(parents=True, exist_ok=True)
    if site.scheduler == "slurm":
        jobs.try_job("workers", [*jobs.worker_options(site), *jobs.working_in(paths.folder, "worker")])
    install = find_install(site) if site.wrf.image or not rehearsal else None
    links = dict(install.tables) if install else {}
    pieces: dict[AnalysisTime, list[Piece]] = {}
    faults: dict[str, CaseFailure] = {}
    if not rehearsal:
        links["geog"] = _geography(cases[0], site, paths)
        if cases[0].analyses != "idealised":
            pieces, faults = _survey(cases, site)
    cores = site.cores(site.workers) * site.workers.nodes
    all_cores = cores * (site.workers.jobs if site.scheduler == "slurm" else 1)
    max_ranks = 1 if site.wrf.launcher == "none" else min(site.wrf.ranks, cores)
    sound = [case for case in cases if case.key not in faults]
    steps_a_core = sum(case.cell_steps for case in sound) / all_cores
    provenance = {"tcsys": version("tcsys")} | build_provenance(site, install)
    conversions = plan_conversions(sound, pieces, paths)
    orders = [
        CaseJob(
            case=case,
            site=site,
            paths=paths,
            mesh=case.domain.mesh(min(_ranks(case, site, steps_a_core), max_ranks)),
            links=links,
            programs=install.programs if install else {},
            conversions=conversions[case.key],
            rehearsal=rehearsal,
            provenance=provenance,
        )
        for case in sound
    ]
    if orders:
        _check_cost(orders, all_cores)
    return orders, faults


def build_provenance(site: Site, install: Install | None) -> dict[str, str]:
    """What a case records of the WRF that the site has now."""
    provenance = {"wrf_checksum": install.wrf_checksum} if install else {}
    if image := site.wrf.image:
        provenance["image"] = str(image)
        provenance["image_digest"] = checksum(image) if image.is_file() else "a sandbox"
    return provenance


def _ranks(case: Case, site: Site, steps_a_core: float) -> int:
    """The fewest ranks that will do, since each further one costs core-hours. It is a power of two, to pack well."""
    to_restart_s = case.cell_steps * CORE_SECONDS_PER_CELL_STEP * min(site.wrf.restart_hours / case.hours, 1)
    needs = (
        1,
        _CASES_IN_TURN * case.cell_steps / steps_a_core,
        case.points * _MEMORY_BYTES_PER_POINT / (site.workers.memory_per_core_gb * 2**30),
        _RESTARTS_A_JOB * to_restart_s / site.workers.seconds,
    )
    return 1 << math.ceil(math.log2(max(needs)))


def _geography(case: Case, site: Site, paths: CampaignPaths) -> Path:
    if case.analyses == "idealised":
        idealised.write_geography(paths.idealised_geography)
        return paths.idealised_geography
    folder = site.data_folder("geog")
    default = case.templates.wps.get("geogrid", {}).get("geog_data_res", "default") == "default"
    for name in idealised.DEFAULT_GEOGRAPHY if default else ():
        if not ((folder / name / "index").is_file() and any((folder / name).glob("[0-9]*"))):
            raise UserError(f"site.yaml: data.geog: {folder} lacks {name}, one of WPS's mandatory data sets")
    return folder


def _survey(
    cases: Sequence[Case], site: Site
) -> tuple[dict[AnalysisTime, list[Piece]], dict[str, CaseFailure]]:
    times = {when for case in cases for when in case.analysis_times}
    pieces, bad = open_archive(site, cases[0]).survey(times)
    faults = {case.key: bad[when] for case in cases for when in reversed(case.analysis_times) if when in bad}
    if bad:
        say(
            f"warning: {len(faults)} cases cannot run, since {len(bad)} of {len(times)} analysis times are missing or "
            f"damaged. The first: {bad[min(bad)].detail}"
        )
    return pieces, faults


def _analysis_bytes(order: CaseJob) -> float:
    """The scratch that a case's converted analyses take."""
    if order.case.analyses != "gfs":
        return _GLOBAL_ANALYSIS_BYTES[order.case.analyses] * len(order.conversions)
    pieces = (piece for conversion in order.conversions.values() for piece in conversion.pieces)
    return _GFS_UNPACKING * sum(piece.end - piece.start for piece in pieces)


def _check_cost(orders: list[CaseJob], cores: int) -> None:
    site, paths = orders[0].site, orders[0].paths
    kept, working = 0.0, []
    for order in orders:
        case = order.case
        field_bytes, times = 4 * case.points, len(case.times)
        kept += field_bytes * _OUTPUT_FIELDS * times * (site.wrf.keep != "track")
        states = 1 + case.hours // site.wrf.restart_hours
        fields = (_OUTPUT_FIELDS + _MET_FIELDS) * times + _STATE_FIELDS * states
        working.append(field_bytes * fields + _analysis_bytes(order))
    at_once = len(orders) if site.wrf.keep == "everything" else max(cores // min(o.ranks for o in orders), 1)
    scratch = sum(sorted(working)[-at_once:])
    hours = sum(order.case.cell_steps for order in orders) * CORE_SECONDS_PER_CELL_STEP / 3600
    cost = f"about {hours:.3g} core-hours, {kept / 1e9:.3g} GB kept and {scratch / 1e9:.3g} GB of scratch"
    if orders[0].rehearsal:
        return say(
            f"Rehearsing {len(orders)} cases with a stand-in for WRF. For real they would take {cost}."
        )
    say(f"Cases to run: {len(orders)}, for {cost}.")
    shared = paths.scratch.stat().st_dev == paths.folder.stat().st_dev
    for folder, need in (
        [(paths.folder, kept + scratch)] if shared else [(paths.folder, kept), (paths.scratch, scratch)]
    ):
        if (free := shutil.disk_usage(folder).free) < need:
            raise UserError(
                f"{folder} has {free / 1e9:.3g} GB free and the campaign needs {need / 1e9:.3g} GB; "
                "set `scratch`, `wrf.keep: track` or fewer `workers` in site.yaml"
            )
    return None
