"""The quirks of the NCEP/NCAR reanalysis's netCDF files."""

import pytest
from track_files import CASES

from tcsys import CubeSettings, read_cubes, read_tracks
from tcsys.core.errors import NoCubes


def test_ncep_counts_hours_from_the_year_one_and_marks_its_daily_means():
    def height(case):
        tracks = read_tracks(CASES / case / "t.csv")
        return read_cubes(CASES / case / "z.nc", tracks, CubeSettings(levels=[500], size=3))["z"].values

    assert height("ncep-year-one").ravel().tolist() == [5820] * 9
    with pytest.raises(NoCubes, match="hgt is a mean over time"):
        height("ncep-daily-mean")
