"""From tables and cubes (`ModelInputs`) to the samples that one model takes, and to its `TrainingSet`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypedDict

import pandas as pd

from tcsys.core.errors import NoCubes, UserError, describe_unknown
from tcsys.cubes.cubes import CubeLayout, Cubes
from tcsys.models.spec import ModelSpec
from tcsys.samples import extras
from tcsys.samples.samples import Samples, build_samples, label
from tcsys.samples.splits import MIN_STORMS, VALIDATION_SHARE, Split, hold_out
from tcsys.tracks.ensemble import mean_forecast
from tcsys.tracks.tables import join_basis, seasons_of

MEAN_OF_AIDS = "mean-of-aids"
_MAX_AIDS = 100
# Unless it is named, an aid is blended only if it has this share of the starts of the commonest aid.
_MIN_SHARE_OF_STARTS = 0.05
_REGION_CELL_DEGREES = 20


class ModelInputs(NamedTuple):
    """The checked tables and the cubes from which a model's samples are made.

    aids: the models in `guidance` that are used.
    cubes: by their key in `Samples.extras`, ANALYSES or MODEL_FIELDS.
    """

    tracks: pd.DataFrame
    guidance: pd.DataFrame | None = None
    aids: Sequence[str] = ()
    cubes: Mapping[str, Cubes] = {}

    def used_guidance(self) -> pd.DataFrame | None:
        """The forecasts by `aids` of the storms in `tracks`."""
        if self.guidance is None:
            return None
        is_used_aid = self.guidance["model"].isin(self.aids)
        is_used_storm = self.guidance["storm"].isin(self.tracks["storm"].unique())
        return self.guidance[is_used_aid & is_used_storm]

    def guidance_to_correct(self) -> pd.DataFrame | None:
        """The forecasts that a corrector starts from: its one aid, or the plain mean of several."""
        guidance = self.used_guidance()
        if guidance is None or len(self.aids) == 1:
            return guidance
        return mean_forecast(guidance, MEAN_OF_AIDS).assign(basis=join_basis(guidance.get("basis", ())))

    def basis(self) -> str:
        """The labels of hindsight or synthetic data that the guidance and the cubes carry."""
        guidance = self.used_guidance()
        guidance_basis = "" if guidance is None else join_basis(guidance.get("basis", ()))
        cube_bases = [cubes.basis for cubes in self.cubes.values()]
        return join_basis([guidance_basis, *cube_bases])

    def cube_layouts(self) -> dict[str, CubeLayout]:
        return {name: cubes.layout for name, cubes in self.cubes.items()}


class TrainingMetadata(TypedDict):
    """What a model was trained on. It is stored under the key "about", and stored sweeps are found by its digest.

    seasons: those of the training and validation storms, such as "1951-2017".
    area: the `region_cells` in which the training samples start.
    intensity: whether the model forecasts wind and pressure.
    aids: the aid that it corrects, or those that it blends.
    cubes: `Cubes.layout` of each kind of cube that it reads.
    basis: the labels of hindsight or synthetic data that its inputs carried.
    """

    seasons: str
    area: list[int]
    intensity: bool
    aids: list[str]
    cubes: dict[str, CubeLayout]
    basis: str
    train_samples: int
    train_storms: int
    validation_samples: int
    validation_storms: int


class TrainingSet(NamedTuple):
    """A model, and the samples that it is to be trained on."""

    spec: ModelSpec
    data: Split
    metadata: TrainingMetadata


def choose_aids(
    spec: ModelSpec, guidance: pd.DataFrame, named: Sequence[str], tracks: pd.DataFrame
) -> list[str]:
    """The aid to correct, or the aids to blend, given those that the user `named` and the training `tracks`.

    The aid to correct need not be named if the guidance has no other.
    """
    all_aids = sorted(guidance["model"].unique())
    for aid in named:
        if aid not in all_aids:
            raise UserError(describe_unknown("aid", aid, all_aids))
    if spec.needs != "aids":
        aids = list(named or all_aids)
        if len(aids) > 1:
            raise UserError(f"{spec.name} corrects one aid; name one of {', '.join(aids)}")
        return aids
    aids = list(named or _common_aids(guidance, tracks) or all_aids)
    if len(aids) > _MAX_AIDS:
        raise UserError(f"{spec.name} takes at most {_MAX_AIDS} aids, not {len(aids)}; name those to use")
    return sorted(set(aids))


def _common_aids(guidance: pd.DataFrame, tracks: pd.DataFrame) -> list[str]:
    """The aids that forecast these storms often enough to be blended."""
    forecasts = guidance[(guidance["lead"] > 0) & guidance["storm"].isin(tracks["storm"].unique())]
    start_counts = forecasts.drop_duplicates(["model", "storm", "init"])["model"].value_counts()
    is_common = start_counts >= _MIN_SHARE_OF_STARTS * start_counts.max()
    return list(start_counts.index[is_common])


def select_inputs(spec: ModelSpec, inputs: ModelInputs) -> ModelInputs:
    """Keep only the inputs that the model takes. Raises an error if it lacks one."""
    if not spec.corrects:
        return ModelInputs(inputs.tracks)
    if inputs.guidance is None:
        raise UserError(
            f"{spec.name} corrects another model's forecasts, so it needs guidance: "
            "give it an a-deck or a forecast table, as with --guidance"
        )
    if spec.needs != "cubes":
        return inputs._replace(cubes={})
    if not inputs.cubes:
        raise NoCubes(f"{spec.name} needs fields round the storm, and none were given")
    return inputs


def build_model_samples(
    spec: ModelSpec, inputs: ModelInputs, leads: tuple[int, ...], intensity: bool, latest: bool = False
) -> Samples:
    """`build_samples`, with the extras that the model needs. `inputs` come from `select_inputs`."""
    tracks = inputs.tracks
    base_guidance = inputs.guidance_to_correct()
    samples = build_samples(tracks, leads, base_guidance, latest)
    if inputs.guidance is None or base_guidance is None:
        # Only a forecaster predicts intensity.
        return replace(samples, intensity=intensity)
    if len(samples) == 0:
        aid_names = ", ".join(inputs.aids)
        hours = ", ".join(map(str, leads))
        raise UserError(
            f"the guidance has no forecast by {aid_names} for {hours} h from a fix of "
            f"these storms ({seasons_of(tracks)}) that has a day of history"
        )
    if spec.needs == "aids":
        is_sampled_storm = inputs.guidance["storm"].isin(set(samples.storm))
        samples = extras.with_aids(samples, inputs.guidance[is_sampled_storm], inputs.aids)
    if spec.needs == "verified":
        samples = extras.with_verified(samples, tracks, base_guidance)
    for name, cubes in inputs.cubes.items():
        samples = extras.with_cubes(samples, name, cubes)
        if len(samples) == 0:
            raise NoCubes(
                f"no start in {seasons_of(tracks)} has both guidance and all the {name} that it needs"
            )
    return samples


def make_training_set(
    spec: ModelSpec,
    inputs: ModelInputs,
    leads: tuple[int, ...],
    share: float = VALIDATION_SHARE,
    intensity: bool = False,
) -> TrainingSet:
    """Make the model's samples, and keep `share` of the storms for validation. The tracks must hold no test storm."""
    inputs = select_inputs(spec, inputs)
    labelled = label(build_model_samples(spec, inputs, leads, intensity), inputs.tracks)
    if inputs.cubes and _count_storms(labelled.samples) < MIN_STORMS:
        raise NoCubes(f"the fields cover fewer than {MIN_STORMS} of the training storms")
    data = hold_out(labelled, share)
    metadata = TrainingMetadata(
        seasons=str(seasons_of(inputs.tracks)),
        area=sorted(set(region_cells(data.train.samples))),
        intensity=labelled.samples.intensity,
        aids=list(inputs.aids),
        cubes=inputs.cube_layouts(),
        basis=inputs.basis(),
        train_samples=len(data.train.samples),
        train_storms=_count_storms(data.train.samples),
        validation_samples=len(data.validation.samples),
        validation_storms=_count_storms(data.validation.samples),
    )
    return TrainingSet(spec=spec, data=data, metadata=metadata)


def region_cells(samples: Samples) -> list[int]:
    """The 20-degree cell in which each sample starts, numbered eastward from 0 E and row by row from the south."""
    lat, lon = samples.now
    row = (lat + 90) // _REGION_CELL_DEGREES
    column = lon // _REGION_CELL_DEGREES
    cells_in_row = 360 // _REGION_CELL_DEGREES
    return [int(cell) for cell in (row * cells_in_row + column).ravel()]


def _count_storms(samples: Samples) -> int:
    return len(set(samples.storm))
