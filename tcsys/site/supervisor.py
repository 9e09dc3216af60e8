"""`tcsys supervise`: keep a resumable tcsys command going in a SLURM job.

It restarts the command if that is killed, and requeues the job at its time limit. It runs as a separate, small
process, which must outlive a command that runs out of memory.
"""

import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress

from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.site import slurm
from tcsys.site.processes import child_process, interrupt_on_sigterm, python_module

_MAX_RESTARTS = 5
_POLL_S = 0.5


def supervise(arguments: Sequence[str], requeues: int) -> int:
    """Run `tcsys ARGUMENTS...` and return its exit code.

    SIGUSR1 means that the job's time is nearly up. The job may then go back in the queue, up to `requeues` times.
    """
    out_of_time = threading.Event()
    signal.signal(signal.SIGUSR1, lambda number, frame: out_of_time.set())
    for _ in range(_MAX_RESTARTS + 1):
        with interrupt_on_sigterm(), child_process([*python_module("tcsys"), *arguments]) as child:
            while child.poll() is None and not out_of_time.is_set():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_POLL_S)
        if out_of_time.is_set() and child.returncode:
            _requeue(requeues)
            return 1
        if child.returncode >= 0:
            return child.returncode
        say(f"tcsys was killed by signal {-child.returncode}; starting it again.")
    raise UserError(f"tcsys was killed {_MAX_RESTARTS + 1} times; the job may need more memory")


def _requeue(limit: int) -> None:
    """Put this job back in the queue. It keeps its id, so the jobs that depend on it go on waiting."""
    job_id = os.environ["SLURM_JOB_ID"]
    if int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= limit:
        raise UserError(f"this job has reached its time limit {limit + 1} times; submit it again to carry on")
    say("The time limit is near, so this job goes back in the queue to carry on.")
    slurm.call("scontrol", "requeue", job_id)
