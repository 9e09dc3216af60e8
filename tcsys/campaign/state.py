"""The stored state of a case. Only the holder of the case's lease writes it."""

import shutil
from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field

from tcsys.campaign.paths import CasePaths
from tcsys.core import lease
from tcsys.core.errors import CaseFailure
from tcsys.core.storage import read_record, write_record
from tcsys.wrf.diagnosis import CAUSES
from tcsys.wrf.tracking.tracker import Track

# The stage of a case that failed the checks before the run.
PREFLIGHT = "preflight"
# The stage of a case whose wrf is computing lookup tables, or that waits for another case's to.
LOOKUP_TABLES = "lookup-tables"

# What a case was run with. Any key may be absent, as in a rehearsal or a record of an earlier release:
#   tcsys          tcsys's version
#   wrf            the title of the wrfout files, which holds WRF's version
#   wrf_checksum   the checksum of the wrf executable
#   image          the Apptainer image's path
#   image_digest   its checksum, or "a sandbox"
Provenance = dict[str, str]


# These two are not `Settings`, whose checks of what people type would slow a status report.
class Attempt(BaseModel, frozen=True):
    """One try at running a case.

    `where` names the process, host and SLURM job. `saved_hour` is the hour of the restart file that it began from,
    or None if it began with geogrid. Of its `seconds` times `ranks`, `program_core_seconds` were spent inside WPS
    and WRF. `outcome` is "done", "interrupted" or a key of CAUSES. If it `waited_for_tables`, its time includes the
    computing of lookup tables.
    """

    started: datetime
    where: str
    ranks: int
    saved_hour: float | None = None
    seconds: float = 0
    program_core_seconds: float = 0
    outcome: str = "interrupted"
    waited_for_tables: bool = False


class CaseState(BaseModel, frozen=True):
    """How far a case has got, and its track once it is done.

    `stage` is the program that it reached, and `hour` the hours that wrf has simulated. A failed case has a `cause`,
    which is a key of CAUSES, and its `detail`. `repairs` counts the blow-ups so far, and `repair` says what was
    changed after the last. `stalls` counts the interruptions in a row that saved no progress. `nest_events` says
    when a nest lost the storm or stopped at the edge.
    """

    state: Literal["pending", "running", "done", "failed"] = "pending"
    stage: str = ""
    hour: float = 0
    cause: str = ""
    detail: str = ""
    repairs: int = 0
    repair: str = ""
    stalls: int = 0
    attempts: tuple[Attempt, ...] = ()
    track: Track | None = None
    nest_events: str = ""
    rehearsal: bool = False
    provenance: Provenance = Field(default_factory=dict)

    @property
    def finished(self) -> bool:
        return self.state in ("done", "failed")

    @property
    def is_repaired(self) -> bool:
        """Whether the case blew up, and has gone on with other settings."""
        return self.repairs > 0 and self.state != "failed"

    @property
    def is_of_first_release(self) -> bool:
        """Whether release 0.1.0 finished the case. Later ones record the checksum of a real WRF."""
        return self.state == "done" and not self.rehearsal and "wrf_checksum" not in self.provenance

    @property
    def retries_automatically(self) -> bool:
        """Whether the next run tries this failed case again without `retry`, since the fault was not in the case."""
        return self.state == "failed" and (self.stage == PREFLIGHT or self.cause == "disk-full")

    @property
    def reason(self) -> str:
        """Why the case failed, in words, or "" if it has not."""
        return f"{CAUSES[self.cause].meaning} ({self.detail})" if self.cause else ""

    @property
    def core_hours(self) -> float:
        return sum(attempt.seconds * attempt.ranks for attempt in self.attempts) / 3600

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def with_failure(self, failure: CaseFailure) -> Self:
        return self.replace(state="failed", cause=failure.cause, detail=failure.detail)


def load_state(paths: CasePaths) -> CaseState:
    """Read a case's state. A case that has none, or whose process died while it was running, is pending."""
    state = _read_state(paths)
    if state.state == "running" and not lease.holder(paths.lease):
        # Read again: the case may have finished, and released its lease, since the first read.
        state = _read_state(paths)
        return state if state.finished else state.replace(state="pending")
    return state


def save_state(paths: CasePaths, state: CaseState) -> None:
    write_record(paths.state, state.model_dump(mode="json"))


def mark_failed(paths: CasePaths, failure: CaseFailure, stage: str = "") -> None:
    """Record a failure from outside the case's process. A case that is done or running is left alone."""
    _update_idle_case(
        paths, state="failed", stage=stage, cause=failure.cause, detail=failure.detail, stalls=0
    )


def mark_pending(paths: CasePaths) -> None:
    """Clear a case's failure, so that it resumes from its saved work. A case that is done or running is left alone."""
    _update_idle_case(paths, state="pending", stage="", cause="", detail="", stalls=0)


def start_afresh(paths: CasePaths) -> None:
    """Make a finished case pending, with nothing to resume from. Its attempts stay on record."""
    with lease.acquire(paths.lease) as case_lease:
        if not case_lease:
            return
        state = load_state(paths)
        if state.finished:
            shutil.rmtree(paths.work, ignore_errors=True)
            save_state(paths, CaseState(attempts=state.attempts))


def _read_state(paths: CasePaths) -> CaseState:
    return CaseState.model_validate(read_record(paths.state) or {})


def _update_idle_case(paths: CasePaths, **changes: object) -> None:
    with lease.acquire(paths.lease) as case_lease:
        if not case_lease:
            return
        state = load_state(paths)
        if state.state != "done":
            save_state(paths, state.replace(**changes))
