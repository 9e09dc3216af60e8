"""The campaign's driver: it hands cases to Dask workers, longest first, until each is done or has failed."""

import os
import re
import shutil
import signal
import socket
import stat
import threading
import time
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from distributed import Future

from tcsys.campaign import preflight
from tcsys.campaign.dashboard.board import Board
from tcsys.campaign.dashboard.server import serve
from tcsys.campaign.driver_record import DriverRecord, ExpectedCost, describe_driver
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.speeds import SiteSpeeds
from tcsys.campaign.state import PREFLIGHT, CaseState, load_state, mark_failed, mark_pending
from tcsys.campaign.task import DISK_FULL_EXIT, CaseTask, TaskExit, run_task
from tcsys.core import lease
from tcsys.core.console import progress, say
from tcsys.core.errors import CaseFailure, UserError
from tcsys.core.storage import write_record
from tcsys.site.pools import Pool, open_pool
from tcsys.site.processes import interrupt_on_sigterm
from tcsys.site.settings import Site
from tcsys.wrf.case import Case
from tcsys.wrf.diagnosis import CAUSES

# The campaign halts when the cases of this many storms in a row fail with one cause.
_HALT_AFTER_STORMS = 5
_POLL_S = 0.25
# After an interruption, time for the old processes to end and for a dying worker to disconnect.
_COOL_DOWN_S = 3
_MAX_CRASHES = 3
# SIGKILL and SIGTERM come from outside, and are interruptions. Any other signal or error code is a crash.
_CODES_WITHOUT_CRASH = (0, -signal.SIGKILL, -signal.SIGTERM)
# About what a rehearsed case takes when its stand-in does not wait.
_REHEARSAL_OVERHEAD_S = 2


class _RunningTask(NamedTuple):
    """`worker` is the Dask worker's address."""

    task: CaseTask
    worker: str
    future: Future[TaskExit]


class _FinishedCase(NamedTuple):
    """`cause` is empty if the case succeeded."""

    cause: str
    storm: str


def run_cases(cases: Sequence[Case], site: Site, paths: CampaignPaths, rehearsal: bool, board: Board) -> None:
    """Run `cases`, which are those not yet finished. Raises UserError if the campaign is cancelled or halts."""
    with interrupt_on_sigterm(), lease.exclusive(paths.driver_lease, "this campaign already has a driver"):
        paths.cancel_request.unlink(missing_ok=True)
        paths.driver.unlink(missing_ok=True)
        tasks, failures = preflight.prepare(cases, site, paths, rehearsal)
        for key, failure in failures.items():
            mark_failed(paths.case(key), failure, stage=PREFLIGHT)
        for task in tasks:
            case_paths = paths.case(task.case.key)
            if load_state(case_paths).retries_automatically:
                mark_pending(case_paths)
        if not tasks:
            return
        with open_pool(site, paths.pool) as pool, serve(pool.cluster, board) as port:
            record = DriverRecord(
                host=socket.gethostname(),
                dashboard_port=port,
                started=datetime.now(UTC),
                cores=preflight.total_cores(site),
                costs=_expected_costs(tasks, paths),
            )
            write_record(paths.driver, record.model_dump(mode="json"))
            say(describe_driver(paths, with_secret=not _others_can_read_messages()))
            _Dispatcher(pool, tasks, paths, board.storm_names).run()
        if site.wrf.keep != "everything":
            # Any that remain were left by a halted run whose analyses or cases have changed since.
            shutil.rmtree(paths.conversions, ignore_errors=True)


def _expected_costs(tasks: Sequence[CaseTask], paths: CampaignPaths) -> dict[str, ExpectedCost]:
    speeds = SiteSpeeds(paths, tasks[0].provenance.get("wrf_checksum"))
    costs = {}
    for task in tasks:
        if task.rehearsal:
            seconds = _REHEARSAL_OVERHEAD_S + task.site.rehearsal.seconds_per_day * task.case.hours / 24
        else:
            seconds = speeds.core_seconds(task.case) / task.ranks
        costs[task.case.key] = ExpectedCost(seconds, task.ranks)
    return costs


