"""`train` and `predict`: from tables to a trained model, and from a trained model to forecasts."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from tcsys.core.console import progress, say
from tcsys.core.errors import UserError
from tcsys.core.versions import loaded_versions
from tcsys.cubes.cubes import Cubes
from tcsys.models.aid_choice import choose_aids
from tcsys.models.base import Compute
from tcsys.models.cross_validation import cross_validate_if_small
from tcsys.models.inputs import ModelInputs, TrainingSet, make_training_set, region_cells
from tcsys.models.prediction import Prediction
from tcsys.models.registry import model_spec
from tcsys.models.setting_values import with_settings
from tcsys.models.spec import ModelSpec, Parameters, Value
from tcsys.models.trained import Fit, TrainedModel, build_model
from tcsys.samples.extras import ANALYSES
from tcsys.samples.features import velocity_km_h
from tcsys.samples.samples import Samples
from tcsys.tracks.aids import is_early, is_objective
from tcsys.tracks.fixes import BEST_TRACK, default_fixes, first_issued
from tcsys.tracks.identity.matching import match_fixes, match_storms
from tcsys.tracks.tables import MAX_LEAD, STEP_HOURS, Seasons, in_seasons
from tcsys.tracks.validation import refuse_doubled_storms, validate_fixes, validate_forecasts, validate_tracks

FixesArgument = pd.DataFrame | Literal["best-track"] | None

# A 90% radius needs this many validation storms.
_MIN_VALIDATION_STORMS = 9
# `predict` warns if more than this share of the starts lie outside the area of the training samples.
_MAX_SHARE_OUTSIDE_AREA = 0.25
# A faster step is taken for a mistake in a fix. The fastest storms on record, far into the westerlies, come near it.
_FASTEST_KM_H = 150


def train(
    model: str,
    tracks: pd.DataFrame,
    seasons: str,
    guidance: pd.DataFrame | None = None,
    aid: str | Sequence[str] = (),
    *,
    fixes: FixesArgument = None,
    cubes: Cubes | None = None,
    leads: Sequence[int] = (),
    intensity: bool = False,
    seed: int = 0,
    seeds: int | None = None,
    settings: Mapping[str, Value] | None = None,
    like: TrainedModel | str | Path | None = None,
) -> TrainedModel:
    """Train one model, on a GPU if it is a network and there is one.

    The latest tenth of the storms is kept for validation. It chooses the epoch, sizes the radii, and finds the
    leads at which a corrector falls back to its guidance. With few samples, cross-validation over seasons chooses the
    epoch, and the latest fifth is kept for the rest. Progress and warnings go to standard error.

    Args:
        model: A name that `tcsys models` lists, or that was given to `tcsys.register`.
        tracks: Best tracks, as from `tcsys.read_tracks`.
        seasons: The seasons to train on, such as "1951-2017". No other season affects the model.
        guidance: For a corrector, the forecasts to correct, as from `tcsys.read_forecasts`. A forecaster
            ignores them.
        aid: The guidance's model to correct, which need not be named if there is only one. For `correct-blend`,
            those to blend; by default, all but the rare ones, and of a centre's a-decks only what was at hand at
            the start, without the official forecasts.
        fixes: The fixes of the day, as from `tcsys.read_fixes`, which then give the storms' histories. The best
            tracks stay the truth. By default a corrector takes the CARQ in its guidance; "best-track" stops that.
        cubes: Storm-centred fields from `tcsys.analysis_cubes`, for the models that read them.
        leads: Hours, in multiples of 6. A corrector forecasts these, by default 24, 48 and 72. A forecaster
            forecasts every 6 h up to 72 h or the last of these, whichever is later.
        intensity: Whether a forecaster also predicts wind and pressure.
        seed: The random seed of the first fit.
        seeds: How many fits to average. The default depends on the model, and for most is 1.
        settings: Values in place of the model's defaults, such as {"width": 64}.
        like: A trained model of this name, such as a sweep's winner, or its folder. Its settings, seeds, leads,
            intensity and aids are taken wherever the other arguments give none.

    Returns:
        The trained model, to pass to `tcsys.predict` or to `save`.

    Raises:
        UserError: If an argument or a table is wrong, there are too few storms, or training diverges.
    """
    spec = model_spec(model)
    if like is not None:
        like = like if isinstance(like, TrainedModel) else TrainedModel.load(like)
        if like.name != model:
            raise UserError(f"{model} cannot take the settings of another model, {like.name}")
        settings = {**like.parameters, **(settings or {})}
        seeds = seeds or len(like.fits)
        leads = leads or like.leads
        intensity = intensity or like.metadata["intensity"]
        # Naming a deck's aids would take the late ones at their starts.
        if not aid and "late_aids" not in like.metadata:
            aid = like.metadata["aids"]
    for lead in leads:
        if lead % STEP_HOURS != 0 or not 0 < lead <= MAX_LEAD:
            raise UserError(f"a lead is a multiple of {STEP_HOURS} h up to {MAX_LEAD}, not {lead}")
    if intensity and spec.corrects:
        raise UserError(f"{model} corrects the track alone; only the forecasters predict wind and pressure")

    inputs = check_inputs(spec, tracks, seasons, guidance, cubes, fixes, carq_by_default=True)
    if isinstance(like, TrainedModel) and "fixes" in like.metadata and fixes is None and inputs.fixes is None:
        raise UserError(
            f"that {model} was trained on fixes of the day; give them again, or give {BEST_TRACK!r} as the fixes"
        )
    if inputs.guidance is not None:
        named_aids = [aid] if isinstance(aid, str) else aid
        inputs = choose_aids(spec, inputs, named_aids)
    wanted_leads = tuple(sorted(set(leads)))
    training_set = make_training_set(spec, inputs, spec.leads(wanted_leads), intensity=intensity)
    for note in input_notes(inputs):
        say(f"For {model}, {note}.")
    trained_model = fit_seeds(cross_validate_if_small(training_set), seed, seeds, settings=settings)

    storm_count = trained_model.metadata["validation_storms"]
    if storm_count < _MIN_VALIDATION_STORMS:
        say(
            f"warning: only {storm_count} storms validated {model}, too few for a 90% radius or a sure choice "
            "of epoch"
        )
    if trained_model.fallback:
        say(fallback_note(model, trained_model.fallback))
    return trained_model


def predict(
    model: TrainedModel | str | Path,
    tracks: pd.DataFrame | None,
    seasons: str | None = None,
    guidance: pd.DataFrame | None = None,
    *,
    fixes: FixesArgument = None,
    cubes: Cubes | Mapping[str, Cubes] | None = None,
    latest: bool = False,
) -> pd.DataFrame:
    """Forecast from every synoptic fix that has 24 h of history and, for a corrector, guidance.

    The blend needs no history, and forecasts from a storm's first cycle with guidance.
    A warning goes to standard error where the forecasts may mislead, as for the seasons that the model was trained
    on or for another basin.

    Args:
        model: A trained model, or the folder in which one was saved.
        tracks: Best tracks or a live storm's fixes, as from `tcsys.read_tracks`. A forecast uses no fix after
            its start. With fixes of the day they only name the storms and their seasons, and may be None.
        seasons: Forecast only the storms of these seasons, such as "2018-2022".
        guidance: For a corrector, forecasts by the aids that it was trained on.
        fixes: The fixes of the day, as from `tcsys.read_fixes`, or "best-track". By default a corrector that was
            trained on fixes of the day takes the CARQ in its guidance, and any other model the best tracks.
        cubes: For a model that reads them, storm-centred fields with the channels and grid that it was trained on.
        latest: Give one forecast a storm: from its last fix at any hour, or for a corrector the last at which
            the guidance starts. The fixes of the 24 h before must be at most 12 h apart.

    Returns:
        A forecast table, with a row for each `storm`, `init` and `lead`. It has `model`, `lat` and `lon`;
        `wind_kt` and `pressure_hpa` if the model was trained with `intensity`, and `wind_kt` from a blend of
        aids that have winds; `radius67_km` and `radius90_km`, unless a blend lacks most of its aids; and `basis`
        if any input was synthetic or hindsight, as a best track is unless `latest` is given.

    Raises:
        UserError: If the inputs do not suit the model, no start can be forecast, or with `latest` a storm moves
            faster than 150 km/h.
    """
    prediction = make_prediction(model, tracks, seasons, guidance, fixes, cubes, latest)
    for warning in _input_warnings(prediction, latest):
        say(f"warning: {warning}")
    return prediction.table()


def make_prediction(
    model: TrainedModel | str | Path,
    tracks: pd.DataFrame | None,
    seasons: str | None,
    guidance: pd.DataFrame | None,
    fixes: FixesArgument,
    cubes: Cubes | Mapping[str, Cubes] | None,
    latest: bool,
) -> Prediction:
    """Check the arguments of `predict`, and make the model's samples from them."""
    if not isinstance(model, TrainedModel):
        model = TrainedModel.load(model)
    carq_by_default = tracks is None or model.metadata.get("fixes", False)
    inputs = check_inputs(model_spec(model.name), tracks, seasons, guidance, cubes, fixes, carq_by_default)
    return Prediction.from_inputs(model, inputs, latest)


