"""Campaigns on real Dask and SLURM, with the stand-in for WRF and synthetic storms."""

import re
import shutil
import signal
import stat
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from chaos import rehearse_through_disasters
from installs import fake_install
from support import processes_in, table, tcsys, wait_for

from tcsys import UserError
from tcsys.campaign.campaign import Campaign
from tcsys.campaign.driver_record import load_access
from tcsys.core import lease
from tcsys.study.submit import submit
from tcsys.wrf.filenames import restart_name


def rehearse(project, command="run", *more, **options):
    return tcsys("campaign", command, project.study_file, "--rehearse", *more, **options)


def run(project, rehearse=False):
    """Run the campaign in this process, which saves starting Python and Dask's imports each time."""
    return project.open().campaign(rehearse).run()


def states(project):
    return list(project.open().campaign(rehearse=True).states().values())


def test_a_rehearsal_runs_once_and_stays_out_of_the_results(project):
    project.campaign_study(1, every_hours=96, members=[{"name": "a"}, {"name": "b", "seed": 1}])
    project.site(rehearsal={"seconds_per_day": 0, "blow_up_share": 1}, wrf={"ranks": 1})
    assert {state.state for state in states(project)} == {"pending"}
    rehearse(project)
    status = table(rehearse(project, "status"))
    assert list(status["state"]) == ["done"] * 4
    assert set(status["track"]) == {"complete"}
    assert status["repair"].str.contains("time_step=").all()
    for state in states(project):
        assert [attempt.outcome for attempt in state.attempts] == ["blow-up", "done"]
    assert "exceeded cfl" in next(project.out.glob("rehearsal/cases/*/attempt-1/rsl.error.0000")).read_text()
    assert not list(project.out.glob("rehearsal/scratch/*/*"))

    before = states(project)
    assert "Dashboard" not in rehearse(project).stderr
    assert states(project) == before

    with pytest.raises(UserError, match="has not finished"):
        project.open().wrf_guidance()
    shutil.copytree(project.out / "rehearsal", project.out / "campaign")
    with pytest.raises(UserError, match="rehearsed cases"):
        project.open().report()


def test_a_shared_analysis_is_converted_once_and_a_changed_study_keeps_old_runs(project):
    project.campaign_study(1, hours=48, every_hours=48, analyses="fnl")
    project.site(rehearsal={"seconds_per_day": 0}, wrf={"keep": "everything"}, workers={"cores": 4})
    run(project, rehearse=True)
    for state in states(project):
        for attempt in state.attempts:
            assert 0 < attempt.program_core_seconds < attempt.seconds * attempt.ranks
    cases = project.open().campaign().cases
    times = {time for case in cases for time in case.times}
    assert len(times) < sum(len(case.times) for case in cases)
    converted = list(project.out.glob("rehearsal/scratch/analyses/*/FILE:*"))
    assert len(converted) == len(times)
    linked = {path.resolve() for path in project.out.glob("rehearsal/scratch/cases/*/FILE:*")}
    assert linked == set(converted)

    before = states(project)
    project.campaign_study(1, hours=6, analyses="fnl")
    assert [state.state for state in states(project)] == ["pending"]
    run(project, rehearse=True)
    project.campaign_study(1, hours=48, every_hours=48, analyses="fnl")
    assert states(project) == before


def test_one_fault_in_many_cases_halts_the_campaign(project, tmp_path):
    project.campaign_study(12)
    project.site(
        wrf=fake_install(tmp_path, "echo 'ERROR: Could not open ./geog/x/index'"), workers={"cores": 2}
    )
    with pytest.raises(UserError, match="halted"):
        run(project)
    status = project.open().campaign().status()
    failed = status[status["state"] == "failed"]
    assert 5 <= len(failed) <= 7
    assert set(failed["cause"]) == {"geography"}
    assert "Could not open" in tcsys("campaign", "logs", project.study_file, failed["storm"].iloc[0]).stdout
    assert project.open().campaign().retry() == len(failed)
    assert set(project.open().campaign().status()["state"]) == {"pending"}


def test_scattered_faults_do_not_halt_it(project, tmp_path, monkeypatch):
    monkeypatch.setattr("tcsys.campaign.driver._COOL_DOWN_S", 0)
    project.campaign_study(12, domain={"margin_km": 0, "spread": 0})
    # Every other storm fails at once, and the rest later and otherwise.
    script = "case $PWD in *[02468]_20*) echo 'Could not open x/index';; *) sleep 1; exit 3;; esac"
    project.site(wrf=fake_install(tmp_path, script), workers={"cores": 3})
    with pytest.raises(UserError, match="every case failed"):
        run(project)
    assert project.open().campaign().status()["cause"].value_counts().to_dict() == {
        "geography": 6,
        "crash": 6,
    }


