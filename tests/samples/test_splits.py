"""Splitting by storm, and storing a split."""

from pathlib import Path

import numpy as np
from learning_data import GUIDANCE, TRACKS

from tcsys.samples.extras import with_aids
from tcsys.samples.samples import build_samples, label
from tcsys.samples.splits import hold_out, load_split, save_split, split_digest, split_into_folds


def test_validation_takes_the_latest_whole_storms():
    split = hold_out(label(build_samples(TRACKS, (24,)), TRACKS))
    assert set(split.validation.samples.storm) == {f"S2019{number:02}" for number in range(8)}
    assert not set(split.train.samples.storm) & set(split.validation.samples.storm)


def test_every_storm_is_in_one_fold_whatever_their_order():
    storms = list("abcdefghij")
    folds = split_into_folds(storms, 3, seed=1)
    assert sorted(np.concatenate(folds)) == storms
    assert sorted(map(len, folds)) == [3, 3, 4]
    assert split_into_folds(reversed(storms), 3, seed=1) == folds


def test_a_stored_split_comes_back_the_same():
    samples = with_aids(build_samples(TRACKS, (24,), GUIDANCE), GUIDANCE, ["drifting"])
    split = hold_out(label(samples, TRACKS))
    path = Path("split.npz").absolute()
    save_split(split, path)
    for loaded, saved in zip(load_split(path), split, strict=True):
        np.testing.assert_equal(vars(loaded.samples), vars(saved.samples))
        np.testing.assert_equal(loaded.truth, saved.truth)


def test_the_digest_ignores_rounding_error_but_not_a_moved_fix():
    def digest_after_moving(degrees):
        tracks = TRACKS.assign(lat=TRACKS["lat"] + degrees)
        return split_digest(hold_out(label(build_samples(tracks, (24,)), tracks)))

    assert digest_after_moving(1e-9) == digest_after_moving(0)
    assert digest_after_moving(0.01) != digest_after_moving(0)
