"""The process that runs one case, from WPS to its track, and records how the attempt ended.

A Dask worker starts it, and writes a CaseTask as JSON to its standard input.
"""

import errno
import math
import re
import shutil
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from time import monotonic, sleep

from tcsys.campaign.lookup_tables import LookupTables
from tcsys.campaign.programs import MPI_PROGRAMS, is_hung, start_program
from tcsys.campaign.state import LOOKUP_TABLES, Attempt, load_state, save_state
from tcsys.campaign.task import DISK_FULL_EXIT, CaseTask
from tcsys.campaign.ungrib import convert_analyses
from tcsys.core import lease
from tcsys.core.errors import CaseFailure, UserError
from tcsys.core.storage import is_disk_full, link_or_copy, work_key, write_record, write_text
from tcsys.site.processes import interrupt_on_sigterm
from tcsys.wrf import logs, namelists, stages
from tcsys.wrf.synthetic.vortex import steering_km_h
from tcsys.wrf.tracking import tracker, wrfout
from tcsys.wrf.tracking.nest_events import describe_nests

# A case fails after this many interruptions in a row that saved no progress.
_MAX_STALLS = 4
_POLL_S = 0.02
_SAVE_EVERY_S = 5
_SEARCH_EVERY_HOURS = 6
# A disk with less free space than this counts as full.
_MIN_FREE_BYTES = 2**24
_LOG_PATTERNS = (
    "namelist.*",
    "iofields*.txt",
    "Vtable",
    "*.stdout",
    "*rsl.error.*",
    "rsl.out.0000",
    "fort.0",
)
# The log of any MPI rank but the first.
_OTHER_RANK_LOG = re.compile(r"error\.0*[1-9]")
# After a failure with one of these causes a case resumes, for as long as it makes progress.
_INTERRUPTIONS = ("killed", "lost-write")


class _NoStormLeft(Exception):
    """Stops wrf before its end. `outputs` are its wrfout files so far, in which the track has ended."""

    def __init__(self, outputs: list[Path]) -> None:
        super().__init__()
        self.outputs = outputs


