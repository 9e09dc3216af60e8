"""A case is one WRF run: everything that determines its result, and nothing that depends on the site."""

import re
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal, NamedTuple

from tcsys.core.settings import Settings
from tcsys.core.storage import fingerprint, work_key
from tcsys.wrf.domain import OUTPUT_SECONDS, Domain

# The kind of analyses that give a case its initial and boundary conditions.
AnalysisKind = Literal["fnl", "era5", "gfs", "idealised"]
# A Fortran namelist: each group's settings, by the group's name.
Namelist = dict[str, dict[str, Any]]

_MAX_STORM_CHARACTERS = 60
_TYPICAL_STEP_S_PER_KM = 5.5


class AnalysisTime(NamedTuple):
    """The time of some fields that drive WRF.

    reference: the cycle of the forecast that they come from. For an analysis it equals `valid`.
    valid: the time that the fields describe.
    """

    reference: datetime
    valid: datetime

    @property
    def hour(self) -> int:
        """The forecast hour, which is 0 for an analysis."""
        return (self.valid - self.reference) // timedelta(hours=1)

    def __str__(self) -> str:
        reference = f"{self.reference:%Y-%m-%d %H}Z"
        return f"hour {self.hour} of the {reference} cycle" if self.hour else reference


class Templates(Settings):
    """The settings of namelist.wps, namelist.input, the Vtable and the list of output fields.

    The files' comments are left out, so that editing a comment reruns nothing.
    """

    wps: Namelist
    wrf: Namelist
    vtable: str
    output_fields: tuple[str, ...]

    @cached_property
    def digest(self) -> str:
        return fingerprint(self.model_dump())


class Case(Settings):
    """One WRF run of `hours` hours, for one storm, start and ensemble member.

    `lat` and `lon` are the storm's position at the start. `east_km_h` and `north_km_h` are its mean motion over
    the 12 h before. Every field enters `key`, so adding or renaming one orphans all stored cases.
    """

    storm: str
    init: datetime
    member: str
    hours: int
    lat: float
    lon: float
    east_km_h: float
    north_km_h: float
    domain: Domain
    analyses: AnalysisKind
    templates: Templates

    @cached_property
    def label(self) -> str:
        """A readable name that is safe in a path."""
        storm = self.storm[:_MAX_STORM_CHARACTERS]
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"{storm}_{self.init:%Y%m%d%H}_{self.member}")

    @cached_property
    def key(self) -> str:
        """The name of the case's folder. A changed case gets a new one, so old and new runs never mix."""
        digest = work_key("case", self.model_dump(exclude={"templates"}), self.templates.digest)
        return f"{self.label}-{digest}"

    @property
    def times(self) -> list[datetime]:
        """The times of the boundary conditions, which are also those of the output: start to end, 6-hourly."""
        offsets_s = range(0, self.hours * 3600 + 1, OUTPUT_SECONDS)
        return [self.init + timedelta(seconds=offset_s) for offset_s in offsets_s]

    @property
    def analysis_times(self) -> list[AnalysisTime]:
        """The fields that drive each of `times`.

        A forecast is driven by the GFS cycle at its start alone, and a hindcast by the analysis of each time.
        """
        if self.analyses == "gfs":
            return [AnalysisTime(reference=self.init, valid=time) for time in self.times]
        return [AnalysisTime(reference=time, valid=time) for time in self.times]

    @property
    def points(self) -> int:
        """The number of grid points in three dimensions."""
        levels: int = self.templates.wrf["domains"]["e_vert"]
        return self.domain.cells * levels

    @property
    def cell_steps(self) -> float:
        """Grid points times time steps, to which the cost of the run is proportional."""
        step_s = _TYPICAL_STEP_S_PER_KM * self.domain.dx_km
        return self.points * self.hours * 3600 / step_s

    def hour_of(self, time: datetime) -> float:
        """The hours from the start to `time`."""
        return (time - self.init) / timedelta(hours=1)
