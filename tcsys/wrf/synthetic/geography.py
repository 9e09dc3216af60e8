"""Write synthetic static geography in geogrid's binary format, so that an idealised case needs no download."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tcsys.core.sphere import Floats
from tcsys.core.storage import write_atomically, write_text

# The rows and columns of a globe at 5 degrees.
_GLOBE_SHAPE = (36, 72)


class GeographyDataSet(NamedTuple):
    """One of geogrid's data sets.

    ocean_value: its value on the open sea.
    layers: 12 for a monthly data set.
    category_lines: the lines of its index file that describe its categories. A continuous data set has none.
    """

    ocean_value: int = 0
    layers: int = 1
    category_lines: tuple[str, ...] = ()


_SOIL_TYPE = GeographyDataSet(ocean_value=14, category_lines=("category_min=1", "category_max=16"))
_LAND_USE = GeographyDataSet(
    ocean_value=17,
    category_lines=(
        "category_min=1",
        "category_max=21",
        'mminlu="MODIFIED_IGBP_MODIS_NOAH"',
        "iswater=17",
        "islake=21",
        "isice=15",
        "isurban=13",
    ),
)
_GRAVITY_WAVE_DRAG_FIELDS = ("con", "var", "oa1", "oa2", "oa3", "oa4", "ol1", "ol2", "ol3", "ol4")

# The data sets that WPS's GEOGRID.TBL requires by default, by their folders.
DEFAULT_GEOGRAPHY = {
    "topo_gmted2010_30s": GeographyDataSet(),
    "modis_landuse_20class_30s_with_lakes": _LAND_USE,
    "soiltype_top_30s": _SOIL_TYPE,
    "soiltype_bot_30s": _SOIL_TYPE,
    "soiltemp_1deg": GeographyDataSet(ocean_value=295),
    "maxsnowalb_modis": GeographyDataSet(),
    "albedo_modis": GeographyDataSet(layers=12),
    "greenfrac_fpar_modis": GeographyDataSet(layers=12),
    "lai_modis_10m": GeographyDataSet(layers=12),
    **{f"orogwd_10m/{field}": GeographyDataSet() for field in _GRAVITY_WAVE_DRAG_FIELDS},
}


def write_geography(folder: Path) -> None:
    """Write a planet that is all ocean."""
    for name, data_set in DEFAULT_GEOGRAPHY.items():
        write_data_set(folder, name, np.full((data_set.layers, *_GLOBE_SHAPE), data_set.ocean_value, float))


def write_data_set(folder: Path, name: str, values: Floats) -> None:
    """Write one of DEFAULT_GEOGRAPHY as a single tile.

    `values` are whole numbers that cover the globe: (layer, south to north, 180 W to 180 E).
    """
    layers, rows, columns = values.shape
    with write_atomically(folder / name / f"00001-{columns:05}.00001-{rows:05}") as tile:
        values.astype(">u2").tofile(tile)
    step_degrees = 180 / rows
    category_lines = DEFAULT_GEOGRAPHY[name].category_lines
    index_lines = [
        "type=categorical" if category_lines else "type=continuous",
        *category_lines,
        "projection=regular_ll",
        f"dx={step_degrees}",
        f"dy={step_degrees}",
        "known_x=1",
        "known_y=1",
        f"known_lat={step_degrees / 2 - 90}",
        f"known_lon={step_degrees / 2 - 180}",
        "wordsize=2",
        f"tile_x={columns}",
        f"tile_y={rows}",
        f"tile_z={layers}",
        'units="none"',
        'description="synthetic"',
    ]
    write_text(folder / name / "index", "\n".join(index_lines) + "\n")
