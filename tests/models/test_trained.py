"""Loading a saved model. tests/study/test_stored_models.py has those of earlier releases."""

from pathlib import Path

import pytest
from learning_data import TRACKS

from tcsys import TrainedModel, UserError, train


def test_a_damaged_or_newer_model_is_refused():
    train("cliper", TRACKS, "2016-2017").save("model")
    Path("model/weights.safetensors").write_bytes(b"other")
    with pytest.raises(UserError, match="not the file that was saved"):
        TrainedModel.load("model")
    Path("model/model.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="has format 99"):
        TrainedModel.load("model")
