"""Campaigns on real Dask and SLURM, with the stand-in for WRF and synthetic storms."""

import re
import shutil
import signal
import stat
import subprocess
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest
from chaos import rehearse_through_disasters
from support import processes_in, table, tcsys, wait_for

from tcsys import UserError, lease
from tcsys.campaign.guidance import guidance_table
from tcsys.campaign.state import CaseState, set_failure
from tcsys.campaign.status import Entry
from tcsys.errors import CaseFailure
from tcsys.site import launch
from tcsys.wrf import idealised
from tcsys.wrf.tracker import Fix, Track


def rehearse(project, command="run", *more, **options):
    return tcsys("campaign", command, project.study_file, "--rehearse", *more, **options)


def states(project):
    return list(project.open().campaign(rehearse=True).states().values())


def test_a_rehearsal_runs_once_and_stays_out_of_the_results(project):
    project.campaign_study(1, every_hours=96, members=[{"name": "a"}, {"name": "b", "seed": 1}])
    project.site(rehearsal={"seconds_per_day": 0, "blow_up_share": 1}, wrf={"ranks": 1})
    assert set(table(rehearse(project, "status"))["state"]) == {"pending"}
    rehearse(project)
    status = table(rehearse(project, "status"))
    assert list(status["state"]) == ["done"] * 4
    assert set(status["track"]) == {"complete"}
    assert status["repair"].str.contains("time_step=").all()
    assert {tuple(attempt.outcome for attempt in state.attempts) for state in states(project)} == {
        ("blow-up", "done")
    }
    assert "exceeded cfl" in next(project.out.glob("rehearsal/cases/*/attempt-1/rsl.error.0000")).read_text()
    assert not list(project.out.glob("rehearsal/scratch/*/*"))

    before = states(project)
    assert "Dashboard" not in rehearse(project).stderr
    assert states(project) == before

    with pytest.raises(UserError, match="has not finished"):
        project.open().report()
    shutil.copytree(project.out / "rehearsal", project.out / "campaign")
    with pytest.raises(UserError, match="rehearsed cases"):
        project.open().report()


def test_a_shared_analysis_is_converted_once_and_a_changed_study_keeps_old_runs(project):
    project.campaign_study(1, hours=48, every_hours=48, analyses="fnl")
    project.site(rehearsal={"seconds_per_day": 0}, wrf={"keep": "everything", "ranks": 1})
    rehearse(project)
    cases = project.open().campaign().cases
    times = {time for case in cases for time in case.times}
    assert len(times) < sum(len(case.times) for case in cases)
    converted = list(project.out.glob("rehearsal/scratch/analyses/*/FILE:*"))
    assert len(converted) == len(times)
    linked = {path.resolve() for path in project.out.glob("rehearsal/scratch/cases/*/FILE:*")}
    assert linked == set(converted)

    project.campaign_study(1, hours=48, every_hours=48, analyses="fnl", dx_km=50)
    assert {state.state for state in states(project)} == {"pending"}
    project.campaign_study(1, hours=48, every_hours=48, analyses="fnl")
    assert {state.state for state in states(project)} == {"done"}


def fake_install(folder, script):
    for name in ["WRF/run/LANDUSE.TBL", "WPS/geogrid/GEOGRID.TBL.ARW", "WPS/metgrid/METGRID.TBL.ARW"] + [
        f"{'WRF/main' if program in ('real', 'wrf') else 'WPS'}/{program}.exe" for program in launch.PROGRAMS
    ]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return {"wrf_dir": str(folder / "WRF"), "wps_dir": str(folder / "WPS"), "launcher": "none"}


def test_one_fault_in_many_cases_halts_the_campaign(project, tmp_path):
    project.campaign_study(12)
    project.site(
        wrf=fake_install(tmp_path, "echo 'ERROR: Could not open ./geog/x/index'"), workers={"cores": 2}
    )
    assert "halted" in tcsys("campaign", "run", project.study_file, fails=True).stderr
    status = table(tcsys("campaign", "status", project.study_file))
    failed = status[status["state"] == "failed"]
    assert 5 <= len(failed) <= 7
    assert set(failed["cause"]) == {"geography"}
    assert "Could not open" in tcsys("campaign", "logs", project.study_file, failed["storm"].iloc[0]).stdout
    assert project.open().campaign().retry() == len(failed)
    assert set(project.open().campaign().status()["state"]) == {"pending"}


def test_scattered_faults_do_not_halt_it(project, tmp_path):
    project.campaign_study(12, domain={"margin_km": 0, "spread": 0})
    # Every other storm fails at once, and the rest later and otherwise.
    script = "case $PWD in *[02468]_20*) echo 'Could not open x/index';; *) sleep 1; exit 3;; esac"
    project.site(wrf=fake_install(tmp_path, script), workers={"cores": 3})
    assert "halted" not in tcsys("campaign", "run", project.study_file, fails=True).stderr
    assert project.open().campaign().status()["cause"].value_counts().to_dict() == {
        "geography": 6,
        "crash": 6,
    }


