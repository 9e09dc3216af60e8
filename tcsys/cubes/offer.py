"""Settle the settings that a user left out: their defaults, or what the files offer where that is plain."""

from collections.abc import Collection, Sequence

import numpy as np

from tcsys.core.errors import NoCubes
from tcsys.cubes import settings as defaults
from tcsys.cubes.grids import TOLERANCE_DEGREES
from tcsys.cubes.planes import Inventory
from tcsys.cubes.settings import CubeSettings
from tcsys.cubes.variables import VARIABLES, channel_names, split_channel


def usual_channels(settings: CubeSettings) -> tuple[str, ...]:
    return channel_names(settings.variables or defaults.VARIABLES, settings.levels or defaults.LEVELS)


def settle_channels(settings: CubeSettings, inventories: Sequence[Inventory]) -> tuple[str, ...]:
    offered = list(dict.fromkeys(channel for inventory in inventories for channel in inventory.offered))
    held = [split_channel(channel) for channel in offered if "." not in channel]
    # Whoever made cubes has chosen their channels already.
    ready = bool(inventories) and all(inventory.cube for inventory in inventories)
    variables = settings.variables or (tuple(dict(held)) if ready else defaults.VARIABLES)
    levels = settings.levels or defaults.LEVELS
    if not settings.levels:
        own = tuple(dict.fromkeys(hpa for name, hpa in held if hpa and name in variables))
        if own and (ready or (len(own) <= len(levels) and set(own) != set(levels))):
            levels = own if ready else tuple(sorted(own, reverse=True))
    channels = channel_names(variables, levels)
    if missing := [channel for channel in channels if channel not in offered]:
        raise NoCubes(f"the files have no {', '.join(missing)}; they offer {_listing(held) or 'nothing'}")
    return channels


def settle_grid(
    settings: CubeSettings, inventories: Sequence[Inventory], room: Collection[float]
) -> tuple[int, float]:
    """The size and step. `room` is the degrees from each fix to the nearest edge of its storm-centred field."""
    own = {inventory.cube for inventory in inventories}
    size, step = (own.pop() if len(own) == 1 else None) or (defaults.SIZE, defaults.STEP)
    step = settings.step or step
    if room and all(inventory.reach for inventory in inventories):
        size = min(size, defaults.MAX_SIZE, 2 * int(np.floor((min(room) + TOLERANCE_DEGREES / 2) / step)) + 1)
    return settings.size or max(size, 3), step


def _listing(held: Collection[tuple[str, int | None]]) -> str:
    by_levels: dict[str, list[str]] = {}
    for variable in VARIABLES:
        if levels := sorted((hpa or 0 for name, hpa in held if name == variable), reverse=True):
            at = f" at {', '.join(map(str, levels))} hPa" if any(levels) else ""
            by_levels.setdefault(at, []).append(variable)
    return "; ".join(", ".join(variables) + at for at, variables in by_levels.items())
