"""Charts of the scores: by lead, season and group, forecast against observed, and the MSE's parts."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tcsys.verify.assessment import Assessment
from tcsys.verify.metrics import MSE_PARTS, coordinates
from tcsys.verify.pairing import Panel
from tcsys.verify.report import style
from tcsys.verify.report.maps import label_degrees
from tcsys.verify.report.style import Drawing

Draw = Callable[[Assessment, Panel], Iterator[Drawing]]
AXIS_NAMES = {"lat": "latitude", "lon": "longitude"}
_ERROR = "mean position error, km"
_INTERVALS = ", with 95% intervals where there are enough storms"
_MOST_POINTS = 4000


def error_by_lead(assessment: Assessment, focus: Panel) -> Iterator[Drawing]:
    scores = assessment.scores[assessment.scores["lead"].isin(assessment.leads)]
    ranked = scores[(scores["lead"] == focus.lead) & (scores["n"] > 0)].sort_values("tpe_km", kind="stable")
    figure = style.new_figure(max(3.8, 1.2 + 0.17 * len(ranked)))
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    # Any wider a shift would look like a difference between the models.
    width = 0.03 * np.ptp(assessment.leads)
    for model, rows in scores.groupby("model", sort=False):
        if model not in assessment.featured:
            left.plot(
                rows["lead"], rows["tpe_km"], color=style.FAINT, linewidth=0.7, label=" others", zorder=1
            )
    for model, look, shift in _series(assessment):
        rows = scores[scores["model"] == model]
        left.errorbar(rows["lead"] + width * shift, rows["tpe_km"], _bars(rows), elinewidth=0.8, **look)
    left.set(xlabel="lead, h", ylabel=_ERROR, xticks=assessment.leads, ylim=(0, None))
    left.grid(axis="y")

    looks = {model: look for model, look, _ in _series(assessment)}
    for place, model in enumerate(ranked["model"]):
        look = looks.get(model, {"color": "#555555", "marker": "."}) | {"label": None}
        row = ranked.iloc[[place]]
        right.errorbar(row["tpe_km"], [place], xerr=_bars(row), **look)
    right.set_yticks(range(len(ranked)), map(assessment.label, ranked["model"]))
    right.set(xlabel=f"error at {focus.lead} h, km", ylim=(len(ranked) - 0.5, -0.5))
    right.grid(axis="x")
    style.add_legend(figure, [left])
    caption = f"Mean position error on the common sample of each lead{_INTERVALS}."
    if ranked["tpe_low_km"].count() > 1:
        caption += (
            " Errors rise and fall together, so two models whose intervals overlap may still differ: the paired "
            "tests are in differences.csv."
        )
    yield Drawing("error-by-lead", caption, figure)


def error_by_season(assessment: Assessment, focus: Panel) -> Iterator[Drawing]:
    table = assessment.breakdowns
    table = table[(table["by"] == "season") & (table["lead"] == focus.lead)]
    table = table.assign(season=table["group"].astype(int))
    seasons = range(table["season"].min(), table["season"].max() + 1)
    figure = style.new_figure(3.4)
    axes = figure.add_subplot()
    for model, look, shift in _series(assessment):
        rows = table[table["model"] == model].set_index("season").reindex(seasons)
        bars = _bars(rows) if len(seasons) <= 25 else None
        axes.errorbar(
            np.add(seasons, min(0.05 * len(seasons), 0.4) * shift),
            rows["tpe_km"],
            bars,
            elinewidth=0.6,
            **look,
        )
    top = 1.5 * table.loc[table["model"].isin(assessment.featured), "tpe_km"].max()
    axes.set(xlabel="season", ylabel=_ERROR, xlim=(seasons[0] - 0.6, seasons[-1] + 0.6))
    axes.set_ylim(0, min(axes.get_ylim()[1], top) or 1)
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    axes.grid(axis="y")
    style.add_legend(figure, [axes])
    bars_told = _INTERVALS if len(seasons) <= 25 else ""
    yield Drawing(
        "error-by-season", f"Mean position error at {focus.lead} h in each season{bars_told}.", figure
    )


def error_by_group(assessment: Assessment, focus: Panel) -> Iterator[Drawing]:
    table = assessment.breakdowns
    ways = ("turn", "intensity", "region")
    table = pd.concat(table[(table["by"] == by) & (table["lead"] == focus.lead)] for by in ways)
    groups = table.drop_duplicates("group")
    places = np.arange(len(groups)) + 0.6 * pd.factorize(groups["by"])[0]
    figure = style.new_figure(1.3 + 0.3 * len(groups))
    axes = figure.add_subplot()
    for model, look, shift in _series(assessment):
        rows = table[table["model"] == model]
        look["linestyle"] = ""
        axes.errorbar(rows["tpe_km"], places + 0.8 * shift, xerr=_bars(rows), elinewidth=0.6, **look)
    for place in places:
        axes.axhspan(place - 0.44, place + 0.44, color="#F2F2F2", linewidth=0, zorder=0)
    axes.set_yticks(places, [f"{group} ({n})" for group, n in zip(groups["group"], groups["n"], strict=True)])
    top = 1.4 * table.loc[table["model"].isin(assessment.featured), "tpe_km"].max()
    axes.set(xlabel=f"mean position error at {focus.lead} h, km", ylim=(places[-1] + 0.6, -0.6))
    axes.set_xlim(0, min(axes.get_xlim()[1], top) or 1)
    axes.grid(axis="x")
    style.add_legend(figure, [axes])
    caption = f"Error by sharp turns, intensity and region{_INTERVALS}. Brackets give the number of samples."
    yield Drawing("error-by-group", caption, figure)


def forecast_against_observed(assessment: Assessment, focus: Panel) -> Iterator[Drawing]:
    stride = -(-len(focus) // _MOST_POINTS)
    scores = assessment.scores[assessment.scores["lead"] == focus.lead].set_index("model")
    figure = style.new_figure(4.5)
    panels = figure.subplots(1, 2)
    for axes, (axis, (forecast, observed)) in zip(panels, coordinates(focus).items(), strict=True):
        for model in assessment.principals:
            look = style.line_style(assessment.featured.index(model)) | {
                "linestyle": "",
                "markeredgewidth": 0,
            }
            r2, rmse = (scores[f"{axis}_{score}"][model] for score in ("r2", "rmse"))
            fit = f"RMSE {rmse:.2f}°" if pd.isna(r2) else f"R² {r2:.3f}, RMSE {rmse:.2f}°"
            points = observed[::stride, 0], forecast[::stride, focus.models.index(model)]
            label = f" {assessment.label(model)}: {fit}"
            axes.plot(*points, **look, markersize=3, alpha=0.5, label=label, rasterized=True)
        low, high = min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1])
        axes.plot([low, high], [low, high], color="black", linewidth=0.6)
        name = AXIS_NAMES[axis]
        axes.set(xlabel=f"observed {name}", ylabel=f"forecast {name}", xlim=(low, high), ylim=(low, high))
        for each in (axes.xaxis, axes.yaxis):
            label_degrees(each, axis)
        axes.legend(loc="upper left", markerscale=2, handletextpad=0, borderaxespad=0)
    thinned = f" One sample in {stride} is drawn." * (stride > 1)
    yield Drawing(
        "forecast-against-observed", f"Forecast against observed at {focus.lead} h.{thinned}", figure
    )


def mse_parts(assessment: Assessment, focus: Panel) -> Iterator[Drawing]:
    scores = assessment.scores
    scores = scores[(scores["lead"] == focus.lead) & (scores["n"] > 0)].sort_values("tpe_km", kind="stable")
    figure = style.new_figure(1.4 + 0.2 * len(scores))
    panels: list[Axes] = figure.subplots(1, 2, sharex=True)
    for axes, (axis, name) in zip(panels, AXIS_NAMES.items(), strict=True):
        left = np.zeros(len(scores))
        for part, colour in zip(
            MSE_PARTS, (style.COLOURS[1], style.COLOURS[4], style.COLOURS[0]), strict=True
        ):
            axes.barh(
                range(len(scores)),
                scores[f"{axis}_{part}"],
                left=left,
                color=colour,
                label=part.replace("2", "²"),
            )
            left = left + scores[f"{axis}_{part}"].to_numpy()
        axes.set(
            xlabel=f"MSE of {name} at {focus.lead} h, degrees²", ylim=(len(scores) - 0.4, -0.6), yticks=[]
        )
        axes.grid(axis="x")
    panels[0].set_xlim(left=0)
    panels[0].set_yticks(range(len(scores)), map(assessment.label, scores["model"]))
    style.add_legend(figure, panels)
    caption = (
        "The mean squared error in three parts: a constant offset (bias²), a different spread of values "
        "(distribution), and the right values at the wrong times (sequence)."
    )
    yield Drawing("mse-split", caption, figure)


def _series(assessment: Assessment) -> Iterator[tuple[str, dict[str, Any], float]]:
    """Each featured model, its look, and a shift within half a unit that keeps its bars clear of the others'."""
    for index, model in enumerate(models := assessment.featured):
        look = style.line_style(index) | {"label": f" {assessment.label(model)}"}
        yield model, look, (index - (len(models) - 1) / 2) / max(len(models), 4)


def _bars(rows: pd.DataFrame) -> np.ndarray:
    return np.array([rows["tpe_km"] - rows["tpe_low_km"], rows["tpe_high_km"] - rows["tpe_km"]])
