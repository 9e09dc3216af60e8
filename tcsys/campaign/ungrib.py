"""Convert a case's analyses with ungrib. Cases that need the same time share one conversion, under a lease."""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from time import sleep
from typing import cast

from tcsys.campaign.analyses import TIME_KEY_FORMAT, AnalysisRecord
from tcsys.campaign.task import CaseTask
from tcsys.core import grib, lease
from tcsys.core.storage import checksum, link_or_copy, read_scratch_record, write_record
from tcsys.wrf import stages
from tcsys.wrf.filenames import analysis_name
from tcsys.wrf.synthetic import idealised

_WAIT_S = 0.2


class _ConversionRecord(AnalysisRecord):
    """source.json, which is written once a conversion is whole. `bytes` is the size of ungrib's file."""

    bytes: int


def convert_analyses(task: CaseTask, chain: stages.ProgramChain) -> list[Path]:
    """Return ungrib's file for each of the case's times, and record which analyses they came from.

    It converts the times that no other case has, and waits for those that another case is converting.
    """
    times = task.case.times
    while missing_times := [time for time in times if not _read_analysis_record(task, time)]:
        with ExitStack() as leases:
            if claimed_times := _claim_times(task, missing_times, leases):
                _convert(task, chain, claimed_times)
                continue
        sleep(_WAIT_S)
    records = {time.strftime(TIME_KEY_FORMAT): _read_analysis_record(task, time) for time in times}
    write_record(task.paths.case(task.case.key).analyses, records)
    return [_converted_path(task, time) for time in times]


def _claim_times(task: CaseTask, times: Sequence[datetime], leases: ExitStack) -> list[datetime]:
    """Take the leases of unconverted times, up to one for each of the case's cores. `leases` releases them."""
    claimed_times = []
    for time in times:
        conversion_lease = leases.enter_context(lease.acquire(task.conversions[time].folder / "lease"))
        # Another case may have finished this time since the caller looked.
        if conversion_lease and not _read_analysis_record(task, time):
            claimed_times.append(time)
            if len(claimed_times) == task.ranks:
                break
    return claimed_times


def _convert(task: CaseTask, chain: stages.ProgramChain, times: Sequence[datetime]) -> None:
    work = task.paths.case(task.case.key).work
    grib_files = {time: work / f"analysis-{number}.grib" for number, time in enumerate(times)}
    for time, grib_file in grib_files.items():
        _write_grib(task, time, grib_file)
    outputs = chain.ungrib(grib_files)
    for time, output in zip(times, outputs, strict=True):
        link_or_copy(output, _converted_path(task, time))
        record = _ConversionRecord(
            files=sorted({str(byte_range.path) for byte_range in task.conversions[time].byte_ranges}),
            checksum=checksum(grib_files[time]),
            bytes=output.stat().st_size,
        )
        write_record(_record_path(task, time), record)
        grib_files[time].unlink()


def _write_grib(task: CaseTask, time: datetime, path: Path) -> None:
    """Write the GRIB messages of one time to one file. In a rehearsal the file is empty."""
    if task.case.analyses == "idealised" and not task.rehearsal:
        idealised.write_analysis(task.case, time, path)
    else:
        with path.open("wb") as file:
            file.writelines(grib.read_blocks(task.conversions[time].byte_ranges))


def _read_analysis_record(task: CaseTask, time: datetime) -> AnalysisRecord | None:
    """Return what a time was converted from, or None unless its conversion is there and whole."""
    path = _converted_path(task, time)
    record = cast(_ConversionRecord | None, read_scratch_record(_record_path(task, time)))
    if not (record and path.exists() and path.stat().st_size == record["bytes"]):
        return None
    return AnalysisRecord(files=record["files"], checksum=record["checksum"])


def _converted_path(task: CaseTask, time: datetime) -> Path:
    return task.conversions[time].folder / analysis_name(time)


def _record_path(task: CaseTask, time: datetime) -> Path:
    return task.conversions[time].folder / "source.json"
