"""Find the hours of GFS cycles by their headers, against listing the same files' headers with ecCodes.

    PYTHONPATH=tests/helpers python benchmarks/gfs.py GFS_FILE CYCLES

GFS_FILE is one real GRIB2 time. It is copied as the 13 hours of each cycle, so the cycles are synthetic.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import eccodes
from lookalikes import freeze_cycle

from tcsys.campaign.doctor import idealised_case
from tcsys.wrf.analyses.gfs import GfsArchive
from tcsys.wrf.case import AnalysisTime, Templates

HOURS = range(0, 73, 6)
TIME_KEYS = ("dataDate", "dataTime", "step")
FIELD_KEYS = ("shortName", "typeOfLevel", "level")


def count_hours_with_eccodes(folder: Path) -> int:
    fields_by_time: dict[tuple, list[tuple]] = {}
    for path in folder.glob("*/*"):
        with path.open("rb") as file:
            while message := eccodes.codes_grib_new_from_file(file, headers_only=True):
                when = tuple(eccodes.codes_get(message, key) for key in TIME_KEYS)
                field = tuple(eccodes.codes_get(message, key) for key in FIELD_KEYS)
                fields_by_time.setdefault(when, []).append(field)
                eccodes.codes_release(message)
    return len(fields_by_time)


def count_hours_with_tcsys(folder: Path, cycles: list[datetime], templates: Templates) -> int:
    times = [AnalysisTime(cycle, cycle + timedelta(hours=hour)) for cycle in cycles for hour in HOURS]
    return len(GfsArchive(folder, templates).survey(times).byte_ranges)


def measure_cpu_seconds(label: str, count_hours: Callable[[], int], expected_hours: int) -> float:
    began = time.process_time()
    assert count_hours() == expected_hours
    seconds = time.process_time() - began
    print(f"{label}: {seconds:.2f} CPU s")
    return seconds


def main(gfs_file: Path, cycle_count: int) -> None:
    templates = idealised_case().templates
    cycles = [datetime(2022, 9, 1) + timedelta(days=day) for day in range(cycle_count)]
    hours = len(HOURS) * len(cycles)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for cycle in cycles:
            freeze_cycle(gfs_file, cycle, HOURS[-1], folder / f"{cycle:%Y%m%d}")
        eccodes_s = measure_cpu_seconds("by_eccodes", lambda: count_hours_with_eccodes(folder), hours)
        tcsys_s = measure_cpu_seconds(
            "by_tcsys", lambda: count_hours_with_tcsys(folder, cycles, templates), hours
        )
    print(f"ratio: {eccodes_s / tcsys_s:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
