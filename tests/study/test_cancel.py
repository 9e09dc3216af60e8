"""Cancelling a study that runs without SLURM."""

import signal
import subprocess
import sys

from support import wait_for

from tcsys.core import lease
from tcsys.study.submit import cancel


def test_cancel_stops_a_sweep_on_this_machine(project):
    project.study(models=["cliper"])
    hold_lease = (
        "import sys, time, pathlib\n"
        "from tcsys.core import lease\n"
        "with lease.acquire(pathlib.Path(sys.argv[1])): time.sleep(60)"
    )
    sweep_lease = project.out / "sweeps/lease"
    with subprocess.Popen([sys.executable, "-c", hold_lease, sweep_lease]) as sweep:
        wait_for(lambda: lease.holder(sweep_lease))
        assert cancel(project.open())
        assert sweep.wait(1) == -signal.SIGTERM
