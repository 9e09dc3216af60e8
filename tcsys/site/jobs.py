"""The options of each kind of SLURM job. Where the site file gives an option, tcsys leaves out its own rival."""

import math
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tcsys.core import shipped
from tcsys.core.errors import UserError
from tcsys.site import slurm
from tcsys.site.settings import Job, Site

_MEMORY = ("--mem", "--mem-per-cpu", "--mem-per-gpu")
_THREADS = ("--threads-per-core", "--hint", "--ntasks-per-core", "--extra-node-info")
_WHOLE_CORES = "--threads-per-core=1"
_MEMORY_DIRECTIVE = re.compile(r"^#SBATCH\s+--mem(-per-\w+)?[= ]\S+[ \t]*\n", re.MULTILINE)
EMPTY_SCRIPT = "#!/bin/sh\n"


def job_options(site: Site, job: Job) -> list[str]:
    """Long options that sbatch and srun both take."""
    named = {"partition": job.partition, "account": job.account or site.account, "qos": job.qos}
    options = [f"--{key}={value}" for key, value in named.items() if value]
    options.append(f"--time={job.walltime}")
    if not job.has_option("--export"):
        # Some sites default to NONE, which would lose the modules and the Python that tcsys was started with.
        options.append("--export=ALL")
    return [*options, *job.options]


def worker_options(site: Site) -> list[str]:
    """One MPI task for each core."""
    workers = site.workers
    options = job_options(site, workers)
    options += [f"--nodes={workers.nodes}", f"--ntasks-per-node={site.cores(workers)}", "--no-requeue"]
    if not workers.has_option(*_THREADS):
        # Otherwise SLURM counts each hardware thread as a core, and two ranks share one.
        options.append(_WHOLE_CORES)
    if _requests_memory(site, workers):
        options.append(f"--mem-per-cpu={math.ceil(workers.memory_per_core_gb * 1024)}M")
    return options


def sweep_layout(site: Site) -> list[str]:
    """One task on each node, with that node's cores and GPUs."""
    sweep = site.sweep
    options = [f"--nodes={sweep.nodes}", "--ntasks-per-node=1", f"--cpus-per-task={site.cores(sweep)}"]
    if sweep.gpus and sweep.gpus_in_options is None:
        # The last --gres is the only one that counts.
        options.append("--gres=" + ",".join(filter(None, [sweep.option("--gres"), f"gpu:{sweep.gpus}"])))
    return options


def sweep_options(site: Site) -> list[str]:
    options = [*job_options(site, site.sweep), *sweep_layout(site)]
    if _requests_memory(site, site.sweep):
        options.append(f"--mem={math.ceil(site.sweep.memory_gb * 1024)}M")
    return options


def working_in(folder: Path, log_name: str) -> list[str]:
    """Options that start a batch job in `folder`, with its log there."""
    if re.search(r"[\\\x00-\x1f]", str(folder)):
        raise UserError(
            f"SLURM cannot work in {str(folder)!r}, which has a backslash or a line break; choose another --out"
        )
    # SLURM expands each % in the whole path.
    return [f"--chdir={folder}", f"--output={str(folder).replace('%', '%%')}/{log_name}-%j.log"]


def wrapper_text(site: Site, job: Job, stage: str, site_folder: Path | None) -> str:
    """A script of jobs/, the user's own or the shipped one, without a request for memory that is not wanted."""
    path = shipped.find("jobs", f"{stage}.sbatch", site_folder and site_folder / "jobs")
    text = path.read_text(encoding="utf-8-sig")
    return text if _requests_memory(site, job) else _MEMORY_DIRECTIVE.sub("", text)


def try_job(section: str, options: Sequence[str], script: str = EMPTY_SCRIPT) -> None:
    """Raise UserError, with the remedy, unless SLURM would accept this job of the site file's `section`."""
    if not (refusal := _refusal(options, script)):
        return
    no_memory = [option for option in options if option.partition("=")[0] not in _MEMORY]
    any_threads = [option for option in options if option != _WHOLE_CORES]
    if not _refusal(no_memory, _MEMORY_DIRECTIVE.sub("", script)):
        remedy = "It would accept it with no request for memory: ask for less, or set `request_memory: false`"
    elif not _refusal(any_threads, script):
        remedy = (
            f"It would accept it with hardware threads counted as cores: lower {section}.cores, or add "
            f"--hint=multithread to {section}.options"
        )
    else:
        remedy = f"Check `account` and the `{section}` section"
    raise UserError(f"SLURM refuses the job of `{section}` ({refusal}). {remedy} in site.yaml")


def _requests_memory(site: Site, job: Job) -> bool:
    return site.request_memory and not job.has_option(*_MEMORY)


def _refusal(options: Sequence[str], script: str) -> str:
    """Why SLURM would refuse the job, or nothing. It is not submitted."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".sbatch") as file:
        file.write(script)
        file.flush()
        try:
            slurm.call("sbatch", "--test-only", *options, file.name)
        except UserError as error:
            return " ".join(str(error).split())
    return ""
