"""Read track and forecast tables from any supported format, which is recognised by content.

To add a format, write its reader as `tcsys/tracks/formats/__init__.py` describes, and give it a row in
`TRACK_FORMATS` or `FORECAST_FORMATS` here.
"""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import UserError, describe_unknown
from tcsys.core.files import Paths, SourceFile, open_sources
from tcsys.core.sphere import Bools
from tcsys.tracks.fixes import as_issued, select_carq
from tcsys.tracks.formats import atcf, ibtracs
from tcsys.tracks.formats.agency import is_cma, is_hurdat, is_jma, read_cma, read_hurdat, read_jma
from tcsys.tracks.formats.bufr import is_bufr, read_bufr
from tcsys.tracks.formats.csv.table import is_csv, is_huracanpy, read_csv_forecasts, read_csv_tracks
from tcsys.tracks.formats.tcbench import is_tcbench, read_tcbench
from tcsys.tracks.formats.tcvitals import is_tcvitals, read_tcvitals
from tcsys.tracks.formats.weatherlab import is_weatherlab, read_weatherlab
from tcsys.tracks.identity import joining
from tcsys.tracks.identity.joining import ATCF_ORIGIN, TableFiles
from tcsys.tracks.identity.parts import join_parts
from tcsys.tracks.tables import (
    FORECAST_COLUMNS,
    FORECAST_EXTRAS,
    INTENSITY_COLUMNS,
    TIME_TYPE,
    TRACK_COLUMNS,
    TRACK_EXTRAS,
    season_of,
)

Reader = Callable[[Sequence[SourceFile]], pd.DataFrame]


class TableFormat(NamedTuple):
    """A file format of tracks or forecasts. `tcsys.tracks.formats` says what `recognises` and `read` must do."""

    # What messages call the format.
    name: str
    recognises: Callable[[SourceFile], bool]
    read: Reader
    # Who numbers the storms. Where two origins hold one storm, only the first one's track is kept. Without an
    # origin, each file counts as a source of its own, as a CSV file does.
    origin: str = ""
    # What a recognised file is if it gives no rows. Such a file is then named and passed over.
    if_no_rows: str = ""


def one_by_one(read: Callable[[SourceFile], pd.DataFrame]) -> Reader:
    """Make a `Reader` from a function that reads a single file. This adds the `file` column."""

    def read_all(sources: Sequence[SourceFile]) -> pd.DataFrame:
        tables = [read(source).assign(file=file) for file, source in enumerate(sources)]
        # A table with no rows has no columns either, and would turn the others' integers into floats.
        return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)

    return read_all


def _ibtracs_format(agency: str) -> TableFormat:
    read = partial(ibtracs.read_ibtracs, agency=ibtracs.agency_name(agency))
    return TableFormat("IBTrACS", ibtracs.is_ibtracs, one_by_one(read), origin="IBTrACS")


def _read_carq(sources: Sequence[SourceFile]) -> pd.DataFrame:
    return select_carq(atcf.read_a_decks(sources))


def _as_fixes_of_the_day(read: Reader) -> Reader:
    return lambda sources: as_issued(read(sources))


def _is_users_csv(source: SourceFile) -> bool:
    """Whether it is a CSV file, and none of the CSV files in which best tracks are published."""
    return is_csv(source) and not ibtracs.is_ibtracs(source) and not is_huracanpy(source)


