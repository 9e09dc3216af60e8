"""What a study learns from, and how its storms are split."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import pandas as pd

from tcsys.core.errors import NoCubes
from tcsys.cubes.cubes import Cubes
from tcsys.models.inputs import ModelInputs, choose_aids
from tcsys.models.registry import ModelSpec
from tcsys.samples.splits import deal_folds
from tcsys.study.settings import StudySettings
from tcsys.tracks.tables import in_seasons


class Fold(NamedTuple):
    """The tracks to train and to test on. `number` counts from 1, and is None in a split by season."""

    number: int | None
    train: pd.DataFrame
    test: pd.DataFrame


class StudyInputs(NamedTuple):
    """
    guidance: None where there is none, or it is CLIPER's. `aid` is the one to correct, and `blend` those to blend.
    cubes: gives them or the reason why there are none, and is called only for a model that needs them.
    waiting: why the correctors cannot be trained yet, if they cannot.
    """

    settings: StudySettings
    tracks: pd.DataFrame
    guidance: pd.DataFrame | None
    aid: tuple[str, ...]
    blend: tuple[str, ...]
    cubes: Callable[[], Mapping[str, Cubes] | NoCubes]
    waiting: str = ""

    @property
    def corrects_cliper(self) -> bool:
        return self.settings.guidance is not None and self.settings.guidance.source == "cliper"

    def folds(self) -> list[Fold]:
        split = self.settings.split
        if not split.folds:
            train = in_seasons(self.tracks, split.train) if split.train else self.tracks.iloc[:0]
            return [Fold(None, train, in_seasons(self.tracks, split.test))]
        tracks = in_seasons(self.tracks, split.span)
        held = (
            tracks["storm"].isin(storms)
            for storms in deal_folds(tracks["storm"].unique(), split.folds, split.seed)
        )
        return [Fold(number, tracks[~test], tracks[test]) for number, test in enumerate(held, 1)]

    def evidence(self, spec: ModelSpec, fold: Fold, guidance: pd.DataFrame | None) -> ModelInputs:
        """For training. `guidance` is the study's, or the fold's CLIPER."""
        if not spec.corrects or guidance is None:
            return ModelInputs(fold.train)
        cubes = self.cubes() if spec.needs == "cubes" else {}
        if isinstance(cubes, NoCubes):
            raise cubes
        aids = choose_aids(spec, guidance, self.blend if spec.needs == "aids" else self.aid, fold.train)
        return ModelInputs(fold.train, guidance, aids, cubes)
