"""Write the forecast table as an ATCF a-deck and as GeoJSON."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from tcsys.core.coast import isthmus_lon
from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.sphere import Floats, wrap_180
from tcsys.tracks.tables import FORECAST_EXTRAS, INTENSITY_COLUMNS, WIND_MINUTES
from tcsys.tracks.winds import in_period

_ATCF_STORM = re.compile(r"(?P<basin>AL|EP|CP|WP|IO|SH|SL|LS)(?P<number>\d\d)\d{4}")
# No agency's count of storms reaches these, and the 80s and 90s mean tests and invests.
_SPARE_NUMBERS = range(50, 80)
_AID_NAME_LENGTH = 4
# A model's name that an a-deck can hold as it is.
_VALID_AID = re.compile(r"(?!BEST)[A-Z0-9]{1,4}")
# A shortened name must not pass for one of these.
_RESERVED_AIDS = {"BEST", "CARQ", "WRNG", "CLIP", "OFCL", "JTWC", "HWRF", "AVNO"}
_RENAMES_SHOWN = 8
# Fields 11 to 17: an unknown storm type, and no radii of 34 kt winds.
_RADII_FIELDS = "XX,  34, NEQ,    0,    0,    0,    0, "
# Fields 18 to 35, which stand between the wind radii and the user's fields.
_UNUSED_FIELDS = (
    "   0,    0,   0,   0,   0,    ,   0,    ,   0,   0,           ,  ,  0,    ,    0,    0,    0,    0, "
)

# The columns that are properties of a forecast's GeoJSON line, and not only of its points.
_LINE_PROPERTIES = {"storm", "init", "model", "basis"}
_ISO_TIME = "%Y-%m-%dT%H:%M:%SZ"
_GEOJSON_DECIMALS = 4

# Longitude and latitude.
_Point = tuple[float, float]
_JsonObject = dict[str, object]


class _AtcfNumber(NamedTuple):
    basin: str
    number: str


def to_atcf(forecasts: pd.DataFrame) -> str:
    """The forecasts as a-deck lines: tenths of a degree, 1-minute winds, and 0 for an unknown wind or pressure.

    `basis` goes in a user's field. A model's name is cut to four characters, and a storm with no ATCF number gets
    its basin and one from 50 to 79. A message gives each such name.
    """
    table = in_period(_sorted_positions(forecasts), WIND_MINUTES["usa"])
    if (table["init"] != table["init"].dt.floor("h")).any():
        raise UserError("an a-deck can hold only forecasts that start on the hour")
    numbers = _storm_numbers(table)
    aids = _aid_names(table["model"].unique())
    _report_renames(numbers, aids)

    extras = table.reindex(columns=[*INTENSITY_COLUMNS, "basis"])
    rows = zip(
        table["storm"],
        table["init"].dt.strftime("%Y%m%d%H"),
        table["model"],
        table["lead"].astype(int),
        _format_tenths(table["lat"].to_numpy(), positive="N", negative="S"),
        _format_tenths(wrap_180(table["lon"]), positive="E", negative="W"),
        _round_intensities(extras["wind_kt"]),
        _round_intensities(extras["pressure_hpa"]),
        # A comma or a line break would end the field.
        extras["basis"].astype("str").fillna("").str.replace(r"\s*[,\r\n]\s*", "; ", regex=True),
        strict=True,
    )
    lines = []
    for storm, init, model, lead, lat, lon, wind_kt, pressure_hpa, basis in rows:
        basin, number = numbers[storm]
        line = (
            f"{basin}, {number}, {init}, 03, {aids[model]:>4}, {lead:3}, {lat:>4}, {lon:>5}, "
            f"{wind_kt:3}, {pressure_hpa:4}, {_RADII_FIELDS}"
        )
        if basis:
            line += f"{_UNUSED_FIELDS}basis, {basis}, "
        lines.append(line + "\n")
    return "".join(lines)


def _sorted_positions(forecasts: pd.DataFrame) -> pd.DataFrame:
    return forecasts.dropna(subset=["lat", "lon"]).sort_values(["storm", "init", "model", "lead"])


def _format_tenths(degrees: Floats, positive: str, negative: str) -> list[str]:
    """Degrees as tenths with the hemisphere's letter, such as "150N"."""
    all_tenths = np.rint(degrees * 10).astype(int).tolist()
    return [f"{-tenths}{negative}" if tenths < 0 else f"{tenths}{positive}" for tenths in all_tenths]


def _round_intensities(values: "pd.Series[float]") -> "pd.Series[int]":
    return values.fillna(0).clip(lower=0).round().astype(int)


def _storm_numbers(table: pd.DataFrame) -> dict[str, _AtcfNumber]:
    """Each storm's ATCF number. One that has none gets the next spare number of the basin where it starts."""
    numbers = {}
    spares_used: Counter[str] = Counter()
    starts = table.sort_values(["init", "lead"], kind="stable").drop_duplicates("storm")
    for storm, lat, lon in zip(starts["storm"], starts["lat"], starts["lon"] % 360, strict=True):
        if match := _ATCF_STORM.fullmatch(storm):
            numbers[storm] = _AtcfNumber(basin=match["basin"], number=match["number"])
        else:
            basin = _atcf_basin(lat, lon)
            spare = _SPARE_NUMBERS[spares_used[basin] % len(_SPARE_NUMBERS)]
            numbers[storm] = _AtcfNumber(basin=basin, number=str(spare))
            spares_used[basin] += 1
    return numbers


