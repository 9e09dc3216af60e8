"""CSV files as people and spreadsheets write them. The storms are made up."""

import pandas as pd
import pytest
from track_files import CASES, CLEAN, csv_rows, save_file

from tcsys import UserError, read_forecasts, read_tracks, score
from tcsys.tracks.tables import to_csv


def test_a_live_storm_needs_only_times_and_positions():
    live = "Time,Lat,Lon\n2026-08-01 00:00,10N,130E\n2026-08-01 06:00,10.5N,129E\n"
    assert csv_rows(read_tracks(save_file(live, "now.csv")))[1] == "now,,2026-08-01T06:00,10.5,129.0,,,2026"
    assert csv_rows(read_tracks(save_file("WP, 90, 2026080100, , BEST, 0, 100N, 1300E"))) == [
        "WP902026,,2026-08-01T00:00,10.0,130.0,,,2026"
    ]
    with pytest.raises(UserError, match="line 3: another storm"):
        read_tracks(save_file(live.replace("129E", "160E")))


@pytest.mark.parametrize(
    ("heading", "cell", "knots"),
    [
        ("Wind (m/s)", "18.52", 36),
        ("VMAX [km/h]", "92.6", 50),
        ("wind_mph", "57.539", 50),
        ("wind", "50 kt", 50),
    ],
)
def test_wind_units(heading, cell, knots):
    tracks = read_tracks(save_file(f"time,lat,lon,{heading}\n2020-08-01,10,130,{cell}\n"))
    assert tracks["wind_kt"][0] == pytest.approx(knots, abs=1e-3)


@pytest.mark.parametrize(
    "content",
    [
        "time,lat,lon,slp\n2018-09-03T18:00,-14.5,290,100400",
        "time (JST),Lat (°S),Lon (°W),Pressure (kPa)\n2018/9/4 3:00,14.5,70,100.4",
        "Date,Time (BJT),lat,lon,pres\n2018-09-04,200,S14.5,W70,1004 hPa",
        "year month day hour lat lon mslp\n2018  9  3 18 -14.5 -70 1004\n",
        "date,hour,lat,lon,mslp\n3 Sep 2018,18Z,14°30'S,70°00'W,1004",
        "date,hour,lat,lon,mslp\n2018-09-03 18:00,18,-14.5,290,1004",
        "time,lat,lon,mslp\n,deg S,deg W,hPa\n2018年9月3日18时,14.5,70,1004",
        "Lat and lon are in degrees\ntime,lat,lon,mslp\n201809031800,-14.5,290,1004\nSource: us\n",
    ],
)
def test_spellings_of_one_fix(content):
    assert csv_rows(read_tracks(save_file(content))) == ["input,,2018-09-03T18:00,-14.5,290.0,,1004.0,2019"]


def test_row_numbers_are_not_storms_and_three_decimals_are_not_thousands():
    lines = [f"{n};Delta;2020-08-0{n};10;13{n};34,989;990,125\n" for n in (1, 2, 3)]
    read = csv_rows(read_tracks(save_file("ID;name;time;lat;lon;wind_kt;pres\n" + "".join(lines))))
    assert read[2] == "Delta,Delta,2020-08-03T00:00,10.0,133.0,34.989,990.125,2020"