# A file is read by the first format that recognises it, so CSV, which recognises the most, comes last.
TRACK_FORMATS = [
    _ibtracs_format(ibtracs.MERGED),
    TableFormat("CMA", is_cma, read_cma, origin="CMA"),
    TableFormat("JMA", is_jma, read_jma, origin="JMA"),
    TableFormat("HURDAT2", is_hurdat, read_hurdat, origin=ATCF_ORIGIN),
    TableFormat(
        "ATCF b-deck",
        atcf.is_atcf,
        atcf.read_b_decks,
        origin=ATCF_ORIGIN,
        if_no_rows="an a-deck, which holds forecasts",
    ),
    TableFormat("TCVitals", is_tcvitals, read_tcvitals, origin="TCVitals"),
    TableFormat("CSV with the headings time, lat and lon", is_csv, one_by_one(read_csv_tracks)),
]
_NO_STORM = "a cycle with no storm at its start"
FORECAST_FORMATS = [
    # This comes first, so that its bytes are never searched for text.
    TableFormat("ECMWF BUFR", is_bufr, one_by_one(read_bufr), if_no_rows=_NO_STORM),
    TableFormat(
        "ATCF a-deck", atcf.is_atcf, atcf.read_a_decks, if_no_rows="a b-deck, which holds a best track"
    ),
    TableFormat("WeatherLab CSV", is_weatherlab, one_by_one(read_weatherlab), if_no_rows=_NO_STORM),
    TableFormat("TCBench CSV", is_tcbench, one_by_one(read_tcbench)),
    TableFormat("CSV with the headings init, lead, lat and lon", is_csv, one_by_one(read_csv_forecasts)),
]
FIX_FORMATS = [
    TableFormat("ATCF a-deck", atcf.is_atcf, _read_carq, if_no_rows="a deck with no CARQ lines"),
    TableFormat("TCVitals", is_tcvitals, _as_fixes_of_the_day(read_tcvitals)),
    TableFormat(
        "CSV with the headings time, lat and lon",
        _is_users_csv,
        _as_fixes_of_the_day(one_by_one(read_csv_tracks)),
    ),
]

# The names of files that lie among data and are passed over.
_NOT_DATA = re.compile(r"(readme|licen[cs]e)(\b|_)|.*notes|(thumbs\.db|desktop\.ini)$", re.IGNORECASE)
# A reader gets up to this much at once: enough to spread its fixed costs over many small files.
_BATCH_BYTES = 2**24
# A possible value is over the first number, and at most the second.
_POSSIBLE_RANGES = {"wind_kt": (0, 250), "pressure_hpa": (800, 1100)}
# What the agencies write for an unknown value, besides 0.
_UNKNOWN_MARKS = [-1, -9, -99, -999, -9999, 999, 9999, 99999]
_NO_NAME_MARKS = ["NOT_NAMED", "UNNAMED"]
_LON_DECIMALS = 6


def read_tracks(paths: Paths, basin: str | None = None, agency: str | None = None) -> pd.DataFrame:
    """Best tracks as the track table plus `season`, `wind_minutes` and `stage`, storms in order of their first fix.

    One agency's parts of a storm are joined. Where two agencies hold a storm, the first path's is kept. `basin`
    keeps the storms whose first fix lies in that IBTrACS basin, such as "WP". `agency` takes only that agency's
    tracks from IBTrACS, such as "usa", "tokyo" or "cma".
    """
    formats = TRACK_FORMATS
    kind = "best tracks"
    if agency:
        formats = [_ibtracs_format(agency)]
        kind = f"best tracks by the agency {agency!r}"
    tracks, files = _read_rows(paths, formats, kind, time_column="time")
    tracks = joining.drop_repeated_fixes(tracks, files)
    if tracks.empty:
        raise UserError(f"{files.names[0]}: found no {kind}")
    tracks = tracks.reindex(columns=[*TRACK_COLUMNS, *TRACK_EXTRAS, "basin", "file", "line"])
    names = tracks["name"].astype("str").fillna("")
    tracks["name"] = names.mask(names.isin(_NO_NAME_MARKS), "")
    tracks = joining.separate_reused_ids(tracks, files)
    tracks = join_parts(tracks, files)
    tracks = joining.drop_repeated_storms(tracks, files)
    return _to_track_table(tracks.reset_index(drop=True), basin)


def read_forecasts(paths: Paths) -> pd.DataFrame:
    """Forecasts or guidance as the forecast table, with those of its further columns that the files have."""
    forecasts, files = _read_rows(paths, FORECAST_FORMATS, "forecasts", time_column="init")
    forecasts = joining.drop_repeated_forecasts(forecasts, files)
    if {"wind_kt", "wind_minutes"}.issubset(forecasts.columns):
        forecasts["wind_minutes"] = (
            forecasts["wind_minutes"].where(forecasts["wind_kt"].notna()).astype(float)
        )
    extras = [column for column in FORECAST_EXTRAS if column in forecasts]
    return forecasts[FORECAST_COLUMNS + extras].reset_index(drop=True)


