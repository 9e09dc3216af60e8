"""A sweep's history."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.ticker import FixedLocator, MaxNLocator

from tcsys.verify.assessment import Assessment
from tcsys.verify.report import style
from tcsys.verify.report.style import Drawing

_ERROR = "validation_km_per_day"


def sweep_history(assessment: Assessment) -> Iterator[Drawing]:
    trials = assessment.subject.trials
    if trials is None or not trials[_ERROR].notna().any():
        return
    models = list(trials["model"].unique())
    trials = trials.reset_index(drop=True)
    trials = trials.assign(fold=_folds(trials), error=trials[_ERROR].astype(float)).sort_values("started")
    runs = [trials["model"], trials["fold"]]
    excess = 100 * (trials["error"] / trials["error"].groupby(runs).transform("min") - 1)
    trials = trials.assign(
        order=excess.groupby(runs).cumcount() + 1,
        excess=excess,
        best=excess.fillna(np.inf).groupby(runs).cummin(),
    )
    figure = style.new_figure(3.4 + 0.05 * len(models))
    axes = figure.add_subplot()
    for index, model in enumerate(models):
        own, look = trials[trials["model"] == model], style.line_style(index)
        best = own["best"].replace(np.inf, np.nan).groupby(own["order"]).mean()
        axes.plot(own["order"], own["excess"], look["marker"], color=look["color"], alpha=0.45, mew=0)
        axes.plot(best, **look, drawstyle="steps-post", markevery=[-1], label=f" {assessment.label(model)}")
    axes.set_yscale("symlog", linthresh=1)
    axes.set(xlabel="trial, in order of start", ylabel="validation error over the best trial's, %")
    axes.set_ylim(-0.08, max(1, 1.3 * excess.max()))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_locator(FixedLocator([0, 0.5, 1, 2, 5, 10, 20, 50, 100, 1000]))
    axes.grid(axis="y")
    style.add_legend(figure, [axes])
    folds = ", averaged over the folds" * (trials["fold"].nunique() > 1)
    failed = f" {count} failed trials are not drawn." if (count := trials["error"].isna().sum()) else ""
    yield Drawing(
        "sweep-history", f"Each mark is a trial, and each line the best so far{folds}.{failed}", figure
    )


def _folds(trials: pd.DataFrame) -> "pd.Series[int]":
    return trials["fold"].astype("Int64").fillna(-1).astype(int)
