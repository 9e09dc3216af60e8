"""The chart of a sweep's history."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.ticker import FixedLocator, MaxNLocator

from tcsys.verify.report import style
from tcsys.verify.report.presentation import Presentation
from tcsys.verify.report.style import Drawing

_PERCENT_TICKS = [0, 0.5, 1, 2, 5, 10, 20, 50, 100, 1000]
_NO_FOLD = -1


def sweep_history(shown: Presentation) -> Iterator[Drawing]:
    """Each trial's validation error and the best so far, in per cent above the sweep's best."""
    trials = shown.result.inputs.trials
    if trials is None or trials["validation_km_per_day"].isna().all():
        return
    models = list(trials["model"].unique())
    history = _history(trials)
    figure = style.new_figure(3.4 + 0.05 * len(models))
    axes = figure.add_subplot()
    for index, model in enumerate(models):
        rows = history[history["model"] == model]
        line = style.line_style(index)
        best_so_far = rows["best_so_far_pct"].groupby(rows["order"]).mean()
        label = style.legend_label(shown.label(model))
        axes.plot(rows["order"], rows["excess_pct"], line["marker"], color=line["color"], alpha=0.45, mew=0)
        axes.plot(best_so_far, **line, drawstyle="steps-post", markevery=[-1], label=label)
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
