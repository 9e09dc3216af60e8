"""Run one case with real WRF, through tcsys or as a hand-written job, and measure its CPU time."""

import os
import re
import string
import subprocess
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TypedDict

import f90nml
import unlike_cases

from tcsys.campaign import preflight
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import load_state
from tcsys.core.sphere import distance_km
from tcsys.core.storage import read_record, write_record
from tcsys.site.install import find_install
from tcsys.site.processes import python_module
from tcsys.site.settings import Site
from tcsys.wrf import namelists
from tcsys.wrf.case import Case
from tcsys.wrf.tracking import tracker, wrfout

# One rank, which costs the fewest core-hours and leaves no core idle while WPS runs.
JOB = """set -e; ulimit -s unlimited
"$2/geogrid.exe"; "$2/ungrib.exe"; "$2/metgrid.exe"
mpirun -np 1 --bind-to none "$1/main/real.exe"; mpirun -np 1 --bind-to none "$1/main/wrf.exe"
"""


class FinishedRun(NamedTuple):
    track: tracker.Track
    log_folder: Path
    nest_events: str = ""


class Measurement(TypedDict):
    """A run's result.json. `fixes` has the latitude, longitude and pressure in hPa of each time after the start."""

    cpu_s: float
    steps: int
    cfl_warnings: int
    blow_ups: int
    megabytes: float
    ending: str
    nest_events: str
    fixes: dict[str, tuple[float, float, float]]


def make_site(wrf_dir: str, wps_dir: str, data: dict[str, Path], *setup: str) -> Site:
    install = {"wrf_dir": wrf_dir, "wps_dir": wps_dir, "ranks": 1, "setup": setup}
    return Site.model_validate({"wrf": install, "data": data})


def write_plain_namelists(case: Case, step_s: int, folder: Path) -> None:
    """The case's physics and grids, with WRF's usual output, uncompressed, and no restart files."""
    namelists.write_wps(case, folder, case.init, case.times[-1])
    dimensions = namelists.MetgridDimensions(levels=24, soil_levels=4, land_categories=21)
    namelists.write_wrf(
        case, folder, dimensions, mesh=(1, 1), repairs=0, start=case.init, restart_hours=10 * case.hours
    )
    namelist = f90nml.read(folder / "namelist.input")
    time_control = namelist["time_control"]
    for key in list(time_control):
        if re.search("auxhist|iofields", key):
            del time_control[key]
    grid_count = len(case.grids)
    time_control["history_interval"] = [case.output_hours * 60] * grid_count
    time_control["frames_per_outfile"] = [1] * grid_count
    time_control["debug_level"] = 0
    namelist["domains"]["time_step"] = step_s
    namelist.write(folder / "namelist.input", force=True)


def run_by_hand(case: Case, site: Site, step_s: int, folder: Path) -> FinishedRun:
    write_plain_namelists(case, step_s, folder)
    links = find_install(site).tables | {"geog": site.data["geog"]}
    for letter, time in zip(string.ascii_uppercase, case.times, strict=False):
        links[f"GRIBFILE.AA{letter}"] = unlike_cases.analysis_path(site.data["fnl"], time)
    for name, target in links.items():
        (folder / name).symlink_to(target)
    with (folder / "job.log").open("w") as log:
        command = ["bash", "-c", JOB, "job", site.wrf.wrf_dir, site.wrf.wps_dir]
        subprocess.run(command, cwd=folder, stdout=log, stderr=log, check=True)
    outputs = sorted(folder.glob("wrfout_d*"))
    track = tracker.follow(wrfout.read_frames(outputs), case.lat, case.lon, (case.east_km_h, case.north_km_h))
    return FinishedRun(track=track, log_folder=folder)


def run_with_tcsys(case: Case, site: Site, folder: Path) -> FinishedRun:
    """Run the process that a worker starts for a case: every stage, the checks, the restart files and the tracker."""
    paths = CampaignPaths(folder=folder, scratch=folder / "scratch")
    (task,), _ = preflight.prepare([case], site, paths, rehearsal=False)
    subprocess.run(
        python_module("tcsys.campaign.case_process"), input=task.model_dump_json().encode(), check=True
    )
    state = load_state(paths.case(case.key))
    assert state.track, state
    return FinishedRun(
        track=state.track,
        log_folder=paths.case(case.key).logs(len(state.attempts)),
        nest_events=state.nest_events,
    )


def children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measure(root: Path, case: Case, label: str, run: Callable[[Path], FinishedRun]) -> Measurement:
    """Make one run in a folder under `root` that is named after the case and `label`, unless its result is there."""
    folder = root / "runs" / f"{case.key}-{label}"
    measurement = read_record(folder / "result.json")
    if not measurement:
        cpu_before_s = children_cpu_seconds()
        track, log_folder, nest_events = run(folder)
        cpu_s = children_cpu_seconds() - cpu_before_s
        log = (log_folder / "rsl.error.0000").read_text()
        attempts = list(folder.glob("cases/*/attempt-*"))
        measurement = Measurement(
            cpu_s=cpu_s,
            steps=log.count("Timing for main"),
            cfl_warnings=log.count("exceeded cfl"),
            blow_ups=max(len(attempts) - 1, 0),
            megabytes=sum(path.stat().st_size for path in folder.rglob("wrfout_*")) / 1e6,
            ending=track.ending,
            nest_events=nest_events,
            fixes={str(fix.time): (fix.lat, fix.lon, fix.pressure_hpa) for fix in track.fixes[1:]},
        )
        write_record(folder / "result.json", measurement)
    print(case.storm, label, {key: value for key, value in measurement.items() if key != "fixes"}, flush=True)
    return measurement


def track_differences(
    one: Measurement, other: Measurement, until: datetime = datetime.max
) -> list[tuple[float, float]]:
    """Distance in km and difference of central pressure in hPa, at each time after the start that both have."""
    differences = []
    for time, (lat, lon, hpa) in one["fixes"].items():
        if time in other["fixes"] and datetime.fromisoformat(time) <= until:
            other_lat, other_lon, other_hpa = other["fixes"][time]
            differences.append((float(distance_km(lat, lon, other_lat, other_lon)), abs(hpa - other_hpa)))
    return differences
