"""Check all that can be checked before the first core-hour, and make a task of each case that passes."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tcsys.campaign.analyses import open_archive, plan_conversions
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.speeds import SiteSpeeds
from tcsys.campaign.state import Provenance
from tcsys.campaign.task import CaseTask
from tcsys.core.console import say
from tcsys.core.errors import CaseFailure, UserError
from tcsys.core.grib import ByteRange
from tcsys.core.storage import checksum
from tcsys.core.versions import VERSION
from tcsys.site import jobs
from tcsys.site.install import InstalledFiles, find_install
from tcsys.site.settings import Site
from tcsys.wrf.case import AnalysisTime, Case
from tcsys.wrf.columns import given_columns
from tcsys.wrf.streams import HISTORY
from tcsys.wrf.synthetic.geography import DEFAULT_GEOGRAPHY, write_geography

# The sizes of files, counted in single-precision 3-D fields.
_BYTES_PER_VALUE = 4
_WRFOUT_FIELDS = 10
_MET_EM_FIELDS = 10
# WRF's full history. An auxiliary stream is taken to be as large as a wrfout file.
_HISTORY_FIELDS = 25
_RESTART_FIELDS = 130
# The size of one time after ungrib.
_CONVERSION_BYTES = {"fnl": 40e6, "era5": 850e6, "idealised": 0}
# GFS comes on several grids, so its size after ungrib is taken as this many times its messages' bytes.
_GFS_UNPACKING_RATIO = 5
# Twice what wrf takes with the paper's physics.
_MEMORY_BYTES_PER_POINT = 2500
# Each core should run at least this many cases, or too many cores stand idle while the last cases finish.
_MIN_CASES_PER_CORE = 4
# A SLURM job's time limit loses the work since the last restart file, so a job should write many of them.
_MIN_RESTARTS_PER_JOB = 10


class _Cost(NamedTuple):
    """An estimate. `kept_bytes` stay in the campaign's folder, and `scratch_bytes` is the peak in scratch."""

    core_hours: float
    kept_bytes: float
    scratch_bytes: float

    def __str__(self) -> str:
        return (
            f"about {self.core_hours:.3g} core-hours, {self.kept_bytes / 1e9:.3g} GB kept and "
            f"{self.scratch_bytes / 1e9:.3g} GB of scratch"
        )


def prepare(
    cases: Sequence[Case], site: Site, paths: CampaignPaths, rehearsal: bool
) -> tuple[list[CaseTask], dict[str, CaseFailure]]:
    """Check the SLURM job, the install, the geography, the analyses and the disks, and print the cost.

    Returns a task for each case that can run, and the failure of each case whose analyses are missing or damaged,
    by its key. A fault that would stop every case raises UserError.
    """
    paths.scratch.mkdir(parents=True, exist_ok=True)
    paths.folder.mkdir(parents=True, exist_ok=True)
    if site.scheduler == "slurm":
        jobs.check_job(
            "workers", [*jobs.worker_options(site), *jobs.working_folder_options(paths.folder, "worker")]
        )
    # A rehearsal needs no WRF, but it does enter the site's image if there is one.
    install = find_install(site) if site.wrf.image or not rehearsal else None
    if install and cases[0].follows and not install.follows_vortex:
        raise UserError(
            f"wrf.nests: {install.programs['wrf']} was not built to follow a vortex. Set `follow: false` for a fixed "
            "nest over the likely track, or use a WRF that was configured with nesting option 3 (vortex following)"
        )
    for notice in dict.fromkeys(notice for case in cases for notice in case.templates.notices):
        say(notice)
    links = dict(install.tables) if install else {}
    ranges_by_time: dict[AnalysisTime, list[ByteRange]] = {}
    failures: dict[str, CaseFailure] = {}
    if not rehearsal:
        links["geog"] = _prepare_geography(cases[0], site, paths)
        if cases[0].analyses != "idealised":
            ranges_by_time, failures = _find_analyses(cases, site)
    runnable_cases = [case for case in cases if case.key not in failures]
    speeds = SiteSpeeds(paths, install.wrf_checksum if install else None)
    core_seconds = {case.key: speeds.core_seconds(case) for case in runnable_cases}
    campaign_seconds = sum(core_seconds.values()) / total_cores(site)
    provenance = {"tcsys": VERSION} | wrf_provenance(site, install)
    conversions = plan_conversions(runnable_cases, ranges_by_time, paths)
    tasks = [
        CaseTask(
            case=case,
            site=site,
            paths=paths,
            mesh=case.mesh(_choose_ranks(case, site, core_seconds[case.key], campaign_seconds)),
            links=links,
            programs=install.programs if install else {},
            conversions=conversions[case.key],
            rehearsal=rehearsal,
            provenance=provenance,
        )
        for case in runnable_cases
    ]
    if not tasks:
        return tasks, failures
    cost = _estimate_cost(tasks, site, sum(core_seconds.values()))
    if rehearsal:
        say(f"Rehearsing {len(tasks)} cases with a stand-in for WRF. For real they would take {cost}.")
    else:
        say(f"Cases to run: {len(tasks)}, for {cost}.")
        if speeds.case_count:
            say(f"That is at the speed of the cases that this WRF has finished here ({speeds.case_count}).")
        _check_disk_space(cost, paths)
    return tasks, failures


