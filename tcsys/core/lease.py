"""One holder at a time for a case, an analysis, a campaign or a sweep, with no file locks.

A holder links the next numbered file into a folder, which is atomic on NFS and Lustre, and keeps touching it.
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

BEAT_S = 3
EXPIRY_S = 90


class Holder(NamedTuple):
    host: str
    pid: int
    # Seconds from boot, which a change of the clock does not move.
    born: float
    job: str | None

    @classmethod
    def this_process(cls) -> "Holder":
        return cls(socket.gethostname(), os.getpid(), _born(psutil.Process()), os.environ.get("SLURM_JOB_ID"))

    def wake(self) -> None:
        """A holder on this machine that was stopped would keep its lease for ever, and never see its signals."""
        if self.host == socket.gethostname():
            with suppress(OSError):
                os.kill(self.pid, signal.SIGCONT)

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}" + (f" in job {self.job}" if self.job else "")


class Lease:
    def __init__(self, path: Path) -> None:
        self._path = path

    def held(self) -> bool:
        """False if another took over, after this holder was silent too long."""
        return not self._path.with_name(str(int(self._path.name) + 1)).exists()

    def must_stop(self) -> bool:
        return not self.held() or _stop_request(self._path).exists()


def holder(folder: Path) -> Holder | None:
    """Who holds the lease now."""
    return _look(folder)[1]


def last_beat(folder: Path) -> float:
    """A time that changes every BEAT_S for as long as the holder's process runs."""
    return _look(folder)[2]


def ask_to_stop(folder: Path) -> None:
    """Make the holder, on whatever machine, send itself SIGTERM at its next beat."""
    number, other, _ = _look(folder)
    if other:
        _stop_request(folder / str(number)).touch()


def wait_until_free(folder: Path) -> None:
    deadline = time.monotonic() + 2 * EXPIRY_S
    while other := holder(folder):
        if time.monotonic() > deadline:
            raise UserError(f"{other} has not stopped yet; it will when it next looks")
        other.wake()
        time.sleep(0.5)


@contextmanager
def acquire(folder: Path) -> Iterator[Lease | None]:
    """Hold the lease for the block, or yield None if another has it. One that is lost sends SIGTERM here."""
    folder.mkdir(parents=True, exist_ok=True)
    number, other, _ = _look(folder)
    path = folder / str(number + 1)
    if other or not _claim(path):
        yield None
        return
    lease, stop = Lease(path), threading.Event()

    def beat() -> None:
        while not stop.wait(BEAT_S):
            with suppress(OSError):
                path.touch()
                if lease.must_stop():
                    os.kill(os.getpid(), signal.SIGTERM)
                    return

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield lease
    finally:
        stop.set()
        heart.join()
        with suppress(OSError):
            os.utime(path, (0, 0))


@contextmanager
def exclusive(folder: Path, refusal: str) -> Iterator[None]:
    """Hold the lease or refuse. A holder on another machine that has fallen silent is waited out."""
    _, _, first_beat = _look(folder)
    while True:
        with acquire(folder) as held:
            if held:
                yield
                return
        _, other, beat = _look(folder)
        if other and (other.host == socket.gethostname() or beat != first_beat):
            raise UserError(f"{refusal}: {other}")
        time.sleep(1)


def _stop_request(path: Path) -> Path:
    return path.with_name(f"{path.name}.stop")


def _claim(path: Path) -> bool:
    aside = path.with_name(f".{secrets.token_hex(8)}")
    try:
        aside.write_text(json.dumps([*Holder.this_process(), *_place(path.parent)]))
        try:
            path.hardlink_to(aside)
        except FileExistsError:
            # NFS reports this too when it repeats a request whose reply was lost.
            return aside.stat().st_nlink == 2
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        aside.unlink(missing_ok=True)
    return True


def _place(folder: Path) -> tuple[str, int]:
    """A copy of the folder differs in both. On another machine the folder itself may differ in one."""
    return str(folder.resolve()), folder.stat().st_ino


def _look(folder: Path) -> tuple[int, Holder | None, float]:
    """The latest number, its holder if alive, and the time of its last beat."""
    try:
        number = max((int(entry.name) for entry in folder.iterdir() if entry.name.isdigit()), default=0)
        # Opening the file makes an NFS client fetch its times afresh.
        with (folder / str(number)).open("rb") as file:
            beat, text = os.fstat(file.fileno()).st_mtime, file.read()
    except FileNotFoundError:
        return 0, None, 0
    if beat == 0:
        return number, None, beat
    try:
        host, pid, born, job, *place = json.loads(text)
    except ValueError:
        # A lease is whole before it is linked, so this one was damaged later, as by a crash of the machine.
        return number, None, beat
    if place and set(place).isdisjoint(_place(folder)):
        return number, None, beat
    last = Holder(host, pid, born, job)
    alive = _running(last) if last.host == socket.gethostname() else time.time() - beat < EXPIRY_S
    return number, last if alive else None, beat


def _born(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


def _running(last: Holder) -> bool:
    try:
        process = psutil.Process(last.pid)
        return abs(_born(process) - last.born) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
