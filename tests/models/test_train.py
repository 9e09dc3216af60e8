"""`train`'s options, its fallback to the guidance, and the tracks that it refuses."""

import pandas as pd
import pytest
from learning_data import GUIDANCE, TRACKS, position_errors

from tcsys import UserError, predict, train
from tcsys.models.api import fit_epochs
from tcsys.models.base import Compute
from tcsys.models.inputs import ModelInputs, make_training_set
from tcsys.models.registry import MODELS


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("correct-bilstm", marks=pytest.mark.slow),
        "correct-svm",
        "correct-lightgbm",
        "correct-kalman",
        pytest.param("correct-blend", marks=pytest.mark.slow),
    ],
)
def test_a_corrector_falls_back_where_the_guidance_is_perfect_and_fills_no_gap(name, capsys):
    perfect = TRACKS.assign(init=TRACKS["time"] - pd.Timedelta(hours=24), lead=24, model="drifting")
    guidance = pd.concat([GUIDANCE[GUIDANCE["lead"] != 24], perfect[GUIDANCE.columns]])
    in_gap = (guidance["lead"] == 48) & guidance["storm"].str.startswith("S2019")
    guidance = guidance[~in_gap]
    model = train(name, TRACKS, "2015-2017", guidance, seeds=1)
    assert model.fallback == (24,)
    assert "did not beat its guidance on validation at 24 h" in capsys.readouterr().err
    errors = position_errors(predict(model, TRACKS, "2019", guidance))
    assert list(errors.index) == [24, 72]
    assert errors[24] < 1e-6
    assert errors[72] < 0.9 * position_errors(guidance)[72]


def test_absolute_positions_are_a_setting():
    spec = MODELS["correct-lightgbm"]
    training_set = make_training_set(spec, ModelInputs(TRACKS, GUIDANCE, ["drifting"]), (24, 48, 72))

    def errors_by_epoch(target):
        fits = fit_epochs(training_set, {**spec.defaults, "target": target}, 0, Compute())
        return [best.validation_km_per_day for best in fits]

    residual_errors = errors_by_epoch("residual")
    absolute_errors = errors_by_epoch("absolute")
    assert absolute_errors[-1] < absolute_errors[0] / 3
    assert absolute_errors[-1] > 3 * residual_errors[-1]


@pytest.mark.parametrize("name", ["cliper", pytest.param("gru", marks=pytest.mark.slow)])
def test_wind_and_pressure_to_120_hours(name):
    tracks = TRACKS.assign(wind_kt=TRACKS["wind_kt"].mask(TRACKS["season"].isin([2010, 2018])))

    def forecast(model_name):
        model = train(model_name, tracks, "2010-2017", leads=[120], intensity=True)
        return predict(model, tracks, "2018-2019")

    def mean_absolute_error(table, column):
        valid_time = table["init"] + pd.to_timedelta(table["lead"], unit="h")
        pairs = table.assign(time=valid_time).merge(TRACKS, on=["storm", "time"], suffixes=("", "_true"))
        return (pairs[column] - pairs[f"{column}_true"]).abs().mean()

    forecasts = forecast(name)
    persistence = forecast("persistence")
    assert list(forecasts["lead"].unique()) == list(range(6, 121, 6))
    assert forecasts["wind_kt"].isna().equals(forecasts["init"] < "2019")
    for column in ("wind_kt", "pressure_hpa"):
        assert mean_absolute_error(forecasts, column) < 0.3 * mean_absolute_error(persistence, column)


def test_two_agencies_copies_of_the_storms_are_refused():
    other = TRACKS.assign(storm="other " + TRACKS["storm"], lat=TRACKS["lat"] + 0.2)
    with pytest.raises(UserError, match="same storms twice"):
        train("cliper", pd.concat([TRACKS, other]), "2010-2017")
