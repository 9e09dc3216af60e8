"""ATCF decks: b-decks hold best tracks, and a-decks hold the forecasts of many aids.

Both have a line of comma-separated fields for each position, repeated for each wind radius:

    basin, number, YYYYMMDDHH, minutes or aid number, aid, lead, latitude, longitude, wind, pressure, ...
    WP, 04, 2019070100, 03, AVNO,  24, 150N, 1290E,  40,  995, XX,  34, NEQ, ...
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tcsys.core.files import SourceFile
from tcsys.core.sphere import Floats, Ints
from tcsys.tracks import stages
from tcsys.tracks.formats.lines import (
    CUT_SHORT,
    Lines,
    Times,
    is_impossible,
    parse_integers,
    parse_times,
    warn,
)
from tcsys.tracks.identity.sameness import SAME_STORM_GAP, is_continuation
from tcsys.tracks.tables import CARQ, WIND_MINUTES, from_previous_fix, season_of

# A line's fields up to the lead.
_LINE_START = re.compile(
    r"\s*[A-Z]{2}\s*,\s*\d{1,2}\s*,\s*\d{10}\s*,[\s\d]*,\s*\w*[A-Z]\w*\s*,\s*-?\d+\s*,", re.IGNORECASE
)
# The standard name of a deck's file, such as bwp042019.dat.
_FILE_NAME = re.compile(r"[ab](?P<storm>[a-z]{2}\d\d)(?P<season>\d{4})\b", re.IGNORECASE)

# The fields' places in a line.
_BASIN = 0
_NUMBER = 1
_TIME = 2
_MINUTES = 3
_AID = 4
_LEAD = 5
_LAT = 6
_LON = 7
_WIND = 8
_PRESSURE = 9
_STAGE = 10
_NAME = 27
# A line is torn or mistyped if one of these fields has another form.
_FIELD_PATTERNS = {
    _BASIN: r"[A-Z]{2}",
    _NUMBER: r"\d{1,2}",
    _TIME: r"\d{10}",
    _AID: r".+",
    _LEAD: r"-?\d{1,4}",
    _LAT: r"\d{1,4}[NS]",
    _LON: r"\d{1,4}[EW]",
}
# What a deck calls a system before it has a name.
_UNNAMED = r"INVEST|GENESIS\d*|NONAME|"
# The user's field in which `writers.to_atcf` puts a forecast's basis.
_BASIS_FIELD = ", basis, "


def is_atcf(source: SourceFile) -> bool:
    return any(_LINE_START.match(line) for line in source.head)


def read_b_decks(sources: Sequence[SourceFile]) -> pd.DataFrame:
    """Read the BEST lines as fixes. A storm is identified by its ATCF number and season, such as `WP042019`."""
    fields = _DeckFields(sources, last_field=_NAME)
    is_best = np.asarray(fields.text(_AID) == "BEST")
    # An a-deck has its aid's number in the place of the minutes.
    minutes = np.where(is_best, fields.integers(_MINUTES), 0)
    times = parse_times(fields.integers(_TIME), minutes)
    # In a file of mostly BEST lines, any other aid is a typing error.
    file = fields.lines.file
    is_b_deck = 2 * np.bincount(file, weights=is_best) > np.bincount(file)
    fields.is_bad |= is_b_deck[file] & ~is_best

    deck = _parse_deck(fields, times).assign(
        name=fields.text(_NAME), stage=stages.from_letters(fields.text(_STAGE))
    )
    deck = _identify_storms(sources, deck[is_best & ~fields.is_bad])
    is_renumbered = deck["file"].isin(_renumbered_files(deck))
    deck = _drop_other_storms(sources, deck, deck["other_number"] & ~is_renumbered)
    return deck.assign(name=_last_names(deck), wind_minutes=WIND_MINUTES["usa"])


def read_a_decks(sources: Sequence[SourceFile]) -> pd.DataFrame:
    """Read the aids' lines from lead 0 on as forecasts, and CARQ's past positions too, which have negative leads."""
    fields = _DeckFields(sources, last_field=_PRESSURE)
    deck = _parse_deck(fields, fields.times(_TIME))
    if any(_has_basis(source) for source in sources):
        matches = pc.extract_regex(fields.lines.text, f"{_BASIS_FIELD}(?P<basis>[^,]*)")
        deck["basis"] = pc.struct_field(matches, "basis").to_pandas().fillna("")
    is_forecast = (deck["model"] != "BEST") & ((deck["lead"] >= 0) | (deck["model"] == CARQ))
    deck = _identify_storms(sources, deck[is_forecast & ~fields.is_bad])
    deck = _drop_other_storms(sources, deck, deck["other_number"])
    return deck.rename(columns={"time": "init"}).assign(wind_minutes=WIND_MINUTES["usa"])


def _has_basis(source: SourceFile) -> bool:
    # One byte is found many times faster than a word, and decks are mostly in capitals.
    return b"b" in source.utf8 and _BASIS_FIELD.encode() in source.utf8


class _DeckFields:
    """The fields of every line of some decks, up to `last_field`. Each method gives one field of all the lines.

    A field has few distinct values among millions of lines, so each value is checked and parsed only once;
    `tcsys.tracks.formats.lines` says why that matters. Reading a field also marks, in `is_bad`, the lines where
    it does not match its `_FIELD_PATTERNS`.
    """

    def __init__(self, sources: Sequence[SourceFile], last_field: int) -> None:
        for source in sources:
            _refuse_if_cut_short(source)
        self.lines = Lines.from_sources(sources)
        self.is_bad = np.zeros(len(self.lines.text), bool)
        cells_by_line = pc.split_pattern(self.lines.text, ",", max_splits=last_field + 1)
        # All the lines' cells, end to end, and where among them each line starts and ends.
        self._cells = cells_by_line.flatten()
        offsets = cells_by_line.offsets.to_numpy()
        self._line_starts = offsets[:-1]
        self._line_ends = offsets[1:]

    def text(self, field: int, zero_pad_to: int = 0) -> "pd.Series[str]":
        values, value_of_line = self._distinct_values(field)
        text: pd.Series[str] = pc.ascii_lpad(values, zero_pad_to, "0").take(value_of_line).to_pandas()
        return text

    def integers(self, field: int) -> Ints:
        values, value_of_line = self._distinct_values(field)
        return parse_integers(values).take(value_of_line)

    def times(self, field: int) -> Times:
        values, value_of_line = self._distinct_values(field)
        return parse_times(parse_integers(values)).take(value_of_line)

    def degrees(self, field: int, negative: str) -> Floats:
        """Degrees from tenths such as "150N". `negative` is the letter of the south or the west."""
        values, value_of_line = self._distinct_values(field)
        degrees = parse_integers(pc.ascii_rtrim(values, "NSEW")) / 10
        return np.asarray(np.where(pc.ends_with(values, negative), -degrees, degrees).take(value_of_line))

    def _distinct_values(self, field: int) -> tuple[pa.Array, Ints]:
        """The field's values, trimmed and in capitals, and each line's index into them. A bad value becomes "0"."""
        index = self._line_starts + field
        # A line may stop after any field from the longitude on.
        is_absent = index >= self._line_ends
        cells = self._cells.take(pa.array(index, mask=is_absent)).fill_null("").dictionary_encode()
        values = pc.ascii_upper(pc.ascii_trim_whitespace(cells.dictionary))
        value_of_line = cells.indices.to_numpy()
        if field in _FIELD_PATTERNS:
            is_valid = pc.match_substring_regex(values, f"^(?:{_FIELD_PATTERNS[field]})$")
            if is_valid.false_count:
                self.is_bad |= ~np.asarray(is_valid)[value_of_line]
                values = pc.if_else(is_valid, values, "0")
        return values, value_of_line


def _refuse_if_cut_short(source: SourceFile) -> None:
    """Raise an error if the file seems to stop in the middle of a line.

    A line may have any number of fields, so a last line with no newline is judged against the others.
    """
    if source.utf8.rstrip(b" \t").endswith(b"\n"):
        return
    *earlier_lines, last_line = (line.split(b",") for line in source.utf8.split(b"\n") if line.strip())
    if not earlier_lines:
        return
    previous_line = earlier_lines[-1]
    starts_with_basin = last_line[0].strip().isalpha()
    if len(last_line) >= len(previous_line) or not starts_with_basin:
        return
    last_field = len(last_line) - 1
    field_is_narrower = len(last_line[last_field]) < len(previous_line[last_field])
    if last_field > _PRESSURE:
        stops_in_field = field_is_narrower and last_line[last_field].strip() != b""
        has_fewest_fields = len(last_line) < min(len(line) for line in earlier_lines)
        is_cut_short = stops_in_field or has_fewest_fields
    else:
        is_cut_short = field_is_narrower or last_field < _PRESSURE
    if is_cut_short:
        problem = f"{CUT_SHORT}, or if it is whole, end it with a newline"
        raise source.error(source.utf8.count(b"\n") + 1, problem)


def _parse_deck(fields: _DeckFields, times: Times) -> pd.DataFrame:
    """A row for each line, with a `storm` such as WP04. The bad lines are reported and marked in `fields.is_bad`."""
    lat = fields.degrees(_LAT, negative="S")
    lon = fields.degrees(_LON, negative="W")
    # 0N 0W stands for no position.
    no_position = (lat == 0) & (lon == 0)
    lat[no_position] = np.nan
    lon[no_position] = np.nan
    columns = {
        "file": fields.lines.file,
        "line": fields.lines.number,
        "storm": fields.text(_BASIN) + fields.text(_NUMBER, zero_pad_to=2),
        "time": times,
        "model": fields.text(_AID),
        "lead": fields.integers(_LEAD),
        "lat": lat,
        "lon": lon,
        "wind_kt": fields.integers(_WIND),
        "pressure_hpa": fields.integers(_PRESSURE),
    }
    fields.is_bad |= is_impossible(times, lat, lon)
    fields.lines.report_bad(fields.is_bad)
    return pd.DataFrame(columns, copy=False)


def _identify_storms(sources: Sequence[SourceFile], deck: pd.DataFrame) -> pd.DataFrame:
    """Complete each `storm` from WP04 to WP042019, and add `season` and `other_number` as `_identify_runs` does."""
    # A run of neighbouring lines of one file, storm and day has one answer, so only its first line is looked at.
    day = deck["time"].to_numpy().astype(np.int64) // 86400
    starts_run = (np.diff(day, prepend=-1) != 0) | (np.diff(deck["file"], prepend=-1) != 0)
    starts_run |= (deck["storm"] != deck["storm"].shift()).to_numpy()
    runs = deck[["file", "storm", "time"]].take(np.flatnonzero(starts_run)).reset_index(drop=True)
    runs = _identify_runs(sources, runs)
    run_of_line = np.cumsum(starts_run) - 1
    return deck.assign(
        storm=runs["storm"].array.take(run_of_line),
        season=runs["season"].to_numpy()[run_of_line],
        other_number=runs["other_number"].to_numpy()[run_of_line],
    )


def _identify_runs(sources: Sequence[SourceFile], runs: pd.DataFrame) -> pd.DataFrame:
    """The whole identifier `storm`, the `season` and `other_number` for rows of `file`, `storm` and `time`.

    The lines do not hold the season, but a standard file name does. Such a file is of the storm that it names,
    and `other_number` marks its rows that carry a second number. In other files, the dates give the season.
    """
    storm_of_file = {}
    season_of_file = {}
    for file, source in enumerate(sources):
        if file_name := _FILE_NAME.match(source.file_name):
            storm_of_file[file] = file_name["storm"].upper()
            season_of_file[file] = int(file_name["season"])
    file_storm = runs["file"].map(storm_of_file).astype("str")
    # A storm from another basin may keep its first number on every line.
    file_has_one_number = runs.groupby("file")["storm"].transform("nunique") == 1
    is_file_storm = (runs["storm"] == file_storm) | (file_has_one_number & file_storm.notna())
    file_name_applies = is_file_storm.groupby(runs["file"]).transform("any")

    season = runs["file"].map(season_of_file)
    if not file_name_applies.all():
        season = season.where(file_name_applies).fillna(seasons_by_date(runs))
    season = season.astype(int)
    return pd.DataFrame(
        {
            "storm": runs["storm"].mask(file_name_applies, file_storm) + season.astype("str"),
            "season": season,
            "other_number": file_name_applies & ~is_file_storm,
        }
    )


def seasons_by_date(runs: pd.DataFrame) -> "pd.Series[int]":
    """The season of each row of `storm`, such as WP04, and `time`, from the first time of its storm."""
    runs = runs.sort_values(["storm", "time"])
    starts_storm = (runs["storm"] != runs["storm"].shift()) | (runs["time"].diff() > SAME_STORM_GAP)
    times_by_storm = runs["time"].groupby(starts_storm.cumsum())
    first_time = times_by_storm.transform("first")
    last_time = times_by_storm.transform("last")
    southern = runs["storm"].str.startswith("SH")
    # A northern season's first storm may form in the December before.
    formed_early = ~southern & runs["storm"].str.endswith("01") & (last_time.dt.year > first_time.dt.year)
    seasons: pd.Series[int] = season_of(first_time, southern) + formed_early.astype(int)
    return seasons.sort_index()


def _renumbered_files(deck: pd.DataFrame) -> list[int]:
    """The b-decks whose track goes straight on wherever its number changes, as at a basin's edge."""
    files = []
    for file in deck["file"][deck["other_number"]].unique():
        fixes = deck[deck["file"] == file].sort_values("time", kind="stable")
        number_changes = fixes["other_number"].astype(int).diff().abs() == 1
        gap, km = from_previous_fix(fixes)
        if is_continuation(gap, km)[number_changes].all():
            files.append(file)
    return files


def _drop_other_storms(
    sources: Sequence[SourceFile], deck: pd.DataFrame, is_other_storm: "pd.Series[bool]"
) -> pd.DataFrame:
    if not is_other_storm.any():
        return deck
    file, line = deck[is_other_storm][["file", "line"]].to_numpy()[0]
    problem = f"left out a line that carries another storm's number ({is_other_storm.sum()} in all)"
    warn(sources[file], line, problem)
    return deck[~is_other_storm]


def _last_names(deck: pd.DataFrame) -> "pd.Series[str]":
    """For each fix, the last real name that its storm was given, or ""."""
    names = deck["name"].mask(deck["name"].str.fullmatch(_UNNAMED))
    in_time_order = names.take(np.argsort(deck["time"], kind="stable"))
    return in_time_order.groupby(deck["storm"]).transform("last").fillna("")
