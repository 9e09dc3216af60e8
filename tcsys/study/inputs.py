"""What a study's models learn from, and how its storms are split."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import pandas as pd

from tcsys.core.errors import NoCubes
from tcsys.cubes.cubes import Cubes
from tcsys.models.aid_choice import choose_aids
from tcsys.models.inputs import ModelInputs
from tcsys.models.spec import ModelSpec
from tcsys.samples.splits import split_into_folds
from tcsys.study.settings import StudySettings
from tcsys.tracks.fixes import default_fixes
from tcsys.tracks.tables import in_seasons


class Fold(NamedTuple):
    """The tracks to train and to test on.

    `number` counts from 1. With a rolling origin it is the test season, and in a plain split by season it is None.
    """

    number: int | None
    train: pd.DataFrame
    test: pd.DataFrame


class LazyCubes:
    """A study's cubes, which are looked for only when a model first needs them.

    The search is slow, so it is made once for all the models and folds, even if it finds none.
    """

    def __init__(self, find_cubes: Callable[[], Mapping[str, Cubes]]) -> None:
        self._find_cubes = find_cubes
        self._cubes: Mapping[str, Cubes] | None = None
        self._error: NoCubes | None = None

    def get(self) -> Mapping[str, Cubes]:
        """The cubes, by the name of their source. Raises NoCubes."""
        if self._error is not None:
            raise self._error
        if self._cubes is None:
            try:
                self._cubes = self._find_cubes()
            except NoCubes as error:
                self._error = error
                raise
        return self._cubes


class StudyInputs(NamedTuple):
    """All that a study's models are trained and tested on.

    guidance: None where there is none, or it is CLIPER's, which each fold makes for itself.
    aid: the aid to correct, or nothing if none is named.
    blend: the aids to blend, or nothing if none are named.
    fixes: the fixes of the day that the study names, if any.
    guidance_pending: why the guidance is not ready for the correctors to be trained. Empty if it is ready.
    """

    settings: StudySettings
    tracks: pd.DataFrame
    guidance: pd.DataFrame | None
    aid: tuple[str, ...]
    blend: tuple[str, ...]
    cubes: LazyCubes
    fixes: pd.DataFrame | None = None
    guidance_pending: str = ""

    def folds(self) -> list[Fold]:
        """The folds of whole storms, those of a rolling origin, or the one fold of a split by season."""
        split = self.settings.split
        if not split.folds:
            no_tracks = self.tracks.iloc[:0]
            train = in_seasons(self.tracks, split.train) if split.train else no_tracks
            whole = Fold(number=None, train=train, test=in_seasons(self.tracks, split.test))
            return _roll_origin(whole) if split.rolling else [whole]
        tracks = in_seasons(self.tracks, split.span)
        storms_by_fold = split_into_folds(tracks["storm"].unique(), split.folds, split.seed)
        folds = []
        for number, test_storms in enumerate(storms_by_fold, start=1):
            is_test = tracks["storm"].isin(test_storms)
            folds.append(Fold(number=number, train=tracks[~is_test], test=tracks[is_test]))
        return folds

    def training_inputs(self, spec: ModelSpec, fold: Fold, guidance: pd.DataFrame | None) -> ModelInputs:
        """What a model takes for training in this fold. `guidance` is the study's, or the fold's CLIPER.

        Raises NoCubes if the model reads cubes and there are none.
        """
        if not spec.corrects or guidance is None:
            return ModelInputs(fold.train, fixes=self.fixes)
        cubes = self.cubes.get() if spec.needs == "cubes" else {}
        named_aids = self.blend if spec.needs == "aids" else self.aid
        fixes = self.fixes if self.settings.fixes else default_fixes(guidance)
        inputs = ModelInputs(tracks=fold.train, guidance=guidance, cubes=cubes, fixes=fixes)
        return choose_aids(spec, inputs, named_aids)


def _roll_origin(whole: Fold) -> list[Fold]:
    """A fold for each test season, which trains on the training seasons and the test seasons before it."""
    folds = []
    for season in sorted(whole.test["season"].unique().tolist()):
        train = pd.concat([whole.train, whole.test[whole.test["season"] < season]])
        folds.append(Fold(number=season, train=train, test=whole.test[whole.test["season"] == season]))
    return folds
