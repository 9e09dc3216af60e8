"""Find the hours of GFS cycles by their headers, against listing the same files' headers with ecCodes.

    PYTHONPATH=tests python benchmarks/gfs.py GFS_FILE CYCLES

GFS_FILE is one real GRIB2 time. It is copied as the 13 hours of each cycle, so the cycles are synthetic.
"""

import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import eccodes
from lookalikes import freeze_cycle

from tcsys.campaign.doctor import idealised_case
from tcsys.wrf.analyses.gfs import GfsArchive
from tcsys.wrf.case import AnalysisTime

KEYS = ("dataDate", "dataTime", "step", "shortName", "typeOfLevel", "level")


def by_eccodes(folder: Path) -> int:
    hours = set()
    for path in folder.glob("*/*"):
        with path.open("rb") as file:
            while message := eccodes.codes_grib_new_from_file(file, headers_only=True):
                hours.add(tuple(eccodes.codes_get(message, key) for key in KEYS)[:3])
                eccodes.codes_release(message)
    return len(hours)


def by_tcsys(folder: Path) -> int:
    times = [
        AnalysisTime(cycle, cycle + timedelta(hours=hour)) for cycle in cycles for hour in range(0, 73, 6)
    ]
    pieces, _ = GfsArchive(folder, templates).survey(times)
    return len(pieces)


templates = idealised_case().templates
cycles = [datetime(2022, 9, 1) + timedelta(days=day) for day in range(int(sys.argv[2]))]
with tempfile.TemporaryDirectory() as temporary:
    for cycle in cycles:
        freeze_cycle(Path(sys.argv[1]), cycle, 72, Path(temporary, f"{cycle:%Y%m%d}"))
    seconds = {}
    for way in (by_eccodes, by_tcsys):
        began = time.process_time()
        assert way(Path(temporary)) == 13 * len(cycles)
        seconds[way.__name__] = time.process_time() - began
        print(f"{way.__name__}: {seconds[way.__name__]:.2f} CPU s")
    print(f"ratio: {seconds['by_eccodes'] / seconds['by_tcsys']:.1f}")
