"""The forecast table as an ATCF a-deck and as GeoJSON."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.sphere import wrap_180
from tcsys.tracks.tables import FORECAST_EXTRAS

_ATCF_STORM = re.compile(r"(AL|EP|CP|WP|IO|SH|SL|LS)(\d\d)\d{4}")
# No agency's count of storms reaches these, and the 80s and 90s mean tests and invests.
_SPARE_NUMBERS = range(50, 80)
# A shortened name must not pass for one of these.
_TAKEN_AIDS = {"BEST", "CARQ", "WRNG", "CLIP", "OFCL", "JTWC", "HWRF", "AVNO"}
_OF_THE_WHOLE_LINE = {"storm", "init", "model", "basis"}
_RADII = "XX,  34, NEQ,    0,    0,    0,    0, "
# Fields 18 to 35, which stand between the wind radii and the user's own.
_UNUSED = (
    "   0,    0,   0,   0,   0,    ,   0,    ,   0,   0,           ,  ,  0,    ,    0,    0,    0,    0, "
)


def to_atcf(forecasts: pd.DataFrame) -> str:
    """A-deck lines: tenths of a degree, and 0 for an unknown wind or pressure. `basis` is a user's field.

    A model's name is cut to four characters, and a storm with no ATCF number gets its basin and one from 50
    to 79. A message gives each such name.
    """
    table = forecasts.dropna(subset=["lat", "lon"]).sort_values(["storm", "init", "model", "lead"])
    if (table["init"] != table["init"].dt.floor("h")).any():
        raise UserError("an a-deck can hold only forecasts that start on the hour")
    storms, aids = _storm_numbers(table), _aid_names(table["model"].unique())
    renamed = [f"{model} is {aid}" for model, aid in aids.items() if model != aid]
    renamed += [f"{storm} is {''.join(storms[storm])}" for storm in storms if not _ATCF_STORM.match(storm)]
    if renamed:
        say(f"In the a-deck, {', '.join(renamed[:8])}{', ...' if len(renamed) > 8 else '.'}")
    extras = table.reindex(columns=["wind_kt", "pressure_hpa", "basis"])
    rows = zip(
        table["storm"],
        table["init"].dt.strftime("%Y%m%d%H"),
        table["model"],
        table["lead"].astype(int),
        np.rint(table["lat"] * 10).astype(int),
        np.rint(wrap_180(table["lon"]) * 10).astype(int),
        *(extras[name].fillna(0).clip(lower=0).round().astype(int) for name in ("wind_kt", "pressure_hpa")),
        extras["basis"].astype("str").fillna("").str.replace(r"\s*[,\r\n]\s*", "; ", regex=True),
        strict=True,
    )
    return "".join(
        f"{', '.join(storms[storm])}, {init}, 03, {aids[model]:>4}, {lead:3}, {abs(lat):3}{'NS'[int(lat < 0)]}, "
        f"{abs(lon):4}{'EW'[int(lon < 0)]}, {wind:3}, {pressure:4}, {_RADII}"
        + (f"{_UNUSED}basis, {basis}, \n" if basis else "\n")
        for storm, init, model, lead, lat, lon, wind, pressure, basis in rows
    )


def _storm_numbers(table: pd.DataFrame) -> dict[str, tuple[str, str]]:
    numbers = {}
    used: Counter[str] = Counter()
    starts = table.sort_values(["init", "lead"], kind="stable").drop_duplicates("storm")
    for storm, lat, lon in zip(starts["storm"], starts["lat"], starts["lon"] % 360, strict=True):
        if own := _ATCF_STORM.fullmatch(storm):
            numbers[storm] = own[1], own[2]
        else:
            basin = _basin(lat, lon)
            numbers[storm] = basin, str(_SPARE_NUMBERS[used[basin] % len(_SPARE_NUMBERS)])
            used[basin] += 1
    return numbers


def _basin(lat: float, lon: float) -> str:
    if lat < 0:
        return "SH" if 20 <= lon < 290 else "SL"
    # Central America parts the Atlantic from the Pacific.
    atlantic = np.interp(lat, [8, 9, 14, 17, 20], [283, 277, 272, 265, 260])
    limits = {"AL": 30, "IO": 100, "WP": 180, "CP": 220, "EP": atlantic}
    return next((basin for basin, east in limits.items() if lon < east), "AL")


def _aid_names(models: Iterable[str]) -> dict[str, str]:
    """`lfinformer` is LFIN, `correct-blend` is CBLE and `correct-gru-no-tn` is CGNT."""
    aids = {model: model for model in models if re.fullmatch(r"(?!BEST)[A-Z0-9]{1,4}", model)}
    for model in sorted(set(models) - set(aids)):
        *first, last = re.findall(r"[A-Z0-9]+", model.upper()) or ["AID"]
        short = ("".join(word[0] for word in first[:3]) + last)[:4]
        numbered = (short[: 4 - len(str(n))] + str(n) for n in range(1, 10_000))
        taken = _TAKEN_AIDS.union(aids.values())
        aids[model] = next(name for name in chain([short], numbered) if name not in taken)
    return aids


def to_geojson(forecasts: pd.DataFrame) -> str:
    """An RFC 7946 collection: for each forecast, its line and then a point for each lead.

    A point's properties are its row of the table, with its valid `time`. A missing value is null.
    """
    table = forecasts.dropna(subset=["lat", "lon"]).sort_values(["storm", "init", "model", "lead"])
    iso = "%Y-%m-%dT%H:%M:%SZ"
    table = table.assign(
        time=(table["init"] + pd.to_timedelta(table["lead"], unit="h")).dt.strftime(iso),
        init=table["init"].dt.strftime(iso),
        lon=wrap_180(table["lon"]),
    )
    extras = [column for column in FORECAST_EXTRAS if column in table]
    table = table[["storm", "init", "model", "lead", "time", *extras, "lon", "lat"]]
    by_forecast: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for row in json.loads(table.to_json(orient="records", double_precision=4)):
        by_forecast.setdefault((row["storm"], row["init"], row["model"]), []).append(row)
    features = []
    for rows in by_forecast.values():
        points = [[row.pop("lon"), row.pop("lat")] for row in rows]
        if lines := _cut_at_antimeridian(points):
            shared = {key: value for key, value in rows[0].items() if key in _OF_THE_WHOLE_LINE}
            cut = len(lines) > 1
            features.append(_feature("Multi" * cut + "LineString", lines if cut else lines[0], shared))
        features += [_feature("Point", point, row) for point, row in zip(points, rows, strict=True)]
    return json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False) + "\n"


def _feature(kind: str, coordinates: object, properties: dict[str, Any]) -> dict[str, Any]:
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _cut_at_antimeridian(points: list[list[float]]) -> list[list[list[float]]]:
    lines = [points[:1]]
    for (lon, lat), (next_lon, next_lat) in pairwise(points):
        if abs(next_lon - lon) > 180:
            edge = 180.0 if lon > 0 else -180.0
            share = (edge - lon) / ((next_lon + 2 * edge - lon) or 1)
            crossing = round(lat + share * (next_lat - lat), 4)
            lines[-1].append([edge, crossing])
            lines.append([[-edge, crossing]])
        lines[-1].append([next_lon, next_lat])
    return [line for line in lines if len(line) > 1]
