"""Rehearse the correction paper's campaign on a private SLURM while breaking it, and check the outcome.

    PYTHONPATH=tests/helpers python benchmarks/disasters.py CMA_FOLDER WORK_FOLDER

It needs what the SLURM tests need. Workers have a limit of 2 minutes and the driver one of 8, so both expire.
"""

import os
import re
import sys
import time
from collections import Counter
from pathlib import Path

import loopback_slurm
import yaml
from chaos import rehearse_through_disasters

from tcsys.core import shipped

DISASTERS = ["kill worker", "cancel job", "kill case", "kill driver"] * 2


def main(cma, work):
    folder = Path(work).absolute()
    shipped.init(folder)
    site = {
        "scheduler": "slurm",
        "interface": "lo",
        "data": {"cma": str(Path(cma).absolute())},
        "wrf": {"ranks": 1},
        "workers": {"jobs": 2, "cores": 2, "walltime": "00:02:00"},
        "driver": {"walltime": "00:08:00"},
        "rehearsal": {"seconds_per_day": 0.2, "blow_up_share": 0.05},
    }
    (folder / "site.yaml").write_text(yaml.safe_dump(site))
    with loopback_slurm.running(folder / "slurm") as conf:
        os.environ["SLURM_CONF"] = str(conf)
        began = time.perf_counter()
        study_file = folder / "studies/track-correction.yaml"
        states = rehearse_through_disasters(study_file, DISASTERS, seconds=7200).values()
    print(f"{len(states)} cases, each done once, in {time.perf_counter() - began:.0f} s")
    attempts = [attempt for state in states for attempt in state.attempts]
    print("attempts:", dict(Counter(attempt.outcome for attempt in attempts)))
    print("resumed from a restart file:", sum(bool(attempt.saved_hour) for attempt in attempts))
    job_endings = re.findall(r"Name=(\S+) JobState=(\S+)", (conf.parent / "completed.txt").read_text())
    print("jobs:", dict(Counter(job_endings)))


if __name__ == "__main__":
    main(*sys.argv[1:])
