"""Kill processes that are frozen (stopped, as by SIGSTOP), so that their work is done again and not waited for.

The watcher is a separate program, since the process that starts it may be the one that freezes.
"""

import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress

import psutil

from tcsys.core.console import say
from tcsys.site.processes import child_process, python_module

FROZEN_S = 30
_POLL_S = 2


def kill_when_frozen(pid: int) -> AbstractContextManager[subprocess.Popen[bytes]]:
    """During the block, kill that process or any of its descendants once it has been stopped for FROZEN_S."""
    return child_process([*python_module(__name__), str(pid)])


def stopped_processes(root: psutil.Process) -> Iterator[psutil.Process]:
    """Yield whichever of `root` and its descendants are stopped."""
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.Error):
            if process.status() == psutil.STATUS_STOPPED:
                yield process


def _watch(root: psutil.Process) -> None:
    # Polls are counted, not timed, so that a job that SLURM suspends as a whole loses nothing.
    stopped_polls: Counter[psutil.Process] = Counter()
    while True:
        time.sleep(_POLL_S)
        # A process that runs again drops out, so only polls in a row count.
        stopped_polls = Counter({process: stopped_polls[process] + 1 for process in stopped_processes(root)})
        for process, count in stopped_polls.items():
            if count * _POLL_S > FROZEN_S:
                with suppress(psutil.Error, OSError):
                    process.kill()
                    say(f"Killed process {process.pid}, which had been frozen for {FROZEN_S} s")


if __name__ == "__main__":
    with suppress(psutil.NoSuchProcess):
        _watch(psutil.Process(int(sys.argv[1])))
