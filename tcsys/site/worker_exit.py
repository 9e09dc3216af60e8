"""Preloaded by each Dask worker in a job. A worker can hang while closing, and would then hold its nodes."""

import os
import threading
import time

from distributed import Worker
from distributed.core import Status

# Time for the running cases to record that they were interrupted.
_GRACE_S = 20


def dask_setup(worker: Worker) -> None:
    def watch() -> None:
        while worker.status not in (Status.closing, Status.closed, Status.failed):
            time.sleep(1)
        time.sleep(_GRACE_S)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
