"""Interpolate patches, each one channel of one cube, from the planes of GRIB and netCDF files."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tcsys.core.errors import UserError
from tcsys.cubes.files import open_reader
from tcsys.cubes.grids import cube_offsets, interpolate
from tcsys.cubes.planes import AnalysisField, AnalysisReader, PlaneAddress, PlaneWindow
from tcsys.cubes.store import CubeValues, save_part
from tcsys.cubes.variables import split_channel

# Patches are interpolated in batches of about this many points, which bounds the memory that they take.
_BATCH_POINTS = 2**17
# Heights at greater pressures are too close to zero to show their unit.
_MAX_CHECKED_HPA = 850
_SCALE_HEIGHT_M = 7500
_SEA_LEVEL_HPA = 1013


class Patch(NamedTuple):
    """Where to find one channel of one cube: the plane at `address` in the file at `path`, round `lat` and `lon`.

    The centre is in the plane's coordinates, which in a storm-centred file are degrees from that file's centre.
    """

    path: Path
    address: PlaneAddress
    channel: str
    lat: float
    lon: float


def extract_part(patches: Sequence[Patch], size: int, step: float, part: Path) -> None:
    """Store the values (patches, size, size) in `part`. The patches must be in order of file and address.

    A patch that reaches past the grid or over a missing value has NaN.
    """
    values = np.full((len(patches), size, size), np.nan, np.float32)
    batch_size = max(_BATCH_POINTS // size**2, 1)
    start = 0
    for path, file_patches in groupby(patches, lambda patch: patch.path):
        with open_reader(path) as reader:
            for field, batch in _batches_by_field(reader, file_patches, batch_size):
                stop = start + len(batch)
                _interpolate_batch(field, batch, step, out=values[start:stop])
                start = stop
    means = values.mean(axis=(1, 2)).tolist()
    for patch, mean in zip(patches, means, strict=True):
        _check_height(patch, mean)
    save_part(part, values)


def _batches_by_field(
    reader: AnalysisReader, patches: Iterator[Patch], batch_size: int
) -> Iterator[tuple[AnalysisField, list[Patch]]]:
    for _, group in groupby(patches, lambda patch: patch.address[0]):
        field_patches = list(group)
        field = reader.open_field(field_patches[0].address)
        for start in range(0, len(field_patches), batch_size):
            yield field, field_patches[start : start + batch_size]


def _interpolate_batch(field: AnalysisField, patches: Sequence[Patch], step: float, out: CubeValues) -> None:
    """Fill in `out`, (patches, size, size), for the patches that lie within the field's grid."""
    offsets = cube_offsets(out.shape[-1], step)
    rows = field.grid.rows.stencil(np.add.outer([patch.lat for patch in patches], offsets))
    columns = field.grid.columns.stencil(np.add.outer([patch.lon for patch in patches], offsets))
    inside = np.flatnonzero(rows.inside & columns.inside).tolist()
    if not inside:
        return
    edges = np.column_stack([rows.start, rows.stop, columns.start, columns.stop]).tolist()
    windows = [PlaneWindow(patches[number].address, *edges[number]) for number in inside]
    stored_neighbours = [
        stored.take(rows.neighbours[number], axis=0).take(columns.neighbours[number], axis=1)
        for number, stored in zip(inside, field.read(windows), strict=True)
    ]
    neighbours = field.decode(np.stack(stored_neighbours))
    out[inside] = interpolate(neighbours, rows.weight[inside], columns.weight[inside])


def _check_height(patch: Patch, mean_m: float) -> None:
    """Refuse a geopotential height that is under half or over twice the usual one for its level.

    Dividing geopotential by gravity in xarray keeps the old unit, and the mistake would look like weather.
    """
    variable, hpa = split_channel(patch.channel)
    if variable != "z" or not hpa or hpa > _MAX_CHECKED_HPA:
        return
    usual_m = _SCALE_HEIGHT_M * np.log(_SEA_LEVEL_HPA / hpa)
    if mean_m < usual_m / 2 or mean_m > usual_m * 2:
        raise UserError(
            f"{patch.path}: by its unit, {hpa} hPa is at a height of {mean_m:.0f} m, where about "
            f"{round(usual_m, -2):.0f} m is usual; mend the file's unit or level"
        )
