"""Sea-level pressure from WRF's fields, by the reduction that wrf-python's `getvar("slp")` uses."""

import numpy as np

from tcsys.core.sphere import Floats

GRAVITY = 9.81
GAS_CONSTANT = 287.0
KAPPA = 2 / 7
# The temperature is taken this far above the ground, clear of the daily cycle.
REFERENCE_DEPTH_PA = 10_000.0
_LAPSE_K_M = 0.0065
_WARM_K = 290.66


def sea_level_hpa(pressure: Floats, theta: Floats, vapour: Floats, geopotential: Floats) -> Floats:
    """Arrays are (level, y, x) in SI units, from the ground to over 100 hPa above it.

    `geopotential` is on the levels' edges, so it has one more.
    """
    ground = pressure[0].astype(float)
    reference = ground - REFERENCE_DEPTH_PA
    above = np.argmax(pressure < reference, axis=0)[None]
    below = np.maximum(above - 1, 0)

    def at(field: Floats, level: np.ndarray) -> Floats:
        return np.asarray(np.take_along_axis(field, level, axis=0)[0], dtype=float)

    def virtual_temperature(level: np.ndarray) -> Floats:
        dry = at(theta, level) * (at(pressure, level) / 1e5) ** KAPPA
        return np.asarray(dry * (1 + 0.608 * np.maximum(at(vapour, level), 0)))

    def height(level: np.ndarray) -> Floats:
        return (at(geopotential, level) + at(geopotential, level + 1)) / (2 * GRAVITY)

    # Interpolation would divide these logarithms. The standard routine multiplies them, and we match it.
    upper = at(pressure, below + 1)
    weight = np.log(reference / upper) * np.log(at(pressure, below) / upper)
    temperature = (1 - weight) * virtual_temperature(below + 1) + weight * virtual_temperature(below)
    altitude = (1 - weight) * height(below + 1) + weight * height(below)

    at_ground = temperature * (ground / reference) ** (_LAPSE_K_M * GAS_CONSTANT / GRAVITY)
    capped = (at_ground <= _WARM_K) & (temperature + _LAPSE_K_M * altitude >= _WARM_K)
    at_sea = np.where(capped, _WARM_K, _WARM_K - 0.005 * (at_ground - _WARM_K) ** 2)
    lowest = height(np.zeros_like(below))
    return np.asarray(ground / 100 * np.exp(2 * GRAVITY * lowest / (GAS_CONSTANT * (at_sea + at_ground))))
