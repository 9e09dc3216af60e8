"""Rehearse a submitted campaign on SLURM while breaking it, and check what is left. The disasters are seeded."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise

import psutil
from support import Slurm, processes_in, tcsys, wait_for

from tcsys import Study
from tcsys.core import lease


def rehearse_through_disasters(study_file, disasters, seconds):
    """Spread `disasters` over the campaign's progress, and return the cases' final states."""
    slurm, draw, campaign = Slurm(), random.Random(0), Study(study_file).campaign(rehearse=True)
    paths, finished = campaign.paths, {}

    def states():
        now = campaign.states()
        for entry, state in now.items():
            if state.state == "done" or entry in finished:
                assert finished.setdefault(entry, state) == state, (
                    f"{entry.key} changed after it had finished"
                )
        return now

    def running_case():
        assert slurm.jobs("tcsys-campaign"), "the campaign ended before all its disasters"
        holders = [
            lease.holder(paths.case(entry.key).lease) for entry, s in states().items() if s.state == "running"
        ]
        return draw.choice(holders) if holders else None

    tcsys("submit", study_file, "--rehearse")
    wait_for(paths.plan.exists)
    for number, disaster in enumerate(disasters):
        while len(finished) < number * len(states()) * 0.7 / len(disasters):
            assert slurm.jobs("tcsys-campaign"), "the campaign ended before all its disasters"
            time.sleep(1)
        while True:
            case = wait_for(running_case)
            with suppress(psutil.NoSuchProcess, ProcessLookupError):
                if disaster == "cancel job":
                    subprocess.run(["scancel", case.job], check=True)
                    break
                if victim := {
                    "kill case": case.pid,
                    "kill worker": psutil.Process(case.pid).ppid(),
                    "kill driver": (driver := lease.holder(paths.driver_lease)) and driver.pid,
                }[disaster]:
                    os.kill(victim, signal.SIGKILL)
                    break
        time.sleep(2)
    deadline = time.monotonic() + seconds
    while slurm.jobs():
        assert time.monotonic() < deadline, "timed out"
        states()
        time.sleep(1)

    final = states()
    assert not processes_in(paths.folder)
    for entry, state in final.items():
        assert state.state == "done", (entry.key, state.cause, state.detail)
        assert [attempt.outcome for attempt in state.attempts].count("done") == 1
        for earlier, later in pairwise(state.attempts):
            assert earlier.started + timedelta(seconds=earlier.seconds - 0.1) <= later.started
    return final
