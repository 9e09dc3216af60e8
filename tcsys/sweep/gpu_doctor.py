"""`tcsys doctor --gpu`: run `gpu_check` where a sweep would run, with the same job, modules and image."""

from collections.abc import Iterator
from pathlib import Path

from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.storage import read_tail
from tcsys.site.settings import Site
from tcsys.sweep import gpu_check
from tcsys.sweep.messages import Message, read_messages
from tcsys.sweep.placement import MAX_TRIALS_PER_GPU
from tcsys.sweep.ray_tune.cluster import run_with_ray

# A short job starts sooner.
_WALLTIME = "00:30:00"


def check_gpu(site: Site, folder: Path) -> Iterator[Message]:
    """Check the first GPU of each of the sweep's nodes. The job works in `folder`, and leaves its log there."""
    job = site.sweep
    if site.scheduler == "slurm" and not (job.gpus or job.gpus_in_options):
        raise UserError("the sweep's job asks for no GPU; set sweep.gpus in site.yaml")
    short_job = job.model_copy(update={"walltime": _WALLTIME})
    if short_job.walltime_seconds < job.walltime_seconds:
        site = site.model_copy(update={"sweep": short_job})
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "gpu.log"
    say(f"Checking the GPU in the sweep's job, which may wait in the queue. Its log is {log}.")
    exit_code = run_with_ray(
        site,
        module=gpu_check.__name__,
        arguments=[str(min(job.trials_per_gpu, MAX_TRIALS_PER_GPU))],
        folder=folder,
        log=log,
        poll=lambda: None,
        here=False,
    )
    yield from read_messages(log)
    if exit_code != 0:
        last_line = read_tail(log).strip().rpartition("\n")[2]
        yield Message("fault", "job", f"it ended with exit code {exit_code}; {log} ends: {last_line}")
