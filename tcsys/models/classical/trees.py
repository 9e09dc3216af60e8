"""Correctors of gradient-boosted trees: one booster for each lead and direction."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from tcsys.core.sphere import Floats
from tcsys.models.base import Compute, Epoch, Model, State
from tcsys.models.targets import TargetTransform, fit_frame
from tcsys.samples.features import corrector_features
from tcsys.samples.samples import Samples
from tcsys.samples.splits import Split

_TREES_PER_EPOCH = 20
# Huber's loss keeps a few wild tracks from steering the fit.
_HUBER_KNEE = 1.5
_BINS = 63

# After each epoch: the booster as text, and its outputs for the validation set.
_Growth = Iterator[tuple[str, Floats]]


class _Boosted(Model):
    @abstractmethod
    def _grow(self, features: Floats, target: Floats, held: Floats, seed: int, threads: int) -> _Growth: ...

    @abstractmethod
    def _apply(self, trees: str, features: Floats) -> Floats: ...

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch]:
        features, held = corrector_features(data.train.samples), corrector_features(data.validation.samples)
        targets, state = fit_frame(self, data.train)
        boosters = {
            column: self._grow(features[known], target[known], held, seed, compute.threads or 0)
            for column, target in enumerate(targets.reshape(len(targets), -1).T)
            if (known := ~np.isnan(target)).any()
        }
        frame, outputs = (
            TargetTransform(data.validation.samples, True, state),
            np.zeros(data.validation.truth.shape),
        )
        for _ in range(int(self.parameters["epochs"])):
            for column, booster in boosters.items():
                state[f"trees-{column}"], outputs.reshape(len(held), -1)[:, column] = next(booster)
            yield Epoch(data.validation.error_km_per_day(frame.forecast(outputs)), dict(state))

    def predict(self, state: State, samples: Samples) -> Floats:
        features, outputs = corrector_features(samples), np.zeros((len(samples), 2 * len(samples.leads)))
        for column in range(outputs.shape[1]):
            if isinstance(trees := state.get(f"trees-{column}"), str):
                outputs[:, column] = self._apply(trees, features)
        return TargetTransform(samples, True, state).forecast(outputs.reshape(len(samples), -1, 2))


class LightGbm(_Boosted):
    def _grow(self, features: Floats, target: Floats, held: Floats, seed: int, threads: int) -> _Growth:
        import lightgbm

        given = self.parameters
        options = {
            "objective": "huber",
            "alpha": _HUBER_KNEE,
            "boost_from_average": False,
            "learning_rate": given["learning_rate"],
            "num_leaves": given["leaves"],
            "min_data_in_leaf": given["min_leaf"],
            "feature_fraction": given["feature_share"],
            "lambda_l2": given["l2"],
            "max_bin": _BINS,
            "seed": seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": threads,
            "verbosity": -1,
        }
        booster = lightgbm.Booster(options, lightgbm.Dataset(features, target, params=options))
        outputs = np.zeros(len(held))
        while True:
            grown = booster.current_iteration()
            for _ in range(_TREES_PER_EPOCH):
                booster.update()
            if booster.current_iteration() > grown:
                outputs += np.asarray(booster.predict(held, start_iteration=grown, num_threads=threads))
            yield booster.model_to_string(), outputs

    def _apply(self, trees: str, features: Floats) -> Floats:
        import lightgbm

        return np.asarray(lightgbm.Booster(model_str=trees).predict(features))


class XgBoost(_Boosted):
    def _grow(self, features: Floats, target: Floats, held: Floats, seed: int, threads: int) -> _Growth:
        import xgboost

        given = self.parameters
        options = {
            "objective": "reg:pseudohubererror",
            "huber_slope": _HUBER_KNEE,
            "base_score": 0,
            "learning_rate": given["learning_rate"],
            "max_depth": given["depth"],
            "min_child_weight": given["min_leaf"],
            "colsample_bytree": given["feature_share"],
            "reg_lambda": given["l2"],
            "max_bin": _BINS,
            "seed": seed,
            "nthread": threads,
        }
        train, validation = xgboost.DMatrix(features, target), xgboost.DMatrix(held)
        booster = xgboost.Booster(options, [train, validation])
        while True:
            for _ in range(_TREES_PER_EPOCH):
                booster.update(train, booster.num_boosted_rounds())
            yield booster.save_raw("json").decode(), booster.predict(validation)

    def _apply(self, trees: str, features: Floats) -> Floats:
        import xgboost

        return np.asarray(xgboost.Booster(model_file=bytearray(trees.encode())).inplace_predict(features))
