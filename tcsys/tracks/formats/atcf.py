"""ATCF decks: b-decks hold best tracks, and a-decks hold the forecasts of many aids."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tcsys.core.console import say
from tcsys.core.files import Source
from tcsys.tracks.formats.damage import CUT_SHORT, impossible
from tcsys.tracks.formats.lines import Lines, stamp_times, whole_numbers
from tcsys.tracks.identity.matching import SAME_STORM_KM
from tcsys.tracks.tables import SAME_STORM_GAP, STEP_HOURS, WIND_MINUTES, season_of, steps

_START = re.compile(r"\s*[A-Z]{2}\s*,\s*\d{1,2}\s*,\s*\d{10}\s*,[\s\d]*,\s*\w*[A-Z]\w*\s*,\s*-?\d+\s*,", re.I)
_FILE_NAME = re.compile(r"[ab]([a-z]{2}\d\d)(\d{4})\b", re.IGNORECASE)
_BASIN, _NUMBER, _TIME, _MINUTES, _AID, _LEAD, _LAT, _LON, _WIND, _PRESSURE = range(10)
_NAME = 27
# A line is torn or mistyped if one of these fields has another form.
_FORMS = {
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
# The user's field in which `writers.to_atcf` puts a forecast's label.
_BASIS = ", basis, "


def is_atcf(source: Source) -> bool:
    return any(map(_START.match, source.head))


def read_best(sources: Sequence[Source]) -> pd.DataFrame:
    """The BEST lines, as a track table."""
    fields = _Fields(sources, _NAME)
    best = np.asarray(fields.text(_AID) == "BEST")
    # An a-deck has its aid's number in the place of the minutes.
    times = stamp_times(fields.numbers(_TIME), np.where(best, fields.numbers(_MINUTES), 0))
    file = fields.lines.file
    in_b_deck = (2 * np.bincount(file, best) > np.bincount(file))[file]
    fields.bad |= in_b_deck & ~best
    deck = _deck(fields, times).assign(name=fields.text(_NAME))[best & ~fields.bad]
    deck = _with_seasons(sources, deck)
    deck = _without_strays(sources, deck, deck["stray"] & ~deck["file"].isin(_renumbered_files(deck)))
    names = deck["name"].mask(deck["name"].str.fullmatch(_UNNAMED))
    names = names.take(np.argsort(deck["time"], kind="stable")).groupby(deck["storm"]).transform("last")
    return deck.assign(name=names.fillna(""), wind_minutes=WIND_MINUTES["usa"])


def read_aids(sources: Sequence[Source]) -> pd.DataFrame:
    """The aids' lines from lead 0 on, as a forecast table. Negative leads are CARQ's past positions."""
    fields = _Fields(sources, _PRESSURE)
    deck = _deck(fields, fields.each(_TIME, lambda text: stamp_times(whole_numbers(text))))
    # One byte is found many times faster than a word, and decks are mostly in capitals.
    if any(b"b" in source.utf8 and _BASIS.encode() in source.utf8 for source in sources):
        labels = pc.extract_regex(fields.lines.text, f"{_BASIS}(?P<label>[^,]*)")
        deck["basis"] = pc.struct_field(labels, "label").to_pandas().fillna("")
    deck = _with_seasons(sources, deck[(deck["model"] != "BEST") & (deck["lead"] >= 0) & ~fields.bad])
    return _without_strays(sources, deck, deck["stray"]).rename(columns={"time": "init"})


class _Fields:
    """The comma-separated fields of every line. A field has few values, so each is checked and parsed once.

    `bad` marks the lines that the fields read so far show to be torn or mistyped.
    """

    def __init__(self, sources: Sequence[Source], last: int) -> None:
        for source in sources:
            _refuse_if_cut(source)
        self.lines = Lines.of(sources)
        self.bad = np.zeros(len(self.lines.text), bool)
        cells = pc.split_pattern(self.lines.text, ",", max_splits=last + 1)
        self._cells, self._edges = cells.flatten(), cells.offsets.to_numpy()

    def each(self, index: int, parse: Callable[[pa.Array], Any]) -> Any:
        at = self._edges[:-1] + index
        # A line may stop after any field from the longitude on.
        field = self._cells.take(pa.array(at, mask=at >= self._edges[1:])).fill_null("").dictionary_encode()
        values, places = pc.ascii_upper(pc.ascii_trim_whitespace(field.dictionary)), field.indices.to_numpy()
        good = pc.match_substring_regex(values, f"^(?:{_FORMS.get(index, '.*')})$")
        if good.false_count:
            self.bad |= ~np.asarray(good)[places]
            values = pc.if_else(good, values, "0")
        return parse(values).take(places)

    def numbers(self, index: int) -> Any:
        return self.each(index, whole_numbers)

    def text(self, index: int) -> Any:
        return self.each(index, lambda text: text).to_pandas()

    def degrees(self, index: int, negative: str) -> Any:
        return self.each(
            index,
            lambda text: (
                whole_numbers(pc.ascii_rtrim(text, "NSEW")) / np.where(pc.ends_with(text, negative), -10, 10)
            ),
        )


def _refuse_if_cut(source: Source) -> None:
    """A line may have any number of fields, so a last line with no newline is judged against the others."""
    if source.utf8.rstrip(b" \t").endswith(b"\n"):
        return
    *others, last = (line.split(b",") for line in source.utf8.split(b"\n") if line.strip())
    end = len(last) - 1
    if not others or len(last) >= len(others[-1]) or not last[0].strip().isalpha():
        return
    narrow = len(last[end]) < len(others[-1][end])
    if end > _PRESSURE:
        cut = (narrow and bool(last[end].strip())) or len(last) < min(map(len, others))
    else:
        cut = narrow or end < _PRESSURE
    if cut:
        problem = f"{CUT_SHORT}, or if it is whole, end it with a newline"
        raise source.error(source.utf8.count(b"\n") + 1, problem)


def _deck(fields: _Fields, times: Any) -> pd.DataFrame:
    """A row for each line. The bad ones are reported, and marked in `fields.bad`."""
    number = fields.each(_NUMBER, lambda text: pc.ascii_lpad(text, 2, "0")).to_pandas()
    lat, lon = fields.degrees(_LAT, "S"), fields.degrees(_LON, "W")
    # 0N 0W stands for no position.
    nowhere = (lat == 0) & (lon == 0)
    lat[nowhere] = lon[nowhere] = np.nan
    columns = {"file": fields.lines.file, "line": fields.lines.number, "storm": fields.text(_BASIN) + number}
    columns |= {
        "time": times,
        "model": fields.text(_AID),
        "lead": fields.numbers(_LEAD),
        "lat": lat,
        "lon": lon,
    }
    columns |= {"wind_kt": fields.numbers(_WIND), "pressure_hpa": fields.numbers(_PRESSURE)}
    fields.bad |= impossible(times, lat, lon)
    fields.lines.report(fields.bad)
    return pd.DataFrame(columns, copy=False)


def _with_seasons(sources: Sequence[Source], deck: pd.DataFrame) -> pd.DataFrame:
    """Complete `WP04` to `WP042019`. The lines do not hold the season, but a standard file name does.

    Such a file is of the storm that it names. `stray` marks its lines that carry a second number.
    """
    # Neighbouring lines of one storm and day have one answer.
    day = deck["time"].to_numpy().astype(np.int64) // 86400
    starts = (np.diff(day, prepend=-1) != 0) | (np.diff(deck["file"], prepend=-1) != 0)
    starts |= (deck["storm"] != deck["storm"].shift()).to_numpy()
    cycles = deck[["file", "storm", "time"]].take(np.flatnonzero(starts)).reset_index(drop=True)
    names = {
        file: name for file, source in enumerate(sources) if (name := _FILE_NAME.match(source.file_name))
    }
    filed_as = cycles["file"].map({file: name[1].upper() for file, name in names.items()}).astype("str")
    # A storm from another basin may keep its first number on every line.
    one_number = cycles.groupby("file")["storm"].transform("nunique") == 1
    own = (cycles["storm"] == filed_as) | (one_number & filed_as.notna())
    named = own.groupby(cycles["file"]).transform("any")
    years = cycles["file"].map({file: int(name[2]) for file, name in names.items()})
    season = (years if named.all() else years.where(named).fillna(_seasons_by_date(cycles))).astype(int)
    cycle = np.cumsum(starts) - 1
    storm = (cycles["storm"].mask(named, filed_as) + season.astype("str")).array.take(cycle)
    return deck.assign(storm=storm, season=season.to_numpy()[cycle], stray=(named & ~own).to_numpy()[cycle])


def _renumbered_files(deck: pd.DataFrame) -> list[int]:
    """The b-decks whose track goes straight on wherever its number changes, as at a basin's edge."""
    files = []
    for file in deck["file"][deck["stray"]].unique():
        fixes = deck[deck["file"] == file].sort_values("time", kind="stable")
        gap, km = steps(fixes)
        goes_on = (gap <= pd.Timedelta(hours=STEP_HOURS)) & (km < SAME_STORM_KM)
        if goes_on[fixes["stray"].astype(int).diff().abs() == 1].all():
            files.append(file)
    return files


def _without_strays(sources: Sequence[Source], deck: pd.DataFrame, stray: "pd.Series[bool]") -> pd.DataFrame:
    if not stray.any():
        return deck
    file, line = deck[stray][["file", "line"]].to_numpy()[0]
    problem = f"left out a line that carries another storm's number ({stray.sum()} in all)"
    say(f"warning: {sources[file].error(line, problem)}")
    return deck[~stray]


def _seasons_by_date(cycles: pd.DataFrame) -> "pd.Series[int]":
    cycles = cycles.sort_values(["storm", "time"])
    afresh = (cycles["storm"] != cycles["storm"].shift()) | (cycles["time"].diff() > SAME_STORM_GAP)
    first, final = (cycles["time"].groupby(afresh.cumsum()).transform(end) for end in ("first", "last"))
    southern = cycles["storm"].str.startswith("SH")
    # A northern season's first storm may form in the December before.
    early = ~southern & cycles["storm"].str.endswith("01") & (final.dt.year > first.dt.year)
    seasons: pd.Series[int] = season_of(first, southern) + early
    return seasons.sort_index()
