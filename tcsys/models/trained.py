"""A trained model: its fits, the leads at which it falls back to its guidance, its radii, and its folder."""

import json
import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict, cast

import numpy as np

from tcsys.core.errors import UserError
from tcsys.core.sphere import Floats
from tcsys.core.storage import FORMAT, VERSIONS, read_record
from tcsys.models.base import Compute, Model, State, add_prefix, get_substate
from tcsys.models.cross_validation import CrossValidated
from tcsys.models.inputs import TrainingMetadata, TrainingSet, fitted_spec
from tcsys.models.radii import fit_radii
from tcsys.models.registry import MODELS
from tcsys.models.spec import ModelSpec, Parameters
from tcsys.models.state_files import listed_files, load_state, save_state, state_file_names
from tcsys.samples.histories import POSITION
from tcsys.samples.samples import Labelled, Samples
from tcsys.samples.splits import Split
from tcsys.tracks.ensemble import mean_position

MODEL_RECORD = "model.json"
# This many training samples are enough to learn which forecasts have the larger errors.
_MAX_RADIUS_SAMPLES = 5000


def build_model(spec: ModelSpec, parameters: Parameters, folds: int = 0) -> Model:
    """Make the `Model` that a row of the registry describes, importing only the library that it needs.

    With `folds`, it is cross-validated.
    """
    model: Model
    if spec.is_network:
        from tcsys.models.neural.model import NeuralModel

        model = NeuralModel(spec, parameters)
    else:
        model = spec.load_class()(spec, parameters)
    return CrossValidated(model, folds) if folds else model


class Fit(NamedTuple):
    """One seed's training, at the epoch that validation chose. Epochs count from 1.

    `software` has the versions of tcsys and of the libraries in the process that trained it, where they are known.
    """

    seed: int
    epoch: int
    validation_km_per_day: float
    state: State
    software: Mapping[str, str] = {}


class FitRecord(TypedDict):
    """A `Fit` as it is stored in JSON, without its state."""

    seed: int
    epoch: int
    validation_km_per_day: float
    software: NotRequired[Mapping[str, str]]


class ModelRecord(TypedDict):
    """What model.json holds besides its "format" and its "files". `TrainedModel` describes the values."""

    name: str
    parameters: Parameters
    leads: list[int]
    fits: list[FitRecord]
    about: TrainingMetadata
    fallback: list[int]
    validation_km_per_day: float
    train_seconds: float
    inference_ms: float
    # The version of the features and networks. A record without one is of version 1.
    version: NotRequired[int]


