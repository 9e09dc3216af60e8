"""Each model's test error with its default settings, and its training time.

    python benchmarks/skill.py DATA_FOLDER [PART...] [MODEL...]

The parts are forecasters, intensity, gfs, adecks, planted and fields. All use real data but `planted`.
DATA_FOLDER holds best_track/cma, best_track/jtwc, guidance/gfs_wp_2011_2018.csv.gz, guidance/adeck_wp and
fields/era5_z500_2016.nc.
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import tcsys
from tcsys.core.sphere import distance_km
from tcsys.models.registry import MODELS
from tcsys.tracks.ensemble import mean_forecast
from tcsys.tracks.tables import in_seasons

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))
from support import steered

DAILY_LEADS = [24, 48, 72]
FOUR_AIDS = ["AVNO", "HWRF", "NVGM", "AEMN"]
FORECAST_KEY = ["storm", "init", "lead"]


def train_and_predict(name, tracks, train_seasons, test_seasons, guidance=None, cubes=None, **options):
    """The model's forecasts of the test seasons, and its training time and fallback leads."""
    started = time.perf_counter()
    started_cpu = time.process_time()
    model = tcsys.train(name, tracks, train_seasons, guidance, cubes=cubes, **options)
    training = {
        "seconds": time.perf_counter() - started,
        "cpu_s": time.process_time() - started_cpu,
        "fallback": " ".join(map(str, model.fallback)),
    }
    return tcsys.predict(model, tracks, test_seasons, guidance, cubes=cubes), training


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
    names = [name for name in names if MODELS[name].corrects and MODELS[name].needs != "cubes"]
    jtwc, gfs = read_jtwc_and_gfs(data)
    print_coverage(
        compare("GFS against JTWC", names, jtwc, "2011-2016", "2017-2018", DAILY_LEADS, gfs, [gfs])
    )


def run_adecks(data, _names):
    jtwc = tcsys.read_tracks(data / "best_track/jtwc")
    test_tracks = in_seasons(jtwc, "2017-2018")
    all_aids = tcsys.read_forecasts(data / "guidance/adeck_wp")
    all_aids = tcsys.match_storms(all_aids[all_aids["init"] >= "2012"], jtwc)
    four_aids = all_aids[all_aids["model"].isin(FOUR_AIDS)]
    blends = {}
    for label, guidance in {"four aids": four_aids, "all aids": all_aids}.items():
        mean = mean_forecast(guidance, "their mean")
        pairs = compare(
            f"A-decks, {label}",
            ["correct-blend"],
            jtwc,
            "2012-2016",
            "2017-2018",
            DAILY_LEADS,
            guidance,
            [mean],
        )
        blends[label] = pairs.loc[pairs["model"] == "correct-blend", [*FORECAST_KEY, "model", "lat", "lon"]]
        pairs = pair_with_truth([four_aids, mean, blends[label]], test_tracks, DAILY_LEADS)
        print_means("Where the four aids all exist:", pairs)
    margins = margins_at_72_hours(blends["all aids"], all_aids, test_tracks)
    print_table("The blend of all aids against each, at 72 h:", margins.nsmallest(6, "percent_under"))


def margins_at_72_hours(blend, guidance, tracks):
    """The aids seldom all exist together, so each is compared with the blend on the starts that the two share."""
    rows = []
    for aid, forecasts in guidance.groupby("model"):
        pairs = pair_with_truth([forecasts, blend], tracks, [72])
        mean_km = pairs.groupby("model")["km"].mean()
        if len(mean_km) == 2:
            rows.append(
                {
                    "n": len(pairs) // 2,
                    "aid_km": mean_km[aid],
                    "blend_km": mean_km["correct-blend"],
                    "aid": aid,
                }
            )
    table = pd.DataFrame(rows)
    return table.assign(percent_under=100 * (1 - table["blend_km"] / table["aid_km"]))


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
