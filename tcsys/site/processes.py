"""Child processes that cannot outlive their parent."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_TETHER = Path(__file__).with_name("tether.py")
_GRACE_S = 20


def python_module(name: str) -> list[str]:
    """The command that runs a module. -P stops a user's `random.py` from shadowing a library."""
    return [sys.executable, "-P", "-m", name]


@contextmanager
def child_process(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `command` for the length of the block, and then end it and all that it started.

    If this process is killed first, the kernel sends the child SIGTERM.
    """
    options.setdefault("stdin", subprocess.DEVNULL)
    tethered = [sys.executable, "-I", "-S", str(_TETHER), str(os.getpid()), *command]
    child = subprocess.Popen(tethered, start_new_session=True, **options)
    try:
        yield child
    finally:
        if child.poll() is None:
            child.terminate()
            # A stopped process acts on no signal but SIGKILL.
            child.send_signal(signal.SIGCONT)
            with suppress(subprocess.TimeoutExpired):
                child.wait(_GRACE_S)
        # MPI ranks leave the child's process group, and orphans leave its tree, but both stay in its session.
        for pid in psutil.pids():
            with suppress(OSError):
                if os.getsid(pid) == child.pid:
                    os.kill(pid, signal.SIGKILL)
        child.wait()


@contextmanager
def reaping_descendants() -> Iterator[None]:
    """After the block, kill all that this process started, even daemons. For a process of tcsys's own."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    try:
        yield
    finally:
        while descendants := psutil.Process().children(recursive=True):
            for process in descendants:
                with suppress(psutil.Error):
                    process.kill()
            psutil.wait_procs(descendants, timeout=1)


@contextmanager
def interrupt_on_sigterm() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP like Ctrl-C, once, so that clean-up runs and is not itself interrupted."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # Under nohup SIGHUP is ignored, and must stay so.
    signals = [s for s in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(s) != signal.SIG_IGN]

    def interrupt(number: int, frame: FrameType | None) -> None:
        for each in signals:
            signal.signal(each, lambda number, frame: None)
        raise KeyboardInterrupt

    earlier = {each: signal.signal(each, interrupt) for each in signals}
    try:
        yield
    finally:
        for each, handler in earlier.items():
            signal.signal(each, handler)
