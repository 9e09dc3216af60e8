"""The program that runs where wrf-python is. It imports nothing of tcsys, which that Python need not have.

Standard input is JSON: `fields` as [name, levels], `offsets` in degrees, and `frames` as [file, index, lat, lon].
For each frame, standard output gets float32 (channels + 1, south to north, west to east). The last channel is 1
inside the domain, and 0 where the values are those of its nearest edge. A failure's reason is the last line of
standard error.
"""

import json
import os
import re
import sys
from contextlib import suppress
from typing import Any

import netCDF4
import numpy as np
import wrf

_GRAVITY, _GAS_CONSTANT, _LAPSE_K_M = 9.81, 287.0, 0.0065
_HEIGHTS = {"z": 1.0, "height": 1.0, "height_agl": 1.0, "geopt": _GRAVITY, "geopotential": _GRAVITY}
_TEMPERATURES = ("tk", "tc", "temp", "tv")
_ADD_IT = "which WRF's output lacks; add that to wrf_templates/output_fields.txt before the campaign"


class _Frame:
    def __init__(self, file: netCDF4.Dataset, index: int) -> None:
        self._file, self._index = file, index
        self._known: dict[str, Any] = {}

    def get(self, name: str) -> Any:
        if name not in self._known:
            try:
                values = wrf.getvar(self._file, name, self._index, meta=False)
            except KeyError:
                sys.exit(f"{name} needs WRF's {', '.join(self._lacking(name))}, {_ADD_IT}")
            except ValueError as error:
                if spellings := re.match(r"\('(\w+)'.* are not valid variable names", str(error)):
                    sys.exit(f"{name} needs WRF's {spellings[1]}, {_ADD_IT}")
                if "not a valid variable name" in str(error):
                    sys.exit(f"{name} is not a field of getvar: it is misspelt, or a variable {_ADD_IT}")
                raise
            self._known[name] = np.ma.filled(np.ma.asarray(values, float), np.nan)
        return self._known[name]

    def _lacking(self, name: str) -> list[str]:
        """wrf-python stops at the first absent variable. Standing something in for it brings out the next."""
        stand_ins: dict[str, Any] = {}
        with suppress(Exception):
            while True:
                try:
                    wrf.getvar(self._file, name, self._index, meta=False, cache=stand_ins)
                    break
                except KeyError as absent:
                    if absent.args[0] in stand_ins:
                        break
                    stand_ins[absent.args[0]] = self._file["P"][self._index]
        return list(stand_ins)

    def planes(self, name: str, levels: list[int]) -> list[Any]:
        if "wdir" in name.lower() and not name.lower().endswith("wspd"):
            sys.exit(f"{name} is an angle, which cannot be interpolated; take ua and va")
        values, volume = self.get(name), self._file["P"].shape[1:]
        if values.shape not in (volume, volume[1:]):
            sys.exit(
                f"{name} is staggered or has several parts; take a single field, such as ua, va or mcape"
            )
        if (values.ndim == 3) != bool(levels):
            sys.exit(f"{name} has no levels; leave them out" if levels else f"{name} needs `levels`, in hPa")
        return [self._at(name, hpa) for hpa in levels] or [values]

    def _at(self, name: str, hpa: int) -> Any:
        values, pressure = self.get(name), self.get("pressure")
        above = wrf.interplevel(values, np.log(pressure), np.log(hpa), meta=False)
        # In a typhoon 1000 hPa is under the sea. As in analyses, the air goes on down at the standard lapse rate.
        below = values[0]
        if name.lower() in _HEIGHTS or name.lower() in _TEMPERATURES:
            kelvin = self.get("tv" if name.lower() in _HEIGHTS else "tk")[0]
            warming = kelvin * ((hpa / pressure[0]) ** (_GAS_CONSTANT * _LAPSE_K_M / _GRAVITY) - 1)
            below = below + warming * (
                -_HEIGHTS[name.lower()] / _LAPSE_K_M if name.lower() in _HEIGHTS else 1
            )
        return np.where(hpa >= pressure[0], below, np.ma.filled(above, np.nan))

    def cube(self, fields: list[tuple[str, list[int]]], lats: Any, lons: Any) -> Any:
        planes = np.array([plane for name, levels in fields for plane in self.planes(name, levels)])
        lon, lat = np.meshgrid((lons + 180) % 360 - 180, lats.clip(-89, 89))
        x, y = wrf.ll_to_xy(self._file, lat.ravel(), lon.ravel(), self._index, meta=False, as_int=False)
        last = np.array(planes.shape[1:])[:, None] - 1
        wanted = np.array([y, x])
        within = wanted.clip(0, last)
        corner = np.minimum(within.astype(int), last - 1)
        (row, column), (up, right) = corner, within - corner
        south, north = (
            planes[:, at, column] * (1 - right) + planes[:, at, column + 1] * right for at in (row, row + 1)
        )
        inside = (np.abs(wanted - within) < 1e-3).all(axis=0)
        return np.vstack([south * (1 - up) + north * up, inside]).astype("<f4")


def main() -> None:
    job = json.load(sys.stdin)
    # wrf-python's Fortran prints to standard output.
    with os.fdopen(os.dup(1), "wb") as results:
        os.dup2(2, 1)
        offsets = np.array(job["offsets"])
        for path, index, lat, lon in job["frames"]:
            with netCDF4.Dataset(path) as file:
                results.write(_Frame(file, index).cube(job["fields"], lat + offsets, lon + offsets).tobytes())
            results.flush()


if __name__ == "__main__":
    main()
