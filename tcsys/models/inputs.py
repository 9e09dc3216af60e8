"""From tables and cubes (`ModelInputs`) to the samples that one model takes, and to its `TrainingSet`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, NotRequired, TypedDict

import pandas as pd

from tcsys.core.errors import NoCubes, UserError
from tcsys.cubes.cubes import CubeLayout, Cubes
from tcsys.models import hindsight
from tcsys.models.registry import DECK_BLEND
from tcsys.models.spec import ModelSpec
from tcsys.models.wind_blend import WindWeights, fit_wind_weights
from tcsys.samples import extras
from tcsys.samples.samples import Samples, build_samples, label
from tcsys.samples.splits import MIN_STORMS, VALIDATION_SHARE, Split, hold_out
from tcsys.tracks.aids import as_received, best_at_hand, kind_of
from tcsys.tracks.ensemble import mean_forecast
from tcsys.tracks.fixes import BEST_TRACK, first_issued
from tcsys.tracks.tables import join_basis, seasons_of
from tcsys.tracks.winds import commonest_period, in_period

MEAN_OF_AIDS = "mean-of-aids"
_REGION_CELL_DEGREES = 20


class ModelInputs(NamedTuple):
    """The checked tables and the cubes from which a model's samples are made.

    tracks: the best tracks. They say which storms are used, and are the truth.
    aids: the models in `guidance` that are used.
    cubes: by their key in `Samples.extras`, ANALYSES or MODEL_FIELDS.
    fixes: the fixes of the day, which give the histories. Without them the best tracks do.
    late_aids: those of `aids` that are taken only from earlier cycles.
    consensus: the one of `aids` from which a blend starts, if any.
    """

    tracks: pd.DataFrame
    guidance: pd.DataFrame | None = None
    aids: Sequence[str] = ()
    cubes: Mapping[str, Cubes] = {}
    fixes: pd.DataFrame | None = None
    late_aids: Sequence[str] = ()
    consensus: str | None = None

    def used_guidance(self) -> pd.DataFrame | None:
        """The forecasts by `aids` of the storms in `tracks`, each under the first start at which it may be used."""
        if self.guidance is None:
            return None
        guidance = self._of_tracked_storms(self.guidance)
        return as_received(guidance[guidance["model"].isin(self.aids)], self.late_aids)

    def used_fixes(self) -> pd.DataFrame | None:
        return None if self.fixes is None else self._of_tracked_storms(self.fixes)

    def guidance_to_correct(self) -> pd.DataFrame | None:
        """What a corrector starts from: its one aid, the best at hand in a deck, or the plain mean of its aids."""
        guidance = self.used_guidance()
        if guidance is None or len(self.aids) == 1:
            return guidance
        basis = join_basis(guidance.get("basis", ()))
        if self.blends_deck:
            guidance = best_at_hand(guidance, self.consensus)
        return mean_forecast(guidance, corrected_name(self.aids, self.consensus)).assign(basis=basis)

    @property
    def blends_deck(self) -> bool:
        """Whether the aids are several of a centre's a-decks, whose kinds are known."""
        return _is_deck(self.aids, self.late_aids, self.consensus)

    def in_wind_period(self, minutes: float | None) -> "ModelInputs":
        """The same inputs with every wind of a known period averaged over `minutes`."""
        return self._replace(
            tracks=in_period(self.tracks, minutes),
            guidance=None if self.guidance is None else in_period(self.guidance, minutes),
            fixes=None if self.fixes is None else in_period(self.fixes, minutes),
        )

    def storms_without_fixes(self) -> list[str]:
        """The storms that are left out only because they have no fixes of the day."""
        if self.fixes is None:
            return []
        guidance = self.used_guidance()
        storms = self.tracks["storm"] if guidance is None else guidance["storm"]
        return sorted(set(storms.unique()) - set(self.fixes["storm"].unique()))

    def basis(self) -> str:
        """The labels of hindsight or synthetic data that the guidance and the cubes carry."""
        guidance = self.used_guidance()
        guidance_basis = "" if guidance is None else join_basis(guidance.get("basis", ()))
        cube_bases = [cubes.basis for cubes in self.cubes.values()]
        return join_basis([guidance_basis, *cube_bases])

    def cube_layouts(self) -> dict[str, CubeLayout]:
        return {name: cubes.layout for name, cubes in self.cubes.items()}

    def _of_tracked_storms(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["storm"].isin(self.tracks["storm"].unique())]


class TrainingMetadata(TypedDict):
    """What a model was trained on. It is stored under the key "about".

    seasons: those of the training and validation storms, such as "1951-2017".
    area: the `region_cells` in which the training samples start.
    intensity: whether the model forecasts wind and pressure.
    aids: the aid that it corrects, or those that it blends.
    cubes: `Cubes.layout` of each kind of cube that it reads.
    basis: the labels of hindsight or synthetic data that its inputs carried.

    These are present only where they apply:

    folds: how many there are, if it is cross-validated. See `tcsys.models.cross_validation`.
    fixes: True if its histories were the fixes of the day, and not best tracks.
    late_aids, consensus: as in `ModelInputs`.
    wind_minutes: the period over which the winds that it takes and gives are averaged.
    from_first_fix: True if it also forecasts from starts with less than 24 h of history.
    wind_weights: how a blend makes a wind from its aids'.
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
    folds: NotRequired[int]
    fixes: NotRequired[bool]
    late_aids: NotRequired[list[str]]
    consensus: NotRequired[str]
    wind_minutes: NotRequired[float]
    from_first_fix: NotRequired[bool]
    wind_weights: NotRequired[WindWeights]


def trial_metadata(metadata: TrainingMetadata) -> TrainingMetadata:
    """The part that bears on a model's trials. Stored sweeps are found by its digest."""
    part = metadata.copy()
    part.pop("wind_minutes", None)
    part.pop("from_first_fix", None)
    part.pop("wind_weights", None)
    return part


