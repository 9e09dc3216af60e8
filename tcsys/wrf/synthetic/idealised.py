"""Write the idealised atmosphere of vortex.py, over a warm ocean, as GRIB analyses with FNL's fields and codes.

They prove that WPS and WRF work at a site. They say nothing about forecast skill.
"""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tcsys.core.sphere import Floats, wrap_180
from tcsys.core.storage import write_atomically
from tcsys.wrf.case import Case
from tcsys.wrf.domain import Domain
from tcsys.wrf.nests import outer_mass_points
from tcsys.wrf.synthetic.vortex import DEFAULT_WEATHER, IdealisedAtmosphere, Weather
from tcsys.wrf.tracking.pressure import GAS_CONSTANT, GRAVITY

LEVELS_HPA = (50, 70, *range(100, 901, 50), 925, 950, 975, 1000)
# The top and bottom of each layer, in cm.
FOUR_SOIL_LAYERS = ((0, 10), (10, 40), (40, 100), (100, 200))
_MARGIN_DEGREES = 4

# The surface's fields are made from those at 1000 hPa.
_WARMER_AT_2_M_K = 0.6
_WARMER_AT_SEA_K = 1.8
_WIND_SHARE_AT_10_M = 0.8
_VIRTUAL_K_BELOW_1000_HPA = 303
_SOIL_WATER_SHARE = 0.3
_SOIL_K = 298.0

_NCEP = 7
_FNL_PROCESS = 82
# Each field's discipline, category and number.
_GRIB2_PARAMETERS = {
    "height": (0, 3, 5),
    "temperature": (0, 0, 0),
    "humidity": (0, 1, 1),
    "u": (0, 2, 2),
    "v": (0, 2, 3),
    "pressure": (0, 3, 0),
    "sea-level pressure": (0, 3, 1),
    "land": (2, 0, 0),
    "ice": (10, 2, 0),
    "snow": (0, 1, 13),
    "soil water": (2, 0, 192),
}
_GRIB2_LEVEL_TYPES = {"isobaric": 100, "above ground": 103, "ground": 1, "sea level": 101, "soil": 106}


class AnalysisField(NamedTuple):
    """One field on one level, with values (y, x) or one value for all points.

    `level` is one number in hPa or in metres above the ground, or a soil layer's top and bottom in cm.
    """

    name: str
    level_type: str
    level: tuple[int, ...]
    values: Floats | float


class GribEncoding(NamedTuple):
    """How one edition of GRIB is written: ecCodes's sample, the keys of every message, and those of each field."""

    sample: str
    common_keys: Mapping[str, int]
    field_keys: Callable[[AnalysisField], Mapping[str, int]]


def _grib2_field_keys(field: AnalysisField) -> dict[str, int]:
    discipline, category, number = _GRIB2_PARAMETERS[field.name]
    keys = {"discipline": discipline, "parameterCategory": category, "parameterNumber": number}
    # GRIB2 has pascals and metres. A scale factor of 2 makes centimetres into metres.
    for surface, level in zip(("First", "Second"), field.level, strict=False):
        keys[f"typeOf{surface}FixedSurface"] = _GRIB2_LEVEL_TYPES[field.level_type]
        keys[f"scaleFactorOf{surface}FixedSurface"] = 2 if field.level_type == "soil" else 0
        keys[f"scaledValueOf{surface}FixedSurface"] = level * 100 if field.level_type == "isobaric" else level
    return keys


GRIB2 = GribEncoding(
    sample="regular_ll_sfc_grib2",
    common_keys={"shapeOfTheEarth": 6, "localTablesVersion": 1},
    field_keys=_grib2_field_keys,
)


