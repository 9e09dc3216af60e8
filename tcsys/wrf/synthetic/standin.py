"""Quick stand-ins for the five programs, for rehearsals and tests. Nothing that they write is a forecast.

Each runs in the current folder, reads the namelists there, and writes the least that tcsys's checks accept.
A campaign starts thousands of them, so slow imports wait until they are needed.
"""

import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from time import sleep
from typing import TYPE_CHECKING, TypedDict

from tcsys.wrf import intermediate
from tcsys.wrf.filenames import (
    analysis_name,
    format_time,
    geo_em_name,
    met_em_name,
    parse_time,
    restart_name,
    wrfinput_name,
    wrfout_name,
)

if TYPE_CHECKING:
    import netCDF4

    from tcsys.wrf.case import Case
    from tcsys.wrf.nests import Grid

_LOG = Path("rsl.error.0000")
_SEGFAULT_EXIT_CODE = 139
_INTERMEDIATE_VERSION = 5

# The stand-in for wrf writes a Gaussian low in an isothermal atmosphere of three levels.
_LEVEL_EDGES_M = (0, 40, 1000, 3000.0)
_SCALE_HEIGHT_M = 8500
_BACKGROUND_PA = 101_000
_LOW_DEPTH_PA = 3000
_LOW_RADIUS_KM = 200


class _CaseRecord(TypedDict):
    """The keys of case.json that are used without making a `Case`, whose import is slow."""

    storm: str
    init: str
    member: str
    hours: int


def command(program: str, case_file: Path, seconds_per_day: float, blow_up_share: float) -> list[str]:
    """The command line that stands in for `program`.

    wrf takes `seconds_per_day` for each simulated day, and blows up in `blow_up_share` of cases until repaired.
    """
    arguments = [program, str(case_file), str(seconds_per_day), str(blow_up_share)]
    return [sys.executable, "-P", "-m", __name__, *arguments]


def main(program: str, case_file: str, seconds_per_day: str, blow_up_share: str) -> None:
    case = json.loads(Path(case_file).read_text())
    del case["format"]
    init = datetime.fromisoformat(case["init"])
    end = init + timedelta(hours=case["hours"])
    if program == "ungrib":
        _run_ungrib()
    elif program == "geogrid":
        _run_geogrid(init)
    elif program == "metgrid":
        _run_metgrid()
    elif program == "real":
        _run_real(init, end)
    else:
        _run_wrf(case, float(seconds_per_day), float(blow_up_share))


def _run_geogrid(init: datetime) -> None:
    for grid in _grid_numbers("namelist.wps"):
        with _create_netcdf(geo_em_name(grid), [init]) as file:
            file.createVariable("LANDMASK", "f4", ("Time",))[:] = 0


def _run_ungrib() -> None:
    start_date = _read_setting("namelist.wps", "start_date")
    with Path(analysis_name(parse_time(start_date))).open("wb") as file:
        for field in intermediate.UPPER_AIR_FIELDS:
            for level_pa in (100.0, 1e5):
                file.write(_encode_slab(start_date, field, level_pa))
        for field in (*intermediate.SURFACE_FIELDS, "ST000010"):
            file.write(_encode_slab(start_date, field, intermediate.SURFACE))


def _encode_slab(date: str, field: str, level: float) -> bytes:
    """A slab of the intermediate format with one point, whose projection, wind flag and value are all zero."""
    version = _INTERMEDIATE_VERSION.to_bytes(4)
    header = intermediate.HEADER.pack(
        date.encode(), 0, b"", field.ljust(9).encode(), b"", b"", level, 1, 1, 0
    )
    slab = b""
    for record in (version, header, bytes(28), bytes(4), bytes(4)):
        length = len(record).to_bytes(intermediate.LENGTH_BYTES)
        slab += length + record + length
    return slab


def _run_metgrid() -> None:
    first = parse_time(_read_setting("namelist.wps", "start_date"))
    last = parse_time(_read_setting("namelist.wps", "end_date"))
    for time in _boundary_times("namelist.wps", first, last):
        for grid in _grid_numbers("namelist.wps"):
            with _create_netcdf(met_em_name(time, grid), [time], num_metgrid_levels=3) as file:
                file.setncatts({"NUM_METGRID_SOIL_LEVELS": 1, "NUM_LAND_CAT": 21})
                file.createVariable("TT", "f4", ("Time", "num_metgrid_levels"))[:] = 250


def _run_real(init: datetime, end: datetime) -> None:
    for grid in _grid_numbers("namelist.input"):
        _touch_netcdf(wrfinput_name(grid), [init])
    _touch_netcdf("wrfbdy_d01", _boundary_times("namelist.input", init, end)[:-1])
    _LOG.write_text("real_em: SUCCESS COMPLETE REAL_EM INIT\n")


