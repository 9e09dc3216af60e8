"""Talk to SLURM: job options, the queue, and cancelling."""

import os
import socket
import subprocess
from collections.abc import Iterable

import psutil

from tcsys.errors import UserError
from tcsys.site.settings import Job, Site

# These say how to reach SLURM. Every other SLURM_ variable describes the job that this process is in.
_CLIENT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")


def job_options(site: Site, job: Job) -> list[str]:
    """Long options that sbatch and srun both take."""
    named = {"partition": job.partition, "account": job.account or site.account, "qos": job.qos}
    return [
        *(f"--{key}={value}" for key, value in named.items() if value),
        f"--time={job.walltime}",
        *job.options,
    ]


def outside_job() -> dict[str, str]:
    """The environment without this job's allocation, which a new job or an MPI library would inherit."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SLURM_", "PMI_", "PMIX_")) or name in _CLIENT_VARIABLES
    }


def call(*command: str) -> str:
    try:
        done = subprocess.run(command, input="", capture_output=True, text=True, env=outside_job())
    except FileNotFoundError:
        raise UserError(f"the site says `scheduler: slurm`, but {command[0]} is not on the PATH") from None
    if done.returncode:
        raise UserError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def try_job(options: Iterable[str]) -> None:
    """Raise UserError unless SLURM would accept a job with these options. Nothing is submitted."""
    call("sbatch", "--test-only", *options, "--wrap=true")


def queued() -> dict[str, str]:
    """The names of this user's pending and running jobs, by job id."""
    states = "--states=PENDING,CONFIGURING,RUNNING,SUSPENDED"
    rows = call(
        "squeue", "--noheader", "--all", f"--user={os.getuid()}", states, "--format=%A %j"
    ).splitlines()
    return {job: name for job, _, name in (row.partition(" ") for row in rows)}


def still_queued(jobs: Iterable[str], name: str) -> list[str]:
    """Those of `jobs` that are queued under a name that starts with `name`; SLURM reuses ids."""
    return sorted(set(jobs) & {job for job, called in queued().items() if called.startswith(name)})


def cancel(jobs: Iterable[str], name: str) -> None:
    if ours := still_queued(jobs, name):
        call("scancel", *ours)


def node_address(interface: str | None) -> str:
    """The address at which other nodes reach this one, found with no look-up outside the cluster."""
    if interface is None:
        return socket.gethostbyname(socket.gethostname())
    for address in psutil.net_if_addrs().get(interface, ()):
        if address.family == socket.AF_INET:
            return address.address
    raise UserError(f"site.yaml: interface: {socket.gethostname()} has no IPv4 address on {interface!r}")
