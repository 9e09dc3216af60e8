"""`tcsys.features`: each name is on the right values, and the rows are `predict`'s."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from learning_data import GUIDANCE, TRACKS
from pyproj import Geod
from support import synthetic_deck

from tcsys import UserError, features, predict, train
from tcsys.models.api import check_inputs
from tcsys.models.base import Compute
from tcsys.models.inputs import make_training_set
from tcsys.models.registry import MODELS
from tcsys.models.trained import build_model
from tcsys.samples import feature_names
from tcsys.samples.features import cliper_features, corrector_features, sequence_features
from tcsys.samples.samples import build_samples

STORM = TRACKS[TRACKS["storm"] == "S201903"].set_index("time")
START = STORM.index[10]


def fix(hours):
    return STORM.loc[START + pd.Timedelta(hours=hours)]


def row_of(name, guidance=GUIDANCE):
    return features(name, TRACKS, "2019", guidance).set_index(["storm", "init"]).loc["S201903", START]


def east_and_north_km(origin, point):
    bearing, _, metres = Geod(a=6371e3, f=0).inv(origin["lon"], origin["lat"], point["lon"], point["lat"])
    return np.array([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))]) * metres / 1000


def test_names_are_on_their_values():
    aid = GUIDANCE[(GUIDANCE["storm"] == "S201903") & (GUIDANCE["init"] == START)].set_index("lead")
    velocity = -east_and_north_km(fix(0), fix(-6)) / 6
    aid_velocity = east_and_north_km(fix(0), aid.loc[48]) / 48
    expected = {
        "lat_12h_ago": fix(-12)["lat"],
        "unwrapped_lon_24h_ago": fix(-24)["lon"],
        "pressure_hpa_18h_ago": fix(-18)["pressure_hpa"],
        "wind_change_kt_6h_ago": fix(-6)["wind_kt"] - fix(-12)["wind_kt"],
        "lon_change": fix(0)["lon"] - fix(-6)["lon"],
        "month": START.month,
        "root_lat": fix(0)["lat"] ** 0.5,
        "north_km_h": velocity[1],
        "heading": np.degrees(np.arctan2(*velocity)),
        "east_of_start_km_24h_ago": east_and_north_km(fix(0), fix(-24))[0],
        "guidance_lat_72h": aid.loc[72, "lat"],
        "guidance_east_km_0h": east_and_north_km(fix(0), aid.loc[0])[0],
        "guidance_north_km_h_48h": aid_velocity[1],
        "guidance_minus_storm_east_km_h_48h": aid_velocity[0] - velocity[0],
        "no_guidance_24h": 0,
    }
    assert row_of("correct-gru")[list(expected)].to_dict() == pytest.approx(expected)
    assert row_of("cliper")["pressure_12h_change_hpa"] == fix(0)["pressure_hpa"] - fix(-12)["pressure_hpa"]
    assert row_of("persistence")["lon_48h_ago"] == fix(-48)["lon"]
    # The guidance drifts a degree east in a day, and its latest forecast to verify is valid at the start.
    kalman = row_of("correct-kalman")
    assert kalman[["verified0_age_hours_24h", "verified1_age_hours_24h"]].tolist() == [0, 6]
    assert kalman["verified0_east_km_48h"] == pytest.approx(-210, abs=35)


def test_a_blend_has_each_aids_cycles_and_no_late_one():
    deck = synthetic_deck(TRACKS[TRACKS["season"] == 2019])
    row = row_of("correct-blend", deck)
    earlier = deck[(deck["storm"] == "S201903") & (deck["init"] == START - pd.Timedelta(hours=6))]
    assert row["HWFI_cycle1_lat_24h"] == earlier.query("model == 'HWFI' and lead == 30")["lat"].item()
    assert row["AVNO_cycle0_lat_24h"] == earlier.query("model == 'AVNO' and lead == 30")["lat"].item()
    assert row.filter(like="OFCL").empty


def test_one_name_is_one_feature():
    samples = build_samples(TRACKS, (24, 36), GUIDANCE)
    sets = [
        pd.DataFrame(
            sequence_features(samples).reshape(len(samples), -1), columns=feature_names.sequence_names(9)
        ),
        pd.DataFrame(cliper_features(samples), columns=feature_names.cliper_names()),
        pd.DataFrame(corrector_features(samples), columns=feature_names.corrector_names([24, 36])),
    ]
    assert all(table.columns.is_unique for table in sets)
    for first, second in ((0, 1), (0, 2), (1, 2)):
        shared = sets[first].columns.intersection(sets[second].columns)
        pd.testing.assert_frame_equal(sets[first][shared], sets[second][shared])


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("correct-lightgbm", lambda trees: lightgbm.Booster(model_str=trees).feature_name()),
        (
            "correct-xgboost",
            lambda trees: xgboost.Booster(model_file=bytearray(trees.encode())).feature_names,
        ),
    ],
)
def test_saved_trees_have_the_tables_names(name, load):
    spec = MODELS[name]
    inputs = check_inputs(spec, TRACKS, "2019", GUIDANCE, None, None, False)._replace(aids=["drifting"])
    data = make_training_set(spec, inputs, spec.leads()).data
    epoch = next(build_model(spec, spec.defaults).fit(data, 0, Compute(threads=1)))
    assert ["storm", "init", *load(epoch.state["trees-0"])] == list(features(name, TRACKS, "2019", GUIDANCE))


def test_a_trained_model_takes_the_fixes_and_starts_that_predict_does():
    fixes = TRACKS.assign(lat=TRACKS["lat"] + 0.3)
    model = train("cliper", TRACKS, "2017-2018")
    model.save("model")
    table = features("model", TRACKS, "2019", fixes=fixes, latest=True)
    starts = predict(model, TRACKS, "2019", fixes=fixes, latest=True)[["storm", "init"]].drop_duplicates()
    pd.testing.assert_frame_equal(table[["storm", "init"]], starts.reset_index(drop=True))
    assert table["lat"].tolist() == pytest.approx(
        fixes.query("season == 2019").groupby("storm")["lat"].last()
    )

    with pytest.raises(UserError, match="did you mean 'cliper'"):
        features("clipper", TRACKS)
    with pytest.raises(UserError, match="leave `aid` out"):
        features(model, TRACKS, aid="drifting")
    with pytest.raises(UserError, match="needs guidance"):
        features("correct-svm", TRACKS)
