"""Bad luck and changed inputs in a real campaign on one machine. The programs are the stand-ins."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from installs import stand_in_install
from support import TESTS, tcsys, wait_for

from tcsys import UserError
from tcsys.core import lease, shipped
from tcsys.core.storage import read_record, write_record, write_text
from tcsys.study.labels import campaign_notes
from tcsys.study.submit import cancel
from tcsys.tracks.tables import to_csv
from tcsys.wrf.synthetic import idealised


@pytest.fixture(autouse=True)
def _no_rest(monkeypatch):
    monkeypatch.setattr("tcsys.campaign.driver._REST_S", 0)


def install(project, **script):
    wrf = stand_in_install(project.folder / "built", **script)
    project.site(wrf=wrf | {"restart_hours": 6}, data={"fnl": "fnl", "geog": "geog"}, workers={"cores": 2})
    return project.open().campaign()


def once(lines, program="wrf"):
    """Shell lines for the first run of a program."""
    return f"if [ $program = {program} ] && mkdir {Path('once').absolute()} 2> /dev/null; then {lines}; fi"


def write_fnl(project, case, time, **weather):
    path = project.folder / f"fnl/fnl_{time:%Y%m%d_%H}_00.grib2"
    idealised.write_analysis(case, time, path, weather=idealised.Weather(**weather))
    return path


@pytest.fixture
def cases(project):
    project.campaign_study(2, hours=6, analyses="fnl", dx_km=120)
    idealised.write_geography(project.folder / "geog")
    planned = project.open().campaign().cases
    for case in planned:
        for time in case.times:
            write_fnl(project, case, time)
    return planned


def attempts(campaign):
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
    assert attempts(campaign) == [1, 2]
    (note,) = campaign_notes(campaign)
    assert "come from 2 builds" in note
    assert campaign.retry(outdated=True) == 1
    assert list(campaign.status()["state"]) == ["pending", "done"]


def test_an_analysis_that_is_replaced_is_converted_again(project, cases):
    project.campaign_study(1, hours=6, analyses="fnl", dx_km=120)
    uncovered = "echo 'ERROR: Missing values encountered in interpolated fields. Stopping.'; exit"
    wrf = stand_in_install(project.folder / "built", before=once(uncovered, "metgrid"))
    project.site(wrf=wrf | {"keep": "everything"}, data={"fnl": "fnl", "geog": "geog"})
    campaign = project.open().campaign()
    with pytest.raises(UserError, match="every case failed"):
        campaign.run()
    assert "larger area" in campaign.status()["remedy"][0]
    better = write_fnl(project, cases[1], cases[1].init, peak_m_s=40)
    campaign.retry()
    campaign.run()
    used = next(iter(read_record(campaign.paths.case(cases[1].key).analyses).values()))
    assert (
        used["checksum"]
        == "sha256:" + subprocess.check_output(["sha256sum"], input=better.read_bytes()).decode()[:64]
    )


def test_output_that_is_cut_short_is_written_again(project):
    project.campaign_study(1, hours=18)
    campaign = install(project, after=once('truncate -s -40 "$(ls wrfout* | tail -2 | head -1)"'))
    (state,) = campaign.run().values()
    assert [(each.outcome, each.saved_hour) for each in state.attempts] == [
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
    assert sorted(attempts(campaign)) == [1, 2]


def test_a_case_that_is_retried_while_the_driver_runs_is_run(project, capsys):
    project.campaign_study(2, hours=6)
    go = Path("go").absolute()
    script = once("echo Could not open x/index; exit", "geogrid") + f"; until [ -e {go} ]; do sleep 0.1; done"
    campaign = install(project, before=script)
    with ThreadPoolExecutor() as beside:
        running = beside.submit(campaign.run)
        try:
            wait_for(lambda: "control failed:" in capsys.readouterr().err)
            assert project.open().campaign().retry() == 1
        finally:
            go.touch()
        assert {state.state for state in running.result().values()} == {"done"}


def test_a_frozen_case_is_ended_and_started_again(project, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_S", 2 * lease.BEAT_S)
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


def test_cancel_stops_a_sweep_on_this_machine(project):
    project.study(models=["cliper"])
    hold = (
        "import sys, time, pathlib\n"
        "from tcsys.core import lease\n"
        "with lease.acquire(pathlib.Path(sys.argv[1])): time.sleep(60)"
    )
    seat = project.out / "sweeps/lease"
    with subprocess.Popen([sys.executable, "-c", hold, seat]) as sweep:
        wait_for(lambda: lease.holder(seat))
        assert cancel(project.open())
        assert sweep.wait(1) == -signal.SIGTERM


def test_a_read_that_nfs_breaks_is_made_again(monkeypatch):
    write_record(Path("state.json"), {"state": "running"})
    errors, read = [OSError(errno.ESTALE, "Stale file handle")] * 2, Path.read_bytes

    def stale_twice(path):
        if errors:
            raise errors.pop()
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", stale_twice)
    assert read_record(Path("state.json")) == {"state": "running"}


def test_a_full_disk_is_named_and_init_leaves_no_empty_file(small_disk):
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 20_000))
    with pytest.raises(OSError, match="No space left"):
        shipped.init(small_disk / "new")
    with pytest.raises(OSError, match=r"No space left on device: '.*/scores\.csv'"):
        write_text(small_disk / "scores.csv", "x" * 100_000)
    (small_disk / "filler").unlink()
    shipped.init(small_disk / "new")
    for path in small_disk.glob("new/**/*.*"):
        assert path.read_bytes() == (shipped.ROOT / path.relative_to(small_disk / "new")).read_bytes()


@pytest.mark.parametrize("name", ["guidance.csv", "results/scores.csv"])
def test_a_users_file_in_the_way_is_refused_before_the_campaign(project, name):
    project.campaign_study(1, hours=6)
    install(project)
    write_text(project.out / name, "mine")
    with pytest.raises(UserError, match=f"{name} is not from .* would be overwritten"):
        project.open().run()
    assert (project.out / name).read_text() == "mine"
    assert not (project.out / "campaign").exists()


def test_a_campaign_of_the_first_release_is_found_whole_and_joined_by_another_build(project):
    released = TESTS / "data/release-0.1.0/campaign"
    shutil.copytree(released, project.folder, dirs_exist_ok=True)
    # The site has no WRF, so nothing can be run again.
    assert {state.state for state in project.open().campaign().run().values()} == {"done"}
    assert to_csv(project.open().wrf_guidance()) == (released / "out/guidance.csv").read_text()

    project.study_file.write_text(project.study_file.read_text().replace("S201901", "S201901, S201801"))
    campaign = install(project)
    campaign.run()
    (note,) = campaign_notes(campaign)
    assert "2 from WRF V4.2.1" in note
    assert project.open().outcome().provenance["cases_by_wrf_build"]["WRF V4.2.1"] == 2
    assert campaign.retry(outdated=True) == 2
