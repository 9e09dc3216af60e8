"""The site file: where work runs, and with what."""

import os
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from tcsys.core.errors import UserError
from tcsys.core.settings import KeyMistake, LocalPath, OneOrMany, Settings, load_settings


def _must_match(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}, not {text!r}")
        return text

    return AfterValidator(check)


Name = Annotated[str, _must_match(r"[\w.,@+/:-]+", "a name without spaces or quotes")]
Walltime = Annotated[str, _must_match(r"(\d+-)?\d+:[0-5]\d:[0-5]\d", "a time such as 12:00:00 or 2-00:00:00")]
Option = Annotated[
    str, _must_match(r"--[\w-]+(=[^\n\r\"\\]*)?", "one long option, such as --constraint=icelake")
]
Address = Annotated[str, _must_match(r"https?://\S+", "an address that starts with https://")]

_DEFAULT_SLURM_CORES = 8
# A sweep's memory on a node. Ray itself holds 0.5 GB, a core's runner 0.35 GB and each trial's relay 0.12 GB. The
# rest is room for larger samples, and for CUDA's libraries.
_LEAST_SWEEP_GB = 16
_RAY_GB = 2
_GB_PER_CORE = 0.75
_GB_PER_GPU = 4
_GB_PER_GPU_TRIAL = 0.25
_NOAA_GFS = "https://noaa-gfs-bdp-pds.s3.amazonaws.com/gfs.{cycle:%Y%m%d/%H}"
_NOAA_GFS_FILE = "gfs.t{cycle:%H}z.pgrb2.0p25.f{hour:03}"


class Job(Settings):
    """The settings that every kind of SLURM job has. `options` are further long options of sbatch."""

    partition: Name | None = None
    account: Name | None = None
    qos: Name | None = None
    walltime: Walltime = "12:00:00"
    options: Annotated[tuple[Option, ...], OneOrMany] = ()

    def has_option(self, *names: str) -> bool:
        return any(option.partition("=")[0] in names for option in self.options)

    def option(self, name: str) -> str | None:
        """Return the value of one of `options`, or None. If it is given twice the last counts, as for SLURM."""
        values = [option.partition("=")[2] for option in self.options if option.startswith(f"{name}=")]
        return values[-1] if values else None

    @property
    def cluster_options(self) -> tuple[str, ...]:
        """The options that squeue and scancel need to find this job."""
        cluster = self.option("--clusters") or self.option("--cluster")
        return (f"--clusters={cluster}",) if cluster else ()

    @property
    def walltime_seconds(self) -> int:
        """The time limit in seconds."""
        days, _, clock = self.walltime.rpartition("-")
        hours, minutes, seconds = map(int, clock.split(":"))
        return int(days or 0) * 86400 + hours * 3600 + minutes * 60 + seconds


class Workers(Job):
    """The SLURM jobs that run WRF cases: at most `jobs` at once, each with `cores` on each of its `nodes`.

    On a local site only `cores` counts.
    """

    jobs: PositiveInt = 4
    nodes: PositiveInt = 1
    cores: PositiveInt | None = None
    memory_per_core_gb: PositiveFloat = 2


def _gpu_counts_in_gres(gres: str) -> list[int]:
    """`gres` is a list of NAME[:TYPE][:COUNT], in which the count is 1 by default."""
    counts = []
    for resource in gres.split(","):
        parts = resource.split(":")
        if parts[0] == "gpu":
            counts.append(int(parts[-1]) if parts[-1].isdecimal() else 1)
    return counts


