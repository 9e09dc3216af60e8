"""A pool of Dask workers, on this machine or in SLURM jobs. The driver never asks which it has."""

import itertools
import logging
import math
import os
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster, Security, SpecCluster

from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.lease import EXPIRY_S
from tcsys.site import slurm
from tcsys.site.jobs import worker_options, working_in
from tcsys.site.settings import Site

JOB_NAME = "tcsys-worker"
_QUEUE_POLL_S = 10
_MAX_FALSE_STARTS = 3
_RESUBMIT_S, _MAX_REFUSALS = 60, 60
# Lustre and NFS may not offer file locks.
_NO_LOCKS = "export DASK_DISTRIBUTED__WORKER__USE_FILE_LOCKING=False HDF5_USE_FILE_LOCKING=FALSE"
_WORKER_TTL = "distributed.scheduler.worker-ttl"
_CONFIG: dict[str, object] = {
    # The driver replaces ended jobs itself.
    "distributed.deploy.lost-worker-timeout": "365 days",
    "distributed.scheduler.work-stealing": False,
    "distributed.worker.use-file-locking": False,
}


class Pool:
    """This machine's one worker. A worker has a thread for each of its `cores`."""

    def __init__(self, cluster: SpecCluster, client: Client, cores: int) -> None:
        self.cluster, self.client, self.cores = cluster, client, cores

    def workers(self) -> dict[str, str]:
        """The connected workers' names, by address."""
        connected = self.client.scheduler_info(n_workers=-1)["workers"]
        return {address: str(worker["name"]) for address, worker in connected.items()}

    def fit(self, waiting_cores: int, busy: Collection[str]) -> None:
        """Hold workers for cases that need `waiting_cores`, besides the workers at the `busy` addresses."""


class SlurmPool(Pool):
    def __init__(self, cluster: SpecCluster, client: Client, cores: int, site: Site, folder: Path) -> None:
        super().__init__(cluster, client, cores)
        self.site = site
        self.limit = site.workers.jobs
        self.folder = folder
        self._connected: set[str] = set()
        self._numbers = itertools.count(1)
        self._false_starts = self._refusals = 0
        self._polled_at = self._refused_at = -math.inf

    def fit(self, waiting_cores: int, busy: Collection[str]) -> None:
        workers = self.workers()
        if not self._connected.issuperset(workers.values()):
            self._connected.update(workers.values())
            self._false_starts = self._refusals = 0
        jobs = {name: job.job_id for name, job in self.cluster.workers.items()}
        # A job whose worker has gone may linger, so it is cancelled without waiting for the queue to show it.
        unwanted = (jobs.keys() & self._connected) - set(workers.values()) | self._false_started(jobs)
        working = {workers[address] for address in busy if address in workers}
        wanted = min(self.limit, len(working) + math.ceil(waiting_cores / self.cores))
        spare = sorted(jobs.keys() - working - unwanted, key=lambda name: name not in self._connected)
        unwanted.update(spare[max(wanted - len(working), 0) :])
        if time.monotonic() < self._refused_at + _RESUBMIT_S:
            wanted = min(wanted, len(jobs) - len(unwanted))
        if unwanted or len(jobs) != wanted:
            try:
                self.cluster.sync(self._resize, unwanted, wanted)
            except RuntimeError as error:
                self._refused(str(error).rpartition("stderr:")[2].strip())

    def _refused(self, reason: str) -> None:
        """The job passed its trial before the run, so the controller is busy or the site allows no more jobs."""
        if self._refused_at == -math.inf:
            say(f"warning: SLURM refused a worker job, which will be tried again: {reason}")
        self._refused_at = time.monotonic()
        self._refusals = 0 if self.cluster.workers else self._refusals + 1
        if self._refusals >= _MAX_REFUSALS:
            raise UserError(f"SLURM keeps refusing worker jobs: {reason}")

    async def _resize(self, unwanted: set[str], wanted: int) -> None:
        cluster = self.cluster
        for name in unwanted:
            del cluster.worker_spec[name]
        while len(cluster.worker_spec) < wanted:
            # Dask would give a new job the name of an ended one, and then take it for that one.
            cluster.worker_spec[f"worker-{next(self._numbers)}"] = cluster.new_spec
        try:
            await cluster._correct_state()
        finally:
            for name in [name for name, job in cluster.workers.items() if job.job_id is None]:
                del cluster.workers[name], cluster.worker_spec[name]
            # On closing, Dask asserts that these are closed. A job never says so, and an exception keeps it alive.
            cluster._created.clear()

    def _false_started(self, jobs: dict[str, str]) -> set[str]:
        """The jobs that have ended without ever connecting."""
        awaited = jobs.keys() - self._connected
        if not awaited or time.monotonic() - self._polled_at < _QUEUE_POLL_S:
            return set()
        self._polled_at = time.monotonic()
        try:
            queued = {job.id for job in slurm.queued(self.site, self.folder)}
        except UserError:
            return set()  # A busy controller must not end the campaign.
        ended = {name for name in awaited if jobs[name] not in queued}
        self._false_starts += len(ended)
        if self._false_starts >= _MAX_FALSE_STARTS * self.limit:
            raise UserError(
                f"{self._false_starts} worker jobs in a row ended without reaching the driver. "
                f"Their logs are in {self.folder}; check `interface` in site.yaml"
            )
        return ended


