"""Cut patches, each one channel of one cube, out of the files' planes."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tcsys.core.errors import UserError
from tcsys.cubes.files import opened
from tcsys.cubes.grids import blend, offsets
from tcsys.cubes.planes import Address, Field, Window
from tcsys.cubes.store import Values, save_part
from tcsys.cubes.variables import split_channel

_POINTS_AT_ONCE = 2**17
# Heights near the ground are too close to zero to show their unit.
_CHECKED_ABOVE_HPA = 850
_SCALE_HEIGHT_M, _SEA_LEVEL_HPA = 7500, 1013


class Cut(NamedTuple):
    """The centre is in the plane's own coordinates, which in a storm-centred file are offsets."""

    path: Path
    address: Address
    channel: str
    lat: float
    lon: float


def extract(cuts: Sequence[Cut], size: int, step: float, part: Path) -> None:
    """Store a patch for each of `cuts`, which are in order of file and address. An incomplete one has NaN."""
    patches, done = np.full((len(cuts), size, size), np.nan, np.float32), 0
    at_once = max(_POINTS_AT_ONCE // size**2, 1)
    for path, of_file in groupby(cuts, lambda cut: cut.path):
        with opened(path) as reader:
            for _, group in groupby(of_file, lambda cut: cut.address[0]):
                of_field = list(group)
                field = reader.field(of_field[0].address)
                for first in range(0, len(of_field), at_once):
                    some = of_field[first : first + at_once]
                    _cut(field, some, step, patches[done : done + len(some)])
                    done += len(some)
    for cut, mean in zip(cuts, patches.mean(axis=(1, 2)).tolist(), strict=True):
        _check_height(cut, mean)
    save_part(part, patches)


def _cut(field: Field, cuts: Sequence[Cut], step: float, patches: Values) -> None:
    around = offsets(patches.shape[-1], step)
    rows = field.grid.rows.stencil(np.add.outer([cut.lat for cut in cuts], around))
    columns = field.grid.columns.stencil(np.add.outer([cut.lon for cut in cuts], around))
    inside = np.flatnonzero(rows.inside & columns.inside).tolist()
    edges = np.column_stack([rows.start, rows.stop, columns.start, columns.stop]).tolist()
    windows = field.read([Window(cuts[n].address, *edges[n]) for n in inside])
    corners = [
        values.take(rows.picks[n], axis=0).take(columns.picks[n], axis=1)
        for n, values in zip(inside, windows, strict=True)
    ]
    if corners:
        patches[inside] = blend(field.unpack(np.stack(corners)), rows.weight[inside], columns.weight[inside])


def _check_height(cut: Cut, mean_m: float) -> None:
    """Dividing geopotential by gravity in xarray keeps the old unit, and the mistake would look like weather."""
    variable, hpa = split_channel(cut.channel)
    if variable == "z" and hpa and hpa <= _CHECKED_ABOVE_HPA:
        usual_m = _SCALE_HEIGHT_M * np.log(_SEA_LEVEL_HPA / hpa)
        if mean_m < usual_m / 2 or mean_m > usual_m * 2:
            raise UserError(
                f"{cut.path}: by its unit, {hpa} hPa is at a height of {mean_m:.0f} m, where about "
                f"{round(usual_m, -2):.0f} m is usual; mend the file's unit or level"
            )