class SweepJob(Job):
    """The job that runs Ray Tune. Counts are for each node."""

    nodes: PositiveInt = 1
    cores: PositiveInt | None = None
    gpus: Annotated[int, Field(ge=0)] | None = None
    memory_gb: PositiveFloat = _LEAST_SWEEP_GB
    trials_per_gpu: PositiveInt = 16
    image: LocalPath | None = None

    @property
    def gpus_in_options(self) -> int | None:
        """The GPUs on each node that `options` ask for, as in --gres=gpu:a100:2, or None if they ask for none."""
        if gres_counts := _gpu_counts_in_gres(self.option("--gres") or ""):
            return sum(gres_counts)
        # A sweep has one task on each node, and only --gpus counts for the whole job.
        for name, nodes in (("--gpus-per-node", 1), ("--gpus-per-task", 1), ("--gpus", self.nodes)):
            # The value is a list of [TYPE:]COUNT.
            if counts := re.findall(r"(?:^|[:,])(\d+)(?=,|$)", self.option(name) or ""):
                return sum(map(int, counts)) // nodes
        return None


def _with_default_memory(job: SweepJob) -> SweepJob:
    """The job with memory for its cores and GPUs, unless the site file gives the memory."""
    if "memory_gb" in job.model_fields_set:
        return job
    cores = job.cores or _DEFAULT_SLURM_CORES
    gpus = job.gpus_in_options or job.gpus or 0
    gpu_gb = _GB_PER_GPU + _GB_PER_GPU_TRIAL * job.trials_per_gpu
    needed_gb = _RAY_GB + cores * _GB_PER_CORE + gpus * gpu_gb
    return job.model_copy(update={"memory_gb": max(needed_gb, _LEAST_SWEEP_GB)})


class WrfInstall(Settings):
    """WRF and WPS, already built. With an `image`, the two folders are paths inside it.

    `setup` are shell lines that run before each program. `ranks` is the most that one case gets. `keep` is what
    stays of a finished case: its track, its wrfout files too, or its whole scratch folder too.
    """

    wrf_dir: LocalPath | None = None
    wps_dir: LocalPath | None = None
    image: LocalPath | None = None
    setup: Annotated[tuple[str, ...], OneOrMany] = ()
    launcher: Literal["mpirun", "srun", "none"] = "mpirun"
    launcher_options: Annotated[tuple[str, ...], OneOrMany] = ()
    ranks: PositiveInt = 4
    restart_hours: Annotated[int, Field(gt=0, multiple_of=6)] = 12
    keep: Literal["track", "output", "everything"] = "output"


class Rehearsal(Settings):
    """How the stand-in for WRF behaves: its time for a simulated day, and the share of cases that blow up."""

    seconds_per_day: Annotated[float, Field(ge=0)] = 1
    blow_up_share: Annotated[float, Field(ge=0, le=1)] = 0


class Downloads(Settings):
    """The addresses that `tcsys fetch` downloads from. They are settings because these hosts move now and then."""

    parallel: Annotated[int, Field(ge=1, le=32)] = 6
    fnl: Address = "https://data.gdex.ucar.edu/d083002/grib{edition}/{time:%Y}/{time:%Y.%m}/fnl_{time:%Y%m%d_%H}_00.grib{edition}"
    gfs: Annotated[tuple[Address, ...], OneOrMany, Field(min_length=1)] = (
        f"{_NOAA_GFS}/atmos/{_NOAA_GFS_FILE}",
        # NOAA's layout before March 2021.
        f"{_NOAA_GFS}/{_NOAA_GFS_FILE}",
        "https://data.gdex.ucar.edu/d084001/{cycle:%Y/%Y%m%d}/gfs.0p25.{cycle:%Y%m%d%H}.f{hour:03}.grib2",
    )
    cma: Address = "https://tcdata.typhoon.org.cn/data/CMABSTdata/CH{year}BST.txt"
    jma: Address = "https://www.jma.go.jp/jma/jma-eng/jma-center/rsmc-hp-pub-eg/Besttracks/bst_all.zip"
    ibtracs: Address = (
        "https://www.ncei.noaa.gov/data/international-best-track-archive-for-climate-stewardship-ibtracs/"
        "v04r01/access/csv/ibtracs.ALL.list.v04r01.csv"
    )

    @model_validator(mode="after")
    def _check_placeholders(self) -> Self:
        time = datetime(2000, 1, 1)
        for key, addresses, placeholders in (
            ("fnl", [self.fnl], {"time": time, "edition": 2}),
            ("gfs", self.gfs, {"cycle": time, "hour": 0}),
            ("cma", [self.cma], {"year": 2000}),
        ):
            try:
                for address in addresses:
                    address.format(**placeholders)
            except LookupError, ValueError, AttributeError, TypeError:
                names = ", ".join(placeholders)
                raise KeyMistake(key, f"the fields that it may hold are {names}") from None
        return self


