"""Charts of the scores: by lead, season and group, forecast against observed, and the MSE's parts.

Each public function takes the common sample at the headline lead, and yields its figure.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tcsys.core.sphere import Floats
from tcsys.verify.lead_errors import LeadErrors
from tcsys.verify.metrics import MSE_PARTS, coordinates
from tcsys.verify.report import style
from tcsys.verify.report.maps import label_degrees
from tcsys.verify.report.presentation import COORDINATE_NAMES, SCORE_NAMES, Presentation
from tcsys.verify.report.style import Drawing

_ERROR_LABEL = "mean position error, km"
_WITH_INTERVALS = ", with 95% intervals where there are enough storms"
_MAX_LEAD_WITH_ALL_TICKS = 72
_MAX_SCATTER_POINTS = 4000
_MAX_SEASONS_WITH_INTERVALS = 25
_UNCOLOURED_POINT = {"color": style.DARK_GREY, "marker": ".", "linewidth": 0.7}
# Greys, since each colour stands for a model.
_MSE_PART_COLOURS = ("#000000", "#7A7A7A", "#C8C8C8")
_LEADING = "the leading ones and their references"


class _ModelLine(NamedTuple):
    """`style` is the `plot` arguments. `shift`, between -0.5 and 0.5, keeps error bars clear of other models'."""

    model: str
    style: dict[str, Any]
    shift: float


def error_by_lead(shown: Presentation, _sample: LeadErrors) -> Iterator[Drawing]:
    """The mean error, and beside it the skill, which parts the curves that lie on each other."""
    kind = next(iter(shown.skill_kinds), None)
    figure = style.new_figure(3.1)
    panels = figure.subplots(1, 2 if kind else 1, squeeze=False)[0]
    _plot_against_lead(panels[0], shown, "tpe", "km")
    panels[0].set(ylabel=_ERROR_LABEL, ylim=(0, None))
    caption = f"Mean position error on the common sample of each lead{_WITH_INTERVALS}."
    if kind:
        caption += " " + _plot_skill(panels[1], shown, kind)
    style.add_legend(figure, panels)
    yield Drawing(name="error-by-lead", caption=caption, figure=figure)


def _plot_skill(axes: Axes, shown: Presentation, kind: str) -> str:
    """Plot each model's skill of one kind, and return the sentences for the caption."""
    _plot_against_lead(axes, shown, f"skill_{kind}", "pct")
    axes.axhline(0, color="black", linewidth=0.8, zorder=1)
    scores = shown.result.scores
    models = scores.loc[scores[f"skill_{kind}_pct"].notna(), "model"].unique()
    references = shown.rules.references[kind]
    names = {shown.labels.name(references[model]) for model in models}
    reference = names.pop() if len(names) == 1 else "its guidance"
    axes.set_ylabel(f"skill against {reference}, %")
    caption = f"Beside it is each model's skill against {reference}, on all the samples that those two have."
    # One poor model, such as persistence, would flatten the differences between the rest.
    least_skills = scores[scores["lead"].isin(shown.leads)].groupby("model")[f"skill_{kind}_pct"].min()
    typical_bottom = min(0, least_skills.median())
    bottom, top = axes.get_ylim()
    cut = typical_bottom - (top - typical_bottom)
    if bottom < cut and least_skills.count() > 2:
        axes.set_ylim(bottom=cut)
        caption += " What lies far below the rest is cut off."
    if not all(shown.rules.same_basis(model, references[model]) for model in models):
        axes.set_title("not a fair contest where bases differ")
    return caption


def _plot_against_lead(axes: Axes, shown: Presentation, score: str, unit: str) -> None:
    scores = shown.result.scores
    scores = scores[scores["lead"].isin(shown.leads)]
    column = f"{score}_{unit}"
    for model, rows in scores.groupby("model", sort=False):
        if model not in shown.coloured_models and rows[column].notna().any():
            axes.plot(rows["lead"], rows[column], **shown.line_style(str(model)))
    # Any wider a shift would look like a difference between the models.
    shift_hours = 0.04 * np.ptp(shown.leads)
    for line in _model_lines(shown):
        rows = scores[scores["model"] == line.model]
        leads = rows["lead"] + shift_hours * line.shift
        axes.errorbar(leads, rows[column], _error_bars(rows, score, unit), elinewidth=0.6, **line.style)
    # The labels of the shortest leads would run together.
    ticks = [lead for lead in shown.leads if lead % 12 == 0 or max(shown.leads) <= _MAX_LEAD_WITH_ALL_TICKS]
    axes.set(xlabel="lead, h", xticks=ticks or shown.leads)
    axes.grid(axis="y")


