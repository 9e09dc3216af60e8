"""Finding each time's messages in a folder of analyses. The GRIB files here are synthetic."""

from datetime import timedelta
from pathlib import Path

import pytest
from lookalikes import NCEP_ENCODINGS

from tcsys.campaign.doctor import idealised_case
from tcsys.wrf.analyses.archives import Era5Archive, FnlArchive
from tcsys.wrf.case import AnalysisTime
from tcsys.wrf.synthetic import idealised

CASE = idealised_case()


def write_fnl_file(time, edition, days_wrong=0):
    path = Path("fnl/2018", f"fnl_{time:%Y%m%d_%H}_00.grib{edition}")
    idealised.write_analysis(CASE, time + timedelta(days=days_wrong), path, NCEP_ENCODINGS[edition])
    return path


@pytest.mark.parametrize("archive", [FnlArchive, Era5Archive])
def test_the_archive_finds_missing_truncated_and_misdated_times(archive):
    in_grib1, in_grib2, truncated, misdated = CASE.analysis_times
    later = misdated.valid + timedelta(hours=6)
    missing = AnalysisTime(reference=later, valid=later)
    whole_files = {
        in_grib1: write_fnl_file(in_grib1.valid, edition=1),
        in_grib2: write_fnl_file(in_grib2.valid, edition=2),
    }
    truncated_file = write_fnl_file(truncated.valid, edition=1)
    truncated_file.write_bytes(truncated_file.read_bytes()[:-5000])
    write_fnl_file(misdated.valid, edition=2, days_wrong=1)

    pieces, faults = archive(Path("fnl")).survey([*CASE.analysis_times, missing])

    assert pieces == {when: [(path, 0, path.stat().st_size)] for when, path in whole_files.items()}
    assert list(faults) == [truncated, misdated, missing]
    assert "cut short" in faults[truncated].detail
    assert faults[missing].cause == "analysis-missing"
