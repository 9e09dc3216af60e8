"""A pool of Dask workers, on this machine or in SLURM jobs. The driver uses both kinds alike.

SlurmPool and `_slurm_cluster` use three private names of Dask, so pyproject.toml bounds its version.
"""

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
from typing import TypedDict

import dask
from distributed import Client, LocalCluster, Security, SpecCluster

from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.lease import EXPIRY_S
from tcsys.site import slurm
from tcsys.site.jobs import worker_options, working_folder_options
from tcsys.site.settings import Site

_JOB_NAME = "tcsys-worker"
_QUEUE_POLL_S = 10
# For each job that the pool may hold, this many in a row may end without connecting.
_MAX_FAILED_STARTS = 3
# After SLURM refuses a job, the wait before the next, and the refusals allowed in a row while there is no job.
_RESUBMIT_S = 60
_MAX_REFUSALS = 60
# Lustre and NFS may not offer file locks.
_DISABLE_FILE_LOCKS = "export DASK_DISTRIBUTED__WORKER__USE_FILE_LOCKING=False HDF5_USE_FILE_LOCKING=FALSE"
_DISABLE_WORKER_PAGES = "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'"
_WORKER_TTL = "distributed.scheduler.worker-ttl"
_DASK_CONFIG: dict[str, object] = {
    # The driver replaces ended jobs itself.
    "distributed.deploy.lost-worker-timeout": "365 days",
    "distributed.scheduler.work-stealing": False,
    "distributed.worker.use-file-locking": False,
    # Every worker runs a web server, which any user of its node could read. This leaves it no pages.
    "distributed.worker.http.routes": [],
}


class _ClusterOptions(TypedDict):
    """The arguments that both kinds of cluster are given."""

    security: Security
    protocol: str
    silence_logs: int


