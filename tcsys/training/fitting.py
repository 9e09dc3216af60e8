"""From tables to a trained model, and from a trained model to forecasts."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tcsys.console import progress, say
from tcsys.errors import UserError, unknown
from tcsys.models.base import Compute, Model
from tcsys.models.registry import ModelSpec, model_spec
from tcsys.samples.samples import Samples, build_samples, label
from tcsys.samples.splits import VALIDATION_SHARE, Split, hold_out
from tcsys.tracks.checked import checked_forecasts, checked_tracks, refuse_doubled_storms
from tcsys.tracks.tables import in_seasons, seasons_of
from tcsys.training.trained import TrainedModel, build_model

_FOREIGN_SHARE = 0.25


class Task(NamedTuple):
    """What a model is trained on. `about` is saved with the model."""

    spec: ModelSpec
    data: Split
    about: dict[str, Any]


def choose_aid(guidance: pd.DataFrame, aid: str | None) -> pd.DataFrame:
    """One model's rows. It need not be named if there is only one."""
    guidance = checked_forecasts(guidance)
    aids = sorted(guidance["model"].unique())
    if aid is None and len(aids) > 1:
        raise UserError(f"the guidance holds {len(aids)} aids; name one of {', '.join(aids)}")
    if aid is not None and aid not in aids:
        raise UserError(unknown("aid", aid, aids))
    return guidance[guidance["model"] == aid] if aid else guidance


def make_task(
    spec: ModelSpec,
    tracks: pd.DataFrame,
    guidance: pd.DataFrame | None,
    leads: tuple[int, ...],
    share: float = VALIDATION_SHARE,
) -> Task:
    """`tracks` holds the training seasons alone, and `guidance` one aid."""
    data = hold_out(label(_samples(spec, tracks, guidance, leads), tracks), share)
    about: dict[str, Any] = {"seasons": str(seasons_of(tracks))}
    about["area"] = sorted(set(_squares(data.train.samples)))
    for name, part in data._asdict().items():
        about |= {f"{name}_samples": len(part.samples), f"{name}_storms": len(set(part.samples.storm))}
    if spec.corrects and guidance is not None:
        about |= {"aid": guidance["model"].iloc[0], "basis": _basis(guidance)}
    return Task(spec, data, about)


def fit_epochs(model: Model, task: Task, seed: int, compute: Compute) -> Iterator[TrainedModel]:
    """The best model so far, after each epoch. Raises FloatingPointError if training diverges."""
    best = None
    leads = tuple(map(int, task.data.train.samples.leads))
    for epoch, (error, state) in enumerate(model.fit(task.data, seed, compute)):
        if not math.isfinite(error):
            raise FloatingPointError(f"training diverged in epoch {epoch}")
        if best is None or error < best.validation_km_per_day:
            about = task.about | {"seed": seed}
            best = TrainedModel(task.spec.name, dict(model.parameters), leads, state, epoch, error, about)
        yield best


def fit(task: Task, seed: int = 0, device: str | None = None) -> TrainedModel:
    """Train with the default settings, on a GPU if there is one."""
    spec = task.spec
    compute = Compute(device or (best_device() if spec.engine == "network" else "cpu"))
    with progress(spec.name, int(spec.defaults.get("epochs", 0))) as advance:
        for epoch, best in enumerate(fit_epochs(build_model(spec, spec.defaults), task, seed, compute)):
            advance(epoch, f"validation error {best.validation_km_per_day:.1f} km a day")
    return best


def best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def train(
    model: str,
    tracks: pd.DataFrame,
    seasons: str,
    guidance: pd.DataFrame | None = None,
    aid: str | None = None,
    seed: int = 0,
) -> TrainedModel:
    """Train on `seasons`, such as "1951-2017". The latest tenth of their storms chooses the epoch."""
    spec = model_spec(model)
    chosen = choose_aid(guidance, aid) if spec.corrects and guidance is not None else None
    return fit(make_task(spec, in_seasons(checked_tracks(tracks), seasons), chosen, spec.leads()), seed)


def predict(
    model: TrainedModel | str | Path,
    tracks: pd.DataFrame,
    seasons: str | None = None,
    guidance: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Forecast from every synoptic fix with 24 h of history, and for a corrector with guidance too."""
    model = model if isinstance(model, TrainedModel) else TrainedModel.load(model)
    spec, chosen = model_spec(model.name), None
    if spec.corrects and guidance is not None:
        if model.about["aid"] not in set(checked_forecasts(guidance)["model"]):
            raise UserError(
                f"this model learned to correct {model.about['aid']}, which the guidance does not hold"
            )
        chosen = choose_aid(guidance, model.about["aid"])
    samples = _samples(spec, in_seasons(checked_tracks(tracks), seasons), chosen, model.leads)
    if model.state and (foreign := ~np.isin(_squares(samples), model.about["area"])).mean() > _FOREIGN_SHARE:
        say(
            f"warning: {foreign.mean():.0%} of the starts lie outside the area that {model.name} was trained on"
        )
    table = model.forecast(samples)
    return table.assign(basis=basis) if chosen is not None and (basis := _basis(chosen)) else table


def _squares(samples: Samples) -> list[int]:
    """The number of the 20-degree square in which each sample starts."""
    lat, lon = samples.now
    return list(map(int, ((lat + 90) // 20 * 18 + lon // 20).ravel()))


def _basis(guidance: pd.DataFrame) -> str:
    return "; ".join(filter(None, guidance["basis"].dropna().unique())) if "basis" in guidance else ""


def _samples(
    spec: ModelSpec, tracks: pd.DataFrame, guidance: pd.DataFrame | None, leads: tuple[int, ...]
) -> Samples:
    refuse_doubled_storms(tracks)
    if not spec.corrects:
        return build_samples(tracks, leads)
    if guidance is None:
        raise UserError(f"{spec.name} corrects another model's forecasts, so it needs guidance")
    samples = build_samples(tracks, leads, guidance)
    if not len(samples):
        raise UserError(
            f"the guidance has no forecast for {', '.join(map(str, leads))} h from any fix of these seasons. Storms "
            f"are matched by identifier: the tracks have {tracks['storm'].iloc[-1]!r} and the like, and the guidance "
            f"{', '.join(map(repr, guidance['storm'][-1:])) or 'none'}"
        )
    return samples
