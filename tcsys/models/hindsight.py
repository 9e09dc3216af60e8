"""The labels of forecasts whose inputs knew something of the time after their start."""

from tcsys.tracks.tables import join_basis, split_basis

BEST_TRACK = "revised best track (its history was smoothed with later observations)"
REANALYSIS = "reanalysis (its cubes hold later observations)"
# Runs with such a label were driven by the later weather itself, beside which the two above are slight.
_DRIVEN_BY_LATER_WEATHER = ("hindcast", "idealised")


def add_labels(basis: str, from_best_track: bool, from_reanalysis: bool) -> str:
    """`basis` with a label for each of those inputs. A hindcast gets none, so it stays its correctors' rival."""
    if any(label.startswith(_DRIVEN_BY_LATER_WEATHER) for label in split_basis(basis)):
        return without_labels(basis)
    labels = [basis]
    if from_best_track:
        labels.append(BEST_TRACK)
    if from_reanalysis:
        labels.append(REANALYSIS)
    return join_basis(labels)


def without_labels(basis: str) -> str:
    """`basis` without this module's labels. Learning from past storms' hindsight gives a model none of its own."""
    return join_basis([label for label in split_basis(basis) if label not in (BEST_TRACK, REANALYSIS)])