def fit_seeds(
    training_set: TrainingSet,
    seed: int = 0,
    seeds: int | None = None,
    device: str | None = None,
    settings: Mapping[str, Value] | None = None,
) -> TrainedModel:
    """Fit `seeds` seeds, from `seed` on, with the defaults but for `settings`, and show the progress."""
    spec = training_set.spec
    parameters = with_settings(spec, settings or {})
    if not device:
        device = best_device() if spec.is_network else "cpu"
    seed_matters = spec.seeds > 0
    seed_count = (seeds or spec.seeds) if seed_matters else 1
    epoch_count = seed_count * int(parameters.get("epochs", 1))

    best_fits: dict[int, Fit] = {}
    epochs_done = 0
    started = time.perf_counter()
    try:
        with progress(spec.name, epoch_count) as advance:
            for fit_seed in range(seed, seed + seed_count):
                for best in fit_epochs(training_set, parameters, fit_seed, Compute(device)):
                    if best is None:
                        continue
                    best_fits[fit_seed] = best
                    epochs_done += 1
                    advance(epochs_done, f"validation error {best.validation_km_per_day:.1f} km a day")
    except FloatingPointError as error:
        raise UserError(f"{spec.name}: {error}") from None
    seconds_per_seed = (time.perf_counter() - started) / seed_count
    return TrainedModel.from_fits(training_set, parameters, list(best_fits.values()), seconds_per_seed)


