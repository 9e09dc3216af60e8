"""Small files in each track format. Their storms are made up."""

from pathlib import Path

from hypothesis import HealthCheck, settings
from support import TESTS

from tcsys.tracks.tables import to_csv

# Folders of made-up files with the quirks of real ones.
CASES = TESTS / "data/cases"
CMA = """\
66666 0000    2 0001 1801 0 6 Alpha                              20190319
2017123018 1  96 1351 1006       0
2018010100 2 100 1815  998      18   20
66666 0000    1 0001 0000 0 6 (nameless)(-)1                     20190319
2018010100 1 120 1400 1002      12
"""
JMA = """\
66666 9923  003 0030 9923 0 6                BETA              20000217
99123118 002 2 087 1429 1006
00010100 002 2 088 1425 1004     000
00010106 002 3 089 1417  998     035     00000 0000 80210 0150         #
"""
BDECK = """\
SH, 04, 2018123118, , BEST, 0, 120S, 1795E,  35,  998, TS,  34, NEQ, 0, 0, 0, 0, 0, 0, 0, 0, 0, S, 0, , 0, 0, INVEST,
SH, 04, 2019010100,   , BEST,   0, 125S, 1795W,  55,  990, TS,  34, NEQ, 0, 0, 0, 0, 0, 0, 0, 0, 0, S, 0, , 0, 0, GAMMA,
SH, 04, 2019010100,   , BEST,   0, 125S, 1795W,  55,  990, TS,  50, NEQ, 0, 0, 0, 0, 0, 0, 0, 0, 0, S, 0, , 0, 0, GAMMA,
SH, 04, 2019010102, 30, BEST,   0, 126S, 1790W,  55,    0
"""
ADECK = """\
WP, 04, 2019070100, 01, CARQ, -12, 100N, 1300E,  20,    0
WP, 04, 2019070100, 03, AVNO,  24, 150N, 1290E,  40,  995, XX,  34, NEQ
WP, 04, 2019070100, 03, AVNO,  24, 150N, 1290E,  40,  995, XX,  50, NEQ
WP, 04, 2019070100, 03, AVNO,  48,   0N,    0W,   0,    0
WP, 05, 2019070100, 03, AVNO,  72, 200N, 1500E,  40,  995
"""
HURDAT = """\
AL302005,               ZETA,      3,
20051231, 1800,  , TS, 25.7N,   1.5W,  50,  997,   60,   60,    0,    0, -999
20060101, 0030, L, EX, 25.6N, 359.0W, -99, -999,   60,   60,    0,    0, -999
20060101, 0600,  , EX, 25.4N,   2.0E,  45, 1000
"""
CLEAN = """\
storm,name,time,lat,lon,wind_kt,pressure_hpa
A,Delta,2018-09-13T06:00,14.5,185.25,,1004
A,Delta,2018-09-14T00:00,-0.5,135.2,50,990
"""
GUIDANCE = (
    "storm,init,lead,model,lat,lon,spread_km\nA,2020-01-01T00:00,24,m,10,130,5\nA,2020-01-01,48,m,11N,131,\n"
)
IBTRACS = """\
SID,SEASON,NUMBER,BASIN,NAME,ISO_TIME,LAT,LON,WMO_WIND,WMO_PRES
 ,Year, , , , ,degrees_north,degrees_east,kts,mb
2017001N10300,2017,1,NA,NOT_NAMED,2017-08-01 00:00:00,10.0,-60.0, ,1008
2017002N10130,2017,2,WP,EPSILON,2017-08-02 00:00:00,10.0,130.0,35,1000
"""
# Hypothesis's examples of one test share its temporary folder, and overwrite each other's files.
reused_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def save_file(content, name="input.txt"):
    """Write text or bytes to a file in the working folder, and return its name."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def csv_rows(table):
    """The table's lines of CSV, without the header, `wind_minutes` and `stage`."""
    return to_csv(table.drop(columns=["wind_minutes", "stage"], errors="ignore")).splitlines()[1:]
