"""Run jobs on this machine's cores with Dask's local scheduler, which opens no port."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import count

from tcsys.core.console import progress
from tcsys.core.errors import UserError

# More would only queue at the file system, and crowd a login node.
MAX_WORKERS = 16


def worker_count(jobs: int) -> int:
    return min(len(os.sched_getaffinity(0)), MAX_WORKERS, jobs)


def run_all(title: str, jobs: Sequence[Callable[[], None]]) -> None:
    """Each job stores its own result, so those that finished outlast a failure."""
    workers = worker_count(len(jobs))
    if not jobs:
        return
    if workers < 2:
        with progress(title, len(jobs)) as advance:
            for done, job in enumerate(jobs, 1):
                job()
                advance(done)
        return
    from dask.callbacks import Callback
    from dask.multiprocessing import get

    # HDF5 lets one thread in at a time. Forking spares each worker its imports, and a script its main guard.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _end_with_parent)
    graph, finished = {f"job-{number}": (job,) for number, job in enumerate(jobs)}, count(1)
    try:
        # This forks the workers before the progress bar starts its thread.
        pool.submit(int).result()
        with progress(title, len(jobs)) as advance, Callback(posttask=lambda *_: advance(next(finished))):
            get(graph, list(graph), pool=pool, optimize_graph=False, chunksize=1)
    except BrokenProcessPool:
        raise UserError(f"{title}: a worker was killed, perhaps for memory; run again to go on") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    # Ctrl-C reaches every worker, and each would print a traceback.
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_DFL)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