def read_fixes(paths: Paths) -> pd.DataFrame:
    """The fixes as they were issued on the day, from TCVitals, the CARQ lines of a-decks, or CSV.

    They come as a forecast table of the model CARQ: `init` is when a fix was issued, and `lead` is 0 or, for a past
    position that was issued with it, negative. Best tracks are refused, since they are revised later.
    """
    fixes, _ = _read_rows(paths, FIX_FORMATS, "fixes of the day", time_column="init")
    fixes = fixes.drop_duplicates(["storm", "init", "lead"]).sort_values(["storm", "init", "lead"])
    return fixes.reindex(columns=[*FORECAST_COLUMNS, *INTENSITY_COLUMNS, "wind_minutes"]).reset_index(
        drop=True
    )


def _read_rows(
    paths: Paths, formats: list[TableFormat], kind: str, time_column: str
) -> tuple[pd.DataFrame, TableFiles]:
    """The validated rows of all the files, in the order read, and what their `file` column refers to.

    `kind` is what messages call the rows.
    """
    paths = [paths] if isinstance(paths, str | Path) else list(paths)
    files = TableFiles()
    tables = []
    # For each file without rows: its name, and what it is instead.
    passed_over = []
    for table_format, sources in _batches(paths, formats, kind):
        table = table_format.read(sources)
        if table_format.if_no_rows:
            files_with_rows = set(table["file"].unique())
            for file, source in enumerate(sources):
                if file not in files_with_rows:
                    passed_over.append(f"{source.name}, since it is {table_format.if_no_rows}")
        if len(table):
            # A reader numbers the files of its batch from 0.
            table = table.assign(file=table["file"] + len(files.names))
            table[time_column] = table[time_column].astype(TIME_TYPE)
            tables.append(table)
        files.names += [source.name for source in sources]
        files.origins += [table_format.origin or source.name for source in sources]

    if passed_over:
        problem = f"found no {kind} in {passed_over[0]}"
        if not tables:
            raise UserError(problem)
        say(f"warning: {problem} ({len(passed_over)} such in all)")
    if tables:
        rows = _validate_rows(pd.concat(tables, ignore_index=True), time_column, files)
        if len(rows):
            return rows, files
    raise UserError(f"{', '.join(map(str, paths))}: found no {kind}")


def _batches(
    paths: list[str | Path], formats: list[TableFormat], kind: str
) -> Iterator[tuple[TableFormat, list[SourceFile]]]:
    """Group neighbouring files of one format, up to `_BATCH_BYTES` at a time."""
    batch: list[SourceFile] = []
    batch_format = formats[0]
    batch_bytes = 0
    for table_format, source in _recognise_files(paths, formats, kind):
        if batch and (table_format is not batch_format or batch_bytes + len(source.data) > _BATCH_BYTES):
            yield batch_format, batch
            batch = []
            batch_bytes = 0
        batch.append(source)
        batch_format = table_format
        batch_bytes += len(source.data)
    if batch:
        yield batch_format, batch


def _recognise_files(
    paths: list[str | Path], formats: list[TableFormat], kind: str
) -> Iterator[tuple[TableFormat, SourceFile]]:
    """Each data file under the paths, with its format. A file of no format, or an empty one, is refused."""
    empty_files = []
    for path in paths:
        for source in open_sources(path):
            if table_format := _find_format(source, formats):
                yield table_format, source
            elif _NOT_DATA.match(source.file_name):
                continue
            elif not source.data.removeprefix(codecs.BOM_UTF8).strip():
                empty_files.append(source.name)
            else:
                names = ", ".join(table_format.name for table_format in formats)
                raise UserError(f"{source.name}: not a format of {kind} that tcsys reads ({names})")
    if empty_files:
        raise UserError(f"{', '.join(empty_files)}: the file is empty; get it again or remove it")


