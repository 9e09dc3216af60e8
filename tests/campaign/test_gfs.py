"""Cases that are driven by a GFS cycle. The cycles are synthetic, unless a test needs the public data."""

import shutil
import tarfile
from datetime import datetime, timedelta
from pathlib import Path

import eccodes
import f90nml
import lookalikes
import pytest
from hypothesis import given
from hypothesis import strategies as st
from installs import stand_in_install
from support import DATA, tcsys

from tcsys import UserError
from tcsys.campaign import preflight
from tcsys.campaign.doctor import idealised_case
from tcsys.core import grib
from tcsys.core.storage import read_record
from tcsys.wrf.analyses import gfs_index
from tcsys.wrf.analyses.gfs import GfsArchive
from tcsys.wrf.case import AnalysisTime
from tcsys.wrf.synthetic import idealised
from tcsys.wrf.vtable import Vtable

CASE = idealised_case().model_copy(update={"analyses": "gfs", "hours": 6})
CYCLE = CASE.init
SIX_HOURS = timedelta(hours=6)
REAL_FILE = DATA / "real_case/gfs.t00z.pgrb2.1p00.f024"


def survey(case=CASE):
    return GfsArchive(Path("gfs"), case.templates).survey(case.analysis_times)


def fields(pieces, *keys):
    """As ecCodes reads them."""
    Path("taken").write_bytes(b"".join(grib.contents(pieces)))
    return [
        tuple(eccodes.codes_get(each, key) for key in keys) for each in lookalikes._messages(Path("taken"))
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
    pieces, faults = survey()
    assert not faults
    for when, own in pieces.items():
        taken = fields(own, "validityTime", "shortName", "level")
        assert len(taken) == len(lookalikes._messages(path)) - 2
        assert {time for time, _, _ in taken} == {100 * when.valid.hour}
        assert not [name for _, name, level in taken if name == "absv" or (name, level) == ("gh", 10)]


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
    pieces, _ = survey()
    assert [set(fields(own, "step")) for own in pieces.values()] == [{(0,)}, {(6,)}]


def test_the_finest_whole_grid_is_taken():
    for name, step in (("a", 1.0), ("b", 0.5), ("c-cut", 0.25), ("d-upper-air", 0.25)):
        lookalikes.write_gfs(CASE, CYCLE, 0, Path("gfs", name), iDirectionIncrementInDegrees=step)
    Path("gfs/c-cut").write_bytes(Path("gfs/c-cut").read_bytes()[:-100])
    upper_air = [piece for _, piece in grib.messages(Path("gfs/d-upper-air"))][:100]
    Path("gfs/d-upper-air").write_bytes(b"".join(grib.contents(upper_air)))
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


@pytest.fixture
def forecasts(project, tmp_path):
    """A study with only a campaign: two members, from two starts that are 6 h apart."""
    project.study(
        split=None,
        guidance={"source": "wrf"},
        leads=[6],
        cases={"starts": {"S201911": ["2019-09-20T00:00", "2019092006"]}},
        wrf={
            "analyses": "gfs",
            "hours": 6,
            "dx_km": 90,
            "members": [{"name": "a"}, {"name": "b", "seed": 1}],
        },
    )
    wrf = stand_in_install(tmp_path, before=f"echo $program >> {tmp_path}/calls")
    project.site(wrf=wrf, data={"gfs": "gfs", "geog": "geog"})
    idealised.write_geography(project.folder / "geog")
    first, _, second, _ = project.open().campaign().cases
    for hour in (0, 6):
        lookalikes.write_gfs(first, first.init, hour, project.folder / f"gfs/first-{hour}")
    return first, second


def write_cycle(project, case):
    for hour in (0, 6):
        lookalikes.write_gfs(case, case.init, hour, project.folder / f"gfs/a-later-{hour}")


def test_a_later_cycle_cannot_change_a_case(project, forecasts):
    first, second = forecasts
    campaign = project.open().campaign()

    def conversions():
        orders, _ = preflight.prepare([first], campaign.site, campaign.paths, rehearsal=False)
        return {
            time: (each, b"".join(grib.contents(each.pieces))) for time, each in orders[0].conversions.items()
        }

    before = conversions()
    assert {piece.path.name for each, _ in before.values() for piece in each.pieces} == {"first-0", "first-6"}
    # The later cycle's analysis is valid at the first case's hour 6, on a finer grid, and sorts first.
    lookalikes.write_gfs(
        second, second.init, 0, project.folder / "gfs/a-later", iDirectionIncrementInDegrees=0.25
    )
    assert conversions() == before
    (project.folder / "gfs/first-6").unlink()
    _, faults = preflight.prepare([first], campaign.site, campaign.paths, rehearsal=False)
    assert "holds hour 6 of the 2019-09-20 00Z cycle" in faults[first.key].detail


def test_a_campaign_alone_is_scored_as_a_forecast_and_shares_its_conversions(project, forecasts):
    first, second = forecasts
    write_cycle(project, second)
    scores = project.open().run()
    assert set(scores["model"]) == {"wrf-a", "wrf-b", "wrf-mean"}
    assert set(scores["n"]) == {2}
    assert not scores["basis"].fillna("").any()
    assert "hindcast" not in (project.out / "results/scores.md").read_text()
    # The two members share each hour. The two cycles share none, though both have 06Z.
    assert Path("calls").read_text().split().count("ungrib") == 4
    used = [read_record(project.open().campaign().paths.case(case.key).analyses) for case in (first, second)]
    assert [Path(each["2019-09-20T06"]["files"][0]).name for each in used] == ["first-6", "a-later-0"]


def test_a_dry_run_on_one_machine_names_a_missing_hour_and_writes_namelists(project, forecasts):
    told = tcsys("submit", project.study_file, "--dry-run").stderr
    assert "2 cases cannot run" in told
    assert "holds hour 0 of the 2019-09-20 06Z cycle" in told
    assert not Path("calls").exists()
    namelist = f90nml.read(project.out / "campaign/dry-run/namelist.input")
    assert (namelist["time_control"]["start_day"], namelist["time_control"]["end_hour"]) == (20, 6)
    assert namelist["domains"]["num_metgrid_levels"] == len(idealised.LEVELS_HPA) + 1
    assert f90nml.read(project.out / "campaign/dry-run/namelist.wps")["geogrid"]["dx"] == 90_000
    shutil.rmtree(project.folder / "gfs")
    (project.folder / "gfs").mkdir()
    with pytest.raises(UserError, match="no case has its analyses"):
        project.open().campaign().check()


@pytest.mark.needs("data")
def test_a_real_files_headers_are_read_as_eccodes_reads_them():
    with REAL_FILE.open("rb") as file:
        read = grib.reader(file.fileno())
        messages = list(grib.messages(REAL_FILE))
        ours = [header for _, message in messages for header in grib.headers(read, message)]
        assert grib.grid_step(read, messages[0][1]) == 1
    keys = (
        "discipline",
        "parameterCategory",
        "parameterNumber",
        "forecastTime",
        "generatingProcessIdentifier",
    )
    assert [(*each.parameter, each.lead_minutes / 60, each.process) for each in ours] == fields(
        [message for _, message in messages], *keys
    )


@pytest.mark.needs("data")
def test_a_real_files_index_chooses_what_its_headers_do():
    Path("gfs").mkdir()
    Path("gfs/real").symlink_to(REAL_FILE)
    when = AnalysisTime(datetime(2022, 11, 7), datetime(2022, 11, 8))
    pieces = GfsArchive(Path("gfs"), CASE.templates).pieces(when)
    # Five fields on 23 levels, 11 at the surface, and the temperature and water of four soil layers.
    assert len(fields(pieces, "shortName")) == 115 + 11 + 8
    ranges = gfs_index.byte_ranges(lookalikes.index_of(REAL_FILE), Vtable(CASE.templates))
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
    lines = [
        f"{number + 1}{f'.{part}' if len(message) > 1 else ''}:{10 * number}:d=2018080100:{field}:"
        for number, message in enumerate(messages)
        for part, field in enumerate(message, 1)
    ]
    ranges = gfs_index.byte_ranges("\r\n".join(lines), Vtable(CASE.templates))
    chosen = [byte // 10 for start, end in ranges for byte in range(start, end or 10 * len(messages), 10)]
    wanted = [number for number, message in enumerate(messages) if any(map(INDEX_FIELDS.get, message))]
    assert chosen == (wanted or list(range(len(messages))))


def test_a_vtable_with_a_field_of_its_own_gets_the_whole_file():
    own = CASE.templates.vtable + "     |  100 |    * |      | QC | kg kg-1 | cloud | 0 | 1 | 22 | 100 |\n"
    vtable = Vtable(CASE.templates.model_copy(update={"vtable": own}))
    assert gfs_index.byte_ranges("1:0:d=1:CLMR:50 mb:anl:\n2:9:d=1:TMP:50 mb:anl:", vtable) == [(0, None)]
