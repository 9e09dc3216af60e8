"""The score table: its columns, its rows for one comparison, and the warnings that go with it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from tcsys.verify.common_sample import Comparison
from tcsys.verify.ensembles import ensemble_scores
from tcsys.verify.inputs import SPLIT_COLUMNS
from tcsys.verify.metrics import METRICS, MSE_PARTS, ScoreColumns, nan_mean
from tcsys.verify.notes import describe_leads
from tcsys.verify.rules import ComparisonRules
from tcsys.verify.significance import rank_models, skill

# One row's values by column name. A score that does not apply to the model is left out.
ScoreRow = dict[str, Any]
_COORDINATE_SCORES = ("bias", "mae", "rmse", "mape", "r2", "mse", *MSE_PARTS)
_FIRST_COLUMNS = ["model", "lead", "n", "tpe_km"]
_LATER_COLUMNS = [
    *("storms", "tpe_low_km", "tpe_high_km", "rank", "basis"),
    *("n_own", "tpe_own_km", "tpe_median_km", "tpe_p90_km", "tpe_rmse_km"),
    *("skill_cliper_pct", "skill_cliper_low_pct", "skill_cliper_high_pct"),
    *("skill_guidance_pct", "skill_guidance_low_pct", "skill_guidance_high_pct"),
    *("along_bias_km", "along_mae_km", "cross_bias_km", "cross_mae_km"),
    *(f"{coordinate}_{score}" for coordinate, score in product(("lat", "lon"), _COORDINATE_SCORES)),
    *("cover67_pct", "cover90_pct", "radius67_km", "radius90_km", "spread_km", "crps_km"),
    *("n_wind", "wind_bias_kt", "wind_mae_kt", "wind_rmse_kt"),
    *("n_pressure", "pressure_bias_hpa", "pressure_mae_hpa", "pressure_rmse_hpa"),
    *("n_skill_cliper", "n_skill_guidance", "n_ensemble", "ensemble_rmse_km", "stated_spread_km"),
    *("n_radius67", "n_radius90"),
]
SCORE_COLUMNS = _FIRST_COLUMNS + _LATER_COLUMNS
_COUNT_COLUMNS = ["n", "storms", *(name for name in SCORE_COLUMNS if name.startswith("n_"))]
_TEXT_COLUMNS = ["model", "rank", "basis", "split"]


def score_rows(comparison: Comparison, rules: ComparisonRules) -> list[ScoreRow]:
    """A row for each scored model. They are dictionaries, since a data frame for every fold and seed is slow."""
    errors = comparison.errors
    sample = comparison.common_sample
    rows: dict[str, ScoreRow] = {model: {"model": model, "lead": errors.lead} for model in comparison.scored}

    def add_scores(models: Sequence[str], columns: ScoreColumns) -> None:
        for name, values in columns.items():
            for model, value in zip(models, values, strict=True):
                if model in rows:
                    rows[model][name] = value

    add_scores(errors.models, {"n_own": errors.verified.sum(axis=0), "tpe_own_km": nan_mean(errors.km)})
    for kind, references in rules.references.items():
        if references:
            add_scores(comparison.scored, skill(errors, comparison.scored, references, kind))
    if len(sample):
        for metric in METRICS:
            add_scores(sample.models, metric(sample))
        for model, rank in rank_models(sample, rules).items():
            rows[model]["rank"] = rank
        for mean in set(rules.ensembles) & set(sample.models):
            members = errors.of_models(rules.ensembles[mean]).of_starts(comparison.in_common_sample)
            rows[mean] |= ensemble_scores(sample.of_models([mean]), members)
    # A model that is scored in the whole split may have no start in one fold.
    return [row for row in rows.values() if row["n_own"] > 0]


def score_table(rows: Iterable[ScoreRow], rules: ComparisonRules) -> pd.DataFrame:
    """The rows, which have the SPLIT_COLUMNS too, in order of model and lead."""
    model_order = {model: position for position, model in enumerate(rules.models)}
    ordered = sorted(rows, key=lambda row: (model_order[row["model"]], row["lead"]))
    table = pd.DataFrame(ordered, columns=[*_FIRST_COLUMNS, *SPLIT_COLUMNS, *_LATER_COLUMNS])
    table["basis"] = [rules.basis.get(model, "") for model in table["model"]]
    types = {name: "float" for name in SCORE_COLUMNS if name != "lead"}
    types |= dict.fromkeys(_TEXT_COLUMNS, "str")
    types |= {"fold": "Int64", "seed": "Int64"}
    table = table.astype(types).fillna(dict.fromkeys(_COUNT_COLUMNS, 0) | {"rank": ""})
    return table.astype(dict.fromkeys(_COUNT_COLUMNS, int))


def sample_warnings(scores: pd.DataFrame, rules: ComparisonRules) -> list[str]:
    """Sentences on the models that are not compared, and on a common sample that is small or empty."""
    warnings = []
    scored = set(scores["model"])
    if unscored := [model for model in rules.models if model not in scored]:
        warnings.append(f"No forecast of {', '.join(unscored)} can be verified at these leads.")

    by_lead = scores.groupby("lead")
    common_size = by_lead["n"].transform("max")
    median_size = by_lead["n_own"].transform("median")

    def sparsest_model(rows: pd.DataFrame) -> str:
        return str(rows["model"].iloc[int(np.argmin(rows["n_own"] / median_size[rows.index]))])

    def list_leads(rows: pd.DataFrame) -> str:
        return describe_leads(rows["lead"], scores["lead"])

    set_aside = scores[(scores["n"] == 0) & (common_size > 0)]
    if len(set_aside):
        models_by_leads = defaultdict(list)
        for model, rows in set_aside.groupby("model", sort=False):
            models_by_leads[list_leads(rows)].append(str(model))
        listed = "; ".join(f"{', '.join(models)} at {leads}" for leads, models in models_by_leads.items())
        warnings.append(
            f"Set aside, for too few storms in common with the rest: {listed}. "
            "The column tpe_own_km gives each one's error on all of its starts. "
            "Models named with the --model option of tcsys verify are never set aside."
        )
    no_sample = scores[common_size == 0]
    if len(no_sample):
        warnings.append(
            f"At {list_leads(no_sample)} the models cannot be compared, since no start has a forecast from "
            f"them all. {sparsest_model(no_sample)} has the fewest starts."
        )
    small_sample = scores[(scores["n"] >= 1) & (scores["n"] < median_size / 2)]
    if len(small_sample):
        warnings.append(
            f"At {list_leads(small_sample)} the models are compared on fewer than half of the starts that a "
            "typical one has, since only starts with a forecast from them all count. "
            f"{sparsest_model(small_sample)} has the fewest starts."
        )
    return warnings
