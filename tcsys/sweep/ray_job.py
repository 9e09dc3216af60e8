"""Start a Python module on each node of the sweep's allocation, or on this machine, and wait for it."""

import os
import secrets
import shutil
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from tcsys.core import shipped
from tcsys.core.errors import UserError
from tcsys.core.settings import Settings
from tcsys.core.storage import write_text
from tcsys.site import jobs, launch, slurm
from tcsys.site.frozen import killing_frozen
from tcsys.site.processes import child_process, interrupt_on_sigterm, python_module
from tcsys.site.settings import Site

JOB_NAME = "tcsys-sweep"


class RayPlan(Settings):
    """What each node offers Ray. `folder` is private, and shared by the nodes. `gpus` of None means all."""

    folder: Path
    nodes: int
    cores: int
    gpus: int | None = None
    memory_gb: float | None = None
    interface: str | None = None

    @property
    def token(self) -> Path:
        return self.folder / "token"

    @property
    def head(self) -> Path:
        return self.folder / "head.json"

    @property
    def finished(self) -> Path:
        return self.folder / "finished"


def _in_this_job(site: Site) -> Site:
    """The site with the sweep sized to the allocation that this process is in, whatever site.yaml says."""
    if "SLURM_JOB_ID" not in os.environ:
        raise UserError("--here needs to run inside a SLURM job")

    def told(*names: str) -> int:
        return next((int(os.environ[f"SLURM_{name}"]) for name in names if f"SLURM_{name}" in os.environ), 0)

    cores = told("CPUS_PER_TASK", "CPUS_ON_NODE")
    memory_gb = (told("MEM_PER_NODE") or cores * told("MEM_PER_CPU")) / 1024 or site.sweep.memory_gb
    size = {
        "nodes": told("JOB_NUM_NODES"),
        "cores": cores,
        "gpus": told("GPUS_ON_NODE"),
        "memory_gb": memory_gb,
        "options": (),
    }
    return site.model_copy(update={"scheduler": "slurm", "sweep": site.sweep.model_copy(update=size)})


def run_with_ray(
    site: Site,
    module: str,
    arguments: Sequence[str],
    folder: Path,
    log: Path,
    poll: Callable[[], None],
    here: bool,
) -> int:
    """Run `module PLAN ARGUMENTS...`, calling `poll` meanwhile, and return its exit code.

    Ray never starts in the caller's process, whose HOME and signal handlers it would need changed. Under SLURM
    the module gets a new allocation, or with `here` the one that this process is in. An image sees `folder`'s parent.
    """
    site = _in_this_job(site) if here else site
    job = site.sweep
    on_slurm = site.scheduler == "slurm"
    gpus = (job.gpus_in_options or job.gpus or 0) if on_slurm else job.gpus
    plan = RayPlan(
        folder=folder / "ray",
        nodes=job.nodes,
        cores=site.cores(job),
        gpus=gpus,
        memory_gb=job.memory_gb if on_slurm else None,
        interface=site.interface,
    )
    command = [*python_module(module), plan.model_dump_json(), *arguments]
    if job.image:
        if not job.image.exists():
            raise UserError(f"site.yaml: sweep.image: {job.image} does not exist")
        # The image lends its libraries. The code is this tcsys, which will load what the trials save.
        options = [f"--bind={shipped.PACKAGE}:/opt/tcsys/tcsys:ro"]
        if gpus:
            options.append("--nv")
        command = launch.in_image(site, job.image, ["python", *command[1:]], [folder.parent], options)
    command, environment = launch.with_modules(site, command), dict(os.environ)
    if on_slurm:
        if here:
            options = ["--export=ALL", *jobs.sweep_layout(site)]
        else:
            options = [f"--job-name={JOB_NAME}", *jobs.sweep_options(site)]
        command = ["srun", *options, "--mpi=none", "--kill-on-bad-exit", f"--chdir={folder}", *command]
        environment = environment if here else slurm.outside_job()

    shutil.rmtree(plan.folder, ignore_errors=True)
    plan.folder.mkdir(mode=0o700)
    write_text(plan.token, secrets.token_hex(32))
    plan.token.chmod(0o600)
    try:
        with (
            interrupt_on_sigterm(),
            log.open("wb") as output,
            child_process(
                command, env=environment, cwd=folder, stdout=output, stderr=subprocess.STDOUT
            ) as child,
            killing_frozen(child.pid),
        ):
            while True:
                poll()
                if child.returncode is not None:
                    return child.returncode
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.5)
    finally:
        shutil.rmtree(plan.folder, ignore_errors=True)
