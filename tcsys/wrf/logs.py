"""Read the logs that the programs leave in a case's working folder.

real and wrf write each message to a rank's rsl.out and to its rsl.error, but neither alone can be relied on. With
stochastic physics, WRF from 4.4 may close the unit of rsl.error.0000, whose messages then go to fort.0.
"""

import re
from datetime import datetime
from pathlib import Path

from tcsys.core.storage import read_tail
from tcsys.wrf.filenames import parse_time

_FIRST_RANK_LOGS = ("rsl.error.0000", "rsl.out.0000", "fort.0")
_TIME_STEP_LINE = re.compile(r"Timing for main[^:]*: time (\d{4}-\d\d-\d\d_\d\d:\d\d:\d\d)")
_TAIL_BYTES = 8000
_WRITE_ERROR = re.compile(
    rb"NetCDF error: (No space left|Disk quota|Input/output error|File too large|NetCDF: HDF)"
)
# Where the log itself met the full disk, it has a run of zero bytes in place of the message.
_ZERO_BYTES = bytes(1024)


def first_rank_logs(program: str, folder: Path) -> list[Path]:
    """The program's standard output and its first rank's logs, as far as they exist."""
    paths = [folder / name for name in (f"{program}.stdout", *_FIRST_RANK_LOGS)]
    return [path for path in paths if path.exists()]


def all_logs(program: str, folder: Path) -> list[Path]:
    """The first rank's logs, then the other ranks' error logs."""
    first = first_rank_logs(program, folder)
    return first + [log for log in sorted(folder.glob("rsl.error.*")) if log not in first]


def ends_with(program: str, folder: Path, text: str) -> bool:
    """Whether `text` stands near the end of one of the first rank's logs."""
    return any(text in read_tail(log, _TAIL_BYTES) for log in first_rank_logs(program, folder))


def last_step(log_text: str) -> datetime | None:
    """The model time of the latest step in wrf's log text, or None if it reports no step."""
    step_times = _TIME_STEP_LINE.findall(log_text)
    return parse_time(max(step_times)) if step_times else None


def simulated_time(folder: Path) -> datetime | None:
    """The model time that wrf has reached, or None before its first step."""
    return last_step("\n".join(read_tail(log, _TAIL_BYTES) for log in first_rank_logs("wrf", folder)))


def silent_seconds(program: str, folder: Path) -> float:
    """How long ago a running program last wrote to its logs."""
    last_write = max(log.stat().st_mtime for log in all_logs(program, folder))
    return datetime.now().timestamp() - last_write


def has_write_error(program: str, folder: Path) -> bool:
    """Whether the logs show that the program failed to write a file.

    WRF carries on after a failed write, and the file can end with its right size and zeros in the middle.
    """
    contents = (log.read_bytes() for log in first_rank_logs(program, folder))
    return any(_ZERO_BYTES in content or _WRITE_ERROR.search(content) for content in contents)