def test_spellings_of_a_forecast():
    text = 'init;valid time;member;lat;lon;spread (nm)\n2020-08-01;2020-08-02 06:00;m1;10,5;130;"1.000"\n'
    assert csv_rows(read_forecasts(save_file(text, "ens.csv"))) == [
        "ens,2020-08-01T00:00,30,ens-m1,10.5,130.0,1852.0"
    ]
    with pytest.raises(UserError, match=r"line 3: .*add a storm column"):
        read_forecasts(save_file("init,lead,lat,lon\n2020-08-01,24h,10,130\n2020-08-01,24h,11,130\n"))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("#A,Delta,2018-09-15T00:00,1,135,50,990", "line 4: left out rows that start with #"),
        ("A,Delta,2018-09-15T00:00,,,50,990", "line 4: left out a row with no position"),
        ("Total,,,14,320,50,1994", "line 4: left out rows of totals"),
        ("\nFrom our archive", "line 5: left out rows with no time or position"),
        ("A,Delta,2018-09-14T00:00,0,135,50,990", "line 4: a second position"),
    ],
)
def test_no_row_is_dropped_in_silence(more, message, capsys):
    assert csv_rows(read_tracks(save_file(CLEAN + more + "\n"))) == csv_rows(
        read_tracks(save_file(CLEAN, "clean"))
    )
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "Tracks of 2018,,,\n\n" + CLEAN + ",,,,,,\n",
        CLEAN + CLEAN,
        CLEAN.replace("hpa\n", "hpa\n,,UTC,deg N,deg E,kt,hPa\n"),
        CLEAN.replace("hpa\n", "hpa,season\n").replace("1004\n", "1004,2.018\n"),
        CLEAN.replace("185.25", "174.75W").replace("135.2", "135.2E").replace("-0.5", "0.5°S"),
        CLEAN.replace("185.25", "-174.75").replace("1004", '"1,004"'),
        CLEAN.replace("lat,lon", "Latitude, LONGITUDE"),
        CLEAN.replace("2018-09-13T06:00", "13/09/2018 06:00").replace("2018-09-14T00:00", "14/09/2018"),
        CLEAN.replace("2018-09-13T06:00", "9/13/2018 6:00 AM").replace("2018-09-14T00:00", "2018091400"),
        CLEAN.replace("2018-09-13T06:00", "2018-09-13T14:00+08:00"),
        CLEAN.replace("time", "date,time").replace("T0", ",0"),
    ],
)
def test_a_spreadsheets_csv_reads_like_a_clean_one(content):
    pd.testing.assert_frame_equal(read_tracks(save_file(content)), read_tracks(save_file(CLEAN, "clean.csv")))


def test_a_name_is_never_written_as_a_formula():
    tracks = read_tracks(save_file(CLEAN.replace("Delta", "=1+1")))
    assert ",'=1+1," in to_csv(tracks)
    assert list(read_tracks(save_file(to_csv(tracks)))["name"]) == ["=1+1"] * 2


def test_a_chinese_sites_export_needs_its_zone():
    case = CASES / "beijing-time-verify"
    with pytest.raises(UserError, match=r"may be Beijing time; head the column 'time \(BJT\)'"):
        read_tracks(case / "t.csv")
    tracks = read_tracks(save_file((case / "t.csv").read_text().replace("time", "time (BJT)")))
    assert score(read_forecasts(case / "f.csv"), tracks)["tpe_km"].max() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("read", "column", "header", "row"),
    [
        (read_tracks, "time", "time{},lat,lon", "2020-08-01 {:02}:00{},10,130"),
        (read_forecasts, "init", "init{},lead,lat,lon", "2020-08-01 {:02}:00{},24,10,130"),
    ],
)
@pytest.mark.parametrize("hours", [[8, 14, 20], [8, 11, 14, 15, 16, 17]])
def test_beijings_synoptic_hours_need_a_zone(read, column, header, row, hours):
    def hours_read(heading_zone, cell_zone):
        lines = [header.format(heading_zone), *(row.format(hour, cell_zone) for hour in hours)]
        return list(read(save_file("\n".join(lines)))[column].dt.hour)

    with pytest.raises(UserError, match=rf"02, 08, 14 and 20.*'{column} \(BJT\)' or '{column} \(UTC\)'"):
        hours_read("", "")
    assert hours_read(" (UTC)", "") == hours_read("", "Z") == hours
    assert hours_read(" (BJT)", "") == hours_read("", "+08:00") == [hour - 8 for hour in hours]


def test_unknown_headings_get_the_ones_to_use():
    with pytest.raises(UserError, match="headings time, lat and lon"):
        read_tracks(CASES / "chinese-headings-gbk/t.csv")
