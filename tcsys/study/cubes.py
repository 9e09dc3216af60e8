"""A study's cubes: which fixes and runs need one, and where the fields come from."""

from collections.abc import Sequence
from datetime import datetime

import pandas as pd

from tcsys.campaign.campaign import Campaign
from tcsys.core.errors import NoCubes, UserError
from tcsys.cubes.analysis import analysis_cubes
from tcsys.cubes.cubes import Cubes
from tcsys.cubes.forecast import WrfOutput, wrf_cubes
from tcsys.cubes.getvar import check_wrf_fields
from tcsys.samples.extras import ANALYSES, MODEL_FIELDS, history_fixes
from tcsys.site.settings import Site
from tcsys.study import labels
from tcsys.study.paths import StudyPaths
from tcsys.study.settings import StudySettings
from tcsys.wrf.case import Case


def study_cubes(
    settings: StudySettings,
    sources: Sequence[str],
    tracks: pd.DataFrame,
    guidance: pd.DataFrame | None,
    campaign: Campaign | None,
    paths: StudyPaths,
    may_extract: bool,
) -> dict[str, Cubes]:
    """Cubes from the analyses in `sources`, and of WRF's fields if the study names any. Raises NoCubes."""
    cubes = {}
    if sources:
        cubes[ANALYSES] = analysis_cubes(
            sources, history_fixes(tracks, guidance), settings.cubes, paths.cubes, may_extract
        )
    if campaign and settings.cubes.wrf:
        runs = _runs(settings, campaign)
        cubes[MODEL_FIELDS] = wrf_cubes(
            runs, (0, *settings.leads), settings.cubes, paths.cubes, may_extract=may_extract
        )
    if not cubes:
        raise NoCubes("it needs fields round the storm, and the study has no cubes.paths")
    return cubes


def check_wrf_cubes(settings: StudySettings, site: Site, case: Case) -> None:
    if site.wrf.keep == "track":
        raise UserError("cubes.wrf needs WRF's output, which `wrf.keep: track` in site.yaml would delete")
    check_wrf_fields(settings.cubes, case.templates.output_fields)


def _runs(settings: StudySettings, campaign: Campaign) -> list[WrfOutput]:
    """The runs of the member that is corrected, or for the ensemble's mean those of the first."""
    members = [member.name for member in settings.wrf.members]
    aid = settings.guidance and settings.guidance.aid
    member = next((name for name in members if aid == f"{settings.wrf_name}-{name}"), members[0])
    return [
        WrfOutput(
            storm=entry.storm,
            init=datetime.fromisoformat(entry.init),
            files=list(campaign.paths.case(entry.key).output.glob("wrfout*")),
            track=pd.DataFrame(
                [(fix.time, fix.lat, fix.lon) for fix in state.track.fixes], columns=["time", "lat", "lon"]
            ),
            observed_domain=settings.wrf.domain.rule == "observed",
            basis=labels.basis(settings.wrf),
        )
        for entry, state in campaign.planned_states().items()
        if entry.member == member and state.track
    ]
