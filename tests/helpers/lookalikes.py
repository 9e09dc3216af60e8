"""Synthetic analyses under the names and codes of the real archives: FNL, ERA5 and the GFS."""

from datetime import timedelta

import eccodes
import numpy as np

from tcsys.wrf.synthetic import idealised

# NCEP's GRIB1 numbers for the idealised analyses' fields and types of level.
_NCEP_PARAMETERS = {
    "height": 7,
    "temperature": 11,
    "humidity": 52,
    "u": 33,
    "v": 34,
    "pressure": 1,
    "sea-level pressure": 2,
    "land": 81,
    "ice": 91,
    "snow": 65,
    "soil water": 144,
}
_LEVEL_TYPES = {"isobaric": 100, "above ground": 105, "ground": 1, "sea level": 102, "soil": 112}

_ECMWF_CENTRE = 98
_ECMWF_GEOPOTENTIAL = 129
_ECMWF_DEW_POINT = 168
# ECMWF's parameter for each of those fields, by its type of level.
_ECMWF_PARAMETERS = {
    "isobaric": {"height": _ECMWF_GEOPOTENTIAL, "temperature": 130, "u": 131, "v": 132, "humidity": 157},
    "above ground": {"temperature": 167, "humidity": _ECMWF_DEW_POINT, "u": 165, "v": 166},
    "ground": {
        "pressure": 134,
        "temperature": 235,
        "height": _ECMWF_GEOPOTENTIAL,
        "land": 172,
        "ice": 31,
        "snow": 141,
    },
    "sea level": {"sea-level pressure": 151},
}
# ECMWF has a parameter for each soil layer, which is given by its top and bottom in cm.
_ECMWF_SOIL_PARAMETERS = {
    (0, 7): {"temperature": 139, "soil water": 39},
    (7, 28): {"temperature": 170, "soil water": 40},
    (28, 100): {"temperature": 183, "soil water": 41},
    (100, 255): {"temperature": 236, "soil water": 42},
}

# wgrib2's names for the fields and levels that ecCodes calls these.
_WGRIB2_NAMES = {
    "gh": "HGT",
    "orog": "HGT",
    "t": "TMP",
    "2t": "TMP",
    "r": "RH",
    "2r": "RH",
    "u": "UGRD",
    "10u": "UGRD",
    "v": "VGRD",
    "10v": "VGRD",
    "sp": "PRES",
    "lsm": "LAND",
    "ci": "ICEC",
    "sdwe": "WEASD",
    "sde": "SNOD",
    "st": "TSOIL",
}
_WGRIB2_LEVELS = {
    "isobaricInhPa": "{} mb",
    "heightAboveGround": "{} m above ground",
    "depthBelowLandLayer": "0-0.1 m below ground",
    "meanSea": "mean sea level",
}


def _ncep_grib1_keys(field):
    keys = {
        "indicatorOfParameter": _NCEP_PARAMETERS[field.name],
        "indicatorOfTypeOfLevel": _LEVEL_TYPES[field.level_type],
    }
    if field.level_type == "soil":
        top, bottom = field.level
        return keys | {"topLevel": top, "bottomLevel": bottom}
    return keys | {"level": field.level[0]}


def _ecmwf_grib1_keys(field):
    keys = _ncep_grib1_keys(field)
    if field.level_type == "soil":
        return keys | {"indicatorOfParameter": _ECMWF_SOIL_PARAMETERS[field.level][field.name]}
    keys["indicatorOfParameter"] = _ECMWF_PARAMETERS[field.level_type][field.name]
    if field.level_type != "isobaric":
        # ERA5's single levels are all coded as the ground.
        keys |= {"indicatorOfTypeOfLevel": _LEVEL_TYPES["ground"], "level": 0}
    return keys


_NCEP_GRIB1 = idealised.GribEncoding(
    sample="regular_ll_sfc_grib1", common_keys={"table2Version": 2}, field_keys=_ncep_grib1_keys
)
_ECMWF_GRIB1 = idealised.GribEncoding(
    sample="regular_ll_sfc_grib1",
    common_keys={"centre": _ECMWF_CENTRE, "table2Version": 128},
    field_keys=_ecmwf_grib1_keys,
)
# NCEP's encoding in each edition of GRIB.
NCEP_ENCODINGS = {1: _NCEP_GRIB1, 2: idealised.GRIB2}


