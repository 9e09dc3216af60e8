"""A case is one WRF run: everything that determines its result, and nothing that depends on the site."""

import re
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, NamedTuple

from tcsys.core.settings import Settings
from tcsys.core.storage import fingerprint, work_key
from tcsys.wrf.columns import Namelist, outer_value
from tcsys.wrf.domain import BOUNDARY_CELLS, Domain, choose_mesh, longest_step_dividing
from tcsys.wrf.nests import Grid, Nest, list_grids
from tcsys.wrf.streams import Stream, requested_streams

# The kind of analyses that give a case its initial and boundary conditions.
AnalysisKind = Literal["fnl", "era5", "gfs", "idealised"]

DEFAULT_BOUNDARY_HOURS = 6
DEFAULT_OUTPUT_HOURS = 6
# WRF's default for p_top_requested.
DEFAULT_TOP_PA = 5000
_MAX_STORM_CHARACTERS = 60
_TYPICAL_STEP_S_PER_KM = 5.5
# The time step is fitted to a stream's interval if that is a multiple of this. Others would shorten it too much.
_STREAM_GRAIN_S = 600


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

    iofields: for each grid, the text of the user's `iofields_filename`. It is empty if there is none.
    notices: what the user is told before a campaign, of the settings that tcsys does not take from these files.
    """

    wps: Namelist
    wrf: Namelist
    vtable: str
    output_fields: tuple[str, ...]
    iofields: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()

    @cached_property
    def digest(self) -> str:
        return fingerprint(self.model_dump(exclude={"notices"}, exclude_defaults=True))

    @property
    def boundary_cells(self) -> int:
        return int(outer_value(self.wrf, "bdy_control", "spec_bdy_width", BOUNDARY_CELLS))

    @property
    def top_pa(self) -> float:
        return float(outer_value(self.wrf, "domains", "p_top_requested", DEFAULT_TOP_PA))


class Case(Settings):
    """One WRF run of `hours` hours, for one storm, start and ensemble member.

    `lat` and `lon` are the storm's position at the start. `east_km_h` and `north_km_h` are its mean motion over
    the 12 h before. `domain` is the outer grid.

    Every field that is not at its default enters `key`. So a new field needs a default that gives the run of today,
    and renaming a field orphans all stored cases.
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
    nests: tuple[Nest, ...] = ()
    output_hours: int = DEFAULT_OUTPUT_HOURS

    @cached_property
    def label(self) -> str:
        """A readable name that is safe in a path."""
        storm = self.storm[:_MAX_STORM_CHARACTERS]
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"{storm}_{self.init:%Y%m%d%H}_{self.member}")

    @cached_property
    def key(self) -> str:
        """The name of the case's folder. A changed case gets a new one, so old and new runs never mix."""
        digest = work_key(
            "case", self.model_dump(exclude={"templates"}, exclude_defaults=True), self.templates.digest
        )
        return f"{self.label}-{digest}"

    @property
    def boundary_seconds(self) -> int:
        """The interval of the boundary conditions."""
        usual_s = DEFAULT_BOUNDARY_HOURS * 3600
        return int(outer_value(self.templates.wrf, "time_control", "interval_seconds", usual_s))

    @property
    def times(self) -> list[datetime]:
        """The times of the boundary conditions, from the start to the end."""
        return self._times_every(self.boundary_seconds)

    @property
    def output_times(self) -> list[datetime]:
        """The times of the wrfout files, from the start to the end."""
        return self._times_every(self.output_hours * 3600)

    @property
    def analysis_times(self) -> list[AnalysisTime]:
        """The fields that drive each of `times`.

        A forecast is driven by the GFS cycle at its start alone, and a hindcast by the analysis of each time.
        """
        if self.analyses == "gfs":
            return [AnalysisTime(reference=self.init, valid=time) for time in self.times]
        return [AnalysisTime(reference=time, valid=time) for time in self.times]

    @property
    def grids(self) -> list[Grid]:
        """The outer grid and the nests, where they are at the start."""
        return list_grids(self.domain, self.nests)

    @property
    def follows(self) -> bool:
        """Whether it has nests that move with the storm."""
        return any(nest.follow for nest in self.nests)

    @property
    def streams(self) -> list[Stream]:
        """The output that the user's namelist asks for, beside the wrfout files."""
        return requested_streams(self.templates.wrf, 1 + len(self.nests))

    @property
    def levels(self) -> int:
        return int(self.templates.wrf["domains"]["e_vert"])

    @property
    def points(self) -> int:
        """The number of grid points in three dimensions, on all grids."""
        return sum(grid.cells for grid in self.grids) * self.levels

    @property
    def cell_steps(self) -> float:
        """Grid points times time steps, on all grids, to which the cost of the run is proportional."""
        usual_step_s = _TYPICAL_STEP_S_PER_KM * self.domain.dx_km
        step_s: float = outer_value(self.templates.wrf, "domains", "time_step", usual_step_s)
        cells_in_outer_step = sum(grid.cells * grid.step_ratio for grid in self.grids)
        return cells_in_outer_step * self.levels * self.hours * 3600 / step_s

    def time_step(self, share: float = 1) -> int:
        """The outer grid's step in seconds, which lands on all output: at most `share` of the user's or the limit."""
        limit_s = outer_value(self.templates.wrf, "domains", "time_step") or self.domain.step_limit_s
        intervals_s = [self.boundary_seconds, self.output_hours * 3600]
        if "time_step" not in self.templates.wrf["domains"]:
            for stream in self.streams:
                intervals_s += [seconds for seconds in stream.intervals_s if seconds % _STREAM_GRAIN_S == 0]
        return longest_step_dividing(intervals_s, share * limit_s)

    def mesh(self, max_ranks: int) -> tuple[int, int]:
        """The MPI ranks along x and y. WRF divides every grid alike, so the smallest limits them."""
        e_we = min(grid.columns for grid in self.grids) + 1
        e_sn = min(grid.rows for grid in self.grids) + 1
        return choose_mesh(e_we, e_sn, max_ranks)

    def with_templates(self, templates: Templates) -> Case:
        """A copy with other templates. `model_copy` would keep the key that this case has cached."""
        fields = {name: getattr(self, name) for name in Case.model_fields}
        return Case(**fields | {"templates": templates})

    def hour_of(self, time: datetime) -> float:
        """The hours from the start to `time`."""
        return (time - self.init) / timedelta(hours=1)

    def _times_every(self, interval_s: int) -> list[datetime]:
        offsets_s = range(0, self.hours * 3600 + 1, interval_s)
        return [self.init + timedelta(seconds=offset_s) for offset_s in offsets_s]
