"""One storm at a time: the data from which the page shows any of them, and the figures of those that were asked for."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TypedDict

import numpy as np
import pandas as pd

from tcsys.core.sphere import Floats, unwrap_longitudes, wrap_180
from tcsys.tracks.tables import FORECAST_COLUMNS
from tcsys.verify.report import style
from tcsys.verify.report.maps import MapFrame, draw_forecasts, land_within
from tcsys.verify.report.presentation import Presentation, list_names
from tcsys.verify.report.style import Drawing

# That of the map in page.html.
_HEIGHT_TO_WIDTH = 0.6
# With more models, a storm's figure shows only the leading ones.
_MAX_MODELS_IN_FIGURE = 4


class StormView(TypedDict):
    """What the page shows of one storm. A line is SVG's "lon,lat lon,lat", and does not jump at 0 or 180 degrees.

    frame: the map's west, east, south and north.
    errors: for each model, its mean error and count at each shown lead, as text.
    forecasts: for each model, the line of one forecast a day.
    """

    title: str
    frame: list[float]
    track: str
    errors: dict[str, list[str]]
    forecasts: dict[str, list[str]]


def storm_views(shown: Presentation) -> list[StormView]:
    """A view of each storm that has a verified forecast, in order of first fix."""
    errors = _error_texts(shown)
    fixes = shown.result.best_tracks.fixes
    fixes = fixes[fixes["storm"].isin(list(errors))]
    forecasts = _daily_forecasts(shown, list(errors))
    forecasts = _from_best_track(forecasts[forecasts["lead"].isin([0, *shown.leads])], fixes)
    # One choice of longitudes for all the storms keeps the land that they need small.
    first_lon = fixes.groupby("storm")["lon"].first()
    first_lon = pd.Series(unwrap_longitudes(first_lon.to_numpy()), first_lon.index)
    fixes = _with_points(fixes, first_lon)
    forecasts = _with_points(forecasts, first_lon)

    lines: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    points = forecasts.groupby(["storm", "model", "init"])["point"].sum()
    for (storm, model, _), line in zip(points.index, points, strict=True):
        lines[storm][model].append(line)

    views = []
    for storm, track in fixes.sort_values("time", kind="stable").groupby("storm", sort=False):
        frame = MapFrame.around(
            track["lon"].to_numpy(), track["lat"].to_numpy(), _HEIGHT_TO_WIDTH, margin=1.4
        )
        names = track["name"].dropna()
        name = str(names.iloc[-1]) if len(names) else ""
        views.append(
            StormView(
                title=f"{name} {storm!s}, from {track['time'].iloc[0]:%d %b %Y}".strip(),
                frame=[round(edge, 2) for edge in (frame.west, frame.east, frame.south, frame.north)],
                track="".join(track["point"]),
                errors=errors[str(storm)],
                forecasts=lines[str(storm)],
            )
        )
    return views


def land_path(views: list[StormView]) -> str:
    """The land in all the views' frames, as an SVG path in degrees."""
    west, east, south, north = np.array([view["frame"] for view in views]).T
    outlines = land_within(west.min(), east.max(), south.min(), north.max())
    return "".join(f"M{''.join(_points(*outline.T))}Z" for outline in outlines if len(outline))


def storm_maps(shown: Presentation) -> Iterator[Drawing]:
    """A map for each storm that the user chose."""
    models = list(shown.style_numbers)
    if len(models) > _MAX_MODELS_IN_FIGURE:
        models = shown.mapped_models or models[:_MAX_MODELS_IN_FIGURE]
    for storm in shown.result.inputs.storms:
        forecasts = _daily_forecasts(shown, [storm])
        forecasts = forecasts[forecasts["model"].isin(models)]
        if forecasts.empty:
            continue
        figure = style.new_figure(5.4)
        axes = figure.add_subplot()
        numbers = {model: shown.style_numbers[model] for model in models}
        draw_forecasts(axes, forecasts, shown.result.best_tracks.fixes, numbers, shown.labels, 0.66)
        style.add_legend(figure, [axes])
        names = list_names([shown.labels.name(model) for model in forecasts["model"].unique()], "and")
        caption = f"The first forecast of each day by {names}. Marks are 24 h apart."
        yield Drawing(name="storm-" + re.sub(r"\W+", "-", storm), caption=caption, figure=figure)


def _error_texts(shown: Presentation) -> dict[str, dict[str, list[str]]]:
    """By storm and model, such as "120 (14)" for each shown lead."""
    errors = shown.result.errors
    if errors is None:
        return {}
    errors = errors[errors["lead"].isin(shown.leads)]
    means = errors.groupby(["storm", "model", "lead"])["tpe_km"].agg(["mean", "size"]).reset_index()
    texts: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for storm, model, lead, km, count in means.itertuples(index=False):
        texts[storm].setdefault(model, [""] * len(shown.leads))[shown.leads.index(lead)] = (
            f"{km:.0f} ({count})"
        )
    return texts


def _daily_forecasts(shown: Presentation, storms: list[str]) -> pd.DataFrame:
    """Each scored model's first forecast of each day. All of them would hide the track, and swell the page."""
    forecasts = shown.result.test_forecasts
    if "seed" in forecasts:
        forecasts = forecasts[forecasts["seed"].isna()]
    is_shown = forecasts["storm"].isin(storms) & forecasts["model"].isin(shown.models)
    forecasts = forecasts.loc[is_shown & (forecasts["lead"] <= max(shown.leads)), FORECAST_COLUMNS]
    day = forecasts["init"].dt.floor("D")
    first_of_day = forecasts["init"].groupby([forecasts["storm"], forecasts["model"], day]).transform("min")
    return forecasts[forecasts["init"] == first_of_day]


def _from_best_track(forecasts: pd.DataFrame, fixes: pd.DataFrame) -> pd.DataFrame:
    """The forecasts in order of lead. One that has no lead 0 begins at the best track's fix."""
    positions = fixes[["storm", "time", "lat", "lon"]].rename(columns={"time": "init"})
    starts = forecasts[["storm", "init", "model"]].drop_duplicates().merge(positions).assign(lead=0)
    rows = pd.concat([forecasts, starts]).drop_duplicates(["storm", "init", "model", "lead"])
    return rows.sort_values("lead", ignore_index=True)


def _with_points(table: pd.DataFrame, first_lon: pd.Series[float]) -> pd.DataFrame:
    """Take each `lon` about its storm's first, and add the position as SVG's `point`."""
    reference = table["storm"].map(first_lon).to_numpy(float)
    lon = reference + wrap_180(table["lon"] - reference)
    return table.assign(lon=lon, point=pd.Series(_points(lon, table["lat"].to_numpy()), table.index, object))


def _points(lon: Floats, lat: Floats) -> list[str]:
    return [f"{x:.1f},{y:.1f} " for x, y in zip(lon.tolist(), lat.tolist(), strict=True)]
