"""End a Dask worker that hangs while closing, since its SLURM job would go on holding its nodes.

It is a separate module because each worker loads it by name, with `--preload`, and calls `dask_setup`.
"""

import os
import threading
import time

from distributed import Worker
from distributed.core import Status

# Time for the running cases to record that they were interrupted.
_GRACE_S = 20


def dask_setup(worker: Worker) -> None:
    def exit_after_closing() -> None:
        while worker.status not in (Status.closing, Status.closed, Status.failed):
            time.sleep(1)
        time.sleep(_GRACE_S)
        os._exit(0)

    threading.Thread(target=exit_after_closing, daemon=True).start()
