"""Cross-validation against one small validation set, on real GFS forecasts thinned to one start a storm.

    python benchmarks/small_samples.py DATA_FOLDER DRAWS [MODEL...]

Each draw takes one start from each storm of 2011-2016, as the correction paper's cases do. Both methods try the same
random settings from the model's search space, and are tested on all the starts of 2017-2018. The histories are best
tracks, which is hindsight that both share. DATA_FOLDER is as for skill.py.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import tcsys
from tcsys.core.sphere import distance_km
from tcsys.models.api import fit_epochs
from tcsys.models.base import Compute
from tcsys.models.cross_validation import cross_validate_if_small
from tcsys.models.inputs import ModelInputs, make_training_set
from tcsys.models.prediction import Prediction
from tcsys.models.registry import MODELS
from tcsys.models.trained import TrainedModel
from tcsys.samples.samples import build_samples
from tcsys.sweep.spaces import load_space
from tcsys.tracks.tables import in_seasons

LEADS = (24, 48, 72)
TRIALS = 8
DEFAULT_MODELS = ("correct-svm", "correct-lightgbm", "correct-linear")


def draw_settings(space, random):
    settings = {}
    for name, (kind, values) in space.items():
        if kind == "choice":
            settings[name] = values[random.integers(len(values))]
        elif kind == "log":
            settings[name] = type(values[0])(np.exp(random.uniform(*np.log(values))))
        else:
            settings[name] = type(values[0])(random.uniform(*values))
    return settings


def sweep(training_set, trials):
    """The model of the trial with the least validation error. No trial is stopped early."""
    results = []
    for parameters in trials:
        *_, fit = filter(None, fit_epochs(training_set, parameters, 0, Compute(threads=1)))
        results.append((parameters, fit))
    parameters, fit = min(results, key=lambda result: result[1].validation_km_per_day)
    return TrainedModel.from_fits(training_set, parameters, [fit], seconds=0)


def test_scores(forecasts, tracks):
    """The mean over the leads of the error in km a day, and of the share that the 90% radius holds."""
    forecasts = forecasts.assign(time=forecasts["init"] + pd.to_timedelta(forecasts["lead"], unit="h"))
    pairs = forecasts.merge(tracks, on=["storm", "time"], suffixes=("", "_true"))
    km = pd.Series(distance_km(pairs["lat"], pairs["lon"], pairs["lat_true"], pairs["lon_true"]))
    is_inside = (km <= pairs["radius90_km"]).astype(float).where(pairs["radius90_km"].notna())
    return {
        "km_a_day": (km * 24 / pairs["lead"]).groupby(pairs["lead"]).mean().mean(),
        "cover90_pct": 100 * is_inside.groupby(pairs["lead"]).mean().mean(),
        "with_radius_pct": 100 * is_inside.notna().mean(),
    }


def main(data_folder, draws, *names):
    tracks = tcsys.read_tracks(Path(data_folder, "best_track/jtwc"))
    gfs = tcsys.match_storms(
        tcsys.read_forecasts(Path(data_folder, "guidance/gfs_wp_2011_2018.csv.gz")), tracks
    )
    aids = list(gfs["model"].unique())
    train_tracks = in_seasons(tracks, "2011-2016")
    test_inputs = ModelInputs(in_seasons(tracks, "2017-2018"), gfs, aids)
    samples = build_samples(train_tracks, LEADS, gfs)
    starts = pd.DataFrame({"storm": samples.storm, "init": samples.init})
    # As in the paper, a case is one whose storm lasts for the whole forecast.
    last_fix = starts["storm"].map(train_tracks.groupby("storm")["time"].max())
    starts = starts[starts["init"] + pd.Timedelta(hours=LEADS[-1]) <= last_fix]

    rows = []
    for name in names or DEFAULT_MODELS:
        spec = MODELS[name]
        space = load_space(spec, None)
        for draw in range(int(draws)):
            random = np.random.default_rng(draw)
            thinned = gfs.merge(starts.groupby("storm").sample(1, random_state=draw))
            held_out = make_training_set(spec, ModelInputs(train_tracks, thinned, aids), LEADS)
            trials = [
                spec.defaults,
                *({**spec.defaults, **draw_settings(space, random)} for _ in range(TRIALS - 1)),
            ]
            methods = {"one validation set": held_out, "cross-validation": cross_validate_if_small(held_out)}
            for method, training_set in methods.items():
                forecasts = Prediction.from_inputs(sweep(training_set, trials), test_inputs).table()
                rows.append({"model": name, "method": method, "draw": draw} | test_scores(forecasts, tracks))

    table = pd.DataFrame(rows)
    print(f"{starts['storm'].nunique()} training storms, {draws} draws, {TRIALS} trials")
    print(
        table.drop(columns="draw")
        .groupby(["model", "method"], sort=False)
        .agg(["mean", "std"])
        .round(2)
        .to_string()
    )
    for name, errors in table.pivot(index=["model", "draw"], columns="method", values="km_a_day").groupby(
        "model"
    ):
        change = errors["cross-validation"] - errors["one validation set"]
        low, high = stats.ttest_1samp(change, 0).confidence_interval()
        print(
            f"{name}: cross-validation changes the error by {change.mean():+.2f} km a day ({low:+.2f} to {high:+.2f})"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