def wrf_provenance(site: Site, install: InstalledFiles | None) -> Provenance:
    """Return what a case would record of the WRF that the site has now."""
    provenance = {"wrf_checksum": install.wrf_checksum} if install else {}
    if image := site.wrf.image:
        provenance["image"] = str(image)
        provenance["image_digest"] = checksum(image) if image.is_file() else "a sandbox"
    return provenance


def total_cores(site: Site) -> int:
    """Return the cores of all the workers that the site lets a campaign have."""
    workers = site.workers.jobs if site.scheduler == "slurm" else 1
    return site.cores_per_worker * workers


def _choose_ranks(case: Case, site: Site, core_seconds: float, campaign_seconds: float) -> int:
    """Return the fewest MPI ranks that will do, since each further one costs core-hours.

    The number is a power of two, so that cases pack well on a worker, unless the site's limit is lower.
    `core_seconds` is the case's expected cost, and `campaign_seconds` the campaign's time with all its cores busy.
    """
    if site.wrf.launcher == "none":
        return 1
    share_between_restarts = min(site.wrf.restart_hours / case.hours, 1)
    core_seconds_between_restarts = core_seconds * share_between_restarts
    ranks_for_balance = _MIN_CASES_PER_CORE * core_seconds / campaign_seconds
    ranks_for_memory = case.points * _MEMORY_BYTES_PER_POINT / (site.workers.memory_per_core_gb * 2**30)
    ranks_for_walltime = _MIN_RESTARTS_PER_JOB * core_seconds_between_restarts / site.workers.walltime_seconds
    ranks_needed = max(1, ranks_for_balance, ranks_for_memory, ranks_for_walltime)
    power_of_two: int = 2 ** math.ceil(math.log2(ranks_needed))
    return min(power_of_two, site.wrf.ranks, site.cores_per_worker)


def _prepare_geography(case: Case, site: Site, paths: CampaignPaths) -> Path:
    """Return the folder of WPS's geography. It is written for idealised cases, and checked for the others."""
    if case.analyses == "idealised":
        write_geography(paths.idealised_geography)
        return paths.idealised_geography
    folder = site.data_folder("geog")
    if "default" not in given_columns(case.templates.wps["geogrid"]["geog_data_res"]):
        return folder
    for name in DEFAULT_GEOGRAPHY:
        data_set = folder / name
        # A data set is an index and its tiles, whose names start with a digit.
        if not ((data_set / "index").is_file() and any(data_set.glob("[0-9]*"))):
            raise UserError(f"site.yaml: data.geog: {folder} lacks {name}, one of WPS's mandatory data sets")
    return folder