def test_a_hung_program_is_ended(project, tmp_path):
    project.campaign_study(1)
    project.site(
        wrf=fake_install(tmp_path, "echo 'No space left on device'; touch -d yesterday *.stdout; sleep 600")
    )
    tcsys("campaign", "run", project.study_file, fails=True)
    assert list(project.open().campaign().status()["cause"]) == ["disk-full"]
    assert not processes_in(project.folder)


def test_a_case_that_is_always_killed_gets_a_cause(project, tmp_path):
    project.campaign_study(1)
    project.site(wrf=fake_install(tmp_path, "kill -9 $$"))
    assert "every case failed" in tcsys("campaign", "run", project.study_file, fails=True).stderr
    assert list(project.open().campaign().status()["cause"]) == ["killed"]


def test_bad_input_is_found_before_any_job(project, tmp_path):
    project.campaign_study(1, analyses="fnl")
    project.site(wrf=fake_install(tmp_path, "exit"), data={"fnl": ".", "geog": "geog"})
    with pytest.raises(UserError, match=r"data\.geog: .* lacks topo"):
        project.open().campaign().run()
    idealised.write_geography(project.folder / "geog")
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


def test_the_ensemble_mean_and_spread_across_the_prime_meridian():
    start = pd.Timestamp("2020-01-01").to_pydatetime()

    def member(name, *lons):
        fixes = [Fix(start + timedelta(hours=6 * n), 0, lon, 20, 990) for n, lon in enumerate(lons)]
        return Entry(name, "A", start.isoformat(), name, 0, 0, 6, 1), CaseState(
            state="done", track=Track(fixes, "lost")
        )

    guidance = guidance_table(dict([member("a", 359.5, 5), member("b", 1.5), member("c")]), "wrf")
    assert set(guidance["model"]) == {"wrf-a", "wrf-b", "wrf-mean"}
    (mean,) = guidance[guidance["model"] == "wrf-mean"].itertuples()
    assert (mean.lead, mean.lon, mean.spread_km) == pytest.approx((0, 0.5, 111.19), abs=0.01)


def start_slow_rehearsal(project, cases=1):
    project.campaign_study(cases, hours=48)
    project.site(rehearsal={"seconds_per_day": 5}, wrf={"restart_hours": 6, "ranks": 1}, workers={"cores": 2})
    return project.start("campaign", "run", "--rehearse")


@pytest.mark.parametrize("stop", ["cancel", "interrupt", "kill"])
def test_a_stopped_case_resumes_from_its_restart_file(project, stop):
    driver = start_slow_rehearsal(project)
    wait_for(lambda: list(project.out.glob("rehearsal/scratch/cases/*/wrfrst*")))
    if stop == "cancel":
        assert "add --rehearse" in tcsys("campaign", "cancel", project.study_file).stderr
        rehearse(project, "cancel")
    else:
        driver.send_signal(signal.SIGINT if stop == "interrupt" else signal.SIGKILL)
    assert ("cancelled" in driver.communicate()[1]) == (stop == "cancel")
    assert driver.returncode == {"cancel": 1, "interrupt": 130, "kill": -9}[stop]
    wait_for(lambda: not processes_in(project.folder), 5)
    project.site(rehearsal={"seconds_per_day": 0})
    rehearse(project)
    ((first, second),) = (state.attempts for state in states(project))
    assert (first.outcome, second.outcome) == ("interrupted", "done")
    assert second.saved_hour >= 6


@pytest.mark.needs("chromium")
def test_the_dashboard_shows_the_campaign_and_a_second_driver_is_refused(project):
    from playwright.sync_api import sync_playwright

    project.campaign_study(6, hours=48)
    campaign = project.open().campaign(rehearse=True)
    set_failure(campaign.paths.case(campaign.cases[0].key), CaseFailure("blow-up", "<i>as text</i>"))
    driver = start_slow_rehearsal(project, 6)
    try:
        wait_for(campaign.paths.driver.exists)
        assert "already has a driver" in rehearse(project, fails=True).stderr
        address = re.search(r"http://127\.0\.0\.1:\d+/campaign", rehearse(project, "status").stderr)[0]
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            requested = []
            page.on("request", lambda request: requested.append(request.url))
            page.goto(address)
            for text in ("synthetic", "became unstable (<i>as text</i>)", "of 48", "core-hours", "2 done"):
                page.get_by_text(text).first.wait_for(timeout=60_000)
            drawn = "[...Bokeh.documents[0].all_models].find(m => m.data?.case).data.case.length"
            page.wait_for_function(f"{drawn} >= 2")
        assert all(url.startswith((address.removesuffix("campaign"), "data:")) for url in requested)
    finally:
        driver.terminate()
        driver.communicate()


