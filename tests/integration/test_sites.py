"""What real sites do, on the real SLURM. A site's habits are scripts that stand in front of SLURM's commands."""

import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from support import Project, tcsys, wait_for

from tcsys import Study, UserError
from tcsys.campaign.doctor import check_site
from tcsys.core import lease
from tcsys.site import jobs, launch
from tcsys.site.settings import Site
from tcsys.study.submit import cancel, submit

pytestmark = pytest.mark.needs("slurm")

BANNER = "echo '---- Welcome to the Stampede3 Supercomputer ----'; echo '--> Verifying quota: 1 of 9...OK'"
REFUSE_MEMORY = """
    for word; do
        case $word in --mem*) refuse=1;; *.sbatch) grep -q '^#SBATCH --mem' "$word" && refuse=1;; esac
    done
    [ -z "$refuse" ] || { echo 'sbatch: error: Requesting memory is not supported' >&2; exit 1; }
"""
# Without the option, a command reaches a cluster that has none of our jobs.
FAR_CLUSTER = """
    for word; do shift; [ "$word" = --clusters=far ] && far=1 || set -- "$@" "$word"; done
    [ -n "$far" ] || exit 0
"""


@pytest.fixture
def habit(slurm, tmp_path, monkeypatch):
    """Puts shell lines before one of SLURM's commands, and returns the real command."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")

    def put(command, lines, after=""):
        real = shutil.which(command)
        (tmp_path / "bin" / command).write_text(f'#!/bin/sh\n{lines}\n{real} "$@" {after}\n')
        (tmp_path / "bin" / command).chmod(0o755)
        return real

    yield put
    shutil.rmtree(tmp_path / "bin")


def site(project, seconds_per_day=0, workers=(), **more):
    workers = {"jobs": 1, "cores": 1, **dict(workers)}
    project.site(
        scheduler="slurm",
        interface="lo",
        workers=workers,
        rehearsal={"seconds_per_day": seconds_per_day},
        **more,
    )


def faults(project):
    findings = check_site(project.open().site, project.folder)
    return {finding.subject: finding.text for finding in findings if not finding.sound}


def held_job(options):
    """What SLURM makes of these options."""
    job = subprocess.check_output(["sbatch", "--parsable", "--hold", *options, "--wrap=true"], text=True)
    return subprocess.check_output(["scontrol", "show", "job", job.strip()], text=True)


def test_a_site_with_a_banner_no_exports_and_no_memory_requests(tmp_path, tracks, slurm, habit, monkeypatch):
    project = Project(tmp_path / "run%j 100%", tracks)
    habit("sbatch", f"{BANNER}\n{REFUSE_MEMORY}")
    monkeypatch.setenv("SBATCH_EXPORT", "NONE")
    project.campaign_study(1, hours=6)
    site(project)
    told = faults(project)
    assert set(told) == {"workers", "sweep", "driver"}
    assert all("set `request_memory: false`" in text for text in told.values())

    site(project, request_memory=False)
    assert not faults(project)
    (job,) = submit(project.open(), rehearse=True).values()
    assert slurm.jobs("tcsys-campaign") == [job]
    wait_for(lambda: not slurm.jobs())
    assert "1 done" in (project.out / f"jobs/rehearsal/campaign-{job}.log").read_text()
    assert len(list(project.out.glob("rehearsal/workers/worker-*.log"))) == 1


def test_waiting_workers_on_another_cluster_are_kept_and_then_cancelled(project, habit):
    habit("sbatch", f"{BANNER}\n{FAR_CLUSTER}", after="| sed 's/$/;far/'")
    squeue = habit("squeue", f"{FAR_CLUSTER}\necho 'CLUSTER: far'")
    habit("scancel", FAR_CLUSTER)

    def queue():
        return subprocess.check_output([squeue, "-h", "-t", "PENDING", "-o", "%A"], text=True).split()

    project.campaign_study(1)
    site(project, workers={"options": ["--clusters=far", "--hold"]})
    driver = project.start("campaign", "run", "--rehearse")
    waiting = wait_for(queue)
    with pytest.raises(subprocess.TimeoutExpired):
        driver.wait(2)
    assert queue() == waiting
    driver.kill()
    driver.communicate()
    cancel(project.open(), rehearse=True)
    assert not queue()


@pytest.mark.parametrize(
    ("sweep", "shown", "gpus"),
    [
        ({"gpus": 1, "options": ["--gres=gpu:2", "--mem-per-cpu=100"]}, r"gpu[:=]2\b", 2),
        ({"options": ["--gpus-per-node=1", "--mem=0"]}, r"gpu[:=]1\b", 1),
        ({"gpus": 2}, r"gpu[:=]2\b", None),
    ],
)
def test_the_sites_own_options_take_the_place_of_ours(slurm, sweep, shown, gpus):
    own = Site(scheduler="slurm", sweep={"partition": "gpu", **sweep}, workers={"options": ["--mem=0"]})
    assert re.search(shown, held_job(jobs.sweep_options(own)))
    assert own.sweep.gpus_in_options == gpus
    jobs.try_job("sweep", jobs.sweep_options(own), jobs.wrapper_text(own, own.sweep, "sweep", None))
    assert "MinMemoryNode=0" in held_job(jobs.worker_options(own))


def test_a_gpus_type_and_other_resources_are_kept():
    def gres(**sweep):
        return [word for word in jobs.sweep_options(Site(sweep=sweep)) if word.startswith("--gres")][-1]

    assert gres(gpus=1, options=["--gres=gpu:a100:1"]) == "--gres=gpu:a100:1"
    assert gres(gpus=1, options=["--gres=lscratch:50"]) == "--gres=lscratch:50,gpu:1"
    assert Site(sweep={"options": ["--gres=lscratch:50,gpu:a100"]}).sweep.gpus_in_options == 1


def test_a_worker_gets_whole_cores_where_each_has_two_threads(slurm):
    def threads(**workers):
        own = Site(scheduler="slurm", workers={"partition": "threads", **workers})
        jobs.try_job("workers", jobs.worker_options(own))
        job = subprocess.check_output(["sbatch", "--parsable", *jobs.worker_options(own), "--wrap=sleep 60"])
        wait_for(lambda: slurm.jobs(states="RUNNING"))
        held = subprocess.check_output(["squeue", "-h", "-o", "%C", "-j", job.strip()])
        slurm.clear()
        return int(held)

    assert threads(cores=2) == 4
    with pytest.raises(UserError, match=r"lower workers\.cores, or add --hint=multithread"):
        threads(cores=8)
    assert threads(cores=8, options=["--hint=multithread"]) == 8


def test_a_worker_of_two_nodes_packs_each_case_and_shares_out_wps(slurm):
    workers = {"nodes": 2, "cores": 2, "options": ["--mem=1000"]}
    own = Site(
        scheduler="slurm", workers=workers, wrf={"launcher": "srun", "launcher_options": ["--mpi=none"]}
    )

    def together(name, count):
        """Each task names its node, and ends only when `count` tasks have."""
        wait = f'until [ "$(wc -l < {name})" -ge {count} ]; do sleep 0.1; done'
        return ["sh", "-c", f"echo $SLURM_STEP_ID $SLURMD_NODENAME >> {name}; {wait}"]

    wrf = shlex.join(launch.wrf_command(own, together("wrf", 4), [], 2).arguments)
    wps = shlex.join(launch.wps_command(own, together("wps", 4), []).arguments)
    Path("job").write_text(f"#!/bin/bash\n{wrf} & {wrf} & wait\nfor _ in 1 2 3 4; do {wps} & done; wait\n")
    subprocess.run(["sbatch", *jobs.worker_options(own), "job"], check=True)
    wait_for(lambda: not slurm.jobs(), 40)
    assert len(set(Path("wrf").read_text().splitlines())) == 2
    assert len({line.split()[1] for line in Path("wps").read_text().splitlines()}) == 2


def test_a_study_is_queued_once_and_its_copy_has_its_own_jobs(project, slurm):
    project.campaign_study(1)
    site(project, driver={"options": ["--hold"]})
    both = [project.start("submit", "--rehearse") for _ in range(2)]
    for each in both:
        each.communicate()
    assert sorted(each.returncode for each in both) == [0, 1]
    (original,) = slurm.jobs()

    shutil.copytree(project.folder, "copy")
    copy = Path("copy/study.yaml")
    assert "Nothing was running" in tcsys("campaign", "cancel", copy, "--rehearse").stderr
    submit(Study(copy), rehearse=True)
    assert cancel(Study(copy), rehearse=True)
    assert slurm.jobs() == [original]


def test_a_submission_that_meets_a_full_disk_leaves_no_job(project, slurm, small_disk):
    project.campaign_study(1)
    site(project, driver={"options": ["--hold"]})
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free))
    with pytest.raises(OSError, match="No space left"):
        submit(Study(project.study_file, out=small_disk / "out"), rehearse=True)
    assert not slurm.jobs()


@pytest.mark.parametrize("name", ["back\\slash", "line\nbreak"])
def test_a_folder_that_slurm_cannot_log_in_is_refused(tmp_path, tracks, slurm, name):
    project = Project(tmp_path / name, tracks)
    project.campaign_study(1)
    site(project)
    with pytest.raises(UserError, match="a backslash or a line break"):
        submit(project.open(), rehearse=True)
    assert not slurm.jobs()


def test_a_frozen_worker_is_replaced(project, slurm, monkeypatch):
    monkeypatch.setattr("tcsys.site.pools.EXPIRY_S", 10)
    project.campaign_study(1, hours=12)
    site(project, seconds_per_day=4)
    campaign = project.open().campaign(rehearse=True)

    def freeze():
        case = wait_for(lambda: lease.holder(campaign.paths.case(campaign.cases[0].key).lease))
        psutil.Process(case.pid).parent().suspend()
        psutil.Process(case.pid).suspend()

    with ThreadPoolExecutor() as beside:
        frozen = beside.submit(freeze)
        (state,) = campaign.run().values()
        frozen.result()
    assert state.state == "done"
    assert len(list(campaign.paths.pool.glob("worker-*.log"))) == 2
