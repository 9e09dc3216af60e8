"""The program that runs where wrf-python is. It imports nothing of tcsys, which that Python need not have.

Standard input is JSON: `fields` as [name, levels], `offsets` in degrees, and `centres` as [file, time index, lat, lon].
For each centre, standard output gets float32 (channels + 1, south to north, west to east). The last channel is 1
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

_GRAVITY = 9.81
_GAS_CONSTANT = 287.0
_LAPSE_K_M = 0.0065
# The fields that are heights, with how many of their units make a metre.
_UNITS_PER_METRE = {"z": 1.0, "height": 1.0, "height_agl": 1.0, "geopt": _GRAVITY, "geopotential": _GRAVITY}
_TEMPERATURES = ("tk", "tc", "temp", "tv")
# A point that is this small a share of a cell past the domain's edge is still inside.
_EDGE_TOLERANCE_CELLS = 1e-3
_NOT_SAVED = "which WRF's output lacks; add that to wrf_templates/output_fields.txt before the campaign"


class _WrfoutFields:
    """The fields that `wrf.getvar` gives for one time of a wrfout file. One that cannot be had ends the program."""

    def __init__(self, file: netCDF4.Dataset, time_index: int) -> None:
        self._file = file
        self._time_index = time_index
        self._cache: dict[str, Any] = {}

    def cube(self, fields: list[tuple[str, list[int]]], lats: Any, lons: Any) -> Any:
        """The fields' planes and then the mask of the domain, (channels + 1, lats * lons), on a cube's points."""
        planes = np.array([plane for name, levels in fields for plane in self._planes(name, levels)])
        lon, lat = np.meshgrid((lons + 180) % 360 - 180, lats.clip(-89, 89))
        x, y = wrf.ll_to_xy(self._file, lat.ravel(), lon.ravel(), self._time_index, meta=False, as_int=False)
        points = np.array([y, x])
        last_indices = np.array(planes.shape[1:])[:, None] - 1
        points_in_domain = points.clip(0, last_indices)
        inside = (np.abs(points - points_in_domain) < _EDGE_TOLERANCE_CELLS).all(axis=0)

        south_west = np.minimum(points_in_domain.astype(int), last_indices - 1)
        row, column = south_west
        north_weight, east_weight = points_in_domain - south_west
        south = planes[:, row, column] * (1 - east_weight) + planes[:, row, column + 1] * east_weight
        north = planes[:, row + 1, column] * (1 - east_weight) + planes[:, row + 1, column + 1] * east_weight
        values = south * (1 - north_weight) + north * north_weight
        return np.vstack([values, inside]).astype("<f4")

    def _planes(self, name: str, levels: list[int]) -> list[Any]:
        """The field (y, x) at each level in hPa, or the field alone if it has no levels."""
        if "wdir" in name.lower() and not name.lower().endswith("wspd"):
            sys.exit(f"{name} is an angle, which cannot be interpolated; take ua and va")
        values = self._get(name)
        mass_shape = self._file["P"].shape[1:]
        if values.shape not in (mass_shape, mass_shape[1:]):
            sys.exit(
                f"{name} is staggered or has several parts; take a single field, such as ua, va or mcape"
            )
        if values.ndim == 2:
            if levels:
                sys.exit(f"{name} has no levels; leave them out")
            return [values]
        if not levels:
            sys.exit(f"{name} needs `levels`, in hPa")
        return [self._at_level(name, hpa) for hpa in levels]

    def _at_level(self, name: str, hpa: int) -> Any:
        values = self._get(name)
        pressure = self._get("pressure")
        interpolated = wrf.interplevel(values, np.log(pressure), np.log(hpa), meta=False)
        is_below_model = hpa >= pressure[0]
        return np.where(is_below_model, self._extrapolate_down(name, hpa), np.ma.filled(interpolated, np.nan))

    def _extrapolate_down(self, name: str, hpa: int) -> Any:
        """The field at a pressure under the lowest model level, as 1000 hPa is in a typhoon.

        As in analyses, the air goes on down at the standard lapse rate. Fields other than heights and temperatures
        keep the lowest level's value.
        """
        lowest = self._get(name)[0]
        if name.lower() in _UNITS_PER_METRE:
            units_per_kelvin = -_UNITS_PER_METRE[name.lower()] / _LAPSE_K_M
            return lowest + self._warming_down_to(hpa, "tv") * units_per_kelvin
        if name.lower() in _TEMPERATURES:
            return lowest + self._warming_down_to(hpa, "tk")
        return lowest

    def _warming_down_to(self, hpa: int, temperature: str) -> Any:
        """How many kelvin warmer the field `temperature` is at `hpa` than at the lowest model level."""
        lowest_kelvin = self._get(temperature)[0]
        lowest_hpa = self._get("pressure")[0]
        return lowest_kelvin * ((hpa / lowest_hpa) ** (_GAS_CONSTANT * _LAPSE_K_M / _GRAVITY) - 1)

    def _get(self, name: str) -> Any:
        if name not in self._cache:
            try:
                values = wrf.getvar(self._file, name, self._time_index, meta=False)
            except KeyError:
                sys.exit(f"{name} needs WRF's {', '.join(self._missing_variables(name))}, {_NOT_SAVED}")
            except ValueError as error:
                if spellings := re.match(r"\('(\w+)'.* are not valid variable names", str(error)):
                    sys.exit(f"{name} needs WRF's {spellings[1]}, {_NOT_SAVED}")
                if "not a valid variable name" in str(error):
                    sys.exit(f"{name} is not a field of getvar: it is misspelt, or a variable {_NOT_SAVED}")
                raise
            self._cache[name] = np.ma.filled(np.ma.asarray(values, float), np.nan)
        return self._cache[name]

    def _missing_variables(self, name: str) -> list[str]:
        """The WRF variables that a field needs and the file lacks.

        wrf-python stops at the first absent variable. Giving it a substitute for that one brings out the next.
        """
        substitutes: dict[str, Any] = {}
        # A substitute has the wrong values, and perhaps shape, so the last try may fail in any way.
        with suppress(Exception):
            while True:
                try:
                    wrf.getvar(self._file, name, self._time_index, meta=False, cache=substitutes)
                    break
                except KeyError as error:
                    missing = error.args[0]
                    if missing in substitutes:
                        break
                    substitutes[missing] = self._file["P"][self._time_index]
        return list(substitutes)


def main() -> None:
    request = json.load(sys.stdin)
    offsets = np.array(request["offsets"])
    # wrf-python's Fortran prints to standard output, so that is sent to standard error, and a copy takes the cubes.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as results:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        for path, time_index, lat, lon in request["centres"]:
            with netCDF4.Dataset(path) as file:
                cube = _WrfoutFields(file, time_index).cube(request["fields"], lat + offsets, lon + offsets)
            results.write(cube.tobytes())
            results.flush()


if __name__ == "__main__":
    main()
