"""From tables to the samples that a model takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from tcsys.core.errors import NoCubes, UserError, unknown
from tcsys.cubes.cubes import Cubes
from tcsys.models.registry import ModelSpec
from tcsys.samples import extras
from tcsys.samples.samples import Samples, build_samples, label
from tcsys.samples.splits import VALIDATION_SHARE, Split, hold_out
from tcsys.tracks.ensemble import mean_forecast
from tcsys.tracks.tables import joined_basis, seasons_of

MEAN_OF_AIDS = "mean-of-aids"
MAX_AIDS = 100
# Unless it is named, an aid is blended only if it has this share of the starts of the commonest.
_LEAST_SHARE = 0.05


class ModelInputs(NamedTuple):
    """Checked tables, and cubes under their names in `extras`. `aids` are the guidance's models that are used."""

    tracks: pd.DataFrame
    guidance: pd.DataFrame | None = None
    aids: Sequence[str] = ()
    cubes: Mapping[str, Cubes] = {}

    def used_guidance(self) -> pd.DataFrame | None:
        if self.guidance is None:
            return None
        return self.guidance[
            self.guidance["model"].isin(self.aids)
            & self.guidance["storm"].isin(self.tracks["storm"].unique())
        ]

    def to_correct(self) -> pd.DataFrame | None:
        """The one aid, or the plain mean of several."""
        used = self.used_guidance()
        if used is None or len(self.aids) == 1:
            return used
        return mean_forecast(used, MEAN_OF_AIDS).assign(basis=joined_basis(used.get("basis", ())))

    def basis(self) -> str:
        labels = () if (used := self.used_guidance()) is None else used.get("basis", ())
        return joined_basis([joined_basis(labels), *(cubes.basis for cubes in self.cubes.values())])


class TrainingSet(NamedTuple):
    """What a model is trained on. `metadata` is saved with the model."""

    spec: ModelSpec
    data: Split
    metadata: dict[str, Any]


def choose_aids(
    spec: ModelSpec, guidance: pd.DataFrame, named: Sequence[str], tracks: pd.DataFrame
) -> list[str]:
    """The aid to correct, which need not be named if it is alone, or those to blend. `tracks` are for training."""
    present = sorted(guidance["model"].unique())
    if missing := [aid for aid in named if aid not in present]:
        raise UserError(unknown("aid", missing[0], present))
    if spec.needs != "aids":
        if len(named or present) > 1:
            raise UserError(f"{spec.name} corrects one aid; name one of {', '.join(named or present)}")
        return list(named or present)
    if not named:
        usable = guidance[(guidance["lead"] > 0) & guidance["storm"].isin(tracks["storm"].unique())]
        starts = usable.drop_duplicates(["model", "storm", "init"])["model"].value_counts()
        named = list(starts.index[starts >= _LEAST_SHARE * starts.max()]) or present
    if len(named) > MAX_AIDS:
        raise UserError(f"{spec.name} takes at most {MAX_AIDS} aids, not {len(named)}; name those to use")
    return sorted(set(named))


def needed(spec: ModelSpec, inputs: ModelInputs) -> ModelInputs:
    """Only what the model takes."""
    if not spec.corrects:
        return ModelInputs(inputs.tracks)
    if inputs.guidance is None:
        raise UserError(f"{spec.name} corrects another model's forecasts, so it needs guidance")
    if spec.needs == "cubes" and not inputs.cubes:
        raise NoCubes(f"{spec.name} needs fields round the storm, and none were given")
    return inputs if spec.needs == "cubes" else inputs._replace(cubes={})


def model_samples(
    spec: ModelSpec, inputs: ModelInputs, leads: tuple[int, ...], intensity: bool, latest: bool = False
) -> Samples:
    tracks, guidance, aids, cubes = inputs = needed(spec, inputs)
    to_correct = inputs.to_correct()
    samples = replace(
        build_samples(tracks, leads, to_correct, latest), intensity=intensity and not spec.corrects
    )
    if guidance is None or to_correct is None:
        return samples
    if not len(samples):
        raise UserError(
            f"the guidance has no forecast by {', '.join(aids)} for {', '.join(map(str, leads))} h from a fix of "
            f"these storms ({seasons_of(tracks)}) that has a day of history"
        )
    if spec.needs == "aids":
        samples = extras.with_aids(samples, guidance[guidance["storm"].isin(set(samples.storm))], aids)
    if spec.needs == "verified":
        samples = extras.with_verified(samples, tracks, to_correct)
    for name, each in cubes.items():
        if not len(samples := extras.with_cubes(samples, name, each)):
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
    """The inputs's tracks hold the training storms alone."""
    inputs = needed(spec, inputs)
    labelled = label(model_samples(spec, inputs, leads, intensity), inputs.tracks)
    if inputs.cubes and len(set(labelled.samples.storm)) < 2:
        raise NoCubes("the fields cover fewer than 2 of the training storms")
    data = hold_out(labelled, share)
    metadata: dict[str, Any] = {
        "seasons": str(seasons_of(inputs.tracks)),
        "area": sorted(set(squares(data.train.samples))),
        "intensity": labelled.samples.intensity,
        "aids": list(inputs.aids),
        "cubes": {name: cubes.layout for name, cubes in inputs.cubes.items()},
        "basis": inputs.basis(),
    }
    for name, part in data._asdict().items():
        metadata |= {f"{name}_samples": len(part.samples), f"{name}_storms": len(set(part.samples.storm))}
    return TrainingSet(spec, data, metadata)


def squares(samples: Samples) -> list[int]:
    """The number of the 20-degree square in which each sample starts."""
    lat, lon = samples.now
    return list(map(int, ((lat + 90) // 20 * 18 + lon // 20).ravel()))
