"""The cycle in a file's name. Producers write a file for each cycle, and those files are of one model."""

import re
from datetime import datetime
from pathlib import Path

# 2031090112, 2031-09-01, 2031_09_01T12_00, 2031.09.01-12h00m, 20310901120000 or gfs.20310901/12.
_CYCLE = re.compile(
    r"(?<!\d)(?P<year>(?:19|20)\d\d)[-_.]?(?P<month>0[1-9]|1[0-2])[-_.]?(?P<day>0[1-9]|[12]\d|3[01])"
    r"(?:[-_./ ]?t?(?P<hour>[01]\d|2[0-3])(?:[-_.:h]?00){0,2}(?:(?:z|utc|m)(?![a-z]))?)?(?!\d)",
    re.IGNORECASE,
)
_SEPARATORS = "-_. "


def find_cycle(path: Path) -> datetime | None:
    """The last date with an hour in a file's name, or else in its folders' names."""
    cycles = [match for match in _CYCLE.finditer(str(path)) if match["hour"]]
    if not cycles:
        return None
    try:
        return datetime.strptime("".join(cycles[-1].groups()), "%Y%m%d%H")
    except ValueError:
        return None


def remove_cycles(text: str) -> str:
    """The text without any date, or the hour that follows one."""
    return _CYCLE.sub("", text)


def model_of_file(path: str, first_start: datetime, last_start: datetime) -> str:
    """A file's name up to its first dot, as the name of the model whose forecasts it holds.

    If they all start on one day and the name gives that day, the date is left out. Where that leaves no name, the
    folder's is used.
    """
    name = Path(path).name
    days = {f"{start:%Y%m%d}" for start in (first_start, last_start)}
    for cycle in _CYCLE.finditer(name):
        if days == {cycle["year"] + cycle["month"] + cycle["day"]}:
            name = name[: cycle.start()].rstrip(_SEPARATORS) + name[cycle.end() :]
            return name.partition(".")[0].strip(_SEPARATORS) or model_of_folder(Path(path))
    return name.partition(".")[0]


def model_of_folder(path: Path) -> str:
    """The name of the nearest folder above a file that is more than a date, a number or a cycle's hour."""
    for folder in path.absolute().parents:
        name = remove_cycles(folder.name).strip(_SEPARATORS)
        if re.search("[^\\W\\d_zZ]", name):
            return name
    return "model"
