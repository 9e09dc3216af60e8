"""Cubes as xarray objects, and as the netCDF files that `analysis_cubes` takes back."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from tcsys.core.errors import UserError
from tcsys.core.files import Paths
from tcsys.core.storage import write_atomically
from tcsys.cubes.analysis import analysis_cubes
from tcsys.cubes.cubes import Cubes
from tcsys.cubes.grids import cube_offsets
from tcsys.cubes.settings import CubeSettings
from tcsys.cubes.variables import VARIABLES, split_channel
from tcsys.tracks.tables import TIME_TYPE
from tcsys.wrf.tracking.wrfout import open_netcdf

_TITLE = "Storm-centred fields from tcsys"
_PLANE_DIMENSIONS = ("dlat", "dlon")
_FIXES_WRITTEN_AT_ONCE = 256


def read_cubes(
    paths: Paths, tracks: pd.DataFrame, settings: CubeSettings | None = None, store: str | Path | None = None
) -> xr.Dataset:
    """Storm-centred fields for each fix of `tracks` that the analyses in `paths` cover.

    Each variable is (fix, level, dlat, dlon), without `level` if it has none.
    With a `store` folder, a second call reads no field again.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        cubes = analysis_cubes(paths, tracks, settings or CubeSettings(), Path(store or scratch))
        # The values are mapped from their file, and stay readable after it is removed.
        return cubes_dataset(cubes, tracks)


def cubes_dataset(cubes: Cubes, centres: pd.DataFrame) -> xr.Dataset:
    """The cubes as a dataset.

    Each variable of an analysis is (fix, level, dlat, dlon), without `level` if it has none. Each channel of WRF's
    fields is a separate variable, such as `wrf_z_850`. The values are mapped from disk, and changes stay in memory.

    `centres` is the track table, or for WRF's fields the runs' forecast table. It gives each fix its `lat` and
    `lon`, beside its `storm`, `time` and `lead`.
    """
    values = np.asarray(np.load(cubes.file, mmap_mode="c"))
    positions = _centre_of_each_cube(cubes, centres)
    offsets = cube_offsets(values.shape[-1], cubes.step_degrees)
    dataset = xr.Dataset(
        coords={
            "storm": ("fix", cubes.storm),
            "time": ("fix", cubes.time.astype(TIME_TYPE)),
            "lead": ("fix", cubes.lead, {"long_name": "hours after time"}),
            "lat": ("fix", positions["lat"].to_numpy(), {"units": "degrees_north"}),
            "lon": ("fix", positions["lon"].to_numpy(), {"units": "degrees_east"}),
            "dlat": ("dlat", offsets, {"units": "degrees", "long_name": "north of the centre"}),
            "dlon": ("dlon", offsets, {"units": "degrees", "long_name": "east of the centre"}),
        },
        attrs={"title": _TITLE},
    )
    if cubes.basis:
        dataset.attrs["basis"] = cubes.basis

    variables_and_levels = [split_channel(channel) for channel in cubes.channels]
    for index, channel in enumerate(cubes.channels):
        name, hpa = variables_and_levels[index]
        if name not in VARIABLES:
            dataset[channel.replace(":", "_")] = (("fix", *_PLANE_DIMENSIONS), values[:, index])
        elif name not in dataset:
            attributes = {"units": VARIABLES[name].unit, "standard_name": VARIABLES[name].names[0]}
            if hpa:
                # A variable's levels are consecutive channels, of which this is the first.
                levels = [level for variable, level in variables_and_levels if variable == name]
                on_levels = values[:, index : index + len(levels)]
                dataset.coords["level"] = ("level", levels, {"units": "hPa"})
                dataset[name] = (("fix", "level", *_PLANE_DIMENSIONS), on_levels, attributes)
            else:
                dataset[name] = (("fix", *_PLANE_DIMENSIONS), values[:, index], attributes)
    return dataset


def _centre_of_each_cube(cubes: Cubes, centres: pd.DataFrame) -> pd.DataFrame:
    if "init" in centres:
        centres = centres.assign(time=centres["init"])
    keys = pd.DataFrame({"storm": cubes.storm, "time": cubes.time, "lead": cubes.lead})
    # A track table has no `lead`.
    key_columns = [name for name in keys if name in centres]
    centres = centres[[*key_columns, "lat", "lon"]].drop_duplicates(key_columns)
    return keys.merge(centres, how="left", on=key_columns)


def check_replaceable(path: Path) -> None:
    """Refuse to overwrite anything but a file of cubes. A slip such as `--out era5/*.nc` must not cost an analysis."""
    if not path.exists():
        return
    with suppress(OSError), open_netcdf(path) as file:
        if getattr(file, "title", "") == _TITLE:
            return
    raise UserError(f"{path} exists, and is not a file of cubes; choose another name")


def write_cubes(dataset: xr.Dataset, path: Path) -> None:
    # A chunk for each fix keeps memory small in writing, and lets a reader take just the fixes that it needs.
    encoding = {name: {"chunksizes": (1, *field.shape[1:])} for name, field in dataset.data_vars.items()}
    in_batches = dataset.chunk(fix=_FIXES_WRITTEN_AT_ONCE)
    with write_atomically(path) as temporary:
        writing = in_batches.to_netcdf(temporary, engine="netcdf4", encoding=encoding, compute=False)
        writing.compute(scheduler="synchronous")
