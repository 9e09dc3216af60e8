"""Report on a campaign from its files alone, so that any login node can."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import pandas as pd

from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import LOOKUP_TABLES, CaseState, load_state
from tcsys.core.errors import UserError, describe_unknown
from tcsys.core.storage import read_record, read_tail, write_record
from tcsys.wrf.case import Case
from tcsys.wrf.diagnosis import CAUSES
from tcsys.wrf.logs import first_rank_logs

# How much of the end of each log is read, and how much of that is shown.
_LOG_BYTES = 20_000
_LOG_LINES = 25


class PlannedCase(NamedTuple):
    """A row of plan.json: as much of a case as a status report needs. `init` is in ISO 8601."""

    key: str
    storm: str
    init: str
    member: str
    lat: float
    lon: float
    hours: int
    cell_steps: float

    @classmethod
    def from_case(cls, case: Case) -> Self:
        return cls(
            key=case.key,
            storm=case.storm,
            init=case.init.isoformat(),
            member=case.member,
            lat=case.lat,
            lon=case.lon,
            hours=case.hours,
            cell_steps=case.cell_steps,
        )

    @property
    def label(self) -> str:
        """The key without its digest."""
        return self.key.rpartition("-")[0]

    @property
    def start(self) -> str:
        """`init` as people read it, such as "2013-11-04 06Z"."""
        return f"{self.init[:10]} {self.init[11:13]}Z"


States = dict[PlannedCase, CaseState]


def save_plan(paths: CampaignPaths, cases: Sequence[Case], plan_fingerprint: str) -> None:
    """Store the cases, with the fingerprint of the settings and files that they were planned from."""
    rows = [PlannedCase.from_case(case) for case in cases]
    write_record(paths.plan, {"settings": plan_fingerprint, "cases": rows})


def load_plan(paths: CampaignPaths, plan_fingerprint: str | None = None) -> list[PlannedCase]:
    """Return the stored plan. It is empty if there is none, or if a fingerprint is given and the plan has another."""
    plan = read_record(paths.plan)
    if not plan:
        return []
    if plan_fingerprint is not None and plan_fingerprint != plan["settings"]:
        return []
    return [PlannedCase(*row) for row in plan["cases"]]


def load_states(paths: CampaignPaths, cases: Sequence[PlannedCase]) -> States:
    return {case: load_state(paths.case(case.key)) for case in cases}


def status_table(states: States) -> pd.DataFrame:
    """Return a row for each case.

    `track` says how the tracker ended, `repair` what was changed after a blow-up, and `nests` when a nest lost the
    storm or stopped at the edge.
    """
    table = pd.DataFrame(
        {
            "case": case.key,
            "storm": case.storm,
            "init": case.init,
            "member": case.member,
            "state": state.state,
            "stage": state.stage if state.state in ("running", "failed") else "",
            "hour": round(state.hour, 1),
            "attempts": len(state.attempts),
            "core_hours": state.core_hours,
            "track": state.track.ending if state.track else "",
            "repair": state.repair,
            "cause": state.cause,
            "reason": state.reason,
            "remedy": CAUSES[state.cause].remedy if state.cause else "",
            "nests": state.nest_events,
        }
        for case, state in states.items()
    )
    return table.assign(init=pd.to_datetime(table["init"]))


def count_by_state(states: States) -> dict[str, int]:
    """Count the cases in each state that has any."""
    counts = Counter(state.state for state in states.values())
    return {name: counts[name] for name in ("done", "running", "pending", "failed") if counts[name]}


def summary(states: States) -> str:
    """Return one line with the counts of cases, the core-hours used and the count of repairs."""
    counts = ", ".join(f"{count} {name}" for name, count in count_by_state(states).items())
    core_hours = sum(state.core_hours for state in states.values())
    line = f"Cases: {counts}. {core_hours:.2f} core-hours used."
    if repaired_count := sum(state.is_repaired for state in states.values()):
        line += f" Repaired after a blow-up: {repaired_count}."
    if any(state.state == "running" and state.stage == LOOKUP_TABLES for state in states.values()):
        return (
            f"{line} WRF is computing its microphysics' lookup tables, which it does once for the campaign."
        )
    return line


def select_cases(states: States, names: Sequence[str]) -> States:
    """Return the cases that `names` pick out. A name is a storm, or the beginning of a case's key."""
    for name in names:
        if not any(_is_named(case, name) for case in states):
            raise UserError(describe_unknown("case", name, [case.key for case in states]))
    return {case: state for case, state in states.items() if any(_is_named(case, name) for name in names)}


def log_report(paths: CampaignPaths, case: PlannedCase, state: CaseState) -> str:
    """Describe a case's attempts and the cause of its failure, with the ends of the logs of its last stage."""
    return "\n".join([*describe_case(case, state), *log_endings(paths, case, state)])


def describe_case(case: PlannedCase, state: CaseState) -> list[str]:
    """Return lines that give a case's state, its attempts, its repair, and its failure's cause and remedy."""
    lines = [f"{case.key}: {state.state}"]
    for number, attempt in enumerate(state.attempts, 1):
        # An attempt is stored as interrupted until it ends.
        is_running = state.state == "running" and number == len(state.attempts)
        outcome = "running" if is_running else attempt.outcome
        lines.append(f"  attempt {number}: {outcome} after {attempt.seconds:.0f} s, {attempt.where}")
    if state.repair:
        lines.append(f"  repair: {state.repair}")
    if state.nest_events:
        lines.append(f"  nests: {state.nest_events}")
    if state.cause:
        lines.append(f"  cause: {state.reason}")
        lines.append(f"  remedy: {CAUSES[state.cause].remedy}")
    return lines


def log_endings(paths: CampaignPaths, case: PlannedCase, state: CaseState) -> list[str]:
    """Return the last lines of each log of a case's last stage, each under the log's path."""
    lines = []
    case_paths = paths.case(case.key)
    folder = case_paths.logs(len(state.attempts)) if state.finished else case_paths.work
    program = "wrf" if state.stage in ("", LOOKUP_TABLES) else state.stage
    for log in [*first_rank_logs(program, folder), folder / "tcsys.stdout"]:
        if text := read_tail(log, _LOG_BYTES).replace("\0", "").strip():
            lines.append(f"--- {log}")
            lines += text.splitlines()[-_LOG_LINES:]
    return lines


def _is_named(case: PlannedCase, name: str) -> bool:
    return case.key.startswith(name) or case.storm == name
