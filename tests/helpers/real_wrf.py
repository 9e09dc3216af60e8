"""Sites that run the real WRF, on this machine or from its image under SLURM."""

import os

import pytest
from support import HYDRA_IN_A_JOB, processes_in, tcsys

from tcsys.core.sphere import distance_km
from tcsys.wrf.synthetic.vortex import steered_position


@pytest.fixture(autouse=True)
def hydra_in_a_job(monkeypatch):
    for name, value in HYDRA_IN_A_JOB.items():
        monkeypatch.setenv(name, value)


def install(**more):
    return {
        "wrf_dir": f"{os.environ['TCSYS_WRF']}/WRF",
        "wps_dir": f"{os.environ['TCSYS_WRF']}/WPS",
        "ranks": 2,
        **more,
    }


@pytest.fixture(params=["host", pytest.param("image", marks=pytest.mark.needs("slurm", "wrf-image"))])
def site(request, project):
    """Sets the site: this machine, or the image on two ranks under SLURM."""
    if request.param == "host":
        return lambda wrf=(), **more: project.site(wrf=install(**dict(wrf)), **more)
    request.getfixturevalue("slurm")
    return lambda wrf=(), **more: image_site(project, wrf, **more)


def image_site(project, wrf=(), workers=(), **more):
    image = {"image": os.environ["TCSYS_WRF_IMAGE"], "ranks": 2, **dict(wrf)}
    project.site(
        scheduler="slurm", interface="lo", wrf=image, workers={"jobs": 1, "cores": 2, **dict(workers)}, **more
    )


def run_campaign(project):
    """Run the campaign, check that each storm went with its flow, and return the last case, its state and its paths."""
    tcsys("campaign", "run", project.study_file)
    campaign = project.open().campaign()
    for case, state in zip(campaign.cases, campaign.states().values(), strict=True):
        assert state.track.ending == "complete"
        end = state.track.fixes[-1]
        # A vortex drifts poleward and west of its steering flow, at up to 3 m/s.
        assert distance_km(*steered_position(case, case.hours), end.lat, end.lon) < 11 * case.hours
    assert not processes_in(project.folder)
    return case, state, campaign.paths.case(case.key)
