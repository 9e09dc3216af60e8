"""From tables to a trained model, and from a trained model to forecasts."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tcsys.core.console import progress, say
from tcsys.core.errors import UserError
from tcsys.cubes.cubes import Cubes
from tcsys.models.base import Compute
from tcsys.models.inputs import ModelInputs, TrainingSet, choose_aids, make_training_set, squares
from tcsys.models.prediction import Prediction
from tcsys.models.registry import NEURAL, Parameters, model_spec
from tcsys.models.trained import Fit, TrainedModel, build_model
from tcsys.samples.extras import ANALYSES
from tcsys.samples.features import velocity_km_h
from tcsys.tracks.checked import checked_forecasts, checked_tracks, refuse_doubled_storms
from tcsys.tracks.identity.matching import match_storms
from tcsys.tracks.tables import MAX_LEAD, STEP_HOURS, Seasons, in_seasons

_FOREIGN_SHARE = 0.25
_FEW_STORMS = 9
# The fastest storms on record, far into the westerlies, come near this.
_FASTEST_KM_H = 150


def fit_epochs(
    task: TrainingSet, parameters: Parameters, seed: int, compute: Compute
) -> Iterator[Fit | None]:
    """The best fit so far after each epoch, and None between steps. Raises FloatingPointError if it diverges."""
    best, epoch = None, 0
    for result in build_model(task.spec, parameters).fit(task.data, seed, compute):
        if result is not None:
            (error, state), epoch = result, epoch + 1
            if not math.isfinite(error):
                raise FloatingPointError(f"training diverged in epoch {epoch}")
            if best is None or error < best.validation_km_per_day:
                best = Fit(seed, epoch, float(error), state)
        yield None if result is None else best


def fit(
    task: TrainingSet, seed: int = 0, seeds: int | None = None, device: str | None = None
) -> TrainedModel:
    """Train with the default settings, on a GPU if there is one."""
    spec = task.spec
    fits: dict[int, Fit] = {}
    compute = Compute(device or (best_device() if spec.engine == NEURAL else "cpu"))
    count = (seeds or spec.seeds) if spec.seeds else 1
    began = time.perf_counter()
    with progress(spec.name, count * int(spec.defaults.get("epochs", 1))) as advance:
        epochs = (
            best
            for own in range(seed, seed + count)
            for best in fit_epochs(task, spec.defaults, own, compute)
        )
        try:
            for done, best in enumerate(filter(None, epochs), 1):
                fits[best.seed] = best
                advance(done, f"validation error {best.validation_km_per_day:.1f} km a day")
        except FloatingPointError as error:
            raise UserError(f"{spec.name}: {error}") from None
    return TrainedModel.from_fits(
        task, spec.defaults, list(fits.values()), (time.perf_counter() - began) / count
    )


def best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def train(
    model: str,
    tracks: pd.DataFrame,
    seasons: str,
    guidance: pd.DataFrame | None = None,
    aid: str | Sequence[str] = (),
    *,
    cubes: Cubes | None = None,
    leads: Sequence[int] = (),
    intensity: bool = False,
    seed: int = 0,
    seeds: int | None = None,
) -> TrainedModel:
    """Train on `seasons`, such as "1951-2017". The latest tenth of their storms chooses the epoch and sizes the radii.

    `aid` is the guidance's model to correct, or those to blend. `leads` are a corrector's, or extend a
    forecaster's. `intensity` has a forecaster predict wind and pressure too. `seeds` fits are averaged.
    """
    spec = model_spec(model)
    if bad := [lead for lead in leads if lead % STEP_HOURS or not 0 < lead <= MAX_LEAD]:
        raise UserError(f"a lead is a multiple of {STEP_HOURS} h up to {MAX_LEAD}, not {bad[0]}")
    if intensity and spec.corrects:
        raise UserError(f"{model} corrects the track alone; only the forecasters predict wind and pressure")
    inputs = _evidence(tracks, seasons, guidance if spec.corrects else None, cubes)
    if inputs.guidance is not None:
        named = [aid] if isinstance(aid, str) else aid
        inputs = inputs._replace(aids=choose_aids(spec, inputs.guidance, named, inputs.tracks))
    task = make_training_set(spec, inputs, spec.leads(tuple(sorted(set(leads)))), intensity=intensity)
    trained = fit(task, seed, seeds)
    if (storms := task.metadata["validation_storms"]) < _FEW_STORMS:
        say(
            f"warning: only {storms} storms validated {model}, too few for a 90% radius or a sure choice of epoch"
        )
    if trained.fallback:
        say(fallback_note(model, trained.fallback))
    return trained


def predict(
    model: TrainedModel | str | Path,
    tracks: pd.DataFrame,
    seasons: str | None = None,
    guidance: pd.DataFrame | None = None,
    *,
    cubes: Cubes | Mapping[str, Cubes] | None = None,
    latest: bool = False,
) -> pd.DataFrame:
    """Forecast from every synoptic fix with 24 h of history, and for a corrector with guidance too.

    `latest` gives one forecast a storm: from its last fix at any hour, or the last at which the guidance starts.
    """
    model = model if isinstance(model, TrainedModel) else TrainedModel.load(model)
    corrects = model_spec(model.name).corrects
    prediction = Prediction.of(
        model, _evidence(tracks, seasons, guidance if corrects else None, cubes), latest
    )
    for doubt in _doubts(prediction, latest):
        say(f"warning: {doubt}")
    return prediction.table()


def _doubts(prediction: Prediction, latest: bool) -> Iterator[str]:
    """Why these forecasts may mislead. A live storm with a slip in its fixes is refused."""
    model = prediction.model
    inputs = prediction.inputs
    samples = prediction.samples
    if prediction.why_no_radii:
        yield prediction.why_no_radii
    speed = np.nan_to_num(np.linalg.norm(velocity_km_h(samples), axis=-1))
    if (leaps := np.argwhere(speed > _FASTEST_KM_H)).size:
        row, step = leaps[0]
        time = samples.init[row] - np.timedelta64(STEP_HOURS * (speed.shape[1] - 1 - step), "h")
        slip = (
            f"{samples.storm[row]} moves at {speed[row, step]:.0f} km/h in the 6 h to {time}; check its fixes"
        )
        if latest:
            raise UserError(slip)
        yield slip
    if latest:
        last = inputs.tracks.groupby("storm")["time"].max().loc[list(samples.storm)].to_numpy()
        for row in np.flatnonzero(samples.init < last):
            yield f"{samples.storm[row]} is forecast from {samples.init[row]}, since no later fix has guidance"
    if not model.fits[0].state:
        return
    if (foreign := ~np.isin(squares(samples), model.metadata["area"])).mean() > _FOREIGN_SHARE:
        yield f"{foreign.mean():.0%} of the starts lie outside the area that {model.name} was trained on"
    if inputs.tracks["season"].between(*Seasons.parse(model.metadata["seasons"])).any():
        yield f"{model.name} was trained on {model.metadata['seasons']}, so its forecasts of those seasons flatter it"


def fallback_note(name: str, leads: Sequence[object]) -> str:
    hours = ", ".join(map(str, leads))
    return f"{name} did not beat its guidance on validation at {hours} h, so there it gives the guidance unchanged."


def _evidence(
    tracks: pd.DataFrame,
    seasons: str | None,
    guidance: pd.DataFrame | None,
    cubes: Cubes | Mapping[str, Cubes] | None,
) -> ModelInputs:
    tracks = checked_tracks(tracks)
    chosen = in_seasons(tracks, seasons)
    refuse_doubled_storms(chosen)
    matched = None if guidance is None else match_storms(checked_forecasts(guidance), tracks)
    return ModelInputs(chosen, matched, (), {ANALYSES: cubes} if isinstance(cubes, Cubes) else cubes or {})
