"""Each model's test error with its default settings, and its training time.

    python benchmarks/skill.py DATA_FOLDER [PART...] [MODEL...]

The parts are forecasters, intensity, gfs, adecks, nhc, planted and fields. All use real data but `planted`.
DATA_FOLDER holds best_track/cma, best_track/jtwc, guidance/gfs_wp_2011_2018.csv.gz, guidance/adeck_wp,
realtime/tcvitals_2005_2022.tar.xz, realtime/nhc_?decks_2005_2016.tar.xz and fields/era5_z500_2016.nc.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import tcsys
from tcsys.core.sphere import distance_km
from tcsys.models.registry import MODELS
from tcsys.tracks.tables import in_seasons

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))
from support import steered

DAILY_LEADS = [24, 48, 72]
BLEND = "correct-blend"
RESAMPLES = 10_000
FORECAST_KEY = ["storm", "init", "lead"]


def train_and_predict(
    name, tracks, train_seasons, test_seasons, guidance=None, cubes=None, fixes=None, **options
):
    """The model's forecasts of the test seasons, and its training time and fallback leads."""
    started = time.perf_counter()
    started_cpu = time.process_time()
    model = tcsys.train(name, tracks, train_seasons, guidance, fixes=fixes, cubes=cubes, **options)
    training = {
        "seconds": time.perf_counter() - started,
        "cpu_s": time.process_time() - started_cpu,
        "fallback": " ".join(map(str, model.fallback)),
    }
    return tcsys.predict(model, tracks, test_seasons, guidance, fixes=fixes, cubes=cubes), training


def pair_with_truth(forecast_tables, tracks, leads):
    """The common sample of the forecasts, with the truth in columns that end in _true and the error in `km`."""
    table = pd.concat(forecast_tables, ignore_index=True)
    table = table[table["lead"].isin(leads)]
    table["time"] = table["init"] + pd.to_timedelta(table["lead"], unit="h")
    truth = tracks.set_index(["storm", "time"]).add_suffix("_true").reset_index()
    table = table.merge(truth, on=["storm", "time"])
    table["km"] = distance_km(table["lat"], table["lon"], table["lat_true"], table["lon_true"])
    model_count = table.groupby(FORECAST_KEY)["km"].transform("size")
    return table[model_count == table["model"].nunique()]


def print_table(title, table):
    print(f"\n{title}", table.round(1).to_string(na_rep=""), sep="\n", flush=True)


def print_means(title, pairs, column="km", training_by_model=None):
    """The mean of `column` by model and lead, the number of samples, and any figures of each model's training."""
    means = pairs.groupby(["model", "lead"], sort=False)[column].mean().unstack(sort=False)
    means.loc["samples"] = pairs.groupby(["lead", "model"])[column].count().groupby("lead").min()
    training = pd.DataFrame(training_by_model or {}).T.infer_objects()
    print_table(title, means.sort_index(axis=1).join(training))


def print_coverage(pairs):
    for percent in (67, 90):
        radius = f"radius{percent}_km"
        with_radius = pairs.dropna(subset=radius)
        is_inside = with_radius["km"] <= with_radius[radius]
        title = f"Percent inside the {percent}% radius:"
        print_means(title, with_radius.assign(inside_pct=100.0 * is_inside), column="inside_pct")


def compare(
    title, names, tracks, train_seasons, test_seasons, leads, guidance=None, references=(), **options
):
    """Train each model, print its errors beside those of the `references`, and give the paired forecasts."""
    forecast_tables = list(references)
    training_by_model = {}
    for name in names:
        forecasts, training = train_and_predict(
            name, tracks, train_seasons, test_seasons, guidance, **options
        )
        forecast_tables.append(forecasts)
        training_by_model[name] = training
    pairs = pair_with_truth(forecast_tables, in_seasons(tracks, test_seasons), leads)
    title = f"{title}; trained on {train_seasons}, tested on {test_seasons}. Error in km:"
    print_means(title, pairs, training_by_model=training_by_model)
    return pairs


def read_jtwc_and_gfs(data):
    jtwc = tcsys.read_tracks(data / "best_track/jtwc")
    gfs = tcsys.read_forecasts(data / "guidance/gfs_wp_2011_2018.csv.gz")
    return jtwc, gfs


