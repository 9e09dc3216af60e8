"""Read track and forecast tables from any supported format, which is recognised by content."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import UserError, unknown
from tcsys.core.files import Source, open_sources
from tcsys.tracks.formats import atcf, ibtracs
from tcsys.tracks.formats.agency import is_cma, is_hurdat, is_jma, read_cma, read_hurdat, read_jma
from tcsys.tracks.formats.csv import table as csv_table
from tcsys.tracks.identity import joining
from tcsys.tracks.identity.parts import join_parts
from tcsys.tracks.tables import (
    FORECAST_COLUMNS,
    FORECAST_EXTRAS,
    TIME_TYPE,
    TRACK_COLUMNS,
    TRACK_EXTRAS,
    season_of,
)

Paths = str | Path | Iterable[str | Path]
Reader = Callable[[Sequence[Source]], pd.DataFrame]


class Format(NamedTuple):
    """`read` takes several files at once. It gives those of the table's columns that the format has, and each
    row's `file`, as an index, and `line`. `origin` is who numbers the storms, if the format tells."""

    name: str
    recognises: Callable[[Source], bool]
    read: Reader
    origin: str = ""


def one_by_one(read: Callable[[Source], pd.DataFrame]) -> Reader:
    return lambda sources: pd.concat(
        [read(source).assign(file=file) for file, source in enumerate(sources)], ignore_index=True
    )


def _ibtracs(agency: str | None) -> Format:
    read = partial(ibtracs.read_ibtracs, agency=ibtracs.agency_name(agency))
    return Format("IBTrACS", ibtracs.is_ibtracs, one_by_one(read), "IBTrACS")


TRACK_FORMATS = [
    _ibtracs(None),
    Format("CMA", is_cma, read_cma, "CMA"),
    Format("JMA", is_jma, read_jma, "JMA"),
    Format("HURDAT2", is_hurdat, read_hurdat, joining.ATCF),
    Format("ATCF b-deck", atcf.is_atcf, atcf.read_best, joining.ATCF),
    Format(
        "CSV with the headings time, lat and lon", csv_table.is_csv, one_by_one(csv_table.read_csv_tracks)
    ),
]
FORECAST_FORMATS = [
    Format("ATCF a-deck", atcf.is_atcf, atcf.read_aids),
    Format(
        "CSV with the headings init, lead, lat and lon",
        csv_table.is_csv,
        one_by_one(csv_table.read_csv_forecasts),
    ),
]
_NOTES = re.compile(r"(readme|licen[cs]e)(\b|_)|.*notes|(thumbs\.db|desktop\.ini)$", re.IGNORECASE)
_BATCH_BYTES = 2**24
_POSSIBLE = {"wind_kt": (0, 250), "pressure_hpa": (800, 1100)}
# What the agencies write for an unknown value, besides 0.
_UNKNOWN = [-1, -9, -99, -999, -9999, 999, 9999, 99999]
_OTHER_DECK = {
    "best tracks": "an a-deck, which holds forecasts",
    "forecasts": "a b-deck, which holds a best track",
}


def read_tracks(paths: Paths, basin: str | None = None, agency: str | None = None) -> pd.DataFrame:
    """Best tracks as the track table plus `season` and `wind_minutes`, storms in order of their first fix.

    One agency's parts of a storm are joined. Where two agencies hold a storm, the first path's is kept. `basin`
    keeps the storms whose first fix lies in that IBTrACS basin, such as "WP". `agency` takes that agency's own
    tracks from IBTrACS, such as "usa", "tokyo" or "cma".
    """
    formats, kind = TRACK_FORMATS, "best tracks"
    if agency:
        formats, kind = [_ibtracs(agency)], f"best tracks by the agency {agency!r}"
    table, files = _read(paths, formats, kind, "time")
    table = joining.one_position_a_time(table, ["storm", "time"], files)
    if table.empty:
        raise UserError(f"{files.names[0]}: found no {kind}")
    table = table.reindex(columns=[*TRACK_COLUMNS, *TRACK_EXTRAS, "basin", "file", "line"])
    names = table["name"].astype("str").fillna("")
    table["name"] = names.mask(names.isin(["NOT_NAMED", "UNNAMED"]), "")
    table = join_parts(joining.part_namesakes(table, files), files)
    table = joining.without_twins(table, files).reset_index(drop=True)

    storm = (table["storm"] != table["storm"].shift()).to_numpy().cumsum() - 1
    firsts = table[["time", "lat", "season", "basin"]].groupby(storm).first()
    season = firsts["season"].fillna(season_of(firsts["time"], firsts["lat"] < 0)).to_numpy(int)
    table = table.assign(
        season=season[storm],
        wind_minutes=table["wind_minutes"].where(table["wind_kt"].notna()).astype(float),
    )
    order = np.argsort(firsts["time"].to_numpy()[storm], kind="stable")
    if basin:
        order = order[_formed_in(firsts["basin"], basin)[storm[order]]]
    return table[TRACK_COLUMNS + TRACK_EXTRAS].take(order).reset_index(drop=True)