def _others_can_read_messages() -> bool:
    """Whether standard error may end in a log that other users can read, as a SLURM job's does."""
    mode = os.fstat(2).st_mode
    is_open_file = stat.S_ISREG(mode) and mode & (stat.S_IRGRP | stat.S_IROTH) != 0
    is_job_pipe = "SLURM_JOB_ID" in os.environ and not os.isatty(2)
    return is_open_file or is_job_pipe


class _Dispatcher:
    """Places the tasks on the workers' free cores. Each is pinned to one worker, so Dask never reruns one by itself."""

    def __init__(
        self, pool: Pool, tasks: list[CaseTask], paths: CampaignPaths, storm_names: Mapping[str, str]
    ) -> None:
        self.pool = pool
        self.paths = paths
        self.storm_names = storm_names
        self.has_members = len({task.case.member for task in tasks}) > 1
        self.case_count = len(tasks)
        self.failure_count = 0
        self.task_ended = threading.Event()
        # A queue for each number of ranks, with its longest case last, so that no step looks at every case.
        self.queues: dict[int, list[CaseTask]] = defaultdict(list)
        # These four are by case key.
        self.running: dict[str, _RunningTask] = {}
        self.finished: dict[str, _FinishedCase] = {}
        self.launches: Counter[str] = Counter()
        self.crashes_in_a_row: Counter[str] = Counter()
        # By case key or worker address: the monotonic time before which it is not used.
        self.cool_down_ends: dict[str, float] = {}
        # By conversion folder: how many unfinished cases need it.
        self.conversion_users: Counter[Path] = Counter()
        for task in tasks:
            self._enqueue(task)
            self.conversion_users.update(conversion.folder for conversion in task.conversions.values())

    def run(self) -> None:
        with progress("cases", self.case_count) as advance:
            while len(self.finished) < self.case_count:
                if self.paths.cancel_request.exists():
                    raise UserError("the campaign was cancelled; run it again to carry on")
                self.task_ended.clear()
                workers = self.pool.workers()
                self._collect_ended_tasks(workers)
                self._launch_tasks(workers)
                busy_workers = {running.worker for running in self.running.values()}
                self.pool.scale(self._queued_cores(), busy_workers)
                note = f"{len(self.running)} running on {len(workers)} workers, {self.failure_count} failed"
                advance(len(self.finished), note)
                self.task_ended.wait(_POLL_S)

    def _enqueue(self, task: CaseTask) -> None:
        insort(self.queues[task.ranks], task, key=lambda queued: queued.case.cell_steps)

    def _queued_cores(self) -> int:
        return sum(ranks * len(queue) for ranks, queue in self.queues.items())

    def _cool_down(self, *cases_or_workers: str) -> None:
        end = time.monotonic() + _COOL_DOWN_S
        for name in cases_or_workers:
            self.cool_down_ends[name] = end

    def _has_cooled_down(self, case_or_worker: str) -> bool:
        return self.cool_down_ends.get(case_or_worker, 0) < time.monotonic()

    def _launch_tasks(self, workers: dict[str, str]) -> None:
        free_cores = {worker: self.pool.cores for worker in workers if self._has_cooled_down(worker)}
        for running in self.running.values():
            if running.worker in free_cores:
                free_cores[running.worker] -= running.task.ranks
        while task := self._dequeue(max(free_cores.values(), default=0)):
            workers_with_room = [worker for worker, cores in free_cores.items() if cores >= task.ranks]
            # The fullest of them is used, so that the others empty and their SLURM jobs can be released.
            worker = min(workers_with_room, key=lambda worker: free_cores[worker])
            self._launch(task, worker)
            free_cores[worker] -= task.ranks

    def _launch(self, task: CaseTask, worker: str) -> None:
        key = task.case.key
        self.launches[key] += 1
        title = self._task_title(task.case)
        future = self.pool.client.submit(
            run_task, task.model_dump_json(), key=(title, key, self.launches[key]), workers=[worker]
        )
        future.add_done_callback(lambda _: self.task_ended.set())
        self.running[key] = _RunningTask(task=task, worker=worker, future=future)

    def _task_title(self, case: Case) -> str:
        """Name a task for Dask's pages. They cut a name at a hyphen, and in places after 12 characters."""
        title = f"{self.storm_names.get(case.storm, case.storm)} {case.init:%Y%m%d%H}"
        if self.has_members:
            title = f"{case.member} {title}"
        return re.sub(r"[^\w ]", ".", title)

    def _dequeue(self, free_cores: int) -> CaseTask | None:
        """Remove and return a task that fits and may start: one with the most ranks, and the longest of those."""
        rank_counts = [ranks for ranks in self.queues if ranks <= free_cores]
        for ranks in sorted(rank_counts, reverse=True):
            queue = self.queues[ranks]
            for index in reversed(range(len(queue))):
                key = queue[index].case.key
                if not self._has_cooled_down(key):
                    continue
                holder = lease.holder(self.paths.case(key).lease)
                if not holder:
                    return queue.pop(index)
                # The process of an earlier attempt has not ended yet.
                holder.wake()
                self._cool_down(key)
        return None

    def _collect_ended_tasks(self, workers: dict[str, str]) -> None:
        """Deal with each task that has ended or lost its worker. A case that is not finished is queued again."""
        for key, (task, worker, future) in list(self.running.items()):
            if worker in workers and not future.done():
                continue
            del self.running[key]
            self._check_exit(key, _release_future(future))
            state = load_state(self.paths.case(key))
            if state.finished:
                self._finish(task, state)
            else:
                self._cool_down(key, worker)
                self._enqueue(task)

    def _check_exit(self, key: str, task_exit: TaskExit) -> None:
        """Handle the failures that a case's process cannot record itself: a full disk, and repeated crashes."""
        last_line = task_exit.stderr.strip().rpartition("\n")[2]
        if task_exit.code == DISK_FULL_EXIT:
            raise UserError(f"{last_line}; free some space, and run this again to carry on")
        if task_exit.code in _CODES_WITHOUT_CRASH:
            self.crashes_in_a_row[key] = 0
        else:
            self.crashes_in_a_row[key] += 1
        if self.crashes_in_a_row[key] >= _MAX_CRASHES:
            mark_failed(self.paths.case(key), CaseFailure("bug", f"exit code {task_exit.code}: {last_line}"))

    def _finish(self, task: CaseTask, state: CaseState) -> None:
        self.finished[task.case.key] = _FinishedCase(cause=state.cause, storm=task.case.storm)
        if state.cause:
            self.failure_count += 1
            say(f"{task.case.label} failed: {state.reason}")
        self._remove_unneeded_conversions(task)
        if state.cause and self._queued_cores() and self._is_widespread(state.cause):
            cause = CAUSES[state.cause]
            raise UserError(
                f"halted, because the cases of {_HALT_AFTER_STORMS} storms in a row failed alike: {cause.meaning}. "
                f"To mend it, {cause.remedy}; then use `tcsys campaign retry`"
            )

    def _remove_unneeded_conversions(self, finished_task: CaseTask) -> None:
        for conversion in finished_task.conversions.values():
            self.conversion_users[conversion.folder] -= 1
            if not self.conversion_users[conversion.folder] and finished_task.site.wrf.keep != "everything":
                shutil.rmtree(conversion.folder, ignore_errors=True)

    def _is_widespread(self, cause: str) -> bool:
        """Whether the cases of `_HALT_AFTER_STORMS` storms in a row failed with `cause`.

        "In a row" is by launch and not by end, since even a healthy campaign's few failures all end first.
        """
        still_running = _FinishedCase(cause="", storm="")
        cases_by_launch = [self.finished.get(key, still_running) for key in self.launches]
        for streak_cause, streak in groupby(cases_by_launch, key=lambda case: case.cause):
            storms = {case.storm for case in streak}
            if streak_cause == cause and len(storms) >= _HALT_AFTER_STORMS:
                return True
        return False


def _release_future(future: Future[TaskExit]) -> TaskExit:
    """Make Dask forget the task, and return how it ended. A task that was lost with its worker counts as killed."""
    task_exit = TaskExit(code=-signal.SIGKILL, stderr="")
    with suppress(Exception):
        if future.status == "finished":
            task_exit = future.result(timeout=5)
        elif future.status == "error":
            error = future.exception()
            if type(error).__name__ != "KilledWorker":
                task_exit = TaskExit(code=1, stderr=repr(error))
    future.cancel()
    return task_exit
