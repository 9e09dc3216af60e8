"""Drive a campaign: hand cases to workers, longest first, until each is done or has a named cause."""

import shutil
import socket
import threading
import time
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from distributed import Future

from tcsys.campaign import dashboard, preflight
from tcsys.campaign.case_job import DISK_FULL_EXIT, CaseJob, run_order
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import PREFLIGHT, CaseState, load_state, set_failure
from tcsys.campaign.status import tunnel_line
from tcsys.core import lease
from tcsys.core.console import progress, say
from tcsys.core.errors import CaseFailure, UserError
from tcsys.core.storage import write_record
from tcsys.site.pools import Pool, open_pool
from tcsys.site.processes import interrupt_on_sigterm
from tcsys.site.settings import Site
from tcsys.wrf.case import Case
from tcsys.wrf.diagnosis import CAUSES

HALT_AFTER = 5
_POLL_S = 0.25
# After an interruption, time for the old processes to end and for a dying worker to disconnect.
_REST_S = 3
_MAX_CRASHES = 3


class _Running(NamedTuple):
    order: CaseJob
    worker: str
    future: "Future[Any]"


def drive(cases: Sequence[Case], site: Site, paths: CampaignPaths, rehearsal: bool) -> None:
    """Run `cases`, which are those not yet finished."""
    with interrupt_on_sigterm(), lease.exclusive(paths.driver_lease, "this campaign already has a driver"):
        paths.cancel_request.unlink(missing_ok=True)
        paths.driver.unlink(missing_ok=True)
        orders, faults = preflight.prepare(cases, site, paths, rehearsal)
        for key, fault in faults.items():
            set_failure(paths.case(key), fault, PREFLIGHT)
        for paths_of in (paths.case(order.case.key) for order in orders):
            if load_state(paths_of).is_tried_again:
                set_failure(paths_of, None)
        if not orders:
            return
        with dashboard.campaign_page(paths, rehearsal), open_pool(site, paths.pool) as pool:
            port = pool.cluster.scheduler_info["services"]["dashboard"]
            write_record(paths.driver, {"host": socket.gethostname(), "dashboard_port": port})
            say(tunnel_line(paths))
            _Dispatcher(pool, orders, paths).run()
        if site.wrf.keep != "everything":
            # These are left by a halted run whose analyses or cases have changed since.
            shutil.rmtree(paths.conversions, ignore_errors=True)


