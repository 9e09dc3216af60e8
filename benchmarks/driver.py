"""The campaign driver and `tcsys campaign status` at 453 cases and at 4,530.

    PYTHONPATH=tests python benchmarks/driver.py FOLDER

The storms are synthetic. Planning, the preflight, Dask and the stored states are real, but each task only records a
finished case, so all that is timed is the driver's own work, with 32 threads of one worker in the same process.
"""

import os
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from support import TCSYS, Project, synthetic_tracks

from tcsys import Study
from tcsys.campaign import driver
from tcsys.campaign.case_job import CaseJob
from tcsys.campaign.state import Attempt, CaseState, save_state
from tcsys.wrf.tracking.tracker import Fix, Track


def finish_at_once(text):
    """Store a state as large as a real one."""
    order = CaseJob.model_validate_json(text)
    case = order.case
    state = CaseState(
        state="done",
        attempts=(Attempt(started=datetime.now(UTC), where="nowhere", ranks=order.ranks, outcome="done"),),
        track=Track(
            [Fix(when, case.lat / 3, case.lon / 3, 100 / 3, 2900 / 3) for when in case.times], "complete"
        ),
        provenance=order.provenance | {"wrf": "none"},
        rehearsal=True,
    )
    save_state(order.paths.case(case.key), state)
    return 0, ""


def timed(command):
    """Wall seconds, CPU seconds and peak megabytes."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status, command
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(folder):
    folder.mkdir(parents=True)
    for seasons in (3, 30):
        project = Project(folder / str(seasons), synthetic_tracks(151, range(2020 - seasons, 2020)))
        project.site(workers={"cores": 32})
        project.study(guidance={"source": "wrf"}, split={"train": "1990-2018", "test": 2019})
        run = timed([sys.executable, __file__, project.study_file])
        status = min(
            timed([*TCSYS, "campaign", "status", project.study_file, "--rehearse"]) for _ in range(3)
        )
        done = (project.open().campaign(rehearse=True).status()["state"] == "done").sum()
        for name, figures in (("driver", run), ("status", status)):
            print("{} cases, {}: {:.2f} s, {:.2f} CPU s, {:.0f} MB".format(done, name, *figures), flush=True)


if __name__ == "__main__":
    path = Path(sys.argv[1]).absolute()
    if path.is_file():
        driver.run_order = finish_at_once
        Study(path).campaign(rehearse=True).run()
    else:
        main(path)
