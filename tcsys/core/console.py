"""Messages and progress bars. Both go to standard error, which leaves standard output to the tables."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

_LOG_EVERY_S = 30


class Advance(Protocol):
    """Tells a progress bar how much of its total is `done` so far, with a note to show beside it."""

    def __call__(self, done: float, note: str = "") -> None: ...


def say(message: str) -> None:
    """Print a message for the user on standard error."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(title: str, total: float) -> Iterator[Advance]:
    """Show a bar on a terminal, and an occasional plain line in a job's log."""
    # Imported here so that a command that shows no bar starts without rich.
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    on_terminal = sys.stderr.isatty()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), disable=not on_terminal) as bar:
        task = bar.add_task(title, total=total, note="")
        logged_at = time.monotonic()
        logged_line = ""

        def advance(done: float, note: str = "") -> None:
            nonlocal logged_at, logged_line
            bar.update(task, completed=done, note=note)
            line = f"{title}: {done:g}/{total:g} {note}"
            if not on_terminal and line != logged_line and time.monotonic() - logged_at > _LOG_EVERY_S:
                say(line)
                logged_at = time.monotonic()
                logged_line = line

        yield advance