def _find_analyses(
    cases: Sequence[Case], site: Site
) -> tuple[dict[AnalysisTime, list[ByteRange]], dict[str, CaseFailure]]:
    """Return the GRIB messages of each good time, and by case key the failure of that case's first bad time."""
    times = {time for case in cases for time in case.analysis_times}
    ranges_by_time, failures_by_time = open_archive(site, cases[0]).survey(times)
    failures = {}
    for case in cases:
        if bad_times := [time for time in case.analysis_times if time in failures_by_time]:
            failures[case.key] = failures_by_time[bad_times[0]]
    if failures_by_time:
        first_failure = failures_by_time[min(failures_by_time)]
        say(
            f"warning: {len(failures)} cases cannot run, since {len(failures_by_time)} of {len(times)} analysis "
            f"times are missing or damaged. The first: {first_failure.detail}"
        )
    return ranges_by_time, failures


def _estimate_cost(tasks: Sequence[CaseTask], site: Site, core_seconds: float) -> _Cost:
    kept_bytes = sum(_stream_bytes(task.case) for task in tasks)
    if site.wrf.keep != "track":
        kept_bytes += sum(_wrfout_bytes(task.case) for task in tasks)
    if site.wrf.keep == "everything":
        cases_in_scratch = len(tasks)
    else:
        fewest_ranks = min(task.ranks for task in tasks)
        cases_in_scratch = max(total_cores(site) // fewest_ranks, 1)
    scratch_sizes = sorted(_scratch_bytes(task) for task in tasks)
    return _Cost(
        core_hours=core_seconds / 3600,
        kept_bytes=kept_bytes,
        scratch_bytes=sum(scratch_sizes[-cases_in_scratch:]),
    )


def _field_bytes(case: Case) -> int:
    return _BYTES_PER_VALUE * case.points


def _wrfout_bytes(case: Case) -> int:
    return _field_bytes(case) * _WRFOUT_FIELDS * len(case.output_times)


def _stream_bytes(case: Case) -> int:
    values = 0
    for stream in case.streams:
        fields = _HISTORY_FIELDS if stream.name == HISTORY else _WRFOUT_FIELDS
        for grid, interval_s in zip(case.grids, stream.intervals_s, strict=True):
            if interval_s:
                values += fields * grid.cells * case.levels * (1 + case.hours * 3600 // interval_s)
    return _BYTES_PER_VALUE * values


def _scratch_bytes(task: CaseTask) -> float:
    case = task.case
    # wrfinput is about as large as a restart file.
    restart_files = 1 + case.hours // task.site.wrf.restart_hours
    fields = _MET_EM_FIELDS * len(case.times) + _RESTART_FIELDS * restart_files
    return _field_bytes(case) * fields + _wrfout_bytes(case) + _stream_bytes(case) + _conversion_bytes(task)


def _conversion_bytes(task: CaseTask) -> float:
    if task.case.analyses != "gfs":
        return _CONVERSION_BYTES[task.case.analyses] * len(task.conversions)
    byte_ranges = [
        byte_range for conversion in task.conversions.values() for byte_range in conversion.byte_ranges
    ]
    return _GFS_UNPACKING_RATIO * sum(byte_range.end - byte_range.start for byte_range in byte_ranges)


def _check_disk_space(cost: _Cost, paths: CampaignPaths) -> None:
    on_one_disk = paths.scratch.stat().st_dev == paths.folder.stat().st_dev
    if on_one_disk:
        needs = {paths.folder: cost.kept_bytes + cost.scratch_bytes}
    else:
        needs = {paths.folder: cost.kept_bytes, paths.scratch: cost.scratch_bytes}
    for folder, needed_bytes in needs.items():
        free_bytes = shutil.disk_usage(folder).free
        if free_bytes < needed_bytes:
            raise UserError(
                f"{folder} has {free_bytes / 1e9:.3g} GB free and the campaign needs {needed_bytes / 1e9:.3g} GB; "
                "set `scratch`, `wrf.keep: track` or fewer `workers` in site.yaml"
            )
