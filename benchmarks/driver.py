"""The campaign driver and `tcsys campaign status` at 453 cases and at 4,530.

    PYTHONPATH=tests/helpers python benchmarks/driver.py FOLDER

The storms are synthetic. Planning, the preflight, Dask and the stored states are real, but each task only records a
finished case, so all that is timed is the driver's own work, with 32 threads of one worker in the same process.
"""

import os
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from support import TCSYS, Project, synthetic_tracks

from tcsys import Study
from tcsys.campaign import driver
from tcsys.campaign.state import Attempt, CaseState, save_state
from tcsys.campaign.task import CaseTask, TaskExit
from tcsys.wrf.tracking.lows import Fix
from tcsys.wrf.tracking.tracker import Track


class Usage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self):
        return f"{self.wall_s:.2f} s, {self.cpu_s:.2f} CPU s, {self.peak_mb:.0f} MB"


def finish_at_once(task_json):
    """Stand in for `run_task`: store a finished state as large as a real one."""
    task = CaseTask.model_validate_json(task_json)
    case = task.case
    # Thirds have as many digits as real values.
    fixes = [Fix(when, case.lat / 3, case.lon / 3, 100 / 3, 2900 / 3) for when in case.times]
    state = CaseState(
        state="done",
        attempts=(Attempt(started=datetime.now(UTC), where="nowhere", ranks=task.ranks, outcome="done"),),
        track=Track(fixes, "complete"),
        provenance=task.provenance | {"wrf": "none"},
        rehearsal=True,
    )
    save_state(task.paths.case(case.key), state)
    return TaskExit(code=0, stderr="")


def measure(command):
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status, command
    return Usage(
        wall_s=time.perf_counter() - began,
        cpu_s=usage.ru_utime + usage.ru_stime,
        peak_mb=usage.ru_maxrss / 1024,
    )


def main(folder):
    folder.mkdir(parents=True)
    for seasons in (3, 30):
        project = Project(folder / str(seasons), synthetic_tracks(151, range(2020 - seasons, 2020)))
        project.site(workers={"cores": 32})
        project.study(guidance={"source": "wrf"}, split={"train": "1990-2018", "test": 2019})
        driver_usage = measure([sys.executable, __file__, project.study_file])
        status_command = [*TCSYS, "campaign", "status", project.study_file, "--rehearse"]
        status_usage = min(measure(status_command) for _ in range(3))
        done = (project.open().campaign(rehearse=True).status()["state"] == "done").sum()
        print(f"{done} cases, driver: {driver_usage}")
        print(f"{done} cases, status: {status_usage}", flush=True)


if __name__ == "__main__":
    path = Path(sys.argv[1]).absolute()
    if path.is_file():
        # `main` runs this script on a study file, so that the driver is measured in a process by itself.
        driver.run_task = finish_at_once
        Study(path).campaign(rehearse=True).run()
    else:
        main(path)
