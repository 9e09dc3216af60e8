"""`tcsys doctor`: check what the site file names, and run an idealised storm through the site's WPS and WRF."""

import shutil
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from tcsys.campaign.campaign import Campaign
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import CaseState
from tcsys.core.errors import UserError
from tcsys.core.sphere import distance_km
from tcsys.site import jobs, launch, slurm
from tcsys.site.install import find_install
from tcsys.site.settings import Site
from tcsys.wrf import domain
from tcsys.wrf.case import AnalysisKind, Case
from tcsys.wrf.synthetic.vortex import steered_position
from tcsys.wrf.templates import load_templates
from tcsys.wrf.user_settings import StudyChoices

# The idealised storm.
_STORM_SUBJECT = "idealised storm"
_HOURS = 18
_DX_KM = 45
_MARGIN_KM = 450
_START_LAT = 18.0
_START_LON = 135.0
_EAST_KM_H = -24.0
_NORTH_KM_H = 10.0
# The steering flow carries the storm 470 km. A vortex also drifts poleward by itself, at a few km/h.
_TOLERANCE_KM = 120


class Finding(NamedTuple):
    """The result of one check. `subject` is what was checked, usually a key of site.yaml."""

    subject: str
    passed: bool
    text: str


def run_checks(site: Site, site_folder: Path | None, storm_folder: Path | None) -> Iterator[Finding]:
    """Check the site. Given a `storm_folder`, also run the idealised storm in it."""
    yield from check_site(site, site_folder)
    if storm_folder:
        yield check_wrf(site, storm_folder)


def check_site(site: Site, site_folder: Path | None) -> Iterator[Finding]:
    """Check the scheduler, the WRF install, the image and the data folders. No job is submitted."""
    if site.scheduler == "slurm":
        yield from _check_slurm(site, site_folder)
    else:
        yield _success("scheduler", f"local, {site.cores(site.workers)} cores")
    if site.wrf.image or site.wrf.wrf_dir or site.wrf.wps_dir:
        yield _check_install(site)
    else:
        yield _success("wrf", "not set up; studies without a campaign do not need it")
    if site.sweep.image:
        yield _run_check("apptainer", partial(launch.container_help, site, "exec"), f"{site.apptainer} runs")
        if not site.sweep.image.exists():
            yield _fault("sweep.image", f"{site.sweep.image} does not exist; `tcsys image` builds it")
    for name, path in site.data.items():
        yield _check_data(name, path)


def idealised_case() -> Case:
    """Return the doctor's case: a vortex in a uniform flow, in a domain that holds its whole path."""
    case = Case(
        storm="idealised",
        init=datetime(2018, 8, 1),
        member="control",
        hours=_HOURS,
        lat=_START_LAT,
        lon=_START_LON,
        east_km_h=_EAST_KM_H,
        north_km_h=_NORTH_KM_H,
        domain=domain.around([_START_LAT], [_START_LON], 0, _DX_KM),
        analyses="idealised",
        templates=load_templates(None, StudyChoices(analyses="idealised", stepping="fixed", dx_km=_DX_KM)),
    )
    end_lat, end_lon = steered_position(case, _HOURS)
    whole_path = domain.around([_START_LAT, end_lat], [_START_LON, end_lon], _MARGIN_KM, _DX_KM)
    return case.model_copy(update={"domain": whole_path})


def check_wrf(site: Site, folder: Path) -> Finding:
    """Run the idealised storm afresh through the site's scheduler, in `folder`, which the compute nodes must see."""
    case = idealised_case()
    scratch = site.scratch / "tcsys-doctor" if site.scratch else folder / "scratch"
    paths = CampaignPaths(folder=folder, scratch=scratch)
    shutil.rmtree(paths.case(case.key).record, ignore_errors=True)
    shutil.rmtree(paths.case(case.key).work, ignore_errors=True)
    campaign = Campaign(plan=lambda: [case], settings="doctor", site=site, paths=paths)
    try:
        (state,) = campaign.run().values()
    except UserError as error:
        case_failed = any(state.cause for state in campaign.states().values())
        return _fault(_STORM_SUBJECT, campaign.logs() if case_failed else str(error))
    return _check_track(case, state)


def _check_track(case: Case, state: CaseState) -> Finding:
    """Compare the storm's last fix with where the steering flow takes it."""
    assert state.track is not None
    if state.track.ending != "complete":
        return _fault(_STORM_SUBJECT, f"WRF ran, but the tracker says: {state.track.ending}")
    last_fix = state.track.fixes[-1]
    steered_lat, steered_lon = steered_position(case, _HOURS)
    moved_km = float(distance_km(case.lat, case.lon, last_fix.lat, last_fix.lon))
    error_km = float(distance_km(steered_lat, steered_lon, last_fix.lat, last_fix.lon))
    wrf_version = state.provenance["wrf"].removeprefix("OUTPUT FROM ")
    attempt = state.attempts[-1]
    text = (
        f"{wrf_version} moved it {moved_km:.0f} km in {_HOURS} h, to {error_km:.0f} km from where the flow takes it "
        f"(limit {_TOLERANCE_KM} km), in {attempt.seconds:.0f} s on {attempt.ranks} ranks"
    )
    return _success(_STORM_SUBJECT, text) if error_km <= _TOLERANCE_KM else _fault(_STORM_SUBJECT, text)


def _check_slurm(site: Site, site_folder: Path | None) -> Iterator[Finding]:
    sweep_script = jobs.wrapper_text(site, site.sweep, "sweep", site_folder)
    driver_script = jobs.wrapper_text(site, site.driver_job, "study", site_folder)
    for section, options, script in (
        ("workers", jobs.worker_options(site), jobs.EMPTY_SCRIPT),
        ("sweep", jobs.sweep_options(site), sweep_script),
        ("driver", jobs.job_options(site, site.driver_job), driver_script),
    ):
        yield _run_check(
            section, partial(jobs.check_job, section, options, script), "SLURM would accept the job"
        )
    yield _run_check("interface", partial(slurm.node_address, site.interface), "this node has an address")


def _check_install(site: Site) -> Finding:
    try:
        install = find_install(site)
    except UserError as error:
        return _fault("wrf", str(error))
    nests = "its nests can follow a storm" if install.follows_vortex else "it can run fixed nests only"
    return _success("wrf", f"the five programs and their tables are there, and {nests}")


def _check_data(name: str, path: Path) -> Finding:
    subject = f"data.{name}"
    if name != name.lower() and name.lower() in ("geog", *get_args(AnalysisKind)):
        return _fault(subject, f"{path} will not be used; write its name as {name.lower()}")
    if name == "geog" and not any(path.glob("*/index")):
        return _fault(
            subject, f"{path} holds no data set of WPS's geography; unpack the mandatory ones into it"
        )
    if not path.exists():
        return _fault(subject, f"{path} does not exist; mend the path, or let `tcsys fetch` make it")
    return _success(subject, str(path))


def _run_check(subject: str, check: Callable[[], object], text_if_passed: str) -> Finding:
    """Run a check that fails by raising UserError."""
    try:
        check()
    except UserError as error:
        return _fault(subject, str(error))
    return _success(subject, text_if_passed)


def _success(subject: str, text: str) -> Finding:
    return Finding(subject=subject, passed=True, text=text)


def _fault(subject: str, text: str) -> Finding:
    return Finding(subject=subject, passed=False, text=text)
