"""The table of models, what it imports, and adding to it."""

import subprocess
import sys
from unittest.mock import patch

import pytest
from learning_data import GUIDANCE, TRACKS, position_errors

import tcsys
from tcsys import UserError, predict, train
from tcsys.models.registry import MODELS
from tcsys.models.spec import ModelSpec


class Unchanged(tcsys.Model):
    def fit(self, data, seed, compute):
        yield data.validation.error_km_per_day(self.predict({}, data.validation.samples)), {}

    def predict(self, state, samples):
        return samples.guidance[:, 1:, :2]


@pytest.fixture(autouse=True)
def _restore_registry():
    with patch.dict(MODELS):
        yield


def modules_loaded_by(statement):
    code = f"import sys; {statement}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_the_papers_26_variants_are_built_in():
    recurrent = ["rnn", "gru", "lstm", "lstm-fecam"]
    attention = ["transformer", "informer", "informer-lstm", "lfinformer"]
    correctors = ["svm", "xgboost", "lightgbm", "kalman"]
    for network in ("linear", "gru", "bilstm", "transformer"):
        correctors += [network, f"{network}-no-tn"]
    for cell in ("convlstm", "convgru"):
        correctors += [f"{cell}-{join}" for join in ("wdl", "nfm", "xdeepfm")]
    variants = {*recurrent, *attention, *(f"correct-{name}" for name in correctors)}
    assert len(variants) == 26
    assert variants <= MODELS.keys()


def test_the_correctors_are_named_so():
    for name, spec in MODELS.items():
        assert spec.corrects == name.startswith("correct-")


def test_the_registry_loads_no_numerical_library():
    assert "numpy" not in modules_loaded_by("import tcsys.models.registry")


def test_the_training_core_needs_no_cluster_library():
    loaded = modules_loaded_by("import tcsys.models.api, tcsys.models.neural.model, tcsys.sweep.gpu_check")
    assert "torch" in loaded
    assert not {"ray", "pydantic", "lightgbm", "xgboost", "sklearn", "netCDF4", "pyproj"} & loaded


def test_one_row_adds_a_model_and_it_needs_no_search_space():
    MODELS["unchanged"] = ModelSpec("unchanged", lambda: Unchanged, corrects=True)
    train("unchanged", TRACKS, "2016-2017", GUIDANCE).save("model")
    errors = position_errors(predict("model", TRACKS, "2019", GUIDANCE))
    assert errors[24] == pytest.approx(105, abs=10)


def test_a_plugin_is_a_corrector_if_its_name_says_so():
    tcsys.register("correct-unchanged", Unchanged)
    tcsys.register("unchanged", Unchanged)
    assert MODELS["correct-unchanged"].corrects
    assert not MODELS["unchanged"].corrects


@pytest.mark.parametrize(
    ("name", "model", "message"),
    [
        ("My model", Unchanged, "lower-case letters"),
        ("gru", Unchanged, "already has a model called gru"),
        ("mine", dict, "must be a subclass"),
    ],
)
def test_a_bad_registration_is_refused(name, model, message):
    with pytest.raises(UserError, match=message):
        tcsys.register(name, model)