@contextmanager
def open_pool(site: Site, folder: Path) -> Iterator[Pool]:
    """Start a scheduler that speaks TLS only, with its dashboard on loopback. `folder` takes keys and logs."""
    cores = site.cores(site.workers) * site.workers.nodes
    keys = folder / "keys"
    shutil.rmtree(keys, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    keys.mkdir(mode=0o700)
    common: dict[str, Any] = {
        "security": Security.temporary(),
        "protocol": "tls://",
        "silence_logs": logging.CRITICAL,
    }
    try:
        if site.scheduler == "local":
            with (
                # The worker is in the driver's own process, and nothing would replace it.
                dask.config.set(_CONFIG | {_WORKER_TTL: None}),
                _local_cluster(cores, keys, common) as cluster,
                Client(cluster, set_as_default=False) as client,
            ):
                yield Pool(cluster, client, cores)
        else:
            # A driver that was killed leaves its workers in the queue.
            slurm.cancel(slurm.queued(site, folder))
            with (
                # Dask looks this often for a worker that has been silent this long.
                dask.config.set(_CONFIG | {_WORKER_TTL: f"{EXPIRY_S // 2}s"}),
                _slurm_cluster(site, cores, folder, keys, common) as cluster,
                Client(cluster, set_as_default=False) as client,
            ):
                yield SlurmPool(cluster, client, cores, site, folder)
    finally:
        if site.scheduler == "slurm":
            with suppress(UserError):
                slurm.cancel(slurm.queued(site, folder))
        shutil.rmtree(keys, ignore_errors=True)


def _local_cluster(cores: int, keys: Path, common: dict[str, Any]) -> SpecCluster:
    # Each case is a process of its own, so the worker needs only threads.
    return LocalCluster(
        n_workers=1,
        threads_per_worker=cores,
        processes=False,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        memory_limit=0,
        local_directory=str(keys),
        **common,
    )


def _slurm_cluster(site: Site, cores: int, folder: Path, keys: Path, common: dict[str, Any]) -> SpecCluster:
    # Importing dask-jobqueue makes Ctrl-C exit with 0, as if the campaign had finished.
    on_interrupt = signal.getsignal(signal.SIGINT)
    from dask_jobqueue import SLURMCluster

    signal.signal(signal.SIGINT, on_interrupt)
    inherited = [f"-u{name}" for name in sorted(os.environ.keys() - slurm.outside_job().keys())]
    options = [f"--job-name={JOB_NAME}", *worker_options(site), *working_in(folder, "worker")]

    class Job(SLURMCluster.job_cls):  # type: ignore[misc]
        # Options go on the command line, where a quoted path is safe and no SBATCH_ variable overrides them.
        submit_command = shlex.join(["env", *inherited, "sbatch", "--parsable", *options])
        job_id_regexp = slurm.JOB_ID
        cancel_command = shlex.join(["scancel", *site.workers.cluster_options])

    class Cluster(SLURMCluster):  # type: ignore[misc]
        def _get_worker_security(self, security: Security) -> Security:
            """Name the key files from the job's working folder: dask-jobqueue does not quote their paths."""
            names = ("tls_ca_file", "tls_worker_key", "tls_worker_cert")
            for name in names:
                (keys / name).touch(mode=0o600)
                (keys / name).write_text(getattr(security, name))
            return Security(require_encryption=True, **{name: f"{keys.name}/{name}" for name in names})

    cluster: SpecCluster = Cluster(
        job_cls=Job,
        cores=cores,
        processes=1,
        job_cpu=1,
        memory="1GiB",
        job_directives_skip=["-n 1", "--mem=", "-t ", "-p ", "-A ", "-e ", "-o "],
        job_extra_directives=[],
        job_script_prologue=[_NO_LOCKS],
        nanny=False,
        death_timeout=120,
        # As the job's own process, the worker cannot be orphaned, and gets SLURM's SIGKILL.
        python=shlex.join(["exec", sys.executable, "-P"]),
        interface=site.interface,
        local_directory=keys.name,
        worker_extra_args=[
            "--memory-limit=0",
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
            "--preload=tcsys.site.worker_exit",
        ],
        scheduler_options={"host": slurm.node_address(site.interface), "dashboard_address": "127.0.0.1:0"},
        **common,
    )
    return cluster
