"""Which fixes become samples."""

from learning_data import TRACKS

from tcsys.samples.samples import build_samples


def test_a_gap_in_the_last_day_gives_no_sample():
    storm = TRACKS[TRACKS["storm"] == "S201000"].iloc[:12]
    assert list(build_samples(storm.drop(index=5), (6,)).init) == list(storm["time"].iloc[[4, 10, 11]])
