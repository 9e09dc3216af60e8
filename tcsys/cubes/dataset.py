"""Cubes as xarray objects, and as the netCDF files that `analysis_cubes` takes back."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from tcsys.core.errors import UserError
from tcsys.core.storage import replacing
from tcsys.cubes.analysis import analysis_cubes
from tcsys.cubes.cubes import Cubes
from tcsys.cubes.files import Paths
from tcsys.cubes.grids import offsets
from tcsys.cubes.settings import CubeSettings
from tcsys.cubes.variables import VARIABLES, split_channel
from tcsys.tracks.tables import TIME_TYPE
from tcsys.wrf.tracking.wrfout import open_netcdf

_TITLE = "Storm-centred fields from tcsys"
_PLANE = ("dlat", "dlon")


def read_cubes(
    paths: Paths, tracks: pd.DataFrame, settings: CubeSettings | None = None, store: str | Path | None = None
) -> xr.Dataset:
    """Storm-centred fields for each fix of `tracks` that the analyses in `paths` cover. See `cubes_dataset`.

    With a `store` folder, a second call reads no field again.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        cubes = analysis_cubes(paths, tracks, settings or CubeSettings(), Path(store or scratch))
        # The values are mapped from their file, and outlast its name.
        return cubes_dataset(cubes, tracks)


def cubes_dataset(cubes: Cubes, centres: pd.DataFrame) -> xr.Dataset:
    """Each variable as (fix, level, dlat, dlon), without `level` if it has none, and each of WRF's channels alone.

    `centres` is the track table, or for WRF's fields the runs' forecast table. It gives each fix its `lat` and
    `lon`, beside its `storm`, `time` and `lead`. The values are mapped from disk, and changes stay in memory.
    """
    keys = pd.DataFrame({"storm": cubes.storm, "time": cubes.time, "lead": cubes.lead})
    if "init" in centres:
        centres = centres.assign(time=centres["init"])
    on = [name for name in keys if name in centres]
    keys = keys.merge(centres[[*on, "lat", "lon"]].drop_duplicates(on), how="left", on=on)
    values = np.asarray(np.load(cubes.file, mmap_mode="c"))
    around = offsets(values.shape[-1], cubes.step_degrees)
    dataset = xr.Dataset(
        coords={
            "storm": ("fix", cubes.storm),
            "time": ("fix", cubes.time.astype(TIME_TYPE)),
            "lead": ("fix", cubes.lead, {"long_name": "hours after time"}),
            "lat": ("fix", keys["lat"].to_numpy(), {"units": "degrees_north"}),
            "lon": ("fix", keys["lon"].to_numpy(), {"units": "degrees_east"}),
            "dlat": ("dlat", around, {"units": "degrees", "long_name": "north of the centre"}),
            "dlon": ("dlon", around, {"units": "degrees", "long_name": "east of the centre"}),
        },
        attrs={"title": _TITLE} | ({"basis": cubes.basis} if cubes.basis else {}),
    )
    parts = [split_channel(channel) for channel in cubes.channels]
    for first, (channel, (name, hpa)) in enumerate(zip(cubes.channels, parts, strict=True)):
        if name not in VARIABLES:
            dataset[channel.replace(":", "_")] = ("fix", *_PLANE), values[:, first]
        elif name not in dataset:
            about = {"units": VARIABLES[name].unit, "standard_name": VARIABLES[name].names[0]}
            levels = [level for other, level in parts if other == name]
            if hpa:
                dataset.coords["level"] = "level", levels, {"units": "hPa"}
                dataset[name] = ("fix", "level", *_PLANE), values[:, first : first + len(levels)], about
            else:
                dataset[name] = ("fix", *_PLANE), values[:, first], about
    return dataset


def refuse_to_replace(path: Path) -> None:
    """A slip of the shell's, such as `--out era5/*.nc`, must not cost an analysis."""
    if path.exists():
        with suppress(OSError), open_netcdf(path) as file:
            if getattr(file, "title", "") == _TITLE:
                return
        raise UserError(f"{path} exists, and is not a file of cubes; choose another name")


def write_cubes(dataset: xr.Dataset, path: Path) -> None:
    # A block for each fix keeps memory small in writing, and lets a reader take just the fixes that it needs.
    chunks = {name: {"chunksizes": (1, *field.shape[1:])} for name, field in dataset.data_vars.items()}
    with replacing(path) as aside:
        job = dataset.chunk(fix=256).to_netcdf(aside, engine="netcdf4", encoding=chunks, compute=False)
        job.compute(scheduler="synchronous")
