import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import DATA, biased_guidance, table, tcsys

from tcsys import predict, read_forecasts, read_tracks, train
from tcsys.tracks.tables import to_csv


def test_train_predict_verify(project, tracks):
    best, guidance = ("--tracks", project.folder / "tracks.csv"), ("--guidance", "aid.csv")
    Path("aid.csv").write_text(to_csv(biased_guidance(tracks).assign(basis="synthetic")))
    assert "correct-lightgbm" in tcsys("models").stdout.splitlines()
    assert len(table(tcsys("tracks", best[1]))) == len(tracks)
    assert (
        "needs guidance"
        in tcsys("train", "correct-lightgbm", *best, "--seasons", "2017", "--out", "m", fails=True).stderr
    )
    tcsys(
        "train",
        "correct-lightgbm",
        *best,
        *guidance,
        "--aid",
        "drifting",
        "--seasons",
        "2015-2017",
        "--out",
        "m",
    )
    Path("ours.csv").write_text(tcsys("predict", "m", *best, *guidance, "--seasons", "2018-2019").stdout)
    scores = table(tcsys("verify", "ours.csv", "aid.csv", *best, "--seasons", "2018")).query("lead == 72")
    assert scores["n"].nunique() == 1
    assert scores["basis"].str.contains("synthetic").all()
    assert scores.set_index("model")["tpe_km"].idxmin() == "correct-lightgbm"


@pytest.mark.parametrize(
    "arguments",
    [
        ("tracks", "nowhere"),
        ("run", "nowhere.yaml"),
        ("predict", ".", "--tracks", "x"),
        ("locate", "x", "--near", "north"),
        ("train", "lstn", "--tracks", "x", "--seasons", "2000", "--out", "m"),
    ],
)
def test_a_mistake_gives_one_message(arguments):
    done = tcsys(*arguments, fails=True)
    assert re.fullmatch(r"error: .+\n", done.stderr)
    assert not done.stdout


def test_help_loads_no_heavy_library():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, tcsys.cli.main; print(*sys.modules)"], text=True
    )
    assert "typer" in loaded.split()
    assert not {"numpy", "pandas", "pydantic"} & set(loaded.split())


def test_a_live_storm_as_atcf_geojson_and_a_map(tracks):
    train("cliper", tracks, "2010-2017", leads=[120], intensity=True).save("model")
    storm = tracks[tracks["storm"] == "S201900"].iloc[:6]
    live = storm.assign(time=storm["time"] + pd.Timedelta(hours=3))[["time", "lat", "lon", "wind_kt"]]
    live.to_csv("live.csv", index=False)
    command = "predict", "model", "--tracks", "live.csv"
    assert "`latest` starts from the last fix" in tcsys(*command, fails=True).stderr
    expected = predict("model", read_tracks("live.csv"), latest=True)
    Path("a.dat").write_text(tcsys(*command, "--latest", "--format", "atcf", "--map", "map.png").stdout)
    deck = read_forecasts("a.dat").query("lead > 0").reset_index(drop=True)
    assert list(deck["lead"]) == list(range(6, 121, 6))
    assert (deck[["lat", "lon"]] - expected[["lat", "lon"]]).abs().max(axis=None) <= 0.05
    assert (deck["wind_kt"] - expected["wind_kt"]).abs().max() <= 0.5
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")
    features = json.loads(tcsys(*command, "--latest", "--format", "geojson").stdout)["features"]
    radii = [each["properties"]["radius90_km"] for each in features if each["geometry"]["type"] == "Point"]
    assert radii == pytest.approx(list(expected["radius90_km"]), abs=0.1)


@pytest.mark.needs("data")
def test_a_cube_model_trains_on_real_fields():
    given = [
        "--tracks",
        DATA / "best_track/jtwc",
        "--seasons",
        "2016",
        "--fields",
        DATA / "fields/era5_z500_2016.nc",
    ]
    given += ["--guidance", DATA / "guidance/gfs_wp_2011_2018.csv.gz"]
    tcsys("train", "correct-convlstm-wdl", *given, "--out", "model")
    assert table(tcsys("predict", "model", *given))["storm"].nunique() > 15
