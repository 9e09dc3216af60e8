"""The site file: where work runs, and with what."""

import os
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from tcsys.core.errors import UserError
from tcsys.core.settings import KeyMistake, LocalPath, Settings, Several, load


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}, not {text!r}")
        return text

    return AfterValidator(check)


Name = Annotated[str, _matching(r"[\w.,@+/:-]+", "a name without spaces or quotes")]
Walltime = Annotated[str, _matching(r"(\d+-)?\d+:[0-5]\d:[0-5]\d", "a time such as 12:00:00 or 2-00:00:00")]
Option = Annotated[
    str, _matching(r"--[\w-]+(=[^\n\r\"\\]*)?", "one long option, such as --constraint=icelake")
]
Address = Annotated[str, _matching(r"https?://\S+", "an address that starts with https://")]

_NOAA_GFS = "https://noaa-gfs-bdp-pds.s3.amazonaws.com/gfs.{cycle:%Y%m%d/%H}"
_NOAA_GFS_FILE = "gfs.t{cycle:%H}z.pgrb2.0p25.f{hour:03}"


class Job(Settings):
    """What every kind of SLURM job has."""

    partition: Name | None = None
    account: Name | None = None
    qos: Name | None = None
    walltime: Walltime = "12:00:00"
    options: Annotated[tuple[Option, ...], Several] = ()

    def has_option(self, *names: str) -> bool:
        return any(option.partition("=")[0] in names for option in self.options)

    def option(self, name: str) -> str | None:
        """The value of one of `options`. As for SLURM, the last counts."""
        values = [option.partition("=")[2] for option in self.options if option.startswith(f"{name}=")]
        return values[-1] if values else None

    @property
    def cluster_options(self) -> tuple[str, ...]:
        """What squeue and scancel need to find this job."""
        cluster = self.option("--clusters") or self.option("--cluster")
        return (f"--clusters={cluster}",) if cluster else ()

    @property
    def seconds(self) -> int:
        parts = reversed(re.split("[-:]", self.walltime))
        return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


class Workers(Job):
    """The jobs that run WRF cases. On a local site only `cores` counts."""

    jobs: PositiveInt = 4
    nodes: PositiveInt = 1
    cores: PositiveInt | None = None
    memory_per_core_gb: PositiveFloat = 2


class SweepJob(Job):
    """The job that runs Ray Tune. Counts are for each node."""

    nodes: PositiveInt = 1
    cores: PositiveInt | None = None
    gpus: Annotated[int, Field(ge=0)] | None = None
    memory_gb: PositiveFloat = 16
    trials_per_gpu: PositiveInt = 16
    image: LocalPath | None = None

    @property
    def gpus_in_options(self) -> int | None:
        """The GPUs on each node that `options` ask for, as in --gres=gpu:a100:2, or None if they ask for none."""
        resources = [each.split(":") for each in (self.option("--gres") or "").split(",")]
        if gpus := [parts for parts in resources if parts[0] == "gpu"]:
            return sum(int(parts[-1]) if parts[-1].isdecimal() else 1 for parts in gpus)
        for name, nodes in (("--gpus-per-node", 1), ("--gpus-per-task", 1), ("--gpus", self.nodes)):
            if counts := re.findall(r"(?:^|[:,])(\d+)(?=,|$)", self.option(name) or ""):
                return sum(map(int, counts)) // nodes
        return None


class WrfInstall(Settings):
    """WRF and WPS, already built. With an `image`, the two folders are paths inside it."""

    wrf_dir: LocalPath | None = None
    wps_dir: LocalPath | None = None
    image: LocalPath | None = None
    setup: Annotated[tuple[str, ...], Several] = ()
    launcher: Literal["mpirun", "srun", "none"] = "mpirun"
    launcher_options: Annotated[tuple[str, ...], Several] = ()
    ranks: PositiveInt = 4
    restart_hours: Annotated[int, Field(gt=0, multiple_of=6)] = 12
    keep: Literal["track", "output", "everything"] = "output"


class Rehearsal(Settings):
    seconds_per_day: Annotated[float, Field(ge=0)] = 1
    blow_up_share: Annotated[float, Field(ge=0, le=1)] = 0


class Downloads(Settings):
    """Where `tcsys fetch` looks. These hosts move now and then."""

    parallel: Annotated[int, Field(ge=1, le=32)] = 6
    fnl: Address = "https://data.gdex.ucar.edu/d083002/grib{edition}/{time:%Y}/{time:%Y.%m}/fnl_{time:%Y%m%d_%H}_00.grib{edition}"
    gfs: Annotated[tuple[Address, ...], Several, Field(min_length=1)] = (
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
    def _fields_exist(self) -> Self:
        time = datetime(2000, 1, 1)
        for key, addresses, fields in (
            ("fnl", [self.fnl], {"time": time, "edition": 2}),
            ("gfs", self.gfs, {"cycle": time, "hour": 0}),
            ("cma", [self.cma], {"year": 2000}),
        ):
            try:
                for address in addresses:
                    address.format(**fields)
            except (LookupError, ValueError, AttributeError, TypeError):
                raise KeyMistake(key, f"the fields that it may hold are {', '.join(fields)}") from None
        return self


class Site(Settings):
    scheduler: Literal["local", "slurm"] = "local"
    account: Name | None = None
    interface: Name | None = None
    modules: Annotated[tuple[Name, ...], Several] = ()
    apptainer: Name = "apptainer"
    request_memory: bool = True
    scratch: LocalPath | None = None
    data: dict[str, LocalPath] = Field(default_factory=dict)
    wrf: WrfInstall = WrfInstall()
    workers: Workers = Workers()
    sweep: SweepJob = SweepJob()
    driver: Job = Job()
    rehearsal: Rehearsal = Rehearsal()
    downloads: Downloads = Downloads()

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if "scheduler" not in self.model_fields_set and (
            self.account or self.workers.partition or self.sweep.partition
        ):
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
        """Cores on each node: as set, or else 8 under SLURM and all of this process's on a local site."""
        return job.cores or (8 if self.scheduler == "slurm" else len(os.sched_getaffinity(0)))

    @property
    def driver_job(self) -> Job:
        """The small jobs that drive a study go where the workers do, unless told otherwise."""
        shared = {
            key: getattr(self.driver, key) or getattr(self.workers, key)
            for key in ("partition", "account", "qos")
        }
        options = self.driver.options
        if not self.driver.cluster_options:
            options += self.workers.cluster_options
        return self.driver.model_copy(update={**shared, "options": options})

    def data_folder(self, name: str) -> Path:
        if name not in self.data:
            raise UserError(f"this study needs the {name!r} data; set data.{name} in site.yaml")
        return self.data[name]


def find_site(given: Path | None, study: Path | None = None) -> Path | None:
    """`given`, or `$TCSYS_SITE`, or a site.yaml beside the study, above it, or in the working folder."""
    if named := given or os.environ.get("TCSYS_SITE"):
        return Path(named).absolute()
    folders = [*(study.absolute().parents[:2] if study else ()), Path.cwd()]
    return next((folder / "site.yaml" for folder in folders if (folder / "site.yaml").is_file()), None)


def load_site(path: Path | None) -> Site:
    """With no file, everything runs on this machine."""
    return load(path, Site) if path else Site()
