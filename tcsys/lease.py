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

from tcsys.errors import UserError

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

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}" + (f" in job {self.job}" if self.job else "")


class Lease:
    def __init__(self, path: Path) -> None:
        self._path = path

    def held(self) -> bool:
        """False if another took over, after this holder was silent too long."""
        return not self._path.with_name(str(int(self._path.name) + 1)).exists()


def holder(folder: Path) -> Holder | None:
    """Who holds the lease now."""
    return _look(folder)[1]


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
                if not lease.held():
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


def _claim(path: Path) -> bool:
    aside = path.with_name(f".{secrets.token_hex(8)}")
    try:
        aside.write_text(json.dumps(Holder.this_process()))
        path.hardlink_to(aside)
    except FileExistsError:
        return False
    finally:
        aside.unlink(missing_ok=True)
    return True


def _look(folder: Path) -> tuple[int, Holder | None, float]:
    """The latest number, its holder if alive, and the time of its last beat."""
    try:
        number = max((int(entry.name) for entry in folder.iterdir() if entry.name.isdigit()), default=0)
        # Opening the file makes an NFS client fetch its times afresh.
        with (folder / str(number)).open() as file:
            beat, text = os.fstat(file.fileno()).st_mtime, file.read()
    except FileNotFoundError:
        return 0, None, 0
    if beat == 0 or not text:
        return number, None, beat
    last = Holder(*json.loads(text))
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
