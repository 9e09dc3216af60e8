"""A campaign as its user sees it: run, status, logs, retry and cancel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from tcsys.campaign import status as report
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import start_afresh
from tcsys.core import lease
from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.storage import fingerprint
from tcsys.site import slurm
from tcsys.site.settings import Site
from tcsys.wrf.case import Case
from tcsys.wrf.diagnosis import CAUSES


@dataclass(frozen=True)
class Campaign:
    """`plan` gives the cases. A report skips planning while `settings` and `stamps`, of its files, are unchanged.

    `stamps` is called only when needed, so that a broken template does not stop `cancel`.
    """

    plan: Callable[[], list[Case]]
    settings: str
    site: Site
    paths: CampaignPaths
    rehearsal: bool = False
    stamps: Callable[[], object] = list

    @cached_property
    def cases(self) -> list[Case]:
        return self.plan()

    @cached_property
    def _inputs(self) -> str:
        return fingerprint(self.settings, self.stamps())

    def planned_states(self) -> report.States:
        return report.load_states(self.paths, [report.CaseStatus.of(case) for case in self.cases])

    def states(self) -> report.States:
        """Quicker than `planned_states`: it trusts the last run's plan unless its inputs have changed."""
        entries = report.load_plan(self.paths, self._inputs)
        return report.load_states(self.paths, entries) if entries else self.planned_states()

    def status(self) -> pd.DataFrame:
        return report.status_table(self.states())

    def check(self, preview: bool = False) -> int:
        """Make the checks that come before a run, print its cost, and return how many cases it would take up.

        With `preview`, the first of them has its namelists written under `paths.preview`.
        """
        from tcsys.campaign.preflight import prepare

        if not (missing := self._missing()):
            return 0
        orders, faults = prepare(missing, self.site, self.paths, self.rehearsal)
        if len(faults) == len(self.cases):
            raise UserError("no case has its analyses; `tcsys fetch` downloads FNL and GFS")
        if preview and orders:
            from tcsys.campaign.preview import write_namelists

            write_namelists(orders[0], self.paths.preview)
            say(f"The namelists of {orders[0].case.label} are in {self.paths.preview}.")
        return len(missing)

    def _missing(self) -> list[Case]:
        states = self.planned_states().values()
        return [
            case for case, s in zip(self.cases, states, strict=True) if not s.finished or s.is_tried_again
        ]

    def run(self) -> report.States:
        """Run the cases that are not finished. With none, nothing is launched."""
        if not self.has_driver:
            report.save_plan(self.paths, self.cases, self._inputs)
        missing = self._missing()
        while missing:
            from tcsys.campaign.driver import drive

            drive(missing, self.site, self.paths, self.rehearsal)
            # These were retried while the driver ran.
            after = zip(self.cases, self.planned_states().values(), strict=True)
            missing = [case for case, state in after if not state.finished]
        states = self.planned_states()
        say(report.summary(states))
        if full := [state for state in states.values() if state.cause == "disk-full"]:
            raise UserError(
                f"{len(full)} cases met a full disk ({full[0].detail}); {CAUSES['disk-full'].remedy}, "
                "and run this again"
            )
        if any(state.state == "failed" for state in states.values()):
            advice = "`tcsys campaign status` gives each cause and remedy, and `tcsys campaign retry` runs them again"
            if not any(state.state == "done" for state in states.values()):
                raise UserError(f"every case failed; {advice}")
            say(f"Some cases failed: {advice}.")
        return states

    def logs(self, cases: Sequence[str] = ()) -> str:
        """A report on the named cases, or on those that failed."""
        chosen = self._chosen(cases)
        return (
            "\n\n".join(report.log_report(self.paths, *item) for item in chosen.items())
            or "No case has failed."
        )

    def retry(self, cases: Sequence[str] = (), outdated: bool = False) -> int:
        """Make the named failed cases, or all of them, pending again from their start. Returns how many.

        With `outdated` it takes finished ones in their place: those of another WRF than the site's, or whose
        analyses have been replaced.
        """
        if outdated:
            named = report.matching(self.states(), cases) if cases else self.states()
            keys = {entry.key for entry in named} & (self._of_another_build() | self.replaced_analyses())
        else:
            keys = {entry.key for entry, state in self._chosen(cases).items() if state.state == "failed"}
        for key in keys:
            start_afresh(self.paths.case(key))
        return len(keys)

    def replaced_analyses(self) -> set[str]:
        """The keys of the finished cases whose analyses have been replaced."""
        from tcsys.campaign.outdated import replaced_analyses

        return replaced_analyses(self.cases, list(self.planned_states().values()), self.site, self.paths)

    def _of_another_build(self) -> set[str]:
        from tcsys.campaign.outdated import of_another_build
        from tcsys.campaign.preflight import build_provenance
        from tcsys.site.install import find_install

        if self.rehearsal:
            return set()
        return of_another_build(self.planned_states(), build_provenance(self.site, find_install(self.site)))

    @property
    def has_driver(self) -> bool:
        return lease.holder(self.paths.driver_lease) is not None

    def cancel(self) -> None:
        """Stop the driver and its jobs. Running cases resume from their restart files on the next run."""
        if self.has_driver:
            self.paths.cancel_request.touch()
        lease.wait_until_free(self.paths.driver_lease)
        if self.site.scheduler == "slurm":
            slurm.cancel(slurm.queued(self.site, self.paths.pool))

    def _chosen(self, cases: Sequence[str]) -> report.States:
        states = self.states()
        return (
            report.matching(states, cases)
            if cases
            else {e: s for e, s in states.items() if s.state == "failed"}
        )
