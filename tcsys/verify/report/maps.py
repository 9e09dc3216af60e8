"""Maps of forecasts beside the best track, with coastlines and the cone of their radii."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator

from tcsys.core.coast import land_outlines
from tcsys.core.errors import UserError
from tcsys.core.sphere import Floats, displace, unwrap_longitudes, wrap_180
from tcsys.core.storage import write_atomically
from tcsys.tracks.validation import validate_forecasts, validate_tracks
from tcsys.verify.basis import basis_by_model
from tcsys.verify.inputs import without_past_positions
from tcsys.verify.notes import describe_leads
from tcsys.verify.report import style
from tcsys.verify.report.names import ModelLabels


class _Cone(NamedTuple):
    label: str
    alpha: float
    dashes: str


# By column of the forecast table. The two shades differ in the legend, as they do where the cones overlap.
_CONES = {
    "radius90_km": _Cone("90% radius", alpha=0.12, dashes=":"),
    "radius67_km": _Cone("67% radius", alpha=0.2, dashes="--"),
}
_CIRCLE_BEARINGS = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_MIN_SPAN_DEGREES = 8
# A map is this many times as large as what it must show.
_MARGIN_FACTOR = 1.14
# Nearer the poles than this, a map is stretched no further.
_MAX_STRETCH_LAT = 60
_MAX_STORMS_IN_TITLE = 3


class MapFrame(NamedTuple):
    """A map's edges in degrees. A degree of latitude is drawn `stretch` times as long as one of longitude."""

    west: float
    east: float
    south: float
    north: float
    stretch: float

    @classmethod
    def around(
        cls, lon: Floats, lat: Floats, height_to_width: float, margin: float = _MARGIN_FACTOR
    ) -> MapFrame:
        """The frame of this shape that is `margin` times as large as these points need."""
        middle_lon = _middle(lon)
        middle_lat = _middle(lat)
        stretch = float(1 / np.cos(np.radians(min(abs(middle_lat), _MAX_STRETCH_LAT))))
        lat_span = margin * max(
            float(np.ptp(lat)), float(np.ptp(lon)) * height_to_width / stretch, _MIN_SPAN_DEGREES
        )
        lon_span = lat_span * stretch / height_to_width
        return cls(
            west=middle_lon - lon_span / 2,
            east=middle_lon + lon_span / 2,
            south=max(middle_lat - lat_span / 2, -90),
            north=min(middle_lat + lat_span / 2, 90),
            stretch=stretch,
        )


def forecast_map(forecasts: pd.DataFrame, tracks: pd.DataFrame, path: str | Path) -> None:
    """Draw the forecasts from one start, or a few, with their storms' tracks, to a .png or .pdf file."""
    path = Path(path)
    file_format = path.suffix.lower().lstrip(".")
    if file_format not in ("png", "pdf"):
        raise UserError(f"{path}: a map's name must end in .png or .pdf")
    forecasts = without_past_positions(validate_forecasts(forecasts))
    tracks = validate_tracks(tracks)
    labels = ModelLabels(basis_by_model(forecasts), forecasts["model"].unique())
    style_numbers = {model: number for number, model in enumerate(forecasts["model"].unique())}
    with style.styled():
        figure = style.new_figure(5.3)
        axes = figure.add_subplot()
        draw_forecasts(axes, forecasts, tracks, style_numbers, labels, height_to_width=0.72, past_hours=120)
        style.add_legend(figure, [axes])
        style.add_footnote(figure, labels.note)
        with write_atomically(path) as temporary:
            temporary.write_bytes(style.render(figure, file_format))