def write_fnl(case, folder):
    """Write a file for each time, none with MSLET.

    The first two are GRIB1 with two soil layers, as in 2004. The rest are GRIB2 with four, and with the levels above
    50 hPa that came later.
    """
    for time in case.times[:2]:
        path = folder / f"fnl_{time:%Y%m%d_%H}_00.grib1"
        idealised.write_analysis(case, time, path, _NCEP_GRIB1, soil=((0, 10), (10, 200)))
        _append_copies_of_50_hpa(path, (30, 20, 10))
    for time in case.times[2:]:
        path = folder / f"fnl_{time:%Y%m%d_%H}_00.grib2"
        idealised.write_analysis(case, time, path)
        _append_copies_of_50_hpa(path, (40, 30, 20, 15, 10, 7, 5))


def write_era5(case, folder):
    """Write all times in two files, of pressure levels and of single levels, as the Climate Data Store gives them."""
    folder.mkdir()
    one_time = folder / "one-time"
    with (folder / "levels.grib").open("wb") as levels, (folder / "single.grib").open("wb") as single:
        for time in case.times:
            idealised.write_analysis(case, time, one_time, _ECMWF_GRIB1, soil=tuple(_ECMWF_SOIL_PARAMETERS))
            for message in read_messages(one_time):
                # ERA5 has geopotential in place of height, and the dew point in place of the humidity at 2 m.
                parameter = eccodes.codes_get(message, "indicatorOfParameter", int)
                values = eccodes.codes_get_values(message)
                if parameter == _ECMWF_GEOPOTENTIAL:
                    values = values * 9.81
                elif parameter == _ECMWF_DEW_POINT:
                    values = np.full_like(values, 297)
                eccodes.codes_set_values(message, values)
                level_type = eccodes.codes_get(message, "indicatorOfTypeOfLevel", int)
                eccodes.codes_write(message, levels if level_type == _LEVEL_TYPES["isobaric"] else single)


def write_gfs(case, cycle, hour, path, edition=2, **keys):
    """Write one forecast hour, with two fields that WPS does not extract: one above its top, and one unknown to it.

    `keys` are ecCodes keys to set on every message.
    """
    idealised.write_analysis(case, cycle + timedelta(hours=hour), path, NCEP_ENCODINGS[edition])
    messages = read_messages(path)
    too_high = eccodes.codes_clone(messages[0])
    eccodes.codes_set(too_high, "level", 10)
    unknown = eccodes.codes_clone(messages[0])
    eccodes.codes_set(unknown, "shortName", "absv")
    # NCEP's process 96 is the GFS's forecast, and 81 its analysis.
    gfs_keys = _cycle_keys(cycle) | {"step": hour, "generatingProcessIdentifier": 96 if hour else 81}
    with path.open("wb") as file:
        for message in (too_high, *messages[:40], unknown, *messages[40:]):
            _set_keys(message, gfs_keys | keys)
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)


def freeze_cycle(source, cycle, hours, folder):
    """Copy one real GRIB2 time as every hour of a GFS cycle, so that WRF's boundaries never change."""
    folder.mkdir(parents=True)
    messages = read_messages(source)
    for hour in range(0, hours + 1, 6):
        with (folder / f"gfs.t{cycle:%H}z.pgrb2.1p00.f{hour:03}").open("wb") as file:
            for message in messages:
                _set_keys(message, _cycle_keys(cycle) | {"forecastTime": hour})
                eccodes.codes_write(message, file)


def make_inventory(path):
    """A GRIB2 file's inventory, in the form that NCEP publishes beside it. All soil layers are named as the first."""
    lines = []
    for number, message in enumerate(read_messages(path), 1):
        offset, date, time, step, short_name, level_type, level = (
            eccodes.codes_get(message, key)
            for key in ("offset", "dataDate", "dataTime", "step", "shortName", "typeOfLevel", "level")
        )
        name = _WGRIB2_NAMES.get(short_name, short_name.upper())
        place = _WGRIB2_LEVELS.get(level_type, level_type).format(level)
        when = f"{step} hour fcst" if step else "anl"
        lines.append(f"{number}:{offset:.0f}:d={date}{time // 100:02}:{name}:{place}:{when}:\n")
    return "".join(lines)


def read_messages(path):
    """ecCodes's handle on each message of a file."""
    with path.open("rb") as file:
        return list(iter(lambda: eccodes.codes_grib_new_from_file(file), None))


def _append_copies_of_50_hpa(path, levels_hpa):
    top_messages = [message for message in read_messages(path) if eccodes.codes_get(message, "level") == 50]
    with path.open("ab") as file:
        for message in top_messages:
            for hpa in levels_hpa:
                eccodes.codes_set(message, "level", hpa)
                eccodes.codes_write(message, file)


def _cycle_keys(cycle):
    return {"dataDate": int(f"{cycle:%Y%m%d}"), "dataTime": 100 * cycle.hour}


def _set_keys(message, keys):
    for key, value in keys.items():
        eccodes.codes_set(message, key, value)
