"""Talk to SLURM: submitting, the queue, and cancelling."""

import os
import re
import socket
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import psutil

from tcsys.core.errors import UserError
from tcsys.site.settings import Site

# What `sbatch --parsable` prints, on the last such line. A site may print a banner round it.
JOB_ID = r"(?ms).*^(?P<job_id>\d+)(;\S+)?$"
# These say how to reach SLURM. Every other SLURM_ variable describes the job that this process is in.
_CLIENT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
_NAME_START = "tcsys-"


class QueuedJob(NamedTuple):
    """`cluster_options` reach the cluster that has it."""

    id: str
    cluster_options: tuple[str, ...]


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
        # Some sites' filters give their reasons on standard output.
        raise UserError(f"{command[0]} failed: {done.stderr.strip() or done.stdout.strip()}")
    return done.stdout.strip()


def submit(*command: str) -> str:
    """Run an `sbatch --parsable` command, and return the job's id."""
    printed = call(*command)
    if not (found := re.match(JOB_ID, printed)):
        raise UserError(f"sbatch printed no job id: {printed}")
    return found["job_id"]


def queued(site: Site, folder: Path) -> list[QueuedJob]:
    """tcsys's pending and running jobs that work in `folder`, so never those of a copy of the same study."""
    jobs = []
    states = "--states=PENDING,CONFIGURING,RUNNING,SUSPENDED"
    for cluster in {job.cluster_options for job in (site.workers, site.sweep, site.driver_job)}:
        listing = call(
            "squeue", *cluster, "--noheader", "--all", f"--user={os.getuid()}", states, "--format=%A|%j|%Z"
        )
        for job, working_folder in re.findall(rf"(?m)^(\d+)\|{_NAME_START}[^|\n]*\|(.*)$", listing):
            if Path(working_folder).resolve() == folder.resolve():
                jobs.append(QueuedJob(job, cluster))
    return sorted(jobs)


def cancel(jobs: Iterable[QueuedJob]) -> None:
    by_cluster: dict[tuple[str, ...], list[str]] = {}
    for job in jobs:
        by_cluster.setdefault(job.cluster_options, []).append(job.id)
    for cluster, ids in by_cluster.items():
        call("scancel", *cluster, *ids)


def node_address(interface: str | None) -> str:
    """The address at which other nodes reach this one, found with no look-up outside the cluster."""
    if interface is None:
        try:
            return socket.gethostbyname(socket.gethostname())
        except socket.gaierror:
            raise UserError(f"{socket.gethostname()} has no address; set `interface` in site.yaml") from None
    for address in psutil.net_if_addrs().get(interface, ()):
        if address.family == socket.AF_INET:
            return address.address
    raise UserError(f"site.yaml: interface: {socket.gethostname()} has no IPv4 address on {interface!r}")
