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

DAYS = [24, 48, 72]
FOUR_AIDS = ["AVNO", "HWRF", "NVGM", "AEMN"]


def run(name, tracks, train, test, guidance=None, cubes=None, **options):
    began, cpu = time.perf_counter(), time.process_time()
    model = tcsys.train(name, tracks, train, guidance, cubes=cubes, **options)
    facts = {"seconds": time.perf_counter() - began, "cpu_s": time.process_time() - cpu}
    facts["fallback"] = " ".join(map(str, model.fallback))
    return tcsys.predict(model, tracks, test, guidance, cubes=cubes), facts


def verified(forecasts, tracks, leads):
    """The forecasts beside their truth, at the starts that all the models share."""
    table = pd.concat(forecasts, ignore_index=True).query("lead in @leads")
    table["time"] = table["init"] + pd.to_timedelta(table["lead"], unit="h")
    truth = tracks.rename(columns=lambda name: name if name in ("storm", "time") else f"{name}_true")
    table = table.merge(truth, on=["storm", "time"])
    table["km"] = distance_km(table["lat"], table["lon"], table["lat_true"], table["lon_true"])
    return table[table.groupby(["storm", "init", "lead"])["km"].transform("size") == table["model"].nunique()]


def show(title, table, facts=None, column="km"):
    means = table.groupby(["model", "lead"], sort=False)[column].mean().unstack(sort=False)
    means.loc["samples"] = table.groupby(["lead", "model"])[column].count().groupby("lead").min()
    means = means.sort_index(axis=1).join(pd.DataFrame(facts or {}).T.infer_objects())
    print(f"\n{title}", means.round(1).to_string(na_rep=""), sep="\n", flush=True)


def compare(title, names, tracks, train, test, leads, guidance=None, rivals=(), **options):
    runs = {name: run(name, tracks, train, test, guidance, **options) for name in names}
    table = verified(
        [*rivals, *(forecasts for forecasts, _ in runs.values())], in_seasons(tracks, test), leads
    )
    show(
        f"{title}; trained on {train}, tested on {test}. Error in km:",
        table,
        {n: r[1] for n, r in runs.items()},
    )
    return table


def coverage(table):
    for level in (67, 90):
        own = table.dropna(subset=f"radius{level}_km")
        show(
            f"Percent inside the {level}% radius:",
            own.assign(p=100.0 * (own["km"] <= own[f"radius{level}_km"])),
            column="p",
        )


def forecasters(data, names):
    names, cma = [n for n in names if not MODELS[n].corrects], tcsys.read_tracks(data / "best_track/cma")
    coverage(compare("CMA", names, cma, "1951-2017", "2018-2022", [6, 12, *DAYS]))


def intensity(data, names):
    names = [name for name in names if name in ("persistence", "cliper", "lstm")]
    cma, leads = tcsys.read_tracks(data / "best_track/cma"), [*DAYS, 96, 120]
    runs = [run(name, cma, "1951-2017", "2018-2022", leads=[120], intensity=True)[0] for name in names]
    table = verified(runs, cma, leads)
    show("CMA to 120 h; trained on 1951-2017, tested on 2018-2022. Error in km:", table)
    for column in ("wind_kt", "pressure_hpa"):
        show(
            f"Mean absolute error of {column}:",
            table.assign(miss=(table[column] - table[f"{column}_true"]).abs()),
            column="miss",
        )
    coverage(table)


def gfs(data, names):
    names = [name for name in names if MODELS[name].corrects and MODELS[name].needs != "cubes"]
    jtwc, raw = _jtwc_and_gfs(data)
    coverage(compare("GFS against JTWC", names, jtwc, "2011-2016", "2017-2018", DAYS, raw, [raw]))


def adecks(data, _names):
    jtwc, aids = tcsys.read_tracks(data / "best_track/jtwc"), tcsys.read_forecasts(data / "guidance/adeck_wp")
    aids = tcsys.match_storms(aids[aids["init"] >= "2012"], jtwc)
    four, tested = aids[aids["model"].isin(FOUR_AIDS)], in_seasons(jtwc, "2017-2018")
    for title, given in (("four aids", four), ("all aids", aids)):
        mean = mean_forecast(given, "their mean")
        table = compare(
            f"A-decks, {title}", ["correct-blend"], jtwc, "2012-2016", "2017-2018", DAYS, given, [mean]
        )
        blend = table.loc[table["model"] == "correct-blend", list(mean.columns[:6])]
        show("Where the four aids all exist:", verified([four, mean, blend], tested, DAYS))
    # The aids seldom all exist together, so each meets the blend on their own common starts.
    pairs = {aid: verified([rows, blend], tested, [72]) for aid, rows in aids.groupby("model")}
    table = pd.DataFrame(
        {"n": len(pair) // 2, "aid_km": km[aid], "blend_km": km["correct-blend"]} | {"aid": aid}
        for aid, pair in pairs.items()
        if len(km := pair.groupby("model")["km"].mean()) == 2
    )
    table["percent_under"] = 100 * (1 - table["blend_km"] / table["aid_km"])
    print(
        "\nThe blend of all aids against each, at 72 h:",
        table.nsmallest(6, "percent_under").round(1).to_string(),
        sep="\n",
    )


def planted(_data, names):
    names = [name for name in names if MODELS[name].needs == "cubes"]
    with tempfile.TemporaryDirectory() as folder:
        for shuffled in (False, True):
            tracks, raw, cubes = steered(Path(folder, f"{shuffled}.npy"), 31, 4, shuffled=shuffled)
            title = f"SYNTHETIC storms and {'shuffled ' * shuffled}cubes, which show no skill"
            compare(title, names, tracks, "2010-2017", "2018-2019", DAYS, raw, [raw], cubes=cubes)


def fields(data, names):
    jtwc, raw = _jtwc_and_gfs(data)
    tracks, rows = in_seasons(jtwc, 2016), {}
    with tempfile.TemporaryDirectory() as store:
        cubes = tcsys.analysis_cubes(
            data / "fields/era5_z500_2016.nc", tracks, tcsys.CubeSettings(), Path(store)
        )
        for name in (name for name in names if MODELS[name].needs == "cubes"):
            model = tcsys.train(name, tracks, "2016", raw, cubes=cubes)
            counts = {key: model.metadata[key] for key in ("train_samples", "validation_storms")}
            rows[name] = counts | {"validation_km_per_day": model.fits[0].validation_km_per_day}
    print(
        "\nGFS and ERA5's 500 hPa height in 2016. One season shows no skill:",
        pd.DataFrame(rows).T.round(1).to_string(),
        sep="\n",
    )


def _jtwc_and_gfs(data):
    return tcsys.read_tracks(data / "best_track/jtwc"), tcsys.read_forecasts(
        data / "guidance/gfs_wp_2011_2018.csv.gz"
    )


if __name__ == "__main__":
    folder, *words = sys.argv[1:]
    parts = forecasters, intensity, gfs, adecks, planted, fields
    if unknown := set(words) - {part.__name__ for part in parts} - set(MODELS):
        sys.exit(f"unknown part or model: {', '.join(unknown)}")
    for part in [part for part in parts if part.__name__ in words] or parts:
        part(Path(folder), [name for name in MODELS if name in words] or list(MODELS))