def _atcf_basin(lat: float, lon: float) -> str:
    """ATCF's code for the basin of a position. `lon` is in [0, 360)."""
    if lat < 0:
        return "SH" if 20 <= lon < 290 else "SL"
    east_edges = {"AL": 30, "IO": 100, "WP": 180, "CP": 220, "EP": float(isthmus_lon(lat))}
    for basin, east_edge in east_edges.items():
        if lon < east_edge:
            return basin
    return "AL"


def _aid_names(models: Iterable[str]) -> dict[str, str]:
    """A distinct aid name of up to four characters for each model. A number tells two alike apart, as in CCW1."""
    aids = {model: model for model in models if _VALID_AID.fullmatch(model)}
    for model in sorted(set(models) - set(aids)):
        abbreviation = _abbreviate(model)
        aid = abbreviation
        number = 0
        while aid in _RESERVED_AIDS or aid in aids.values():
            number += 1
            suffix = str(number)
            aid = abbreviation[: _AID_NAME_LENGTH - len(suffix)] + suffix
        aids[model] = aid
    return aids


def _abbreviate(model: str) -> str:
    """Initials, then the last word: `lfinformer` is LFIN, `correct-blend` CBLE and `correct-gru-no-tn` CGNT."""
    words: list[str] = re.findall(r"[A-Z0-9]+", model.upper())
    if not words:
        return "AID"
    *first_words, last_word = words
    initials = "".join(word[0] for word in first_words[: _AID_NAME_LENGTH - 1])
    return (initials + last_word)[:_AID_NAME_LENGTH]


def _report_renames(numbers: dict[str, _AtcfNumber], aids: dict[str, str]) -> None:
    renames = [f"{model} is {aid}" for model, aid in aids.items() if model != aid]
    for storm, (basin, number) in numbers.items():
        if not _ATCF_STORM.fullmatch(storm):
            renames.append(f"{storm} is {basin}{number}")
    if renames:
        ending = ", ..." if len(renames) > _RENAMES_SHOWN else "."
        say(f"In the a-deck, {', '.join(renames[:_RENAMES_SHOWN])}{ending}")


def to_geojson(forecasts: pd.DataFrame) -> str:
    """The forecasts as an RFC 7946 collection: for each forecast, its line and then a point for each lead.

    A point's properties are its row of the table, with its valid `time`. A missing value is null.
    """
    table = _sorted_positions(forecasts)
    valid_time = table["init"] + pd.to_timedelta(table["lead"], unit="h")
    table = table.assign(
        time=valid_time.dt.strftime(_ISO_TIME),
        init=table["init"].dt.strftime(_ISO_TIME),
        lon=wrap_180(table["lon"]),
    )
    extras = [column for column in FORECAST_EXTRAS if column in table]
    table = table[["storm", "init", "model", "lead", "time", *extras, "lon", "lat"]]

    points: dict[tuple[str, str, str], list[tuple[_Point, _JsonObject]]] = {}
    # pandas's JSON writer rounds the numbers and turns each missing value into null.
    for row in json.loads(table.to_json(orient="records", double_precision=_GEOJSON_DECIMALS)):
        point = (row.pop("lon"), row.pop("lat"))
        points.setdefault((row["storm"], row["init"], row["model"]), []).append((point, row))
    features = []
    for forecast_points in points.values():
        features += _forecast_features(forecast_points)
    return json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False) + "\n"


def _forecast_features(points: list[tuple[_Point, _JsonObject]]) -> list[_JsonObject]:
    """One forecast's line, unless it has a single lead, and then its points. Each point comes with its properties."""
    _, first_properties = points[0]
    line_properties = {key: value for key, value in first_properties.items() if key in _LINE_PROPERTIES}
    lines = _cut_at_antimeridian([point for point, _ in points])
    features = []
    if len(lines) == 1:
        features.append(_feature("LineString", lines[0], line_properties))
    elif len(lines) > 1:
        features.append(_feature("MultiLineString", lines, line_properties))
    for point, properties in points:
        features.append(_feature("Point", point, properties))
    return features


def _feature(geometry_type: str, coordinates: object, properties: _JsonObject) -> _JsonObject:
    geometry = {"type": geometry_type, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _cut_at_antimeridian(points: list[_Point]) -> list[list[_Point]]:
    """The line through `points`, in pieces that do not cross 180 degrees, as RFC 7946 asks."""
    lines = [points[:1]]
    for (lon, lat), (next_lon, next_lat) in pairwise(points):
        if abs(next_lon - lon) > 180:
            edge_lon = 180.0 if lon > 0 else -180.0
            lon_step = next_lon + 2 * edge_lon - lon
            share_before_edge = (edge_lon - lon) / lon_step if lon_step else 0.0
            edge_lat = round(lat + share_before_edge * (next_lat - lat), _GEOJSON_DECIMALS)
            lines[-1].append((edge_lon, edge_lat))
            lines.append([(-edge_lon, edge_lat)])
        lines[-1].append((next_lon, next_lat))
    return [line for line in lines if len(line) > 1]
