"""CMA, JMA, HURDAT2 and ATCF decks. The storms are made up."""

import pytest
from track_files import ADECK, BDECK, CMA, HURDAT, JMA, csv_rows, save_file

from tcsys import UserError, read_forecasts, read_tracks
from tcsys.tracks.tables import to_csv


def test_cma():
    assert csv_rows(read_tracks(save_file(CMA))) == [
        "CMA2018-0001,Alpha,2017-12-30T18:00,9.6,135.1,,1006.0,2018",
        "CMA2018-0001,Alpha,2018-01-01T00:00,10.0,181.5,34.9892,998.0,2018",
        "CMA2018-0001-1,,2018-01-01T00:00,12.0,140.0,23.3261,1002.0,2018",
    ]


def test_jma_across_the_century():
    assert csv_rows(read_tracks(save_file(JMA))) == [
        "9923,BETA,1999-12-31T18:00,8.7,142.9,,1006.0,1999",
        "9923,BETA,2000-01-01T00:00,8.8,142.5,,1004.0,1999",
        "9923,BETA,2000-01-01T06:00,8.9,141.7,35.0,998.0,1999",
    ]


@pytest.mark.parametrize("name", ["bsh042019.dat", "renamed.txt"])
def test_b_deck(name):
    assert csv_rows(read_tracks(save_file(BDECK, name))) == [
        "SH042019,GAMMA,2018-12-31T18:00,-12.0,179.5,35.0,998.0,2019",
        "SH042019,GAMMA,2019-01-01T00:00,-12.5,180.5,55.0,990.0,2019",
        "SH042019,GAMMA,2019-01-01T02:30,-12.6,181.0,55.0,,2019",
    ]


def test_a_deck_reports_the_lines_of_another_storm(capsys):
    assert csv_rows(read_forecasts(save_file(ADECK, "awp042019.dat"))) == [
        "WP042019,2019-07-01T00:00,24,AVNO,15.0,129.0,40.0,995.0",
        "WP042019,2019-07-01T00:00,-12,CARQ,10.0,130.0,20.0,",
    ]
    assert "line 5" in capsys.readouterr().err


def test_a_deck_of_the_wrong_kind_is_named(capsys):
    save_file(ADECK.replace(" 03,", " 72,"), "a.dat")
    with pytest.raises(UserError, match=r"a\.dat, since it is an a-deck"):
        read_tracks("a.dat")
    with pytest.raises(UserError, match=r"b\.dat, since it is a b-deck"):
        read_forecasts(save_file(BDECK, "b.dat"))
    assert len(read_tracks(["a.dat", "b.dat"])) == 3
    assert "a.dat, since it is an a-deck" in capsys.readouterr().err


def test_hurdat2_across_new_year_and_greenwich():
    assert csv_rows(read_tracks(save_file(HURDAT))) == [
        "AL302005,ZETA,2005-12-31T18:00,25.7,358.5,50.0,997.0,2005",
        "AL302005,ZETA,2006-01-01T00:30,25.6,1.0,,,2005",
        "AL302005,ZETA,2006-01-01T06:00,25.4,2.0,45.0,1000.0,2005",
    ]


@pytest.mark.parametrize(("content", "minutes"), [(CMA, 2), (JMA, 10), (BDECK, 1), (HURDAT, 1)])
def test_the_winds_averaging_period_is_recorded(content, minutes):
    tracks = read_tracks(save_file(content))
    assert set(tracks["wind_minutes"][tracks["wind_kt"].notna()]) == {minutes}
    assert to_csv(read_tracks(save_file(to_csv(tracks)))) == to_csv(tracks)
