"""A study's cubes: which fixes and WRF runs need one, and where the fields come from.

The readers of fields are slow to import, so only a study that needs cubes imports this.
"""

from collections.abc import Sequence
from datetime import datetime

import pandas as pd

from tcsys.campaign.campaign import Campaign
from tcsys.core.errors import NoCubes, UserError
from tcsys.cubes.analysis import analysis_cubes
from tcsys.cubes.cubes import Cubes
from tcsys.cubes.forecast import TrackedRun, wrf_cubes
from tcsys.cubes.getvar import check_wrf_fields
from tcsys.samples.extras import ANALYSES, MODEL_FIELDS, fixes_needing_analyses
from tcsys.site.settings import Site
from tcsys.study import labels
from tcsys.study.paths import StudyPaths
from tcsys.study.settings import StudySettings
from tcsys.wrf.case import Case


def study_cubes(
    settings: StudySettings,
    analysis_paths: Sequence[str],
    tracks: pd.DataFrame,
    guidance: pd.DataFrame | None,
    campaign: Campaign | None,
    paths: StudyPaths,
    may_extract: bool,
) -> dict[str, Cubes]:
    """Cubes from the analyses, and from WRF's output if the study names any of its fields.

    Raises NoCubes if there are none. Without `may_extract`, only cubes that are already stored are used.
    """
    cubes = {}
    if analysis_paths:
        fixes = fixes_needing_analyses(tracks, guidance)
        cubes[ANALYSES] = analysis_cubes(analysis_paths, fixes, settings.cubes, paths.cubes, may_extract)
    if campaign and settings.cubes.wrf:
        runs = _wrf_runs(settings, campaign)
        leads = (0, *settings.leads)
        cubes[MODEL_FIELDS] = wrf_cubes(runs, leads, settings.cubes, paths.cubes, may_extract=may_extract)
    if not cubes:
        raise NoCubes("it needs fields round the storm, and the study has no cubes.paths")
    return cubes


def check_wrf_cubes(settings: StudySettings, site: Site, case: Case) -> None:
    """Raise UserError unless a case such as this one will write, and keep, the fields that `cubes.wrf` names."""
    if site.wrf.keep == "track":
        raise UserError("cubes.wrf needs WRF's output, which `wrf.keep: track` in site.yaml would delete")
    check_wrf_fields(settings.cubes, case.templates.output_fields)


def _wrf_runs(settings: StudySettings, campaign: Campaign) -> list[TrackedRun]:
    """The output of each tracked case of the ensemble member whose fields are used."""
    member = _member_with_fields(settings)
    basis = labels.basis(settings.wrf)
    runs = []
    for case, state in campaign.planned_states().items():
        if case.member != member or not state.track:
            continue
        fixes = [(fix.time, fix.lat, fix.lon) for fix in state.track.fixes]
        run = TrackedRun(
            storm=case.storm,
            init=datetime.fromisoformat(case.init),
            files=list(campaign.paths.case(case.key).output.glob("wrfout*")),
            track=pd.DataFrame(fixes, columns=["time", "lat", "lon"]),
            observed_domain=settings.wrf.domain.rule == "observed",
            basis=basis,
        )
        runs.append(run)
    return runs


def _member_with_fields(settings: StudySettings) -> str:
    """The member that is corrected, or the first member if it is the ensemble's mean that is corrected."""
    corrected_aid = settings.guidance.aid if settings.guidance else None
    for member in settings.wrf.members:
        if corrected_aid == f"{settings.wrf_name}-{member.name}":
            return member.name
    return settings.wrf.members[0].name
