"""The score table: a row for each model and lead, on the samples that the models share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.verify.common_sample import Comparison, Rules
from tcsys.verify.ensembles import ensemble_scores
from tcsys.verify.inputs import Options, VerificationInput
from tcsys.verify.metrics import METRICS, MSE_PARTS, known_mean
from tcsys.verify.pairing import Pairing
from tcsys.verify.significance import ranks, skill
from tcsys.verify.truth import Truth

Row = dict[str, Any]
SCORE_COLUMNS = [
    *("model", "lead", "n", "tpe_km", "storms", "tpe_low_km", "tpe_high_km", "rank", "basis"),
    *("n_own", "tpe_own_km", "tpe_median_km", "tpe_p90_km", "tpe_rmse_km"),
    *(f"skill_{of}{end}_pct" for of in ("cliper", "guidance") for end in ("", "_low", "_high")),
    *(f"{way}_{score}_km" for way in ("along", "cross") for score in ("bias", "mae")),
    *(
        f"{axis}_{s}"
        for axis in ("lat", "lon")
        for s in ("bias", "mae", "rmse", "mape", "r2", "mse", *MSE_PARTS)
    ),
    *("cover67_pct", "cover90_pct", "radius67_km", "radius90_km", "spread_km", "crps_km"),
    *("n_wind", "wind_bias_kt", "wind_mae_kt", "wind_rmse_kt"),
    *("n_pressure", "pressure_bias_hpa", "pressure_mae_hpa", "pressure_rmse_hpa"),
    *("n_skill_cliper", "n_skill_guidance", "n_ensemble", "ensemble_rmse_km", "stated_spread_km"),
]
_COUNTS = ("n", "storms", *(name for name in SCORE_COLUMNS if name.startswith("n_")))
_TEXT = ("model", "rank", "basis")


def score(
    forecasts: pd.DataFrame,
    tracks: pd.DataFrame,
    seasons: str | None = None,
    models: Sequence[str] = (),
    **options: Unpack[Options],
) -> pd.DataFrame:
    """The score table. `tpe_km` is the mean error on the starts that the models at that lead have in common.

    A model so sparse that it would leave few of those is set aside, with a warning: its `n` is 0, and `n_own` and
    `tpe_own_km` give its error alone. `models` limits and orders the comparison, and none of them is set aside.
    The options are `leads`, `history`, `against` and `ensembles`, which `Options` describes.
    """
    subject = VerificationInput.of(forecasts, tracks, seasons, models, **options)
    rules = subject.rules
    comparisons = compare(subject, subject.forecasts, Truth(subject.tracks))
    table = score_table((row for each in comparisons for row in score_rows(each, rules)), rules)
    subject.refuse_unverified(table)
    for caution in cautions(table, rules):
        say(f"warning: {caution}")
    return table


def compare(
    subject: VerificationInput, forecasts: pd.DataFrame, truth: Truth, by_fold: bool = False
) -> Iterator[Comparison]:
    """The comparison at each lead that has something to verify. `forecasts` are one of the subject's two tables."""
    if forecasts.empty:
        return
    pairing = Pairing(forecasts, truth, subject.rules.needed, by_fold)
    for lead in sorted(subject.leads):
        comparison = Comparison.of(pairing.panel(lead), subject.rules)
        if comparison.scored:
            yield comparison


def score_rows(comparison: Comparison, rules: Rules) -> list[Row]:
    """A row for each scored model. Unlike a data frame, these cost nothing to make for every fold and seed."""
    panel, shared = comparison.panel, comparison.shared
    rows: dict[str, Row] = {model: {"model": model, "lead": panel.lead} for model in comparison.scored}

    def put(models: Sequence[str], columns: Mapping[str, Any]) -> None:
        for name, values in columns.items():
            for model, value in zip(models, values, strict=True):
                if model in rows:
                    rows[model][name] = value

    put(panel.models, {"n_own": panel.verified.sum(axis=0), "tpe_own_km": known_mean(panel.error)})
    clipers = dict.fromkeys(rules.models, rules.cliper) if rules.cliper else {}
    for name, references in (("cliper", clipers), ("guidance", rules.guidance)):
        if references:
            put(comparison.scored, skill(panel, comparison.scored, references, name))
    if len(shared):
        for metric in METRICS:
            put(shared.models, metric(shared))
        for model, rank in ranks(shared, rules).items():
            rows[model]["rank"] = rank
        for mean in set(rules.ensembles) & set(shared.models):
            members = panel.of(rules.ensembles[mean]).where(comparison.common)
            rows[mean] |= ensemble_scores(shared.of([mean]), members)
    return [row for row in rows.values() if row["n_own"]]


def score_table(rows: Iterable[Row], rules: Rules, more: Sequence[str] = ()) -> pd.DataFrame:
    """In order of model and lead. `more` names columns that the rows have besides, which follow the first four."""
    place = {model: index for index, model in enumerate(rules.models)}
    ordered = sorted(rows, key=lambda row: (place[row["model"]], row["lead"]))
    table = pd.DataFrame(ordered, columns=[*SCORE_COLUMNS[:4], *more, *SCORE_COLUMNS[4:]])
    table["basis"] = [rules.basis.get(model, "") for model in table["model"]]
    kinds = dict.fromkeys(SCORE_COLUMNS[2:], "float") | dict.fromkeys(_TEXT, "str")
    table = table.astype(kinds).fillna(dict.fromkeys(_COUNTS, 0) | {"rank": ""})
    return table.astype(dict.fromkeys(_COUNTS, int))


def cautions(scores: pd.DataFrame, rules: Rules) -> list[str]:
    """What a reader must know about the common sample."""
    lines = []
    if unscored := [model for model in rules.models if model not in set(scores["model"])]:
        lines.append(f"Nothing of {', '.join(unscored)} can be verified.")
    leads = scores.groupby("lead")
    common, usual = leads["n"].transform("max"), leads["n_own"].transform("median")
    if len(aside := scores[(scores["n"] == 0) & (common > 0)]):
        lines.append(
            f"Set aside at {_leads(aside)}, for too few storms in common with the rest: "
            f"{', '.join(aside['model'].unique())}. Their errors alone are in tpe_own_km. "
            "Models named with the --model option of tcsys verify are never set aside."
        )
    for rows, fault in (
        (scores[common == 0], "the models share no sample"),
        (
            scores[scores["n"].between(1, usual / 2, "left")],
            "the common sample is under half of a usual model's",
        ),
    ):
        if len(rows):
            sparsest = rows["model"].iloc[int(np.argmin(rows["n_own"] / usual[rows.index]))]
            lines.append(f"At {_leads(rows)} {fault}, and {sparsest} has the fewest.")
    return lines


def _leads(rows: pd.DataFrame) -> str:
    leads = sorted(rows["lead"].unique())
    return f"{', '.join(map(str, leads))} h" if len(leads) <= 6 else f"{len(leads)} leads"
