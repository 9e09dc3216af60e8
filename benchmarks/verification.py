"""Score a-decks with intervals over storms: tcsys against a pandas script, and then the whole command.

    python benchmarks/verification.py A_DECKS B_DECKS [MODEL...]

The script gets the tables already read and matched, and gives only the mean error and a percentile interval.
tcsys also checks and matches them, and gives every score. Both draw the same number of resamples.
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
from tcsys.verify.bootstrap import RESAMPLES


def usual(forecasts, tracks):
    """Merge, keep the common samples, and resample each storm's sums in a loop, for all models at once."""
    valid = forecasts.assign(time=forecasts["init"] + pd.to_timedelta(forecasts["lead"], unit="h"))
    pairs = valid.merge(tracks[["storm", "time", "lat", "lon"]], on=["storm", "time"])
    pairs["km"] = distance_km(pairs["lat_x"], pairs["lon_x"], pairs["lat_y"], pairs["lon_y"])
    random, parts = np.random.default_rng(0), {}
    for lead, own in pairs.groupby("lead"):
        errors = own.pivot(index=["storm", "init"], columns="model", values="km").dropna()
        if len(errors):
            sums, counts = errors.groupby("storm").sum().to_numpy(), errors.groupby("storm").size().to_numpy()
            draws = (random.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
            means = [sums[drawn].sum(axis=0) / counts[drawn].sum() for drawn in draws]
            low, high = np.quantile(means, [0.025, 0.975], axis=0)
            parts[lead] = pd.DataFrame({"tpe_km": errors.mean(), "low": low, "high": high})
    return pd.concat(parts, names=["lead"])


def cpu_seconds(job):
    times = []
    for _ in range(3):
        began = time.process_time()
        result = job()
        times.append(time.process_time() - began)
    return min(times), result


def compare(forecasts, tracks, models):
    theirs, expected = cpu_seconds(lambda: usual(forecasts, tracks))
    ours, scores = cpu_seconds(lambda: tcsys.score(forecasts, tracks, models=models))
    matching, _ = cpu_seconds(lambda: match_storms(forecasts, tracks))
    difference = (scores.set_index(["lead", "model"])["tpe_km"] - expected["tpe_km"]).abs().max()
    print(
        f"{len(forecasts)} rows, CPU s: pandas {theirs:.2f}, tcsys {ours:.2f} ({matching:.2f} to match storms), "
        f"ratio {theirs / ours:.1f}; means differ by {difference:.0e} km"
    )


def tenfold(table, time):
    """Ten copies of each storm, at other times."""
    shifts = (pd.Timedelta(days=5000 * copy) for copy in range(10))
    copies = (table.assign(storm=table["storm"] + f"-{by.days}", **{time: table[time] - by}) for by in shifts)
    return pd.concat(copies, ignore_index=True)


def command(*arguments):
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "tcsys", "verify", *arguments], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    assert status == 0
    cpu = used.ru_utime + used.ru_stime
    return f"{time.perf_counter() - began:.1f} s, {cpu:.1f} CPU s, {used.ru_maxrss / 1e6:.2f} GB"


def main(a_decks, b_decks, *models):
    # First, since a child's peak memory counts its parent's.
    print("tcsys verify, all aids:", command(a_decks, "--tracks", b_decks))
    with tempfile.TemporaryDirectory() as folder:
        print("with --report:", command(a_decks, "--tracks", b_decks, "--report", folder))
    models = models or ("AVNO", "HWRF", "NVGM", "AEMN", "CONW", "JTWC", "CLIP")
    forecasts, tracks = tcsys.read_forecasts(a_decks), tcsys.read_tracks(b_decks)
    forecasts = match_storms(forecasts[forecasts["model"].isin(models)], tracks)
    compare(forecasts, tracks, models)
    compare(tenfold(forecasts, "init"), tenfold(tracks, "time"), models)


if __name__ == "__main__":
    main(*sys.argv[1:])