class Pool:
    """A pool that is one worker on this machine. A worker has a thread for each of its `cores`."""

    def __init__(self, cluster: SpecCluster, client: Client, cores: int) -> None:
        self.cluster = cluster
        self.client = client
        self.cores = cores

    def workers(self) -> dict[str, str]:
        """Return the connected workers' names, by address."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return {address: str(worker["name"]) for address, worker in workers.items()}

    def scale(self, queued_cores: int, busy_addresses: Collection[str]) -> None:
        """Keep the busy workers, and enough more for cases that need `queued_cores`. A local pool never changes."""


class SlurmPool(Pool):
    """A pool in which each worker is a SLURM job. Both go by the worker's name. The jobs start in `folder`."""

    def __init__(self, cluster: SpecCluster, client: Client, cores: int, site: Site, folder: Path) -> None:
        super().__init__(cluster, client, cores)
        self.site = site
        self.max_jobs = site.workers.jobs
        self.folder = folder
        self._ever_connected: set[str] = set()
        self._worker_numbers = itertools.count(1)
        self._failed_starts = 0
        self._refusals = 0
        # These two are monotonic times.
        self._polled_at = -math.inf
        self._refused_at = -math.inf

    def scale(self, queued_cores: int, busy_addresses: Collection[str]) -> None:
        names_by_address = self.workers()
        connected_workers = set(names_by_address.values())
        if connected_workers - self._ever_connected:
            self._ever_connected |= connected_workers
            self._failed_starts = 0
            self._refusals = 0
        job_ids = {name: job.job_id for name, job in self.cluster.workers.items()}
        # A job whose worker has gone may linger, so it is cancelled without waiting for the queue to show it.
        lost_workers = (job_ids.keys() & self._ever_connected) - connected_workers
        to_cancel = lost_workers | self._find_failed_starts(job_ids)

        busy_workers = {name for address, name in names_by_address.items() if address in busy_addresses}
        target_jobs = min(self.max_jobs, len(busy_workers) + math.ceil(queued_cores / self.cores))
        # Those that have connected sort first, so they are kept in preference to those still in the queue.
        idle_workers = sorted(
            job_ids.keys() - busy_workers - to_cancel, key=lambda name: name not in self._ever_connected
        )
        idle_to_keep = max(target_jobs - len(busy_workers), 0)
        to_cancel.update(idle_workers[idle_to_keep:])

        if time.monotonic() < self._refused_at + _RESUBMIT_S:
            # SLURM has just refused a job, so none is added yet.
            target_jobs = min(target_jobs, len(job_ids) - len(to_cancel))
        if to_cancel or len(job_ids) != target_jobs:
            try:
                self.cluster.sync(self._resize, to_cancel, target_jobs)
            except RuntimeError as error:
                sbatch_stderr = str(error).rpartition("stderr:")[2].strip()
                self._count_refusal(sbatch_stderr)

    def _count_refusal(self, reason: str) -> None:
        # SLURM accepted this job in the preflight, so the controller is busy or the site allows no more jobs.
        if self._refused_at == -math.inf:
            say(f"warning: SLURM refused a worker job, which will be tried again: {reason}")
        self._refused_at = time.monotonic()
        self._refusals = 0 if self.cluster.workers else self._refusals + 1
        if self._refusals >= _MAX_REFUSALS:
            raise UserError(f"SLURM keeps refusing worker jobs: {reason}")

    async def _resize(self, to_cancel: set[str], target_jobs: int) -> None:
        """Cancel the named workers' jobs, and submit more until there are `target_jobs`."""
        cluster = self.cluster
        for name in to_cancel:
            del cluster.worker_spec[name]
        while len(cluster.worker_spec) < target_jobs:
            # Dask would give a new job the name of an ended one, and then mistake it for that one.
            cluster.worker_spec[f"worker-{next(self._worker_numbers)}"] = cluster.new_spec
        try:
            # Private API: this submits and cancels jobs to match `worker_spec`. The public `scale` does not replace
            # an ended job, and runs in the background, where a refusal by sbatch could not be caught.
            await cluster._correct_state()
        finally:
            refused_workers = [name for name, job in cluster.workers.items() if job.job_id is None]
            for name in refused_workers:
                del cluster.workers[name]
                del cluster.worker_spec[name]
            # Private API: on closing, Dask asserts that every job in this weak set is closed. A job never says that
            # it is, and the exception from a refusal keeps it in the set.
            cluster._created.clear()

    def _find_failed_starts(self, job_ids: dict[str, str]) -> set[str]:
        """Return the workers whose jobs ended without ever connecting. Raises UserError if that keeps happening."""
        awaited_workers = job_ids.keys() - self._ever_connected
        if not awaited_workers or time.monotonic() - self._polled_at < _QUEUE_POLL_S:
            return set()
        self._polled_at = time.monotonic()
        try:
            queued_ids = {job.id for job in slurm.queued_jobs(self.site, self.folder)}
        except UserError:
            return set()  # A busy controller must not end the campaign.
        ended_workers = {name for name in awaited_workers if job_ids[name] not in queued_ids}
        self._failed_starts += len(ended_workers)
        if self._failed_starts >= _MAX_FAILED_STARTS * self.max_jobs:
            raise UserError(
                f"{self._failed_starts} worker jobs in a row ended without reaching the driver. "
                f"Their logs are in {self.folder}; check `interface` in site.yaml"
            )
        return ended_workers


