"""Forecasts from what was known on the day, and the labels of those that knew more. The decks are synthetic."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from learning_data import GUIDANCE, TRACKS, position_errors
from support import synthetic_deck, table, tcsys

from tcsys import TrainedModel, UserError, predict, read_fixes, score, train
from tcsys.models import hindsight
from tcsys.samples.samples import build_samples
from tcsys.tracks.tables import to_csv

DECK = synthetic_deck(TRACKS)
CARQ = DECK[DECK["model"] == "CARQ"]
TRAINING = "2014-2017"
STORM = "S201903"
RELEASED = Path(__file__).parents[1] / "data/release-0.1.0"


@pytest.fixture(scope="module")
def models():
    return {
        "correct-blend": train("correct-blend", TRACKS, TRAINING, DECK),
        "correct-kalman": train("correct-kalman", TRACKS, TRAINING, DECK, "AVNI"),
        "cliper": train("cliper", TRACKS, TRAINING, fixes=CARQ),
    }


def test_each_cycle_has_the_history_that_it_was_issued_with():
    rows = [(0, -24 + 6 * step, 10 + step) for step in range(5)]
    rows += [(6, -24 + 6 * step, 21 + step) for step in range(5)]
    fixes = pd.DataFrame(rows, columns=["hour", "lead", "lat"]).assign(storm="A", model="CARQ", lon=140.0)
    fixes["init"] = pd.Timestamp(2020, 1, 1) + pd.to_timedelta(fixes["hour"], unit="h")
    fixes["pressure_hpa"] = np.where(fixes["lead"] == 0, 1000 - fixes["hour"], np.nan)
    history = build_samples(TRACKS, (24,), fixes=fixes).history
    np.testing.assert_array_equal(
        history[:, -6:, 0], [[np.nan, 10, 11, 12, 13, 14], [10, 21, 22, 23, 24, 25]]
    )
    np.testing.assert_array_equal(history[1, -2:, 3], [1000, 994])
    np.testing.assert_array_equal(
        build_samples(TRACKS, (24,), latest=True, fixes=fixes).history[0, -5:], history[1, -5:]
    )


def test_fixes_under_other_identifiers_are_matched_without_a_word_on_other_storms(models, capsys):
    renamed = CARQ.assign(storm="vitals-" + CARQ["storm"])
    southern = renamed.assign(storm="south-" + CARQ["storm"], lat=-CARQ["lat"])
    forecasts = predict(models["cliper"], TRACKS, "2019", fixes=pd.concat([renamed, southern]))
    assert "south-" not in capsys.readouterr().err
    pd.testing.assert_frame_equal(forecasts, predict(models["cliper"], TRACKS, "2019", fixes=CARQ))


@pytest.mark.parametrize("name", ["correct-blend", "correct-kalman", "cliper"])
def test_rewriting_a_test_storms_best_track_changes_no_forecast(models, name):
    rewritten = TRACKS.copy()
    is_storm = rewritten["storm"] == STORM
    rewritten.loc[is_storm, ["lat", "lon", "wind_kt", "pressure_hpa"]] += np.random.default_rng(0).uniform(
        1, 3, (is_storm.sum(), 4)
    )
    rewritten = rewritten.drop(rewritten.index[is_storm][:6])
    fixes = CARQ if name == "cliper" else None
    forecasts = predict(models[name], TRACKS, "2019", DECK, fixes=fixes)
    assert STORM in set(forecasts["storm"])
    assert "basis" not in forecasts
    pd.testing.assert_frame_equal(predict(models[name], rewritten, "2019", DECK, fixes=fixes), forecasts)

    with_hindsight = [
        predict(models[name], tracks, "2019", DECK, fixes="best-track") for tracks in (TRACKS, rewritten)
    ]
    assert not with_hindsight[0].equals(with_hindsight[1])
    assert set(with_hindsight[0]["basis"]) == {hindsight.BEST_TRACK}


def test_the_blend_uses_nothing_that_a_forecaster_lacked_at_the_start(models):
    start = TRACKS.loc[TRACKS["storm"] == STORM, "time"].iloc[8]

    def forecast(is_changed):
        deck = DECK.assign(lat=DECK["lat"] + is_changed, wind_kt=DECK["wind_kt"] + 10 * is_changed)
        forecasts = predict(models["correct-blend"], TRACKS, "2019", deck)
        return forecasts[forecasts["init"] == start]

    unchanged = forecast(False)
    is_late = (DECK["model"] == "AVNO") & (DECK["init"] == start)
    is_official = DECK["model"].isin(["OFCL", "OFCI"])
    assert len(unchanged) == 3
    pd.testing.assert_frame_equal(forecast((DECK["init"] > start) | is_late | is_official), unchanged)
    assert not forecast((DECK["model"] == "AVNO") & (DECK["init"] < start)).equals(unchanged)


def test_the_blend_beats_a_consensus_that_holds_a_biased_aid_and_blends_the_wind(models, tmp_path):
    model = models["correct-blend"]
    assert model.metadata["aids"] == ["AVNI", "AVNO", "HWFI", "TVCN"]
    forecasts = predict(model, TRACKS, "2018-2019", DECK)
    assert position_errors(forecasts)[72] < 0.7 * position_errors(DECK[DECK["model"] == "TVCN"])[72]

    valid = forecasts.assign(time=forecasts["init"] + pd.to_timedelta(forecasts["lead"], unit="h"))
    pairs = valid.merge(TRACKS, on=["storm", "time"])
    # Each aid's wind is 30% too weak, with a noise of 5 kt.
    assert (pairs["wind_kt_x"] - pairs["wind_kt_y"]).abs().mean() < 5
    model.save(tmp_path / "blend")
    pd.testing.assert_frame_equal(predict(tmp_path / "blend", TRACKS, "2018-2019", DECK), forecasts)


def test_the_blend_forecasts_from_a_storms_first_fix(models):
    vitals = CARQ[CARQ["lead"] == 0]
    forecasts = predict(models["correct-blend"], TRACKS, "2019", DECK, fixes=vitals)
    first = forecasts[forecasts["init"] == forecasts["storm"].map(TRACKS.groupby("storm")["time"].min())]
    assert first["storm"].nunique() == 8
    consensus = DECK[DECK["model"] == "TVCN"].merge(first[["storm", "init", "lead"]])
    assert position_errors(first)[72] < position_errors(consensus)[72]


def test_hindsight_is_not_ranked_against_a_forecast_of_the_day_but_is_against_a_hindcast():
    def ranks(guidance):
        model = train("correct-svm", TRACKS, "2017", guidance)
        both = pd.concat([guidance, predict(model, TRACKS, "2018-2019", guidance)])
        return score(both, TRACKS, "2018-2019", leads=[72]).set_index("model")["rank"]

    assert ranks(GUIDANCE)["correct-svm"] != "best"
    assert ranks(GUIDANCE.assign(basis="hindcast"))["correct-svm"] == "best"


def test_a_released_model_keeps_to_the_best_track_though_its_guidance_has_carq():
    model = TrainedModel.load(RELEASED / "models/correct-blend")
    guidance = pd.concat([GUIDANCE, GUIDANCE.assign(model="other")])
    pd.testing.assert_frame_equal(
        predict(model, TRACKS, "2019", pd.concat([guidance, CARQ[GUIDANCE.columns]])),
        predict(model, TRACKS, "2019", guidance),
    )


def test_a_model_takes_and_gives_winds_of_the_period_that_it_was_trained_on():
    ten_minute = TRACKS.assign(wind_minutes=10)
    one_minute = TRACKS.assign(wind_kt=TRACKS["wind_kt"] / 0.928, wind_minutes=1)
    model = train("persistence", ten_minute, "2017", intensity=True)
    forecasts = predict(model, one_minute, "2019")
    assert set(forecasts["wind_minutes"]) == {10}
    np.testing.assert_allclose(forecasts["wind_kt"], predict(model, ten_minute, "2019")["wind_kt"], rtol=1e-3)


def test_fixes_of_other_storms_are_refused_and_missing_ones_are_named(models, capsys):
    with pytest.raises(UserError, match="fixes of the day have none of these storms"):
        predict(models["cliper"], TRACKS, "2019", fixes=CARQ[CARQ["init"] < "2019"])
    predict(models["cliper"], TRACKS, "2019", fixes=CARQ[CARQ["storm"] != STORM])
    assert f"no fixes of the day are left out (1, such as {STORM})" in capsys.readouterr().err


@pytest.mark.slow
def test_a_live_deck_needs_no_best_track_and_has_no_label(models):
    start = TRACKS.loc[TRACKS["storm"] == STORM, "time"].iloc[8]
    Path("deck.csv").write_text(to_csv(DECK[(DECK["storm"] == STORM) & (DECK["init"] <= start)]))
    models["correct-blend"].save("blend")
    live = table(tcsys("predict", "blend", "--guidance", "deck.csv", "--latest"))
    assert "basis" not in live
    expected = predict(models["correct-blend"], TRACKS, "2019", DECK).query("init == @start")
    np.testing.assert_allclose(
        live[["lat", "lon", "wind_kt"]], expected[["lat", "lon", "wind_kt"]], atol=0.01
    )


@pytest.mark.parametrize("has_fixes_key", [False, True])
def test_a_study_takes_the_fixes_as_predict_does(project, has_fixes_key):
    (project.folder / "deck.csv").write_text(to_csv(DECK))
    (project.folder / "tracks.csv").write_text(to_csv(TRACKS))
    vitals = project.folder / "vitals.csv"
    vitals.write_text(to_csv(TRACKS.assign(lat=TRACKS["lat"] + 0.1)))
    project.study(
        split={"train": "2016-2017", "test": "2019"},
        guidance={"source": "files", "paths": "deck.csv"},
        models=["persistence", "correct-blend"],
        **({"fixes": "vitals.csv"} if has_fixes_key else {}),
    )
    study = project.open()
    blend = study.sweep()["correct-blend"]
    outcome = study.outcome()
    forecasts = outcome.forecasts_in("test").set_index("model")
    expected = predict(blend, TRACKS, "2019", DECK, fixes=read_fixes(vitals) if has_fixes_key else None)
    np.testing.assert_allclose(
        forecasts.loc["correct-blend", ["lat", "lon"]], expected[["lat", "lon"]], atol=0.01
    )
    assert "TVCN-or-mean" in forecasts.index
    assert any("arrive late: AVNO" in note for note in outcome.notes)
    labelled = forecasts.index[
        forecasts.get("basis", pd.Series(index=forecasts.index)) == hindsight.BEST_TRACK
    ]
    assert set(labelled) == (set() if has_fixes_key else {"persistence"})


def test_a_live_forecast_passes_over_a_cycle_that_ends_before_its_leads(models):
    start = TRACKS.loc[TRACKS["storm"] == STORM, "time"].iloc[8]
    deck = DECK[(DECK["storm"] == STORM) & (DECK["init"] <= start)]
    deck = deck[(deck["init"] < start) | (deck["lead"] <= 0)]
    forecasts = predict(models["correct-kalman"], None, guidance=deck, latest=True)
    assert set(forecasts["init"]) == {start - pd.Timedelta(hours=6)}


def test_hindsight_does_not_come_in_unsaid(models, capsys):
    with pytest.raises(UserError, match="not taken for fixes of the day"):
        predict(models["cliper"], TRACKS, "2019", fixes=TRACKS.assign(stage="tropical"))
    with pytest.raises(UserError, match="was trained on fixes of the day"):
        train("cliper", TRACKS, TRAINING, like=models["cliper"])
    train("correct-blend", TRACKS, "2017", DECK, ["AVNI", "AVNO", "OFCL", "TVCN"])
    assert "more than a forecaster had at the start: AVNO, OFCL." in capsys.readouterr().err
