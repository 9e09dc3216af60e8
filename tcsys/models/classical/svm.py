"""A corrector by support vector regression with a Gaussian kernel."""

import math
from collections.abc import Iterator

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVR

from tcsys.core.sphere import Floats
from tcsys.models.base import Compute, Epoch, Model, State, fit_scaler, get_array, get_scaler, validate
from tcsys.models.targets import TargetTransform, fit_targets
from tcsys.samples.features import corrector_features
from tcsys.samples.samples import Samples
from tcsys.samples.splits import Split

# The most rows of a kernel matrix. Its cost grows with their square, and a storm's neighbouring samples add little.
_MAX_SAMPLES = 4000


class SvmCorrector(Model):
    """One regression for each lead and direction, all on one kernel matrix.

    The state is plain arrays and not scikit-learn's objects, so loading it runs no code.
    """

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch]:
        stride = math.ceil(len(data.train.samples) / _MAX_SAMPLES)
        train = data.train.take(slice(None, None, stride))
        features = corrector_features(train.samples)
        targets, state = fit_targets(self, train)
        state |= fit_scaler("features", features)
        vectors = get_scaler(state, "features")(features)
        kernel = self._kernel(vectors, vectors)

        target_by_output = targets.reshape(len(targets), -1).T
        weights = np.zeros(target_by_output.shape)
        intercepts = np.zeros(len(target_by_output))
        for output, target in enumerate(target_by_output):
            rows = np.flatnonzero(~np.isnan(target))
            if len(rows) == 0:
                continue
            svr = SVR(kernel="precomputed", C=self.parameters["cost"], epsilon=self.parameters["epsilon"])
            svr.fit(kernel[np.ix_(rows, rows)], target[rows])
            weights[output, rows[svr.support_]] = svr.dual_coef_[0]
            intercepts[output] = svr.intercept_[0]
        state |= {"vectors": vectors, "weights": weights.T, "intercepts": intercepts}
        yield validate(self, state, data.validation)

    def predict(self, state: State, samples: Samples) -> Floats:
        features = get_scaler(state, "features")(corrector_features(samples))
        vectors = get_array(state, "vectors")
        weights = get_array(state, "weights")
        batches = np.array_split(features, math.ceil(len(features) / _MAX_SAMPLES))
        weighted_sums = np.vstack([self._kernel(batch, vectors) @ weights for batch in batches])
        outputs = (weighted_sums + get_array(state, "intercepts")).reshape(len(samples), -1, 2)
        return TargetTransform(samples, corrects=True, state=state).to_forecast(outputs)

    def _kernel(self, features: Floats, vectors: Floats) -> Floats:
        gamma = float(self.parameters["gamma"]) / features.shape[1]
        return np.asarray(rbf_kernel(features, vectors, gamma=gamma))
