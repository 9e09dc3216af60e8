"""The output streams that a user's namelist asks for, beside the one in which tcsys has WRF write its wrfout files."""

import re
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tcsys.wrf.columns import Namelist, filled_columns
from tcsys.wrf.filenames import parse_time

HISTORY = "history"
# The value of an io_form setting that means netCDF.
NETCDF_FORM = 2
# The files that `write_input` asks for, which could start another run.
_INPUT = "inputout"
# The streams that a switch turns on, and that have no interval of their own.
_SWITCHED_STREAMS = {"mean_diag": "auxhist5", "diurnal_diag": "auxhist6"}
# With an io_form above 100, each MPI rank writes its own file.
_RANK_SUFFIX = r"(?:_\d{4})?"
# The auxiliary streams to which WRF itself gives no fields.
_FREE_NUMBERS = range(7, 22)
_INTERVAL_KEY = re.compile(r"(history|inputout|auxhist\d+)_interval(_[dhms])?")
# By the end of an interval's key.
_UNIT_SECONDS = {"": 60, "_d": 86400, "_h": 3600, "_m": 60, "_s": 1}
_USUAL_DATE = r"\d{4}-\d\d-\d\d_\d\d:\d\d:\d\d"
# Files of means are dated in other forms, such as 2019-09-20-10800.
_ANY_DATE = r"[\d_:-]+"


class Stream(NamedTuple):
    """`name` is such as "history" or "auxhist2". `intervals_s` has each grid's, or 0 where it has none."""

    name: str
    outname: str
    intervals_s: list[int]

    def file_settings(self, namelist: Namelist) -> dict[str, object]:
        """The settings that name its files, and make each of one time, in netCDF unless the namelist says."""
        settings: dict[str, object] = {_outname_key(self.name): self.outname}
        if self.name == _INPUT:
            return settings
        # A file of several times would be left half written by a run that is killed and resumed.
        settings["frames_per_outfile" if self.name == HISTORY else f"frames_per_{self.name}"] = 1
        # An auxiliary stream with no format writes nothing.
        settings[f"io_form_{self.name}"] = namelist["time_control"].get(f"io_form_{self.name}", NETCDF_FORM)
        return settings

    def files(self, folder: Path) -> list[Path]:
        """The files that it has written in `folder`."""
        pattern = re.escape(self.outname).replace("<domain>", r"\d\d").replace("<date>", _ANY_DATE)
        return [path for path in sorted(folder.iterdir()) if re.fullmatch(pattern + _RANK_SUFFIX, path.name)]

    def files_after(self, folder: Path, time: datetime) -> list[Path]:
        """Those of its files whose names give a later time, in WRF's usual form."""
        dates = {path: re.search(_USUAL_DATE, path.name) for path in self.files(folder)}
        return [path for path, date in dates.items() if date and parse_time(date[0]) > time]


def requested_streams(namelist: Namelist, grid_count: int) -> list[Stream]:
    """The streams that WRF will write. One with no file name, or the wrfout files' name, is named by its key."""
    settings = namelist.get("time_control", {})
    names = {match[1] for key in settings if (match := _INTERVAL_KEY.fullmatch(key))}
    if not settings.get("write_input"):
        names.discard(_INPUT)
    switched_names = {name for switch, name in _SWITCHED_STREAMS.items() if settings.get(switch)}
    streams = []
    for name in sorted(names | switched_names):
        intervals_s = [0] * grid_count
        for suffix, unit_s in _UNIT_SECONDS.items():
            # WRF reads the key with no unit only in place of the one for minutes.
            if not suffix and f"{name}_interval_m" in settings:
                continue
            for index, count in enumerate(
                filled_columns(settings.get(f"{name}_interval{suffix}"), grid_count)
            ):
                intervals_s[index] += (count or 0) * unit_s
        outname = str(settings.get(_outname_key(name)) or "")
        if not outname or "wrfout" in outname:
            outname = f"{name}_d<domain>_<date>"
        is_on = any(intervals_s) or name in switched_names
        if is_on and settings.get(f"io_form_{name}") != 0:
            streams.append(Stream(name=name, outname=outname, intervals_s=intervals_s))
    return streams


def free_stream_number(namelist: Namelist, iofields_lines: Iterable[str]) -> int:
    """The number of an auxiliary stream that the user's settings and field lists do not mention."""
    keys = " ".join(namelist.get("time_control", {}))
    lines = "\n".join(iofields_lines).replace(" ", "")
    used_numbers = {*re.findall(r"auxhist(\d+)", keys), *re.findall(r"(?i):h:(\d+):", lines)}
    return next(number for number in _FREE_NUMBERS if str(number) not in used_numbers)


def _outname_key(name: str) -> str:
    return "input_outname" if name == _INPUT else f"{name}_outname"
