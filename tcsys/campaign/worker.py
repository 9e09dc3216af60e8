"""The process that makes one attempt at one case. It reads its order on standard input."""

import errno
import os
import re
import shutil
import signal
import subprocess
import sys
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from time import monotonic, sleep

import psutil

from tcsys.campaign import analyses
from tcsys.campaign.case_job import DISK_FULL_EXIT, CaseJob
from tcsys.campaign.state import Attempt, load_state, save_state
from tcsys.core import grib, lease
from tcsys.core.errors import CaseFailure, UserError
from tcsys.core.storage import (
    checksum,
    is_disk_full,
    read_scratch_record,
    replacing,
    work_key,
    write_record,
    write_text,
)
from tcsys.site import frozen, launch
from tcsys.site.processes import child_process, interrupt_on_sigterm
from tcsys.wrf import checks, logs, namelists, stages
from tcsys.wrf.synthetic import idealised, standin
from tcsys.wrf.tracking import tracker, wrfout

_MAX_STALLS = 4
_POLL_S, _REPORT_S = 0.02, 5
_HUNG_S = 3600
_FULL_BYTES = 2**24
_KEPT = ("namelist.*", "iofields.txt", "Vtable", "*.stdout", "*rsl.error.*", "rsl.out.0000", "fort.0")
_CONVERSION_RECORD = "source.json"
# After these a case resumes, for as long as it makes progress.
_INTERRUPTIONS = ("killed", "lost-write")