@contextmanager
def open_pool(site: Site, folder: Path) -> Iterator[Pool]:
    """Start a Dask scheduler that speaks TLS only, with its dashboard on loopback. `folder` takes keys and logs."""
    cores = site.cores_per_worker
    key_folder = folder / "keys"
    shutil.rmtree(key_folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    key_folder.mkdir(mode=0o700)
    options = _ClusterOptions(security=Security.temporary(), protocol="tls://", silence_logs=logging.CRITICAL)
    try:
        if site.scheduler == "local":
            with (
                # The worker never times out: it is in the driver's process, and nothing would replace it.
                dask.config.set(_DASK_CONFIG | {_WORKER_TTL: None}),
                _local_cluster(cores, key_folder, options) as cluster,
                Client(cluster, set_as_default=False) as client,
            ):
                yield Pool(cluster, client, cores)
        else:
            # A driver that was killed leaves its workers in the queue.
            slurm.cancel(slurm.queued_jobs(site, folder))
            with (
                # Dask checks this often for workers that have been silent this long, so it may take twice as long.
                dask.config.set(_DASK_CONFIG | {_WORKER_TTL: f"{EXPIRY_S // 2}s"}),
                _slurm_cluster(site, folder, key_folder, options) as cluster,
                Client(cluster, set_as_default=False) as client,
            ):
                yield SlurmPool(cluster, client, cores, site, folder)
    finally:
        if site.scheduler == "slurm":
            with suppress(UserError):
                slurm.cancel(slurm.queued_jobs(site, folder))
        shutil.rmtree(key_folder, ignore_errors=True)


def _local_cluster(cores: int, key_folder: Path, options: _ClusterOptions) -> SpecCluster:
    # Each case is a separate process, so the worker needs only threads.
    return LocalCluster(
        n_workers=1,
        threads_per_worker=cores,
        processes=False,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address=None,
        memory_limit=0,
        local_directory=str(key_folder),
        **options,
    )


def _slurm_cluster(site: Site, folder: Path, key_folder: Path, options: _ClusterOptions) -> SpecCluster:
    # Importing dask-jobqueue makes Ctrl-C exit with 0, as if the campaign had finished.
    interrupt_handler = signal.getsignal(signal.SIGINT)
    from dask_jobqueue import SLURMCluster

    signal.signal(signal.SIGINT, interrupt_handler)

    # A worker must not inherit the variables that describe the driver's job.
    job_variables = sorted(os.environ.keys() - slurm.environment_outside_job().keys())
    unset_options = [f"-u{name}" for name in job_variables]
    sbatch_options = [
        f"--job-name={_JOB_NAME}",
        *worker_options(site),
        *working_folder_options(folder, "worker"),
    ]

    class WorkerJob(SLURMCluster.job_cls):  # type: ignore[misc]
        # Options go on the command line, where a quoted path is safe and no SBATCH_ variable overrides them.
        submit_command = shlex.join(["env", *unset_options, "sbatch", "--parsable", *sbatch_options])
        job_id_regexp = slurm.JOB_ID_PATTERN
        cancel_command = shlex.join(["scancel", *site.workers.cluster_options])

    class WorkerCluster(SLURMCluster):  # type: ignore[misc]
        # Private API: dask-jobqueue does not quote the paths of the key files that it writes, so a folder with a
        # space in its name would break the job. These paths are relative to the job's working folder.
        def _get_worker_security(self, security: Security) -> Security:
            relative_paths = {}
            for name in ("tls_ca_file", "tls_worker_key", "tls_worker_cert"):
                (key_folder / name).touch(mode=0o600)
                (key_folder / name).write_text(getattr(security, name))
                relative_paths[name] = f"{key_folder.name}/{name}"
            return Security(require_encryption=True, **relative_paths)

    cluster: SpecCluster = WorkerCluster(
        job_cls=WorkerJob,
        cores=site.cores_per_worker,
        processes=1,
        job_cpu=1,
        # dask-jobqueue demands a value, but its directive is skipped and the worker's limit is turned off below.
        memory="1GiB",
        job_directives_skip=["-n 1", "--mem=", "-t ", "-p ", "-A ", "-e ", "-o "],
        job_extra_directives=[],
        job_script_prologue=[_DISABLE_FILE_LOCKS, _DISABLE_WORKER_PAGES],
        nanny=False,
        death_timeout=120,
        # With `exec` the worker is the job's first process, so it cannot be orphaned, and gets SLURM's SIGKILL.
        python=shlex.join(["exec", sys.executable, "-P"]),
        interface=site.interface,
        local_directory=key_folder.name,
        worker_extra_args=[
            "--memory-limit=0",
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
            "--preload=tcsys.site.worker_exit",
        ],
        scheduler_options={"host": slurm.node_address(site.interface), "dashboard_address": "127.0.0.1:0"},
        **options,
    )
    return cluster
