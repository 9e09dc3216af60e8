"""IBTrACS, as CSV or netCDF. It holds a merged position, and beside it the track of each agency."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import UserError, describe_unknown
from tcsys.core.files import MAX_LINES, SourceFile, is_netcdf
from tcsys.tracks import stages
from tcsys.tracks.formats.csv.header import CsvColumn, find_header, simplify
from tcsys.tracks.formats.csv.numbers import MISSING_MARKS
from tcsys.tracks.formats.csv.sheet import Sheet
from tcsys.tracks.formats.csv.table import parse_track_columns
from tcsys.tracks.formats.lines import NOT_A_NUMBER, is_impossible, report_bad_lines
from tcsys.tracks.tables import INTENSITY_COLUMNS, WIND_MINUTES

if TYPE_CHECKING:
    import netCDF4

# The "agency" that stands for IBTrACS's merged position, with the intensity of the area's WMO centre.
MERGED = "wmo"
_AGENCY_ALIASES = {"jtwc": "usa", "nhc": "usa", "jma": "tokyo", "imd": "newdelhi"}
# The WMO_AGENCY column names the American centres one by one.
_WMO_WIND_MINUTES = WIND_MINUTES | dict.fromkeys(["hurdat_atl", "hurdat_epa", "cphc", "atcf"], 1)
_TEXT_COLUMNS = ("storm", "name", "basin", "time", "wmo_agency", "track_type", "stage")
_UNITS = {"wind_kt": "kt", "time": "utc"}
# The forms of a time and of a coordinate, which may be empty, in the CSV file as it is published.
_PUBLISHED_TIME = r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?"
_PUBLISHED_DEGREES = r"(-?\d+(\.\d*)?(e-\d+)?)?"
# A wind or pressure as any spreadsheet writes it, or nothing.
_NUMBER_OR_EMPTY = r"[-\d., ]*\d|"


def agency_name(agency: str) -> str:
    """IBTrACS's name for an agency, such as "tokyo" for "JMA"."""
    name = agency.lower()
    choices = [MERGED, *WIND_MINUTES, *_AGENCY_ALIASES]
    if name not in choices:
        raise UserError(describe_unknown("agency", name, choices))
    return _AGENCY_ALIASES.get(name, name)


def is_ibtracs(source: SourceFile) -> bool:
    # No other format of tracks is netCDF, so `_read_netcdf` is left to say if such a file is not IBTrACS.
    if is_netcdf(source.data):
        return True
    header = find_header(source)
    return header is not None and {"sid", "isotime"} <= set(header.headings)


def read_ibtracs(source: SourceFile, agency: str) -> pd.DataFrame:
    """Read one agency's fixes, or the `MERGED` ones. A storm is identified by its SID."""
    read = _read_netcdf if is_netcdf(source.data) else _read_csv
    table = _drop_spurs(source, read(source, _variable_names(agency)))
    if agency != MERGED:
        agency_fixes = table.dropna(subset=["lat", "lon"], how="all")
        return agency_fixes.assign(wind_minutes=WIND_MINUTES[agency])
    if "wmo_agency" in table:
        table["wind_minutes"] = table["wmo_agency"].str.lower().map(_WMO_WIND_MINUTES)
    return table


def _variable_names(agency: str) -> dict[str, str]:
    """IBTrACS's name for each of our columns."""
    position_prefix = "" if agency == MERGED else f"{agency}_"
    return {
        "storm": "sid",
        "time": "iso_time",
        "lat": f"{position_prefix}lat",
        "lon": f"{position_prefix}lon",
        "wind_kt": f"{agency}_wind",
        "pressure_hpa": f"{agency}_pres",
        "name": "name",
        "season": "season",
        "basin": "basin",
        "wmo_agency": "wmo_agency",
        "track_type": "track_type",
        # NATURE is IBTrACS's own judgement, from all the agencies' reports.
        "stage": "usa_status" if agency == "usa" else "nature",
    }


def _drop_spurs(source: SourceFile, table: pd.DataFrame) -> pd.DataFrame:
    if "track_type" not in table:
        return table
    is_spur = table["track_type"].str.contains("spur")
    if not is_spur.any():
        return table
    spurs = table["storm"][is_spur].nunique()
    say(f"{source.name}: left out {spurs} spur tracks, which are other versions of a main track.")
    return table[~is_spur]


