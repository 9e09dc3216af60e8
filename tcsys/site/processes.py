"""Child processes that cannot outlive their parent, and the handling of SIGTERM."""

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

# From <linux/prctl.h>. It makes orphaned descendants children of this process.
_PR_SET_CHILD_SUBREAPER = 36
_TETHER = Path(__file__).with_name("tether.py")
# The time between SIGTERM and SIGKILL.
_GRACE_S = 20


def python_module(name: str) -> list[str]:
    """Return the command that runs a module. -P stops a user's `random.py` from shadowing a library."""
    return [sys.executable, "-P", "-m", name]


@contextmanager
def child_process(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` for the length of the block, and then end it and all that it started.

    If this process is killed first, the kernel sends the child SIGTERM. `options` are those of `subprocess.Popen`.
    """
    options.setdefault("stdin", subprocess.DEVNULL)
    tether_command = [sys.executable, "-I", "-S", str(_TETHER), str(os.getpid()), *command]
    child = subprocess.Popen(tether_command, start_new_session=True, **options)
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
        _kill_session(child.pid)
        child.wait()


def _kill_session(session_id: int) -> None:
    for pid in psutil.pids():
        with suppress(OSError):
            if os.getsid(pid) == session_id:
                os.kill(pid, signal.SIGKILL)


@contextmanager
def kill_descendants_on_exit() -> Iterator[None]:
    """After the block, kill all that this process started, even daemons.

    Use it only in a process that tcsys started: in a user's Python it would kill the user's processes too.
    """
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
    signals = [
        number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) != signal.SIG_IGN
    ]

    def do_nothing(received: int, frame: FrameType | None) -> None:
        pass

    def interrupt(received: int, frame: FrameType | None) -> None:
        for number in signals:
            signal.signal(number, do_nothing)
        raise KeyboardInterrupt

    previous_handlers = {number: signal.signal(number, interrupt) for number in signals}
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
