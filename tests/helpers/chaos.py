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

# The disasters are spread over this share of the cases, so that the last one still finds a case running.
_SHARE_WITH_DISASTERS = 0.7


def rehearse_through_disasters(study_file, disasters, seconds):
    """Spread `disasters` over the campaign's progress, and return the cases' final states.

    Each is "cancel job", "kill case", "kill worker" or "kill driver". The campaign must end within `seconds` of
    the last.
    """
    rehearsal = _WatchedRehearsal(study_file)
    tcsys("submit", study_file, "--rehearse")
    wait_for(rehearsal.paths.plan.exists)
    for number, disaster in enumerate(disasters):
        rehearsal.wait_for_share_done(_SHARE_WITH_DISASTERS * number / len(disasters))
        while not rehearsal.try_disaster(disaster):
            pass
        time.sleep(2)
    rehearsal.wait_for_end(seconds)

    states = rehearsal.states()
    assert not processes_in(rehearsal.paths.folder)
    for case, state in states.items():
        assert state.state == "done", (case.key, state.cause, state.detail)
        assert [attempt.outcome for attempt in state.attempts].count("done") == 1
        # No two attempts at a case overlapped.
        for earlier, later in pairwise(state.attempts):
            assert earlier.started + timedelta(seconds=earlier.seconds - 0.1) <= later.started
    return states


class _WatchedRehearsal:
    def __init__(self, study_file):
        self.slurm = Slurm()
        self.random = random.Random(0)
        self.campaign = Study(study_file).campaign(rehearse=True)
        self.paths = self.campaign.paths
        self.done_states = {}

    def states(self):
        """Read the states, and check that no case has changed since it was first seen to be done."""
        states = self.campaign.states()
        for case, state in states.items():
            if case in self.done_states:
                assert state == self.done_states[case], f"{case.key} changed after it had finished"
            elif state.state == "done":
                self.done_states[case] = state
        return states

    def wait_for_share_done(self, share):
        while len(self.done_states) < share * len(self.states()):
            self._assert_still_running()
            time.sleep(1)

    def wait_for_end(self, seconds):
        deadline = time.monotonic() + seconds
        while self.slurm.jobs():
            assert time.monotonic() < deadline, "timed out"
            self.states()
            time.sleep(1)

    def try_disaster(self, disaster):
        """Strike a running case, its worker, its job or the driver. Returns False if the victim had just gone."""
        case_process = wait_for(self._choose_running_case)
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            if disaster == "cancel job":
                subprocess.run(["scancel", case_process.job], check=True)
                return True
            driver = lease.holder(self.paths.driver_lease)
            pids = {
                "kill case": case_process.pid,
                "kill worker": psutil.Process(case_process.pid).ppid(),
                "kill driver": driver.pid if driver else None,
            }
            if pids[disaster]:
                os.kill(pids[disaster], signal.SIGKILL)
                return True
        return False

    def _choose_running_case(self):
        """Return the holder of a running case's lease, or None."""
        self._assert_still_running()
        states = self.states()
        keys = [case.key for case, state in states.items() if state.state == "running"]
        # A case that is killed four times in a row with no progress rightly fails, so none is struck a fourth time.
        is_last_chance = any(
            state.stalls >= (3 if state.state == "running" else 2)
            for state in states.values()
            if not state.finished
        )
        if not keys or is_last_chance:
            return None
        return lease.holder(self.paths.case(self.random.choice(keys)).lease)

    def _assert_still_running(self):
        assert self.slurm.jobs("tcsys-campaign"), "the campaign ended before all its disasters"