def read_forecasts(paths: Paths) -> pd.DataFrame:
    """Forecasts or guidance as the forecast table, with those of its further columns that the files have."""
    table, files = _read(paths, FORECAST_FORMATS, "forecasts", "init")
    table = joining.one_position_a_time(table, ["model", "storm", "init", "lead"], files)
    return table[FORECAST_COLUMNS + [name for name in FORECAST_EXTRAS if name in table]].reset_index(
        drop=True
    )


def _formed_in(basins: "pd.Series[str]", basin: str) -> np.ndarray:
    if not (known := sorted(basins.dropna().unique())):
        raise UserError("only IBTrACS says which basin a storm is in; leave the basin out for these tracks")
    if basin not in known and (basin := basin.upper()) not in known:
        raise UserError(unknown("basin", basin, known))
    return (basins == basin).to_numpy()


def _read(paths: Paths, formats: list[Format], kind: str, time: str) -> tuple[pd.DataFrame, joining.Files]:
    paths = [paths] if isinstance(paths, str | Path) else list(paths)
    parts = []
    files = joining.Files()
    other_decks = []
    for known, sources in _batches(paths, formats, kind):
        part = known.read(sources)
        if len(part):
            parts.append(
                part.assign(file=part["file"] + len(files.names), **{time: part[time].astype(TIME_TYPE)})
            )
        files.names += [source.name for source in sources]
        files.origins += [known.origin or source.name for source in sources]
        if known.recognises is atcf.is_atcf:
            used = part["file"].unique()
            other_decks += [source.name for file, source in enumerate(sources) if file not in used]
    if other_decks:
        problem = f"found no {kind} in {other_decks[0]}, since it is {_OTHER_DECK[kind]}"
        if not parts:
            raise UserError(problem)
        say(f"warning: {problem} ({len(other_decks)} such in all)")
    if not parts or (table := _checked(pd.concat(parts, ignore_index=True), time, files)).empty:
        raise UserError(f"{', '.join(map(str, paths))}: found no {kind}")
    return table, files


def _batches(
    paths: list[str | Path], formats: list[Format], kind: str
) -> Iterator[tuple[Format, list[Source]]]:
    """Neighbouring files of one format, a few megabytes at a time."""
    batch: list[Source] = []
    empty = []
    current, size = formats[0], 0
    for source in (source for path in paths for source in open_sources(path)):
        if known := next((known for known in formats if known.recognises(source)), None):
            if batch and (known is not current or size + len(source.data) > _BATCH_BYTES):
                yield current, batch
                batch, size = [], 0
            batch.append(source)
            current, size = known, size + len(source.data)
        elif _NOTES.match(source.file_name):
            continue
        elif not source.data.removeprefix(b"\xef\xbb\xbf").strip():
            empty.append(source.name)
        else:
            names = ", ".join(known.name for known in formats)
            raise UserError(f"{source.name}: not a format of {kind} that tcsys reads ({names})")
    if empty:
        raise UserError(f"{', '.join(empty)}: the file is empty; get it again or remove it")
    if batch:
        yield current, batch


def _checked(table: pd.DataFrame, time: str, files: joining.Files) -> pd.DataFrame:
    nowhere = table["lat"].isna() & table["lon"].isna()
    for bad, problem in (
        (table[time].isna(), "there is no such date"),
        (~(nowhere | table["lat"].between(-90, 90)), "the latitude is missing or outside -90 to 90"),
        (~(nowhere | table["lon"].between(-360, 360)), "the longitude is missing or outside -360 to 360"),
    ):
        if bad.any():
            raise UserError(f"{files.place(table[bad])}: {problem}")
    if nowhere.any():
        say(
            f"warning: {files.place(table[nowhere])}: left out a row with no position ({nowhere.sum()} in all)"
        )
        table = table[~nowhere]
    for column in table.columns.intersection(list(_POSSIBLE)):
        values = table[column].astype(float)
        possible = values.between(*_POSSIBLE[column], inclusive="right")
        odd = values[~possible & (values != 0)].dropna()
        odd = odd[~odd.isin(_UNKNOWN)]
        if len(odd):
            problem = f"{column} is impossible or not a number, so left empty ({len(odd)} in all)"
            say(f"warning: {files.place(table.loc[odd.index[:1]])}: {problem}")
        table[column] = values.where(possible)
    # Rounding makes 170.1W the same number as 189.9E, and adding zero makes 0S the same as 0N.
    lon = table["lon"].to_numpy().round(6)
    return table.assign(lat=table["lat"] + 0.0, lon=(lon + 360 * (lon < 0) - 360 * (lon == 360)).round(6))