def slurm_site(project, seconds_per_day, **more):
    workers = {"jobs": 2, "cores": 2, "walltime": "00:10:00", "memory_per_core_gb": 0.5} | more.pop(
        "workers", {}
    )
    pace = {"seconds_per_day": seconds_per_day, "blow_up_share": 0.3}
    usual = {"wrf": {"ranks": 1, "restart_hours": 6}, "workers": workers, "rehearsal": pace}
    project.site(scheduler="slurm", interface="lo", **usual | more)


@pytest.mark.needs("slurm")
def test_a_submitted_campaign_survives_disasters(project, slurm):
    project.campaign_study(20)
    slurm_site(project, 2)
    disasters = ["kill worker", "kill driver", "cancel job", "kill case", "kill driver"]
    final = rehearse_through_disasters(project.study_file, disasters, 240).values()
    outcomes = [attempt.outcome for state in final for attempt in state.attempts]
    assert outcomes.count("interrupted") >= 4
    assert "blow-up" in outcomes


@pytest.mark.needs("slurm")
def test_time_limits_end_neither_a_case_nor_the_driver(project, slurm):
    project.campaign_study(1, hours=72)
    slurm_site(project, 8, rehearsal={"seconds_per_day": 8})
    job = table(tcsys("submit", project.study_file, "--rehearse"))["job"][0]
    paths = project.open().campaign(rehearse=True).paths
    wait_for(lambda: states(project)[0].state == "running")

    keys = list(paths.pool.glob("keys/tls*"))
    assert keys
    assert {stat.S_IMODE(path.stat().st_mode) for path in keys} == {0o600}
    assert "tls://" in next(paths.pool.glob("worker-*.log")).read_text()

    # This is the signal that SLURM sends shortly before the driver's limit.
    wait_for(lambda: states(project)[0].hour > 6)
    subprocess.run(["scancel", "--batch", "--signal=USR1", str(job)], check=True)
    # SLURM holds a requeued job for two minutes, unless told otherwise.
    wait_for(lambda: slurm.jobs("tcsys-campaign", "PENDING"))
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], check=True)
    wait_for(lambda: len(states(project)[0].attempts) == 2)
    # And this is what it does to a worker at its limit.
    wait_for(lambda: states(project)[0].hour > 30)
    subprocess.run(["scancel", *slurm.jobs("tcsys-worker")], check=True)
    wait_for(lambda: not slurm.jobs())
    assert not processes_in(project.folder)
    (state,) = states(project)
    assert [attempt.outcome for attempt in state.attempts] == ["interrupted", "interrupted", "done"]
    assert 0 < state.attempts[1].saved_hour < state.attempts[2].saved_hour
    assert "back in the queue" in (project.out / f"jobs/campaign-{job}.log").read_text()


@pytest.mark.needs("slurm")
def test_cancel_clears_the_queue_and_a_bad_partition_is_refused(project, slurm):
    project.campaign_study(4)
    slurm_site(project, 60, workers={"partition": "nowhere"})
    assert "partition" in tcsys("submit", project.study_file, "--rehearse", fails=True).stderr
    slurm_site(project, 60)
    tcsys("submit", project.study_file, "--rehearse")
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
    """A root file system with this machine's shell and the few tools that containers/wrf.def uses."""
    programs = [
        shutil.which(name) for name in ("bash", "sh", "ls", "mv", "ln", "chmod", "grep", "ldd", "cp", "mkdir")
    ]
    libraries = re.findall(
        r"(/\S+) \(0x", subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    )
    for source, target in [
        *((path, f"/bin/{Path(path).name}") for path in programs),
        *zip(libraries, libraries, strict=True),
    ]:
        (folder / target[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / target[1:])
    for name in ("etc", "tmp", "var/tmp", "proc", "sys", "dev", "root"):
        (folder / name).mkdir(parents=True)
    return folder


@pytest.mark.needs("apptainer", "slurm")
@pytest.mark.parametrize("install_in", ["the base", "the site"])
def test_an_image_is_built_and_entered_from_a_job(project, slurm, tmp_path, install_in):
    base, image = tiny_base(tmp_path / "base"), tmp_path / "image"
    project.site(
        wrf=fake_install(base / "home/wrfuser" if install_in == "the base" else tmp_path / "own", "exit")
    )
    options = ["--site", project.folder / "site.yaml", *["--from-site"] * (install_in == "the site")]
    tcsys("image", "wrf", image, "--base", base, *options, prefix=["unshare", "-r"])
    project.campaign_study(1, hours=6)
    slurm_site(project, 0, wrf={"image": str(image), "launcher": "none"})
    rehearse(project)
    (state,) = states(project)
    assert (state.state, state.provenance["image"]) == ("done", str(image))
    (image / "opt/tcsys/WRF/main/wrf.exe").unlink()
    assert "wrf.exe is missing" in tcsys("doctor", "--site", project.folder / "site.yaml", fails=True).stdout
