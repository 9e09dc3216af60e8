"""ATCF decks: b-decks hold best tracks, and a-decks hold the forecasts of many aids."""

import re
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tcsys.console import say
from tcsys.tracks.sources import Source

_START = re.compile(r"\s*[A-Za-z]{2}\s*,\s*\d{1,2}\s*,\s*\d{10}\s*,")
_FILE_NAME = re.compile(r"[ab]([a-z]{2}\d\d)(\d{4})\b", re.IGNORECASE)
_BASIN, _NUMBER, _TIME, _MINUTES, _AID, _LEAD, _LAT, _LON, _WIND, _PRESSURE = range(10)
_NAME = 27
_FORMS = {
    _BASIN: r"[A-Z]{2}",
    _NUMBER: r"\d{1,2}",
    _TIME: r"\d{10}",
    _MINUTES: r"\d{0,2}",
    _AID: r".+",
    _LEAD: r"-?\d{1,4}",
    _LAT: r"\d{1,4}[NS]",
    _LON: r"\d{1,4}[EW]",
    _WIND: r"(-?\d{1,4})?",
    _PRESSURE: r"(-?\d{1,5})?",
}
# What a deck calls a system before it has a name.
_UNNAMED = r"INVEST|GENESIS\d*|NONAME|"
# Decks number their storms afresh each season, so lines further apart than this are different storms.
_SAME_STORM = pd.Timedelta(days=60)


def is_atcf(source: Source) -> bool:
    return any(map(_START.match, source.lines[:20]))


def read_best(source: Source) -> pd.DataFrame:
    """The BEST lines, as a track table."""
    deck = _read_deck(source, best=True)
    names = deck["name"].mask(deck["name"].str.fullmatch(_UNNAMED))
    return deck.assign(name=names.groupby(deck["storm"]).transform("last").fillna(""))


def read_aids(source: Source) -> pd.DataFrame:
    """The aids' lines from lead 0 on, as a forecast table. Negative leads are CARQ's past positions."""
    deck = _read_deck(source, best=False).rename(columns={"time": "init"})
    return deck[deck["lead"] >= 0]


def _read_deck(source: Source, best: bool) -> pd.DataFrame:
    lines = pc.ascii_upper(pc.ascii_trim_whitespace(pa.array(source.lines)))
    used = pc.invert(pc.match_substring_regex(lines, r"^(#|[,\s]*$)"))
    numbers = np.flatnonzero(used.to_numpy(zero_copy_only=False)) + 1
    last = _NAME if best else _PRESSURE
    # A line may stop after any field from the longitude on.
    padded = pc.binary_join_element_wise(lines.filter(used), "," * last, "")
    cells = pc.split_pattern(padded, ",", max_splits=last + 1)
    field = {index: pc.ascii_trim_whitespace(pc.list_element(cells, index)) for index in {*_FORMS, last}}
    for index, form in _FORMS.items():
        row = pc.index(pc.match_substring_regex(field[index], f"^(?:{form})$"), False).as_py()
        if row >= 0:
            raise source.error(
                numbers[row], f"field {index + 1} of an ATCF line cannot be '{field[index][row]}'"
            )

    times = pd.to_datetime(field[_TIME].to_pandas(), format="%Y%m%d%H", errors="coerce")
    if times.isna().any():
        raise source.error(numbers[times.isna().argmax()], "there is no such date")
    deck = pd.DataFrame(
        {
            "line": numbers,
            "storm": field[_BASIN].to_pandas() + pc.ascii_lpad(field[_NUMBER], 2, "0").to_pandas(),
            "time": times,
            "model": field[_AID].to_pandas(),
            "lead": pc.cast(field[_LEAD], pa.int64()).to_pandas(),
            "lat": _degrees(field[_LAT], "S"),
            "lon": _degrees(field[_LON], "W"),
            "wind_kt": _numbers(field[_WIND]),
            "pressure_hpa": _numbers(field[_PRESSURE]),
        }
    )
    if best:
        deck["name"] = field[_NAME].to_pandas()
        deck["time"] += pd.to_timedelta(_numbers(field[_MINUTES]).fillna(0), unit="min")
    # 0N 0W stands for no position.
    deck = deck[((deck["model"] == "BEST") == best) & ((deck["lat"] != 0) | (deck["lon"] != 0))]
    # A line repeats for each wind radius.
    deck = deck.drop_duplicates(["storm", "time", "model", "lead", "lat", "lon"])
    return _with_seasons(source, deck)


def _numbers(text: pa.Array) -> "pd.Series[float]":
    numbers: pd.Series[float] = pc.cast(pc.if_else(pc.equal(text, ""), None, text), pa.float64()).to_pandas()
    return numbers


def _degrees(text: pa.Array, negative: str) -> "pd.Series[float]":
    tenths = _numbers(pc.utf8_slice_codeunits(text, 0, -1))
    return tenths.mask(pc.ends_with(text, negative).to_pandas(), -tenths) / 10


def _with_seasons(source: Source, deck: pd.DataFrame) -> pd.DataFrame:
    """Complete `WP04` to `WP042019`. The lines do not hold the season, but a standard file name does."""
    named = _FILE_NAME.match(PurePosixPath(source.name).name)
    if named and (own := deck["storm"] == named[1].upper()).any():
        if not own.all():
            problem = f"left out {(~own).sum()} positions that carry another storm's number"
            say(f"warning: {source.error(deck['line'][~own].iloc[0], problem)}")
        return deck[own].assign(storm=(named[1] + named[2]).upper(), season=int(named[2]))
    deck = deck.sort_values(["storm", "time"], kind="stable")
    runs = ((deck["storm"] != deck["storm"].shift()) | (deck["time"].diff() > _SAME_STORM)).cumsum()
    first, final = (deck["time"].groupby(runs).transform(end) for end in ("first", "last"))
    # Southern seasons start in July, and a northern season's first storm may form in the December before.
    early = deck["storm"].str.endswith("01") & (final.dt.year > first.dt.year)
    season = first.dt.year + early.mask(deck["storm"].str.startswith("SH"), first.dt.month >= 7)
    return deck.assign(storm=deck["storm"] + season.astype(str), season=season)