class Site(Settings):
    """A site file. docs/settings.md describes each key."""

    scheduler: Literal["local", "slurm"] = "local"
    account: Name | None = None
    interface: Name | None = None
    modules: Annotated[tuple[Name, ...], OneOrMany] = ()
    apptainer: Name = "apptainer"
    request_memory: bool = True
    scratch: LocalPath | None = None
    data: dict[str, LocalPath] = Field(default_factory=dict)
    wrf: WrfInstall = WrfInstall()
    workers: Workers = Workers()
    sweep: Annotated[SweepJob, AfterValidator(_with_default_memory)] = SweepJob()
    driver: Job = Job()
    rehearsal: Rehearsal = Rehearsal()
    downloads: Downloads = Downloads()

    @model_validator(mode="after")
    def _check_scheduler(self) -> Self:
        has_slurm_settings = any((self.account, self.workers.partition, self.sweep.partition))
        if has_slurm_settings and "scheduler" not in self.model_fields_set:
            # Left to its default, the campaign would run on the login node.
            raise KeyMistake("scheduler", "an account or partition is named, so say `slurm` or `local`")
        if self.scheduler == "local":
            if self.wrf.launcher == "srun":
                raise KeyMistake("wrf.launcher", "srun needs `scheduler: slurm`")
            for name, job in (("workers", self.workers), ("sweep", self.sweep)):
                if job.nodes > 1:
                    raise KeyMistake(f"{name}.nodes", "several nodes need `scheduler: slurm`")
        elif self.workers.nodes > 1 and self.wrf.launcher != "srun":
            raise KeyMistake("workers.nodes", "only `wrf.launcher: srun` can place cases on several nodes")
        return self

    def cores(self, job: Workers | SweepJob) -> int:
        """Return a job's cores on each node: as set, or else 8 under SLURM, and locally all that this process has."""
        if job.cores:
            return job.cores
        if self.scheduler == "slurm":
            return _DEFAULT_SLURM_CORES
        return len(os.sched_getaffinity(0))

    @property
    def cores_per_worker(self) -> int:
        """A Dask worker's cores, on all its nodes."""
        return self.cores(self.workers) * self.workers.nodes

    @property
    def driver_job(self) -> Job:
        """The small job that drives a study. Its partition, account, QOS and cluster default to the workers'."""
        placement = {
            key: getattr(self.driver, key) or getattr(self.workers, key)
            for key in ("partition", "account", "qos")
        }
        options = self.driver.options
        if not self.driver.cluster_options:
            options += self.workers.cluster_options
        return self.driver.model_copy(update={**placement, "options": options})

    def data_folder(self, name: str) -> Path:
        if name not in self.data:
            raise UserError(f"this study needs the {name!r} data; set data.{name} in site.yaml")
        return self.data[name]


def find_site(given: Path | None, study: Path | None = None) -> Path | None:
    """Return `given`, or `$TCSYS_SITE`, or a site.yaml beside the study, one folder up, or in the working folder."""
    if explicit_path := given or os.environ.get("TCSYS_SITE"):
        return Path(explicit_path).absolute()
    study_folders = study.absolute().parents[:2] if study else ()
    for folder in (*study_folders, Path.cwd()):
        if (folder / "site.yaml").is_file():
            return folder / "site.yaml"
    return None


def load_site(path: Path | None) -> Site:
    """Read a site file. With none, everything runs on this machine."""
    return load_settings(path, Site) if path else Site()
