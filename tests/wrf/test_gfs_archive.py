"""Finding the hours of a GFS cycle, by GRIB headers and by index files.

The cycles are synthetic, unless a test needs the public data.
"""

import tarfile
from datetime import datetime, timedelta
from pathlib import Path

import eccodes
import lookalikes
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA

from tcsys.campaign.doctor import idealised_case
from tcsys.core import grib
from tcsys.wrf.analyses import gfs_index
from tcsys.wrf.analyses.gfs import GfsArchive
from tcsys.wrf.case import AnalysisTime
from tcsys.wrf.vtable import Vtable

CASE = idealised_case().model_copy(update={"analyses": "gfs", "hours": 6})
CYCLE = CASE.init
SIX_HOURS = timedelta(hours=6)
REAL_FILE = DATA / "real_case/gfs.t00z.pgrb2.1p00.f024"


def survey(case=CASE):
    return GfsArchive(Path("gfs"), case.templates).survey(case.analysis_times)


def read_keys(pieces, *keys):
    """Return the values of `keys` for each message, as ecCodes reads them."""
    path = Path("pieces.grib")
    path.write_bytes(b"".join(grib.read_blocks(pieces)))
    return [
        tuple(eccodes.codes_get(message, key) for key in keys) for message in lookalikes.read_messages(path)
    ]


@pytest.mark.parametrize(
    "name",
    [
        "gfs.20180801/00/atmos/gfs.t00z.pgrb2.0p25.f{:03}",
        "201808/20180801/gfs_4_20180801_0000_{:03}.grb2",
        "201808/20180801/gfs_3_20180801_0000_{:03}.grb",
        "2018/20180801/gfs.0p25.2018080100.f{:03}.grib2",
        "my file {}",
    ],
)
def test_hours_are_found_under_any_name(name):
    for hour in (0, 6):
        path = Path("gfs", name.format(hour))
        lookalikes.write_gfs(CASE, CYCLE, hour, path, edition=1 if name.endswith("grb") else 2)
        Path(f"{path}.idx").write_text("1:0:d=2018080100:HGT:10 mb:anl:\n")
    pieces_by_time, faults = survey()
    assert not faults
    for when, pieces in pieces_by_time.items():
        fields = read_keys(pieces, "validityTime", "shortName", "level")
        assert len(fields) == len(lookalikes.read_messages(path)) - 2
        assert {time for time, _, _ in fields} == {100 * when.valid.hour}
        assert not [name for _, name, level in fields if name == "absv" or (name, level) == ("gh", 10)]


@pytest.mark.parametrize("joined", ["tar", "cat"])
def test_a_cycle_may_be_one_file(joined):
    hours = [Path(f"gfs_4_20180801_0000_{hour:03}.grb2") for hour in (0, 6)]
    for hour, path in zip((0, 6), hours, strict=True):
        lookalikes.write_gfs(CASE, CYCLE, hour, path)
    Path("gfs").mkdir()
    if joined == "cat":
        Path("gfs/cycle").write_bytes(b"".join(path.read_bytes() for path in hours))
    else:
        with tarfile.open("gfs/gfs_4_2018080100.g2.tar", "w") as tar:
            for path in hours:
                tar.add(path)
    pieces_by_time, _ = survey()
    assert [set(read_keys(pieces, "step")) for pieces in pieces_by_time.values()] == [{(0,)}, {(6,)}]


def test_the_finest_whole_grid_is_taken():
    for name, step in (("a", 1.0), ("b", 0.5), ("c-cut", 0.25), ("d-upper-air", 0.25)):
        lookalikes.write_gfs(CASE, CYCLE, 0, Path("gfs", name), iDirectionIncrementInDegrees=step)
    Path("gfs/c-cut").write_bytes(Path("gfs/c-cut").read_bytes()[:-100])
    upper_air = [piece for _, piece in grib.scan_messages(Path("gfs/d-upper-air"))][:100]
    Path("gfs/d-upper-air").write_bytes(b"".join(grib.read_blocks(upper_air)))
    (pieces,) = survey()[0].values()
    assert {piece.path.name for piece in pieces} == {"b"}
    Path("gfs/a").unlink()
    Path("gfs/b").unlink()
    assert "for 2018-08-01 00Z, lacks" in survey()[1][AnalysisTime(CYCLE, CYCLE)].detail


