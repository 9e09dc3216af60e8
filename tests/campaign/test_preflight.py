"""What is checked and decided before any case is started."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from installs import fake_install, stand_in_install

from tcsys import UserError
from tcsys.campaign import preflight
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.plan import plan_cases
from tcsys.campaign.settings import Selection, WrfRun
from tcsys.core.storage import write_text
from tcsys.site.settings import Site
from tcsys.wrf.synthetic.geography import write_geography


def test_a_case_gets_the_fewest_ranks_that_keep_the_cores_busy(tracks):
    cases = plan_cases(tracks, Selection(seasons="2016-2019"), WrfRun())
    paths = CampaignPaths(folder=Path("out"), scratch=Path("scratch"))

    def ranks(**workers):
        tasks, _ = preflight.prepare(cases, Site(workers=workers), paths, rehearsal=True)
        return {task.ranks for task in tasks}

    assert ranks(cores=4) == {1}
    assert ranks(cores=16) == {2}
    assert ranks(cores=128) == {4}
    assert ranks(cores=4, memory_per_core_gb=0.5) == {4}
    assert ranks(cores=4, walltime="00:15:00") == {4}


def test_bad_input_is_found_before_any_job(project, tmp_path):
    project.campaign_study(1, analyses="fnl")
    project.site(wrf=fake_install(tmp_path, "exit"), data={"fnl": ".", "geog": "geog"})
    with pytest.raises(UserError, match=r"data\.geog: .* lacks topo"):
        project.open().campaign().run()
    write_geography(project.folder / "geog")
    with pytest.raises(UserError, match="every case failed"):
        project.open().campaign().run()
    (row,) = project.open().campaign().status().itertuples()
    assert (row.cause, row.attempts) == ("analysis-missing", 0)
    assert not (project.out / "campaign/workers").exists()
    (tmp_path / "WPS/ungrib.exe").unlink()
    with pytest.raises(UserError, match=r"ungrib\.exe is missing"):
        project.open().campaign().check()


def test_doubled_storms_are_refused_before_the_campaign(project, tracks):
    other = tracks.assign(storm="other " + tracks["storm"])
    (project.folder / "tracks.csv").write_text(pd.concat([tracks, other]).to_csv(index=False))
    project.campaign_study(1)
    with pytest.raises(UserError, match="same storms twice"):
        project.open().run()
    assert not project.out.exists()


def test_too_little_disk_is_refused(project, tmp_path, monkeypatch):
    project.campaign_study(1)
    project.site(wrf=fake_install(tmp_path, "exit"))
    nearly_full = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: nearly_full)
    with pytest.raises(UserError, match="GB free"):
        project.open().campaign().check()


@pytest.mark.parametrize("name", ["guidance.csv", "results/scores.csv"])
def test_a_users_file_in_the_way_is_refused_before_the_campaign(project, name):
    project.campaign_study(1, hours=6)
    project.site(wrf=stand_in_install(project.folder / "built"))
    write_text(project.out / name, "mine")
    with pytest.raises(UserError, match=f"{name} is not from .* would be overwritten"):
        project.open().run()
    assert (project.out / name).read_text() == "mine"
    assert not (project.out / "campaign").exists()
