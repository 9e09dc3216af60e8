"""What is known of a case, as stored. Only the holder of the case's lease writes it."""

import shutil
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from tcsys.campaign.paths import CasePaths
from tcsys.core import lease
from tcsys.core.errors import CaseFailure
from tcsys.core.storage import read_record, write_record
from tcsys.wrf.tracking.tracker import Track

PREFLIGHT = "preflight"


# These are not `Settings`, whose checks of what people type would slow a status report.
class Attempt(BaseModel, frozen=True):
    """`outcome` is done, interrupted or a cause. `saved_hour` is the restart that it began from.

    Of its `seconds` times `ranks`, `program_core_seconds` were spent inside WPS and WRF.
    """

    started: datetime
    where: str
    ranks: int
    saved_hour: float | None = None
    seconds: float = 0
    program_core_seconds: float = 0
    outcome: str = "interrupted"


class CaseState(BaseModel, frozen=True):
    """`repairs` counts blow-ups so far, and `stalls` the interruptions in a row that saved nothing."""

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
    rehearsal: bool = False
    provenance: dict[str, Any] = Field(default_factory=dict)

    @property
    def finished(self) -> bool:
        return self.state in ("done", "failed")

    @property
    def is_tried_again(self) -> bool:
        """Whether the next run takes up this failed case without a retry. Its fault says nothing about the case."""
        return self.state == "failed" and (self.stage == PREFLIGHT or self.cause == "disk-full")

    @property
    def core_hours(self) -> float:
        return sum(attempt.seconds * attempt.ranks for attempt in self.attempts) / 3600

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def failed(self, failure: CaseFailure) -> Self:
        return self.replace(state="failed", cause=failure.cause, detail=failure.detail)


def load_state(paths: CasePaths) -> CaseState:
    """A case whose process died while it was running is pending again."""
    state = CaseState.model_validate(read_record(paths.state) or {})
    if state.state == "running" and not lease.holder(paths.lease):
        # Read again: the case may have finished since the first look.
        state = CaseState.model_validate(read_record(paths.state) or {})
        return state if state.finished else state.replace(state="pending")
    return state


def save_state(paths: CasePaths, state: CaseState) -> None:
    write_record(paths.state, state.model_dump(mode="json"))


def set_failure(paths: CasePaths, failure: CaseFailure | None, stage: str = "") -> None:
    """From outside a worker, mark a case as failed, or as pending for None. One done or running is left alone."""
    with lease.acquire(paths.lease) as held:
        if held and (state := load_state(paths)).state != "done":
            fresh = state.replace(state="pending", stage=stage, cause="", detail="", stalls=0)
            save_state(paths, fresh.failed(failure) if failure else fresh)


def start_afresh(paths: CasePaths) -> None:
    """Make a finished case pending, with nothing to resume from. Its attempts stay on record."""
    with lease.acquire(paths.lease) as held:
        if held and (state := load_state(paths)).finished:
            shutil.rmtree(paths.work, ignore_errors=True)
            save_state(paths, CaseState(attempts=state.attempts))
