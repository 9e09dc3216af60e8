"""The charts of the sweeps: their history, and their trials' learning curves."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, MaxNLocator

from tcsys.verify.report import style
from tcsys.verify.report.presentation import Presentation
from tcsys.verify.report.style import Drawing

_PERCENT_TICKS = [0, 0.5, 1, 2, 5, 10, 20, 50, 100, 1000]
_NO_FOLD = -1
_MAX_CURVE_COLUMNS = 4
_TITLE_LETTERS = 20
# A panel of curves ends at this many times its best error, so that a poor trial does not flatten the rest.
_MAX_CURVE_FACTOR = 1.5


def sweep_history(shown: Presentation) -> Iterator[Drawing]:
    """Each trial's validation error and the best so far, in per cent above the sweep's best."""
    trials = shown.result.inputs.trials
    if trials is None or trials["validation_km_per_day"].isna().all():
        return
    models = list(trials["model"].unique())
    history = _history(trials)
    figure = style.new_figure(3.1)
    axes = figure.add_subplot()
    for model in models:
        rows = history[history["model"] == model]
        line = shown.line_style(model)
        best_so_far = rows["best_so_far_pct"].groupby(rows["order"]).mean()
        axes.plot(
            rows["order"], rows["excess_pct"], line.get("marker", "."), color=line["color"], alpha=0.45, mew=0
        )
        axes.plot(best_so_far, **line, drawstyle="steps-post", markevery=[-1])
    axes.set_yscale("symlog", linthresh=1)
    axes.set(xlabel="trial, in order of start", ylabel="validation error over the best trial's, %")
    axes.set_ylim(-0.08, max(1, 1.3 * history["excess_pct"].max()))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_locator(FixedLocator(_PERCENT_TICKS))
    axes.grid(axis="y")
    style.add_legend(figure, [axes])

    caption = "Each mark is a trial, and each line the best so far"
    caption += ", averaged over the folds." if history["fold"].nunique() > 1 else "."
    if failed := history["error"].isna().sum():
        caption += f" {failed} failed trials are not drawn."
    yield Drawing(name="sweep-history", caption=caption, figure=figure)


def learning_curves(shown: Presentation) -> Iterator[Drawing]:
    """A panel for each model that trains in epochs, with a line for each trial of its first fold."""
    trials = shown.result.inputs.trials
    if trials is None or "curve" not in trials:
        return
    fold = trials["fold"].astype("Int64").fillna(_NO_FOLD)
    trials = trials.assign(
        errors=trials["curve"].fillna("").map(lambda curve: np.array(curve.split(), float))
    )
    trials = trials[
        (fold == fold.groupby(trials["model"]).transform("min")) & (trials["errors"].map(len) > 0)
    ]
    models = trials.loc[trials["errors"].map(len) > 1, "model"].unique()
    if not len(models):
        return
    columns = min(len(models), _MAX_CURVE_COLUMNS)
    rows = math.ceil(len(models) / columns)
    figure = style.new_figure(1 + 1.25 * rows)
    for position, model in enumerate(models, 1):
        axes = figure.add_subplot(rows, columns, position)
        _plot_curves(axes, trials[trials["model"] == model], shown.line_style(model))
        axes.set_title(textwrap.fill(shown.labels.name(model), _TITLE_LETTERS))
        if position > len(models) - columns:
            axes.set_xlabel("epoch")
    figure.supylabel("validation, km a day", fontsize="medium")
    caption = (
        "Each trial's least validation error so far, after each epoch. The thick line is the chosen trial."
    )
    if fold.nunique() > 1:
        caption += " Only each model's first fold is drawn."
    yield Drawing(name="learning-curves", caption=caption, figure=figure)


def _plot_curves(axes: Axes, trials: pd.DataFrame, line: dict[str, Any]) -> None:
    colour = style.DARK_GREY if line["color"] == style.FAINT_GREY else line["color"]
    for errors, chosen in zip(trials["errors"], trials["chosen"], strict=True):
        emphasis: dict[str, Any] = (
            {"linewidth": 2, "zorder": 3} if chosen else {"linewidth": 0.7, "alpha": 0.45}
        )
        axes.plot(np.arange(1, len(errors) + 1), errors, color=colour, marker=".", markevery=[-1], **emphasis)
    least = min(errors.min() for errors in trials["errors"])
    top = min(axes.get_ylim()[1], _MAX_CURVE_FACTOR * least)
    axes.set_ylim(least - 0.05 * (top - least), top)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.grid(axis="y")


def _history(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials in order of start, with their `order`, `excess_pct` and `best_so_far_pct` within each sweep."""
    trials = trials.reset_index(drop=True)
    trials["fold"] = trials["fold"].astype("Int64").fillna(_NO_FOLD).astype(int)
    trials["error"] = trials["validation_km_per_day"].astype(float)
    trials = trials.sort_values("started")
    sweep = [trials["model"], trials["fold"]]
    least_error = trials["error"].groupby(sweep).transform("min")
    excess_pct = 100 * (trials["error"] / least_error - 1)
    # A failed trial counts as infinitely bad, so that the best so far carries on past it.
    best_so_far_pct = excess_pct.fillna(np.inf).groupby(sweep).cummin()
    return trials.assign(
        order=excess_pct.groupby(sweep).cumcount() + 1,
        excess_pct=excess_pct,
        best_so_far_pct=best_so_far_pct.replace(np.inf, np.nan),
    )
