"""The search for coinciding storms, against measuring every pair."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from tcsys.tracks.identity.sameness import find_coinciding_storms


@pytest.mark.parametrize(("lat", "lon"), [(0, 0), (20, 180), (-30, 90), (89, 40)])
def test_it_finds_the_pairs_that_measuring_all_of_them_does(lat, lon):
    random = np.random.default_rng(0)
    times = pd.date_range("2020-01-01", periods=8, freq="6h")
    fixes = pd.MultiIndex.from_product([list("ABCDEFGHIJKL"), times], names=["storm", "time"]).to_frame(
        index=False
    )
    sphere = Geod(a=6371e3, f=0)
    count = len(fixes)
    fixes["lon"], fixes["lat"], _ = sphere.fwd(
        [lon] * count, [lat] * count, random.uniform(0, 360, count), random.uniform(0, 90e3, count)
    )
    fixes["lon"] %= 360

    expected = []
    tracks = {storm: rows[["lon", "lat"]].to_numpy().T for storm, rows in fixes.groupby("storm")}
    for first, second in permutations(tracks, 2):
        *_, metres = sphere.inv(*tracks[first], *tracks[second])
        if (metres < 60e3).sum() >= 4:
            expected.append([first, second])
    assert 10 < len(expected) < 120
    assert find_coinciding_storms(fixes.sample(frac=1, random_state=0)).to_numpy().tolist() == expected
    assert find_coinciding_storms(fixes[:0]).empty
