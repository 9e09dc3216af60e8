"""Score a-decks with intervals over storms: tcsys against a pandas script, and then the whole command.

    python benchmarks/verification.py A_DECKS B_DECKS [MODEL...]

The script gets the tables already read and matched, and gives only the mean error and a percentile interval.
tcsys also checks and matches them, and gives every score. Both draw the same number of resamples.
Last, 2 million forecasts are written as CSV, by `to_csv` and by pandas alone.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

import tcsys
from tcsys.core.sphere import distance_km
from tcsys.tracks.identity.matching import match_storms
from tcsys.tracks.tables import to_csv
from tcsys.verify.bootstrap import RESAMPLES

DEFAULT_MODELS = ("AVNO", "HWRF", "NVGM", "AEMN", "CONW", "JTWC", "CLIP")


def score_with_pandas(forecasts, tracks):
    """Merge, keep the common samples, and resample each storm's sums in a loop, for all models at once."""
    valid = forecasts.assign(time=forecasts["init"] + pd.to_timedelta(forecasts["lead"], unit="h"))
    pairs = valid.merge(tracks[["storm", "time", "lat", "lon"]], on=["storm", "time"])
    pairs["km"] = distance_km(pairs["lat_x"], pairs["lon_x"], pairs["lat_y"], pairs["lon_y"])
    random = np.random.default_rng(0)
    tables = {}
    for lead, at_lead in pairs.groupby("lead"):
        errors = at_lead.pivot(index=["storm", "init"], columns="model", values="km").dropna()
        if len(errors):
            sums = errors.groupby("storm").sum().to_numpy()
            counts = errors.groupby("storm").size().to_numpy()
            draws = (random.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
            means = [sums[drawn].sum(axis=0) / counts[drawn].sum() for drawn in draws]
            low, high = np.quantile(means, [0.025, 0.975], axis=0)
            tables[lead] = pd.DataFrame({"tpe_km": errors.mean(), "low": low, "high": high})
    return pd.concat(tables, names=["lead"])


def cpu_seconds(job):
    """The least CPU time of three calls, and the result."""
    times = []
    for _ in range(3):
        began = time.process_time()
        result = job()
        times.append(time.process_time() - began)
    return min(times), result


def compare_scoring(forecasts, tracks, models):
    pandas_s, expected = cpu_seconds(lambda: score_with_pandas(forecasts, tracks))
    tcsys_s, scores = cpu_seconds(lambda: tcsys.score(forecasts, tracks, models=models))
    matching_s, _ = cpu_seconds(lambda: match_storms(forecasts, tracks))
    difference = (scores.set_index(["lead", "model"])["tpe_km"] - expected["tpe_km"]).abs().max()
    print(
        f"{len(forecasts)} rows, CPU s: pandas {pandas_s:.2f}, tcsys {tcsys_s:.2f} ({matching_s:.2f} to match storms), "
        f"ratio {pandas_s / tcsys_s:.1f}; means differ by {difference:.0e} km"
    )


def compare_csv_writers(forecasts, rows=2_000_000):
    """A model's positions have more digits than an a-deck's, so noise is added to them."""
    random = np.random.default_rng(0)
    table = forecasts.iloc[np.arange(rows) % len(forecasts)].reset_index(drop=True)
    table[["lat", "lon"]] += random.normal(size=(rows, 2))
    to_csv_s, _ = cpu_seconds(lambda: to_csv(table))
    pandas_s, _ = cpu_seconds(lambda: table.round({"lat": 4, "lon": 4}).to_csv(index=False))
    print(f"{rows} rows as CSV, CPU s: tcsys {to_csv_s:.3f}, pandas {pandas_s:.3f}")


def ten_copies(table, time_column):
    """Ten copies of each storm, at other times."""
    copies = []
    for number in range(10):
        shift = pd.Timedelta(days=5000 * number)
        copy = table.assign(storm=table["storm"] + f"-{shift.days}")
        copy[time_column] -= shift
        copies.append(copy)
    return pd.concat(copies, ignore_index=True)


def time_command(*arguments):
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "tcsys", "verify", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    cpu_s = usage.ru_utime + usage.ru_stime
    return f"{time.perf_counter() - began:.1f} s, {cpu_s:.1f} CPU s, {usage.ru_maxrss / 1e6:.2f} GB"


def main(a_decks, b_decks, *models):
    # The commands come first, since a child's peak memory counts its parent's.
    print("tcsys verify, all aids:", time_command(a_decks, "--tracks", b_decks))
    with tempfile.TemporaryDirectory() as folder:
        print("with --report:", time_command(a_decks, "--tracks", b_decks, "--report", folder))
    models = models or DEFAULT_MODELS
    forecasts = tcsys.read_forecasts(a_decks)
    tracks = tcsys.read_tracks(b_decks)
    forecasts = match_storms(forecasts[forecasts["model"].isin(models)], tracks)
    compare_scoring(forecasts, tracks, models)
    compare_scoring(ten_copies(forecasts, "init"), ten_copies(tracks, "time"), models)
    compare_csv_writers(forecasts, rows=20)
    compare_csv_writers(forecasts)


if __name__ == "__main__":
    main(*sys.argv[1:])
