"""TCVitals: each storm's fix as its warning centre issued it on the day, a line for each time.

    centre, number and basin, name, date, time, latitude, longitude, heading, speed, pressure, outer isobar's
    pressure and radius, wind in m/s, ...
    JTWC 07W WREN      20310901 0000 150N 1400E 295 050 0990 1006 0300 28 045 ...

A line is repeated for each model run that used it, and a repeat may be a revision. The first is the one kept.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from tcsys.core.files import SourceFile
from tcsys.tracks.formats.atcf import seasons_by_date
from tcsys.tracks.formats.lines import Lines, is_impossible, parse_times
from tcsys.tracks.tables import KNOTS_PER_M_S, WIND_MINUTES

# NCEP's checks put a colon in the place of the space before a field that they flag. Some real lines break before
# the wind, and their positions are good.
_LINE = (
    r"[A-Z]{3,4}\s+(?P<number>\d\d)(?P<basin>[ABCELPQSW])\s+(?P<name>\S*)\s+(?P<date>\d{8})\s(?P<clock>[ \d]{3}\d)"
    r"[\s:]+(?P<lat>\d{1,3})(?P<north_south>[NS])[\s:]+(?P<lon>\d{1,4})(?P<east_west>[EW])"
    r"(?:[\s:]+-?\d+){2}[\s:]+(?P<pressure>-?\d+)[\s:]+-?\d+[\s:]+[-\d]{4}(?:[\s:]+(?P<wind>-?\d+)[\s:]|$)"
)
_NUMBER_FIELDS = ["number", "date", "clock", "lat", "lon", "pressure", "wind"]
_ATCF_BASINS = {
    "A": "IO",
    "B": "IO",
    "C": "CP",
    "E": "EP",
    "L": "AL",
    "P": "SH",
    "Q": "SL",
    "S": "SH",
    "W": "WP",
}
# The centres send made-up storms under these numbers, to test their systems.
_TEST_NUMBERS = (80, 89)
# No northern basin reaches these numbers in January.
_LATE_NUMBERS = (6, 79)
_UNNAMED = ["INVEST", "NAMELESS", "NONAME", ""]


def is_tcvitals(source: SourceFile) -> bool:
    return any(re.match(_LINE, line.strip()) for line in source.head)


def read_tcvitals(sources: Sequence[SourceFile]) -> pd.DataFrame:
    """Read the fixes. A storm is identified by its ATCF number and season, such as `WP072031`."""
    lines = Lines.from_sources(sources)
    matches = pc.extract_regex(lines.text, f"^{_LINE}")
    cells = pd.DataFrame(
        {field.name: pc.struct_field(matches, field.name).to_pandas() for field in matches.type}
    )
    numbers = cells[_NUMBER_FIELDS].fillna("0").replace("", "0").astype(np.int64)
    hour, minute = np.divmod(numbers["clock"].to_numpy(), 100)
    fixes = pd.DataFrame(
        {
            "file": lines.file,
            "line": lines.number,
            "storm": cells["basin"].map(_ATCF_BASINS) + cells["number"],
            "name": cells["name"].mask(cells["name"].isin(_UNNAMED)),
            "time": parse_times(100 * numbers["date"].to_numpy() + hour, minute),
            "lat": np.where(cells["north_south"] == "S", -1, 1) * numbers["lat"] / 10,
            "lon": np.where(cells["east_west"] == "W", -1, 1) * numbers["lon"] / 10,
            "wind_kt": numbers["wind"].clip(lower=0) * KNOTS_PER_M_S,
            "pressure_hpa": numbers["pressure"],
        }
    )
    # A line that does not match has the date 0, which is impossible.
    is_bad = is_impossible(fixes["time"].to_numpy(), fixes["lat"], fixes["lon"])
    lines.report_bad(is_bad)
    fixes = fixes[~is_bad & ~numbers["number"].between(*_TEST_NUMBERS)]
    fixes = fixes.drop_duplicates(["storm", "time"])
    fixes["season"] = seasons_by_date(fixes) - _formed_last_year(fixes).astype(int)
    fixes["storm"] += fixes["season"].astype("str")
    last_names = fixes.sort_values("time").groupby("storm")["name"].transform("last")
    return fixes.assign(name=last_names.fillna(""), wind_minutes=WIND_MINUTES["usa"])


def _formed_last_year(fixes: pd.DataFrame) -> "pd.Series[bool]":
    """Which fixes are of a late northern storm whose December is in another year's file."""
    is_late_number = fixes["storm"].str[2:].astype(int).between(*_LATE_NUMBERS)
    is_northern = ~fixes["storm"].str.startswith("SH")
    is_dated_this_year = seasons_by_date(fixes) == fixes["time"].dt.year
    is_january = fixes["time"].dt.month == 1
    formed_last_year: pd.Series[bool] = is_january & is_late_number & is_northern & is_dated_this_year
    return formed_last_year