def write_analysis(
    case: Case,
    time: datetime,
    path: Path,
    encoding: GribEncoding = GRIB2,
    soil: tuple[tuple[int, int], ...] = FOUR_SOIL_LAYERS,
    weather: Weather = DEFAULT_WEATHER,
) -> None:
    """Write one time as a regional GRIB file at one degree, which covers the case's domain."""
    # Imported here, since every worker imports this module and few write analyses.
    import eccodes

    lats, lons = _covering_axes(case.domain)
    lon, lat = np.meshgrid(lons, lats)
    atmosphere = IdealisedAtmosphere(case, case.hour_of(time), lat, lon, weather)
    common_keys = {
        "deleteLocalDefinition": 1,
        "centre": _NCEP,
        **encoding.common_keys,
        "generatingProcessIdentifier": _FNL_PROCESS,
        "dataDate": int(f"{time:%Y%m%d}"),
        "dataTime": time.hour * 100,
        "Ni": len(lons),
        "Nj": len(lats),
        "latitudeOfFirstGridPointInDegrees": float(lats[0]),
        "latitudeOfLastGridPointInDegrees": float(lats[-1]),
        "longitudeOfFirstGridPointInDegrees": float(lons[0] % 360),
        "longitudeOfLastGridPointInDegrees": float(lons[-1] % 360),
        "iDirectionIncrementInDegrees": 1.0,
        "jDirectionIncrementInDegrees": 1.0,
    }
    template = eccodes.codes_grib_new_from_samples(encoding.sample)
    for key, value in common_keys.items():
        eccodes.codes_set(template, key, value)
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        for field in _analysis_fields(atmosphere, soil):
            message = eccodes.codes_clone(template)
            for key, value in encoding.field_keys(field).items():
                eccodes.codes_set(message, key, value)
            eccodes.codes_set(message, "bitsPerValue", 16)
            values = field.values + np.zeros(lat.shape)
            eccodes.codes_set_values(message, values.ravel())
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)
    eccodes.codes_release(template)


def _covering_axes(domain: Domain) -> tuple[Floats, Floats]:
    """Whole degrees of latitude, north to south, and of longitude, west to east, round a domain."""
    lats, lons = outer_mass_points(domain)
    # Keep the longitudes continuous across the date line.
    lons = domain.lon + wrap_180(lons - domain.lon)
    north = min(float(np.ceil(lats.max())) + _MARGIN_DEGREES, 90.0)
    south = max(float(np.floor(lats.min())) - _MARGIN_DEGREES, -90.0)
    west = np.floor(lons.min()) - _MARGIN_DEGREES
    east = np.ceil(lons.max()) + _MARGIN_DEGREES
    return np.arange(north, south - 1, -1), np.arange(west, east + 1)


def _analysis_fields(
    atmosphere: IdealisedAtmosphere, soil: tuple[tuple[int, int], ...]
) -> Iterator[AnalysisField]:
    for hpa in LEVELS_HPA:
        for name, values in atmosphere.fields_at(hpa)._asdict().items():
            yield AnalysisField(name, "isobaric", (hpa,), values)

    lowest = atmosphere.fields_at(1000)
    yield AnalysisField("temperature", "above ground", (2,), lowest.temperature + _WARMER_AT_2_M_K)
    yield AnalysisField("humidity", "above ground", (2,), lowest.humidity)
    yield AnalysisField("u", "above ground", (10,), _WIND_SHARE_AT_10_M * lowest.u)
    yield AnalysisField("v", "above ground", (10,), _WIND_SHARE_AT_10_M * lowest.v)

    surface_pa = 1e5 * np.exp(GRAVITY * lowest.height / (GAS_CONSTANT * _VIRTUAL_K_BELOW_1000_HPA))
    yield AnalysisField("sea-level pressure", "sea level", (0,), surface_pa)
    yield AnalysisField("pressure", "ground", (0,), surface_pa)
    yield AnalysisField("temperature", "ground", (0,), lowest.temperature + _WARMER_AT_SEA_K)
    for name in ("height", "land", "ice", "snow"):
        yield AnalysisField(name, "ground", (0,), 0.0)

    for layer in soil:
        yield AnalysisField("soil water", "soil", layer, _SOIL_WATER_SHARE)
        yield AnalysisField("temperature", "soil", layer, _SOIL_K)
