"""The output streams that a user's namelist asks for, beside the one in which tcsys has WRF write its wrfout files."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tcsys.wrf.columns import Namelist, filled_columns
from tcsys.wrf.filenames import parse_time

HISTORY = "history"
# The auxiliary streams to which WRF itself gives no fields.
_FREE_NUMBERS = range(7, 22)
_INTERVAL_KEY = re.compile(r"(history|auxhist\d+)_interval(_[dhms])?")
# By the end of an interval's key.
_UNIT_SECONDS = {"": 60, "_d": 86400, "_h": 3600, "_m": 60, "_s": 1}
_DATE = r"(\d{4}-\d\d-\d\d_\d\d:\d\d:\d\d)"


class Stream(NamedTuple):
    """`name` is "history" or such as "auxhist2". `intervals_s` has each grid's, which is 0 if it writes none."""

    name: str
    outname: str
    intervals_s: list[int]

    @property
    def frames_key(self) -> str:
        """The setting for the number of times in one file."""
        return "frames_per_outfile" if self.name == HISTORY else f"frames_per_{self.name}"

    def files(self, folder: Path) -> Iterator[tuple[datetime, Path]]:
        """The time and the path of each file that it has written in `folder`."""
        pattern = re.escape(self.outname).replace("<domain>", r"\d\d").replace("<date>", _DATE)
        for path in sorted(folder.iterdir()):
            if match := re.fullmatch(pattern, path.name):
                yield parse_time(match[1]), path


def requested_streams(namelist: Namelist, grid_count: int) -> list[Stream]:
    """The streams that have an interval. One with no file name, or the wrfout files' name, is named by its key."""
    settings = namelist.get("time_control", {})
    names = {match[1] for key in settings if (match := _INTERVAL_KEY.fullmatch(key))}
    streams = []
    for name in sorted(names):
        intervals_s = [0] * grid_count
        for suffix, unit_s in _UNIT_SECONDS.items():
            # WRF reads the key with no unit only in place of the one for minutes.
            if not suffix and f"{name}_interval_m" in settings:
                continue
            for index, count in enumerate(
                filled_columns(settings.get(f"{name}_interval{suffix}"), grid_count)
            ):
                intervals_s[index] += (count or 0) * unit_s
        outname = str(settings.get(f"{name}_outname") or "")
        if not outname or "wrfout" in outname:
            outname = f"{name}_d<domain>_<date>"
        if any(intervals_s):
            streams.append(Stream(name=name, outname=outname, intervals_s=intervals_s))
    return streams


def free_stream_number(namelist: Namelist, iofields_lines: Iterable[str]) -> int:
    """The number of an auxiliary stream that the user's settings and field lists do not mention."""
    keys = " ".join(namelist.get("time_control", {}))
    lines = "\n".join(iofields_lines).replace(" ", "")
    used_numbers = {*re.findall(r"auxhist(\d+)", keys), *re.findall(r"(?i):h:(\d+):", lines)}
    return next(number for number in _FREE_NUMBERS if str(number) not in used_numbers)
