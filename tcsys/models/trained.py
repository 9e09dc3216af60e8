"""A trained model: the mean of its seeds, where it falls back to its guidance, and its radii."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from tcsys.core.errors import UserError
from tcsys.core.sphere import Floats
from tcsys.core.storage import FORMAT, VERSIONS, read_record
from tcsys.models.base import Model, State, named, part
from tcsys.models.inputs import TrainingSet
from tcsys.models.radii import fit_radii
from tcsys.models.registry import MODELS, ModelSpec, Parameters
from tcsys.models.state_files import file_names, listed_files, load_state, save_state
from tcsys.samples.samples import WIND, Samples
from tcsys.tracks.ensemble import mean_position

RECORD = "model.json"
# Enough of the training set to tell which forecasts are hard.
_RADIUS_SAMPLES = 5000


def build_model(spec: ModelSpec, parameters: Parameters) -> Model:
    """Only the library that the model needs is imported."""
    engine: Any = resolve_name(spec.engine) if spec.engine else spec.own
    model: Model = engine(spec, parameters)
    return model


class Fit(NamedTuple):
    """One seed's training, at the epoch that validation chose."""

    seed: int
    epoch: int
    validation_km_per_day: float
    state: State


@dataclass(frozen=True)
class TrainedModel:
    """`fallback` holds the leads at which a corrector gives its guidance. `metadata` says what it was trained on.

    The times are for one seed. `inference_ms` is for one start, features included, in a batch on the CPU.
    """

    name: str
    parameters: Parameters
    leads: tuple[int, ...]
    fits: tuple[Fit, ...]
    metadata: Mapping[str, Any]
    fallback: tuple[int, ...]
    radii: State
    validation_km_per_day: float
    train_seconds: float
    inference_ms: float

    @classmethod
    def from_fits(
        cls, task: TrainingSet, parameters: Parameters, fits: Sequence[Fit], seconds: float
    ) -> "TrainedModel":
        train, validation = task.data
        leads, held = tuple(map(int, train.samples.leads)), validation.samples
        model = cls(
            task.spec.name,
            dict(parameters),
            leads,
            tuple(fits),
            task.metadata,
            (),
            {},
            np.nan,
            seconds,
            np.nan,
        )
        own = mean_position(model.by_seed(held))
        if task.spec.corrects:
            gain = np.nansum(validation.errors_km(held.guidance[:, 1:]) - validation.errors_km(own), axis=0)
            model = replace(
                model, fallback=tuple(lead for lead, km in zip(leads, gain, strict=True) if km <= 0)
            )
        some = train.take(slice(None, None, -(-len(train.samples) // _RADIUS_SAMPLES)))
        began = time.perf_counter()
        fitted = model.with_guidance_fallback(some.samples, mean_position(model.by_seed(some.samples)))
        milliseconds = 1000 * (time.perf_counter() - began) / len(fits) / len(some.samples)
        final = model.with_guidance_fallback(held, own)
        radii, error = fit_radii(some, fitted, validation, final), validation.error_km_per_day(final)
        return replace(model, radii=radii, validation_km_per_day=error, inference_ms=milliseconds)

    def by_seed(self, samples: Samples) -> Floats:
        """(seeds, n, leads, quantities), with no falling back."""
        model = build_model(MODELS[self.name], self.parameters)
        return np.stack([model.predict(fit.state, samples) for fit in self.fits])

    def with_guidance_fallback(self, samples: Samples, own: Floats) -> Floats:
        if not self.fallback:
            return own
        return np.where(np.isin(samples.leads, self.fallback)[:, None], samples.guidance[:, 1:, :WIND], own)

    def save(self, folder: str | Path) -> None:
        """A model that tcsys saved there before is replaced. Any other file in the way is refused."""
        earlier = replaceable_files(Path(folder), self._state())
        self.write(Path(folder))
        for file in earlier:
            if file.name not in file_names(self._state()):
                file.unlink(missing_ok=True)

    def write(self, folder: Path) -> None:
        """Save in a folder that is tcsys's own, whatever it holds."""
        record = {key: value for key, value in vars(self).items() if key != "radii"}
        record["about"] = record.pop("metadata")
        fits = [{key: value for key, value in fit._asdict().items() if key != "state"} for fit in self.fits]
        save_state(folder / RECORD, record | {"fits": fits, "version": VERSIONS["model"]}, self._state())

    def _state(self) -> State:
        state = named("radii", self.radii)
        for fit in self.fits:
            state |= named(f"seed{fit.seed}", fit.state)
        return state

    @classmethod
    def load(cls, folder: str | Path) -> "TrainedModel":
        _refuse_foreign_record(Path(folder) / RECORD)
        record, state = load_state(Path(folder) / RECORD)
        if (version := record.pop("version", 1)) != VERSIONS["model"]:
            raise UserError(
                f"{folder} holds a model of version {version}, and this tcsys has the features and networks of "
                f"version {VERSIONS['model']}; train it again, or use the tcsys that made it"
            )
        if record["name"] not in MODELS:
            raise UserError(
                f"{folder} holds {record['name']}, which is not one of tcsys's own; give its --plugin"
            )
        fits = tuple(Fit(**fit, state=part(state, f"seed{fit['seed']}")) for fit in record["fits"])
        record |= {key: tuple(record[key]) for key in ("leads", "fallback")}
        record.update(fits=fits, metadata=record.pop("about"), radii=part(state, "radii"))
        return cls(**record)


def replaceable_files(folder: Path, state: State) -> list[Path]:
    """The files of the model that tcsys saved in `folder`. Refuses any other that saving `state` would replace."""
    _refuse_foreign_record(folder / RECORD)
    ours = list(listed_files(folder / RECORD, read_record(folder / RECORD) or {}))
    for file in (folder / name for name in file_names(state)):
        if os.path.lexists(file) and file not in ours:
            raise UserError(
                f"{file} is not from a tcsys model, and would be overwritten; name another folder"
            )
    return ours


def _refuse_foreign_record(path: Path) -> None:
    """Other programs have a model.json too."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return
    except ValueError:
        record = None
    fields = record if isinstance(record, dict) else {}
    # A newer format may have other fields, and is refused in its own words when it is read.
    newer = isinstance(fields.get("format"), int) and fields["format"] > FORMAT
    if not (newer or fields.keys() >= {"format", "fits", "files"}):
        raise UserError(
            f"{path} is not from a tcsys model, or is damaged; name another folder, or if it is a study's, run "
            "the study again"
        )
