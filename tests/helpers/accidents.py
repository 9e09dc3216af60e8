"""Seeded accidents for any running command: a full disk, and killed or frozen processes."""

import random
import subprocess
import time
from contextlib import suppress

import psutil
from support import wait_for

# The longest that the command may take to end, with time to notice what is frozen.
_TIMEOUT_S = 400


class UnluckyCommand:
    """Runs `command`, which writes on the small `disk`, and starts it again whenever it has ended.

    `progress` gives the share of its work that is done.
    """

    def __init__(self, command, disk, progress, log, seed):
        self._command = command
        self._disk = disk
        self._progress = progress
        self._log = log
        self._random = random.Random(seed)
        self._process = None

    def run(self, accident_count):
        """Each accident comes soon after a random point of the work. Returns the last exit code."""
        kinds = (self._fill_disk, self._kill_process, self._freeze_process)
        accidents = [kinds[number % len(kinds)] for number in range(accident_count)]
        self._random.shuffle(accidents)
        shares_done = sorted(self._random.random() for _ in accidents)
        try:
            for accident, share_done in zip(accidents, shares_done, strict=True):
                self._wait_until(share_done)
                self._cause(accident)
            return self._process.wait(_TIMEOUT_S)
        finally:
            self._process.kill()

    def _wait_until(self, share_done):
        """Wait until this share of the work is done, or the command has succeeded, and then a moment more."""
        # More work must be done first, or close points would all strike a command that is still starting.
        share_done = max(share_done, self._progress() + 0.001)
        wait_for(lambda: self._start_if_ended() == 0 or self._progress() >= share_done, _TIMEOUT_S)
        longest_delay_s = self._random.choice([0.1, 0.1, 3])
        time.sleep(self._random.uniform(0, longest_delay_s))

    def _cause(self, accident):
        """If the process that is chosen has just ended, another is chosen."""
        while True:
            self._start_if_ended()
            with suppress(psutil.NoSuchProcess):
                accident()
                return

    def _start_if_ended(self):
        """Returns the exit code of the run that has ended, if one has."""
        exit_code = self._process.poll() if self._process else None
        if self._process is None or exit_code is not None:
            with self._log.open("ab") as log:
                self._process = subprocess.Popen(self._command, stdout=log, stderr=log)
        return exit_code

    def _fill_disk(self):
        # With some room left, small records can be written and large files cannot.
        free_bytes = self._random.choice([0, 20, 200]) * 1024
        self._announce(f"the disk has {free_bytes} bytes left")
        filler = self._disk / "filler"
        with filler.open("wb", buffering=0) as file:
            with suppress(OSError):
                while True:
                    file.write(bytes(2**20))
            file.truncate(max(file.tell() - free_bytes, 0))
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(self._random.uniform(0.5, 5))
        filler.unlink()

    def _kill_process(self):
        self._choose_process("killed").kill()

    def _freeze_process(self):
        """Only the command itself is resumed. It must notice if any other process is frozen."""
        process = self._choose_process("frozen")
        process.suspend()
        if process.pid == self._process.pid:
            time.sleep(self._random.uniform(1, 5))
            process.resume()

    def _choose_process(self, event):
        """The command, or a process that it started. Those that are at work are the likeliest."""
        command = psutil.Process(self._process.pid)
        processes = [command, *command.children(recursive=True)]
        weights = [10 if process.status() == psutil.STATUS_RUNNING else 1 for process in processes]
        (process,) = self._random.choices(processes, weights)
        command_line = " ".join(process.cmdline())
        self._announce(f"{event}: {command_line[:150]}")
        return process

    def _announce(self, accident):
        print(f"At {self._progress():.0%}, {accident}")
