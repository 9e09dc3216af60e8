import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tcsys import UserError, read_forecasts
from tcsys.tracks.formats.writers import to_atcf, to_geojson
from tcsys.tracks.tables import TIME_TYPE, to_csv

FORECASTS = pd.DataFrame(
    {
        "storm": "SH042019",
        "init": np.array(["2018-12-31T18:00"] * 3, TIME_TYPE),
        "lead": [0, 24, 120],
        "model": "HWRF",
        "lat": [0.5, -12.0, -14.0],
        "lon": [175.0, 179.0, 183.0],
        "wind_kt": [35.0, np.nan, 120.0],
        "pressure_hpa": [1002.0, np.nan, 940.0],
        "radius67_km": [0.0, 80.5, 300.0],
        "radius90_km": [0.0, 150.0, 600.0],
        "spread_km": [0.0, 10.0, np.nan],
        "basis": "hindcast",
    }
)


def read_back(text):
    Path("forecasts").write_text(text)
    return read_forecasts("forecasts")


def test_csv_reads_back_whole():
    pd.testing.assert_frame_equal(read_back(to_csv(FORECASTS)), FORECASTS)


def test_an_a_deck_reads_back():
    kept = FORECASTS.drop(columns=["radius67_km", "radius90_km", "spread_km", "basis"])
    pd.testing.assert_frame_equal(read_back(to_atcf(kept)).drop(columns="wind_minutes"), kept)
    assert to_atcf(kept).splitlines()[2] == (
        "SH, 04, 2018123118, 03, HWRF, 120, 140S, 1770W, 120,  940, XX,  34, NEQ,    0,    0,    0,    0, "
    )
    assert to_atcf(FORECASTS).split(", ")[35:37] == ["basis", "hindcast"]


def test_an_a_deck_has_its_own_names(capsys):
    models = ["correct-convlstm-wdl", "correct-convgru-wdl", "cliper", "lfinformer", "best", "台风"]
    places = {"CMA2018-0026": (15, 140), "b": (15, 140), "gulf": (25, 265), "east": (12, 265), "c": (-9, 60)}
    table = pd.concat(
        FORECASTS[:1].assign(model=model, storm=storm, lat=lat, lon=lon)
        for model in models
        for storm, (lat, lon) in places.items()
    )
    read = read_back(to_atcf(table))
    assert len(read) == len(table)
    assert set(read["model"]) == {"CCWD", "CCW1", "CLI1", "LFIN", "BES1", "AID"}
    assert {storm[:4] for storm in read["storm"]} == {"WP50", "WP51", "AL50", "EP50", "SH50"}
    assert "lfinformer is LFIN" in capsys.readouterr().err


def test_a_storm_whose_identifier_only_starts_with_an_atcf_number_is_said_to_be_renumbered(capsys):
    assert to_atcf(FORECASTS.assign(storm="WP902031-203109")).startswith("WP, 50, ")
    assert "WP902031-203109 is WP50" in capsys.readouterr().err


def test_an_a_deck_cannot_hold_minutes():
    with pytest.raises(UserError, match="on the hour"):
        to_atcf(FORECASTS.assign(init=FORECASTS["init"] + pd.Timedelta(minutes=30)))


def test_geojson_is_cut_at_the_antimeridian():
    line, *points = json.loads(to_geojson(FORECASTS))["features"]
    assert line["geometry"] == {
        "type": "MultiLineString",
        "coordinates": [[[175, 0.5], [179, -12], [180, -12.5]], [[-180, -12.5], [-177, -14]]],
    }
    assert line["properties"]["basis"] == "hindcast"
    assert points[1]["geometry"] == {"type": "Point", "coordinates": [179, -12]}
    wanted = {"time": "2019-01-01T18:00:00Z", "lead": 24, "wind_kt": None, "radius67_km": 80.5}
    assert wanted.items() <= points[1]["properties"].items()


def test_geojson_is_whole_across_greenwich_and_has_no_line_of_one_point():
    line = json.loads(to_geojson(FORECASTS.assign(lon=[358, 0, 2])))["features"][0]["geometry"]
    assert (line["type"], [lon for lon, _ in line["coordinates"]]) == ("LineString", [-2, 0, 2])
    assert len(json.loads(to_geojson(FORECASTS[:1]))["features"]) == 1
