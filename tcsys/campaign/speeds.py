"""How fast this site has run WRF, which corrects the cost that is estimated for its next cases.

Each campaign keeps one record, in a folder that all the campaigns of a site share.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import load_state
from tcsys.core.storage import fingerprint, read_scratch_record, write_record
from tcsys.wrf.case import Case

# Until a site has finished a case. docs/performance.md says how it was measured.
DEFAULT_CORE_SECONDS_PER_CELL_STEP = 2.1e-6


class _Total(NamedTuple):
    """The sums over some finished cases of one WRF build and one kind. A record stores these fields in this order."""

    wrf_checksum: str
    kind: str
    cases: int
    core_seconds: float
    cell_steps: float


class SiteSpeeds:
    """The finished cases of one build of WRF, in all the campaigns of a site."""

    def __init__(self, paths: CampaignPaths, wrf_checksum: str | None) -> None:
        self._totals = []
        for path in sorted(paths.speeds.glob("*.json")):
            with suppress(OSError):
                rows = (read_scratch_record(path) or {}).get("totals", [])
                self._totals += [_Total(*row) for row in rows if row[0] == wrf_checksum]

    @property
    def case_count(self) -> int:
        return sum(total.cases for total in self._totals)

    def core_seconds(self, case: Case) -> float:
        """A case's expected cost: at the speed of cases of its kind, or else of all, or else at the default."""
        if not self._totals:
            return case.cell_steps * DEFAULT_CORE_SECONDS_PER_CELL_STEP
        kind = _kind(case)
        totals = [total for total in self._totals if total.kind == kind] or self._totals
        core_seconds = sum(total.core_seconds for total in totals)
        return case.cell_steps * core_seconds / sum(total.cell_steps for total in totals)


def record_speeds(cases: Iterable[Case], paths: CampaignPaths) -> None:
    """Store the cost of the campaign's finished cases. Each counts by its last attempt, for the hours that that ran."""
    costs: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for case in cases:
        state = load_state(paths.case(case.key))
        if state.state != "done" or state.rehearsal or state.repairs or state.is_of_first_release:
            continue
        attempt = state.attempts[-1]
        share_of_case = (state.hour - (attempt.saved_hour or 0)) / case.hours
        if share_of_case > 0 and not attempt.waited_for_tables:
            cost = (attempt.seconds * attempt.ranks, case.cell_steps * share_of_case)
            costs[state.provenance["wrf_checksum"], _kind(case)].append(cost)
    totals = [
        _Total(
            wrf_checksum=wrf_checksum,
            kind=kind,
            cases=len(pairs),
            core_seconds=sum(core_seconds for core_seconds, _ in pairs),
            cell_steps=sum(cell_steps for _, cell_steps in pairs),
        )
        for (wrf_checksum, kind), pairs in costs.items()
    ]
    # The site's folder may be someone else's, and an estimate is no reason to stop.
    with suppress(OSError):
        if totals:
            write_record(paths.speeds / f"{fingerprint(paths.folder)}.json", {"totals": totals})


def _kind(case: Case) -> str:
    """Cases of one kind have the same physics, stepping and sort of nests, and so about the same speed."""
    namelist = case.templates.wrf
    is_adaptive = namelist["domains"].get("use_adaptive_time_step")
    return fingerprint(namelist["physics"], is_adaptive, len(case.nests), case.follows)
