"""Build the command line for a program: modules, container, binds and MPI launcher."""

import math
import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tcsys.core.errors import UserError
from tcsys.site import slurm
from tcsys.site.settings import Site

# WRF's arrays live on the stack, and a core dump of each rank would fill the disk.
_LIMITS = 'ulimit -s "$(ulimit -Hs)"; ulimit -c 0'
# Cases share a node, and each mpirun would otherwise pin its ranks to the same first cores.
_MPI_DEFAULTS = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "I_MPI_PIN": "0",
    "MV2_ENABLE_AFFINITY": "0",
    "OMP_NUM_THREADS": "1",
}
# WRF frees and allocates its work arrays in every step. Left to itself, glibc hands them back to the kernel each time.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
# `containers/wrf.def` writes this script, which sets up the image's libraries.
_IMAGE_SETUP = "[ ! -r /opt/tcsys/setup.sh ] || . /opt/tcsys/setup.sh"
# SLURM from 23.11.2 and some modules set these. MPICH's and Intel's mpirun would then call srun for the ranks.
_NO_SLURM_BOOTSTRAP = (
    "unset HYDRA_BOOTSTRAP HYDRA_LAUNCHER HYDRA_RMK HYDRA_LAUNCHER_EXTRA_ARGS "
    "I_MPI_HYDRA_BOOTSTRAP I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"
)


class Command(NamedTuple):
    arguments: list[str]
    environment: dict[str, str]


def with_modules(site: Site, command: Sequence[str]) -> list[str]:
    if not site.modules:
        return list(command)
    load = f"type module >/dev/null 2>&1 || . /etc/profile; module load {shlex.join(site.modules)} || exit"
    return _after([load], command)


def in_image(
    site: Site, image: Path, command: Sequence[str], folders: Iterable[Path], options: Sequence[str] = ()
) -> list[str]:
    """Run inside an Apptainer image that sees `folders`, by their given and their real paths."""
    binds = sorted({str(path) for folder in folders for path in (folder, folder.resolve())})
    if bad := [bind for bind in binds if {":", ",", '"'} & set(bind)]:
        raise UserError(f"{bad[0]}: Apptainer cannot bind a path with a colon, comma or quote in it")
    return [site.apptainer, "exec", *options, *(f"--bind={bind}" for bind in binds), str(image), *command]


def container_help(site: Site, action: str) -> str:
    """The help of one of Apptainer's commands. Raises UserError, with the remedy, if Apptainer cannot be run."""
    command = with_modules(site, _after([], [site.apptainer, action, "--help"]))
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise UserError(
            f"{site.apptainer} cannot be run ({done.stderr.strip()}). In site.yaml, add its module to `modules`, "
            "or set `apptainer: singularity` if that is its name here"
        )
    return done.stdout


def wrf_command(site: Site, command: Sequence[str], folders: Iterable[Path], ranks: int | None) -> Command:
    """Run `command` where WRF lives: on `ranks` MPI ranks, or serially if that is None."""
    install = site.wrf
    launcher = install.launcher if ranks else "none"
    lines = [_IMAGE_SETUP] if install.image else []
    lines += [*install.setup, _LIMITS]
    if launcher == "mpirun":
        lines.append(_NO_SLURM_BOOTSTRAP)
        command = ["mpirun", "-np", str(ranks), *install.launcher_options, *command]
    command = _after(lines, command)
    if install.image:
        command = in_image(site, install.image, command, folders)
    if ranks and launcher == "srun":
        command = [*_step(site, ranks), *install.launcher_options, *command]
    # Hidden from SLURM, any MPI's mpirun starts its ranks here, inside the job's limits and the container.
    environment = dict(os.environ) if launcher == "srun" else slurm.outside_job()
    return Command(with_modules(site, command), _MPI_DEFAULTS | _KEEP_MEMORY | environment)


def wps_command(site: Site, command: Sequence[str], folders: Iterable[Path]) -> Command:
    """Run a serial program. In a worker of several nodes it is a step, or the first node would run them all."""
    serial = wrf_command(site, command, folders, None)
    if site.workers.nodes == 1:
        return serial
    return Command([*_step(site, 1), "--mpi=none", *serial.arguments], serial.environment | dict(os.environ))


def rehearsed(site: Site, stand_in: Sequence[str], folders: Iterable[Path], program: Path | None) -> Command:
    """Run a stand-in. It needs Python, so an image is only entered first, to look for the `program` in it."""
    if not program:
        return Command(with_modules(site, stand_in), dict(os.environ))
    script = 'test -w . && test -x "$0" || { echo "$0: command not found"; exit 127; }'
    look = wrf_command(site, ["bash", "-c", script, str(program)], folders, None)
    return Command(_after([f"{shlex.join(look.arguments)} || exit"], stand_in), look.environment)


def _step(site: Site, tasks: int) -> list[str]:
    """srun for some of a worker's cores, on as few nodes as have them free."""
    fewest_nodes = math.ceil(tasks / site.cores(site.workers))
    step = [
        "srun",
        f"--ntasks={tasks}",
        f"--nodes={fewest_nodes}-{min(tasks, site.workers.nodes)}",
        "--distribution=block,Pack",
        "--cpus-per-task=1",
        "--exact",
        "--kill-on-bad-exit",
        "--export=ALL",
    ]
    if site.workers.has_option("--mem"):
        # Otherwise each step takes all of the job's memory, and the next one waits for it.
        step.append("--mem=0")
    return step


def _after(lines: Sequence[str], command: Sequence[str]) -> list[str]:
    """Run shell `lines`, then `command`, whose words the shell never parses."""
    # A sourced script may change "$@", and would otherwise take the command for its own arguments.
    script = ['tcsys_command=("$@"); set --', *lines, 'exec "${tcsys_command[@]}"']
    return ["bash", "-c", "\n".join(script), "tcsys", *command]