def run_forecasters(data, names):
    names = [name for name in names if not MODELS[name].corrects]
    cma = tcsys.read_tracks(data / "best_track/cma")
    print_coverage(compare("CMA", names, cma, "1951-2017", "2018-2022", [6, 12, *DAILY_LEADS]))


def run_intensity(data, names):
    names = [name for name in names if name in ("persistence", "cliper", "lstm")]
    cma = tcsys.read_tracks(data / "best_track/cma")
    forecast_tables = []
    for name in names:
        forecasts, _ = train_and_predict(name, cma, "1951-2017", "2018-2022", leads=[120], intensity=True)
        forecast_tables.append(forecasts)
    pairs = pair_with_truth(forecast_tables, cma, [*DAILY_LEADS, 96, 120])
    print_means("CMA to 120 h; trained on 1951-2017, tested on 2018-2022. Error in km:", pairs)
    for column in ("wind_kt", "pressure_hpa"):
        error = (pairs[column] - pairs[f"{column}_true"]).abs()
        print_means(f"Mean absolute error of {column}:", pairs.assign(error=error), column="error")
    print_coverage(pairs)


def run_gfs(data, names):
    """The vitals lack 2017, so both sets of histories are tested on 2018, on the same samples."""
    names = [name for name in names if MODELS[name].corrects and MODELS[name].needs != "cubes"]
    jtwc, gfs = read_jtwc_and_gfs(data)
    vitals = tcsys.read_fixes(data / "realtime/tcvitals_2005_2022.tar.xz")
    forecast_tables = [gfs]
    for name in names:
        for suffix, fixes in {"": vitals, " from the best track": None}.items():
            forecasts, _ = train_and_predict(name, jtwc, "2011-2016", "2018", gfs, fixes=fixes)
            forecast_tables.append(forecasts.assign(model=name + suffix))
    pairs = pair_with_truth(forecast_tables, in_seasons(jtwc, "2018"), DAILY_LEADS)
    print_means("GFS against JTWC; trained on 2011-2016, tested on 2018. Error in km:", pairs)
    (raw,) = gfs["model"].unique()
    print_gains(pairs, {model: raw for model in pairs["model"].unique() if model != raw})
    print_coverage(pairs)


def run_adecks(data, _names):
    jtwc = tcsys.read_tracks(data / "best_track/jtwc")
    decks = tcsys.read_forecasts(data / "guidance/adeck_wp")
    forecast_each_season("Western Pacific", jtwc, decks, 2008, range(2017, 2019), ["CONW", "JTWC"])


def run_nhc(data, _names):
    tracks = tcsys.read_tracks(data / "realtime/nhc_bdecks_2005_2016.tar.xz")
    decks = tcsys.read_forecasts(data / "realtime/nhc_adecks_2005_2016.tar.xz")
    forecast_each_season("NHC", tracks, decks, 2005, range(2011, 2017), ["TVCN", "OFCL"])


def forecast_each_season(title, tracks, decks, first_season, test_seasons, rivals):
    """Train the blend for each test season on all those before it, and compare it with each rival on its own sample."""
    decks = tcsys.match_storms(decks, tracks)
    tables = []
    for season in test_seasons:
        train_seasons = f"{first_season}-{season - 1}"
        forecasts, training = train_and_predict(BLEND, tracks, train_seasons, str(season), decks)
        print(f"{season}: trained in {training['cpu_s']:.1f} CPU s")
        tables.append(forecasts)
    blend = pd.concat(tables)
    tropical = tracks[tracks["stage"].isin(["tropical", "subtropical"])]
    blend = blend.merge(tropical[["storm", "time"]].rename(columns={"time": "init"}))

    for rival in rivals:
        pairs = pair_with_truth([blend, decks[decks["model"] == rival]], tropical, DAILY_LEADS)
        print_means(f"{title}, tropical at start and valid time. Error in km:", pairs)
        print_gains(pairs, {BLEND: rival})
        by_season = pairs.pivot_table("km", ["season_true", "lead"], "model")
        gain_pct = 100 * (1 - by_season[BLEND] / by_season[rival])
        print_table("Percent under it, by season:", gain_pct.groupby("season_true").mean().to_frame().T)
    print_coverage(pair_with_truth([blend], tropical, DAILY_LEADS))

    for rival in (rivals[-1], "HWFI"):
        winds = [table.dropna(subset="wind_kt") for table in (blend, decks[decks["model"] == rival])]
        pairs = pair_with_truth(winds, tropical, DAILY_LEADS)
        pairs["kt"] = (pairs["wind_kt"] - pairs["wind_kt_true"]).abs()
        print_means("Mean absolute error of the wind in kt:", pairs, column="kt")
        print_gains(pairs, {BLEND: rival}, column="kt")


