"""Permutation importance finds a signal that was planted in one group of inputs, and nothing in the others."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from learning_data import GUIDANCE, TRACKS
from released import copy_study, forget_plugins  # noqa: F401
from serial_sweeps import trials_run  # noqa: F401

from tcsys.core.sphere import displace
from tcsys.samples import extras
from tcsys.samples.features import velocity_km_h
from tcsys.samples.samples import Labelled, build_samples
from tcsys.study import forecasting
from tcsys.study.importance import HeldOut, permutation_importance

KM_PER_DAY = 50


def varied_samples():
    """Samples with every group but cubes. The two aids' errors are at random."""
    random = np.random.default_rng(3)
    aids = pd.concat(
        GUIDANCE.assign(model=name, lat=GUIDANCE["lat"] + random.normal(0, 1, len(GUIDANCE))) for name in "AB"
    )
    samples = build_samples(TRACKS, (24, 48), GUIDANCE)
    return extras.with_verified(extras.with_aids(samples, aids, ["A", "B"]), TRACKS, GUIDANCE)


SAMPLES = varied_samples()
SIGNALS = {
    "place": lambda samples: samples.history[:, -1, 1],
    "date": lambda samples: samples.init.astype("datetime64[Y]").astype(float),
    "motion": lambda samples: velocity_km_h(samples)[:, -1, 0],
    "intensity": lambda samples: samples.history[:, -1, 2] + samples.history[:, -2, 3] / 100,
    "guidance": lambda samples: samples.guidance[:, 1, 0] - samples.history[:, -1, 0],
    "aids": lambda samples: samples.extras["aids"][:, 1, 0, 1, 0] - samples.guidance[:, 1, 0],
    "verified errors": lambda samples: samples.extras["verified"][:, 0, -1, 0],
}


def perfect_corrector(signal):
    """Storms that end east of their guidance if the signal is above its median, and else as far west."""
    median = np.nanmedian(signal(SAMPLES))

    def forecast(samples):
        east_km = np.where(signal(samples) > median, 1, -1)[:, None] * KM_PER_DAY * samples.leads / 24
        return np.dstack(displace(samples.guidance[:, 1:, 0], samples.guidance[:, 1:, 1], east_km, 0))

    return HeldOut(Labelled(SAMPLES, forecast(SAMPLES)), forecast)


@pytest.mark.parametrize("group", SIGNALS)
def test_only_the_planted_group_matters(group):
    table = permutation_importance([perfect_corrector(SIGNALS[group])]).set_index("group")
    assert list(table.index) == list(SIGNALS)
    # Half of the shuffled starts go the wrong way, and so miss by twice the correction.
    increase = table["increase_km_per_day"]
    assert increase[group] == pytest.approx(KM_PER_DAY, rel=0.15)
    # A signal in degrees is not quite the same in km at another place.
    assert increase.drop(group).abs().max() < 0.15 * KM_PER_DAY
    assert 0 < table.loc[group, "increase_low_km_per_day"] < table.loc[group, "increase_high_km_per_day"]


def test_sets_are_pooled_and_a_measure_repeats():
    data, forecast = perfect_corrector(SIGNALS["motion"])
    storms = np.unique(SAMPLES.storm)
    sets = [HeldOut(data.take(SAMPLES.storm == storm), forecast) for storm in storms[:3]]
    table = permutation_importance(sets)
    assert set(table["storms"]) == {3}
    assert set(table["starts"]) == {np.isin(SAMPLES.storm, storms[:3]).sum()}
    assert table["increase_low_km_per_day"].isna().all()
    pd.testing.assert_frame_equal(table, permutation_importance(sets), check_exact=True)


def test_a_start_whose_donor_lacks_a_lead_still_counts_there():
    data, forecast = perfect_corrector(SIGNALS["intensity"])
    guidance = SAMPLES.guidance.copy()
    guidance[::2, 2] = np.nan
    truth = data.truth.copy()
    truth[:, 0] = np.nan
    held = Labelled(replace(SAMPLES, guidance=guidance), truth).take(slice(100))
    table = permutation_importance([HeldOut(held, forecast)])
    assert set(table["starts"]) == {(~np.isnan(guidance[:100, 2, 0])).sum()}


def test_a_study_reports_it_for_a_plug_in_and_only_once(trials_run, monkeypatch):
    """The plug-in shifts its guidance by a constant, and persistence carries on the motion."""
    study = copy_study(models=["persistence", "correct-shifted"])
    study.run()
    table = pd.read_csv(study.paths.result("importance.csv"))
    increase = table.pivot(index="group", columns="model", values="increase_km_per_day")
    assert increase["correct-shifted"].abs().max() < 3
    assert increase.loc["motion", "persistence"] > 30
    assert increase.loc[["date", "intensity"], "persistence"].tolist() == [0, 0]
    assert np.isnan(increase.loc["guidance", "persistence"])
    models = pd.read_csv(study.paths.result("models.csv")).set_index("model")
    errors = table.groupby("model")["error_km_per_day"].first()
    assert errors.to_dict() == pytest.approx(models["validation_km_per_day"].to_dict(), rel=0.02)
    assert "Permutation importance" in study.paths.result("report.html").read_text()

    monkeypatch.setattr(forecasting, "study_importance", lambda _: pytest.fail("it was measured again"))
    study.report()