def _find_format(source: SourceFile, formats: list[TableFormat]) -> TableFormat | None:
    for table_format in formats:
        if table_format.recognises(source):
            return table_format
    return None


def _validate_rows(table: pd.DataFrame, time_column: str, files: TableFiles) -> pd.DataFrame:
    """Refuse impossible times and places, drop rows with no position, and clear impossible intensities."""
    no_position = table["lat"].isna() & table["lon"].isna()
    faults = {
        "there is no such date": table[time_column].isna(),
        "the latitude is missing or outside -90 to 90": ~(no_position | table["lat"].between(-90, 90)),
        "the longitude is missing or outside -360 to 360": ~(no_position | table["lon"].between(-360, 360)),
    }
    for problem, has_fault in faults.items():
        if has_fault.any():
            raise UserError(f"{files.place(table[has_fault])}: {problem}")
    if no_position.any():
        place = files.place(table[no_position])
        say(f"warning: {place}: left out a row with no position ({no_position.sum()} in all)")
        table = table[~no_position]
    for column in table.columns.intersection(list(_POSSIBLE_RANGES)):
        table[column] = _possible_values(table, column, files)
    return _normalise_positions(table)


def _possible_values(table: pd.DataFrame, column: str, files: TableFiles) -> "pd.Series[float]":
    """The winds or pressures, with NaN for an unknown or impossible one. Warns of the impossible."""
    values = table[column].astype(float)
    lowest, highest = _POSSIBLE_RANGES[column]
    is_possible = values.between(lowest, highest, inclusive="right")
    suspects = values[~is_possible & (values != 0)].dropna()
    impossible = suspects[~suspects.isin(_UNKNOWN_MARKS)]
    if len(impossible):
        place = files.place(table.loc[impossible.index[:1]])
        say(
            f"warning: {place}: {column} is impossible or not a number, so left empty "
            f"({len(impossible)} in all)"
        )
    return values.where(is_possible)


def _normalise_positions(table: pd.DataFrame) -> pd.DataFrame:
    """Put longitudes in [0, 360), and make each place the same pair of numbers however it was written."""
    # Rounding makes 170.1W the same number as 189.9E.
    lon = table["lon"].to_numpy().round(_LON_DECIMALS)
    lon[lon == 360] = 0
    lon[lon < 0] += 360
    # Adding zero turns the -0.0 of 0S and 0W into 0.0.
    return table.assign(lat=table["lat"] + 0.0, lon=lon.round(_LON_DECIMALS) + 0.0)


def _to_track_table(tracks: pd.DataFrame, basin: str | None) -> pd.DataFrame:
    """Give each storm one season, order the storms by genesis, and keep those of `basin`.

    The rows must be in order of storm and time.
    """
    storm_of_fix = (tracks["storm"] != tracks["storm"].shift()).to_numpy().cumsum() - 1
    genesis = tracks[["time", "lat", "season", "basin"]].groupby(storm_of_fix).first()
    season_by_date = season_of(genesis["time"], southern=genesis["lat"] < 0)
    seasons = genesis["season"].fillna(season_by_date).to_numpy(int)
    tracks = tracks.assign(
        season=seasons[storm_of_fix],
        wind_minutes=tracks["wind_minutes"].where(tracks["wind_kt"].notna()).astype(float),
        stage=tracks["stage"].astype("str"),
    )
    order = np.argsort(genesis["time"].to_numpy()[storm_of_fix], kind="stable")
    if basin:
        fix_is_wanted = _is_in_basin(genesis["basin"], basin)[storm_of_fix]
        order = order[fix_is_wanted[order]]
    return tracks[TRACK_COLUMNS + TRACK_EXTRAS].take(order).reset_index(drop=True)


def _is_in_basin(basins: "pd.Series[str]", basin: str) -> Bools:
    choices = sorted(basins.dropna().unique())
    if not choices:
        raise UserError("these tracks do not give basins, as IBTrACS does; leave the basin out")
    if basin not in choices:
        basin = basin.upper()
    if basin not in choices:
        raise UserError(describe_unknown("basin", basin, choices))
    return (basins == basin).to_numpy()
