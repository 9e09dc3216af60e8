"""Run jobs in processes on this machine's cores. No port is opened."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

from tcsys.core.console import progress
from tcsys.core.errors import UserError

# More would only queue at the file system, and crowd a login node.
MAX_WORKERS = 16

# A worker inherits the jobs, and is sent only their numbers, so that no job need be pickled.
_jobs_in_worker: list[Callable[[], None]] = []


def worker_count(jobs: int) -> int:
    return min(len(os.sched_getaffinity(0)), MAX_WORKERS, jobs)


def run_all(title: str, jobs: Sequence[Callable[[], None]]) -> None:
    """Run the jobs under a progress bar, and raise the first error of any.

    Each job stores its result itself, so the work of those that finished outlasts a failure.
    """
    if not jobs:
        return
    workers = worker_count(len(jobs))
    if workers > 1:
        _run_in_processes(title, jobs, workers)
        return
    with progress(title, len(jobs)) as advance:
        for done, job in enumerate(jobs, 1):
            job()
            advance(done)


def _run_in_processes(title: str, jobs: Sequence[Callable[[], None]], workers: int) -> None:
    # HDF5 lets one thread in at a time. Forking spares each worker its imports, and a script its main guard.
    fork = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, fork, initializer=_start_worker, initargs=(jobs,))
    try:
        # Submitting forks the workers, which must come before the progress bar starts its thread.
        futures = [pool.submit(_run_job, number) for number in range(len(jobs))]
        with progress(title, len(jobs)) as advance:
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                advance(done)
    except BrokenProcessPool:
        raise UserError(f"{title}: a worker was killed, perhaps for memory; run again to go on") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(jobs: Sequence[Callable[[], None]]) -> None:
    _jobs_in_worker[:] = jobs
    # Ctrl-C reaches every worker, and each would print a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _run_job(number: int) -> None:
    _jobs_in_worker[number]()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
