"""Maps of forecasts beside the best track, with coastlines and the cone of their radii."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike

from tcsys.core.coast import land_outlines
from tcsys.core.errors import UserError
from tcsys.core.sphere import Floats, displace, unbroken, wrap_180
from tcsys.core.storage import replacing
from tcsys.tracks.checked import checked_forecasts, checked_tracks
from tcsys.verify.basis import basis_by_model, footnote, tagged
from tcsys.verify.report import style

_RADII = {"radius90_km": "90% radius", "radius67_km": "67% radius"}
_LEAST_SPAN_DEGREES = 8
_MOST_NAMED = 3


def forecast_map(forecasts: pd.DataFrame, tracks: pd.DataFrame, path: str | Path) -> None:
    """Draw the forecasts from one start, or a few, with their storms' tracks, to a .png or .pdf file."""
    path = Path(path)
    if (kind := path.suffix.lower().lstrip(".")) not in ("png", "pdf"):
        raise UserError(f"{path}: a map's name must end in .png or .pdf")
    forecasts, tracks = checked_forecasts(forecasts), checked_tracks(tracks)
    basis = basis_by_model(forecasts)
    with style.styled():
        figure = style.new_figure(6.2, 7.5)
        axes = figure.add_subplot()
        order = {model: index for index, model in enumerate(forecasts["model"].unique())}
        draw_forecasts(axes, forecasts, tracks, order, basis, shape=0.72, past_hours=120)
        style.add_legend(figure, [axes])
        style.add_footnote(figure, footnote(basis))
        with replacing(path) as aside:
            aside.write_bytes(style.rendered(figure, kind))


def draw_forecasts(
    axes: Axes,
    forecasts: pd.DataFrame,
    tracks: pd.DataFrame,
    styles: Mapping[str, int],
    basis: dict[str, str],
    shape: float = 1.0,
    past_hours: int = 24,
) -> None:
    """`styles` numbers each model's line style. The last of them that has radii shows its cone."""
    tracks = tracks[tracks["storm"].isin(forecasts["storm"].unique())].sort_values("time")
    valid = forecasts["init"] + pd.to_timedelta(forecasts["lead"], unit="h")
    near = tracks[
        tracks["time"].between(forecasts["init"].min() - pd.Timedelta(hours=past_hours), valid.max())
    ]
    ends = unbroken(np.concatenate([forecasts["lon"], near["lon"]]))
    middle = (ends.min() + ends.max()) / 2
    forecasts, near = (each.assign(lon=middle + wrap_180(each["lon"] - middle)) for each in (forecasts, near))
    extent = [forecasts[["lon", "lat"]].to_numpy(), near[["lon", "lat"]].to_numpy()]

    for name, track in near.groupby("storm"):
        _draw_track(axes, track, forecasts.loc[forecasts["storm"] == name, "init"])
    radii = forecasts.reindex(columns=list(_RADII)).notna().any(axis=1)
    coned = [model for model in styles if radii[forecasts["model"] == model].any()][-1:]
    for model, index in styles.items():
        look, label = style.line_style(index), tagged(model, basis)
        for (storm, init), run in forecasts[forecasts["model"] == model].groupby(["storm", "init"]):
            start = near.loc[(near["storm"] == storm) & (near["time"] == init), ["lat", "lon"]]
            run = run.sort_values("lead")
            if run["lead"].iloc[0] > 0:
                run = pd.concat([start.assign(lead=0), run], ignore_index=True)
            days = np.flatnonzero((run["lead"] % 24 == 0) & (run["lead"] > 0)).tolist()
            # The space keeps a name that begins with an underscore in the legend.
            axes.plot(run["lon"], run["lat"], **look, markevery=days, label=f" {label}", zorder=4)
            if model in coned:
                extent += _draw_cones(axes, run, look["color"], model)
    lon, lat = np.concatenate(extent).T
    draw_base(axes, lon, lat, shape)
    axes.set_title(_title(forecasts, tracks))


