"""A corrector by support vector regression with a Gaussian kernel."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVR

from tcsys.core.sphere import Floats
from tcsys.models.base import Compute, Epoch, Model, State, array, fit_scaler, scaler
from tcsys.models.targets import TargetTransform, fit_frame
from tcsys.samples.features import corrector_features
from tcsys.samples.samples import Samples
from tcsys.samples.splits import Split

# The cost grows with the square of this, and a storm's neighbouring samples add little.
_MAX_SAMPLES = 4000


class SupportVectors(Model):
    """All leads and directions share one kernel matrix. The state is plain arrays, so loading it runs no code."""

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch]:
        train = data.train.take(slice(None, None, -(-len(data.train.samples) // _MAX_SAMPLES)))
        features, (targets, state) = corrector_features(train.samples), fit_frame(self, train)
        state |= fit_scaler("features", features)
        vectors = scaler(state, "features")(features)
        kernel, columns = self._kernel(vectors, vectors), targets.reshape(len(targets), -1).T
        weights, intercepts = np.zeros(columns.shape), np.zeros(len(columns))
        for column, target in enumerate(columns):
            if len(known := np.flatnonzero(~np.isnan(target))):
                machine = SVR(
                    kernel="precomputed", C=self.parameters["cost"], epsilon=self.parameters["epsilon"]
                )
                machine.fit(kernel[np.ix_(known, known)], target[known])
                weights[column, known[machine.support_]] = machine.dual_coef_[0]
                intercepts[column] = machine.intercept_[0]
        state |= {"vectors": vectors, "weights": weights.T, "intercepts": intercepts}
        yield Epoch(data.validation.error_km_per_day(self.predict(state, data.validation.samples)), state)

    def predict(self, state: State, samples: Samples) -> Floats:
        features = scaler(state, "features")(corrector_features(samples))
        blocks = np.array_split(features, -(-len(features) // _MAX_SAMPLES))
        sums = np.vstack(
            [self._kernel(rows, array(state, "vectors")) @ array(state, "weights") for rows in blocks]
        )
        return TargetTransform(samples, True, state).forecast(
            (sums + array(state, "intercepts")).reshape(len(samples), -1, 2)
        )

    def _kernel(self, rows: Floats, vectors: Floats) -> Floats:
        return np.asarray(rbf_kernel(rows, vectors, gamma=float(self.parameters["gamma"]) / rows.shape[1]))