@dataclass(frozen=True)
class TrainedModel:
    """A model that is ready to forecast. `tcsys.train` makes one, and `tcsys.predict` takes it or its folder.

    `save(folder)` writes it as JSON, safetensors and text, and `TrainedModel.load(folder)` reads it back without
    running any code from the folder.

    Attributes:
        name: The model's name, as `tcsys models` lists it.
        parameters: The settings with which it was trained.
        leads: The hours ahead that it forecasts.
        fits: One for each seed. A forecast is the mean of their forecasts.
        metadata: What it was trained on: "seasons", "aids", "intensity", "basis", the numbers of samples and
            storms, and more. See `TrainingMetadata`.
        fallback: The leads at which a corrector did not beat its guidance on validation, and so gives the
            guidance unchanged.
        radii: What was learned for the 67% and 90% radii.
        validation_km_per_day: The mean of position error divided by lead on the validation storms, with the
            seeds averaged and the fallback applied.
        train_seconds: The time to train one seed.
        inference_ms: The time for one seed to forecast one start, features included, in a batch on the CPU.
    """

    name: str
    parameters: Parameters
    leads: tuple[int, ...]
    fits: tuple[Fit, ...]
    metadata: TrainingMetadata
    fallback: tuple[int, ...]
    radii: State
    validation_km_per_day: float
    train_seconds: float
    inference_ms: float

    @classmethod
    def from_fits(
        cls, training_set: TrainingSet, parameters: Parameters, fits: Sequence[Fit], seconds: float
    ) -> "TrainedModel":
        """Combine the fits, choose the fallback leads and size the radii. One fit took `seconds`."""
        train, validation = training_set.data
        # The fallback, the radii and two of the figures come from this model's forecasts, and are set below.
        model = cls(
            name=training_set.spec.name,
            parameters=dict(parameters),
            leads=tuple(train.samples.leads.tolist()),
            fits=tuple(fits),
            metadata=training_set.metadata,
            fallback=(),
            radii={},
            validation_km_per_day=np.nan,
            train_seconds=seconds,
            inference_ms=np.nan,
        )
        validation_forecast = mean_position(model.by_seed(validation.samples))
        if training_set.spec.corrects and not training_set.spec.refits:
            model = replace(model, fallback=_choose_fallback_leads(validation, validation_forecast))
            validation_forecast = model.with_guidance_fallback(validation.samples, validation_forecast)

        stride = math.ceil(len(train.samples) / _MAX_RADIUS_SAMPLES)
        subset = train.take(slice(None, None, stride))
        started = time.perf_counter()
        subset_forecast = mean_position(model.by_seed(subset.samples))
        subset_forecast = model.with_guidance_fallback(subset.samples, subset_forecast)
        elapsed_ms = 1000 * (time.perf_counter() - started)
        return replace(
            model,
            fits=tuple(_refit(training_set, parameters, fit) for fit in fits)
            if training_set.spec.refits
            else model.fits,
            radii=fit_radii(subset, subset_forecast, validation, validation_forecast),
            validation_km_per_day=validation.error_km_per_day(validation_forecast),
            inference_ms=elapsed_ms / len(fits) / len(subset.samples),
        )

    def by_seed(self, samples: Samples) -> Floats:
        """Each fit's forecasts, (seeds, n, leads, quantities), with no fallback."""
        model = build_model(
            fitted_spec(MODELS[self.name], self.metadata), self.parameters, self.metadata.get("folds", 0)
        )
        return np.stack([model.predict(fit.state, samples) for fit in self.fits])

    def with_guidance_fallback(self, samples: Samples, forecast: Floats) -> Floats:
        """`forecast`, (n, leads, quantities), with the guidance in its place at the fallback leads."""
        if not self.fallback:
            return forecast
        is_fallback_lead = np.isin(samples.leads, self.fallback)
        return np.where(is_fallback_lead[:, None], samples.guidance[:, 1:, POSITION], forecast)

    def save(self, folder: str | Path) -> None:
        """Save the model in `folder`, which is made if need be.

        A model that tcsys saved there before is replaced. Any other file in the way raises `UserError`, and the
        rest of the folder is left alone.
        """
        state = self._to_state()
        old_files = replaceable_files(Path(folder), state)
        self.write(Path(folder))
        new_names = state_file_names(state)
        for file in old_files:
            if file.name not in new_names:
                file.unlink(missing_ok=True)

    def write(self, folder: Path) -> None:
        """Save the model without the checks of `save`, in a folder that only tcsys writes to."""
        save_state(folder / MODEL_RECORD, self._to_record(), self._to_state())

    @classmethod
    def load(cls, folder: str | Path) -> "TrainedModel":
        """Read a model that `save`, `tcsys train` or a study wrote. A plug-in's must be registered first.

        Raises `UserError` if the folder holds no model, a damaged one, or one of another model version.
        """
        path = Path(folder) / MODEL_RECORD
        _refuse_foreign_record(path)
        stored, state = load_state(path)
        record = cast(ModelRecord, stored)
        version = record.get("version", 1)
        if version != VERSIONS["model"]:
            raise UserError(
                f"{folder} holds a model of version {version}, and this tcsys has the features and networks of "
                f"version {VERSIONS['model']}; train it again, or use the tcsys that made it"
            )
        if record["name"] not in MODELS:
            raise UserError(
                f"{folder} holds {record['name']}, which is not built into tcsys; give its --plugin"
            )
        fits = [Fit(**fit, state=get_substate(state, f"seed{fit['seed']}")) for fit in record["fits"]]
        return cls(
            name=record["name"],
            parameters=record["parameters"],
            leads=tuple(record["leads"]),
            fits=tuple(fits),
            metadata=record["about"],
            fallback=tuple(record["fallback"]),
            radii=get_substate(state, "radii"),
            validation_km_per_day=record["validation_km_per_day"],
            train_seconds=record["train_seconds"],
            inference_ms=record["inference_ms"],
        )

    def _to_record(self) -> ModelRecord:
        fits = [
            FitRecord(
                seed=fit.seed,
                epoch=fit.epoch,
                validation_km_per_day=fit.validation_km_per_day,
                software=fit.software,
            )
            for fit in self.fits
        ]
        return ModelRecord(
            name=self.name,
            parameters=self.parameters,
            leads=list(self.leads),
            fits=fits,
            about=self.metadata,
            fallback=list(self.fallback),
            validation_km_per_day=self.validation_km_per_day,
            train_seconds=self.train_seconds,
            inference_ms=self.inference_ms,
            version=VERSIONS["model"],
        )

    def _to_state(self) -> State:
        state = add_prefix("radii", self.radii)
        for fit in self.fits:
            state |= add_prefix(f"seed{fit.seed}", fit.state)
        return state


def _refit(training_set: TrainingSet, parameters: Parameters, fit: Fit) -> Fit:
    """The fit with the state that all the storms give. Its validation error stays that of the first fit."""
    data = training_set.data
    all_storms = Split(train=data.joined(), validation=data.validation)
    epochs = build_model(training_set.spec, parameters).fit(all_storms, fit.seed, Compute())
    *_, last_epoch = filter(None, epochs)
    return fit._replace(state=last_epoch.state)


def _choose_fallback_leads(validation: Labelled, forecast: Floats) -> tuple[int, ...]:
    """The leads at which a corrector's `forecast` is no better than its guidance."""
    guidance_errors = validation.errors_km(validation.samples.guidance[:, 1:])
    gain_km = np.nansum(guidance_errors - validation.errors_km(forecast), axis=0)
    return tuple(validation.samples.leads[gain_km <= 0].tolist())


def replaceable_files(folder: Path, state: State) -> list[Path]:
    """The files of the model that tcsys saved in `folder`. Refuses any other that saving `state` would replace."""
    path = folder / MODEL_RECORD
    _refuse_foreign_record(path)
    model_files = list(listed_files(path, read_record(path) or {}))
    for name in state_file_names(state):
        file = folder / name
        if os.path.lexists(file) and file not in model_files:
            raise UserError(
                f"{file} is not from a tcsys model, and would be overwritten; name another folder"
            )
    return model_files


def _refuse_foreign_record(path: Path) -> None:
    """Raise `UserError` if `path` exists and is not tcsys's, since other programs write a model.json too."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return
    except ValueError:
        record = None
    fields = record if isinstance(record, dict) else {}
    has_model_fields = fields.keys() >= {"format", "fits", "files"}
    # A newer format may have other fields. `read_record` refuses it, with a message that says to upgrade.
    is_newer_format = isinstance(fields.get("format"), int) and fields["format"] > FORMAT
    if not (has_model_fields or is_newer_format):
        raise UserError(
            f"{path} is not from a tcsys model, or is damaged; name another folder, or if it is a study's, run "
            "the study again"
        )