@pytest.mark.parametrize(
    ("name", "cycle", "hour", "keys"),
    [
        ("gfs.t00z.pgrb2.1p00.f006", CYCLE + SIX_HOURS, 0, {}),
        ("gfs.t00z.pgrb2.1p00.f006", CYCLE - SIX_HOURS, 12, {}),
        ("gdas.t00z.pgrb2.1p00.f006", CYCLE, 6, {}),
        ("final", CYCLE, 6, {"generatingProcessIdentifier": 82}),
        ("member", CYCLE, 6, {"productDefinitionTemplateNumber": 1}),
    ],
)
def test_nothing_else_stands_in_for_a_missing_hour(name, cycle, hour, keys):
    lookalikes.write_gfs(CASE, CYCLE, 0, Path("gfs/first"))
    lookalikes.write_gfs(CASE, cycle, hour, Path("gfs", name), **keys)
    (fault,) = survey()[1].values()
    assert fault.detail.startswith("no file in gfs holds hour 6 of the 2018-08-01 00Z cycle")
    assert fault.detail.endswith(name) == (cycle == CYCLE)


@pytest.mark.needs("data")
def test_a_real_files_headers_are_read_as_eccodes_reads_them():
    with REAL_FILE.open("rb") as file:
        read = grib.byte_reader(file.fileno())
        messages = list(grib.scan_messages(REAL_FILE))
        headers = [header for _, message in messages for header in grib.read_headers(read, message)]
        assert grib.grid_step(read, messages[0][1]) == 1
    keys = (
        "discipline",
        "parameterCategory",
        "parameterNumber",
        "forecastTime",
        "generatingProcessIdentifier",
    )
    assert [(*header.parameter, header.lead_minutes / 60, header.process) for header in headers] == read_keys(
        [message for _, message in messages], *keys
    )


@pytest.mark.needs("data")
def test_a_real_files_index_chooses_what_its_headers_do():
    Path("gfs").mkdir()
    Path("gfs/real").symlink_to(REAL_FILE)
    when = AnalysisTime(datetime(2022, 11, 7), datetime(2022, 11, 8))
    pieces = GfsArchive(Path("gfs"), CASE.templates).byte_ranges(when)
    # Five fields on 23 levels, 11 at the surface, and the temperature and water of four soil layers.
    assert len(read_keys(pieces, "shortName")) == 115 + 11 + 8
    ranges = gfs_index.byte_ranges(lookalikes.make_inventory(REAL_FILE), Vtable(CASE.templates))
    assert [(start, end or REAL_FILE.stat().st_size) for start, end in ranges] == [
        piece[1:] for piece in pieces
    ]


INDEX_FIELDS = {
    "UGRD:10 m above ground:6 hour fcst": True,
    "UGRD:100 m above ground:6 hour fcst": False,
    "TMP:50 mb:anl": True,
    "TMP:0.4 mb:anl": False,
    "TMP:30-0 mb above ground:anl": False,
    "TSOIL:0.1-0.4 m below ground:5 day fcst": True,
    "WEASD:surface:0-6 hour acc fcst": False,
    "APCP:surface:6 hour fcst": False,
}


@given(
    st.lists(st.lists(st.sampled_from(list(INDEX_FIELDS)), min_size=1, max_size=2), min_size=1, max_size=12)
)
def test_an_index_gives_each_message_that_holds_a_wanted_field(messages):
    # Each message is 10 bytes long. The fields of a message that has several are numbered 3.1, 3.2 and so on.
    lines = []
    for number, message in enumerate(messages):
        for part, field in enumerate(message, 1):
            label = f"{number + 1}.{part}" if len(message) > 1 else f"{number + 1}"
            lines.append(f"{label}:{10 * number}:d=2018080100:{field}:")
    ranges = gfs_index.byte_ranges("\r\n".join(lines), Vtable(CASE.templates))
    file_size = 10 * len(messages)
    chosen = []
    for start, end in ranges:
        chosen += [byte // 10 for byte in range(start, end or file_size, 10)]
    wanted = [number for number, message in enumerate(messages) if any(map(INDEX_FIELDS.get, message))]
    assert chosen == (wanted or list(range(len(messages))))


def test_a_vtable_with_an_unknown_field_gets_the_whole_file():
    text = CASE.templates.vtable + "     |  100 |    * |      | QC | kg kg-1 | cloud | 0 | 1 | 22 | 100 |\n"
    vtable = Vtable(CASE.templates.model_copy(update={"vtable": text}))
    assert gfs_index.byte_ranges("1:0:d=1:CLMR:50 mb:anl:\n2:9:d=1:TMP:50 mb:anl:", vtable) == [(0, None)]
