"""Call wrf-python in another Python, since it comes from conda and pip cannot install it beside tcsys."""

import json
import math
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Collection, Generator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tcsys.core.errors import NoCubes
from tcsys.core.storage import read_tail
from tcsys.cubes.calm_wrfout import write_calm_wrfout
from tcsys.cubes.grids import cube_offsets
from tcsys.cubes.settings import CubeSettings, WrfField
from tcsys.cubes.store import CubeValues
from tcsys.site.processes import child_process
from tcsys.site.tether import CANNOT_RUN

# An interpreter, or the words of a command that starts one. None is TCSYS_WRF_PYTHON, or else this Python.
PythonCommand = str | Path | Sequence[str] | None
_HOW_TO_INSTALL = (
    "install wrf-python from conda-forge and set TCSYS_WRF_PYTHON to that Python, "
    "or run tcsys from the image that `tcsys image python` builds"
)
_PROGRAM = Path(__file__).with_name("getvar_program.py")
# A user's wrf.py in the working folder must not be imported in place of the library.
_DROP_WORKING_FOLDER = "import sys; sys.path[:] = filter(None, sys.path)\n"
_OUTPUT_TYPE = np.dtype("<f4")


class WrfoutCentre(NamedTuple):
    """Where the storm is at one of the times of a wrfout file."""

    path: Path
    time_index: int
    lat: float
    lon: float


def getvar_cubes(
    centres: Sequence[WrfoutCentre], fields: Sequence[WrfField], size: int, step: float, python: PythonCommand
) -> Generator[CubeValues]:
    """Yield each centre's cube (channels + 1, size, size) as it is ready. The last channel is 1 within the domain.

    Raises NoCubes if wrf-python is absent or cannot give a field.
    """
    python = python or os.environ.get("TCSYS_WRF_PYTHON") or sys.executable
    interpreter = [str(python)] if isinstance(python, str | Path) else list(python)
    command = [*interpreter, "-c", _DROP_WORKING_FOLDER + _PROGRAM.read_text("utf-8")]
    # Runs are already spread over the cores.
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    request = {
        "fields": [(field.name, field.levels) for field in fields],
        "offsets": cube_offsets(size, step).tolist(),
        "centres": centres,
    }
    channel_count = sum(len(field.channels) for field in fields) + 1
    shape = (channel_count, size, size)
    cube_bytes = _OUTPUT_TYPE.itemsize * math.prod(shape)

    with tempfile.TemporaryFile("w+") as request_file, tempfile.NamedTemporaryFile() as log:
        json.dump(request, request_file, default=str)
        request_file.seek(0)
        with child_process(
            command, stdin=request_file, stdout=subprocess.PIPE, stderr=log, env=environment
        ) as child:
            assert child.stdout
            with child.stdout:
                for centre in centres:
                    data = child.stdout.read(cube_bytes)
                    if len(data) < cube_bytes:
                        status = child.wait()
                        reason = _explain_failure(interpreter, centre.path, status, read_tail(Path(log.name)))
                        raise NoCubes(f"cubes.wrf: {reason}")
                    yield np.frombuffer(data, _OUTPUT_TYPE).reshape(shape)


def _explain_failure(interpreter: list[str], wrfout: Path, status: int, log: str) -> str:
    lines = log.strip().splitlines()
    last_line = lines[-1] if lines else f"it ended with status {status}"
    if status == CANNOT_RUN:
        return f"{last_line}; {_HOW_TO_INSTALL}"
    if last_line.startswith(("ModuleNotFoundError", "ImportError")):
        return f"{shlex.join(interpreter)} has no working wrf-python ({last_line}); {_HOW_TO_INSTALL}"
    if "Traceback" in log or status != 1:
        return f"wrf-python failed on {wrfout}: {last_line}"
    # The program refused a field, and said why.
    return last_line


def check_wrf_fields(
    settings: CubeSettings, output_fields: Collection[str], python: PythonCommand = None
) -> None:
    """Raise NoCubes, within seconds, if WRF output of just `output_fields` will not give `settings.wrf`."""
    if not settings.wrf:
        return
    # Only WRF's Registry knows the shape of a raw variable, so one that is saved is taken on trust.
    saved = {name.upper() for name in output_fields}
    derived = [field for field in settings.wrf if field.name not in saved]
    # Even with nothing to derive, wrf-python must be shown to work.
    fields = derived or [WrfField(name="XLAT")]
    with tempfile.TemporaryDirectory() as folder:
        wrfout = Path(folder, "wrfout")
        write_calm_wrfout(wrfout, saved)
        centre = WrfoutCentre(path=wrfout, time_index=0, lat=0, lon=0)
        list(getvar_cubes([centre], fields, size=3, step=0.1, python=python))
