"""What the driver hands a worker, and the Dask task that starts the case's own process with it."""

import errno
import subprocess
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from tcsys.campaign.analyses import Conversion
from tcsys.campaign.paths import CampaignPaths
from tcsys.core import lease
from tcsys.core.settings import Settings
from tcsys.site.processes import child_process, python_module
from tcsys.site.settings import Site
from tcsys.wrf.case import Case

# The exit code of a case's process that could not store its state.
DISK_FULL_EXIT = errno.ENOSPC
_LOOK_S = 1


class CaseJob(Settings):
    """`links` are the tables and geography by name. A rehearsal without an image has no `programs`."""

    case: Case
    site: Site
    paths: CampaignPaths
    mesh: tuple[int, int]
    links: dict[str, Path]
    programs: dict[str, Path]
    conversions: dict[datetime, Conversion]
    rehearsal: bool
    provenance: dict[str, str]

    @property
    def ranks(self) -> int:
        return self.mesh[0] * self.mesh[1]


def run_order(order: str) -> tuple[int, str]:
    """Run an order, given as JSON. Returns the exit code and the messages; the result itself is on disk.

    The case has a process of its own because netCDF and ecCodes are not thread-safe, and may crash on bad files.
    One that freezes is ended, and the driver then starts the case again.
    """
    from distributed import get_worker
    from distributed.core import Status

    worker = get_worker()
    parsed = CaseJob.model_validate_json(order)
    lease_folder = parsed.paths.case(parsed.case.key).lease
    # Looks are counted, not timed, so that a job that SLURM suspends is not taken for a frozen case.
    silent_looks = 0
    beat = 0.0
    feed: bytes | None = order.encode()
    with child_process(
        python_module("tcsys.campaign.worker"), stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        while worker.status == Status.running and silent_looks * _LOOK_S < lease.EXPIRY_S:
            with suppress(subprocess.TimeoutExpired):
                _, messages = process.communicate(feed, timeout=_LOOK_S)
                return process.returncode, messages.decode(errors="replace")[-4000:]
            feed = None
            latest = lease.last_beat(lease_folder)
            silent_looks = silent_looks + 1 if latest == beat else 0
            beat = latest
    return 0, ""
