"""A corrector that follows the guidance's bias with a Kalman filter, from the errors verified by the start."""

from collections.abc import Iterator

import numpy as np

from tcsys.core.sphere import Floats
from tcsys.models.base import Compute, Epoch, Model, State, get_array, validate
from tcsys.models.targets import TargetTransform, fit_targets
from tcsys.samples.extras import AGE_HOURS, ERROR_KM, SAME_STORM, VERIFIED
from tcsys.samples.samples import Samples
from tcsys.samples.splits import Split


class KalmanCorrector(Model):
    """An error is the sum of the training mean, a bias that all storms share, the storm's bias, and noise."""

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch]:
        targets, state = fit_targets(self, data.train)
        state["mean"] = np.ma.masked_invalid(targets).mean(axis=0).filled(0)
        yield validate(self, state, data.validation)

    def predict(self, state: State, samples: Samples) -> Floats:
        parameters = self.parameters
        verified = samples.extras[VERIFIED]
        mean_error = get_array(state, "mean")
        lead_hours = samples.leads[:, None]
        km_per_output = lead_hours * get_array(state, "scale")
        bias = filtered_bias(
            errors=verified[..., ERROR_KM] / km_per_output[:, None] - mean_error[:, None],
            # Ages are counted back from the time at which the new forecast is valid.
            age_hours=verified[..., AGE_HOURS] + lead_hours,
            same_storm=verified[..., SAME_STORM],
            variances=np.array([parameters["shared_variance"], parameters["storm_variance"]], dtype=float),
            decay_hours=np.array([parameters["shared_hours"], parameters["storm_hours"]], dtype=float),
        )
        return TargetTransform(samples, corrects=True, state=state).to_forecast(mean_error + bias)


def filtered_bias(
    errors: Floats, age_hours: Floats, same_storm: Floats, variances: Floats, decay_hours: Floats
) -> Floats:
    """The sum of the shared bias and the storm's bias at age 0, (..., 2), east and north.

    Each bias is a first-order autoregression. The bias of another storm counts as noise.

    errors: (..., k, 2), oldest first.
    age_hours: (..., k), with NaN where there is no error.
    same_storm: (..., k), with 1 for an error of the storm that is being forecast.
    variances, decay_hours: (2,), for the shared bias and then the storm's. The noise has a variance of 1.
    """
    _, storm_variance = variances
    stationary_covariance = np.diag(variances)
    # The rows of `bias` are the shared bias and the storm's, and its columns are east and north.
    bias = np.zeros((*age_hours.shape[:-1], 2, 2))
    covariance = np.broadcast_to(stationary_covariance, bias.shape)
    hours_to_next = np.nan_to_num(-np.diff(age_hours, append=0))
    for step in range(age_hours.shape[-1]):
        # Update with this error. The observation operator, (..., 2, 1), says which biases it contains.
        is_observed = ~np.isnan(age_hours[..., step, None])
        is_same_storm = same_storm[..., step, None] == 1
        operator = np.concatenate([is_observed, is_same_storm], axis=-1)[..., None]
        noise_variance = np.where(is_same_storm, 1, 1 + storm_variance)[..., None]
        gain = covariance @ operator / (operator.mT @ covariance @ operator + noise_variance)
        innovation = np.nan_to_num(errors[..., step, None, :]) - operator.mT @ bias
        bias = bias + gain * innovation
        covariance = covariance - gain @ operator.mT @ covariance

        # Advance to the time of the next error, or after the last to age 0.
        decay = np.exp(-hours_to_next[..., step, None] / decay_hours)[..., None]
        bias = decay * bias
        covariance = decay * covariance * decay.mT + stationary_covariance * (1 - decay**2)
    return np.asarray(bias.sum(axis=-2))