def fit_epochs(
    training_set: TrainingSet, parameters: Parameters, seed: int, compute: Compute
) -> Iterator[Fit | None]:
    """Fit one seed, yielding the best fit so far after each epoch, and None between a network's steps.

    Raises FloatingPointError if training diverges.
    """
    model = build_model(training_set.spec, parameters, training_set.metadata.get("folds", 0))
    best = None
    epoch = 0
    for result in model.fit(training_set.data, seed, compute):
        if result is None:
            yield None
            continue
        epoch += 1
        # A plug-in may yield a plain tuple for an `Epoch`.
        error, state = result
        if not math.isfinite(error):
            raise FloatingPointError(f"training diverged in epoch {epoch}")
        if best is None or error < best.validation_km_per_day:
            best = Fit(
                seed=seed,
                epoch=epoch,
                validation_km_per_day=float(error),
                state=state,
                software=loaded_versions(),
            )
        yield best


def best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def fallback_note(name: str, leads: Sequence[object]) -> str:
    hours = ", ".join(map(str, leads))
    return f"{name} did not beat its guidance on validation at {hours} h, so there it gives the guidance unchanged."


def tracks_or_fixes(
    tracks: pd.DataFrame | None, fixes: FixesArgument, guidance: pd.DataFrame | None
) -> pd.DataFrame:
    """The checked track table that names the storms: the best tracks, or without them the fixes of the day."""
    if tracks is not None:
        return validate_tracks(tracks)
    if fixes is None:
        fixes = default_fixes(guidance)
    if not isinstance(fixes, pd.DataFrame):
        raise UserError(
            "there is nothing to forecast from; give tracks, or fixes of the day. Without either, only a corrector's "
            "guidance is searched for CARQ lines"
        )
    return validate_tracks(first_issued(validate_fixes(fixes)))


def input_notes(inputs: ModelInputs) -> Iterator[str]:
    """Clauses on what a model takes that its user may not have named, and on the storms that it has to leave out."""
    if inputs.fixes is not None:
        yield "the storms' histories are the fixes of the day"
    yield from _missing_fixes_notes(inputs)
    if inputs.late_aids:
        yield f"only earlier cycles are taken from the aids that arrive late: {', '.join(inputs.late_aids)}"
    elif inputs.blends_deck and (
        not_at_hand := [aid for aid in inputs.aids if not (is_early(aid) and is_objective(aid))]
    ):
        names = ", ".join(not_at_hand)
        yield f"late or official aids were named, so it has more than a forecaster had at the start: {names}"