class _Dispatcher:
    """Each task is pinned to one worker, so Dask never reruns a case by itself."""

    def __init__(self, pool: Pool, orders: list[CaseJob], paths: CampaignPaths) -> None:
        self.pool, self.paths, self.total = pool, paths, len(orders)
        # A queue for each number of ranks, with its longest case last, so that no step looks at every case.
        self.waiting: dict[int, list[CaseJob]] = defaultdict(list)
        for order in orders:
            self._queue(order)
        self.ended = threading.Event()
        self.failed = 0
        self.running: dict[str, _Running] = {}
        # Cases and workers that get nothing before a given time.
        self.resting: dict[str, float] = {}
        self.launches: Counter[str] = Counter()
        self.crashes: Counter[str] = Counter()
        # The cause, if any, and the storm of each finished case.
        self.causes: dict[str, tuple[str, str]] = {}
        self.readers = Counter(
            conversion.folder for order in orders for conversion in order.conversions.values()
        )

    def run(self) -> None:
        with progress("cases", self.total) as advance:
            while len(self.causes) < self.total:
                if self.paths.cancel_request.exists():
                    raise UserError("the campaign was cancelled; run it again to carry on")
                self.ended.clear()
                workers = self.pool.workers()
                self._collect(workers)
                self._dispatch(workers)
                busy = {running.worker for running in self.running.values()}
                self.pool.fit(self._waiting_cores(), busy)
                advance(
                    len(self.causes),
                    f"{len(self.running)} running on {len(workers)} workers, {self.failed} failed",
                )
                self.ended.wait(_POLL_S)

    def _queue(self, order: CaseJob) -> None:
        insort(self.waiting[order.ranks], order, key=lambda each: each.case.cell_steps)

    def _waiting_cores(self) -> int:
        return sum(ranks * len(queue) for ranks, queue in self.waiting.items())

    def _rested(self, name: str) -> bool:
        return self.resting.get(name, 0) < time.monotonic()

    def _dispatch(self, workers: dict[str, str]) -> None:
        free = dict.fromkeys(filter(self._rested, workers), self.pool.cores)
        for running in self.running.values():
            if running.worker in free:
                free[running.worker] -= running.order.ranks
        while order := self._take(max(free.values(), default=0)):
            key = order.case.key
            # The fullest worker that has room is used, so that others empty and can be released.
            worker = min((w for w in free if free[w] >= order.ranks), key=free.__getitem__)
            self.launches[key] += 1
            # Dask shows a task's name only up to its first hyphen.
            title = order.case.label.replace("_", " ").replace("-", ".")
            future = self.pool.client.submit(
                run_order, order.model_dump_json(), key=(title, key, self.launches[key]), workers=[worker]
            )
            future.add_done_callback(lambda _: self.ended.set())
            self.running[key] = _Running(order, worker, future)
            free[worker] -= order.ranks

    def _take(self, room: int) -> CaseJob | None:
        """Remove from the queues the widest case that fits and may start, and the longest of those."""
        for ranks in sorted((ranks for ranks in self.waiting if ranks <= room), reverse=True):
            queue = self.waiting[ranks]
            for place in reversed(range(len(queue))):
                key = queue[place].case.key
                if self._rested(key):
                    if not (holder := lease.holder(self.paths.case(key).lease)):
                        return queue.pop(place)
                    holder.wake()
                    self.resting[key] = time.monotonic() + _REST_S
        return None

    def _collect(self, workers: dict[str, str]) -> None:
        for key, (order, worker, future) in list(self.running.items()):
            if worker in workers and not future.done():
                continue
            del self.running[key]
            code, messages = self._exit(future)
            last_line = messages.strip().rpartition("\n")[2]
            if code == DISK_FULL_EXIT:
                raise UserError(f"{last_line}; free some space, and run this again to carry on")
            # A negative code is a signal, which from outside means an interruption and from inside a crash.
            self.crashes[key] = self.crashes[key] + 1 if code not in (0, -9, -15) else 0
            if self.crashes[key] >= _MAX_CRASHES:
                set_failure(self.paths.case(key), CaseFailure("bug", f"exit code {code}: {last_line}"))
            state = load_state(self.paths.case(key))
            if state.finished:
                self._finish(order, state)
            else:
                self.resting[key] = self.resting[worker] = time.monotonic() + _REST_S
                self._queue(order)

    def _exit(self, future: "Future[Any]") -> tuple[int, str]:
        """The task's exit code and messages. A task lost with its worker counts as killed."""
        outcome = -9, ""
        with suppress(Exception):
            if future.status == "finished":
                outcome = future.result(timeout=5)
            elif future.status == "error" and type(error := future.exception()).__name__ != "KilledWorker":
                outcome = 1, repr(error)
        future.cancel()
        return outcome

    def _finish(self, order: CaseJob, state: CaseState) -> None:
        self.causes[order.case.key] = state.cause, order.case.storm
        if state.cause:
            self.failed += 1
            say(f"{order.case.label} failed: {CAUSES[state.cause].meaning} ({state.detail})")
        for conversion in order.conversions.values():
            self.readers[conversion.folder] -= 1
            if not self.readers[conversion.folder] and order.site.wrf.keep != "everything":
                shutil.rmtree(conversion.folder, ignore_errors=True)
        if state.cause and self._waiting_cores() and self._is_widespread(state.cause):
            cause = CAUSES[state.cause]
            raise UserError(
                f"halted, because the cases of {HALT_AFTER} storms in a row failed alike: {cause.meaning}. "
                f"To mend it, {cause.remedy}; then use `tcsys campaign retry`"
            )

    def _is_widespread(self, cause: str) -> bool:
        """Cases are taken in the order of their launch, since a sound campaign's few failures all end first."""
        launched = [self.causes.get(key, ("", "")) for key in self.launches]
        runs = groupby(launched, key=lambda outcome: outcome[0])
        return any(each == cause and len(set(run)) >= HALT_AFTER for each, run in runs)
