"""Bad luck and changed inputs in a real campaign on one machine. The programs are the stand-ins."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from installs import stand_in_install
from support import TESTS, tcsys, wait_for

from tcsys import UserError
from tcsys.core import lease
from tcsys.core.storage import read_record
from tcsys.study.labels import campaign_notes
from tcsys.tracks.tables import to_csv
from tcsys.wrf.synthetic import idealised
from tcsys.wrf.synthetic.geography import write_geography
from tcsys.wrf.synthetic.vortex import Weather


@pytest.fixture(autouse=True)
def _no_cool_down(monkeypatch):
    monkeypatch.setattr("tcsys.campaign.driver._COOL_DOWN_S", 0)


def install(project, **script):
    """Give the site the stand-ins, with shell lines `before` or `after` them, and return the campaign."""
    wrf = stand_in_install(project.folder / "built", **script)
    project.site(wrf=wrf | {"restart_hours": 6}, data={"fnl": "fnl", "geog": "geog"}, workers={"cores": 2})
    return project.open().campaign()


def once(lines, program="wrf"):
    """Return shell that runs `lines` only the first time that `program` starts."""
    marker = Path("once").absolute()
    return f"if [ $program = {program} ] && mkdir {marker} 2> /dev/null; then {lines}; fi"


def write_fnl(project, case, time, **weather):
    path = project.folder / f"fnl/fnl_{time:%Y%m%d_%H}_00.grib2"
    idealised.write_analysis(case, time, path, weather=Weather(**weather))
    return path


@pytest.fixture
def cases(project):
    project.campaign_study(2, hours=6, analyses="fnl", dx_km=120)
    write_geography(project.folder / "geog")
    planned_cases = project.open().campaign().cases
    for case in planned_cases:
        for time in case.times:
            write_fnl(project, case, time)
    return planned_cases


def attempt_counts(campaign):
    return [len(state.attempts) for state in campaign.planned_states().values()]


def test_replaced_analyses_and_another_build_are_told_and_redone(project, cases):
    first, second = cases
    campaign = install(project)
    campaign.run()
    # The same bytes under a new date, and a file that was deleted to save space, replace nothing.
    write_fnl(project, first, first.init)
    write_fnl(project, first, first.times[1]).unlink()
    assert not campaign_notes(campaign)
    assert campaign.retry(outdated=True) == 0

    # A move keeps the date of the file that is moved.
    os.utime(write_fnl(project, second, second.init, peak_m_s=40), (0, 0))
    (note,) = campaign_notes(campaign)
    assert f"1 WRF cases, such as {second.key}, ran on analyses that have since been replaced" in note
    assert note in project.open().outcome().notes
    campaign = install(project, before="# another build")
    assert "again: 1." in tcsys("campaign", "retry", project.study_file, second.storm, "--outdated").stderr
    campaign.run()
    assert attempt_counts(campaign) == [1, 2]
    (note,) = campaign_notes(campaign)
    assert "come from 2 builds" in note
    assert campaign.retry(outdated=True) == 1
    assert list(campaign.status()["state"]) == ["pending", "done"]


def test_an_analysis_that_is_replaced_is_converted_again(project, cases):
    project.campaign_study(1, hours=6, analyses="fnl", dx_km=120)
    metgrid_error = "echo 'ERROR: Missing values encountered in interpolated fields. Stopping.'; exit"
    wrf = stand_in_install(project.folder / "built", before=once(metgrid_error, "metgrid"))
    project.site(wrf=wrf | {"keep": "everything"}, data={"fnl": "fnl", "geog": "geog"})
    campaign = project.open().campaign()
    with pytest.raises(UserError, match="every case failed"):
        campaign.run()
    assert "larger area" in campaign.status()["remedy"][0]
    replacement = write_fnl(project, cases[1], cases[1].init, peak_m_s=40)
    campaign.retry()
    campaign.run()
    first_record, *_ = read_record(campaign.paths.case(cases[1].key).analyses).values()
    sha256 = subprocess.check_output(["sha256sum"], input=replacement.read_bytes()).decode()[:64]
    assert first_record["checksum"] == f"sha256:{sha256}"


def test_output_that_is_cut_short_is_written_again(project):
    project.campaign_study(1, hours=18)
    campaign = install(project, after=once('truncate -s -40 "$(ls wrfout* | tail -2 | head -1)"'))
    (state,) = campaign.run().values()
    assert [(attempt.outcome, attempt.saved_hour) for attempt in state.attempts] == [
        ("interrupted", None),
        ("done", 6),
    ]
    assert len({path.stat().st_size for path in project.out.glob("campaign/cases/*/output/*")}) == 1


def test_a_full_disk_stops_the_study_and_the_next_run_needs_no_retry(project):
    project.campaign_study(2, hours=6)
    campaign = install(project, after=once("echo 'NetCDF error: No space left on device' >> rsl.error.0000"))
    with pytest.raises(UserError, match="1 cases met a full disk"):
        project.open().run()
    with pytest.raises(UserError, match="has not finished"):
        project.open().wrf_guidance()
    assert {state.state for state in campaign.run().values()} == {"done"}
    assert sorted(attempt_counts(campaign)) == [1, 2]


def test_a_case_that_is_retried_while_the_driver_runs_is_run(project, capsys):
    project.campaign_study(2, hours=6)
    go_file = Path("go").absolute()
    script = (
        once("echo Could not open x/index; exit", "geogrid") + f"; until [ -e {go_file} ]; do sleep 0.1; done"
    )
    campaign = install(project, before=script)
    with ThreadPoolExecutor() as executor:
        run = executor.submit(campaign.run)
        try:
            wait_for(lambda: "control failed:" in capsys.readouterr().err)
            assert project.open().campaign().retry() == 1
        finally:
            go_file.touch()
        assert {state.state for state in run.result().values()} == {"done"}


def test_a_frozen_case_is_ended_and_started_again(project, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_S", 2 * lease.HEARTBEAT_S)
    project.campaign_study(1, hours=6)
    (state,) = install(project, before=once("kill -STOP $PPID; sleep 600")).run().values()
    assert [attempt.outcome for attempt in state.attempts] == ["interrupted", "done"]


@pytest.mark.parametrize(
    ("accident", "outcome"),
    [("touch -d -1min *.stdout rsl.*; kill -STOP $$", "interrupted"), ("exit 3", "crash")],
)
def test_a_program_that_freezes_or_crashes_once_is_run_again(project, accident, outcome):
    project.campaign_study(1, hours=6)
    (state,) = install(project, before=once(accident)).run().values()
    assert [attempt.outcome for attempt in state.attempts] == [outcome, "done"]


def test_a_campaign_of_the_first_release_is_found_whole_and_joined_by_another_build(project):
    release_folder = TESTS / "data/release-0.1.0/campaign"
    shutil.copytree(release_folder, project.folder, dirs_exist_ok=True)
    # The site has no WRF, so nothing can be run again.
    assert {state.state for state in project.open().campaign().run().values()} == {"done"}
    assert to_csv(project.open().wrf_guidance()) == (release_folder / "out/guidance.csv").read_text()

    project.study_file.write_text(project.study_file.read_text().replace("S201901", "S201901, S201801"))
    campaign = install(project)
    campaign.run()
    (note,) = campaign_notes(campaign)
    assert "2 from WRF V4.2.1" in note
    assert project.open().outcome().provenance["cases_by_wrf_build"]["WRF V4.2.1"] == 2
    assert campaign.retry(outdated=True) == 2
