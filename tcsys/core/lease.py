"""Leases: one process at a time works on a case, an analysis, a campaign or a sweep, with no file locks.

A lease is a folder of files named 1, 2, 3 and so on, of which only the highest counts. A process takes the
lease by hard-linking the next number into the folder, which is atomic on NFS and Lustre. While it holds the
lease it touches that file every few seconds, as a heartbeat. It releases the lease by setting the file's time
to 0. A holder on this machine counts for as long as its process runs, and one on another machine until its
heartbeat has stopped for `EXPIRY_S`.

This is written by hand because no library gives a lease that is safe on NFS.
"""

import json
import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tcsys.core.errors import UserError

HEARTBEAT_S = 3
EXPIRY_S = 90
# The modification time of a lease file that was released.
_RELEASED = 0
# A process whose start differs by this much from the holder's is another one with the same process id.
_START_TOLERANCE_S = 2


class Holder(NamedTuple):
    """The process that holds a lease. A lease file stores these fields in this order."""

    host: str
    pid: int
    # When the process started, in seconds from boot, which a change of the clock does not move.
    start_s: float
    # The SLURM job that it runs in, if any.
    job: str | None

    @classmethod
    def this_process(cls) -> "Holder":
        return cls(
            host=socket.gethostname(),
            pid=os.getpid(),
            start_s=_start_since_boot_s(psutil.Process()),
            job=os.environ.get("SLURM_JOB_ID"),
        )

    @property
    def is_local(self) -> bool:
        return self.host == socket.gethostname()

    def wake(self) -> None:
        """Resume the process if it is suspended on this machine.

        It would otherwise keep its lease for ever, and never see its signals.
        """
        if self.is_local:
            with suppress(OSError):
                os.kill(self.pid, signal.SIGCONT)

    def __str__(self) -> str:
        process = f"process {self.pid} on {self.host}"
        return f"{process} in job {self.job}" if self.job else process


class Lease:
    """A lease that this process took. `path` is its numbered file."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def is_held(self) -> bool:
        """Whether this process still holds it. Another takes it over if the heartbeat stops for too long."""
        next_number = int(self._path.name) + 1
        return not self._path.with_name(str(next_number)).exists()

    def must_stop(self) -> bool:
        """Whether the lease was taken over, or another process called `ask_to_stop`."""
        return not self.is_held() or _stop_request_path(self._path).exists()


@contextmanager
def acquire(folder: Path) -> Iterator[Lease | None]:
    """Hold the lease for the block, or yield None if another process has it.

    If the lease is taken over during the block, or its holder is asked to stop, this process gets SIGTERM.
    """
    folder.mkdir(parents=True, exist_ok=True)
    state = _read_state(folder)
    path = folder / str(state.number + 1)
    if state.holder or not _claim(path):
        yield None
        return
    block_ended = threading.Event()
    heartbeat = threading.Thread(target=_send_heartbeats, args=(path, block_ended), daemon=True)
    heartbeat.start()
    try:
        yield Lease(path)
    finally:
        block_ended.set()
        heartbeat.join()
        with suppress(OSError):
            os.utime(path, (_RELEASED, _RELEASED))


@contextmanager
def exclusive(folder: Path, refusal: str) -> Iterator[None]:
    """Hold the lease for the block, or raise a `UserError` that gives `refusal` and the holder.

    A holder on another machine may have died, so this waits until its heartbeat is seen or its lease expires.
    """
    first_heartbeat = last_heartbeat(folder)
    while True:
        with acquire(folder) as lease:
            if lease:
                yield
                return
        state = _read_state(folder)
        if state.holder and (state.holder.is_local or state.heartbeat != first_heartbeat):
            raise UserError(f"{refusal}: {state.holder}")
        time.sleep(1)


def holder(folder: Path) -> Holder | None:
    """The process that holds the lease now, or None if it is free."""
    return _read_state(folder).holder


def last_heartbeat(folder: Path) -> float:
    """The time of the last heartbeat, which changes for as long as the holder's process runs."""
    return _read_state(folder).heartbeat


def ask_to_stop(folder: Path) -> None:
    """Make the holder, on whatever machine, send itself SIGTERM at its next heartbeat."""
    state = _read_state(folder)
    if state.holder:
        _stop_request_path(folder / str(state.number)).touch()


def wait_until_free(folder: Path) -> None:
    """Wait for a holder that was asked to stop. Raises a `UserError` after twice `EXPIRY_S`."""
    deadline = time.monotonic() + 2 * EXPIRY_S
    while process := holder(folder):
        if time.monotonic() > deadline:
            raise UserError(
                f"{process} has not stopped yet; wait a little and try again, or end that process"
            )
        process.wake()
        time.sleep(0.5)


def _send_heartbeats(path: Path, block_ended: threading.Event) -> None:
    lease = Lease(path)
    while not block_ended.wait(HEARTBEAT_S):
        with suppress(OSError):
            path.touch()
            if lease.must_stop():
                os.kill(os.getpid(), signal.SIGTERM)
                return


def _stop_request_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.stop")


def _claim(path: Path) -> bool:
    """Create the lease file `path` for this process. Returns False if another process created it first."""
    temporary = path.with_name(f".{secrets.token_hex(8)}")
    try:
        temporary.write_text(json.dumps([*Holder.this_process(), *_folder_identity(path.parent)]))
        try:
            path.hardlink_to(temporary)
        except FileExistsError:
            # NFS reports this too when it repeats a request whose reply was lost. The link was then made.
            return temporary.stat().st_nlink == 2
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
    return True


def _folder_identity(folder: Path) -> tuple[str, int]:
    """The folder's path and inode, which tell it from a copy.

    A copy differs in both. The same folder, seen from another machine, may differ in one.
    """
    return str(folder.resolve()), folder.stat().st_ino


class _LeaseState(NamedTuple):
    # The highest file's number, or 0 if there is none.
    number: int
    holder: Holder | None
    # That file's modification time.
    heartbeat: float


def _read_state(folder: Path) -> _LeaseState:
    try:
        number = max((int(entry.name) for entry in folder.iterdir() if entry.name.isdigit()), default=0)
        # Opening the file makes an NFS client fetch its times afresh.
        with (folder / str(number)).open("rb") as file:
            heartbeat = os.fstat(file.fileno()).st_mtime
            content = file.read()
    except FileNotFoundError:
        return _LeaseState(number=0, holder=None, heartbeat=_RELEASED)
    return _LeaseState(number=number, holder=_live_holder(folder, content, heartbeat), heartbeat=heartbeat)


def _live_holder(folder: Path, content: bytes, heartbeat: float) -> Holder | None:
    """The process that a lease file names, unless the file is released, damaged or copied, or the process dead."""
    if heartbeat == _RELEASED:
        return None
    try:
        host, pid, start_s, job, *folder_identity = json.loads(content)
    except ValueError:
        # A lease file is whole before it is linked, so this one was damaged later, as by a crash of the machine.
        return None
    is_copy = len(folder_identity) > 0 and set(folder_identity).isdisjoint(_folder_identity(folder))
    if is_copy:
        return None
    process = Holder(host=host, pid=pid, start_s=start_s, job=job)
    is_alive = _is_running(process) if process.is_local else time.time() - heartbeat < EXPIRY_S
    return process if is_alive else None


def _is_running(local_holder: Holder) -> bool:
    try:
        process = psutil.Process(local_holder.pid)
        is_same_process = abs(_start_since_boot_s(process) - local_holder.start_s) < _START_TOLERANCE_S
        return is_same_process and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _start_since_boot_s(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()
