"""Write the namelists that a case would run with, for the user to read before paying for it."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tcsys.campaign.task import CaseTask
from tcsys.core import grib
from tcsys.core.grib import ByteRange
from tcsys.wrf import intermediate, namelists
from tcsys.wrf.case import Case
from tcsys.wrf.columns import outer_value
from tcsys.wrf.synthetic import idealised
from tcsys.wrf.vtable import Vtable

# WPS's default land use is MODIS with lakes.
_DEFAULT_LAND_CATEGORIES = 21
# By a pattern in geog_data_res.
_USGS_LAND_CATEGORIES = {"usgs_lakes": 28, r"usgs_\d+[sm]": 24}


def write_namelists(task: CaseTask, folder: Path) -> None:
    """Write namelist.wps and namelist.input. No program is run, so metgrid's output is foreseen from GRIB headers."""
    case = task.case
    with tempfile.TemporaryDirectory() as temporary:
        byte_ranges = task.conversions[case.init].byte_ranges
        if not byte_ranges:
            analysis = Path(temporary, "analysis.grib2")
            idealised.write_analysis(case, case.init, analysis)
            byte_ranges = [ByteRange(analysis, 0, analysis.stat().st_size)]
        inputs = _expected_inputs(case, byte_ranges)
    repairs = 0
    namelists.write_wps(case, folder, case.init, case.times[-1])
    namelists.write_wrf(case, folder, inputs, task.mesh, repairs, case.init, task.site.wrf.restart_hours)


def _expected_inputs(case: Case, byte_ranges: Sequence[ByteRange]) -> namelists.MetgridDimensions:
    """Count the levels that metgrid would write from the first analysis."""
    vtable = Vtable(case.templates)
    pressures = set()
    soil_tops = set()
    for header in _read_headers(byte_ranges):
        name = vtable.name(header.parameter, header.level_type, header.level)
        if name and header.level_type == grib.ISOBARIC:
            pressures.add(header.level)
        elif name and intermediate.is_soil(name):
            soil_tops.add(header.level)
    # The surface is a level too.
    levels = len(pressures) + 1
    soil_levels = len(soil_tops)
    return namelists.MetgridDimensions(levels, soil_levels, _land_categories(case))


def _read_headers(byte_ranges: Sequence[ByteRange]) -> Iterator[grib.GribHeader]:
    for byte_range in byte_ranges:
        with byte_range.path.open("rb", buffering=0) as file:
            for _, message in grib.scan_messages(*byte_range):
                yield from grib.read_headers(grib.byte_reader(file.fileno()), message)


def _land_categories(case: Case) -> int:
    resolution = outer_value(case.templates.wps, "geogrid", "geog_data_res")
    for pattern, count in _USGS_LAND_CATEGORIES.items():
        if re.search(pattern, resolution):
            return count
    return _DEFAULT_LAND_CATEGORIES