def draw_base(axes: Axes, lon: ArrayLike, lat: ArrayLike, shape: float) -> None:
    """Land and a graticule round these points, in a frame whose height is `shape` times its width."""
    x, y = ((np.min(each) + np.max(each)) / 2 for each in (np.asarray(lon), np.asarray(lat)))
    stretch = 1 / np.cos(np.radians(min(abs(y), 60)))
    height = 1.14 * max(
        np.ptp(np.asarray(lat)), np.ptp(np.asarray(lon)) * shape / stretch, _LEAST_SPAN_DEGREES
    )
    west, east = x - height * stretch / shape / 2, x + height * stretch / shape / 2
    south, north = max(y - height / 2, -90), min(y + height / 2, 90)
    box = (west - 1, south - 1, east + 1, north + 1)
    land = [_clipped(outline, box) for outline in land_outlines(west, east, south, north)]
    axes.add_collection(PolyCollection(land, facecolor="#EDE9DF", edgecolor="none", zorder=0), autolim=False)
    axes.add_collection(
        PolyCollection(land, facecolor="none", edgecolor="#8C8C8C", linewidth=0.4, zorder=2), autolim=False
    )
    axes.set(xlim=(west, east), ylim=(south, north), aspect=stretch)
    label_degrees(axes.xaxis, "lon")
    label_degrees(axes.yaxis, "lat")
    axes.spines[:].set_visible(True)
    axes.grid(linewidth=0.4)


def label_degrees(axis: Axis, coordinate: str) -> None:
    """Mark an axis of "lat" or "lon" in degrees with their side."""
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 3, 5, 10], integer=True))
    axis.set_major_formatter(FuncFormatter(partial(_degrees, "NS" if coordinate == "lat" else "EW")))


def _degrees(sides: str, value: float, _: int) -> str:
    """135 east as 135°E, where `sides` is "EW" or "NS"."""
    angle = float(wrap_180(value))
    return f"{abs(angle):g}°" + ("" if abs(angle) in (0, 180) else sides[angle < 0])


def _clipped(outline: Floats, box: tuple[float, float, float, float]) -> Floats:
    """Pressed into the box, with the straight runs along its sides left out, which keeps a PDF small."""
    points = np.clip(outline, box[:2], box[2:])
    points = points[(points != np.roll(points, 1, axis=0)).any(axis=1)]
    straight = (points == np.roll(points, 1, axis=0)) & (points == np.roll(points, -1, axis=0))
    return np.asarray(points[~straight.any(axis=1)])


def _draw_track(axes: Axes, track: pd.DataFrame, inits: "pd.Series[pd.Timestamp]") -> None:
    before, after = track[track["time"] <= inits.max()], track[track["time"] >= inits.max()]
    axes.plot(before["lon"], before["lat"], color="black", linewidth=1.8, label=" observed", zorder=3)
    starts = track[track["time"].isin(inits)]
    axes.plot(starts["lon"], starts["lat"], "o", color="black", markersize=6, label=" start", zorder=5)
    if len(after) > 1:
        hours = (after["time"] - inits.max()) / pd.Timedelta(hours=1)
        days = np.flatnonzero((hours % 24 == 0) & (hours > 0)).tolist()
        axes.plot(
            after["lon"], after["lat"], "k--o", markevery=days, mfc="white", label=" observed later", zorder=3
        )


def _draw_cones(axes: Axes, run: pd.DataFrame, colour: str, model: str) -> list[Floats]:
    """Shade the area that each radius sweeps from lead to lead, and return the outlines."""
    outlines, bearing = [], np.linspace(0, 2 * np.pi, 48, endpoint=False)
    for column, label in _RADII.items():
        if column not in run or not (run[column] > 0).any():
            continue
        known = run.assign(radius=run[column].mask(run[column].isna() & (run["lead"] == 0), 0))
        lat, lon, radius = known[["lat", "lon", "radius"]].dropna().to_numpy(float).T[..., None]
        ring_lat, ring_lon = displace(lat, lon, radius * np.sin(bearing), radius * np.cos(bearing))
        rings = np.stack([lon + wrap_180(ring_lon - lon), ring_lat], axis=-1)
        hulls = [shapely.MultiPoint(np.vstack(pair)).convex_hull for pair in pairwise([rings[0], *rings])]
        for part in shapely.get_parts(shapely.union_all([hull for hull in hulls if hull.area])):
            outlines.append(np.asarray(part.exterior.coords))
            # Each radius has its own shade in the legend, as it has where the two overlap.
            alpha = 0.12 if column == "radius90_km" else 0.2
            axes.fill(*outlines[-1].T, color=colour, alpha=alpha, linewidth=0, label=f" {label}, {model}")
    return outlines


def _title(forecasts: pd.DataFrame, tracks: pd.DataFrame) -> str:
    names = tracks.groupby("storm")["name"].last().dropna()
    storms = [f"{names.get(storm, '')} {storm}".strip() for storm in forecasts["storm"].unique()]
    first, last = forecasts["init"].min(), forecasts["init"].max()
    when = f"from {first:%Y-%m-%d %H} UTC" + (f" to {last:%Y-%m-%d %H} UTC" if last > first else "")
    return f"{', '.join(storms) if len(storms) <= _MOST_NAMED else f'{len(storms)} storms'}\n{when}"
