"""The options and scripts of each kind of SLURM job.

Where the site file gives an option, tcsys leaves out any option that it would otherwise add for the same purpose.
"""

import math
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tcsys.core import shipped
from tcsys.core.errors import UserError
from tcsys.site import slurm
from tcsys.site.settings import Job, Site

_MEMORY_OPTIONS = ("--mem", "--mem-per-cpu", "--mem-per-gpu")
_THREAD_OPTIONS = ("--threads-per-core", "--hint", "--ntasks-per-core", "--extra-node-info")
_WHOLE_CORES = "--threads-per-core=1"
_MEMORY_DIRECTIVE = re.compile(r"^#SBATCH\s+--mem(-per-\w+)?[= ]\S+[ \t]*\n", re.MULTILINE)
EMPTY_SCRIPT = "#!/bin/sh\n"


def job_options(site: Site, job: Job) -> list[str]:
    """Return the options that every kind of job has. They are long options that sbatch and srun both take."""
    placement = {"partition": job.partition, "account": job.account or site.account, "qos": job.qos}
    options = [f"--{key}={value}" for key, value in placement.items() if value]
    options.append(f"--time={job.walltime}")
    if not job.has_option("--export"):
        # Some sites default to NONE, which would lose the modules and the Python that tcsys was started with.
        options.append("--export=ALL")
    return [*options, *job.options]


def worker_options(site: Site) -> list[str]:
    """Return the options of a Dask worker's job, which has a SLURM task for each core, for the MPI ranks."""
    workers = site.workers
    options = job_options(site, workers)
    options += [f"--nodes={workers.nodes}", f"--ntasks-per-node={site.cores(workers)}", "--no-requeue"]
    if not workers.has_option(*_THREAD_OPTIONS):
        # Otherwise SLURM counts each hardware thread as a core, and two ranks share one.
        options.append(_WHOLE_CORES)
    if _requests_memory(site, workers):
        options.append(f"--mem-per-cpu={_slurm_memory(workers.memory_per_core_gb)}")
    return options


def sweep_layout(site: Site) -> list[str]:
    """Return the options that give a sweep one SLURM task on each node, with that node's cores and GPUs."""
    sweep = site.sweep
    options = [f"--nodes={sweep.nodes}", "--ntasks-per-node=1", f"--cpus-per-task={site.cores(sweep)}"]
    if sweep.gpus and sweep.gpus_in_options is None:
        resources = f"gpu:{sweep.gpus}"
        # Only the last --gres counts, so ours must repeat the site's.
        if site_resources := sweep.option("--gres"):
            resources = f"{site_resources},{resources}"
        options.append(f"--gres={resources}")
    return options


def sweep_options(site: Site) -> list[str]:
    options = [*job_options(site, site.sweep), *sweep_layout(site)]
    if _requests_memory(site, site.sweep):
        options.append(f"--mem={_slurm_memory(site.sweep.memory_gb)}")
    return options


def working_folder_options(folder: Path, log_name: str) -> list[str]:
    """Return the options that start a batch job in `folder`, with its log there."""
    if re.search(r"[\\\x00-\x1f]", str(folder)):
        raise UserError(
            f"SLURM cannot work in {str(folder)!r}, which has a backslash or a line break; choose another --out"
        )
    # SLURM expands each % in the whole path.
    escaped_folder = str(folder).replace("%", "%%")
    return [f"--chdir={folder}", f"--output={escaped_folder}/{log_name}-%j.log"]


def wrapper_text(site: Site, job: Job, stage: str, site_folder: Path | None) -> str:
    """Return the text of jobs/STAGE.sbatch: the one beside the site file, or else the shipped one.

    Its request for memory is removed if the site wants none, or makes one in the job's options.
    """
    user_folder = site_folder / "jobs" if site_folder else None
    path = shipped.find("jobs", f"{stage}.sbatch", user_folder)
    text = path.read_text(encoding="utf-8-sig")
    return text if _requests_memory(site, job) else _MEMORY_DIRECTIVE.sub("", text)


def check_job(section: str, options: Sequence[str], script: str = EMPTY_SCRIPT) -> None:
    """Raise UserError, with the remedy, unless SLURM would accept this job of the site file's `section`."""
    refusal = _refusal(options, script)
    if not refusal:
        return
    # Try the job without each of the two requests that sites most often refuse.
    without_memory = [option for option in options if option.partition("=")[0] not in _MEMORY_OPTIONS]
    without_whole_cores = [option for option in options if option != _WHOLE_CORES]
    if not _refusal(without_memory, _MEMORY_DIRECTIVE.sub("", script)):
        remedy = "It would accept it with no request for memory: ask for less, or set `request_memory: false`"
    elif not _refusal(without_whole_cores, script):
        remedy = (
            f"It would accept it with hardware threads counted as cores: lower {section}.cores, or add "
            f"--hint=multithread to {section}.options"
        )
    else:
        remedy = f"Check `account` and the `{section}` section"
    raise UserError(f"SLURM refuses the job of `{section}` ({refusal}). {remedy} in site.yaml")


def _slurm_memory(gigabytes: float) -> str:
    return f"{math.ceil(gigabytes * 1024)}M"


def _requests_memory(site: Site, job: Job) -> bool:
    """Whether tcsys should add its request for memory."""
    return site.request_memory and not job.has_option(*_MEMORY_OPTIONS)


def _refusal(options: Sequence[str], script: str) -> str:
    """Return why SLURM would refuse the job, or "" if it would not. The job is not submitted."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".sbatch") as file:
        file.write(script)
        file.flush()
        try:
            slurm.call("sbatch", "--test-only", *options, file.name)
        except UserError as error:
            return " ".join(str(error).split())
    return ""
