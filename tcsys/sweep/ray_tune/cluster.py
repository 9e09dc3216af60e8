"""Start a Python module on each node of the sweep's allocation, or on this machine, and wait for it.

The module starts Ray, with `node.run_node`. Ray never starts in the caller's process, whose HOME and signal handlers
it would need changed.
"""

import os
import secrets
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tcsys.core import shipped
from tcsys.core.errors import UserError
from tcsys.core.settings import Settings
from tcsys.core.storage import write_text
from tcsys.site import jobs, launch, slurm
from tcsys.site.frozen import kill_when_frozen
from tcsys.site.processes import child_process, interrupt_on_sigterm, python_module
from tcsys.site.settings import Site

_JOB_NAME = "tcsys-sweep"
_POLL_S = 0.5
_MB_PER_GB = 1024


class RayPlan(Settings):
    """The Ray cluster to start. The cores, GPUs and memory are those of each node.

    folder: shared by the nodes, and closed to other users.
    gpus: None means all that the node has.
    interface: the network interface on which the nodes reach each other.
    """

    folder: Path
    nodes: int
    cores: int
    gpus: int | None = None
    memory_gb: float | None = None
    interface: str | None = None

    @property
    def token_file(self) -> Path:
        """The secret without which nobody can connect to the cluster."""
        return self.folder / "token"

    @property
    def head_address_file(self) -> Path:
        """Written by the head node once the others can join it."""
        return self.folder / "head.json"

    @property
    def finished_file(self) -> Path:
        """Made by the head node when the others may leave."""
        return self.folder / "finished"


def run_with_ray(
    site: Site,
    module: str,
    arguments: Sequence[str],
    folder: Path,
    log: Path,
    poll: Callable[[], None],
    here: bool,
) -> int:
    """Run `python -m module PLAN ARGUMENTS...` on each node, and return its exit code. PLAN is a `RayPlan` as JSON.

    folder: the working folder. An Apptainer image is given access to its parent.
    log: receives all that the nodes print.
    poll: called twice a second, and once more at the end.
    here: use the SLURM allocation that this process is in, and not a new one.
    """
    if here:
        site = _sized_to_current_job(site)
    plan = _plan_cluster(site, folder / "ray")
    command = [*python_module(module), plan.model_dump_json(), *arguments]
    if site.sweep.image:
        command = _command_in_image(site, site.sweep.image, command, folder.parent, with_gpus=bool(plan.gpus))
    command = launch.with_modules(site, command)
    environment = dict(os.environ)
    if site.scheduler == "slurm":
        command = [*_srun(site, folder, here), *command]
        if not here:
            environment = slurm.environment_outside_job()
    with _private_folder(plan):
        return _run_and_poll(command, environment, folder, log, poll)


def _sized_to_current_job(site: Site) -> Site:
    """The site with the sweep sized to the allocation that this process is in, whatever site.yaml says."""
    if "SLURM_JOB_ID" not in os.environ:
        raise UserError("--here needs to run inside a SLURM job")
    cores = _number_in_environment("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")
    memory_mb = _number_in_environment("SLURM_MEM_PER_NODE")
    if not memory_mb:
        memory_mb = cores * _number_in_environment("SLURM_MEM_PER_CPU")
    allocation = {
        "nodes": _number_in_environment("SLURM_JOB_NUM_NODES"),
        "cores": cores,
        "gpus": _number_in_environment("SLURM_GPUS_ON_NODE"),
        "memory_gb": memory_mb / _MB_PER_GB if memory_mb else site.sweep.memory_gb,
        "options": (),
    }
    sweep_job = site.sweep.model_copy(update=allocation)
    return site.model_copy(update={"scheduler": "slurm", "sweep": sweep_job})


def _number_in_environment(*variables: str) -> int:
    """The value of the first of these variables that is set, or else 0."""
    for variable in variables:
        if variable in os.environ:
            return int(os.environ[variable])
    return 0


def _plan_cluster(site: Site, ray_folder: Path) -> RayPlan:
    """Ray sees all of a node's resources, so under SLURM it is told exactly what the job has."""
    job = site.sweep
    gpus = job.gpus
    memory_gb = None
    if site.scheduler == "slurm":
        gpus = job.gpus_in_options or job.gpus or 0
        memory_gb = job.memory_gb
    return RayPlan(
        folder=ray_folder,
        nodes=job.nodes,
        cores=site.cores(job),
        gpus=gpus,
        memory_gb=memory_gb,
        interface=site.interface,
    )


def _command_in_image(
    site: Site, image: Path, command: Sequence[str], visible_folder: Path, with_gpus: bool
) -> list[str]:
    """The same Python command, run by the image's Python."""
    if not image.exists():
        raise UserError(f"site.yaml: sweep.image: {image} does not exist")
    # Only the libraries come from the image. The code is this tcsys, which will load what the trials save.
    options = [f"--bind={shipped.PACKAGE}:/opt/tcsys/tcsys:ro"]
    if with_gpus:
        options.append("--nv")
    return launch.in_image(site, image, ["python", *command[1:]], [visible_folder], options)


def _srun(site: Site, working_folder: Path, here: bool) -> list[str]:
    """The srun command and its options, for a step of the current job or else for a new job."""
    if here:
        options = ["--export=ALL", *jobs.sweep_layout(site)]
    else:
        options = [f"--job-name={_JOB_NAME}", *jobs.sweep_options(site)]
    return ["srun", *options, "--mpi=none", "--kill-on-bad-exit", f"--chdir={working_folder}"]


@contextmanager
def _private_folder(plan: RayPlan) -> Iterator[None]:
    """Make the plan's folder anew, with a new token in it, and remove it after the block."""
    shutil.rmtree(plan.folder, ignore_errors=True)
    plan.folder.mkdir(mode=0o700)
    write_text(plan.token_file, secrets.token_hex(32))
    plan.token_file.chmod(0o600)
    try:
        yield
    finally:
        shutil.rmtree(plan.folder, ignore_errors=True)


def _run_and_poll(
    command: Sequence[str], environment: Mapping[str, str], folder: Path, log: Path, poll: Callable[[], None]
) -> int:
    with (
        interrupt_on_sigterm(),
        log.open("wb") as output,
        child_process(command, env=environment, cwd=folder, stdout=output, stderr=subprocess.STDOUT) as child,
        kill_when_frozen(child.pid),
    ):
        while True:
            poll()
            if child.returncode is not None:
                return child.returncode
            with suppress(subprocess.TimeoutExpired):
                child.wait(_POLL_S)