def test_a_hung_program_is_ended(project, tmp_path):
    project.campaign_study(1)
    project.site(
        wrf=fake_install(tmp_path, "echo 'No space left on device'; touch -d yesterday *.stdout; sleep 600")
    )
    with pytest.raises(UserError, match="met a full disk"):
        run(project)
    assert list(project.open().campaign().status()["cause"]) == ["disk-full"]
    assert not processes_in(project.folder)


def test_a_case_that_is_always_killed_gets_a_cause(project, tmp_path, monkeypatch):
    monkeypatch.setattr("tcsys.campaign.driver._COOL_DOWN_S", 0)
    project.campaign_study(1)
    project.site(wrf=fake_install(tmp_path, "kill -9 $$"))
    with pytest.raises(UserError, match="every case failed"):
        run(project)
    assert list(project.open().campaign().status()["cause"]) == ["killed"]


def restart_files(project):
    return list(project.out.glob("rehearsal/scratch/cases/*/wrfrst*"))


def start_slow_rehearsal(project, cases, hours):
    project.campaign_study(cases, hours=hours)
    project.site(rehearsal={"seconds_per_day": 3}, wrf={"restart_hours": 6, "ranks": 1}, workers={"cores": 2})
    return project.start("campaign", "run", "--rehearse")


@pytest.mark.parametrize("stop", ["cancel", "interrupt", "kill"])
def test_a_stopped_case_resumes_from_its_restart_file(project, stop):
    driver = start_slow_rehearsal(project, 1, 120)
    wait_for(lambda: len(restart_files(project)) > 1)
    if stop == "cancel":
        assert "add --rehearse" in tcsys("campaign", "cancel", project.study_file).stderr
        rehearse(project, "cancel")
    else:
        driver.send_signal(signal.SIGINT if stop == "interrupt" else signal.SIGKILL)
    assert ("cancelled" in driver.communicate()[1]) == (stop == "cancel")
    assert driver.returncode == {"cancel": 1, "interrupt": 130, "kill": -9}[stop]
    wait_for(lambda: not processes_in(project.folder), 5)
    project.site(rehearsal={"seconds_per_day": 0})
    run(project, rehearse=True)
    (state,) = states(project)
    first, second = state.attempts
    assert (first.outcome, second.outcome) == ("interrupted", "done")
    assert second.saved_hour >= 6


def slurm_site(project, seconds_per_day, **more):
    workers = {"jobs": 2, "cores": 2, "walltime": "00:10:00", "memory_per_core_gb": 0.5}
    workers |= more.pop("workers", {})
    rehearsal = {"seconds_per_day": seconds_per_day, "blow_up_share": 0.3}
    defaults = {"wrf": {"ranks": 1, "restart_hours": 6}, "workers": workers, "rehearsal": rehearsal}
    project.site(scheduler="slurm", interface="lo", **defaults | more)


@pytest.mark.needs("slurm")
def test_a_submitted_campaign_survives_disasters(project, slurm):
    project.campaign_study(14, hours=18)
    slurm_site(project, 2)
    disasters = ["kill worker", "kill driver", "cancel job", "kill case", "kill driver"]
    final_states = rehearse_through_disasters(project.study_file, disasters, 240).values()
    outcomes = [attempt.outcome for state in final_states for attempt in state.attempts]
    assert outcomes.count("interrupted") >= 4
    assert "blow-up" in outcomes


