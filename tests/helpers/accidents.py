"""Seeded accidents for a running command: a full disk, and killed or frozen processes. It knows no study."""

import random
import subprocess
import time
from contextlib import suppress

import psutil
from support import wait_for

KINDS = ("fill", "kill", "freeze")
# The longest that the command may take to end, with time to notice what is frozen.
_PATIENCE_S = 400


class Unlucky:
    """Runs `command`, which writes on the small `disk`, and starts it again whenever it has ended.

    `progress` gives the share of its work that is done.
    """

    def __init__(self, command, disk, progress, log, seed):
        self._command = command
        self._disk = disk
        self._progress = progress
        self._log = log
        self._draw = random.Random(seed)
        self._run = None

    def suffer(self, accidents):
        """Each accident comes soon after a random point of the work. Returns the last exit code."""
        kinds = [KINDS[number % len(KINDS)] for number in range(accidents)]
        self._draw.shuffle(kinds)
        points = sorted(self._draw.random() for _ in kinds)
        try:
            for kind, point in zip(kinds, points, strict=True):
                self._strike(kind, point)
            return self._run.wait(_PATIENCE_S)
        finally:
            self._run.kill()

    def _strike(self, kind, point):
        # More work must be done first, or close points would all strike a command that is still starting.
        point = max(point, self._progress() + 0.001)
        wait_for(lambda: self._start_if_ended() == 0 or self._progress() >= point, _PATIENCE_S)
        time.sleep(self._draw.uniform(0, self._draw.choice([0.1, 0.1, 3])))
        while True:
            self._start_if_ended()
            with suppress(psutil.NoSuchProcess):
                return getattr(self, f"_{kind}")()

    def _start_if_ended(self):
        """The exit code of the run that has ended, if one has."""
        code = self._run and self._run.poll()
        if self._run is None or code is not None:
            with self._log.open("ab") as log:
                self._run = subprocess.Popen(self._command, stdout=log, stderr=log)
        return code

    def _fill(self):
        # With some room left, small records can be written and large files cannot.
        left = self._draw.choice([0, 20, 200]) * 1024
        self._tell(f"the disk has {left} bytes left")
        filler = self._disk / "filler"
        with filler.open("wb", buffering=0) as file:
            with suppress(OSError):
                while True:
                    file.write(bytes(2**20))
            file.truncate(max(file.tell() - left, 0))
        with suppress(subprocess.TimeoutExpired):
            self._run.wait(self._draw.uniform(0.5, 5))
        filler.unlink()

    def _kill(self):
        self._victim("killed").kill()

    def _freeze(self):
        """Only the command itself is thawed. It must notice the others."""
        victim = self._victim("frozen")
        victim.suspend()
        if victim.pid == self._run.pid:
            time.sleep(self._draw.uniform(1, 5))
            victim.resume()

    def _victim(self, fate):
        """The command, or a process that it started. Those that are at work are the likeliest."""
        command = psutil.Process(self._run.pid)
        processes = [command, *command.children(recursive=True)]
        weights = [10 if process.status() == psutil.STATUS_RUNNING else 1 for process in processes]
        (victim,) = self._draw.choices(processes, weights)
        self._tell(f"{fate}: {' '.join(victim.cmdline())[:150]}")
        return victim

    def _tell(self, accident):
        print(f"At {self._progress():.0%}, {accident}")
