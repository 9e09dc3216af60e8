"""Cross-validation over seasons, for a training set so small that its validation storms could not choose soundly.

The training storms are dealt by season into folds. A fit is then one model for each fold, trained on the other folds,
and its forecast is their mean. Their errors on the folds that they did not see choose the epoch and the settings. The
validation storms choose nothing, so they size the radii and decide the fallback without bias.
"""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from tcsys.core.sphere import Floats
from tcsys.models.base import Compute, Epoch, Model, State, add_prefix, get_substate
from tcsys.models.inputs import TrainingSet
from tcsys.samples.histories import LAT
from tcsys.samples.samples import Labelled, Samples
from tcsys.samples.splits import Split, hold_out
from tcsys.tracks.ensemble import mean_position
from tcsys.tracks.tables import season_of

# A training set is cross-validated if it has fewer samples than this, and enough storms and seasons to divide.
_MAX_SAMPLES = 1000
_MIN_STORMS = 50
_MIN_FOLDS = 3
_MAX_FOLDS = 5
# The least share of the storms that is kept for validation, since a 90% radius needs many.
_MIN_VALIDATION_SHARE = 0.2

# A network keeps its prepared tensors for as long as their samples exist, so each set of folds is made only once.
_FOLDS: WeakKeyDictionary[Samples, list[Split]] = WeakKeyDictionary()


def cross_validate_if_small(training_set: TrainingSet) -> TrainingSet:
    """The training set with "folds" in its metadata and more validation storms, if it is small. Else it as it is.

    A model that has no search space chooses too little to need this.
    """
    metadata = training_set.metadata
    storm_count = metadata["train_storms"] + metadata["validation_storms"]
    sample_count = metadata["train_samples"] + metadata["validation_samples"]
    if not training_set.spec.space or sample_count >= _MAX_SAMPLES or storm_count < _MIN_STORMS:
        return training_set
    share = max(metadata["validation_storms"] / storm_count, _MIN_VALIDATION_SHARE)
    data = hold_out(training_set.data.joined(), share)
    fold_count = min(len(np.unique(_seasons(data.train.samples))), _MAX_FOLDS)
    if fold_count < _MIN_FOLDS:
        return training_set
    metadata = metadata.copy()
    metadata["train_samples"] = len(data.train.samples)
    metadata["train_storms"] = data.train.samples.storm_count
    metadata["validation_samples"] = len(data.validation.samples)
    metadata["validation_storms"] = data.validation.samples.storm_count
    metadata["folds"] = fold_count
    return training_set._replace(data=data, metadata=metadata)


class CrossValidated(Model):
    """One `model` for each of `fold_count` folds. Their states are under "fold0", "fold1" and so on."""

    def __init__(self, model: Model, fold_count: int) -> None:
        super().__init__(model.spec, model.parameters)
        self._model = model
        self._fold_count = fold_count

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch | None]:
        """Train the folds' models an epoch at a time. This does not read `data.validation`."""
        folds = _split_by_season(data.train, self._fold_count)
        # Each fold has its own seed, or all would start from the same weights.
        fits = [
            self._model.fit(fold, seed * len(folds) + number, compute) for number, fold in enumerate(folds)
        ]
        verified_counts = [np.count_nonzero(~np.isnan(fold.validation.truth[..., LAT])) for fold in folds]
        while True:
            errors = []
            state: State = {}
            for number, fit in enumerate(fits):
                for result in fit:
                    if result is not None:
                        break
                    yield None
                else:
                    return
                error, fold_state = result
                errors.append(error)
                state |= add_prefix(f"fold{number}", fold_state)
            yield Epoch(float(np.average(errors, weights=verified_counts)), state)

    def predict(self, state: State, samples: Samples) -> Floats:
        fold_states = [get_substate(state, f"fold{number}") for number in range(self._fold_count)]
        return mean_position(
            np.stack([self._model.predict(fold_state, samples) for fold_state in fold_states])
        )


def _split_by_season(data: Labelled, fold_count: int) -> list[Split]:
    """For each fold, the other seasons to train on and its own to validate. Seasons are dealt to the folds in turn."""
    if data.samples not in _FOLDS:
        _, season_number = np.unique(_seasons(data.samples), return_inverse=True)
        is_in_fold = [season_number % fold_count == fold for fold in range(fold_count)]
        _FOLDS[data.samples] = [
            Split(train=data.take(~rows), validation=data.take(rows)) for rows in is_in_fold
        ]
    return _FOLDS[data.samples]


def _seasons(samples: Samples) -> "pd.Series[int]":
    """The season of each sample, from its storm's first."""
    starts = pd.DataFrame({"storm": samples.storm, "init": samples.init, "lat": samples.history[:, -1, LAT]})
    first = starts.sort_values("init").groupby("storm").transform("first").sort_index()
    return season_of(first["init"], southern=first["lat"] < 0)