def ranking(shown: Presentation, sample: LeadErrors) -> Iterator[Drawing]:
    """Each model's error and interval on a row, the least at the top."""
    ranked = _compared_at(shown, sample.lead)
    if len(ranked) < 2:
        return
    figure = style.new_figure(0.8 + 0.19 * len(ranked))
    axes = figure.add_subplot()
    for position, model in enumerate(ranked["model"]):
        point: dict[str, Any] = shown.line_style(model) if model in shown.style_numbers else _UNCOLOURED_POINT
        row = ranked.iloc[[position]]
        axes.errorbar(row["tpe_km"], [position], xerr=_error_bars(row), **point)
    axes.set_yticks(range(len(ranked)), map(shown.label, ranked["model"]))
    axes.set(xlabel=f"mean position error at {sample.lead} h, km", ylim=(len(ranked) - 0.5, -0.5))
    axes.grid(axis="x")
    caption = f"Mean position error on the common sample at {sample.lead} h{_WITH_INTERVALS}."
    if ranked["tpe_low_km"].count() > 1:
        caption += (
            " Errors are correlated, so two models whose intervals overlap may still differ in a paired test."
        )
    caption += shown.say_which_are_shown(sample.models, "those on the common sample")
    yield Drawing(name="ranking", caption=caption, figure=figure)


def error_by_season(shown: Presentation, sample: LeadErrors) -> Iterator[Drawing]:
    table = _breakdown(shown, "season", sample.lead)
    table = table.assign(season=table["group"].astype(int))
    seasons = range(table["season"].min(), table["season"].max() + 1)
    with_intervals = len(seasons) <= _MAX_SEASONS_WITH_INTERVALS
    shift_years = min(0.05 * len(seasons), 0.4)

    figure = style.new_figure(2.8)
    axes = figure.add_subplot()
    for line in _model_lines(shown):
        rows = table[table["model"] == line.model].set_index("season").reindex(seasons)
        bars = _error_bars(rows) if with_intervals else None
        axes.errorbar(
            np.add(seasons, shift_years * line.shift), rows["tpe_km"], bars, elinewidth=0.6, **line.style
        )
    axes.set(xlabel="season", ylabel=_ERROR_LABEL, xlim=(seasons[0] - 0.6, seasons[-1] + 0.6))
    # A very wide interval is cut off, so that it does not flatten the lines.
    top_km = min(axes.get_ylim()[1], 1.5 * _largest_error(shown, table))
    axes.set_ylim(0, top_km or 1)
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    axes.grid(axis="y")
    style.add_legend(figure, [axes])

    intervals = _WITH_INTERVALS if with_intervals else ""
    caption = f"Mean position error at {sample.lead} h in each season{intervals}."
    caption += shown.say_which_are_shown(shown.coloured_models, _LEADING)
    yield Drawing(name="error-by-season", caption=caption, figure=figure)


def error_by_group(shown: Presentation, sample: LeadErrors) -> Iterator[Drawing]:
    table = pd.concat(_breakdown(shown, by, sample.lead) for by in ("turn", "intensity", "region"))
    groups = table.drop_duplicates("group")
    gaps_between_breakdowns = 0.6 * pd.factorize(groups["by"])[0]
    positions = np.arange(len(groups)) + gaps_between_breakdowns

    figure = style.new_figure(0.9 + 0.3 * len(groups))
    axes = figure.add_subplot()
    for line in _model_lines(shown):
        rows = table[table["model"] == line.model]
        points: dict[str, Any] = line.style | {"linestyle": ""}
        axes.errorbar(
            rows["tpe_km"], positions + 0.8 * line.shift, xerr=_error_bars(rows), elinewidth=0.6, **points
        )
    for position in positions:
        axes.axhspan(position - 0.44, position + 0.44, color="#F2F2F2", linewidth=0, zorder=0)
    axes.set_yticks(
        positions, [f"{group} ({n})" for group, n in zip(groups["group"], groups["n"], strict=True)]
    )
    axes.set(xlabel=f"mean position error at {sample.lead} h, km", ylim=(positions[-1] + 0.6, -0.6))
    right_km = min(axes.get_xlim()[1], 1.4 * _largest_error(shown, table))
    axes.set_xlim(0, right_km or 1)
    axes.grid(axis="x")
    style.add_legend(figure, [axes])

    caption = (
        f"Error by sharp turns, intensity and region{_WITH_INTERVALS}. Brackets give the number of samples."
    )
    caption += shown.say_which_are_shown(shown.coloured_models, _LEADING)
    yield Drawing(name="error-by-group", caption=caption, figure=figure)


