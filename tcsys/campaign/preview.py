"""Write the namelists that a case would run with, for the user to read before paying for it."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tcsys.campaign.case_job import CaseJob
from tcsys.core import grib
from tcsys.core.grib import Piece
from tcsys.wrf import intermediate, namelists
from tcsys.wrf.case import Case
from tcsys.wrf.synthetic import idealised
from tcsys.wrf.vtable import Vtable

# Those of WPS's default land use, which is MODIS with lakes.
_LAND_CATEGORIES = 21
_USGS_LAND_CATEGORIES = {"usgs_lakes": 28, r"usgs_\d+[sm]": 24}


def write_namelists(order: CaseJob, folder: Path) -> None:
    """No program is run, so what metgrid would report is worked out from the first analysis's headers."""
    case = order.case
    with tempfile.TemporaryDirectory() as temporary:
        pieces = order.conversions[case.init].pieces
        if not pieces:
            made = Path(temporary, "analysis.grib2")
            idealised.write_analysis(case, case.init, made)
            pieces = [Piece(made, 0, made.stat().st_size)]
        inputs = _expected_inputs(case, pieces)
    namelists.write_wps(case, folder, case.init, case.times[-1])
    namelists.write_wrf(case, folder, inputs, order.mesh, 0, case.init, order.site.wrf.restart_hours)


def _expected_inputs(case: Case, pieces: Sequence[Piece]) -> namelists.CaseInputs:
    vtable = Vtable(case.templates)
    pressures = set()
    soil_tops = set()
    for piece in pieces:
        with piece.path.open("rb", buffering=0) as file:
            for _, message in grib.messages(*piece):
                for field in grib.headers(grib.reader(file.fileno()), message):
                    name = vtable.name(field.parameter, field.level_type, field.level)
                    if name and field.level_type == grib.ISOBARIC:
                        pressures.add(field.level)
                    elif name and intermediate.is_soil(name):
                        soil_tops.add(field.level)
    resolution = case.templates.wps.get("geogrid", {}).get("geog_data_res", "default")
    categories = (count for name, count in _USGS_LAND_CATEGORIES.items() if re.search(name, resolution))
    # The surface is a level too.
    return namelists.CaseInputs(len(pressures) + 1, len(soil_tops), next(categories, _LAND_CATEGORIES))
