"""Kill the processes that are frozen, so that their work is done again and not waited for.

This runs as a process of its own, since the one that it watches may be the one that freezes.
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
_LOOK_EVERY_S = 2


def killing_frozen(pid: int) -> AbstractContextManager["subprocess.Popen[bytes]"]:
    """During the block, kill that process or any of its descendants once it has been stopped for FROZEN_S."""
    return child_process([*python_module(__name__), str(pid)])


def _watch(root: psutil.Process) -> None:
    # Looks are counted, and not the clock, so that a job which is suspended as a whole loses nothing.
    looks: Counter[psutil.Process] = Counter()
    while True:
        time.sleep(_LOOK_EVERY_S)
        looks = Counter({process: looks[process] + 1 for process in stopped(root)})
        for process, count in looks.items():
            if count * _LOOK_EVERY_S > FROZEN_S:
                with suppress(psutil.Error, OSError):
                    process.kill()
                    say(f"Killed process {process.pid}, which had been frozen for {FROZEN_S} s")


def stopped(root: psutil.Process) -> Iterator[psutil.Process]:
    """Those of a process and its descendants that are stopped, as by SIGSTOP."""
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.Error):
            if process.status() == psutil.STATUS_STOPPED:
                yield process


if __name__ == "__main__":
    with suppress(psutil.NoSuchProcess):
        _watch(psutil.Process(int(sys.argv[1])))