def _missing_fixes_notes(inputs: ModelInputs) -> Iterator[str]:
    if storms := inputs.storms_without_fixes():
        yield f"the storms that have no fixes of the day are left out ({len(storms)}, such as {storms[0]})"


def check_inputs(
    spec: ModelSpec,
    tracks: pd.DataFrame | None,
    seasons: str | None,
    guidance: pd.DataFrame | None,
    cubes: Cubes | Mapping[str, Cubes] | None,
    fixes: FixesArgument,
    carq_by_default: bool,
) -> ModelInputs:
    """Check a user's tables, keep the tracks of `seasons`, and give the other tables the tracks' storm identifiers."""
    if isinstance(fixes, str) and fixes != BEST_TRACK:
        raise UserError(f"the fixes must be a data frame, as `read_fixes` returns, or {BEST_TRACK!r}")
    guidance = validate_forecasts(guidance) if spec.corrects and guidance is not None else None
    given_fixes = None if fixes is None or isinstance(fixes, str) else validate_fixes(fixes)
    takes_carq = fixes is None and carq_by_default

    all_tracks = tracks_or_fixes(tracks, fixes, guidance)
    if tracks is not None:
        refuse_doubled_storms(in_seasons(all_tracks, seasons))
        if given_fixes is not None:
            given_fixes = match_fixes(given_fixes, all_tracks)
    if guidance is not None:
        guidance = match_storms(guidance, all_tracks)
    if isinstance(cubes, Cubes):
        cubes = {ANALYSES: cubes}
    return ModelInputs(
        tracks=in_seasons(all_tracks, seasons),
        guidance=guidance,
        cubes=cubes or {},
        fixes=default_fixes(guidance) if takes_carq else given_fixes,
    )


def _input_warnings(prediction: Prediction, latest: bool) -> Iterator[str]:
    """The reasons why these forecasts may mislead. With `latest`, an impossible step raises `UserError` instead."""
    if prediction.missing_radii_note:
        yield prediction.missing_radii_note
    yield from _missing_fixes_notes(prediction.inputs)
    if message := _describe_impossible_step(prediction.samples):
        if latest:
            raise UserError(message)
        yield message
    if latest:
        yield from _early_start_warnings(prediction)
    # Persistence learns nothing, so it suits any area and season.
    if prediction.model.fits[0].state:
        yield from _area_and_season_warnings(prediction)


def _describe_impossible_step(samples: Samples) -> str:
    """A message about the first step in the histories that is faster than any storm, or "" if there is none."""
    speed_km_h = np.nan_to_num(np.linalg.norm(velocity_km_h(samples), axis=-1))
    too_fast = np.argwhere(speed_km_h > _FASTEST_KM_H)
    if len(too_fast) == 0:
        return ""
    row, step = too_fast[0]
    steps_before_start = speed_km_h.shape[1] - 1 - step
    arrival = samples.init[row] - np.timedelta64(STEP_HOURS * steps_before_start, "h")
    return f"{samples.storm[row]} moves at {speed_km_h[row, step]:.0f} km/h in the 6 h to {arrival}; check its fixes"


def _early_start_warnings(prediction: Prediction) -> Iterator[str]:
    """A warning for each live storm that is not forecast from its last fix."""
    samples = prediction.samples
    fixes = prediction.inputs.fixes
    tracks = prediction.inputs.tracks if fixes is None else first_issued(fixes)
    last_fix_by_storm = tracks.groupby("storm")["time"].max()
    last_fix = last_fix_by_storm.loc[list(samples.storm)].to_numpy()
    for row in np.flatnonzero(samples.init < last_fix):
        yield f"{samples.storm[row]} is forecast from {samples.init[row]}, since no later fix has guidance"


def _area_and_season_warnings(prediction: Prediction) -> Iterator[str]:
    model = prediction.model
    is_outside_area = ~np.isin(region_cells(prediction.samples), model.metadata["area"])
    share_outside = is_outside_area.mean()
    if share_outside > _MAX_SHARE_OUTSIDE_AREA:
        yield f"{share_outside:.0%} of the starts lie outside the area that {model.name} was trained on"
    seasons = model.metadata["seasons"]
    if prediction.inputs.tracks["season"].between(*Seasons.parse(seasons)).any():
        yield f"{model.name} was trained on {seasons}, so its forecasts of those seasons flatter it"
