"""Correctors of gradient-boosted trees: one booster for each lead and direction.

Each library is imported only by the class that uses it.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tcsys.core.sphere import Floats
from tcsys.models.base import Compute, Epoch, Model, State
from tcsys.models.targets import TargetTransform, fit_targets
from tcsys.samples.feature_names import corrector_names
from tcsys.samples.features import corrector_features
from tcsys.samples.samples import Samples
from tcsys.samples.splits import Split

_TREES_PER_EPOCH = 20
# Huber's loss is linear beyond this scaled error, which keeps a few wild tracks from dominating the fit.
_HUBER_DELTA = 1.5
_HISTOGRAM_BINS = 63


class _BoosterEpoch(NamedTuple):
    """One booster after an epoch: its trees in the library's text format, and its outputs for the validation set."""

    trees: str
    validation_outputs: Floats


class _BoostedTrees(Model):
    """The training and forecasting that the two libraries share. An output is one lead's east or north residual."""

    @abstractmethod
    def _boost(
        self,
        features: Floats,
        names: list[str],
        target: Floats,
        validation_features: Floats,
        seed: int,
        threads: int,
    ) -> Iterator[_BoosterEpoch]:
        """Fit one output, yielding after each epoch for as long as it is asked. 0 `threads` means the default."""

    @abstractmethod
    def _predict_output(self, trees: str, features: Floats) -> Floats:
        """(n,): the output of the booster that `trees` holds."""

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch]:
        features = corrector_features(data.train.samples)
        validation_features = corrector_features(data.validation.samples)
        names = corrector_names(data.train.samples.leads.tolist())
        targets, state = fit_targets(self, data.train)
        boosters = {}
        for output, target in enumerate(targets.reshape(len(targets), -1).T):
            has_target = ~np.isnan(target)
            if has_target.any():
                boosters[output] = self._boost(
                    features[has_target],
                    names,
                    target[has_target],
                    validation_features,
                    seed,
                    compute.threads or 0,
                )

        transform = TargetTransform(data.validation.samples, corrects=True, state=state)
        outputs = np.zeros((len(validation_features), 2 * len(data.validation.samples.leads)))
        for _ in range(int(self.parameters["epochs"])):
            for output, booster in boosters.items():
                epoch = next(booster)
                state[f"trees-{output}"] = epoch.trees
                outputs[:, output] = epoch.validation_outputs
            forecast = transform.to_forecast(outputs.reshape(len(outputs), -1, 2))
            yield Epoch(data.validation.error_km_per_day(forecast), dict(state))

    def predict(self, state: State, samples: Samples) -> Floats:
        features = corrector_features(samples)
        outputs = np.zeros((len(samples), 2 * len(samples.leads)))
        for output in range(outputs.shape[1]):
            # An output that had no truth in training has no trees, and leaves the guidance as it is.
            trees = state.get(f"trees-{output}")
            if isinstance(trees, str):
                outputs[:, output] = self._predict_output(trees, features)
        transform = TargetTransform(samples, corrects=True, state=state)
        return transform.to_forecast(outputs.reshape(len(samples), -1, 2))


class LightGbmCorrector(_BoostedTrees):
    def _boost(
        self,
        features: Floats,
        names: list[str],
        target: Floats,
        validation_features: Floats,
        seed: int,
        threads: int,
    ) -> Iterator[_BoosterEpoch]:
        import lightgbm

        options = {
            "objective": "huber",
            "alpha": _HUBER_DELTA,
            "boost_from_average": False,
            "learning_rate": self.parameters["learning_rate"],
            "num_leaves": self.parameters["leaves"],
            "min_data_in_leaf": self.parameters["min_leaf"],
            "feature_fraction": self.parameters["feature_share"],
            "lambda_l2": self.parameters["l2"],
            "max_bin": _HISTOGRAM_BINS,
            "seed": seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": threads,
            "verbosity": -1,
        }
        booster = lightgbm.Booster(
            options, lightgbm.Dataset(features, target, feature_name=names, params=options)
        )
        outputs = np.zeros(len(validation_features))
        while True:
            earlier_trees = booster.current_iteration()
            for _ in range(_TREES_PER_EPOCH):
                booster.update()
            # Only the new trees are evaluated. LightGBM adds none once it finds nothing to split.
            if booster.current_iteration() > earlier_trees:
                change = booster.predict(
                    validation_features, start_iteration=earlier_trees, num_threads=threads
                )
                outputs += np.asarray(change)
            yield _BoosterEpoch(trees=booster.model_to_string(), validation_outputs=outputs)

    def _predict_output(self, trees: str, features: Floats) -> Floats:
        import lightgbm

        return np.asarray(lightgbm.Booster(model_str=trees).predict(features))


class XgBoostCorrector(_BoostedTrees):
    def _boost(
        self,
        features: Floats,
        names: list[str],
        target: Floats,
        validation_features: Floats,
        seed: int,
        threads: int,
    ) -> Iterator[_BoosterEpoch]:
        import xgboost

        options = {
            "objective": "reg:pseudohubererror",
            "huber_slope": _HUBER_DELTA,
            "base_score": 0,
            "learning_rate": self.parameters["learning_rate"],
            "max_depth": self.parameters["depth"],
            "min_child_weight": self.parameters["min_leaf"],
            "colsample_bytree": self.parameters["feature_share"],
            "reg_lambda": self.parameters["l2"],
            "max_bin": _HISTOGRAM_BINS,
            "seed": seed,
            "nthread": threads,
        }
        train = xgboost.DMatrix(features, target, feature_names=names)
        validation = xgboost.DMatrix(validation_features, feature_names=names)
        booster = xgboost.Booster(options, [train, validation])
        while True:
            for _ in range(_TREES_PER_EPOCH):
                booster.update(train, booster.num_boosted_rounds())
            trees = booster.save_raw("json").decode()
            yield _BoosterEpoch(trees=trees, validation_outputs=booster.predict(validation))

    def _predict_output(self, trees: str, features: Floats) -> Floats:
        import xgboost

        booster = xgboost.Booster(model_file=bytearray(trees.encode()))
        return np.asarray(booster.inplace_predict(features))
