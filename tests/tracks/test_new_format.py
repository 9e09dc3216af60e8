"""A whole new track format, written from the contract in `tcsys/tracks/formats/__init__.py` alone."""

import pandas as pd
import pytest
from track_files import CMA, csv_rows, save_file

from tcsys import UserError, read_tracks
from tcsys.core.files import SourceFile
from tcsys.tracks import read
from tcsys.tracks.read import TableFormat, one_by_one

XYZ = """\
XYZ BEST TRACK
07 2018091506 18.5 -170.0 0
07 2018091500 18.0 -169.5 65
"""


def is_xyz(source: SourceFile) -> bool:
    return source.head[0] == "XYZ BEST TRACK"


def read_xyz(source: SourceFile) -> pd.DataFrame:
    fixes = []
    for line, text in enumerate(source.utf8.decode().splitlines()[1:], start=2):
        try:
            number, time, lat, lon, wind_kt = text.split()
            # pandas would read a date without its hour, 20180915, as 1 September at 05:00.
            if len(time) != len("YYYYMMDDHH"):
                raise ValueError(time)
            fix = {
                "storm": f"XYZ{number}",
                "time": pd.to_datetime(time, format="%Y%m%d%H"),
                "lat": float(lat),
                "lon": float(lon),
                "wind_kt": float(wind_kt),
                "line": line,
            }
        except ValueError:
            raise source.error(line, "not a storm, time, latitude, longitude and wind") from None
        fixes.append(fix)
    return pd.DataFrame(fixes)


@pytest.fixture(autouse=True)
def _row_of_track_formats(monkeypatch):
    row = TableFormat("XYZ", is_xyz, one_by_one(read_xyz), origin="XYZ")
    monkeypatch.setattr(read, "TRACK_FORMATS", [row, *read.TRACK_FORMATS])


def test_its_fixes_are_sorted_and_completed():
    assert csv_rows(read_tracks(save_file(XYZ))) == [
        "XYZ07,,2018-09-15T00:00,18.0,190.5,65.0,,2018",
        "XYZ07,,2018-09-15T06:00,18.5,190.0,,,2018",
    ]


def test_it_is_read_among_other_formats():
    tracks = read_tracks([save_file(XYZ, "xyz"), save_file(CMA, "cma")])
    assert set(tracks["storm"]) == {"XYZ07", "CMA2018-0001", "CMA2018-0001-1"}


@pytest.mark.parametrize(
    ("good", "bad", "problem"),
    [("18.5", "98.5", "the latitude"), ("18.5", "north", "not a storm"), ("091506", "0915", "not a storm")],
)
def test_a_bad_line_is_named(good, bad, problem):
    with pytest.raises(UserError, match=rf"input\.txt, line 2: {problem}"):
        read_tracks(save_file(XYZ.replace(good, bad)))