def print_gains(pairs, rival_of_model, column="km"):
    """How far each model's error is under its rival's, by lead and as the leads' mean, with 95% intervals.

    The intervals come from resampling whole storms, with one draw for all the leads.
    """
    sums = pairs.pivot_table(column, "storm", ["model", "lead"], "sum", fill_value=0)
    random = np.random.default_rng(0)
    draws = random.multinomial(len(sums), np.full(len(sums), 1 / len(sums)), RESAMPLES)
    storm_counts = np.vstack([np.ones(len(sums)), draws])
    rows = {}
    for model, rival in rival_of_model.items():
        gain_pct = 100 * (
            1 - (storm_counts @ sums[model].to_numpy()) / (storm_counts @ sums[rival].to_numpy())
        )
        gain_pct = np.column_stack([gain_pct, gain_pct.mean(axis=1)])
        lows, highs = np.percentile(gain_pct[1:], [2.5, 97.5], axis=0)
        rows[f"{model} under {rival}"] = [
            f"{gain:.1f} ({low:.1f} to {high:.1f})"
            for gain, low, high in zip(gain_pct[0], lows, highs, strict=True)
        ]
    table = pd.DataFrame(rows, index=[*DAILY_LEADS, "mean"]).T
    print_table(f"Percent, over {len(sums)} storms:", table)


def run_planted(_data, names):
    names = [name for name in names if MODELS[name].needs == "cubes"]
    with tempfile.TemporaryDirectory() as folder:
        for shuffled in (False, True):
            tracks, guidance, cubes = steered(
                Path(folder, f"{shuffled}.npy"), size=31, levels=4, shuffled=shuffled
            )
            kind = "shuffled cubes" if shuffled else "cubes"
            title = f"SYNTHETIC storms and {kind}, which show no skill"
            compare(
                title, names, tracks, "2010-2017", "2018-2019", DAILY_LEADS, guidance, [guidance], cubes=cubes
            )


def run_fields(data, names):
    names = [name for name in names if MODELS[name].needs == "cubes"]
    jtwc, gfs = read_jtwc_and_gfs(data)
    tracks = in_seasons(jtwc, 2016)
    rows = {}
    with tempfile.TemporaryDirectory() as store:
        cubes = tcsys.analysis_cubes(
            data / "fields/era5_z500_2016.nc", tracks, tcsys.CubeSettings(), Path(store)
        )
        for name in names:
            model = tcsys.train(name, tracks, "2016", gfs, cubes=cubes)
            rows[name] = {
                "train_samples": model.metadata["train_samples"],
                "validation_storms": model.metadata["validation_storms"],
                "validation_km_per_day": model.fits[0].validation_km_per_day,
            }
    print_table("GFS and ERA5's 500 hPa height in 2016. One season shows no skill:", pd.DataFrame(rows).T)


PARTS = {
    "forecasters": run_forecasters,
    "intensity": run_intensity,
    "gfs": run_gfs,
    "adecks": run_adecks,
    "nhc": run_nhc,
    "planted": run_planted,
    "fields": run_fields,
}


def main(data_folder, *words):
    if unknown := set(words) - set(PARTS) - set(MODELS):
        sys.exit(f"unknown part or model: {', '.join(unknown)}")
    parts = [part for part in PARTS if part in words] or list(PARTS)
    names = [name for name in MODELS if name in words] or list(MODELS)
    for part in parts:
        PARTS[part](Path(data_folder), names)


if __name__ == "__main__":
    main(*sys.argv[1:])
