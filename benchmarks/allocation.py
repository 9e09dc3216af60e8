"""The share of a SLURM worker job's core time that is spent inside real WPS and WRF.

    PYTHONPATH=tests/helpers python benchmarks/allocation.py FOLDER WRF_DIR WPS_DIR CORES

It needs what the SLURM tests need. One job runs two idealised cases in turn, each on all its cores. The time counts
from SLURM's start of the job to the end of the last case.
"""

import os
import re
import sys
from datetime import datetime
from pathlib import Path

import loopback_slurm
from support import Project, Slurm, synthetic_tracks, tcsys, wait_for


def main(folder, wrf_dir, wps_dir, cores):
    project = Project(Path(folder).absolute(), synthetic_tracks())
    install = {"wrf_dir": wrf_dir, "wps_dir": wps_dir, "ranks": int(cores)}
    project.site(scheduler="slurm", interface="lo", wrf=install, workers={"jobs": 1, "cores": int(cores)})
    project.campaign_study(2, hours=12, dx_km=27)
    with loopback_slurm.running(project.folder.with_name(f"{project.folder.name}-slurm")) as conf:
        os.environ["SLURM_CONF"] = str(conf)
        tcsys("campaign", "run", project.study_file)
        wait_for(lambda: not Slurm().jobs())
    (job_start,) = re.findall(r"StartTime=(\S+)", (conf.parent / "completed.txt").read_text())
    states = project.open().campaign().states().values()
    attempts = [attempt for state in states for attempt in state.attempts]
    print_shares(attempts, datetime.fromisoformat(job_start).timestamp(), int(cores))


def print_shares(attempts, job_start, cores):
    """Print where the job's core-seconds went. `job_start` is a Unix time."""
    first_start = min(attempt.started.timestamp() for attempt in attempts)
    last_end = max(attempt.started.timestamp() + attempt.seconds for attempt in attempts)
    total = (last_end - job_start) * cores
    in_programs = sum(attempt.program_core_seconds for attempt in attempts)
    in_cases = sum(attempt.seconds * attempt.ranks for attempt in attempts)
    before_cases = total - (last_end - first_start) * cores
    between_cases = total - before_cases - in_cases
    share = in_programs / total
    print(
        f"{len(attempts)} attempts: {in_programs:.0f} of {total:.0f} core-seconds in WPS and WRF, {share:.1%}"
    )
    print(f"the rest: {before_cases:.1f} before the first case, {between_cases:.1f} between cases, and")
    print(
        f"{in_cases - in_programs:.1f} within them (writing analyses, checks, tracking, cores idle during WPS)"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
