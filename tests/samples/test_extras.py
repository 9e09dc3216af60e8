"""The inputs that only some models take."""

import numpy as np
import pandas as pd
from learning_data import TRACKS

from tcsys.samples.extras import AIDS, with_aids
from tcsys.samples.samples import build_samples


def test_earlier_cycles_are_interpolated_to_the_same_valid_time():
    storm = TRACKS[TRACKS["storm"] == "S201000"].iloc[:5].assign(lon=359.0)
    start = storm["time"].iloc[-1]
    previous_cycle = start - pd.Timedelta(hours=6)
    rows = [(start, 24, 10, 1), (previous_cycle, 0, 0, 358), (previous_cycle, 48, 8, 6)]
    aid = pd.DataFrame(rows, columns=["init", "lead", "lat", "lon"]).assign(storm="S201000", model="A")
    (cycles,) = with_aids(build_samples(storm, (24,)), aid, ["A"]).extras[AIDS][0]
    missing = [np.nan, np.nan]
    # For each cycle, the position at the start and 24 h later.
    expected = [[missing, [10, 1]], [[1, 359], [5, 3]], [missing, missing], [missing, missing]]
    np.testing.assert_allclose(cycles % 360, expected)
