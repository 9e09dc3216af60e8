"""Permutation importance: how much a model's error on held-out storms grows when a group of its inputs is shuffled."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tcsys.core.sphere import Floats
from tcsys.samples.samples import Labelled, Samples
from tcsys.samples.shuffling import from_offsets, groups_of, shuffled, to_offsets
from tcsys.study.learning import StudyModel
from tcsys.tracks.ensemble import mean_position
from tcsys.verify.bootstrap import storm_ratio

# A model makes about this many forecasts for each group. Of more starts it takes a random choice, and fewer it
# shuffles several times.
_FORECASTS_PER_GROUP = 500
_MAX_SHUFFLES = 5
_SEED = 0
_UNSHUFFLED = ""


class HeldOut(NamedTuple):
    """Samples, and the function that forecasts samples, (n, leads, quantities), by a model not fitted to these."""

    data: Labelled
    forecast: Callable[[Samples], Floats]


def held_out(study_model: StudyModel) -> list[HeldOut]:
    """The sets on which a finished model's importance is measured."""
    model = study_model.model
    assert model and study_model.training_set

    def forecast(samples: Samples) -> Floats:
        return model.with_guidance_fallback(samples, mean_position(model.by_seed(samples)))

    return [HeldOut(study_model.training_set.data.validation, forecast)]


def study_importance(study_models: Sequence[StudyModel]) -> pd.DataFrame | None:
    """The importance table of these finished models, each with all its folds together. None if there is no model."""
    sets_by_model: dict[str, list[HeldOut]] = {}
    for study_model in study_models:
        sets_by_model.setdefault(study_model.name, []).extend(held_out(study_model))
    tables = {name: permutation_importance(sets) for name, sets in sets_by_model.items()}
    return pd.concat(tables, names=["model"]).reset_index("model").reset_index(drop=True) if tables else None


def permutation_importance(sets: Sequence[HeldOut]) -> pd.DataFrame:
    """One model's rows of the importance table, which `VerificationInput` describes, without `model`."""
    random = np.random.default_rng(_SEED)
    share = _FORECASTS_PER_GROUP / sum(len(held.data.samples) for held in sets)
    errors = pd.concat([_shuffled_errors(held, share, random) for held in sets])
    by_storm = errors.groupby("storm")
    totals = by_storm.sum()
    counts = by_storm.count()[[_UNSHUFFLED]].to_numpy(float)
    increases = totals.drop(columns=_UNSHUFFLED).sub(totals[_UNSHUFFLED], axis="index")
    increase = storm_ratio(increases.to_numpy(), counts)
    error = errors[_UNSHUFFLED].mean()
    return pd.DataFrame(
        {
            "group": increases.columns,
            "increase_km_per_day": increase.value,
            "increase_low_km_per_day": increase.low,
            "increase_high_km_per_day": increase.high,
            "error_km_per_day": error,
            "starts": errors.index.nunique(),
            "storms": len(totals),
        }
    )


def _shuffled_errors(held: HeldOut, share: float, random: np.random.Generator) -> pd.DataFrame:
    """Errors in km a day, with a column for each group and one for none. Each start is used `share` times on average.

    A row is one lead of one shuffle of a start, and the index is its `storm` and `init`.
    """
    start_count = len(held.data.samples)
    row_count = math.ceil(min(share, _MAX_SHUFFLES) * start_count)
    rows = np.resize(random.permutation(start_count), row_count)
    groups = [_UNSHUFFLED, *groups_of(held.data.samples)]
    # All the groups are forecast at once, since a model is built afresh for each call.
    data = held.data.take(np.tile(rows, len(groups)))
    donor = np.tile(random.permutation(row_count), len(groups))
    samples = shuffled(data.samples, np.repeat(groups, row_count), donor)

    # What the model adds to the shuffled origin is added to the true one. Otherwise the place and the guidance would
    # seem to matter most to any model, only because its forecasts start from them.
    offsets_km = to_offsets(_origin(samples), held.forecast(samples))
    forecast = from_offsets(_origin(data.samples), offsets_km)
    km_per_day = data.errors_km(forecast) * 24 / samples.leads

    starts = held.data.samples[rows.repeat(len(samples.leads))]
    index = pd.MultiIndex.from_arrays([starts.storm, starts.init], names=["storm", "init"])
    return pd.DataFrame(km_per_day.reshape(len(groups), -1).T, index, groups).dropna()


def _origin(samples: Samples) -> Floats:
    """What a forecast is measured from: a corrector's guidance, or else the fix at the start."""
    return samples.guidance[:, 1:] if "guidance" in groups_of(samples) else samples.history[:, -1:]
