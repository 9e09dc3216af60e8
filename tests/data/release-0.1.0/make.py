"""Make this folder's models, study and forecasts. Run it here, with release 0.1.0 and its tests on PYTHONPATH.

All tracks, guidance and fields are synthetic.
"""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from support import biased_guidance, synthetic_tracks
from tcsys.fields.dataset import cubes_dataset, write_cubes
from tcsys.samples.cubes import Cubes

import tcsys
from tcsys.models.registry import MODELS
from tcsys.tracks.tables import to_csv

TINY = {"width": 4, "layers": 1, "channels": 2, "epochs": 3, "learning_rate": 0.03}
TREES = {"epochs": 1, "learning_rate": 0.1, "leaves": 2, "depth": 1, "min_leaf": 5}
SETTINGS = {
    **{name: {} for name in ("rnn", "gru", "lstm-fecam", "transformer")},
    "lfinformer": {"layers": 2},
    **{f"correct-{name}": {} for name in ("linear", "gru-no-tn", "bilstm", "blend", "svm", "kalman")},
    **{f"correct-{name}": {} for name in ("convlstm-wdl", "convgru-nfm", "convgru-xdeepfm")},
    "correct-lightgbm": TREES,
    "correct-xgboost": TREES,
}


def write_inputs(scratch):
    tracks = synthetic_tracks(per_season=2, seasons=range(2014, 2020)).groupby("storm").head(20)
    Path("study/tracks.csv").write_text(to_csv(tracks))
    aids = pd.concat([biased_guidance(tracks), biased_guidance(tracks, 2).assign(model="other")])
    aids = aids.merge(tracks[["storm", "time"]].rename(columns={"time": "init"}))
    Path("study/aids.csv").write_text(to_csv(aids.round({"lat": 1, "lon": 1})))
    heights = np.random.default_rng(0).normal(5800, 20, (len(tracks), 1, 7, 7)).round()
    np.save(scratch / "cubes.npy", heights.astype(np.float32))
    keys = tracks["storm"].to_numpy(str), tracks["time"].to_numpy(), np.zeros(len(tracks), int)
    cubes = Cubes(*keys, scratch / "cubes.npy", ("z500",), 5.0, "synthetic")
    write_cubes(cubes_dataset(cubes, tracks), Path("study/fields.nc"))


def make_models(scratch):
    tracks = tcsys.read_tracks("study/tracks.csv")
    aids = tcsys.read_forecasts("study/aids.csv")
    cubes = tcsys.analysis_cubes(["study/fields.nc"], tracks, tcsys.CubeSettings(), scratch)
    tables = []
    for name, own in SETTINGS.items():
        spec = MODELS[name]
        small = {key: value for key, value in (TINY | own).items() if key in spec.defaults}
        MODELS[name] = replace(spec, defaults={**spec.defaults, **small})
        aid = () if spec.needs == "aids" else "drifting"
        seasons = "2016-2017" if name == "correct-svm" else "2014-2018"
        options = {"leads": [72] if own is TREES else [], "intensity": name == "gru", "seeds": 1}
        model = tcsys.train(name, tracks, seasons, aids, aid, cubes=cubes, **options)
        MODELS[name] = spec
        # A corrector that falls back would hide a change to its own forecasts.
        assert not model.fallback
        model.save(f"models/{name}")
        tables.append(tcsys.predict(model, tracks, "2019", aids, cubes=cubes))
    write_forecasts(pd.concat(tables), "models/forecasts.csv")


def make_study():
    os.environ["SLURMD_NODENAME"] = "node"
    study = tcsys.Study("study/study.yaml")
    study.run()
    write_forecasts(study.outcome().forecasts.query("split == 'test' and seed.isna()"), "study/forecasts.csv")
    # These hold the paths and the name of the machine.
    for name in ("results", "cubes", "sweeps/lease"):
        shutil.rmtree(study.paths.out / name)
    (study.paths.sweeps / "ray.log").unlink()


def write_forecasts(table, path):
    some = table[table["init"].isin(pd.to_datetime(["2019-06-02 00:00", "2019-06-12 12:00"]))]
    some = some[some["lead"] % 24 == 0].drop(columns=["split", "fold", "seed"], errors="ignore")
    some.round(dict.fromkeys(some.select_dtypes(float), 6)).to_csv(path, index=False)


with tempfile.TemporaryDirectory() as folder:
    write_inputs(Path(folder))
    make_models(Path(folder))
make_study()
