"""Which forecasts are scored: the tropical sample, single storms and pairs; and the table of single errors."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known_errors import DEGREE_KM, forecast_rows, moved, noisy_models, one_track, perfect_forecasts
from outcomes import plain_outcome, without_figures  # noqa: F401
from support import DATA, TESTS
from track_files import CASES
from typer.testing import CliRunner

from tcsys import UserError, read_forecasts, read_tracks, score, write_report
from tcsys.cli.main import app
from tcsys.study import results
from tcsys.study.paths import StudyPaths
from tcsys.verify.inputs import prepare_input
from tcsys.verify.scores import VerificationResult

# A storm that goes east along the equator, and a forecast that is a degree further ahead on each day.
STAGES = ["disturbance", "tropical", "subtropical", "extratropical", "tropical", None, "tropical", "tropical"]
TRACK = one_track(0.0, 100.0 + np.arange(8), stage=STAGES, name="Ann")
FORECASTS = forecast_rows(*(("a", day, 24, 101.0 + 2 * day) for day in range(-1, 8)))


def verified(forecasts, tracks, **options):
    return VerificationResult(*prepare_input(forecasts, tracks, **options))


@pytest.mark.parametrize(("option", "n", "km"), [([], "2", 222.4), (["--tropical"], "1", 111.2)])
def test_a_remnant_low_is_left_out_of_the_tropical_sample(option, n, km):
    case = CASES / "verify-no-stage-filter"
    arguments = ["verify", str(case / "a.dat"), "--tracks", str(case / "b.dat"), "--lead", "12", *option]
    row = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.splitlines()[1].split(",")
    assert (row[2], round(float(row[3]), 1)) == (n, km)


def test_every_start_outside_the_tropical_sample_is_counted():
    result = verified(FORECASTS, TRACK, tropical=True)
    assert list(result.errors["init"].dt.day) == [2, 7]
    assert result.scores["tpe_km"].item() == pytest.approx(3.5 * DEGREE_KM)
    counts = result.dropped[["starts", "scored", "no_truth", "no_stage", "not_tropical"]]
    assert counts.to_numpy().tolist() == [[9, 2, 1, 2, 4]]
    assert "no stage for 1 of their 8 fixes (A)" in result.notes[0]


@pytest.mark.parametrize(
    ("stage", "message"), [(None, "give none"), ("extratropical", "no forecast's storm is tropical")]
)
def test_an_empty_tropical_sample_is_refused_with_its_cause(stage, message):
    with pytest.raises(UserError, match=message):
        score(FORECASTS, TRACK.assign(stage=stage), tropical=True)


def test_a_study_scores_the_tropical_sample_and_no_past_position(without_figures):
    past = forecast_rows(("CARQ", 2, -24, 101.0))
    outcome = plain_outcome(TRACK, [FORECASTS, past], {})._replace(tropical=True)
    assert list(results.write(outcome, StudyPaths(Path()))["n"]) == [2]
    assert list(pd.read_csv("results/errors.csv")["start_stage"]) == ["tropical"] * 2
    assert set(pd.read_csv("results/forecasts.csv")["model"]) == {"a"}
    assert "tropical or subtropical" in Path("results/scores.md").read_text()
    assert list(score(pd.concat([FORECASTS, past]), TRACK)["lead"]) == [24]


def test_the_table_of_errors_has_each_forecasts_parts(without_figures):
    track = one_track(0.0, [100.0, 101.0, 102.0], stage="tropical", wind_kt=50, pressure_hpa=990)
    ahead = forecast_rows(("ahead", 0, 24, 103.0), ("ahead", 1, 24, 104.0), wind_kt=60, pressure_hpa=985)
    left = forecast_rows(("left", 0, 24, 101.0), lat=1.0)
    write_report(pd.concat([ahead, left]), track, "out")
    errors = pd.read_csv("out/errors.csv")
    assert errors[["init", "model", "lon", "observed_lon", "common"]].to_numpy().tolist() == [
        ["2020-08-01T00:00", "ahead", 103, 101, True],
        ["2020-08-01T00:00", "left", 101, 101, True],
        ["2020-08-02T00:00", "ahead", 104, 102, False],
    ]
    degrees = errors[["tpe_km", "along_km", "cross_km"]].to_numpy() / DEGREE_KM
    np.testing.assert_allclose(degrees, [[2, 2, 0], [1, 0, -1], [2, 2, 0]], atol=1e-4)
    assert errors.loc[0, ["wind_error_kt", "pressure_error_hpa", "stage"]].tolist() == [10, -5, "tropical"]


def test_a_storm_is_chosen_by_name_or_by_either_identifier(tracks):
    names = {"S201000": "MARIA", "S201100": "MARIA", "S201101": "NORU"}
    tracks = tracks.assign(name=tracks["storm"].map(names))
    forecasts = noisy_models(tracks, a=20).replace({"storm": {"S201101": "07W"}})

    def chosen(*storms, **options):
        return set(verified(forecasts, tracks, storms=storms, **options).errors["storm"])

    assert chosen("Noru") == chosen("s201101") == chosen("07W") == {"S201101"}
    assert chosen("maria", "noru", seasons="2011") == {"S201100", "S201101"}
    with pytest.raises(UserError, match="Maria may be S201000 or S201100"):
        chosen("Maria")
    with pytest.raises(UserError, match="did you mean 'NORU'"):
        chosen("Nuru")


def test_a_pair_is_also_compared_as_if_no_third_model_were_there(tracks):
    pair = noisy_models(tracks[tracks["season"] > 2011], a=100, b=110)
    truth = perfect_forecasts(tracks)
    third = moved(truth[truth["storm"] < "S2016"], "third", 10)
    sparse = moved(truth[truth["storm"] == "S201900"], "sparse", 10)
    among_all = verified(pd.concat([pair, third, sparse]), tracks).differences.set_index(["model", "rival"])
    alone = verified(pair, tracks).differences.iloc[0]
    columns = ["n", "storms", "difference_km", "low_km", "high_km", "p_value", "nearer_pct"]
    found = among_all.loc["a", "b"][[f"pair_{name}" for name in columns]]
    assert list(found) == pytest.approx(list(alone[columns]))
    assert among_all.loc["a", "b"]["storms"] == 48
    assert among_all.loc["a", "sparse"][["n", "pair_n"]].tolist() == [0, 24]
    assert among_all.loc["third", "sparse"]["pair_n"] == 0


def test_a_wind_is_converted_to_the_period_of_each_fix():
    track = one_track(0.0, [100.0] * 4, wind_kt=100, wind_minutes=[1, 1, 10, None])
    forecasts = forecast_rows(*(("a", day, 24, 100.0) for day in range(3)), wind_kt=100, wind_minutes=1)
    result = verified(forecasts, track)
    # WMO's ratio of a 10-minute wind to a 1-minute one is 0.93.
    assert list(result.errors["wind_error_kt"]) == pytest.approx([0, -7, 0], abs=0.3)
    assert result.scores["wind_bias_kt"].item() == pytest.approx(-7 / 3, abs=0.1)
    assert "winds over 1 min were converted" in result.notes[0]
    assert not verified(forecasts, track.assign(wind_minutes=1)).notes


@pytest.mark.slow
@pytest.mark.needs("data")
def test_the_tropical_sample_agrees_with_an_independent_script():
    script = runpy.run_path(str(TESTS.parent / "benchmarks/agency_sample.py"))
    decks = [DATA / f"realtime/nhc_{kind}decks_2005_2016.tar.xz" for kind in "ab"]
    models = ["OFCL", "TVCN", "AVNI"]
    expected = script["mean_errors"](script["sample_errors"](*decks, models))
    forecasts = read_forecasts(decks[0])
    scores = score(forecasts, read_tracks(decks[1]), models=models, leads=script["LEADS"], tropical=True)
    assert len(scores) == len(expected) == 21
    for row in scores.itertuples():
        assert (row.n, row.tpe_km) == pytest.approx(expected[row.model, row.lead], abs=0.1)
