"""A corrector that follows the guidance's bias with a Kalman filter, from the errors verified by the start time."""

from collections.abc import Iterator

import numpy as np

from tcsys.core.sphere import Floats
from tcsys.models.base import Compute, Epoch, Model, State, array
from tcsys.models.targets import TargetTransform, fit_frame
from tcsys.samples.extras import VERIFIED
from tcsys.samples.samples import Samples
from tcsys.samples.splits import Split


class Kalman(Model):
    """An error is the training mean, a bias that all storms share, a bias of the storm's own, and noise."""

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch]:
        targets, state = fit_frame(self, data.train)
        state["mean"] = np.ma.masked_invalid(targets).mean(axis=0).filled(0)
        yield Epoch(data.validation.error_km_per_day(self.predict(state, data.validation.samples)), state)

    def predict(self, state: State, samples: Samples) -> Floats:
        given, verified, mean = self.parameters, samples.extras[VERIFIED], array(state, "mean")
        errors = verified[..., :2] / (samples.leads[:, None] * array(state, "scale"))[:, None] - mean[:, None]
        bias = filtered_bias(
            errors,
            verified[..., 2] + samples.leads[:, None],
            verified[..., 3],
            np.array([given["shared_variance"], given["storm_variance"]], dtype=float),
            np.array([given["shared_hours"], given["storm_hours"]], dtype=float),
        )
        return TargetTransform(samples, True, state).forecast(mean + bias)


def filtered_bias(errors: Floats, ages: Floats, own: Floats, variances: Floats, memories: Floats) -> Floats:
    """(..., 2): the sum of the shared and the storm's bias at age 0, given `errors` (..., k, 2), oldest first.

    Each bias is a first-order autoregression with its variance, in units of the noise's, and its memory in hours.
    `ages` and `own` are (..., k). Another storm's own bias counts as noise, and a NaN age is no observation.
    """
    bias, covariance = (
        np.zeros((*ages.shape[:-1], 2, 2)),
        np.broadcast_to(np.diag(variances), (*ages.shape[:-1], 2, 2)),
    )
    waits = np.nan_to_num(-np.diff(ages, append=0))
    for step in range(ages.shape[-1]):
        seen, mine = ~np.isnan(ages[..., step, None]), own[..., step, None] == 1
        sees = np.concatenate([seen, mine], axis=-1)[..., None]
        noise = 1 + variances[1] * ~mine[..., None]
        gain = covariance @ sees / (sees.mT @ covariance @ sees + noise)
        bias = bias + gain * (np.nan_to_num(errors[..., step, None, :]) - sees.mT @ bias)
        covariance = covariance - gain @ sees.mT @ covariance
        kept = np.exp(-waits[..., step, None] / memories)[..., None]
        bias, covariance = kept * bias, kept * covariance * kept.mT + np.diag(variances) * (1 - kept**2)
    return np.asarray(bias.sum(axis=-2))
