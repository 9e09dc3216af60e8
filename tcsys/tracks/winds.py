"""Convert a storm's maximum sustained wind from one averaging period to another.

The ratios are WMO's for the open sea (Harper, Kepert and Ginger 2010, WMO/TD-1555, Table 1.1), so a 10-minute wind is
0.93 of a 1-minute one. They do not remove the agencies' other differences, such as their Dvorak tables.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tcsys.core.sphere import Floats

_MINUTES = (1, 2, 3, 10)
# The greatest wind over each of those periods, as a multiple of the hour's mean.
_GUST_FACTORS = (1.11, 1.07, 1.06, 1.03)


def convert_wind(wind_kt: ArrayLike, from_minutes: ArrayLike, to_minutes: ArrayLike) -> Floats:
    """The winds as if averaged over `to_minutes`. One is left as it is where either period is NaN."""
    to_factor = np.interp(np.asarray(to_minutes, dtype=float), _MINUTES, _GUST_FACTORS)
    from_factor = np.interp(np.asarray(from_minutes, dtype=float), _MINUTES, _GUST_FACTORS)
    ratio = np.divide(to_factor, from_factor)
    return np.asarray(np.asarray(wind_kt, float) * np.nan_to_num(ratio, nan=1))


def commonest_period(table: pd.DataFrame) -> float | None:
    """The `wind_minutes` of most rows of a track or forecast table, or None if it gives none."""
    if "wind_minutes" not in table:
        return None
    commonest = table["wind_minutes"].mode()
    return float(commonest.iloc[0]) if len(commonest) else None


def in_period(table: pd.DataFrame, minutes: float | None) -> pd.DataFrame:
    """A track or forecast table whose winds of a known period are all averaged over `minutes`, if that is given."""
    if minutes is None or not {"wind_kt", "wind_minutes"}.issubset(table.columns):
        return table
    periods = table["wind_minutes"].astype(float)
    differs = periods.notna() & (periods != minutes)
    if not differs.any():
        return table
    return table.assign(
        wind_kt=convert_wind(table["wind_kt"], periods, minutes), wind_minutes=periods.mask(differs, minutes)
    )
