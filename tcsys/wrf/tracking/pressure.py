"""Sea-level pressure from WRF's fields, by the reduction that wrf-python's `getvar("slp")` uses.

It is written out here so that the tracker can reduce only a window of the lowest levels: see benchmarks/tracking.py.
"""

import numpy as np

from tcsys.core.sphere import Floats

# In SI units. The gas constant is dry air's, and kappa is its ratio to the specific heat at constant pressure.
GRAVITY = 9.81
GAS_CONSTANT = 287.0
_KAPPA = 2 / 7
# The temperature is taken this far above the ground, clear of the daily cycle.
REFERENCE_DEPTH_PA = 10_000.0
_LAPSE_RATE_K_M = 0.0065
# Shuell's correction keeps the temperature that is extrapolated to sea level at or below this.
_MAX_SEA_LEVEL_K = 290.66


def sea_level_hpa(pressure: Floats, theta: Floats, vapour: Floats, geopotential: Floats) -> Floats:
    """Reduce the pressure to sea level, giving (y, x) in hPa.

    The arrays are (level, y, x) in SI units, from the ground to over 100 hPa above it. `theta` is the potential
    temperature, and `vapour` the mixing ratio. `geopotential` is on the levels' edges, so it has one level more.
    """

    def on_level(field: Floats, level: np.ndarray) -> Floats:
        """`level` is (1, y, x): the index of a level for each column."""
        return np.asarray(np.take_along_axis(field, level, axis=0)[0], dtype=float)

    def virtual_temperature_k(level: np.ndarray) -> Floats:
        temperature = on_level(theta, level) * (on_level(pressure, level) / 1e5) ** _KAPPA
        return np.asarray(temperature * (1 + 0.608 * np.maximum(on_level(vapour, level), 0)))

    def height_m(level: np.ndarray) -> Floats:
        return (on_level(geopotential, level) + on_level(geopotential, level + 1)) / (2 * GRAVITY)

    ground_pa = pressure[0].astype(float)
    reference_pa = ground_pa - REFERENCE_DEPTH_PA
    first_above_reference = np.argmax(pressure < reference_pa, axis=0)[None]
    below = np.maximum(first_above_reference - 1, 0)
    above = below + 1

    # Interpolation would divide these logarithms. The standard routine multiplies them, and we match it.
    above_pa = on_level(pressure, above)
    weight = np.log(reference_pa / above_pa) * np.log(on_level(pressure, below) / above_pa)
    reference_k = (1 - weight) * virtual_temperature_k(above) + weight * virtual_temperature_k(below)
    reference_m = (1 - weight) * height_m(above) + weight * height_m(below)

    ground_k = reference_k * (ground_pa / reference_pa) ** (_LAPSE_RATE_K_M * GAS_CONSTANT / GRAVITY)
    extrapolated_k = reference_k + _LAPSE_RATE_K_M * reference_m
    is_capped = (ground_k <= _MAX_SEA_LEVEL_K) & (extrapolated_k >= _MAX_SEA_LEVEL_K)
    corrected_k = _MAX_SEA_LEVEL_K - 0.005 * (ground_k - _MAX_SEA_LEVEL_K) ** 2
    sea_level_k = np.where(is_capped, _MAX_SEA_LEVEL_K, corrected_k)

    # The hypsometric equation, from the lowest level down to the sea.
    lowest_m = height_m(np.zeros_like(below))
    exponent = 2 * GRAVITY * lowest_m / (GAS_CONSTANT * (sea_level_k + ground_k))
    return np.asarray(ground_pa / 100 * np.exp(exponent))
