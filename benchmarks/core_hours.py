"""CPU time of four unlike cases with real WRF: a hand-written job for each, against tcsys's adaptive stepping.

    python benchmarks/core_hours.py FOLDER WRF_DIR WPS_DIR

It takes about 40 minutes on one core. A run that FOLDER already holds is not made again. The analyses are
idealised, so the tracks show only what the settings change, and no skill.
"""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import f90nml
import numpy as np
import unlike_cases

from tcsys.campaign import preflight
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.plan import WrfRun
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
OTHER_STEP_S = 150
# Each setting's share of the gain is measured on the first hours of one case.
SHARES_CASE, SHARES_HOURS = "strong", 6
Outcome = tuple[tracker.Track, Path]

root = Path(sys.argv[1]).absolute()


def make_site(*setup: str) -> Site:
    install = {"wrf_dir": sys.argv[2], "wps_dir": sys.argv[3], "ranks": 1, "setup": setup}
    return Site.model_validate({"wrf": install, "data": {"fnl": root / "fnl", "geog": root / "geog"}})


def make_case(name: str, stepping: str, **physics: int) -> Case:
    run = WrfRun.model_validate({"stepping": stepping, "dx_km": unlike_cases.DX_KM})
    templates = run.member_templates()["control"].model_dump()
    templates["wrf"]["physics"].update(physics)
    return unlike_cases.make_case(name, Templates(**templates))


def by_hand(case: Case, step: int, folder: Path) -> Outcome:
    """The same physics and domain, with WRF's usual output, uncompressed, and no restart files."""
    namelists.write_wps(case, folder, case.init, case.times[-1])
    namelists.write_wrf(case, folder, namelists.CaseInputs(24, 4, 21), (1, 1), 0, case.init, 10 * case.hours)
    namelist = f90nml.read(folder / "namelist.input")
    for key in [key for key in namelist["time_control"] if re.search("auxhist|iofields", key)]:
        del namelist["time_control"][key]
    namelist["time_control"].update(history_interval=360, frames_per_outfile=1)
    namelist["domains"]["time_step"] = step
    namelist.write(folder / "namelist.input", force=True)
    links = find_install(make_site()).tables | {"geog": root / "geog"}
    for letter, time in zip("ABCDEFGHIJKLM", case.times, strict=False):
        links[f"GRIBFILE.AA{letter}"] = unlike_cases.analysis_path(root / "fnl", time)
    for name, target in links.items():
        (folder / name).symlink_to(target)
    with (folder / "job.log").open("w") as log:
        subprocess.run(
            ["bash", "-c", JOB, "job", *sys.argv[2:]], cwd=folder, stdout=log, stderr=log, check=True
        )
    frames = wrfout.frames(sorted(folder.glob("wrfout_d01_*")))
    return tracker.follow(frames, case.lat, case.lon, (case.east_km_h, case.north_km_h)), folder


def by_tcsys(case: Case, site: Site, folder: Path) -> Outcome:
    """The process that a worker starts for a case: every stage, the checks, the restart files and the tracker."""
    paths = CampaignPaths(folder=folder, scratch=folder / "scratch")
    (order,), _ = preflight.prepare([case], site, paths, rehearsal=False)
    subprocess.run(python_module("tcsys.campaign.worker"), input=order.model_dump_json().encode(), check=True)
    state = load_state(paths.case(case.key))
    assert state.track, state
    return state.track, paths.case(case.key).logs(len(state.attempts))


def measure(case: Case, label: str, run: Callable[[Path], Outcome]) -> dict[str, Any]:
    folder = root / "runs" / f"{case.key}-{label}"
    if not (record := read_record(folder / "result.json")):
        before = os.times()
        track, logs = run(folder)
        after, log = os.times(), (logs / "rsl.error.0000").read_text()
        record = {
            "cpu_s": after.children_user
            + after.children_system
            - before.children_user
            - before.children_system,
            "steps": log.count("Timing for main"),
            "cfl_warnings": log.count("exceeded cfl"),
            "blow_ups": len(list(folder.glob("cases/*/attempt-*"))[1:]),
            "megabytes": sum(path.stat().st_size for path in folder.rglob("wrfout_*")) / 1e6,
            "ending": track.ending,
            "fixes": {str(fix.time): (fix.lat, fix.lon, fix.pressure_hpa) for fix in track.fixes[1:]},
        }
        write_record(folder / "result.json", record)
    print(case.storm, label, {key: value for key, value in record.items() if key != "fixes"}, flush=True)
    return record


def differences(one: dict[str, Any], other: dict[str, Any]) -> np.ndarray:
    """Distance in km and difference of central pressure in hPa, at each time after the start that both have."""
    pairs = [(fix, other["fixes"][time]) for time, fix in one["fixes"].items() if time in other["fixes"]]
    return np.array([(distance_km(*a[:2], *b[:2]), abs(a[2] - b[2])) for a, b in pairs])


def compare() -> None:
    unlike_cases.write_geography(root / "geog")
    runs: dict[str, dict[str, dict[str, Any]]] = {}
    for name in unlike_cases.STORMS:
        fixed, fast = make_case(name, "fixed"), make_case(name, "adaptive")
        unlike_cases.write_analyses(fixed, root / "fnl")
        runs[name] = {"tcsys": measure(fast, "tcsys", partial(by_tcsys, fast, make_site()))}
        for label, step in (("by-hand", fixed.domain.time_step()), ("other-step", OTHER_STEP_S)):
            runs[name][label] = measure(fixed, label, partial(by_hand, fixed, step))

    print(
        "\ncase: CPU s by hand, with tcsys, ratio; then mean km, largest km and mean hPa from the job by hand"
    )
    for names in (*([name] for name in runs), list(runs)):
        hand, ours = (sum(runs[name][label]["cpu_s"] for name in names) for label in ("by-hand", "tcsys"))
        line = f"{' + '.join(names)}: {hand:.0f}, {ours:.0f}, {hand / ours:.2f}"
        for label in ("other-step", "tcsys"):
            km, hpa = np.vstack([differences(runs[name]["by-hand"], runs[name][label]) for name in names]).T
            line += f"; {label} {km.mean():.1f}, {km.max():.1f}, {hpa.mean():.2f} at {len(km)} times"
        print(line, flush=True)


def shares() -> None:
    fixed, adaptive, fast = (
        make_case(SHARES_CASE, stepping, **physics).model_copy(update={"hours": SHARES_HOURS})
        for stepping, physics in (("fixed", {}), ("adaptive", {"radt": unlike_cases.DX_KM}), ("adaptive", {}))
    )
    rungs = {
        "trimmed-output": (fixed, make_site("unset MALLOC_MMAP_MAX_ MALLOC_TRIM_THRESHOLD_")),
        "kept-memory": (fixed, make_site()),
        "adaptive-step": (adaptive, make_site()),
        "radiation": (fast, make_site()),
    }
    first = before = measure(fixed, "by-hand", partial(by_hand, fixed, fixed.domain.time_step()))["cpu_s"]
    seconds = {
        label: measure(rung[0], label, partial(by_tcsys, *rung))["cpu_s"] for label, rung in rungs.items()
    }
    print(f"\n{SHARES_CASE} for {SHARES_HOURS} h, adding one setting at a time to {first:.1f} CPU s by hand")
    for label, after in seconds.items():
        print(
            f"{label}: {after:.1f} CPU s, {(before - after) / (first - seconds['radiation']):.0%} of the gain"
        )
        before = after


if __name__ == "__main__":
    compare()
    shares()
