"""A corrector of gradient-boosted trees: one LightGBM model for each lead and direction."""

from collections.abc import Iterator

import lightgbm
import numpy as np

from tcsys.models.base import Compute, Frame, Model, State, array, scaled_targets
from tcsys.samples.features import corrector_features
from tcsys.samples.samples import Samples
from tcsys.samples.splits import Split
from tcsys.tracks.sphere import Floats

_TREES_PER_EPOCH = 20


class BoostedTrees(Model):
    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[tuple[float, State]]:
        given = self.parameters
        options = {
            # Huber's loss keeps a few wild tracks from steering the fit.
            "objective": "huber",
            "alpha": 1.5,
            "boost_from_average": False,
            "learning_rate": given["learning_rate"],
            "num_leaves": given["leaves"],
            "min_data_in_leaf": given["min_leaf"],
            "feature_fraction": given["feature_share"],
            "lambda_l2": given["l2"],
            "max_bin": 63,
            "seed": seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": compute.threads or 0,
            "verbosity": -1,
        }
        features, held = corrector_features(data.train.samples), corrector_features(data.validation.samples)
        targets, scale = scaled_targets(data.train, corrects=True)
        boosters = {}
        for column, target in enumerate(targets.reshape(len(targets), -1).T):
            if (known := ~np.isnan(target)).any():
                boosters[column] = lightgbm.Booster(
                    options, lightgbm.Dataset(features[known], target[known], params=options)
                )

        frame, outputs = Frame(data.validation.samples, corrects=True), np.zeros(data.validation.truth.shape)
        state: State = {"scale": np.array([scale])}
        yield data.validation.error_km_per_day(frame.positions(outputs)), state
        for _ in range(int(given["epochs"])):
            for column, booster in boosters.items():
                grown = booster.current_iteration()
                for _ in range(_TREES_PER_EPOCH):
                    booster.update()
                if booster.current_iteration() > grown:
                    added = booster.predict(held, start_iteration=grown, num_threads=options["num_threads"])
                    outputs.reshape(len(held), -1)[:, column] += np.asarray(added)
                    state = state | {f"trees-{column}": booster.model_to_string()}
            yield data.validation.error_km_per_day(frame.positions(outputs * scale)), state

    def predict(self, state: State, samples: Samples) -> Floats:
        features, outputs = corrector_features(samples), np.zeros((len(samples), 2 * len(samples.leads)))
        for column in range(outputs.shape[1]):
            if isinstance(trees := state.get(f"trees-{column}"), str):
                outputs[:, column] = np.asarray(lightgbm.Booster(model_str=trees).predict(features))
        return Frame(samples, corrects=True).positions(
            outputs.reshape(len(samples), -1, 2) * array(state, "scale")
        )
