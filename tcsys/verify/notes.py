"""What a reader of the scores must be told about the sample, the winds and the models' bases."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

import pandas as pd

from tcsys.verify.inputs import VerificationInput
from tcsys.verify.rules import ComparisonRules

_MAX_LISTED_STORMS = 5


def method_notes(inputs: VerificationInput, rules: ComparisonRules, scores: pd.DataFrame) -> list[str]:
    forecasts = inputs.forecasts_in("test")
    fixes = inputs.tracks[inputs.tracks["storm"].isin(forecasts["storm"].unique())]
    notes = [_stage_note(fixes)] if inputs.tropical else []
    notes.append(_wind_note(forecasts, fixes, scores))
    return [*filter(None, notes), *_crossed_basis_notes(scores, rules)]


def describe_leads(leads: Iterable[int], among: Iterable[int]) -> str:
    """Such as "12, 48-120 h". A range stands for three or more leads that follow one another in `among`."""
    wanted = set(leads)
    parts = []
    for is_wanted, neighbours in groupby(sorted(set(among)), wanted.__contains__):
        if is_wanted:
            run = list(neighbours)
            parts += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else list(map(str, run))
    return ", ".join(parts) + " h"


def _stage_note(fixes: pd.DataFrame) -> str:
    note = "Only forecasts whose storm is tropical or subtropical at both the start and the valid time are scored."
    without_stage = fixes.loc[fixes["stage"].isna(), "storm"]
    if without_stage.empty:
        return note
    storms = without_stage.unique()
    listed = ", ".join(storms[:_MAX_LISTED_STORMS]) + (", ..." if len(storms) > _MAX_LISTED_STORMS else "")
    return (
        f"{note} The best tracks give no stage for {len(without_stage)} of their {len(fixes)} fixes ({listed}), "
        "so forecasts from or for those times are left out. A report counts them as no_stage in dropped.csv."
    )


def _wind_note(forecasts: pd.DataFrame, fixes: pd.DataFrame, scores: pd.DataFrame) -> str:
    if "wind_minutes" not in forecasts or "wind_minutes" not in fixes:
        return ""
    has_wind_score = forecasts["model"].isin(scores.loc[scores["n_wind"] > 0, "model"].unique())
    forecast_periods = set(forecasts.loc[has_wind_score, "wind_minutes"].dropna().unique())
    observed_periods = set(fixes["wind_minutes"].dropna().unique())
    converted = [period for period in forecast_periods if observed_periods - {period}]
    if not converted:
        return ""
    return (
        f"Forecast winds over {_list_periods(converted)} were converted to each best-track fix's period, "
        f"{_list_periods(observed_periods)}, by WMO's ratios for the open sea."
    )


def _list_periods(minutes: Iterable[float]) -> str:
    return " or ".join(f"{period:g}" for period in sorted(minutes)) + " min"


def _crossed_basis_notes(scores: pd.DataFrame, rules: ComparisonRules) -> list[str]:
    """A sentence for each reference whose basis differs from that of a model with a skill against it."""
    models_by_reference: dict[str, list[str]] = defaultdict(list)
    for kind, references in rules.references.items():
        for model in scores.loc[scores[f"n_skill_{kind}"] > 0, "model"].unique():
            if not rules.same_basis(model, references[model]):
                models_by_reference[references[model]].append(model)
    return [
        f"Skill against {reference} is not a fair contest for {', '.join(dict.fromkeys(models))}: the basis differs, "
        "so one side may have known more than the other. Such models are not ranked against each other."
        for reference, models in models_by_reference.items()
    ]