def draw_forecasts(
    axes: Axes,
    forecasts: pd.DataFrame,
    tracks: pd.DataFrame,
    style_numbers: Mapping[str, int],
    labels: ModelLabels,
    height_to_width: float = 1.0,
    past_hours: int = 24,
) -> None:
    """Draw a map of forecasts, and of their best tracks from `past_hours` before the first start.

    `style_numbers` gives each model's line style. The last of these models that has radii shows its cones.
    """
    tracks = tracks[tracks["storm"].isin(forecasts["storm"].unique())].sort_values("time")
    first_time = forecasts["init"].min() - pd.Timedelta(hours=past_hours)
    last_time = (forecasts["init"] + pd.to_timedelta(forecasts["lead"], unit="h")).max()
    fixes = tracks[tracks["time"].between(first_time, last_time)]
    # Longitudes are taken about the middle of the map, so that no line jumps at 0 or 180 degrees.
    middle_lon = _middle(unwrap_longitudes(np.concatenate([forecasts["lon"], fixes["lon"]])))
    forecasts = forecasts.assign(lon=middle_lon + wrap_180(forecasts["lon"] - middle_lon))
    fixes = fixes.assign(lon=middle_lon + wrap_180(fixes["lon"] - middle_lon))
    drawn_points = [forecasts[["lon", "lat"]].to_numpy(), fixes[["lon", "lat"]].to_numpy()]

    for storm, track in fixes.groupby("storm"):
        _draw_best_track(axes, track, forecasts.loc[forecasts["storm"] == storm, "init"])
    model_with_cones = _last_with_radii(style_numbers, forecasts)
    for model, number in style_numbers.items():
        line = style.line_style(number)
        label = style.legend_label(labels.tagged(model))
        for _, forecast in forecasts[forecasts["model"] == model].groupby(["storm", "init"]):
            forecast = _from_start(forecast, fixes)
            days = _whole_days(forecast["lead"])
            axes.plot(forecast["lon"], forecast["lat"], **line, markevery=days, label=label, zorder=4)
            if model == model_with_cones:
                drawn_points += _draw_cones(axes, forecast, line["color"], labels.name(model))
    lon, lat = np.concatenate(drawn_points).T
    draw_base_map(axes, lon, lat, height_to_width)
    axes.set_title(_title(forecasts, tracks))


def draw_base_map(axes: Axes, lon: Floats, lat: Floats, height_to_width: float) -> None:
    """Draw land and a graticule round these points, in a frame of this shape."""
    west, east, south, north, stretch = MapFrame.around(lon, lat, height_to_width)
    land = land_within(west, east, south, north)
    axes.add_collection(PolyCollection(land, facecolor="#EDE9DF", edgecolor="none", zorder=0), autolim=False)
    coasts = PolyCollection(land, facecolor="none", edgecolor="#8C8C8C", linewidth=0.4, zorder=2)
    axes.add_collection(coasts, autolim=False)
    axes.set(xlim=(west, east), ylim=(south, north), aspect=stretch)
    label_degrees(axes.xaxis, "lon")
    label_degrees(axes.yaxis, "lat")
    axes.spines[:].set_visible(True)
    axes.grid(linewidth=0.4)


def land_within(west: float, east: float, south: float, north: float) -> list[Floats]:
    """The (points, 2) outlines of the land in a frame, cut off just outside it."""
    box = (west - 1, south - 1, east + 1, north + 1)
    return [_clip_to_box(outline, box) for outline in land_outlines(west, east, south, north)]


def label_degrees(axis: Axis, coordinate: str) -> None:
    """Mark an axis of "lat" or "lon" with ticks such as 20°N or 135°E."""
    hemispheres = "NS" if coordinate == "lat" else "EW"
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 3, 5, 10], integer=True))
    axis.set_major_formatter(FuncFormatter(partial(_format_degrees, hemispheres)))


def _format_degrees(hemispheres: str, value: float, _tick_number: int) -> str:
    angle = float(wrap_180(value))
    text = f"{abs(angle):g}°"
    if abs(angle) in (0, 180):
        return text
    return text + (hemispheres[0] if angle > 0 else hemispheres[1])


def _middle(values: Floats) -> float:
    return float((values.min() + values.max()) / 2)


def _clip_to_box(outline: Floats, box: tuple[float, float, float, float]) -> Floats:
    """Move an outline's (points, 2) into a box of west, south, east and north.

    Repeated points, and those within a straight run along a side, are left out, which keeps a PDF small.
    """
    points = np.clip(outline, box[:2], box[2:])
    is_new = (points != np.roll(points, 1, axis=0)).any(axis=1)
    points = points[is_new]
    in_straight_run = (points == np.roll(points, 1, axis=0)) & (points == np.roll(points, -1, axis=0))
    return np.asarray(points[~in_straight_run.any(axis=1)])


def _whole_days(hours: pd.Series) -> list[int]:
    """The positions of the hours that are 24, 48 and so on."""
    return np.flatnonzero((hours % 24 == 0) & (hours > 0)).tolist()


def _last_with_radii(models: Iterable[str], forecasts: pd.DataFrame) -> str | None:
    has_radius = forecasts.reindex(columns=list(_CONES)).notna().any(axis=1)
    with_radii = set(forecasts.loc[has_radius, "model"])
    return next((model for model in reversed(list(models)) if model in with_radii), None)


