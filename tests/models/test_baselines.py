"""CLIPER against scikit-learn's ridge regression. The tracks are synthetic."""

import numpy as np
from learning_data import TRACKS
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures

from tcsys.models.base import Compute, get_scaler
from tcsys.models.classical import baselines
from tcsys.models.inputs import ModelInputs, make_training_set
from tcsys.models.registry import MODELS
from tcsys.models.targets import fit_targets
from tcsys.samples.features import cliper_features


def test_cliper_fits_each_output_to_the_samples_that_have_it(monkeypatch):
    monkeypatch.setattr(baselines, "_RIDGE_PENALTIES", (100.0,))
    monkeypatch.setattr(baselines, "_SAMPLES_AT_ONCE", 50)
    tracks = TRACKS.assign(wind_kt=TRACKS["wind_kt"].mask(TRACKS.index % 17 == 0))
    spec = MODELS["cliper"]
    data = make_training_set(spec, ModelInputs(tracks), (24, 72), intensity=True).data
    model = baselines.Cliper(spec, {})
    ((_, state),) = model.fit(data, 0, Compute())

    targets, _ = fit_targets(model, data.train)
    features = get_scaler(state, "features")(cliper_features(data.train.samples))
    terms = PolynomialFeatures(2).fit_transform(features)
    assert len(set(np.isnan(targets).sum(axis=0).ravel())) >= 4
    for lead, quantity in np.ndindex(targets.shape[1:]):
        target = targets[:, lead, quantity]
        known = ~np.isnan(target)
        ridge = Ridge(100, fit_intercept=False).fit(terms[known], target[known])
        np.testing.assert_allclose(state["weights"][:, lead, quantity], ridge.coef_, atol=1e-8)
