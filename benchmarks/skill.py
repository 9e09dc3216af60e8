"""Each model's test error with its default settings, on real data, and its training time.

python benchmarks/skill.py CMA_TRACKS JTWC_B_DECKS GFS_FORECASTS [MODEL...]
"""

import sys
import time

import pandas as pd

import tcsys
from tcsys.models.registry import MODELS


def compare(names, tracks, train, test, leads, guidance=None):
    forecasts, seconds = [guidance], {}
    for name in names:
        began = time.perf_counter()
        model = tcsys.train(name, tracks, train, guidance)
        seconds[name] = time.perf_counter() - began
        forecasts.append(tcsys.predict(model, tracks, test, guidance))
    scores = tcsys.score(pd.concat(forecasts), tracks, test)
    scores = scores[scores["lead"].isin(leads)]
    table = scores.pivot(index="model", columns="lead", values="tpe_km").loc[scores["model"].unique()]
    table.loc["samples"] = scores.groupby("lead")["n"].first()
    print(
        f"Trained on {train}, tested on {test}", table.assign(seconds=pd.Series(seconds)).round(1), sep="\n"
    )


def main(cma, jtwc, gfs, *names):
    names = names or MODELS
    forecasters, correctors = ([n for n in names if MODELS[n].corrects == kind] for kind in (False, True))
    compare(forecasters, tcsys.read_tracks(cma), "1951-2017", "2018-2022", [6, 12, 24, 48, 72])
    compare(
        correctors, tcsys.read_tracks(jtwc), "2011-2016", "2017-2018", [24, 48, 72], tcsys.read_forecasts(gfs)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
