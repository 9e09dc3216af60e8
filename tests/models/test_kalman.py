"""The Kalman filter, against Gaussian process regression with the same covariances."""

import numpy as np
import pytest

from tcsys.models.classical.kalman import filtered_bias


def test_the_kalman_filter_agrees_with_solving_for_all_errors_at_once():
    variances = np.array([0.3, 0.8])
    decay_hours = np.array([200.0, 40.0])
    age_hours = np.array([90.0, 60, 60, 36, 24])
    same_storm = np.array([1.0, 0, 1, 0, 1])
    errors = np.random.default_rng(4).normal(size=(5, 2))

    def covariance(hours_apart, both_of_this_storm):
        shared = variances[0] * np.exp(-hours_apart / decay_hours[0])
        of_storm = variances[1] * np.exp(-hours_apart / decay_hours[1])
        return shared + both_of_this_storm * of_storm

    between_errors = covariance(np.abs(age_hours[:, None] - age_hours), np.outer(same_storm, same_storm))
    noise = np.diag(1 + variances[1] * (1 - same_storm))
    expected = covariance(age_hours, same_storm) @ np.linalg.solve(between_errors + noise, errors)

    def pad(values):
        return np.concatenate([np.full_like(values[:2], np.nan), values])

    bias = filtered_bias(pad(errors), pad(age_hours), pad(same_storm), variances, decay_hours)
    assert bias == pytest.approx(expected)