class CaseRun:
    def __init__(self, order: CaseJob, held: lease.Lease) -> None:
        self.order, self.case, self.held = order, order.case, held
        self.paths = order.paths.case(order.case.key)
        self.state = load_state(self.paths)
        conversions = [conversion.folder for conversion in order.conversions.values()]
        self.chain = stages.Chain(
            case=order.case,
            folder=self.paths.work,
            run=self._run,
            links=order.links,
            mesh=order.mesh,
            restart_hours=order.site.wrf.restart_hours,
            made_from=work_key("case", conversions, order.provenance.get("wrf_checksum")),
        )
        self.began = self.reported = monotonic()
        self.in_programs = 0.0

    def attempt(self) -> None:
        if self.state.finished:
            return
        saved_hour, earlier = self.chain.saved_hour(), self.state.attempts
        stalled = earlier and earlier[-1].outcome == "interrupted" and earlier[-1].saved_hour == saved_hour
        self.state = self.state.replace(stalls=self.state.stalls + 1 if stalled else 0)
        where = str(lease.Holder.this_process())
        new = Attempt(started=datetime.now(UTC), where=where, ranks=self.order.ranks, saved_hour=saved_hour)
        try:
            write_record(self.paths.definition, self.case.model_dump(mode="json"))
            self._report(state="running", attempts=(*earlier, new), rehearsal=self.order.rehearsal)
            if self.state.stalls >= _MAX_STALLS:
                raise CaseFailure(
                    "killed", f"{_MAX_STALLS} attempts in a row; the last was {earlier[-1].where}"
                )
            self._complete()
        except KeyboardInterrupt:
            self._end("interrupted", state="pending")
        except CaseFailure as failure:
            self._fail(failure)
        except UserError as error:
            self._fail(CaseFailure("crash", str(error)))
        except Exception as error:
            if is_disk_full(error):
                cause = "disk-full"
            elif isinstance(error, OSError) and error.errno == errno.EFBIG:
                cause = "file-size"
            else:
                cause = "bug"
                write_text(self.paths.logs(len(self.state.attempts)) / "tcsys.stdout", traceback.format_exc())
            self._fail(CaseFailure(cause, f"{type(error).__name__}: {error}"))

    def _complete(self) -> None:
        self.chain.prepare(self._analyses)
        outputs = self._forecast()
        self._report(stage="track", hour=self.case.hours)
        motion = (self.case.east_km_h, self.case.north_km_h)
        if self.case.analyses == "idealised":
            motion = idealised.steering_km_h(self.case)
        track = tracker.follow(wrfout.frames(outputs), self.case.lat, self.case.lon, motion)
        with wrfout.open_netcdf(outputs[0]) as file:
            provenance = self.order.provenance | {"wrf": file.TITLE.strip()}
        keep = self.order.site.wrf.keep
        if keep != "track" and not self.order.rehearsal:
            for path in outputs:
                _store(path, self.paths.output / path.name)
        self._end("done", state="done", stage="", track=track, provenance=provenance)
        if keep != "everything":
            shutil.rmtree(self.paths.work, ignore_errors=True)

    def _forecast(self) -> list[Path]:
        """Run wrf, and after a blow-up run it again from the start with a shorter step and damping."""
        while True:
            try:
                return self.chain.forecast(self.state.repairs)
            except CaseFailure as failure:
                repairs = self.state.repairs + 1
                if failure.cause != "blow-up" or repairs == len(namelists.time_steps(self.case)):
                    raise
            self._end(
                "blow-up", repairs=repairs, repair=namelists.describe_repair(self.case, repairs), stalls=0
            )
            self.began, self.in_programs = monotonic(), 0
            again = Attempt(
                started=datetime.now(UTC),
                where=self.state.attempts[-1].where,
                ranks=self.order.ranks,
                saved_hour=0,
            )
            self._report(attempts=(*self.state.attempts, again))

    def _analyses(self) -> list[Path]:
        """Ungrib each time that no other case has, and wait for those that another is working on."""
        while missing := [time for time in self.case.times if not self._source(time)]:
            with ExitStack() as leases:
                free = (
                    time
                    for time in missing
                    if leases.enter_context(lease.acquire(self.order.conversions[time].folder / "lease"))
                )
                # One time for each of the case's cores. Another case may have finished one since the look above.
                ours = list(islice((time for time in free if not self._source(time)), self.order.ranks))
                if ours:
                    self._ungrib(ours)
                    continue
            sleep(0.2)
        sources = {time.strftime(analyses.TIME_FORM): self._source(time) for time in self.case.times}
        write_record(self.paths.analyses, sources)
        return [self._converted(time) for time in self.case.times]

    def _converted(self, time: datetime) -> Path:
        return self.order.conversions[time].folder / checks.analysis_name(time)

    def _source(self, time: datetime) -> analyses.Source | None:
        """What a time was converted from, or None unless its conversion is there and whole."""
        converted = self._converted(time)
        record = read_scratch_record(converted.with_name(_CONVERSION_RECORD))
        if not (record and converted.exists() and converted.stat().st_size == record["bytes"]):
            return None
        return analyses.Source(files=record["files"], checksum=record["checksum"])

    def _ungrib(self, times: Sequence[datetime]) -> None:
        extracts = {time: self.paths.work / f"analysis-{number}.grib" for number, time in enumerate(times)}
        for time, extract in extracts.items():
            if self.case.analyses == "idealised" and not self.order.rehearsal:
                idealised.write_analysis(self.case, time, extract)
            else:
                with extract.open("wb") as file:
                    file.writelines(grib.contents(self.order.conversions[time].pieces))
        for (time, extract), made in zip(extracts.items(), self.chain.ungrib(extracts), strict=True):
            _store(made, self._converted(time))
            record = {
                "files": sorted({str(piece.path) for piece in self.order.conversions[time].pieces}),
                "checksum": checksum(extract),
                "bytes": made.stat().st_size,
            }
            write_record(self._converted(time).with_name(_CONVERSION_RECORD), record)
            extract.unlink()

    def _command(self, program: str, ranks: int | None) -> launch.Command:
        order = self.order
        if order.rehearsal:
            pace = order.site.rehearsal
            command = standin.command(
                program, self.paths.definition, pace.seconds_per_day, pace.blow_up_share
            )
            return launch.rehearsed(order.site, command, [order.paths.scratch], order.programs.get(program))
        executable = [str(order.programs[program])]
        # WPS's data sets are often links to a centre's copy, which a container must see too.
        linked = [path for path in order.links["geog"].iterdir() if path.is_symlink() and path.exists()]
        folders = [order.paths.scratch, order.links["geog"], *linked]
        if ranks:
            return launch.wrf_command(order.site, executable, folders, ranks)
        return launch.wps_command(order.site, executable, folders)

    def _run(self, program: str, folders: Sequence[Path]) -> int:
        if program != self.state.stage:
            self._report(stage=program)
        ranks = self.order.ranks if program in ("real", "wrf") else None
        start = self._command(program, ranks)
        with (self.paths.work / f"{program}.stdout").open("wb") as log, ExitStack() as stack:
            options = {"env": start.environment, "stdout": log, "stderr": subprocess.STDOUT}
            children = [
                stack.enter_context(child_process(start.arguments, cwd=folder, **options))
                for folder in folders
            ]
            looked = monotonic()
            while running := sum(child.poll() is None for child in children):
                sleep(_POLL_S)
                before, looked = looked, monotonic()
                self.in_programs += (looked - before) * running * (ranks or 1)
                if looked - self.reported > _REPORT_S:
                    self._report(hour=self.chain.simulated_hour())
                    if self._is_hung(program):
                        return -signal.SIGKILL
            return max((child.returncode for child in children), key=abs)

    def _is_hung(self, program: str) -> bool:
        """Ranks can wait on each other for ever, and would hold their cores to the time limit."""
        silent_s = logs.silent_seconds(program, self.paths.work)
        return silent_s > _HUNG_S or (silent_s > frozen.FROZEN_S and any(frozen.stopped(psutil.Process())))

    def _fail(self, failure: CaseFailure) -> None:
        # A program that meets a full disk cannot even log it.
        if self.paths.work.exists() and shutil.disk_usage(self.paths.work).free < _FULL_BYTES:
            failure = CaseFailure("disk-full", str(self.paths.work))
        if failure.cause in _INTERRUPTIONS and self.state.stalls + 1 < _MAX_STALLS:
            self._end("interrupted", state="pending")
        elif failure.cause == "crash" and [each.outcome for each in self.state.attempts[-2:-1]] != ["crash"]:
            # A fault with no known cause may be the node's or the disk's, so it must happen twice.
            self._end("crash", state="pending")
        else:
            self.state = self.state.failed(failure)
            self._end(failure.cause)

    def _end(self, outcome: str, **changes: object) -> None:
        """Close the attempt, and keep its namelists and logs. A full disk must not hide the outcome."""
        kept = self.paths.logs(len(self.state.attempts))
        with suppress(OSError):
            kept.mkdir(exist_ok=True)
            for path in (path for pattern in _KEPT for path in self.paths.work.glob(pattern)):
                # The other ranks' logs matter only when something went wrong.
                if outcome not in ("done", "interrupted") or not re.search(r"error\.0*[1-9]", path.name):
                    shutil.copyfile(path, kept / path.name)
        self._report(outcome, **changes)

    def _report(self, outcome: str = "interrupted", **changes: object) -> None:
        """Store the state. The attempt counts as interrupted until it ends, in case this process is killed."""
        self.reported, state = monotonic(), self.state.replace(**changes)
        timed = {
            "seconds": round(self.reported - self.began, 2),
            "program_core_seconds": round(self.in_programs, 2),
            "outcome": outcome,
        }
        # A signal that comes just after the end must not undo it.
        if self.state.state != "done" and state.attempts:
            self.state = state.replace(
                attempts=(*state.attempts[:-1], state.attempts[-1].model_copy(update=timed))
            )
        if self.held.held():
            save_state(self.paths, self.state)


def _store(source: Path, target: Path) -> None:
    """Make `target` appear whole, and leave `source` for an attempt that has to resume."""
    with replacing(target) as aside:
        try:
            os.link(source, aside)
        except OSError:
            shutil.copyfile(source, aside)


def main() -> None:
    order = CaseJob.model_validate_json(sys.stdin.buffer.read())
    try:
        with (
            suppress(KeyboardInterrupt),
            interrupt_on_sigterm(),
            lease.acquire(order.paths.case(order.case.key).lease) as held,
        ):
            if held:
                CaseRun(order, held).attempt()
    except OSError as error:
        if not is_disk_full(error):
            raise
        # The case's state cannot be stored, so the driver is told in this way.
        print(error, file=sys.stderr)
        sys.exit(DISK_FULL_EXIT)


if __name__ == "__main__":
    main()