class CaseRun:
    """Runs one case and keeps its stored state up to date. The caller holds the case's lease."""

    def __init__(self, task: CaseTask, case_lease: lease.Lease) -> None:
        self.task = task
        self.case = task.case
        self.case_lease = case_lease
        self.paths = task.paths.case(task.case.key)
        self.state = load_state(self.paths)
        conversion_folders = [conversion.folder for conversion in task.conversions.values()]
        self.chain = stages.ProgramChain(
            case=task.case,
            folder=self.paths.work,
            run=self._run_program,
            links=task.links,
            mesh=task.mesh,
            restart_hours=task.site.wrf.restart_hours,
            made_from=work_key("case", conversion_folders, task.provenance.get("wrf_checksum")),
        )
        # These two are monotonic times.
        self.attempt_started_at = monotonic()
        self.saved_at = self.attempt_started_at
        self.program_core_seconds = 0.0
        self.lookup_tables = LookupTables(task)
        self.waited_for_tables = False
        # How many 6-hourly times wrf had passed when its output was last searched for the storm.
        self.times_searched = 0

    def attempt(self) -> None:
        """Run the case from where it was left. It ends as done, failed, or pending for another attempt."""
        if self.state.finished:
            return
        saved_hour = self.chain.saved_hour()
        self.state = self.state.replace(stalls=self._count_stalls(saved_hour))
        earlier_attempts = self.state.attempts
        attempt = self._new_attempt(where=str(lease.Holder.this_process()), saved_hour=saved_hour)
        try:
            write_record(self.paths.definition, self.case.model_dump(mode="json"))
            self._save(state="running", attempts=(*earlier_attempts, attempt), rehearsal=self.task.rehearsal)
            if self.state.stalls >= _MAX_STALLS:
                detail = f"{_MAX_STALLS} attempts in a row; the last was {earlier_attempts[-1].where}"
                raise CaseFailure("killed", detail)
            self._run_stages()
        except KeyboardInterrupt:
            self._end_attempt("interrupted", state="pending")
        except CaseFailure as failure:
            self._handle_failure(failure)
        except UserError as error:
            self._handle_failure(CaseFailure("crash", str(error)))
        except Exception as error:
            if is_disk_full(error):
                cause = "disk-full"
            elif isinstance(error, OSError) and error.errno == errno.EFBIG:
                cause = "file-size"
            else:
                cause = "bug"
                write_text(self._log_folder / "tcsys.stdout", traceback.format_exc())
            self._handle_failure(CaseFailure(cause, f"{type(error).__name__}: {error}"))

    @property
    def _log_folder(self) -> Path:
        return self.paths.logs(len(self.state.attempts))

    def _new_attempt(self, where: str, saved_hour: float | None) -> Attempt:
        return Attempt(started=datetime.now(UTC), where=where, ranks=self.task.ranks, saved_hour=saved_hour)

    def _count_stalls(self, saved_hour: float | None) -> int:
        """Count the attempts in a row that were interrupted without getting past `saved_hour`."""
        if not self.state.attempts:
            return 0
        last_attempt = self.state.attempts[-1]
        if last_attempt.outcome == "interrupted" and last_attempt.saved_hour == saved_hour:
            return self.state.stalls + 1
        return 0

    def _run_stages(self) -> None:
        """Run WPS, real, wrf and the tracker, and store the result before the scratch is removed."""
        self.chain.prepare(lambda: convert_analyses(self.task, self.chain))
        with self.lookup_tables:
            self.lookup_tables.link_or_claim(on_wait=self._note_wait_for_tables)
            outputs = self._run_wrf()
        last_time = wrfout.scan_wrfout(outputs[-1]).times[0]
        self._save(stage="track", hour=self.case.hour_of(last_time))
        track = self._track_storm(outputs)
        nest_events = describe_nests(self.case, track.fixes, self.paths.work)
        with wrfout.open_netcdf(outputs[0]) as file:
            provenance = self.task.provenance | {"wrf": file.TITLE.strip()}
        keep = self.task.site.wrf.keep
        kept_files = self.chain.stream_files()
        if keep != "track" and not self.task.rehearsal:
            kept_files += outputs
        for path in kept_files:
            link_or_copy(path, self.paths.output / path.name)
        self._end_attempt(
            "done", state="done", stage="", track=track, nest_events=nest_events, provenance=provenance
        )
        if keep != "everything":
            shutil.rmtree(self.paths.work, ignore_errors=True)

    def _run_wrf(self) -> list[Path]:
        """Run wrf and return its wrfout files.

        After a blow-up it is run again from the start, as a new attempt, with a shorter time step and damping.
        """
        while True:
            self.times_searched = 0
            try:
                return self.chain.forecast(self.state.repairs)
            except _NoStormLeft as stop:
                return stop.outputs
            except CaseFailure as failure:
                repairs = self.state.repairs + 1
                if failure.cause != "blow-up" or repairs == len(namelists.time_steps(self.case)):
                    raise
            repair = namelists.describe_repair(self.case, repairs)
            self._end_attempt("blow-up", repairs=repairs, repair=repair, stalls=0)
            self.attempt_started_at = monotonic()
            self.program_core_seconds = 0
            attempt = self._new_attempt(where=self.state.attempts[-1].where, saved_hour=0)
            self._save(attempts=(*self.state.attempts, attempt))

    def _track_storm(self, outputs: Sequence[Path], is_running: bool = False) -> tracker.Track:
        if self.case.analyses == "idealised":
            motion_km_h = steering_km_h(self.case)
        else:
            motion_km_h = (self.case.east_km_h, self.case.north_km_h)
        frames = wrfout.read_frames(outputs)
        boundary_cells = self.case.templates.boundary_cells
        return tracker.follow(frames, self.case.lat, self.case.lon, motion_km_h, boundary_cells, is_running)

    def _note_wait_for_tables(self) -> None:
        self.waited_for_tables = True
        if self.state.stage != LOOKUP_TABLES:
            self._save(stage=LOOKUP_TABLES)

    def _share_tables_once_built(self) -> None:
        if self.lookup_tables.is_building and logs.simulated_time(self.paths.work):
            self.lookup_tables.share()
            self._save(stage="wrf")

    def _stop_if_no_storm_is_left(self) -> None:
        """Raise _NoStormLeft if the track has ended in wrf's output so far, and nothing but the track is kept."""
        is_output_wanted = self.task.site.wrf.keep != "track" or self.case.streams
        times_passed = math.ceil(self.state.hour / _SEARCH_EVERY_HOURS)
        if is_output_wanted or times_passed <= self.times_searched:
            return
        self.times_searched = times_passed
        outputs = self.chain.finished_outputs()
        if outputs and self._track_storm(outputs, is_running=True).ended:
            raise _NoStormLeft(outputs)

    def _run_program(self, program: str, folders: Sequence[Path]) -> int:
        """Run a copy of `program` in each folder at once, saving the progress, and return the worst exit code."""
        if program != self.state.stage and not self.lookup_tables.is_building:
            self._save(stage=program)
        cores_per_copy = self.task.ranks if program in MPI_PROGRAMS else 1
        with start_program(self.task, program, folders) as processes:
            polled_at = monotonic()
            while running_copies := sum(process.poll() is None for process in processes):
                sleep(_POLL_S)
                now = monotonic()
                self.program_core_seconds += (now - polled_at) * running_copies * cores_per_copy
                polled_at = now
                if now - self.saved_at > _SAVE_EVERY_S:
                    self._save(hour=self.chain.simulated_hour())
                    if is_hung(program, self.paths.work):
                        return -signal.SIGKILL
                    if program == "wrf":
                        self._share_tables_once_built()
                        self._stop_if_no_storm_is_left()
            self._share_tables_once_built()
            return max((process.returncode for process in processes), key=abs)

    def _handle_failure(self, failure: CaseFailure) -> None:
        """End the attempt. The case is left pending if another attempt may succeed, and otherwise fails."""
        # A program that meets a full disk cannot even log it.
        if self.paths.work.exists() and shutil.disk_usage(self.paths.work).free < _MIN_FREE_BYTES:
            failure = CaseFailure("disk-full", str(self.paths.work))
        attempts = self.state.attempts
        previous_attempt_crashed = len(attempts) >= 2 and attempts[-2].outcome == "crash"
        if failure.cause in _INTERRUPTIONS and self.state.stalls + 1 < _MAX_STALLS:
            self._end_attempt("interrupted", state="pending")
        elif failure.cause == "crash" and not previous_attempt_crashed:
            # A fault with no known cause may be the node's or the disk's, so it must happen twice.
            self._end_attempt("crash", state="pending")
        else:
            self.state = self.state.with_failure(failure)
            self._end_attempt(failure.cause)

    def _end_attempt(self, outcome: str, **changes: object) -> None:
        # A full disk must not stop the outcome from being recorded.
        with suppress(OSError):
            # The other ranks' logs matter only when something went wrong.
            self._keep_logs(all_ranks=outcome not in ("done", "interrupted"))
        self._save(outcome, **changes)

    def _keep_logs(self, all_ranks: bool) -> None:
        """Copy the attempt's namelists and logs out of scratch."""
        self._log_folder.mkdir(exist_ok=True)
        for pattern in _LOG_PATTERNS:
            for path in self.paths.work.glob(pattern):
                if all_ranks or not _OTHER_RANK_LOG.search(path.name):
                    shutil.copyfile(path, self._log_folder / path.name)

    def _save(self, outcome: str = "interrupted", **changes: object) -> None:
        """Store the state with `changes` to its fields, and with the present attempt's times and `outcome`.

        An attempt is stored as interrupted until it ends, in case this process is killed.
        """
        self.saved_at = monotonic()
        state = self.state.replace(**changes)
        # A signal that comes just after the case is done must not undo it.
        if self.state.state != "done" and state.attempts:
            progress = {
                "seconds": round(self.saved_at - self.attempt_started_at, 2),
                "program_core_seconds": round(self.program_core_seconds, 2),
                "outcome": outcome,
                "waited_for_tables": self.waited_for_tables,
            }
            attempt = state.attempts[-1].model_copy(update=progress)
            self.state = state.replace(attempts=(*state.attempts[:-1], attempt))
        if self.case_lease.is_held():
            save_state(self.paths, self.state)


def main() -> None:
    task = CaseTask.model_validate_json(sys.stdin.buffer.read())
    try:
        with (
            suppress(KeyboardInterrupt),
            interrupt_on_sigterm(),
            lease.acquire(task.paths.case(task.case.key).lease) as case_lease,
        ):
            if case_lease:
                CaseRun(task, case_lease).attempt()
    except OSError as error:
        if not is_disk_full(error):
            raise
        # The case's state cannot be stored, so the driver is told by the exit code.
        print(error, file=sys.stderr)
        sys.exit(DISK_FULL_EXIT)


if __name__ == "__main__":
    main()
