"""CPU time of four unlike cases with real WRF: a hand-written job for each, against tcsys's adaptive stepping.

    python benchmarks/core_hours.py FOLDER WRF_DIR WPS_DIR

It takes about 40 minutes on one core. A run that FOLDER already holds is not made again. The analyses are
idealised, so the tracks show only what the settings change, and no skill.
"""

import os
import re
import string
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypedDict

import f90nml
import numpy as np
import unlike_cases

from tcsys.campaign import preflight
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.settings import WrfRun
from tcsys.campaign.state import load_state
from tcsys.core.sphere import distance_km
from tcsys.core.storage import read_record, write_record
from tcsys.site.install import find_install
from tcsys.site.processes import python_module
from tcsys.site.settings import Site
from tcsys.wrf import namelists
from tcsys.wrf.case import Case, Templates
from tcsys.wrf.tracking import tracker, wrfout

# One rank, which costs the fewest core-hours and leaves no core idle while WPS runs.
JOB = """set -e; ulimit -s unlimited
"$2/geogrid.exe"; "$2/ungrib.exe"; "$2/metgrid.exe"
mpirun -np 1 --bind-to none "$1/main/real.exe"; mpirun -np 1 --bind-to none "$1/main/wrf.exe"
"""
# A small change of the fixed step. The shift of the track that it causes is the yardstick for tcsys's shift.
OTHER_STEP_S = 150
# Each setting's share of the gain is measured on the first hours of one case.
SHARES_CASE = "strong"
SHARES_HOURS = 6

ROOT = Path(sys.argv[1]).absolute()
WRF_DIR = sys.argv[2]
WPS_DIR = sys.argv[3]


class FinishedRun(NamedTuple):
    track: tracker.Track
    log_folder: Path


class Measurement(TypedDict):
    """A run's result.json. `fixes` has the latitude, longitude and pressure in hPa of each time after the start."""

    cpu_s: float
    steps: int
    cfl_warnings: int
    blow_ups: int
    megabytes: float
    ending: str
    fixes: dict[str, tuple[float, float, float]]


def make_site(*setup: str) -> Site:
    install = {"wrf_dir": WRF_DIR, "wps_dir": WPS_DIR, "ranks": 1, "setup": setup}
    return Site.model_validate({"wrf": install, "data": {"fnl": ROOT / "fnl", "geog": ROOT / "geog"}})


def make_case(name: str, stepping: str, **physics: int) -> Case:
    run = WrfRun.model_validate({"stepping": stepping, "dx_km": unlike_cases.DX_KM})
    templates = run.member_templates()["control"].model_dump()
    templates["wrf"]["physics"].update(physics)
    return unlike_cases.make_case(name, Templates(**templates))


def write_plain_namelists(case: Case, step_s: int, folder: Path) -> None:
    """The case's physics and domain, with WRF's usual output, uncompressed, and no restart files."""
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
    time_control.update(history_interval=360, frames_per_outfile=1)
    namelist["domains"]["time_step"] = step_s
    namelist.write(folder / "namelist.input", force=True)


def run_by_hand(case: Case, step_s: int, folder: Path) -> FinishedRun:
    write_plain_namelists(case, step_s, folder)
    links = find_install(make_site()).tables | {"geog": ROOT / "geog"}
    for letter, time in zip(string.ascii_uppercase, case.times, strict=False):
        links[f"GRIBFILE.AA{letter}"] = unlike_cases.analysis_path(ROOT / "fnl", time)
    for name, target in links.items():
        (folder / name).symlink_to(target)
    with (folder / "job.log").open("w") as log:
        command = ["bash", "-c", JOB, "job", WRF_DIR, WPS_DIR]
        subprocess.run(command, cwd=folder, stdout=log, stderr=log, check=True)
    outputs = sorted(folder.glob("wrfout_d01_*"))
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
    return FinishedRun(track=state.track, log_folder=paths.case(case.key).logs(len(state.attempts)))


