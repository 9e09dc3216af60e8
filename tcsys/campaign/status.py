"""Report on a campaign from its files alone, so that any login node can."""

import getpass
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import CaseState, load_state
from tcsys.core import lease
from tcsys.core.errors import UserError, unknown
from tcsys.core.storage import read_record, tail, write_record
from tcsys.wrf.case import Case
from tcsys.wrf.diagnosis import CAUSES
from tcsys.wrf.logs import first_rank_logs

_LOG_LINES = 25


class CaseStatus(NamedTuple):
    """As much of a case as a report needs."""

    key: str
    storm: str
    init: str
    member: str
    lat: float
    lon: float
    hours: int
    cell_steps: float

    @classmethod
    def of(cls, case: Case) -> "CaseStatus":
        return cls(
            case.key,
            case.storm,
            case.init.isoformat(),
            case.member,
            case.lat,
            case.lon,
            case.hours,
            case.cell_steps,
        )

    @property
    def label(self) -> str:
        return self.key.rpartition("-")[0]


States = dict[CaseStatus, CaseState]


def save_plan(paths: CampaignPaths, cases: Sequence[Case], settings: str) -> None:
    """`settings` is the fingerprint of what the cases were planned from."""
    write_record(paths.plan, {"settings": settings, "cases": [CaseStatus.of(case) for case in cases]})


def load_plan(paths: CampaignPaths, settings: str | None = None) -> list[CaseStatus]:
    """The stored plan, or nothing if there is none or it was made from other `settings`."""
    plan = read_record(paths.plan)
    return (
        [CaseStatus(*row) for row in plan["cases"]] if plan and settings in (None, plan["settings"]) else []
    )


def load_states(paths: CampaignPaths, entries: Sequence[CaseStatus]) -> States:
    return {entry: load_state(paths.case(entry.key)) for entry in entries}


def status_table(states: States) -> pd.DataFrame:
    """A row a case. `track` says how the tracker ended, and `repair` what was changed after a blow-up."""
    table = pd.DataFrame(
        {
            "case": entry.key,
            "storm": entry.storm,
            "init": entry.init,
            "member": entry.member,
            "state": state.state,
            "stage": state.stage if state.state in ("running", "failed") else "",
            "hour": round(state.hour, 1),
            "attempts": len(state.attempts),
            "core_hours": state.core_hours,
            "track": state.track.ending if state.track else "",
            "repair": state.repair,
            "cause": state.cause,
            "reason": f"{CAUSES[state.cause].meaning} ({state.detail})" if state.cause else "",
            "remedy": CAUSES[state.cause].remedy if state.cause else "",
        }
        for entry, state in states.items()
    )
    return table.assign(init=pd.to_datetime(table["init"]))


def hours_to_finish(states: States) -> float | None:
    """At the finished cases' speed, on the cores now in use. None until there are both."""
    done = {entry: state for entry, state in states.items() if state.state == "done"}
    cores = sum(state.attempts[-1].ranks for state in states.values() if state.state == "running")
    if not (done and cores):
        return None
    rate = sum(state.core_hours for state in done.values()) / sum(entry.cell_steps for entry in done)
    left = sum(e.cell_steps * (1 - s.hour / e.hours) for e, s in states.items() if not s.finished)
    return left * rate / cores


def counts(states: States) -> dict[str, int]:
    """How many cases are in each state that has any."""
    found = Counter(state.state for state in states.values())
    return {name: found[name] for name in ("done", "running", "pending", "failed") if found[name]}


def summary(states: States) -> str:
    line = "Cases: " + ", ".join(f"{count} {name}" for name, count in counts(states).items())
    line += f". {sum(state.core_hours for state in states.values()):.2f} core-hours used."
    if (hours := hours_to_finish(states)) is not None:
        line += f" About {hours:.1f} h to go." if hours >= 1 else f" About {hours * 60:.0f} min to go."
    return line


def tunnel_line(paths: CampaignPaths) -> str:
    """How to reach the running driver's dashboard."""
    if not lease.holder(paths.driver_lease):
        return "No driver is running."
    if not (driver := read_record(paths.driver)):
        return "The driver is making its checks."
    port = driver["dashboard_port"]
    return (
        f"Dashboard: http://127.0.0.1:{port}/campaign on {driver['host']}. From elsewhere, first run:\n"
        f"  ssh -N -L {port}:127.0.0.1:{port} -J LOGIN_NODE {getpass.getuser()}@{driver['host']}"
    )


def matching(states: States, patterns: Sequence[str]) -> States:
    """The cases whose name or storm starts with one of `patterns`."""
    for pattern in patterns:
        if not any(entry.key.startswith(pattern) or entry.storm == pattern for entry in states):
            raise UserError(unknown("case", pattern, [entry.key for entry in states]))
    return {e: s for e, s in states.items() if e.key.startswith(tuple(patterns)) or e.storm in patterns}


def log_report(paths: CampaignPaths, entry: CaseStatus, state: CaseState) -> str:
    """A case's attempts, the cause of its failure, and the end of the logs of the stage that it reached."""
    lines = [f"{entry.key}: {state.state}"]
    for number, attempt in enumerate(state.attempts, 1):
        outcome = "running" if state.state == "running" and number == len(state.attempts) else attempt.outcome
        lines.append(f"  attempt {number}: {outcome} after {attempt.seconds:.0f} s, {attempt.where}")
    if state.cause:
        cause = CAUSES[state.cause]
        lines += [f"  cause: {cause.meaning} ({state.detail})", f"  remedy: {cause.remedy}"]
    case = paths.case(entry.key)
    folder = case.logs(len(state.attempts)) if state.finished else case.work
    for log in [*first_rank_logs(state.stage or "wrf", folder), folder / "tcsys.stdout"]:
        if text := tail(log, 20_000).replace("\0", "").strip():
            lines += [f"--- {log}", *text.splitlines()[-_LOG_LINES:]]
    return "\n".join(lines)
