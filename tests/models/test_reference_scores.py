"""Scores on real tracks and guidance, against reference values."""

import pandas as pd
import pytest
from support import DATA

from tcsys import predict, read_forecasts, read_tracks, score, train


@pytest.mark.needs("data")
def test_persistence_reproduces_the_reference_row():
    cma = read_tracks(DATA / "best_track/cma")
    forecasts = predict(train("persistence", cma, "1951-2017"), cma, "2018-2022")
    scores = score(forecasts, cma).set_index("lead").loc[[6, 12, 24, 48, 72]]
    assert list(scores["n"]) == [3517, 3370, 3077, 2516, 2029]
    assert list(scores["tpe_km"].round(1)) == [42.7, 97.8, 237.0, 592.7, 981.3]


@pytest.mark.slow
@pytest.mark.needs("data")
def test_raw_gfs_reproduces_the_reference_row():
    jtwc = read_tracks(DATA / "best_track/jtwc")
    gfs = read_forecasts(DATA / "guidance/gfs_wp_2011_2018.csv.gz")
    corrected = predict(train("correct-lightgbm", jtwc, "2011-2016", gfs), jtwc, "2017-2018", gfs)
    scores = score(pd.concat([gfs, corrected]), jtwc, "2017-2018").set_index(["model", "lead"])["tpe_km"]
    assert list(scores["AVNO"][[24, 48, 72]].round(1)) == [75.6, 138.0, 225.2]