def _run_wrf(record: _CaseRecord, seconds_per_day: float, blow_up_share: float) -> None:
    from tcsys.wrf.case import Case

    case = Case.model_validate(record)
    year, month, day, hour = (
        int(_read_setting("namelist.input", f"start_{unit}")) for unit in ("year", "month", "day", "hour")
    )
    start = datetime(year, month, day, hour)
    restart_interval = timedelta(minutes=int(_read_setting("namelist.input", "restart_interval")))
    is_repaired = _read_setting("namelist.input", "w_damping") == "1"
    blows_up = _is_chosen_to_blow_up(record, blow_up_share) and not is_repaired
    times = case.output_times
    half_interval_s = seconds_per_day * case.output_hours / 48
    with _LOG.open("w", buffering=1) as log:
        # After a restart, WRF does not write the time that it starts from.
        if start == case.init:
            _write_output(case, start)
        for time in times[times.index(start) + 1 :]:
            sleep(half_interval_s)
            midway = time - timedelta(hours=case.output_hours / 2)
            log.write(f"Timing for main: time {format_time(midway)} on domain   1: 0.1 elapsed seconds\n")
            sleep(half_interval_s)
            if blows_up:
                log.write(f"d01 {format_time(time)} 8 points exceeded cfl=2 in domain d01\n")
                sys.exit(_SEGFAULT_EXIT_CODE)
            _write_output(case, time)
            if (time - start) % restart_interval == timedelta(0):
                for grid in case.grids:
                    _touch_netcdf(restart_name(time, grid.number), [time])
        log.write("wrf: SUCCESS COMPLETE WRF\n")


def _is_chosen_to_blow_up(case: _CaseRecord, share: float) -> bool:
    """Choose about `share` of cases by a hash of their names, so that every attempt at a case agrees."""
    name = f"{case['storm']}{case['init']}{case['member']}"
    return zlib.crc32(name.encode()) % 1000 < 1000 * share


def _write_output(case: Case, time: datetime) -> None:
    """Write each grid's wrfout file, with a low that has kept the storm's starting motion."""
    from tcsys.wrf.nests import moved_grids
    from tcsys.wrf.synthetic.vortex import steered_position

    centre = steered_position(case, case.hour_of(time))
    for grid in moved_grids(case.domain, case.nests, *centre, edge_cells=case.templates.boundary_cells + 1):
        _write_wrfout(case, grid, time, centre)


def _write_wrfout(case: Case, grid: Grid, time: datetime, centre: tuple[float, float]) -> None:
    import numpy as np

    from tcsys.core.sphere import distance_km
    from tcsys.wrf.tracking.pressure import GRAVITY

    lat, lon = grid.mass_points(case.domain)
    from_centre_km = distance_km(*centre, lat, lon)
    surface_pa = _BACKGROUND_PA - _LOW_DEPTH_PA * np.exp(-((from_centre_km / _LOW_RADIUS_KM) ** 2))
    edges_m = np.array(_LEVEL_EDGES_M)[:, None, None]
    heights_m = (edges_m[1:] + edges_m[:-1]) / 2

    at_surface = ("Time", "south_north", "west_east")
    on_levels = ("Time", "bottom_top", "south_north", "west_east")
    on_edges = ("Time", "bottom_top_stag", "south_north", "west_east")
    fields = {
        "XLAT": (at_surface, lat),
        "XLONG": (at_surface, lon),
        "HGT": (at_surface, 0),
        "P": (on_levels, surface_pa * np.exp(-heights_m / _SCALE_HEIGHT_M)),
        "PB": (on_levels, 0),
        "T": (on_levels, 0),
        "QVAPOR": (on_levels, 0),
        "PH": (on_edges, 0),
        "PHB": (on_edges, GRAVITY * edges_m + np.zeros_like(lat)),
    }
    rows, columns = lat.shape
    with _create_netcdf(
        wrfout_name(time, grid.number),
        [time],
        south_north=rows,
        west_east=columns,
        bottom_top=len(heights_m),
        bottom_top_stag=len(edges_m),
    ) as file:
        file.DX = grid.dx_km * 1000
        file.GRID_ID = grid.number
        # All are defined before any is written, since a new variable moves a classic file's data.
        for name, (dimensions, _) in fields.items():
            file.createVariable(name, "f4", dimensions)
        for name, (_, values) in fields.items():
            file[name][0] = values


def _grid_numbers(namelist: str) -> range:
    return range(1, int(_read_setting(namelist, "max_dom")) + 1)


def _boundary_times(namelist: str, first: datetime, last: datetime) -> list[datetime]:
    interval = timedelta(seconds=int(_read_setting(namelist, "interval_seconds")))
    return [first + count * interval for count in range((last - first) // interval + 1)]


def _read_setting(namelist: str, key: str) -> str:
    """The first value of a key in a namelist that tcsys wrote, or "" if it has none."""
    match = re.search(rf"^\s*{key} = '?([^'\n,]*)", Path(namelist).read_text(), re.MULTILINE)
    return match[1] if match else ""


def _touch_netcdf(name: str, times: list[datetime]) -> None:
    with _create_netcdf(name, times):
        pass


@contextmanager
def _create_netcdf(name: str, times: list[datetime], **sizes: int) -> Iterator[netCDF4.Dataset]:
    """Create a file with WRF's `Times` variable, and with dimensions of the given sizes."""
    import netCDF4
    import numpy as np

    with netCDF4.Dataset(name, "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.set_fill_off()
        for dimension, size in {"Time": len(times), "DateStrLen": 19, **sizes}.items():
            file.createDimension(dimension, size)
        file.TITLE = "tcsys stand-in (synthetic)"
        characters = np.array([list(format_time(time)) for time in times], "S1")
        file.createVariable("Times", "S1", ("Time", "DateStrLen"))[:] = characters
        yield file


if __name__ == "__main__":
    main(*sys.argv[1:])
