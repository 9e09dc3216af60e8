"""TCBench's matched tracks: a model's forecasts for a year, in a file named as 2023_PANGU.csv.

    SID,Initial Time,Valid Time,ensemble_idx,wind max,pressure min,lat,lon

The headings give no units. The published files have m/s and Pa. TCBench's track_matcher.py writes hPa, and knots
that it has scaled to a 1-minute wind. So the pressure's unit tells the wind's.
"""

import pandas as pd

from tcsys.core.files import SourceFile
from tcsys.tracks.formats.csv.header import find_header
from tcsys.tracks.formats.csv.numbers import PASCALS
from tcsys.tracks.formats.csv.sheet import Sheet
from tcsys.tracks.formats.csv.table import add_members, parse_forecast_columns, parse_members, read_header
from tcsys.tracks.tables import WIND_MINUTES

_HEADINGS = {"member": "ensembleidx", "wind_kt": "windmax", "pressure_hpa": "pressuremin"}
_YEAR_PREFIX = r"^(19|20)\d\d_(.)"


def is_tcbench(source: SourceFile) -> bool:
    header = find_header(source)
    if header is None or not {"sid", "initialtime", "validtime"}.issubset(header.headings):
        return False
    return any(heading.startswith(tuple(_HEADINGS.values())) for heading in header.headings)


def read_tcbench(source: SourceFile) -> pd.DataFrame:
    """Read the forecasts. The model is the file's name without its year, so that several years are one model."""
    header, columns = read_header(source, _HEADINGS)
    sheet = Sheet(source, header, columns)
    if sheet.units.get("wind_kt") == "":
        sheet.units["wind_kt"] = _wind_unit(sheet)
    table = parse_forecast_columns(sheet)
    if "model" not in columns:
        table["model"] = table["model"].str.replace(_YEAR_PREFIX, r"\2", regex=True)
    if "member" in columns:
        table["member"] = parse_members(sheet)
    if sheet.units.get("wind_kt") == "kt":
        table["wind_minutes"] = WIND_MINUTES["usa"]
    return add_members(table)


def _wind_unit(sheet: Sheet) -> str:
    """The unit that goes with the pressures', or "" if the file has no pressure."""
    if "pressure_hpa" not in sheet.text:
        return ""
    cells = sheet.text["pressure_hpa"]
    if not cells.str.contains(r"\d").any():
        return ""
    return "ms" if cells.str.match(f"'?{PASCALS}").any() else "kt"
