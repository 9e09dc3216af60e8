"""Call wrf-python in another Python, since it comes from conda and pip cannot install it beside tcsys."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Collection, Generator, Sequence
from pathlib import Path
from typing import NamedTuple

import netCDF4
import numpy as np
from numpy.typing import ArrayLike

from tcsys.core.errors import NoCubes
from tcsys.core.storage import tail
from tcsys.cubes.grids import offsets
from tcsys.cubes.settings import CubeSettings, WrfField
from tcsys.cubes.store import Values
from tcsys.site.processes import child_process
from tcsys.site.tether import CANNOT_RUN

# An interpreter, or the words of a command that starts one. None is TCSYS_WRF_PYTHON, or else this Python.
Python = str | Path | Sequence[str] | None
_REMEDY = (
    "install wrf-python from conda-forge and set TCSYS_WRF_PYTHON to that Python, "
    "or run tcsys from the image that `tcsys image python` builds"
)
# A user's own wrf.py in the working folder must not stand in for the library.
_WITHOUT_WORKING_FOLDER = "import sys; sys.path[:] = filter(None, sys.path)\n"


class Centre(NamedTuple):
    """Where the storm is at the `index`th time of a wrfout file."""

    path: Path
    index_in_file: int
    lat: float
    lon: float


def getvar_cubes(
    centres: Sequence[Centre], fields: Sequence[WrfField], size: int, step: float, python: Python
) -> Generator[Values, None, None]:
    """For each centre as it is ready: the fields' channels, and then the mask of the domain."""
    python = python or os.environ.get("TCSYS_WRF_PYTHON") or sys.executable
    command = [str(python)] if isinstance(python, str | Path) else list(python)
    program = _WITHOUT_WORKING_FOLDER + Path(__file__).with_name("getvar_program.py").read_text("utf-8")
    job = {
        "fields": [(field.name, field.levels) for field in fields],
        "offsets": offsets(size, step).tolist(),
        "frames": centres,
    }
    shape = sum(len(field.channels) for field in fields) + 1, size, size
    length = 4 * int(np.prod(shape))
    with tempfile.TemporaryFile("w+") as order, tempfile.NamedTemporaryFile() as log:
        json.dump(job, order, default=str)
        order.seek(0)
        # Runs are already spread over the cores.
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        with child_process(
            [*command, "-c", program], stdin=order, stdout=subprocess.PIPE, stderr=log, env=environment
        ) as child:
            assert child.stdout
            with child.stdout:
                for centre in centres:
                    if len(data := child.stdout.read(length)) < length:
                        status = child.wait()
                        raise NoCubes(_reason(command, centre, status, tail(Path(log.name))))
                    yield np.frombuffer(data, "<f4").reshape(shape)


def _reason(command: list[str], centre: Centre, status: int, log: str) -> str:
    last = (log.strip().splitlines() or [f"it ended with status {status}"])[-1]
    if status == CANNOT_RUN:
        return f"cubes.wrf: {last}; {_REMEDY}"
    if last.startswith(("ModuleNotFoundError", "ImportError")):
        return f"cubes.wrf: {shlex.join(command)} has no working wrf-python ({last}); {_REMEDY}"
    if "Traceback" in log or status != 1:
        return f"cubes.wrf: wrf-python failed on {centre.path}: {last}"
    return f"cubes.wrf: {last}"


def check_wrf_fields(settings: CubeSettings, output_fields: Collection[str], python: Python = None) -> None:
    """Raise NoCubes, within seconds, if WRF output of just `output_fields` will not give `settings.wrf`."""
    # Only WRF's Registry knows the shape of a raw variable, so one that is saved is taken on trust.
    saved = {name.upper() for name in output_fields}
    derived = [field for field in settings.wrf if field.name not in saved]
    if settings.wrf:
        with tempfile.TemporaryDirectory() as folder:
            _write_sample(sample := Path(folder, "wrfout"), saved)
            list(getvar_cubes([Centre(sample, 0, 0, 0)], derived or [WrfField(name="XLAT")], 3, 0.1, python))


def _write_sample(path: Path, names: Collection[str]) -> None:
    """A few columns of calm air in WRF's layout."""
    levels, across = 20, 4
    edges_m = np.linspace(0, 20_000, levels + 1)[:, None, None]
    heights_m = (edges_m[1:] + edges_m[:-1]) / 2
    degrees = 0.25 * np.arange(across)
    values: dict[str, ArrayLike] = {
        "PHB": 9.81 * edges_m,
        "PB": 1e5 * np.exp(-heights_m / 7500),
        "T": heights_m / 200,
    }
    values |= {"XLAT": degrees[:, None], "XLONG": degrees}
    surface = {"PSFC": 1.01e5, "T2": 300.0, "Q2": 0.01, "QVAPOR": 1e-4, "COSALPHA": 1.0}
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(dict.fromkeys(("TRUELAT1", "TRUELAT2", "STAND_LON", "MOAD_CEN_LAT", "POLE_LON"), 0.0))
        file.setncatts(
            {"MAP_PROJ": 3, "POLE_LAT": 90.0, "DX": 27e3, "DY": 27e3, "CEN_LAT": 0.0, "CEN_LON": 0.0}
        )
        file.createDimension("Time", 1)
        for name, length in (("bottom_top", levels), ("south_north", across), ("west_east", across)):
            file.createDimension(name, length)
            file.createDimension(f"{name}_stag", length + 1)
        for name in names:
            on_edges = name in ("W", "PH", "PHB")
            volume = on_edges or name in ("U", "V", "T", "P", "PB") or (name[0] == "Q" and len(name) > 3)
            dimensions = (
                "Time",
                *["bottom_top" + "_stag" * on_edges] * volume,
                "south_north" + "_stag" * (name.rpartition("_")[2] == "V"),
                "west_east" + "_stag" * (name.rpartition("_")[2] == "U"),
            )
            usual = surface.get(name, float(name.startswith("MAPFAC")))
            file.createVariable(name, "f4", dimensions)[:] = values.get(name, usual)
