"""`features`: what a model takes at each start, as a table with named columns."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from tcsys.core.errors import UserError, describe_unknown
from tcsys.core.sphere import Floats
from tcsys.cubes.cubes import Cubes
from tcsys.models.aid_choice import choose_aids
from tcsys.models.api import FixesArgument, check_inputs, make_prediction
from tcsys.models.inputs import build_model_samples, fitted_spec, select_inputs
from tcsys.models.registry import DECK_BLEND, MODELS
from tcsys.models.spec import ModelSpec
from tcsys.models.trained import TrainedModel
from tcsys.samples import feature_names as names
from tcsys.samples.extras import AIDS, CYCLES, VERIFIED
from tcsys.samples.features import cliper_features, corrector_features, sequence_features
from tcsys.samples.histories import QUANTITIES, REQUIRED_STEPS
from tcsys.samples.samples import Samples
from tcsys.tracks.winds import commonest_period

# The models that are no networks and take `corrector_features`.
_TABULAR_CORRECTORS = ("correct-svm", "correct-xgboost", "correct-lightgbm")


def features(
    model: TrainedModel | str | Path,
    tracks: pd.DataFrame | None,
    seasons: str | None = None,
    guidance: pd.DataFrame | None = None,
    aid: str | Sequence[str] = (),
    *,
    fixes: FixesArgument = None,
    cubes: Cubes | Mapping[str, Cubes] | None = None,
    latest: bool = False,
) -> pd.DataFrame:
    """The features that a model takes at each start from which `tcsys.predict` forecasts, before they are scaled.

    A model that works on the fixes and the aids' positions themselves, as persistence, the Kalman filter, a blend
    and a plug-in `Model` do, has those for columns. Cubes are left out, since `tcsys.read_cubes` gives them.

    Args:
        model: A trained model or its folder. Or a name that `tcsys models` lists, which stands for the model that
            `tcsys.train` would make of these inputs with its default leads.
        aid: With a name, the guidance's model to correct or those to blend, as for `tcsys.train`.
        tracks, seasons, guidance, fixes, cubes, latest: As for `tcsys.predict`.

    Returns:
        A row for each `storm` and `init`, and a column for each feature, with NaN where it is missing. A name with
        no time is of the start, `lat_6h_ago` is of an earlier fix, and `guidance_lat_24h` is of a lead.

    Raises:
        UserError: If the inputs do not suit the model, or no start can be forecast.
    """
    if isinstance(model, str) and model in MODELS:
        spec = MODELS[model]
        inputs = check_inputs(spec, tracks, seasons, guidance, cubes, fixes, carq_by_default=True)
        if spec.corrects and inputs.guidance is not None:
            inputs = choose_aids(spec, inputs, [aid] if isinstance(aid, str) else aid)
        inputs = select_inputs(spec, inputs).in_wind_period(commonest_period(inputs.tracks))
        samples = build_model_samples(
            spec, inputs, spec.leads(), intensity=False, latest=latest, from_first_fix=spec.needs == "aids"
        )
        return feature_table(DECK_BLEND if inputs.blends_deck else spec, samples, inputs.aids)

    if isinstance(model, str) and not Path(model).is_dir():
        raise UserError(
            f"there is no folder {model}, and it is an {describe_unknown('model', model, MODELS)}"
        )
    if aid:
        raise UserError("a trained model takes the aids that it was trained on; leave `aid` out")
    prediction = make_prediction(model, tracks, seasons, guidance, fixes, cubes, latest)
    metadata = prediction.model.metadata
    return feature_table(
        fitted_spec(MODELS[prediction.model.name], metadata), prediction.samples, metadata["aids"]
    )


def feature_table(spec: ModelSpec, samples: Samples, aids: Sequence[str]) -> pd.DataFrame:
    """The table that `features` returns. A feature that the model takes twice has one column."""
    columns: dict[str, Floats] = {}
    for column_names, values in [*_own_features(spec, samples), *_extra_features(samples, aids)]:
        columns.update(zip(column_names, values.reshape(len(samples), -1).T, strict=True))
    return pd.DataFrame({"storm": pd.array(samples.storm, dtype="str"), "init": samples.init, **columns})


def _own_features(spec: ModelSpec, samples: Samples) -> Iterator[tuple[list[str], Floats]]:
    """The names and the values, (n, ...), of each set of features of the history and the guidance."""
    leads = samples.leads.tolist()
    history_fixes = samples.history.shape[1]
    if spec.corrects and (spec.is_network or spec.name in _TABULAR_CORRECTORS):
        yield names.corrector_names(leads), corrector_features(samples)
    elif spec.is_network or spec.name == "cliper":
        yield names.cliper_names(), cliper_features(samples)
    else:
        yield names.at_each_fix(QUANTITIES, history_fixes), samples.history
        if spec.corrects:
            quantities = ["guidance_lat", "guidance_lon", "guidance_spread_km"]
            yield names.at_each_lead(quantities, [0, *leads]), samples.guidance
    if spec.is_network:
        fixes = REQUIRED_STEPS if spec.corrects else history_fixes
        yield names.sequence_names(fixes), sequence_features(samples)[:, -fixes:]


def _extra_features(samples: Samples, aids: Sequence[str]) -> Iterator[tuple[list[str], Floats]]:
    """The same for a blend's aids and the Kalman filter's errors. Number 0 is the newest that is at hand."""
    leads = samples.leads.tolist()
    if AIDS in samples.extras:
        column_names = []
        for aid, cycle in product(aids, range(CYCLES)):
            source = f"{aid}_cycle{cycle}"
            column_names += names.at_each_lead([f"{source}_lat", f"{source}_lon"], [0, *leads])
        yield column_names, samples.extras[AIDS]
    if VERIFIED in samples.extras:
        errors = samples.extras[VERIFIED]
        numbers = reversed(range(errors.shape[2]))
        parts = ["east_km", "north_km", "age_hours", "same_storm"]
        yield (
            names.at_each_lead(
                [f"verified{number}_{part}" for number, part in product(numbers, parts)], leads
            ),
            errors,
        )
