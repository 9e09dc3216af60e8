"""The report's maps: chosen forecasts, and where the MSE's parts arise."""

from collections.abc import Iterator

import numpy as np
from matplotlib.colors import PowerNorm

from tcsys.core.sphere import Floats
from tcsys.verify.assessment import Assessment
from tcsys.verify.metrics import MSE_PARTS, coordinates, mse_split
from tcsys.verify.pairing import Panel
from tcsys.verify.report import style
from tcsys.verify.report.charts import AXIS_NAMES
from tcsys.verify.report.maps import draw_base, draw_forecasts
from tcsys.verify.report.style import Drawing
from tcsys.verify.truth import Ints, taken

_PANELS = 3
_LEAST_IN_CELL = 5
_CELL_DEGREES, _AMPLE_CELLS = (5, 10, 20), 0.8


def track_maps(assessment: Assessment, focus: Panel) -> Iterator[Drawing]:
    model, truth = assessment.principals[-1], assessment.truth
    error = focus.error[:, focus.models.index(model)]
    # A turn half-way through the forecast shows both legs.
    turn = np.nan_to_num(taken(truth.sharp_turn, truth.find(focus.about("key"), focus.lead // 12 * 6)))
    whose = f"{assessment.label(model)} at {focus.lead} h"
    choices = {
        "typical": (
            np.argsort(np.abs(error - np.median(error))),
            f"Starts nearest the median error of {whose}",
        ),
        "worst": (np.argsort(-error), f"The largest errors of {whose}"),
        "turns": (
            np.argsort(-turn)[: (turn > 0).sum()],
            "Starts before the best tracks' plainest sharp turns, chosen without regard to error",
        ),
    }
    if len(focus) == 1:
        choices = {"typical": (np.arange(1), f"The only start in the common sample at {focus.lead} h")}
    styles = {each: assessment.featured.index(each) for each in assessment.principals}
    for name, (order, caption) in choices.items():
        if not len(chosen := _one_a_storm(focus, order)):
            continue
        figure = style.new_figure(3.9 if len(chosen) > 1 else 5)
        panels = figure.subplots(1, len(chosen), squeeze=False)[0]
        for axes, index in zip(panels, chosen, strict=True):
            rows = focus.pairing.forecasts_from(focus.start[index])
            rows = rows[rows["model"].isin(styles) & rows["lead"].between(0, focus.lead)]
            draw_forecasts(
                axes, rows, truth.fixes, styles, assessment.rules.basis, 1 if len(chosen) > 1 else 0.6
            )
        style.add_legend(figure, panels)
        several = ", one a storm" if len(chosen) > 1 else ""
        yield Drawing(f"tracks-{name}", f"{caption}{several}. Marks are 24 h apart.", figure)


def mse_maps(assessment: Assessment, focus: Panel) -> Iterator[Drawing]:
    model = assessment.principals[-1]
    values = coordinates(focus.of([model]))
    place = np.hstack([values["lat"][1], values["lon"][1]])
    for size in _CELL_DEGREES:
        cells, inside, counts = np.unique(place // size, axis=0, return_inverse=True, return_counts=True)
        full = np.flatnonzero(counts >= _LEAST_IN_CELL)
        if counts[full].sum() >= _AMPLE_CELLS * len(place):
            break
    if not len(full):
        return
    first, last = cells[full].min(axis=0), cells[full].max(axis=0)
    lat, lon = (size * np.arange(low, high + 2) for low, high in zip(first, last, strict=True))
    shape = float(np.clip(np.ptp(lat) / np.ptp(lon), 0.4, 0.7))
    parts = ("mse", *MSE_PARTS)
    figure = style.new_figure(1.9 + 13 * shape, 7.5)
    for column, (axis, (forecast, observed)) in zip(
        figure.subplots(len(parts), 2).T, values.items(), strict=True
    ):
        grids: dict[str, Floats] = {part: np.full((len(lat) - 1, len(lon) - 1), np.nan) for part in parts}
        for cell in full:
            for part, value in mse_split(forecast[inside == cell, 0], observed[inside == cell, 0]).items():
                grids[part][tuple((cells[cell] - first).astype(int))] = value
        # One wild cell should not flatten the rest.
        scale = PowerNorm(0.5, 0, float(np.nanquantile(grids["mse"], 0.95)) or 1)
        for axes, part in zip(column, parts, strict=True):
            mesh = axes.pcolormesh(lon, lat, grids[part], cmap="viridis_r", norm=scale, zorder=1)
            draw_base(axes, lon, lat, shape)
            axes.set_title(f"{AXIS_NAMES[axis]}: {part.replace('2', '²').replace('mse', 'MSE')}")
            axes.tick_params(labelleft=axis == "lat", labelbottom=part == parts[-1])
        figure.colorbar(
            mesh, ax=column, label="degrees²", extend="max", location="bottom", shrink=0.7, pad=0.01
        )
    figure.suptitle(f"{assessment.label(model)} at {focus.lead} h")
    caption = (
        f"The MSE and its parts within each {size}° cell of the observed position that has {_LEAST_IN_CELL} samples "
        "or more. A cell's observed values hardly vary, so more of its error counts as distribution than in the whole "
        "sample."
    )
    yield Drawing("mse-maps", caption, figure)


def _one_a_storm(panel: Panel, order: Ints) -> Ints:
    firsts = np.unique(panel.about("number")[order], return_index=True)[1]
    return order[np.sort(firsts)[:_PANELS]]
