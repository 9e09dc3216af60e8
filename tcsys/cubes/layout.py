"""Choose the cubes' channels and grid. A setting that the user left out takes its default, or follows the files."""

from collections.abc import Collection, Sequence

import numpy as np

from tcsys.core.errors import NoCubes
from tcsys.cubes.grids import TOLERANCE_DEGREES
from tcsys.cubes.planes import Inventory
from tcsys.cubes.settings import (
    DEFAULT_LEVELS,
    DEFAULT_SIZE,
    DEFAULT_STEP,
    DEFAULT_VARIABLES,
    MAX_SIZE,
    MIN_SIZE,
    CubeSettings,
)
from tcsys.cubes.variables import VARIABLES, channel_names, split_channel


def requested_channels(settings: CubeSettings) -> tuple[str, ...]:
    """The channels that the settings and their defaults give, whatever the files offer."""
    return channel_names(settings.variables or DEFAULT_VARIABLES, settings.levels or DEFAULT_LEVELS)


def choose_channels(settings: CubeSettings, inventories: Sequence[Inventory]) -> tuple[str, ...]:
    """The cubes' channels. Raises NoCubes if the files lack one."""
    offered = dict.fromkeys(channel for inventory in inventories for channel in inventory.offered)
    # A level such as 0.4 hPa cannot be asked for.
    offered_fields = [split_channel(channel) for channel in offered if "." not in channel]
    # Whoever made files of cubes has chosen their channels already.
    files_are_cubes = bool(inventories) and all(inventory.cube for inventory in inventories)

    if settings.variables:
        variables = settings.variables
    elif files_are_cubes:
        variables = tuple(dict.fromkeys(variable for variable, _ in offered_fields))
    else:
        variables = DEFAULT_VARIABLES
    offered_levels = [hpa for variable, hpa in offered_fields if hpa and variable in variables]
    levels = settings.levels or _choose_levels(tuple(dict.fromkeys(offered_levels)), files_are_cubes)

    channels = channel_names(variables, levels)
    if missing := [channel for channel in channels if channel not in offered]:
        raise NoCubes(f"the files have no {', '.join(missing)}; they offer {_describe(offered_fields)}")
    return channels


def _choose_levels(offered: tuple[int, ...], files_are_cubes: bool) -> tuple[int, ...]:
    """The files' levels if the files are cubes, or have no more levels than the default. Else the default."""
    if not offered:
        return DEFAULT_LEVELS
    if files_are_cubes:
        return offered
    if len(offered) <= len(DEFAULT_LEVELS) and set(offered) != set(DEFAULT_LEVELS):
        return tuple(sorted(offered, reverse=True))
    return DEFAULT_LEVELS


def choose_grid(
    settings: CubeSettings, inventories: Sequence[Inventory], margins: Collection[float]
) -> tuple[int, float]:
    """The cubes' size and step.

    `margins` are the degrees from each fix to the nearest edge of its storm-centred field, if it has one.
    """
    file_grids = {inventory.cube for inventory in inventories}
    shared_grid = file_grids.pop() if len(file_grids) == 1 else None
    size, step = shared_grid or (DEFAULT_SIZE, DEFAULT_STEP)
    step = settings.step or step
    all_storm_centred = all(inventory.reach for inventory in inventories)
    if margins and all_storm_centred:
        steps_to_edge = int(np.floor((min(margins) + TOLERANCE_DEGREES / 2) / step))
        size = min(size, MAX_SIZE, 2 * steps_to_edge + 1)
    return settings.size or max(size, MIN_SIZE), step


def _describe(fields: Collection[tuple[str, int | None]]) -> str:
    """Such as "z, t at 850, 500 hPa; msl"."""
    variables_by_levels: dict[tuple[int, ...], list[str]] = {}
    for variable in VARIABLES:
        levels = [hpa for name, hpa in fields if name == variable]
        if levels:
            pressures = tuple(sorted(filter(None, levels), reverse=True))
            variables_by_levels.setdefault(pressures, []).append(variable)
    groups = []
    for pressures, variables in variables_by_levels.items():
        group = ", ".join(variables)
        if pressures:
            group += f" at {', '.join(map(str, pressures))} hPa"
        groups.append(group)
    return "; ".join(groups) or "nothing"
