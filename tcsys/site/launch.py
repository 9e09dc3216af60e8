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
_ULIMITS = 'ulimit -s "$(ulimit -Hs)"; ulimit -c 0'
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
_MALLOC_SETTINGS = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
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
    """Wrap `command` so that the site's environment modules are loaded first."""
    if not site.modules:
        return list(command)
    load = f"type module >/dev/null 2>&1 || . /etc/profile; module load {shlex.join(site.modules)} || exit"
    return _after_shell_lines([load], command)


def in_image(
    site: Site, image: Path, command: Sequence[str], folders: Iterable[Path], options: Sequence[str] = ()
) -> list[str]:
    """Wrap `command` to run in an Apptainer image that sees `folders`, by both their given and their real paths."""
    paths = set()
    for folder in folders:
        paths.add(str(folder))
        paths.add(str(folder.resolve()))
    binds = []
    for path in sorted(paths):
        if any(character in path for character in ':,"'):
            raise UserError(f"{path}: Apptainer cannot bind a path with a colon, comma or quote in it")
        binds.append(f"--bind={path}")
    return [site.apptainer, "exec", *options, *binds, str(image), *command]


def container_help(site: Site, action: str) -> str:
    """Return the help of an Apptainer command. Raises UserError, with the remedy, if Apptainer cannot be run."""
    # Through a shell, a missing program gives an exit code and a message like any other failure.
    command = with_modules(site, _after_shell_lines([], [site.apptainer, action, "--help"]))
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise UserError(
            f"{site.apptainer} cannot be run ({result.stderr.strip()}). In site.yaml, add its module to `modules`, "
            "or set `apptainer: singularity` if that is its name here"
        )
    return result.stdout


def wrf_command(site: Site, command: Sequence[str], folders: Iterable[Path], ranks: int | None) -> Command:
    """Wrap `command` in WRF's surroundings: the modules, the image if there is one, and the set-up lines.

    It runs on `ranks` MPI ranks, or serially if that is None. An image sees `folders`. mpirun runs inside the image,
    and srun outside it.
    """
    install = site.wrf
    launcher = install.launcher if ranks else "none"
    shell_lines = [_IMAGE_SETUP] if install.image else []
    shell_lines += [*install.setup, _ULIMITS]
    if launcher == "mpirun":
        shell_lines.append(_NO_SLURM_BOOTSTRAP)
        command = ["mpirun", "-np", str(ranks), *install.launcher_options, *command]
    command = _after_shell_lines(shell_lines, command)
    if install.image:
        command = in_image(site, install.image, command, folders)
    if ranks and launcher == "srun":
        command = [*_srun_step(site, ranks), *install.launcher_options, *command]
    # Hidden from SLURM, any MPI's mpirun starts its ranks here, inside the job's limits and the container.
    environment = dict(os.environ) if launcher == "srun" else slurm.environment_outside_job()
    return Command(
        arguments=with_modules(site, command), environment=_MPI_DEFAULTS | _MALLOC_SETTINGS | environment
    )


def wps_command(site: Site, command: Sequence[str], folders: Iterable[Path]) -> Command:
    """Wrap a serial program as `wrf_command` does.

    In a worker of several nodes it becomes a SLURM job step, since the first node would otherwise run them all.
    """
    serial = wrf_command(site, command, folders, ranks=None)
    if site.workers.nodes == 1:
        return serial
    return Command(
        arguments=[*_srun_step(site, tasks=1), "--mpi=none", *serial.arguments],
        environment=serial.environment | dict(os.environ),
    )


def rehearsal_command(
    site: Site, stand_in: Sequence[str], folders: Iterable[Path], program: Path | None
) -> Command:
    """Wrap a rehearsal's stand-in for a program.

    The stand-in needs Python, so it runs outside any image. Given the real `program`, the command first enters the
    image to check that the program is there and the working folder can be written.
    """
    if not program:
        return Command(arguments=with_modules(site, stand_in), environment=dict(os.environ))
    script = 'test -w . && test -x "$0" || { echo "$0: command not found"; exit 127; }'
    check = wrf_command(site, ["bash", "-c", script, str(program)], folders, ranks=None)
    check_line = f"{shlex.join(check.arguments)} || exit"
    return Command(arguments=_after_shell_lines([check_line], stand_in), environment=check.environment)


def _srun_step(site: Site, tasks: int) -> list[str]:
    """Return the srun command for `tasks` of a worker's cores, on as few nodes as have them free."""
    fewest_nodes = math.ceil(tasks / site.cores(site.workers))
    most_nodes = min(tasks, site.workers.nodes)
    step = [
        "srun",
        f"--ntasks={tasks}",
        f"--nodes={fewest_nodes}-{most_nodes}",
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


def _after_shell_lines(lines: Sequence[str], command: Sequence[str]) -> list[str]:
    """Return a command that runs the shell `lines` and then `command`, whose words the shell never parses."""
    # A sourced script may change "$@", and would otherwise take the command for its own arguments.
    script = ['tcsys_command=("$@"); set --', *lines, 'exec "${tcsys_command[@]}"']
    return ["bash", "-c", "\n".join(script), "tcsys", *command]
