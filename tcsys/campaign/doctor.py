"""Prove a site: check what the site file names, and run an idealised storm through the real chain."""

import shutil
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from tcsys.campaign.campaign import Campaign
from tcsys.campaign.paths import CampaignPaths
from tcsys.core.errors import UserError
from tcsys.core.sphere import distance_km
from tcsys.site import jobs, launch, slurm
from tcsys.site.install import find_install
from tcsys.site.settings import Site
from tcsys.wrf import domain
from tcsys.wrf.case import Analyses, Case
from tcsys.wrf.synthetic import idealised
from tcsys.wrf.templates import load_templates

_HOURS, _DX_KM = 18, 45
_LAT, _LON, _EAST_KM_H, _NORTH_KM_H = 18.0, 135.0, -24.0, 10.0
# The flow carries the storm 470 km. A vortex also drifts poleward by itself, at a few km/h.
_TOLERANCE_KM = 120


class Finding(NamedTuple):
    subject: str
    sound: bool
    text: str


def examine(site: Site, site_folder: Path | None, storm_folder: Path | None) -> Iterator[Finding]:
    """Check the site, and given a folder, run the storm in it."""
    yield from check_site(site, site_folder)
    if storm_folder:
        yield check_wrf(site, storm_folder)


def check_site(site: Site, site_folder: Path | None) -> Iterator[Finding]:
    def attempt(subject: str, check: Callable[[], object], good: str) -> Finding:
        try:
            check()
        except UserError as error:
            return Finding(subject, False, str(error))
        return Finding(subject, True, good)

    if site.scheduler == "slurm":
        for section, options, script in (
            ("workers", jobs.worker_options(site), jobs.EMPTY_SCRIPT),
            ("sweep", jobs.sweep_options(site), jobs.wrapper_text(site, site.sweep, "sweep", site_folder)),
            (
                "driver",
                jobs.job_options(site, site.driver_job),
                jobs.wrapper_text(site, site.driver_job, "study", site_folder),
            ),
        ):
            yield attempt(
                section, partial(jobs.try_job, section, options, script), "SLURM would accept the job"
            )
        yield attempt("interface", lambda: slurm.node_address(site.interface), "this node has an address")
    else:
        yield Finding("scheduler", True, f"local, {site.cores(site.workers)} cores")
    if site.wrf.image or site.wrf.wrf_dir or site.wrf.wps_dir:
        yield attempt("wrf", lambda: find_install(site), "the five programs and their tables are there")
    else:
        yield Finding("wrf", True, "not set up; studies without a campaign do not need it")
    if site.sweep.image:
        yield attempt("apptainer", lambda: launch.container_help(site, "exec"), f"{site.apptainer} runs")
        if not site.sweep.image.exists():
            yield Finding("sweep.image", False, f"{site.sweep.image} does not exist; `tcsys image` builds it")
    for name, path in site.data.items():
        fault = _data_fault(name, path)
        yield Finding(f"data.{name}", not fault, f"{path} {fault}".strip())


def _data_fault(name: str, path: Path) -> str:
    if name != name.lower() and name.lower() in ("geog", *get_args(Analyses)):
        return f"will not be used; write its name as {name.lower()}"
    if name == "geog" and not any(path.glob("*/index")):
        return "holds no data set of WPS's geography; unpack the mandatory ones into it"
    if not path.exists():
        return "does not exist; mend the path, or let `tcsys fetch` make it"
    return ""


def idealised_case() -> Case:
    start = Case(
        storm="idealised",
        init=datetime(2018, 8, 1),
        member="control",
        hours=_HOURS,
        lat=_LAT,
        lon=_LON,
        east_km_h=_EAST_KM_H,
        north_km_h=_NORTH_KM_H,
        domain=domain.around([_LAT], [_LON], 0, _DX_KM),
        analyses="idealised",
        templates=load_templates(None, "idealised", "fixed", _DX_KM),
    )
    lat, lon = idealised.steered_position(start, _HOURS)
    return start.model_copy(update={"domain": domain.around([_LAT, lat], [_LON, lon], 450, _DX_KM)})


def check_wrf(site: Site, folder: Path) -> Finding:
    """Run the storm afresh through the site's scheduler, in `folder`, which the compute nodes must see."""
    case = idealised_case()
    paths = CampaignPaths(
        folder=folder, scratch=(site.scratch / "tcsys-doctor" if site.scratch else folder / "scratch")
    )
    for old in (paths.case(case.key).record, paths.case(case.key).work):
        shutil.rmtree(old, ignore_errors=True)
    campaign = Campaign(lambda: [case], "doctor", site, paths)
    try:
        (state,) = campaign.run().values()
    except UserError as error:
        failed = any(state.cause for state in campaign.states().values())
        return Finding("idealised storm", False, campaign.logs() if failed else str(error))
    assert state.track is not None
    if state.track.ending != "complete":
        return Finding("idealised storm", False, f"WRF ran, but the tracker says: {state.track.ending}")
    end = state.track.fixes[-1]
    moved = float(distance_km(case.lat, case.lon, end.lat, end.lon))
    miss = float(distance_km(*idealised.steered_position(case, _HOURS), end.lat, end.lon))
    text = (
        f"{state.provenance['wrf'].removeprefix('OUTPUT FROM ')} moved it {moved:.0f} km in {_HOURS} h, to "
        f"{miss:.0f} km from where the flow takes it (limit {_TOLERANCE_KM} km), in {state.attempts[-1].seconds:.0f} s "
        f"on {state.attempts[-1].ranks} ranks"
    )
    return Finding("idealised storm", miss <= _TOLERANCE_KM, text)