def _read_csv(source: SourceFile, variables: dict[str, str]) -> pd.DataFrame:
    """Read those of `variables` that the file has, since people cut it down to the columns that they need."""
    header = find_header(source)
    assert header is not None
    columns = {}
    for column, variable in variables.items():
        heading = simplify(variable)
        if heading in header.headings:
            columns[column] = CsvColumn(position=header.headings.index(heading), unit=_UNITS.get(column, ""))
        elif column in ("lat", "lon"):
            raise source.error(header.line, f"this IBTrACS file has no column {variable.upper()}")

    sheet = Sheet(source, header, columns, skip_torn_lines=True)
    for column in sheet.text.columns.intersection(["lat", "lon", *INTENSITY_COLUMNS]):
        cells = sheet.text[column]
        sheet.text[column] = cells.mask(cells.str.upper().isin(MISSING_MARKS), "")
    bad_lines = sorted([*sheet.torn_lines, *_mistyped_lines(sheet)])
    if bad_lines:
        report_bad_lines(source, bad_lines, total=len(sheet.text) + len(sheet.torn_lines))
        sheet.text = sheet.text.drop(bad_lines, errors="ignore")
    for column in sheet.text.columns.intersection(INTENSITY_COLUMNS):
        cells = sheet.text[column]
        sheet.text[column] = cells.where(cells.str.fullmatch(_NUMBER_OR_EMPTY), str(NOT_A_NUMBER))
    return parse_track_columns(sheet)


def _mistyped_lines(sheet: Sheet) -> list[int]:
    """The lines with no such time or place.

    There are none in a file that a spreadsheet has rewritten, which is left to the rules for any CSV file.
    """
    text = sheet.text
    as_published = text["time"].str.fullmatch(_PUBLISHED_TIME)
    as_published &= text["lat"].str.fullmatch(_PUBLISHED_DEGREES)
    as_published &= text["lon"].str.fullmatch(_PUBLISHED_DEGREES)
    is_rewritten = as_published.mean() <= 0.5 or sheet.header.delimiter != ","
    if is_rewritten:
        return []
    rows = text[as_published]
    times = pd.to_datetime(rows["time"], format="ISO8601", errors="coerce")
    lat = rows["lat"].mask(rows["lat"] == "").astype(float)
    lon = rows["lon"].mask(rows["lon"] == "").astype(float)
    has_one_coordinate = lat.isna() != lon.isna()
    is_bad = has_one_coordinate | is_impossible(times.to_numpy(), lat, lon)
    return [*text.index[~as_published], *rows.index[is_bad]]


def _read_netcdf(source: SourceFile, variables: dict[str, str]) -> pd.DataFrame:
    # Imported here, since it is slow to import and the text formats do not need it.
    import netCDF4

    try:
        dataset = netCDF4.Dataset("ibtracs", memory=source.data)
    except OSError as error:
        raise UserError(f"{source.name}: cannot be read ({error.strerror})") from None
    with dataset:
        if "numobs" not in dataset.variables:
            raise UserError(f"{source.name}: a netCDF file, but not IBTrACS")
        variables = {
            column: name
            for column, name in variables.items()
            if column != "stage" or name in dataset.variables
        }
        if missing := set(variables.values()) - dataset.variables.keys():
            raise UserError(f"{source.name}: this IBTrACS file has no {min(missing)!r}")
        if dataset["lat"].size > MAX_LINES:
            raise UserError(f"{source.name}: more than the limit of {MAX_LINES:,} places for fixes")
        table = _flatten_variables(dataset, variables)
    table["line"] = table.index + 1
    if "stage" in table:
        table["stage"] = stages.from_letters(table["stage"])
    table["time"] = pd.to_datetime(table["time"], errors="coerce")
    # Rounding undoes the file's single precision.
    return table.round({"lat": 4, "lon": 4})


def _flatten_variables(dataset: "netCDF4.Dataset", variables: dict[str, str]) -> pd.DataFrame:
    """A row for each fix, from variables of shape (storm) or (storm, date_time).

    A storm's first `numobs` places are its fixes, and the rest are padding. Text has a last axis of characters.
    """
    dataset.set_auto_chartostring(False)
    # A file of one storm may have lost that dimension, as it does in xarray's `isel(storm=0)`.
    storm_axis = slice(None) if dataset["numobs"].ndim else np.newaxis
    fix_counts = np.ma.filled(dataset["numobs"][...], 0)[storm_axis]
    is_fix = np.arange(dataset["lat"].shape[-1]) < fix_counts[:, np.newaxis]
    storm, fix = np.nonzero(is_fix)
    columns = {}
    for column, name in variables.items():
        variable = dataset[name]
        values: Any = np.ma.asarray(variable[...])[storm_axis]
        values = values[storm, fix] if "date_time" in variable.dimensions else values[storm]
        if column in _TEXT_COLUMNS:
            characters = values.filled(b"")
            columns[column] = characters.view(f"S{characters.shape[1]}")[:, 0].astype(str)
        else:
            columns[column] = values.astype(float).filled(np.nan)
    return pd.DataFrame(columns)
