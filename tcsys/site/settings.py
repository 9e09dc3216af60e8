"""The site file: where work runs, and with what."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from tcsys.errors import UserError
from tcsys.settings import KeyMistake, LocalPath, Settings, Several, load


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


class Job(Settings):
    """What every kind of SLURM job has."""

    partition: Name | None = None
    account: Name | None = None
    qos: Name | None = None
    walltime: Walltime = "12:00:00"
    options: Annotated[tuple[Option, ...], Several] = ()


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
    trials_per_gpu: PositiveInt = 4
    image: LocalPath | None = None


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


class Site(Settings):
    scheduler: Literal["local", "slurm"] = "local"
    account: Name | None = None
    interface: Name | None = None
    modules: Annotated[tuple[Name, ...], Several] = ()
    scratch: LocalPath | None = None
    data: dict[str, LocalPath] = Field(default_factory=dict)
    wrf: WrfInstall = WrfInstall()
    workers: Workers = Workers()
    sweep: SweepJob = SweepJob()
    driver: Job = Job()
    rehearsal: Rehearsal = Rehearsal()

    @model_validator(mode="after")
    def _can_work(self) -> Self:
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
