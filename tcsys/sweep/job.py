"""Start the job that runs some sweeps' missing trials, and wait for it."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from tcsys.core.console import progress
from tcsys.core.errors import UserError
from tcsys.core.storage import tail
from tcsys.site.settings import Site
from tcsys.sweep.ray_job import run_with_ray
from tcsys.sweep.records import SAMPLES, Sweep


def run_sweeps(sweeps: Sequence[Sweep], site: Site, root: Path, here: bool) -> None:
    """All run on one Ray cluster. With nothing missing, nothing is launched. A sweep may end with a `failure`."""
    left = {sweep.folder.name: count for sweep in sweeps if (count := sweep.missing())}
    if not left:
        return
    total, log = sum(left.values()), root / "ray.log"
    with progress("trials", total) as advance:

        def poll() -> None:
            for sweep in sweeps:
                if left.get(sweep.folder.name):
                    left[sweep.folder.name] = sweep.missing()
            advance(total - sum(left.values()), f"{sum(map(bool, left.values()))} sweeps to go")

        arguments = [str(site.sweep.trials_per_gpu), str(root), *left]
        code = run_with_ray(site, "tcsys.sweep.node_main", arguments, root, log, poll, here)
    unfinished = [sweep for sweep in sweeps if left.get(sweep.folder.name)]
    if any(code or not sweep.failure() for sweep in unfinished):
        ending = "\n".join(tail(log).strip().splitlines()[-5:])
        raise UserError(
            f"the sweep stopped with exit code {code} and {sum(left.values())} trials to go; running it again "
            f"carries on. {log} ends:\n{ending}"
        )
    shutil.rmtree(root / SAMPLES)
