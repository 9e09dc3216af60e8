"""The logs that the programs leave in a case's working folder.

real and wrf write each message to a rank's rsl.out and to its rsl.error, but neither alone can be relied on. With
stochastic physics, WRF from 4.4 may close the unit of rsl.error.0000, whose messages then go to fort.0.
"""

import re
from datetime import datetime
from pathlib import Path

from tcsys.core.storage import tail

_FIRST_RANK = ("rsl.error.0000", "rsl.out.0000", "fort.0")
_STEP = re.compile(r"Timing for main[^:]*: time (\d{4}-\d\d-\d\d_\d\d:\d\d:\d\d)")
_END_BYTES = 8000
_WRITE_ERROR = re.compile(
    rb"NetCDF error: (No space left|Disk quota|Input/output error|File too large|NetCDF: HDF)"
)
# Where the log itself met the full disk, it has a hole in place of the message.
_HOLE = bytes(1024)


def first_rank_logs(program: str, folder: Path) -> list[Path]:
    """Those that exist of the program's output and its first rank's logs."""
    paths = [folder / name for name in (f"{program}.stdout", *_FIRST_RANK)]
    return [path for path in paths if path.exists()]


def all_logs(program: str, folder: Path) -> list[Path]:
    return list(dict.fromkeys([*first_rank_logs(program, folder), *sorted(folder.glob("rsl.error.*"))]))


def ends_with(program: str, folder: Path, text: str) -> bool:
    return any(text in tail(log, _END_BYTES) for log in first_rank_logs(program, folder))


def last_step(text: str) -> datetime | None:
    """The latest step that some logs of wrf report."""
    steps = _STEP.findall(text)
    return datetime.strptime(max(steps), "%Y-%m-%d_%H:%M:%S") if steps else None


def simulated_time(folder: Path) -> datetime | None:
    return last_step("\n".join(tail(log, _END_BYTES) for log in first_rank_logs("wrf", folder)))


def silent_seconds(program: str, folder: Path) -> float:
    """How long ago a running program last wrote to its logs."""
    return datetime.now().timestamp() - max(log.stat().st_mtime for log in all_logs(program, folder))


def lost_a_write(program: str, folder: Path) -> bool:
    """WRF carries on after a failed write, and the file can end with its right size and a hole of zeros."""
    texts = (log.read_bytes() for log in first_rank_logs(program, folder))
    return any(_HOLE in text or _WRITE_ERROR.search(text) for text in texts)
