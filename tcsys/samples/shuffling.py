"""Give each sample one group of another sample's inputs, and leave it the rest.

The inputs are exchanged before any feature is computed, so this suits every model, and the features of a group stay
true to each other. Tracks are held as offsets from the start, so that a storm can take another's place and keep its
motion, or the reverse.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcsys.core.sphere import Floats, Ints, displace, offset_km
from tcsys.samples.extras import AIDS, ANALYSES, MODEL_FIELDS, VERIFIED
from tcsys.samples.histories import LAT, LON, POSITION, WIND
from tcsys.samples.samples import SPREAD, Samples

# The group that each of `Samples.extras` is.
_EXTRA_GROUPS = {
    AIDS: "aids",
    VERIFIED: "verified errors",
    ANALYSES: "analyses",
    MODEL_FIELDS: "model fields",
}
GROUPS = ["place", "date", "motion", "intensity", "guidance", *_EXTRA_GROUPS.values()]


def groups_of(samples: Samples) -> list[str]:
    """Those of GROUPS that the samples have."""
    absent = [group for name, group in _EXTRA_GROUPS.items() if name not in samples.extras]
    if np.isnan(samples.guidance).all():
        absent.append("guidance")
    return [group for group in GROUPS if group not in absent]


def shuffled(samples: Samples, group: NDArray[np.str_], donor: Ints) -> Samples:
    """Each sample with the inputs of its `group` from the sample in row `donor`. Both are (n,). "" is no group."""

    def exchange(name: str, values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(values[np.where(group == name, donor, np.arange(len(samples)))])

    start = samples.history[:, -1:, POSITION]
    new_start = exchange("place", start)
    track = from_offsets(new_start, exchange("motion", to_offsets(start, samples.history)))
    history = np.dstack([track, exchange("intensity", samples.history[..., WIND:])])

    own_guidance = np.dstack([to_offsets(start, samples.guidance), samples.guidance[..., SPREAD]])
    guidance = exchange("guidance", own_guidance)
    # A sample keeps the leads that it has, since a corrector forecasts only at those.
    is_in_both = ~np.isnan(guidance[..., :1] + own_guidance[..., :1])
    guidance = np.where(is_in_both, guidance, own_guidance)
    guidance[..., POSITION] = from_offsets(new_start, guidance[..., POSITION])

    extras = dict(samples.extras)
    for name in extras.keys() & _EXTRA_GROUPS.keys() - {AIDS}:
        extras[name] = exchange(_EXTRA_GROUPS[name], extras[name])
    if AIDS in extras:
        departures = to_offsets(_aid_origin(start, samples.guidance), extras[AIDS])
        extras[AIDS] = from_offsets(
            _aid_origin(new_start, guidance), exchange(_EXTRA_GROUPS[AIDS], departures)
        )

    return replace(
        samples,
        # The identifier goes with the date, since a plug-in may look up data of its own by the two.
        storm=exchange("date", samples.storm),
        init=exchange("date", samples.init),
        history=history,
        guidance=guidance,
        extras=extras,
    )


def to_offsets(origin: Floats, points: Floats) -> Floats:
    """(..., 2): the km east and north to `points`. Both have latitude and longitude first on their last axis."""
    return np.stack(
        offset_km(origin[..., LAT], origin[..., LON], points[..., LAT], points[..., LON]), axis=-1
    )


def from_offsets(origin: Floats, offsets_km: Floats) -> Floats:
    """The inverse of `to_offsets`."""
    east_km, north_km = np.moveaxis(offsets_km, -1, 0)
    return np.stack(displace(origin[..., LAT], origin[..., LON], east_km, north_km), axis=-1)


def _aid_origin(start: Floats, guidance: Floats) -> Floats:
    """(n, 1, 1, 1 + leads, 2): what a blend measures its aids from, which is the fix and then the guidance."""
    return np.hstack([start, guidance[:, 1:, POSITION]])[:, None, None]
