"""The Dask task for one case: what the driver sends to a worker, and the function that the worker runs."""

import errno
import subprocess
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tcsys.campaign.analyses import Conversion
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import Provenance
from tcsys.core import lease
from tcsys.core.settings import Settings
from tcsys.site.processes import child_process, python_module
from tcsys.site.settings import Site
from tcsys.wrf.case import Case

# The exit code of a case's process that could not store its state.
DISK_FULL_EXIT = errno.ENOSPC
_POLL_S = 1
_STDERR_CHARACTERS = 4000


class CaseTask(Settings):
    """A case, with all that is needed to run it on this site.

    `mesh` is the number of MPI ranks along x and y. `links` are the tables and the geography, by the names that
    WPS and WRF open. `programs` are the five executables; a rehearsal without an image has none. `conversions` are
    by valid time.
    """

    case: Case
    site: Site
    paths: CampaignPaths
    mesh: tuple[int, int]
    links: dict[str, Path]
    programs: dict[str, Path]
    conversions: dict[datetime, Conversion]
    rehearsal: bool
    provenance: Provenance

    @property
    def ranks(self) -> int:
        return self.mesh[0] * self.mesh[1]


class TaskExit(NamedTuple):
    """How a case's process ended. A negative `code` is a signal. The case's result is in its stored state."""

    code: int
    stderr: str


def run_task(task_json: str) -> TaskExit:
    """On a Dask worker, start a process for the case and wait for it.

    The case has a separate process because netCDF and ecCodes are not thread-safe, and may crash on bad files.
    That process is ended if the worker closes, or if it stops renewing its lease, as when it is frozen. The code is
    then 0, and the driver starts the case again because its state is unfinished.
    """
    # The case's process imports this module too, and should not pay for importing Dask.
    from distributed import get_worker
    from distributed.core import Status

    worker = get_worker()
    task = CaseTask.model_validate_json(task_json)
    lease_folder = task.paths.case(task.case.key).lease
    # Polls are counted, not timed, so that a job that SLURM suspends is not mistaken for a frozen case.
    polls_without_beat = 0
    previous_beat = 0.0
    unsent_input: bytes | None = task_json.encode()
    with child_process(
        python_module("tcsys.campaign.case_process"), stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        while worker.status == Status.running and polls_without_beat * _POLL_S < lease.EXPIRY_S:
            with suppress(subprocess.TimeoutExpired):
                _, stderr = process.communicate(unsent_input, timeout=_POLL_S)
                stderr_end = stderr.decode(errors="replace")[-_STDERR_CHARACTERS:]
                return TaskExit(code=process.returncode, stderr=stderr_end)
            unsent_input = None
            beat = lease.last_heartbeat(lease_folder)
            polls_without_beat = polls_without_beat + 1 if beat == previous_beat else 0
            previous_beat = beat
    return TaskExit(code=0, stderr="")
