"""IBTrACS, as CSV or netCDF. It holds a merged position, and beside it each agency's own track."""

from typing import Any

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import UserError, unknown
from tcsys.core.files import MAX_LINES, Source, is_netcdf
from tcsys.tracks.formats.csv.cells import MISSING
from tcsys.tracks.formats.csv.header import Column, find_header, plain
from tcsys.tracks.formats.csv.sheet import Sheet
from tcsys.tracks.formats.csv.table import read_track_columns
from tcsys.tracks.formats.damage import GARBAGE, impossible, report_bad_lines
from tcsys.tracks.tables import WIND_MINUTES

_OTHER_NAMES = {"jtwc": "usa", "nhc": "usa", "jma": "tokyo", "imd": "newdelhi"}
# The WMO_AGENCY column names the American centres one by one.
_WMO_MINUTES = WIND_MINUTES | dict.fromkeys(["hurdat_atl", "hurdat_epa", "cphc", "atcf"], 1)
_TEXT = ("storm", "name", "basin", "time", "wmo_agency", "track_type")
_UNITS = {"wind_kt": "kt", "time": "utc"}
_ISO_TIME = r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?"
_NUMBER = r"(-?\d+(\.\d*)?(e-\d+)?)?"


def agency_name(given: str | None) -> str:
    name = (given or "wmo").lower()
    if name not in (known := ["wmo", *WIND_MINUTES, *_OTHER_NAMES]):
        raise UserError(unknown("agency", name, known))
    return _OTHER_NAMES.get(name, name)


def is_ibtracs(source: Source) -> bool:
    if is_netcdf(source.data):
        return True
    header = find_header(source)
    return header is not None and {"sid", "isotime"} <= set(header.headings)


def read_ibtracs(source: Source, agency: str) -> pd.DataFrame:
    """For "wmo", the merged position with the responsible centre's intensity. Otherwise one agency's fixes."""
    own = "" if agency == "wmo" else f"{agency}_"
    names = {"storm": "sid", "time": "iso_time", "lat": f"{own}lat", "lon": f"{own}lon"}
    names |= {"wind_kt": f"{agency}_wind", "pressure_hpa": f"{agency}_pres"}
    names |= {name: name for name in ("name", "season", "basin", "wmo_agency", "track_type")}
    table = (_read_netcdf if is_netcdf(source.data) else _read_csv)(source, names)
    if "track_type" in table and (spur := table["track_type"].str.contains("spur")).any():
        spurs = table["storm"][spur].nunique()
        say(f"{source.name}: left out {spurs} spur tracks, which are other versions of a main track.")
        table = table[~spur]
    if own:
        return table.dropna(subset=["lat", "lon"], how="all").assign(wind_minutes=WIND_MINUTES[agency])
    if "wmo_agency" in table:
        table["wind_minutes"] = table["wmo_agency"].str.lower().map(_WMO_MINUTES)
    return table


def _read_csv(source: Source, names: dict[str, str]) -> pd.DataFrame:
    """People cut the file down to the columns that they need."""
    header = find_header(source)
    assert header is not None
    if missing := [names[column] for column in ("lat", "lon") if plain(names[column]) not in header.headings]:
        raise source.error(header.line, f"this IBTrACS file has no column {missing[0].upper()}")
    columns = {
        column: Column(header.headings.index(plain(name)), _UNITS.get(column, ""))
        for column, name in names.items()
        if plain(name) in header.headings
    }
    sheet = Sheet(source, header, columns, from_agency=True)
    for column in sheet.text.columns.intersection(["lat", "lon", "wind_kt", "pressure_hpa"]):
        sheet.text[column] = sheet.text[column].mask(sheet.text[column].str.upper().isin(MISSING), "")
    bad = sorted([*sheet.torn, *_mistyped(sheet)])
    if bad:
        report_bad_lines(source, bad, len(sheet.text) + len(sheet.torn))
        sheet.text = sheet.text.drop(bad, errors="ignore")
    for column in sheet.text.columns.intersection(["wind_kt", "pressure_hpa"]):
        cells = sheet.text[column]
        sheet.text[column] = cells.where(cells.str.fullmatch(r"[-\d., ]*\d|"), str(GARBAGE))
    return read_track_columns(sheet)


def _mistyped(sheet: Sheet) -> list[int]:
    """The lines with no such time or place. A file that a spreadsheet has respelt is read as its CSV is."""
    text = sheet.text
    as_published = text["time"].str.fullmatch(_ISO_TIME) & text["lat"].str.fullmatch(_NUMBER)
    as_published &= text["lon"].str.fullmatch(_NUMBER)
    if as_published.mean() <= 0.5 or sheet.header.delimiter != ",":
        return []
    rows = text[as_published]
    times = pd.to_datetime(rows["time"], format="ISO8601", errors="coerce")
    lat, lon = (rows[column].mask(rows[column] == "").astype(float) for column in ("lat", "lon"))
    half = lat.isna() != lon.isna()
    return [*text.index[~as_published], *rows.index[half | impossible(times.to_numpy(), lat, lon)]]


def _read_netcdf(source: Source, names: dict[str, str]) -> pd.DataFrame:
    """The arrays are storm by fix, padded at the end."""
    import netCDF4

    try:
        dataset = netCDF4.Dataset("ibtracs", memory=source.data)
    except OSError as error:
        raise UserError(f"{source.name}: cannot be read ({error.strerror})") from None
    with dataset as file:
        if "numobs" not in file.variables:
            raise UserError(f"{source.name}: a netCDF file, but not IBTrACS")
        if missing := set(names.values()) - file.variables.keys():
            raise UserError(f"{source.name}: this IBTrACS file has no {min(missing)!r}")
        if file["lat"].size > MAX_LINES:
            raise UserError(f"{source.name}: more than the limit of {MAX_LINES:,} places for fixes")
        file.set_auto_chartostring(False)
        # A file of one storm may have lost that dimension, as it does in xarray's `isel(storm=0)`.
        storms = slice(None) if file["numobs"].ndim else np.newaxis
        counts = np.ma.filled(file["numobs"][...], 0)[storms]
        storm, fix = np.nonzero(np.arange(file["lat"].shape[-1]) < counts[:, None])
        columns = {}
        for column, name in names.items():
            values: Any = np.ma.asarray(file[name][...])[storms]
            values = values[(storm, fix) if "date_time" in file[name].dimensions else storm]
            if column in _TEXT:
                columns[column] = values.filled(b"").view(f"S{values.shape[1]}")[:, 0].astype(str)
            else:
                columns[column] = values.astype(float).filled(np.nan)
    table = pd.DataFrame(columns)
    times = pd.to_datetime(table["time"], errors="coerce")
    # Rounding undoes the file's single precision.
    return table.assign(line=table.index + 1, time=times).round({"lat": 4, "lon": 4})
