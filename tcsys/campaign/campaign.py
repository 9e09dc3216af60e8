"""A campaign as its user sees it: run, status, logs, retry and cancel.

The modules that check and run cases are imported where they are needed, since they load Dask, ecCodes and netCDF,
which would slow `tcsys campaign status`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from tcsys.campaign import released_cases
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.released_cases import KeptCase
from tcsys.campaign.speeds import record_speeds
from tcsys.campaign.state import start_afresh
from tcsys.campaign.status import (
    PlannedCase,
    States,
    load_plan,
    load_states,
    log_report,
    save_plan,
    select_cases,
    status_table,
    summary,
)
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
    """The WRF cases of one study on one site.

    `plan` returns the cases, which is slow. `settings` is a fingerprint of the settings that they are planned from,
    and `stamps` returns the sizes and dates of the files that they are planned from. While those two are unchanged,
    a status report uses the stored plan. `stamps` is called only when needed, so that a broken template does not
    stop `cancel`. `counterparts` pairs the planned cases with those that release 0.1.0 may have finished for them.
    The dashboard shows `title`, and takes storms' names and best tracks from the track table that `tracks` returns.
    """

    plan: Callable[[], list[Case]]
    settings: str
    site: Site
    paths: CampaignPaths
    rehearsal: bool = False
    stamps: Callable[[], object] = list
    counterparts: Callable[[Sequence[Case]], list[KeptCase]] = lambda _: []
    title: str = "Campaign"
    tracks: Callable[[], pd.DataFrame | None] = lambda: None

    @property
    def cases(self) -> list[Case]:
        """The planned cases. One that release 0.1.0 finished under another key is given as it was run."""
        released = {kept.planned.key: kept.released for kept in self.kept_cases()}
        if not released:
            return self._planned_cases
        return [released.get(case.key, case) for case in self._planned_cases]

    def kept_cases(self) -> list[KeptCase]:
        """The finished cases of release 0.1.0 that are used in place of planned ones."""
        return released_cases.find_kept_cases(self._counterparts, self.paths)

    @property
    def has_driver(self) -> bool:
        return lease.holder(self.paths.driver_lease) is not None

    def planned_states(self) -> States:
        """Plan the cases, and return their states in the order of `cases`."""
        return load_states(self.paths, [PlannedCase.from_case(case) for case in self.cases])

    def states(self) -> States:
        """Return the cases' states, without planning again unless the inputs have changed since the last run."""
        if stored_plan := load_plan(self.paths, self._plan_fingerprint):
            return load_states(self.paths, stored_plan)
        return self.planned_states()

    def status(self) -> pd.DataFrame:
        return status_table(self.states())

    def check(self, preview: bool = False) -> int:
        """Make the checks that come before a run, print its cost, and return how many cases it would run.

        With `preview`, the first of them has its namelists written under `paths.preview`.
        """
        from tcsys.campaign.preflight import prepare

        self._bind_kept_cases()
        cases = self._cases_to_run()
        if not cases:
            return 0
        tasks, failures = prepare(cases, self.site, self.paths, self.rehearsal)
        if len(failures) == len(self.cases):
            raise UserError("no case has its analyses; `tcsys fetch` downloads FNL and GFS")
        if preview and tasks:
            from tcsys.campaign.preview import write_namelists

            write_namelists(tasks[0], self.paths.preview)
            say(f"The namelists of {tasks[0].case.label} are in {self.paths.preview}.")
        return len(cases)

    def run(self) -> States:
        """Run the cases that are not finished, and return the states of all. With none to run, Dask is not started."""
        if not self.has_driver:
            save_plan(self.paths, self.cases, self._plan_fingerprint)
            self._bind_kept_cases()
        cases = self._cases_to_run()
        while cases:
            from tcsys.campaign.dashboard.board import Board
            from tcsys.campaign.driver import run_cases

            planned_cases = [PlannedCase.from_case(case) for case in self.cases]
            board = Board(self.paths, planned_cases, self.title, self.rehearsal, self.tracks())
            try:
                run_cases(cases, self.site, self.paths, self.rehearsal, board)
            finally:
                record_speeds(self.cases, self.paths)
            # A case is unfinished now only if the user retried it while the driver ran.
            states = self.planned_states().values()
            cases = [case for case, state in zip(self.cases, states, strict=True) if not state.finished]
        final_states = self.planned_states()
        say(summary(final_states))
        _report_failures(final_states)
        return final_states

    def logs(self, cases: Sequence[str] = ()) -> str:
        """Return the attempts and the ends of the logs of the named cases, or of those that failed."""
        states = self._named_or_failed(cases)
        if not states:
            return "No case has failed."
        return "\n\n".join(log_report(self.paths, case, state) for case, state in states.items())

    def retry(self, cases: Sequence[str] = (), outdated: bool = False) -> int:
        """Make the named failed cases, or all of them, pending again from their start. Returns how many.

        With `outdated` it takes finished cases instead: those that another WRF than the site's ran, those whose
        analyses have been replaced, and those for which release 0.1.0 read the namelists in another way.
        """
        retired_count = 0
        if outdated:
            states = self.states()
            if cases:
                states = select_cases(states, cases)
            outdated_keys = self._run_by_another_build() | self.replaced_analyses()
            named_keys = {case.key for case in states}
            retired_keys = self._retire_kept_cases(named_keys)
            retired_count = len(retired_keys)
            keys = (named_keys & outdated_keys) - retired_keys
        else:
            states = self._named_or_failed(cases)
            keys = {case.key for case, state in states.items() if state.state == "failed"}
        for key in keys:
            start_afresh(self.paths.case(key))
        return len(keys) + retired_count

    def replaced_analyses(self) -> set[str]:
        """Return the keys of the finished cases whose analyses have been replaced."""
        from tcsys.campaign.outdated import cases_with_replaced_analyses

        states = list(self.planned_states().values())
        return cases_with_replaced_analyses(self.cases, states, self.site, self.paths)

    def cancel(self) -> None:
        """Stop the driver and its SLURM jobs. Running cases resume from their restart files on the next run."""
        if self.has_driver:
            self.paths.cancel_request.touch()
        lease.wait_until_free(self.paths.driver_lease)
        if self.site.scheduler == "slurm":
            slurm.cancel(slurm.queued_jobs(self.site, self.paths.pool))

    @cached_property
    def _planned_cases(self) -> list[Case]:
        return self.plan()

    @cached_property
    def _counterparts(self) -> list[KeptCase]:
        return self.counterparts(self._planned_cases)

    def _bind_kept_cases(self) -> None:
        for kept in self.kept_cases():
            released_cases.bind(kept, self.paths)

    def _retire_kept_cases(self, keys: set[str]) -> set[str]:
        """Stop using those of `kept_cases` that have one of these keys and other settings. Returns their keys."""
        chosen = [kept for kept in self.kept_cases() if kept.released.key in keys and kept.changed_settings]
        for kept in chosen:
            released_cases.retire(kept, self.paths)
        if chosen:
            save_plan(self.paths, self.cases, self._plan_fingerprint)
        return {kept.released.key for kept in chosen}

    @cached_property
    def _plan_fingerprint(self) -> str:
        return fingerprint(self.settings, self.stamps())

    def _cases_to_run(self) -> list[Case]:
        states = self.planned_states().values()
        return [
            case
            for case, state in zip(self.cases, states, strict=True)
            if not state.finished or state.retries_automatically
        ]

    def _run_by_another_build(self) -> set[str]:
        from tcsys.campaign.outdated import cases_of_another_build
        from tcsys.campaign.preflight import wrf_provenance
        from tcsys.site.install import find_install

        if self.rehearsal:
            return set()
        states = self.planned_states()
        site_build = wrf_provenance(self.site, find_install(self.site))
        return cases_of_another_build(states, site_build)

    def _named_or_failed(self, names: Sequence[str]) -> States:
        states = self.states()
        if names:
            return select_cases(states, names)
        return {case: state for case, state in states.items() if state.state == "failed"}


def _report_failures(states: States) -> None:
    """Raise UserError if a disk filled or no case succeeded. Other failures get a message, and the study goes on."""
    if disk_full := [state for state in states.values() if state.cause == "disk-full"]:
        raise UserError(
            f"{len(disk_full)} cases met a full disk ({disk_full[0].detail}); {CAUSES['disk-full'].remedy}, "
            "and run this again"
        )
    if not any(state.state == "failed" for state in states.values()):
        return
    advice = "`tcsys campaign status` gives each cause and remedy, and `tcsys campaign retry` runs them again"
    if not any(state.state == "done" for state in states.values()):
        raise UserError(f"every case failed; {advice}")
    say(f"Some cases failed: {advice}.")
