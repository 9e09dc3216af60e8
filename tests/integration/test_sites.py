"""What real sites do, on the real SLURM. A site's quirks are imitated by scripts that wrap SLURM's commands."""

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
def wrap_command(slurm, tmp_path, monkeypatch):
    """A function that puts shell lines before one of SLURM's commands, and returns the real command's path."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")

    def wrap(command, lines, after=""):
        real = shutil.which(command)
        (tmp_path / "bin" / command).write_text(f'#!/bin/sh\n{lines}\n{real} "$@" {after}\n')
        (tmp_path / "bin" / command).chmod(0o755)
        return real

    yield wrap
    shutil.rmtree(tmp_path / "bin")


def write_site(project, seconds_per_day=0, workers=(), **more):
    workers = {"jobs": 1, "cores": 1, **dict(workers)}
    project.site(
        scheduler="slurm",
        interface="lo",
        workers=workers,
        rehearsal={"seconds_per_day": seconds_per_day},
        **more,
    )


def doctor_faults(project):
    findings = check_site(project.open().site, project.folder)
    return {finding.subject: finding.text for finding in findings if not finding.passed}


def describe_job(options):
    """Submit a held job with these options, and return what SLURM makes of them."""
    job = subprocess.check_output(["sbatch", "--parsable", "--hold", *options, "--wrap=true"], text=True)
    return subprocess.check_output(["scontrol", "show", "job", job.strip()], text=True)


def test_a_site_with_a_banner_no_exports_and_no_memory_requests(
    tmp_path, tracks, slurm, wrap_command, monkeypatch
):
    project = Project(tmp_path / "run%j 100%", tracks)
    wrap_command("sbatch", f"{BANNER}\n{REFUSE_MEMORY}")
    monkeypatch.setenv("SBATCH_EXPORT", "NONE")
    project.campaign_study(1, hours=6)
    write_site(project)
    fault_texts = doctor_faults(project)
    assert set(fault_texts) == {"workers", "sweep", "driver"}
    assert all("set `request_memory: false`" in text for text in fault_texts.values())

    write_site(project, request_memory=False)
    assert not doctor_faults(project)
    (job,) = submit(project.open(), rehearse=True).values()
    assert slurm.jobs("tcsys-campaign") == [job]
    wait_for(lambda: not slurm.jobs())
    assert "1 done" in (project.out / f"jobs/rehearsal/campaign-{job}.log").read_text()
    assert len(list(project.out.glob("rehearsal/workers/worker-*.log"))) == 1


def test_waiting_workers_on_another_cluster_are_kept_and_then_cancelled(project, wrap_command):
    wrap_command("sbatch", f"{BANNER}\n{FAR_CLUSTER}", after="| sed 's/$/;far/'")
    squeue = wrap_command("squeue", f"{FAR_CLUSTER}\necho 'CLUSTER: far'")
    wrap_command("scancel", FAR_CLUSTER)

    def queue():
        return subprocess.check_output([squeue, "-h", "-t", "PENDING", "-o", "%A"], text=True).split()

    project.campaign_study(1)
    write_site(project, workers={"options": ["--clusters=far", "--hold"]})
    driver = project.start("campaign", "run", "--rehearse")
    pending_jobs = wait_for(queue)
    with pytest.raises(subprocess.TimeoutExpired):
        driver.wait(2)
    assert queue() == pending_jobs
    driver.kill()
    driver.communicate()
    cancel(project.open(), rehearse=True)
    assert not queue()


@pytest.mark.parametrize(
    ("sweep", "pattern", "gpus"),
    [
        ({"gpus": 1, "options": ["--gres=gpu:2", "--mem-per-cpu=100"]}, r"gpu[:=]2\b", 2),
        ({"options": ["--gpus-per-node=1", "--mem=0"]}, r"gpu[:=]1\b", 1),
        ({"gpus": 2}, r"gpu[:=]2\b", None),
    ],
)
def test_the_sites_options_take_the_place_of_ours(slurm, sweep, pattern, gpus):
    site = Site(scheduler="slurm", sweep={"partition": "gpu", **sweep}, workers={"options": ["--mem=0"]})
    assert re.search(pattern, describe_job(jobs.sweep_options(site)))
    assert site.sweep.gpus_in_options == gpus
    jobs.check_job("sweep", jobs.sweep_options(site), jobs.wrapper_text(site, site.sweep, "sweep", None))
    assert "MinMemoryNode=0" in describe_job(jobs.worker_options(site))


def test_a_worker_gets_whole_cores_where_each_has_two_threads(slurm):
    def allocated_cpus(**workers):
        site = Site(scheduler="slurm", workers={"partition": "threads", **workers})
        jobs.check_job("workers", jobs.worker_options(site))
        job = subprocess.check_output(["sbatch", "--parsable", *jobs.worker_options(site), "--wrap=sleep 60"])
        wait_for(lambda: slurm.jobs(states="RUNNING"))
        cpus = subprocess.check_output(["squeue", "-h", "-o", "%C", "-j", job.strip()])
        slurm.clear()
        return int(cpus)

    assert allocated_cpus(cores=2) == 4
    with pytest.raises(UserError, match=r"lower workers\.cores, or add --hint=multithread"):
        allocated_cpus(cores=8)
    assert allocated_cpus(cores=8, options=["--hint=multithread"]) == 8


def test_a_worker_of_two_nodes_packs_each_case_and_shares_out_wps(slurm):
    workers = {"nodes": 2, "cores": 2, "options": ["--mem=1000"]}
    site = Site(
        scheduler="slurm", workers=workers, wrf={"launcher": "srun", "launcher_options": ["--mpi=none"]}
    )

    def rendezvous(name, count):
        """Return a command that adds its step and node to the file `name`, and waits until `count` tasks have."""
        wait = f'until [ "$(wc -l < {name})" -ge {count} ]; do sleep 0.1; done'
        return ["sh", "-c", f"echo $SLURM_STEP_ID $SLURMD_NODENAME >> {name}; {wait}"]

    wrf = shlex.join(launch.wrf_command(site, rendezvous("wrf", 4), [], 2).arguments)
    wps = shlex.join(launch.wps_command(site, rendezvous("wps", 4), []).arguments)
    Path("job").write_text(f"#!/bin/bash\n{wrf} & {wrf} & wait\nfor _ in 1 2 3 4; do {wps} & done; wait\n")
    subprocess.run(["sbatch", *jobs.worker_options(site), "job"], check=True)
    wait_for(lambda: not slurm.jobs(), 40)
    assert len(set(Path("wrf").read_text().splitlines())) == 2
    assert len({line.split()[1] for line in Path("wps").read_text().splitlines()}) == 2


def test_a_study_is_queued_once_and_its_copy_has_separate_jobs(project, slurm):
    project.campaign_study(1)
    write_site(project, driver={"options": ["--hold"]})
    submissions = [project.start("submit", "--rehearse") for _ in range(2)]
    for submission in submissions:
        submission.communicate()
    assert sorted(submission.returncode for submission in submissions) == [0, 1]
    (original,) = slurm.jobs()

    shutil.copytree(project.folder, "copy")
    copy = Path("copy/study.yaml")
    assert "Nothing was running" in tcsys("campaign", "cancel", copy, "--rehearse").stderr
    submit(Study(copy), rehearse=True)
    assert cancel(Study(copy), rehearse=True)
    assert slurm.jobs() == [original]


def test_a_submission_that_meets_a_full_disk_leaves_no_job(project, slurm, small_disk):
    project.campaign_study(1)
    write_site(project, driver={"options": ["--hold"]})
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free))
    with pytest.raises(OSError, match="No space left"):
        submit(Study(project.study_file, out=small_disk / "out"), rehearse=True)
    assert not slurm.jobs()


@pytest.mark.parametrize("name", ["back\\slash", "line\nbreak"])
def test_a_folder_that_slurm_cannot_log_in_is_refused(tmp_path, tracks, slurm, name):
    project = Project(tmp_path / name, tracks)
    project.campaign_study(1)
    write_site(project)
    with pytest.raises(UserError, match="a backslash or a line break"):
        submit(project.open(), rehearse=True)
    assert not slurm.jobs()


def test_a_frozen_worker_is_replaced(project, slurm, monkeypatch):
    monkeypatch.setattr("tcsys.site.pools.EXPIRY_S", 10)
    project.campaign_study(1, hours=12)
    write_site(project, seconds_per_day=4)
    campaign = project.open().campaign(rehearse=True)

    def freeze():
        holder = wait_for(lambda: lease.holder(campaign.paths.case(campaign.cases[0].key).lease))
        psutil.Process(holder.pid).parent().suspend()
        psutil.Process(holder.pid).suspend()

    with ThreadPoolExecutor() as executor:
        freezing = executor.submit(freeze)
        (state,) = campaign.run().values()
        freezing.result()
    assert state.state == "done"
    assert len(list(campaign.paths.pool.glob("worker-*.log"))) == 2
