"""Start the job that runs the missing trials of some sweeps, and wait for it."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from tcsys.core.console import progress, say
from tcsys.core.errors import UserError
from tcsys.core.storage import read_tail
from tcsys.site.settings import Site
from tcsys.sweep.messages import read_messages
from tcsys.sweep.ray_tune import node_main
from tcsys.sweep.ray_tune.cluster import run_with_ray
from tcsys.sweep.records import SAMPLES_FOLDER, Sweep

_LOG_LINES_SHOWN = 5


def run_sweeps(sweeps: Sequence[Sweep], site: Site, root: Path, here: bool) -> None:
    """Run all the missing trials on one Ray cluster. If none is missing, nothing is launched.

    The sweeps must have been prepared, in the folder `root`. `here` uses the SLURM allocation that this process is
    in. A sweep may end with a `failure_reason`. UserError is raised if the job ends without running all that it could.
    """
    unfinished = [sweep for sweep in sweeps if sweep.count_missing()]
    if not unfinished:
        return
    missing_counts = {sweep.folder.name: sweep.count_missing() for sweep in unfinished}
    total = sum(missing_counts.values())
    log = root / "ray.log"
    with progress("trials", total) as advance:

        def show_progress() -> None:
            for sweep in unfinished:
                if missing_counts[sweep.folder.name]:
                    missing_counts[sweep.folder.name] = sweep.count_missing()
            counts_left = [count for count in missing_counts.values() if count]
            advance(total - sum(counts_left), f"{len(counts_left)} sweeps to go")

        exit_code = run_with_ray(
            site,
            module=node_main.__name__,
            arguments=[str(site.sweep.trials_per_gpu), str(root), *missing_counts],
            folder=root,
            log=log,
            poll=show_progress,
            here=here,
        )
    for message in dict.fromkeys(read_messages(log)):
        if message.kind == "fault":
            raise UserError(f"the sweep stopped: {message.text}")
        say(f"warning: {message.text}")
    still_unfinished = [sweep for sweep in unfinished if missing_counts[sweep.folder.name]]
    if any(exit_code != 0 or not sweep.failure_reason() for sweep in still_unfinished):
        last_lines = "\n".join(read_tail(log).strip().splitlines()[-_LOG_LINES_SHOWN:])
        raise UserError(
            f"the sweep stopped with exit code {exit_code} and {sum(missing_counts.values())} trials to go; "
            f"running it again carries on. {log} ends:\n{last_lines}"
        )
    shutil.rmtree(root / SAMPLES_FOLDER)
