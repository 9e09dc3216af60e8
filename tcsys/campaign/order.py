"""What the driver hands a worker, and the Dask task that starts the case's own process with it."""

import subprocess
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from tcsys.campaign.paths import CampaignPaths
from tcsys.settings import Settings
from tcsys.site.processes import python_module, tied
from tcsys.site.settings import Site
from tcsys.wrf.case import Case
from tcsys.wrf.grib import Piece


class Order(Settings):
    """`links` are the tables and geography by name. `grib` is empty where the worker makes its own analyses."""

    case: Case
    site: Site
    paths: CampaignPaths
    mesh: tuple[int, int]
    links: dict[str, Path]
    grib: dict[datetime, list[Piece]]
    rehearsal: bool
    provenance: dict[str, str]

    @property
    def ranks(self) -> int:
        return self.mesh[0] * self.mesh[1]


def run_order(order: str) -> tuple[int, str]:
    """Run an order, given as JSON. Returns the exit code and the messages; the result itself is on disk.

    The case has a process of its own because netCDF and ecCodes are not thread-safe, and may crash on bad files.
    """
    from distributed import get_worker
    from distributed.core import Status

    worker = get_worker()
    feed: bytes | None = order.encode()
    with tied(
        python_module("tcsys.campaign.worker"), stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        while worker.status == Status.running:
            with suppress(subprocess.TimeoutExpired):
                _, messages = process.communicate(feed, timeout=1)
                return process.returncode, messages.decode(errors="replace")[-4000:]
            feed = None
    return 0, ""
