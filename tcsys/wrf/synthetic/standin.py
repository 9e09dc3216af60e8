"""Quick stand-ins for the five programs, for rehearsals and tests. Nothing that they write is a forecast.

Each writes the least that tcsys's checks accept. A campaign starts thousands, so imports wait until needed.
"""

import json
import re
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tcsys.wrf import intermediate

if TYPE_CHECKING:
    import netCDF4

_STAMP = "%Y-%m-%d_%H:%M:%S"
_STEP = timedelta(hours=6)
_LOG = Path("rsl.error.0000")
_MASS = ("Time", "south_north", "west_east")


def command(program: str, case_file: Path, seconds_per_day: float, blow_up_share: float) -> list[str]:
    return [
        sys.executable,
        "-P",
        "-m",
        __name__,
        program,
        *map(str, (case_file, seconds_per_day, blow_up_share)),
    ]


def _setting(namelist: str, key: str) -> str:
    found = re.search(rf"^\s*{key} = '?([^'\n,]*)", Path(namelist).read_text(), re.MULTILINE)
    return found[1] if found else ""


@contextmanager
def _netcdf(name: str, times: list[datetime], **sizes: int) -> Iterator["netCDF4.Dataset"]:
    import netCDF4
    import numpy as np

    with netCDF4.Dataset(name, "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.set_fill_off()
        for dimension, size in {"Time": len(times), "DateStrLen": 19, **sizes}.items():
            file.createDimension(dimension, size)
        file.TITLE = "tcsys stand-in (synthetic)"
        stamps = np.array([list(when.strftime(_STAMP)) for when in times], "S1")
        file.createVariable("Times", "S1", ("Time", "DateStrLen"))[:] = stamps
        yield file


def _ungrib() -> None:
    start = _setting("namelist.wps", "start_date")
    slabs = [(field, level) for field in ("TT", "UU", "VV", "RH", "HGT") for level in (100.0, 1e5)]
    surface = ("TT", "UU", "VV", "RH", "PSFC", "SOILHGT", "SKINTEMP", "LANDSEA", "ST000010")
    with Path(f"FILE:{start[:13]}").open("wb") as file:
        for field, level in slabs + [(field, intermediate.SURFACE) for field in surface]:
            header = intermediate.HEADER.pack(
                start.encode(), 0, b"", field.ljust(9).encode(), b"", b"", level, 1, 1, 0
            )
            for record in (b"\0\0\0\5", header, bytes(28), bytes(4), bytes(4)):
                file.write(len(record).to_bytes(4) + record + len(record).to_bytes(4))


def _wrf(case: dict[str, Any], times: list[datetime], seconds_per_day: float, blow_up_share: float) -> None:
    parts = (int(_setting("namelist.input", f"start_{part}")) for part in ("year", "month", "day", "hour"))
    start = datetime(*parts)  # type: ignore[arg-type]
    restart_every = timedelta(minutes=int(_setting("namelist.input", "restart_interval")))
    unlucky = (
        zlib.crc32(f"{case['storm']}{case['init']}{case['member']}".encode()) % 1000 < 1000 * blow_up_share
    )
    write_frame = _frame_writer(case)
    with _LOG.open("w", buffering=1) as log:
        for now in times[times.index(start) :]:
            if now > start:
                log.write(
                    f"Timing for main: time {now - _STEP / 2:{_STAMP}} on domain   1: 0.1 elapsed seconds\n"
                )
                time.sleep(seconds_per_day / 4)
                if unlucky and _setting("namelist.input", "w_damping") != "1":
                    log.write(f"d01 {now:{_STAMP}} 8 points exceeded cfl=2 in domain d01\n")
                    sys.exit(139)
            if now > start or now == times[0]:
                write_frame(now)
            if now > start and not (now - start) % restart_every:
                with _netcdf(f"wrfrst_d01_{now:{_STAMP}}", [now]):
                    pass
        log.write("wrf: SUCCESS COMPLETE WRF\n")


def _frame_writer(fields: dict[str, Any]) -> Callable[[datetime], None]:
    """Each frame holds a low that keeps the storm's starting motion."""
    import numpy as np

    from tcsys.core.sphere import distance_km
    from tcsys.wrf.case import Case
    from tcsys.wrf.synthetic.idealised import steered_position

    case = Case.model_validate(fields)
    lat, lon = case.domain.mass_points()
    edges = np.array([0, 40, 1000, 3000.0])[:, None, None]
    sizes = {"south_north": lat.shape[0], "west_east": lat.shape[1], "bottom_top": 3, "bottom_top_stag": 4}

    def write(now: datetime) -> None:
        apart_km = distance_km(*steered_position(case, case.hour_of(now)), lat, lon)
        pressure = (101000 - 3000 * np.exp(-((apart_km / 200) ** 2))) * np.exp(
            -(edges[1:] + edges[:-1]) / 17000
        )
        layers: dict[str, Any] = {
            "P": pressure,
            "PB": 0,
            "T": 0,
            "QVAPOR": 0,
            "PH": 0,
            "PHB": 9.81 * edges + 0 * lat,
        }
        with _netcdf(f"wrfout_d01_{now:{_STAMP}}", [now], **sizes) as file:
            file.DX = case.domain.dx_km * 1000
            flat: dict[str, Any] = {
                name: (_MASS, values) for name, values in {"XLAT": lat, "XLONG": lon, "HGT": 0}.items()
            }
            deep = {
                name: (("Time", "bottom_top" + "_stag" * name.startswith("PH"), *_MASS[1:]), values)
                for name, values in layers.items()
            }
            variables = [
                (file.createVariable(name, "f4", shape), values)
                for name, (shape, values) in (flat | deep).items()
            ]
            for variable, values in variables:
                variable[0] = values

    return write


def main(program: str, case_file: str, seconds_per_day: str, blow_up_share: str) -> None:
    case = json.loads(Path(case_file).read_text())
    del case["format"]
    times = [datetime.fromisoformat(case["init"]) + step * _STEP for step in range(case["hours"] // 6 + 1)]
    if program == "ungrib":
        _ungrib()
    elif program == "geogrid":
        with _netcdf("geo_em.d01.nc", times[:1]) as file:
            file.createVariable("LANDMASK", "f4", ("Time",))[:] = 0
    elif program == "metgrid":
        first, last = (_setting("namelist.wps", key) for key in ("start_date", "end_date"))
        for now in (now for now in times if first <= now.strftime(_STAMP) <= last):
            with _netcdf(f"met_em.d01.{now:{_STAMP}}.nc", [now], num_metgrid_levels=3) as file:
                file.setncatts({"NUM_METGRID_SOIL_LEVELS": 1, "NUM_LAND_CAT": 21})
                file.createVariable("TT", "f4", ("Time", "num_metgrid_levels"))[:] = 250
    elif program == "real":
        with _netcdf("wrfinput_d01", times[:1]), _netcdf("wrfbdy_d01", times[:-1]):
            _LOG.write_text("real_em: SUCCESS COMPLETE REAL_EM INIT\n")
    else:
        _wrf(case, times, float(seconds_per_day), float(blow_up_share))


if __name__ == "__main__":
    main(*sys.argv[1:])
