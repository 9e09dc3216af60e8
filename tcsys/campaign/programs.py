"""Start one of a case's WPS or WRF programs, or its stand-in, and tell whether it has hung."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tcsys.campaign.task import CaseTask
from tcsys.site import frozen, launch
from tcsys.site.processes import child_process
from tcsys.wrf import logs
from tcsys.wrf.synthetic import standin

# The others, those of WPS, are serial.
MPI_PROGRAMS = ("real", "wrf")
_HUNG_S = 3600


@contextmanager
def start_program(
    task: CaseTask, program: str, folders: Sequence[Path]
) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Start a copy of `program` in each folder, and end them all with the block.

    The output of all of them goes to PROGRAM.stdout in the case's working folder.
    """
    command = _stand_in_command(task, program) if task.rehearsal else _program_command(task, program)
    log_path = task.paths.case(task.case.key).work / f"{program}.stdout"
    with log_path.open("wb") as log, ExitStack() as stack:
        processes = []
        for folder in folders:
            process = child_process(
                command.arguments, cwd=folder, env=command.environment, stdout=log, stderr=subprocess.STDOUT
            )
            processes.append(stack.enter_context(process))
        yield processes


def is_hung(program: str, work_folder: Path) -> bool:
    """Whether a program has logged nothing for an hour, or for a short while if one of its processes is stopped.

    MPI ranks can wait on each other for ever, and would hold their cores to the time limit.
    """
    silent_s = logs.silent_seconds(program, work_folder)
    if silent_s > _HUNG_S:
        return True
    return silent_s > frozen.FROZEN_S and any(frozen.stopped_processes(psutil.Process()))


def _program_command(task: CaseTask, program: str) -> launch.Command:
    executable = [str(task.programs[program])]
    geography = task.links["geog"]
    # WPS's data sets are often links to a centre's copy, which a container must see too.
    linked_data_sets = [path for path in geography.iterdir() if path.is_symlink() and path.exists()]
    folders = [task.paths.scratch, geography, *linked_data_sets]
    if program in MPI_PROGRAMS:
        return launch.wrf_command(task.site, executable, folders, task.ranks)
    return launch.wps_command(task.site, executable, folders)


def _stand_in_command(task: CaseTask, program: str) -> launch.Command:
    rehearsal = task.site.rehearsal
    case_file = task.paths.case(task.case.key).definition
    command = standin.command(program, case_file, rehearsal.seconds_per_day, rehearsal.blow_up_share)
    return launch.rehearsal_command(task.site, command, [task.paths.scratch], task.programs.get(program))
