"""Synthetic analyses under the names and codes of the real archives."""

from datetime import timedelta

import eccodes
import numpy as np

from tcsys.wrf.synthetic import idealised

# NCEP's GRIB1 parameter and level type, and ECMWF's parameter for the same field.
_ECMWF = {
    **{(ncep, 100): ecmwf for ncep, ecmwf in ((7, 129), (11, 130), (33, 131), (34, 132), (52, 157))},
    **{(ncep, 105): ecmwf for ncep, ecmwf in ((11, 167), (52, 168), (33, 165), (34, 166))},
    **{(ncep, 1): ecmwf for ncep, ecmwf in ((1, 134), (11, 235), (7, 129), (81, 172), (91, 31), (65, 141))},
    (2, 102): 151,
}
_ERA5_SOIL = {(0, 7): (139, 39), (7, 28): (170, 40), (28, 100): (183, 41), (100, 255): (236, 42)}


def write_fnl(case, folder):
    """The first two times are GRIB1 with two soil layers, as in 2004. The rest are GRIB2 with four, and with
    the levels above 50 hPa that came later. None has MSLET."""
    for number, time in enumerate(case.times):
        edition = 1 if number < 2 else 2
        path = folder / f"fnl_{time:%Y%m%d_%H}_00.grib{edition}"
        idealised.write_analysis(
            case, time, path, edition, ((0, 10), (10, 200)) if edition == 1 else idealised.FOUR_SOIL_LAYERS
        )
        top = [message for message in _messages(path) if eccodes.codes_get(message, "level") == 50]
        with path.open("ab") as file:
            for message in top:
                for hpa in (30, 20, 10) if edition == 1 else (40, 30, 20, 15, 10, 7, 5):
                    eccodes.codes_set(message, "level", hpa)
                    eccodes.codes_write(message, file)


def write_era5(case, folder):
    """All times in two files, of pressure levels and of single levels, as the Climate Data Store gives them."""
    folder.mkdir()
    with (folder / "levels.grib").open("wb") as levels, (folder / "single.grib").open("wb") as single:
        for time in case.times:
            idealised.write_analysis(case, time, folder / "ncep", 1, tuple(_ERA5_SOIL))
            for message in _messages(folder / "ncep"):
                code, kind = (
                    eccodes.codes_get(message, key, int)
                    for key in ("indicatorOfParameter", "indicatorOfTypeOfLevel")
                )
                values, keys = eccodes.codes_get_values(message), {"centre": 98, "table2Version": 128}
                if kind == 112:
                    layer = next(
                        layer for layer in _ERA5_SOIL if layer[0] == eccodes.codes_get(message, "topLevel")
                    )
                    keys["indicatorOfParameter"] = _ERA5_SOIL[layer][code == 144]
                else:
                    keys["indicatorOfParameter"] = _ECMWF[code, kind]
                    keys |= {} if kind == 100 else {"indicatorOfTypeOfLevel": 1, "level": 0}
                for key, value in keys.items():
                    eccodes.codes_set(message, key, value)
                dew_point = keys["indicatorOfParameter"] == 168
                eccodes.codes_set_values(
                    message, np.full_like(values, 297) if dew_point else values * (9.81 if code == 7 else 1)
                )
                eccodes.codes_write(message, levels if kind == 100 else single)


def _messages(path):
    with path.open("rb") as file:
        return list(iter(lambda: eccodes.codes_grib_new_from_file(file), None))


def write_gfs(case, cycle, hour, path, edition=2, **keys):
    """One forecast hour, with two fields that WPS does not take: one above its top, and one that it does not know."""
    idealised.write_analysis(case, cycle + timedelta(hours=hour), path, edition)
    messages = _messages(path)
    high, unknown = (eccodes.codes_clone(messages[0]) for _ in range(2))
    eccodes.codes_set(high, "level", 10)
    eccodes.codes_set(unknown, "shortName", "absv")
    dated = {"dataDate": int(f"{cycle:%Y%m%d}"), "dataTime": 100 * cycle.hour, "step": hour}
    with path.open("wb") as file:
        for message in (high, *messages[:40], unknown, *messages[40:]):
            for key, value in (dated | {"generatingProcessIdentifier": 96 if hour else 81} | keys).items():
                eccodes.codes_set(message, key, value)
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)


def freeze_cycle(source, cycle, hours, folder):
    """Copy one real GRIB2 time as every hour of a GFS cycle, so that WRF's boundaries never change."""
    folder.mkdir(parents=True)
    messages = _messages(source)
    for hour in range(0, hours + 1, 6):
        with (folder / f"gfs.t{cycle:%H}z.pgrb2.1p00.f{hour:03}").open("wb") as file:
            for message in messages:
                eccodes.codes_set(message, "dataDate", int(f"{cycle:%Y%m%d}"))
                eccodes.codes_set(message, "dataTime", 100 * cycle.hour)
                eccodes.codes_set(message, "forecastTime", hour)
                eccodes.codes_write(message, file)


# wgrib2's names for what ecCodes calls these.
_INDEX_NAMES = {
    **dict.fromkeys(("gh", "orog"), "HGT"),
    **dict.fromkeys(("t", "2t"), "TMP"),
    **dict.fromkeys(("r", "2r"), "RH"),
    **dict.fromkeys(("u", "10u"), "UGRD"),
    **dict.fromkeys(("v", "10v"), "VGRD"),
    **{"sp": "PRES", "lsm": "LAND", "ci": "ICEC", "sdwe": "WEASD", "sde": "SNOD", "st": "TSOIL"},
}
_INDEX_LEVELS = {
    "isobaricInhPa": "{} mb",
    "heightAboveGround": "{} m above ground",
    "depthBelowLandLayer": "0-0.1 m below ground",
    "meanSea": "mean sea level",
}


def index_of(path):
    """A GRIB2 file's inventory, in the form that NCEP publishes beside it. All soil layers are named as the first."""
    lines = []
    for number, message in enumerate(_messages(path), 1):
        start, date, time, step, name, kind, level = (
            eccodes.codes_get(message, key)
            for key in ("offset", "dataDate", "dataTime", "step", "shortName", "typeOfLevel", "level")
        )
        when = f"{step} hour fcst" if step else "anl"
        place = _INDEX_LEVELS.get(kind, kind).format(level)
        lines.append(
            f"{number}:{start:.0f}:d={date}{time // 100:02}:{_INDEX_NAMES.get(name, name.upper())}:{place}:{when}:\n"
        )
    return "".join(lines)
