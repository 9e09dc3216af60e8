"""One WRF run: everything that determines its result, and nothing that depends on the site."""

import re
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal, NamedTuple

from tcsys.core.settings import Settings
from tcsys.core.storage import fingerprint, work_key
from tcsys.wrf.domain import OUTPUT_SECONDS, Domain

Analyses = Literal["fnl", "era5", "gfs", "idealised"]
Namelist = dict[str, dict[str, Any]]


class AnalysisTime(NamedTuple):
    """When the fields that drive WRF hold. `reference` is their forecast's cycle, and for an analysis its own time."""

    reference: datetime
    valid: datetime

    @property
    def hour(self) -> int:
        return (self.valid - self.reference) // timedelta(hours=1)

    def __str__(self) -> str:
        reference = f"{self.reference:%Y-%m-%d %H}Z"
        return f"hour {self.hour} of the {reference} cycle" if self.hour else reference


class Templates(Settings):
    """The template files' settings, without their comments, so that editing a comment reruns nothing."""

    wps: Namelist
    wrf: Namelist
    vtable: str
    output_fields: tuple[str, ...]

    @cached_property
    def digest(self) -> str:
        return fingerprint(self.model_dump())


class Case(Settings):
    """A storm, a start time and a member. The motion is that of the 12 h before the start."""

    storm: str
    init: datetime
    member: str
    hours: int
    lat: float
    lon: float
    east_km_h: float
    north_km_h: float
    domain: Domain
    analyses: Analyses
    templates: Templates

    @cached_property
    def label(self) -> str:
        """A readable name that is safe in a path."""
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"{self.storm[:60]}_{self.init:%Y%m%d%H}_{self.member}")

    @cached_property
    def key(self) -> str:
        """The name of the case's folder. A changed case gets a new one, so old and new runs never mix."""
        digest = work_key("case", self.model_dump(exclude={"templates"}), self.templates.digest)
        return f"{self.label}-{digest}"

    @property
    def times(self) -> list[datetime]:
        """The times of the analyses that it needs, and of its output."""
        return [self.init + timedelta(seconds=s) for s in range(0, self.hours * 3600 + 1, OUTPUT_SECONDS)]

    @property
    def analysis_times(self) -> list[AnalysisTime]:
        """A forecast is driven by the cycle at its start alone, and a hindcast by the analysis of each time."""
        return [AnalysisTime(self.init if self.analyses == "gfs" else time, time) for time in self.times]

    @property
    def points(self) -> int:
        levels: int = self.templates.wrf["domains"]["e_vert"]
        return self.domain.cells * levels

    @property
    def cell_steps(self) -> float:
        """Grid points times steps of a typical 5.5 s a km, to which the cost is proportional."""
        return self.points * self.hours * 3600 / (5.5 * self.domain.dx_km)

    def hour_of(self, time: datetime) -> float:
        return (time - self.init) / timedelta(hours=1)