def forecast_against_observed(shown: Presentation, sample: LeadErrors) -> Iterator[Drawing]:
    stride = math.ceil(len(sample) / _MAX_SCATTER_POINTS)
    scores = _compared_at(shown, sample.lead).set_index("model")
    figure = style.new_figure(3.9)
    panels = figure.subplots(1, 2)
    for axes, (coordinate, degrees) in zip(panels, coordinates(sample).items(), strict=True):
        for model in shown.mapped_models:
            points = style.line_style(shown.style_numbers[model])
            points |= {"linestyle": "", "markeredgewidth": 0, "markersize": 3, "alpha": 0.5}
            fit = _describe_fit(scores[f"{coordinate}_r2"][model], scores[f"{coordinate}_rmse"][model])
            label = style.legend_label(f"{shown.labels.name(model)}: {fit}")
            observed = degrees.observed[::stride, 0]
            forecast = degrees.forecast[::stride, sample.models.index(model)]
            axes.plot(observed, forecast, **points, label=label, rasterized=True)
        _add_diagonal(axes)
        name = COORDINATE_NAMES[coordinate]
        axes.set(xlabel=f"observed {name}", ylabel=f"forecast {name}")
        label_degrees(axes.xaxis, coordinate)
        label_degrees(axes.yaxis, coordinate)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), markerscale=2, handlelength=1, borderaxespad=0)
    caption = f"Forecast against observed at {sample.lead} h."
    if stride > 1:
        caption += f" One sample in {stride} is drawn."
    caption += shown.say_which_are_shown(shown.mapped_models, _LEADING)
    yield Drawing(name="forecast-against-observed", caption=caption, figure=figure)


def _describe_fit(r2: float, rmse: float) -> str:
    return f"RMSE {rmse:.2f}°" if pd.isna(r2) else f"R² {r2:.3f}, RMSE {rmse:.2f}°"


def _add_diagonal(axes: Axes) -> None:
    """Give both axes the same range, and draw the line on which a perfect forecast lies."""
    limits = [*axes.get_xlim(), *axes.get_ylim()]
    ends = (min(limits), max(limits))
    axes.plot(ends, ends, color="black", linewidth=0.6)
    axes.set(xlim=ends, ylim=ends)


def mse_parts(shown: Presentation, sample: LeadErrors) -> Iterator[Drawing]:
    scores = _compared_at(shown, sample.lead)
    positions = range(len(scores))
    figure = style.new_figure(1.0 + 0.2 * len(scores))
    panels: list[Axes] = figure.subplots(1, 2, sharex=True)
    for axes, (coordinate, name) in zip(panels, COORDINATE_NAMES.items(), strict=True):
        bar_start = np.zeros(len(scores))
        for part, colour in zip(MSE_PARTS, _MSE_PART_COLOURS, strict=True):
            widths = scores[f"{coordinate}_{part}"].to_numpy()
            axes.barh(positions, widths, left=bar_start, color=colour, label=SCORE_NAMES[part])
            bar_start = bar_start + widths
        axes.set(
            xlabel=f"MSE of {name}\nat {sample.lead} h, degrees²", ylim=(len(scores) - 0.4, -0.6), yticks=[]
        )
        axes.grid(axis="x")
    panels[0].set_xlim(left=0)
    panels[0].set_yticks(positions, map(shown.label, scores["model"]))
    style.add_legend(figure, panels)
    caption = (
        "The mean squared error in three parts: a constant offset (bias²), a different spread of values "
        "(distribution), and the right values at the wrong times (sequence)."
    )
    yield Drawing(name="mse-split", caption=caption, figure=figure)


def _compared_at(shown: Presentation, lead: int) -> pd.DataFrame:
    """The scores of the models on the common sample at one lead, the least error first."""
    scores = shown.result.scores
    return scores[(scores["lead"] == lead) & (scores["n"] > 0)].sort_values("tpe_km", kind="stable")


def _breakdown(shown: Presentation, by: str, lead: int) -> pd.DataFrame:
    table = shown.result.breakdowns
    return table[(table["by"] == by) & (table["lead"] == lead)]


def _largest_error(shown: Presentation, table: pd.DataFrame) -> float:
    """The largest mean error in the table, of the models that are drawn."""
    return float(table.loc[table["model"].isin(shown.coloured_models), "tpe_km"].max())


def _model_lines(shown: Presentation) -> Iterator[_ModelLine]:
    models = shown.coloured_models
    middle = (len(models) - 1) / 2
    for index, model in enumerate(models):
        yield _ModelLine(
            model=model, style=shown.line_style(model), shift=(index - middle) / max(len(models), 4)
        )


def _error_bars(rows: pd.DataFrame, score: str = "tpe", unit: str = "km") -> Floats:
    """The distance from each value down and up to its interval's ends: (2, rows)."""
    value = rows[f"{score}_{unit}"]
    return np.array([(rows[f"{score}_{end}_{unit}"] - value).abs() for end in ("low", "high")])