def children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measure(case: Case, label: str, run: Callable[[Path], FinishedRun]) -> Measurement:
    """Make one run in a folder named after the case and `label`, unless its result is there, and print the result."""
    folder = ROOT / "runs" / f"{case.key}-{label}"
    measurement = read_record(folder / "result.json")
    if not measurement:
        cpu_before_s = children_cpu_seconds()
        track, log_folder = run(folder)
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
            fixes={str(fix.time): (fix.lat, fix.lon, fix.pressure_hpa) for fix in track.fixes[1:]},
        )
        write_record(folder / "result.json", measurement)
    print(case.storm, label, {key: value for key, value in measurement.items() if key != "fixes"}, flush=True)
    return measurement


def track_differences(one: Measurement, other: Measurement) -> list[tuple[float, float]]:
    """Distance in km and difference of central pressure in hPa, at each time after the start that both have."""
    differences = []
    for time, (lat, lon, hpa) in one["fixes"].items():
        if time in other["fixes"]:
            other_lat, other_lon, other_hpa = other["fixes"][time]
            differences.append((float(distance_km(lat, lon, other_lat, other_lon)), abs(hpa - other_hpa)))
    return differences


def print_comparison(runs: dict[str, dict[str, Measurement]]) -> None:
    """Print one line for these cases together. `runs` has each case's measurements by their labels."""
    by_hand_s = sum(case_runs["by-hand"]["cpu_s"] for case_runs in runs.values())
    tcsys_s = sum(case_runs["tcsys"]["cpu_s"] for case_runs in runs.values())
    line = f"{' + '.join(runs)}: {by_hand_s:.0f}, {tcsys_s:.0f}, {by_hand_s / tcsys_s:.2f}"
    for label in ("other-step", "tcsys"):
        differences = []
        for case_runs in runs.values():
            differences += track_differences(case_runs["by-hand"], case_runs[label])
        km, hpa = np.transpose(differences)
        line += f"; {label} {km.mean():.1f}, {km.max():.1f}, {hpa.mean():.2f} at {len(km)} times"
    print(line, flush=True)


def compare_cases() -> None:
    unlike_cases.write_geography(ROOT / "geog")
    runs: dict[str, dict[str, Measurement]] = {}
    for name in unlike_cases.STORMS:
        fixed = make_case(name, "fixed")
        adaptive = make_case(name, "adaptive")
        unlike_cases.write_analyses(fixed, ROOT / "fnl")
        runs[name] = {
            "tcsys": measure(adaptive, "tcsys", partial(run_with_tcsys, adaptive, make_site())),
            "by-hand": measure(fixed, "by-hand", partial(run_by_hand, fixed, fixed.domain.time_step())),
            "other-step": measure(fixed, "other-step", partial(run_by_hand, fixed, OTHER_STEP_S)),
        }

    print(
        "\ncase: CPU s by hand, with tcsys, ratio; then mean km, largest km and mean hPa from the job by hand"
    )
    for name, case_runs in runs.items():
        print_comparison({name: case_runs})
    print_comparison(runs)


def compare_settings() -> None:
    """Add tcsys's settings one at a time to the job by hand, and print each one's share of the gain."""

    def make_short_case(stepping: str, **physics: int) -> Case:
        return make_case(SHARES_CASE, stepping, **physics).model_copy(update={"hours": SHARES_HOURS})

    fixed = make_short_case("fixed")
    variants = {
        "trimmed-output": (fixed, make_site("unset MALLOC_MMAP_MAX_ MALLOC_TRIM_THRESHOLD_")),
        "kept-memory": (fixed, make_site()),
        "adaptive-step": (make_short_case("adaptive", radt=unlike_cases.DX_KM), make_site()),
        "radiation": (make_short_case("adaptive"), make_site()),
    }
    by_hand_s = measure(fixed, "by-hand", partial(run_by_hand, fixed, fixed.domain.time_step()))["cpu_s"]
    seconds = {}
    for label, (case, site) in variants.items():
        seconds[label] = measure(case, label, partial(run_with_tcsys, case, site))["cpu_s"]

    print(
        f"\n{SHARES_CASE} for {SHARES_HOURS} h, adding one setting at a time to {by_hand_s:.1f} CPU s by hand"
    )
    whole_gain_s = by_hand_s - seconds["radiation"]
    previous_s = by_hand_s
    for label, cpu_s in seconds.items():
        print(f"{label}: {cpu_s:.1f} CPU s, {(previous_s - cpu_s) / whole_gain_s:.0%} of the gain")
        previous_s = cpu_s


if __name__ == "__main__":
    compare_cases()
    compare_settings()
