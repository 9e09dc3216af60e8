"""What all the open pages of one driver show: the study, its cases' states, and how the driver ended."""

import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal, NamedTuple

import pandas as pd

from tcsys.campaign.driver_record import load_driver
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import load_state
from tcsys.campaign.status import PlannedCase, States
from tcsys.campaign.time_to_go import describe_time_to_go

# A done case changes only by `retry --outdated`, so the many done ones are read less often than the others.
_READ_DONE_CASES_EVERY_S = 30

# From Okabe and Ito's palette, which is safe for colour-blind readers.
COLOURS = {"done": "#009E73", "running": "#0072B2", "pending": "#767676", "failed": "#D55E00"}


class Ending(NamedTuple):
    """How a driver ended, with a sentence on why or on what comes next."""

    kind: Literal["Finished", "Restarting", "Stopped", "Halted"]
    reason: str


class Snapshot(NamedTuple):
    """The campaign at one `time`. `ending` is None while the driver runs."""

    time: datetime
    states: States
    time_to_go: str
    ending: Ending | None


class Board:
    """Reads a campaign's files for its pages. Any thread may use it.

    `best_tracks` is the study's track table, or None if it has none. The driver sets `ending`.
    """

    def __init__(
        self,
        paths: CampaignPaths,
        cases: Sequence[PlannedCase],
        title: str,
        rehearsal: bool,
        best_tracks: pd.DataFrame | None,
    ) -> None:
        self.paths = paths
        self.title = title
        self.rehearsal = rehearsal
        self.cases = cases
        self.ending: Ending | None = None
        self._best_tracks = best_tracks
        self._states: States = {}
        self._done_cases_read_at = time.monotonic()
        self._lock = threading.Lock()

    @cached_property
    def storm_names(self) -> dict[str, str]:
        """The names of the storms that have one, by identifier."""
        if self._best_tracks is None:
            return {}
        named_fixes = self._best_tracks[self._best_tracks["name"].fillna("") != ""]
        return dict(zip(named_fixes["storm"], named_fixes["name"], strict=True))

    def best_track(self, storm: str) -> pd.DataFrame:
        """Return a storm's fixes, with at least their time, lat and lon."""
        if self._best_tracks is None:
            return pd.DataFrame(columns=["time", "lat", "lon"])
        return self._best_tracks[self._best_tracks["storm"] == storm]

    def read(self) -> Snapshot:
        now = datetime.now(UTC)
        ending = self.ending
        states = self._read_states()
        if not ending:
            time_to_go = describe_time_to_go(states, load_driver(self.paths), now)
            return Snapshot(now, states, time_to_go, None)
        for case, state in states.items():
            # The workers close just after the dashboard, and leave their cases pending.
            if state.state == "running":
                states[case] = state.replace(state="pending")
        if ending.kind == "Finished" and not all(state.finished for state in states.values()):
            ending = Ending(
                "Restarting", "The driver now checks the cases that were retried, and then runs them."
            )
        return Snapshot(now, states, "", ending)

    def _read_states(self) -> States:
        with self._lock:
            if time.monotonic() - self._done_cases_read_at > _READ_DONE_CASES_EVERY_S:
                self._states.clear()
                self._done_cases_read_at = time.monotonic()
            for case in self.cases:
                if case not in self._states or self._states[case].state != "done":
                    self._states[case] = load_state(self.paths.case(case.key))
            return dict(self._states)
