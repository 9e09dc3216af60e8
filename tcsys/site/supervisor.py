"""Keep a resumable tcsys command going in a SLURM job: restart it if it is killed, and requeue at the time limit."""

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


def supervise(arguments: Sequence[str], requeues: int) -> int:
    """Run `tcsys ARGUMENTS...` and return its exit code. SIGUSR1 means that the job's time is nearly up."""
    out_of_time = threading.Event()
    signal.signal(signal.SIGUSR1, lambda number, frame: out_of_time.set())
    for _ in range(_MAX_RESTARTS + 1):
        with interrupt_on_sigterm(), child_process([*python_module("tcsys"), *arguments]) as child:
            while child.poll() is None and not out_of_time.is_set():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.5)
        if out_of_time.is_set() and child.returncode:
            return _requeue(requeues)
        if child.returncode >= 0:
            return child.returncode
        say(f"tcsys was killed by signal {-child.returncode}; starting it again.")
    raise UserError(f"tcsys was killed {_MAX_RESTARTS + 1} times; the job may need more memory")


def _requeue(limit: int) -> int:
    """The job keeps its id, so those that depend on it go on waiting."""
    job = os.environ["SLURM_JOB_ID"]
    if int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= limit:
        raise UserError(f"this job has reached its time limit {limit + 1} times; submit it again to carry on")
    say("The time limit is near, so this job goes back in the queue to carry on.")
    slurm.call("scontrol", "requeue", job)
    return 1