def _from_start(forecast: pd.DataFrame, fixes: pd.DataFrame) -> pd.DataFrame:
    """One forecast in order of lead. If it has no lead 0, it begins at the best track's fix."""
    forecast = forecast.sort_values("lead")
    first = forecast.iloc[0]
    if first["lead"] <= 0:
        return forecast
    start = fixes.loc[(fixes["storm"] == first["storm"]) & (fixes["time"] == first["init"]), ["lat", "lon"]]
    return pd.concat([start.assign(lead=0), forecast], ignore_index=True)


def _draw_best_track(axes: Axes, track: pd.DataFrame, inits: pd.Series[pd.Timestamp]) -> None:
    """Draw a solid line up to the last start, a dot at each start, and a dashed line after the last."""
    last_init = inits.max()
    before = track[track["time"] <= last_init]
    starts = track[track["time"].isin(inits)]
    after = track[track["time"] >= last_init]
    label = style.legend_label("observed")
    axes.plot(before["lon"], before["lat"], color="black", linewidth=1.8, label=label, zorder=5)
    label = style.legend_label("start")
    axes.plot(starts["lon"], starts["lat"], "o", color="black", markersize=6, label=label, zorder=5)
    if len(after) > 1:
        days = _whole_days((after["time"] - last_init) / pd.Timedelta(hours=1))
        label = style.legend_label("observed later")
        axes.plot(after["lon"], after["lat"], "k--o", markevery=days, mfc="white", label=label, zorder=3)


def _draw_cones(axes: Axes, forecast: pd.DataFrame, colour: str, model: str) -> list[Floats]:
    """Shade the cone of each radius that the forecast has, and return their outlines.

    A cone that left out some leads would look too small. A radius that is missing at any is therefore drawn as a
    ring at each of the others, and its label says where it is missing.
    """
    outlines = []
    for column, cone in _CONES.items():
        if column not in forecast or not (forecast[column] > 0).any():
            continue
        has_radius = forecast[column] > 0
        missing_leads = forecast.loc[~has_radius & (forecast["lead"] > 0), "lead"]
        if missing_leads.empty:
            # The start has no radius, and is the cone's tip.
            parts = _swept_outlines(_rings(forecast.fillna({column: 0}), column))
            label = style.legend_label(f"{cone.label}, {model}")
            for part in parts:
                axes.fill(*part.T, color=colour, alpha=cone.alpha, linewidth=0, label=label)
        else:
            parts = list(_rings(forecast[has_radius], column))
            where = describe_leads(missing_leads, forecast["lead"])
            label = style.legend_label(f"{cone.label}, {model}: none at {where}")
            for part in parts:
                axes.fill(
                    *part.T, color=colour, fill=False, linewidth=0.6, linestyle=cone.dashes, label=label
                )
        outlines += parts
    return outlines


def _rings(forecast: pd.DataFrame, column: str) -> Floats:
    """The circle of a radius at each lead: (leads, points, 2) longitudes and latitudes."""
    # Each is (leads, 1), and broadcasts against the bearings.
    lat, lon, radius = forecast[["lat", "lon", column]].to_numpy(float).T[..., None]
    ring_lat, ring_lon = displace(
        lat, lon, radius * np.sin(_CIRCLE_BEARINGS), radius * np.cos(_CIRCLE_BEARINGS)
    )
    return np.stack([lon + wrap_180(ring_lon - lon), ring_lat], axis=-1)


def _swept_outlines(rings: Floats) -> list[Floats]:
    """The area that a ring sweeps from lead to lead, as outlines of (points, 2) longitudes and latitudes."""
    # The first ring is also paired with itself, so that a forecast of one lead has a cone.
    hulls = [shapely.MultiPoint(np.vstack(pair)).convex_hull for pair in pairwise([rings[0], *rings])]
    cone = shapely.union_all([hull for hull in hulls if hull.area])
    return [np.asarray(part.exterior.coords) for part in shapely.get_parts(cone)]


def _title(forecasts: pd.DataFrame, tracks: pd.DataFrame) -> str:
    names = tracks.groupby("storm")["name"].last().dropna()
    storms = [f"{names.get(storm, '')} {storm}".strip() for storm in forecasts["storm"].unique()]
    what = ", ".join(storms) if len(storms) <= _MAX_STORMS_IN_TITLE else f"{len(storms)} storms"
    first_init = forecasts["init"].min()
    last_init = forecasts["init"].max()
    when = f"from {first_init:%Y-%m-%d %H} UTC"
    if last_init > first_init:
        when += f" to {last_init:%Y-%m-%d %H} UTC"
    return f"{what}\n{when}"