@pytest.mark.needs("slurm")
def test_time_limits_end_neither_a_case_nor_the_driver(project, slurm):
    project.campaign_study(1, hours=120)
    slurm_site(project, 6, rehearsal={"seconds_per_day": 6})
    job = table(tcsys("submit", project.study_file, "--rehearse"))["job"][0]
    paths = project.open().campaign(rehearse=True).paths
    wait_for(lambda: states(project)[0].state == "running")

    keys = list(paths.pool.glob("keys/tls*"))
    assert keys
    assert {stat.S_IMODE(path.stat().st_mode) for path in keys} == {0o600}
    assert "tls://" in next(paths.pool.glob("worker-*.log")).read_text()

    # This is what SLURM does to a worker at its limit.
    wait_for(lambda: len(restart_files(project)) > 1)
    subprocess.run(["scancel", *slurm.jobs("tcsys-worker")], check=True)
    wait_for(lambda: len(states(project)[0].attempts) == 2)
    (case,) = project.open().campaign().cases
    later = case.init + timedelta(hours=states(project)[0].attempts[1].saved_hour + 12)
    wait_for((paths.case(case.key).work / restart_name(later)).exists)
    # And this is the signal that it sends shortly before the driver's. The next driver finishes at once.
    slurm_site(project, 0, rehearsal={"seconds_per_day": 0})
    subprocess.run(["scancel", "--batch", "--signal=USR1", str(job)], check=True)

    def resumed():
        """Hurry the job on, and return whether its case has resumed.

        SLURM holds a requeued job for two minutes, and fails one that starts in the second that it ended.
        """
        job_description = subprocess.check_output(["scontrol", "show", "job", str(job)], text=True)
        eligible = re.search(r"EligibleTime=(\d\S+)", job_description)
        if eligible and datetime.fromisoformat(eligible[1]) > datetime.now() + timedelta(seconds=10):
            subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now+3"], capture_output=True)
        return len(states(project)[0].attempts) == 3

    wait_for(resumed)
    wait_for(lambda: not slurm.jobs())
    assert not processes_in(project.folder)
    (state,) = states(project)
    assert [attempt.outcome for attempt in state.attempts] == ["interrupted", "interrupted", "done"]
    assert 0 < state.attempts[1].saved_hour < state.attempts[2].saved_hour
    log = (project.out / f"jobs/rehearsal/campaign-{job}.log").read_text()
    assert "back in the queue" in log
    assert load_access(paths).token not in log


@pytest.mark.needs("slurm")
def test_cancel_clears_the_queue_and_a_bad_partition_is_refused(project, slurm, monkeypatch):
    project.campaign_study(4)
    slurm_site(project, 60, workers={"partition": "nowhere"})
    with pytest.raises(UserError, match="partition"):
        submit(project.open(), rehearse=True)
    slurm_site(project, 60)
    submit(project.open(), rehearse=True)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="already in the queue"):
        # The checks of a large campaign take minutes, so the refusal comes first.
        patch.setattr(Campaign, "check", lambda self, preview: pytest.fail("the preflight ran"))
        submit(project.open(), rehearse=True)
    wait_for(lambda: len(slurm.jobs("tcsys-worker")) == 2)
    rehearse(project, "cancel")
    wait_for(lambda: not slurm.jobs(), 30)
    assert not lease.holder(project.open().campaign(rehearse=True).paths.driver_lease)


@pytest.mark.needs("slurm")
def test_a_site_that_refuses_more_jobs_only_slows_the_campaign(project, slurm, tmp_path, monkeypatch):
    one_job = f'case "$*" in *--test-only*) ;; *) mkdir {tmp_path}/once || exit;; esac'
    Path("sbatch").write_text(f'#!/bin/sh\n{one_job}\nexec {shutil.which("sbatch")} "$@"\n')
    Path("sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    project.campaign_study(3, hours=6)
    slurm_site(project, 0)
    assert "SLURM refused a worker job" in rehearse(project).stderr
    assert {state.state for state in states(project)} == {"done"}


def tiny_base(folder):
    """Make a root file system with this machine's shell and the few tools that containers/wrf.def uses."""
    programs = [
        shutil.which(name)
        for name in ("bash", "sh", "ls", "mv", "ln", "chmod", "grep", "ldd", "cp", "mkdir", "sha256sum")
    ]
    ldd_output = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    copies = {folder / "bin" / Path(program).name: program for program in programs}
    for library in re.findall(r"(/\S+) \(0x", ldd_output):
        copies[folder / library.removeprefix("/")] = library
    for copy, source in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    for name in ("etc", "tmp", "var/tmp", "proc", "sys", "dev", "root"):
        (folder / name).mkdir(parents=True)
    return folder


@pytest.mark.needs("apptainer", "slurm")
@pytest.mark.parametrize("install_in", ["the base", "the site"])
def test_an_image_is_built_and_entered_from_a_job(project, slurm, tmp_path, install_in):
    base = tiny_base(tmp_path / "base")
    image = tmp_path / "image"
    options = ["--site", project.folder / "site.yaml"]
    if install_in == "the base":
        project.site(wrf=fake_install(base / "home/wrfuser", "exit"))
    else:
        project.site(wrf=fake_install(tmp_path / "site-install", "exit"))
        options.append("--from-site")
    tcsys("image", "wrf", image, "--base", base, *options, prefix=["unshare", "-r"])
    project.campaign_study(1, hours=6)
    slurm_site(project, 0, wrf={"image": str(image), "launcher": "none"})
    run(project, rehearse=True)
    (state,) = states(project)
    assert (state.state, state.provenance["image"]) == ("done", str(image))
    (image / "opt/tcsys/WRF/main/wrf.exe").unlink()
    assert "wrf.exe is missing" in tcsys("doctor", "--site", project.folder / "site.yaml", fails=True).stdout
