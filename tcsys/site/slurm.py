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
JOB_ID_PATTERN = r"(?ms).*^(?P<job_id>\d+)(;\S+)?$"
# These say how to reach SLURM. Every other SLURM_ variable describes the job that this process is in.
_CLIENT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
_JOB_NAME_PREFIX = "tcsys-"


class QueuedJob(NamedTuple):
    """A job in SLURM's queue. `cluster_options` make squeue and scancel address the cluster that has it."""

    id: str
    cluster_options: tuple[str, ...]


def environment_outside_job() -> dict[str, str]:
    """Return the environment without this job's allocation, which a new job or an MPI library would inherit."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SLURM_", "PMI_", "PMIX_")) or name in _CLIENT_VARIABLES
    }


def call(*command: str) -> str:
    """Run one of SLURM's commands and return its output. Raises UserError if it fails."""
    try:
        result = subprocess.run(
            command, input="", capture_output=True, text=True, env=environment_outside_job()
        )
    except FileNotFoundError:
        raise UserError(f"the site says `scheduler: slurm`, but {command[0]} is not on the PATH") from None
    if result.returncode:
        # Some sites' filters give their reasons on standard output.
        raise UserError(f"{command[0]} failed: {result.stderr.strip() or result.stdout.strip()}")
    return result.stdout.strip()


def submit(*command: str) -> str:
    """Run an `sbatch --parsable` command, and return the job's id."""
    output = call(*command)
    match = re.match(JOB_ID_PATTERN, output)
    if not match:
        raise UserError(f"sbatch printed no job id: {output}")
    return match["job_id"]


def queued_jobs(site: Site, folder: Path) -> list[QueuedJob]:
    """Return tcsys's pending and running jobs that start in `folder`, so never those of a copy of the study."""
    jobs = []
    states = "--states=PENDING,CONFIGURING,RUNNING,SUSPENDED"
    clusters = {job.cluster_options for job in (site.workers, site.sweep, site.driver_job)}
    for cluster in clusters:
        # Each line is ID|NAME|WORKING_FOLDER.
        listing = call(
            "squeue", *cluster, "--noheader", "--all", f"--user={os.getuid()}", states, "--format=%A|%j|%Z"
        )
        for job_id, working_folder in re.findall(rf"(?m)^(\d+)\|{_JOB_NAME_PREFIX}[^|\n]*\|(.*)$", listing):
            if Path(working_folder).resolve() == folder.resolve():
                jobs.append(QueuedJob(id=job_id, cluster_options=cluster))
    return sorted(jobs)


def cancel(jobs: Iterable[QueuedJob]) -> None:
    ids_by_cluster: dict[tuple[str, ...], list[str]] = {}
    for job in jobs:
        ids_by_cluster.setdefault(job.cluster_options, []).append(job.id)
    for cluster, ids in ids_by_cluster.items():
        call("scancel", *cluster, *ids)


def node_address(interface: str | None) -> str:
    """Return the address at which other nodes reach this one, found with no look-up outside the cluster."""
    if interface is None:
        try:
            return socket.gethostbyname(socket.gethostname())
        except socket.gaierror:
            raise UserError(f"{socket.gethostname()} has no address; set `interface` in site.yaml") from None
    for address in psutil.net_if_addrs().get(interface, ()):
        if address.family == socket.AF_INET:
            return address.address
    raise UserError(f"site.yaml: interface: {socket.gethostname()} has no IPv4 address on {interface!r}")