class TrainingSet(NamedTuple):
    """A model, and the samples that it is to be trained on."""

    spec: ModelSpec
    data: Split
    metadata: TrainingMetadata


def corrected_name(aids: Sequence[str], consensus: str | None) -> str:
    """What the tables call the guidance that a corrector of these aids starts from."""
    if consensus:
        return f"{consensus}-or-mean"
    return MEAN_OF_AIDS if len(aids) > 1 else "".join(aids)


def select_inputs(spec: ModelSpec, inputs: ModelInputs) -> ModelInputs:
    """Keep only the inputs that the model takes. Raises an error if it lacks one."""
    if not spec.corrects:
        return ModelInputs(inputs.tracks, fixes=inputs.fixes)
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
    spec: ModelSpec,
    inputs: ModelInputs,
    leads: tuple[int, ...],
    intensity: bool,
    latest: bool = False,
    from_first_fix: bool = False,
) -> Samples:
    """`build_samples`, with the extras that the model needs. `inputs` come from `select_inputs`."""
    tracks = inputs.tracks
    base_guidance = inputs.guidance_to_correct()
    fixes = inputs.used_fixes()
    if fixes is not None and fixes.empty:
        raise UserError(
            f"the fixes of the day have none of these storms ({seasons_of(tracks)}); give fixes that do, or "
            f"give {BEST_TRACK!r} as the fixes to start from the best tracks"
        )
    samples = build_samples(tracks, leads, base_guidance, latest, fixes, from_first_fix)
    guidance = inputs.used_guidance()
    if guidance is None or base_guidance is None:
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
        samples = extras.with_aids(samples, guidance, inputs.aids)
    if inputs.blends_deck:
        samples = extras.with_aid_kinds(samples, [kind_of(aid) for aid in inputs.aids])
    if spec.needs == "verified":
        known_tracks = tracks if fixes is None else first_issued(fixes)
        samples = extras.with_verified(samples, known_tracks, base_guidance)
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
    wind_minutes = commonest_period(inputs.tracks)
    inputs = select_inputs(spec, inputs).in_wind_period(wind_minutes)
    samples = build_model_samples(spec, inputs, leads, intensity, from_first_fix=inputs.blends_deck)
    labelled = label(samples, inputs.tracks)
    if inputs.cubes and labelled.samples.storm_count < MIN_STORMS:
        raise NoCubes(f"the fields cover fewer than {MIN_STORMS} of the training storms")
    data = hold_out(labelled, share)
    metadata = TrainingMetadata(
        seasons=str(seasons_of(inputs.tracks)),
        area=sorted(set(region_cells(data.train.samples))),
        intensity=labelled.samples.intensity,
        aids=list(inputs.aids),
        cubes=inputs.cube_layouts(),
        basis=hindsight.without_labels(inputs.basis()),
        train_samples=len(data.train.samples),
        train_storms=data.train.samples.storm_count,
        validation_samples=len(data.validation.samples),
        validation_storms=data.validation.samples.storm_count,
    )
    if inputs.fixes is not None:
        metadata["fixes"] = True
    if inputs.late_aids:
        metadata["late_aids"] = list(inputs.late_aids)
    if inputs.consensus:
        metadata["consensus"] = inputs.consensus
    if wind_minutes:
        metadata["wind_minutes"] = wind_minutes
    guidance = inputs.used_guidance()
    if spec.needs == "aids" and guidance is not None:
        metadata["from_first_fix"] = True
        metadata["wind_weights"] = fit_wind_weights(labelled.samples, guidance, inputs.tracks)
    return TrainingSet(spec=fitted_spec(spec, metadata), data=data, metadata=metadata)


def fitted_spec(spec: ModelSpec, metadata: TrainingMetadata) -> ModelSpec:
    """The model that is fitted under a name. On a centre's a-decks, the blend is a regression and not a network."""
    blends_deck = _is_deck(metadata["aids"], metadata.get("late_aids", ()), metadata.get("consensus"))
    return DECK_BLEND if blends_deck else spec


def _is_deck(aids: Sequence[str], late_aids: Sequence[str], consensus: str | None) -> bool:
    return len(aids) > 1 and bool(consensus or late_aids)


def region_cells(samples: Samples) -> list[int]:
    """The 20-degree cell in which each sample starts, numbered eastward from 0 E and row by row from the south."""
    lat, lon = samples.now
    row = (lat + 90) // _REGION_CELL_DEGREES
    column = lon // _REGION_CELL_DEGREES
    cells_in_row = 360 // _REGION_CELL_DEGREES
    return [int(cell) for cell in (row * cells_in_row + column).ravel()]
