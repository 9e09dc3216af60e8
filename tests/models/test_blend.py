"""`correct-blend` on aids whose skill is known."""

import numpy as np
import pandas as pd
from learning_data import TRACKS, position_errors
from support import biased_guidance

from tcsys import predict, train
from tcsys.tracks.ensemble import mean_forecast


def test_the_blend_weighs_aids_by_their_skill_and_needs_none_of_them():
    random = np.random.default_rng(3)
    unbiased = biased_guidance(TRACKS, east_degrees_a_day=0)
    tables = []
    for aid, degrees_at_72_hours in {"good": 0.5, "fair": 1, "wild": 6}.items():
        noise = random.normal(0, degrees_at_72_hours, len(unbiased)) * unbiased["lead"] / 72
        tables.append(unbiased.assign(model=aid, lat=unbiased["lat"] + noise))
    aids = pd.concat(tables)
    # The two better aids lack a fifth of their positions.
    aids = aids[(aids["model"] == "wild") | (random.uniform(size=len(aids)) < 0.8)]

    model = train("correct-blend", TRACKS, "2012-2017", aids, seeds=1)
    assert model.metadata["aids"] == ["fair", "good", "wild"]
    plain_mean_error = position_errors(mean_forecast(aids, "mean"))[72]
    with_all = predict(model, TRACKS, "2018-2019", aids)
    assert position_errors(with_all)[72] < 0.5 * plain_mean_error

    without_best = predict(model, TRACKS, "2018-2019", aids[aids["model"] != "good"])
    assert len(without_best) == len(with_all)
    assert position_errors(with_all)[72] < position_errors(without_best)[72] < plain_mean_error
    assert without_best["radius67_km"].notna().all()
    assert "radius67_km" not in predict(model, TRACKS, "2019", aids[aids["model"] == "wild"])
