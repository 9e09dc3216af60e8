"""The CSV files of Google DeepMind's WeatherLab: one cycle of an ensemble, named as FNV3_2031_09_01T00_00_paired.csv.

    init_time,track_id,sample,valid_time,lead_time,lat,lon,minimum_sea_level_pressure_hpa,maximum_sustained_...
    2031-09-01 00:00:00,WP072031,0.0,2031-09-01 06:00:00,0 days 06:00:00,15.2,139.1,995.0,45.2,...

`sample` is the member, and is -1 in the file of the ensemble's mean.
"""

import pandas as pd

from tcsys.core.files import SourceFile
from tcsys.tracks.formats.csv.header import find_header
from tcsys.tracks.formats.csv.sheet import Sheet
from tcsys.tracks.formats.csv.table import add_members, parse_forecast_columns, parse_members, read_header
from tcsys.tracks.tables import WIND_MINUTES

_HEADINGS = {
    "member": "sample",
    "wind_kt": "maximumsustainedwindspeed",
    "pressure_hpa": "minimumsealevelpressure",
}
_WIND_HEADING = "maximumsustainedwindspeedknots"
_MEAN_SAMPLE = "-1"
# The kind of file, after the cycle in its name.
_PRODUCT = r"_(paired|cyclogenesis).*"


def is_weatherlab(source: SourceFile) -> bool:
    header = find_header(source)
    if header is None or not {"trackid", "inittime"}.issubset(header.headings):
        return False
    return "sample" in header.headings or _WIND_HEADING in header.headings


def read_weatherlab(source: SourceFile) -> pd.DataFrame:
    """Read the members as the models `NAME-0`, `NAME-1` and so on. A cycle with no storm gives no rows."""
    header, columns = read_header(source, _HEADINGS)
    if not any(line.strip() for line in source.head[header.line :]):
        return pd.DataFrame()
    if "time" in columns:
        # `lead_time` is written as "1 days 06:00:00".
        columns.pop("lead", None)
    sheet = Sheet(source, header, columns)
    table = parse_forecast_columns(sheet)
    if "model" not in columns:
        table["model"] = table["model"].str.replace(_PRODUCT, "", regex=True)
    if "member" in columns:
        table["member"] = parse_members(sheet).replace(_MEAN_SAMPLE, "mean")
    if _WIND_HEADING in header.headings:
        # The winds carry on from those of NHC's and JTWC's fixes, which are the file's lead 0.
        table["wind_minutes"] = WIND_MINUTES["usa"]
    # A plain number is given afresh in each cycle, to a storm that has yet to form.
    is_genesis = table["storm"].str.isdigit() & ("cyclogenesis" in source.file_name)
    return add_members(table[~is_genesis])
