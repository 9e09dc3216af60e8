"""Synthetic tracks and guidance for the tests of samples and models. They show that the code works, and no skill."""

from support import biased_guidance, synthetic_tracks

from tcsys import score

TRACKS = synthetic_tracks(per_season=8)
GUIDANCE = biased_guidance(TRACKS)


def position_errors(forecasts, tracks=TRACKS):
    """One model's mean position error in km in the test seasons, by lead."""
    return score(forecasts, tracks, "2018-2019").set_index("lead")["tpe_km"]
