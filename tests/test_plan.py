from pathlib import Path

import f90nml
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, table, tcsys

from tcsys import UserError, shipped
from tcsys.campaign.plan import DomainRule, Member, Selection, WrfRun, plan_cases
from tcsys.wrf import domain, namelists
from tcsys.wrf.case import Case, Templates


@pytest.fixture
def storm(tracks):
    return tracks[tracks["storm"] == "S201800"].reset_index(drop=True)


def start_steps(storm, winds, **selection):
    cases = plan_cases(storm.assign(wind_kt=winds), Selection(**selection), WrfRun())
    return [storm["time"].searchsorted(case.init) for case in cases]


def test_start_times(storm):
    assert start_steps(storm, [20] * 7 + [40] * 21) == [7]
    assert start_steps(storm, [40] * 28) == [4]
    assert start_steps(storm, [40] * 2 + [20] * 26) == [4]
    assert start_steps(storm, [20] * 7 + [40] * 10 + [20] * 11, every_hours=24) == [7, 11, 15]


def test_selection(tracks):
    def storms(**selection):
        return {case.storm for case in plan_cases(tracks, Selection(seasons="2018", **selection), WrfRun())}

    assert storms(months=[6], exclude=["S201801"], include=["S201005"]) == {"S201800", "S201802", "S201005"}
    with pytest.raises(UserError, match="selects 0 cases"):
        storms(min_wind_m_s=60)
    with pytest.raises(UserError, match=r"cases\.exclude: unknown storm"):
        storms(exclude=["S2018"])


@pytest.mark.parametrize(("rule", "blind"), [("forecast", True), ("observed", False)])
def test_only_the_observed_rule_sees_the_future(storm, rule, blind):
    run = WrfRun(domain=DomainRule(rule=rule))
    (case,) = plan_cases(storm, Selection(), run)
    moved = storm.assign(lon=storm["lon"] + 5 * (storm["time"] > case.init))
    assert (plan_cases(moved, Selection(), run)[0].key == case.key) == blind


@given(st.floats(-45, 45), st.floats(0, 360), st.floats(-40, 40), st.floats(-30, 30))
def test_a_domain_holds_its_points_clear_of_the_boundary(lat, lon, east, north):
    points = domain.likely_positions(lat, lon, east, north, 72, 1)
    grid = domain.around(*points, 100, 27)
    for km, size in zip(grid.to_km(*points), (grid.e_we, grid.e_sn), strict=True):
        room = ((size - 2) / 2 - domain.BOUNDARY_CELLS) * 27 - np.abs(km).max()
        assert 100 <= room < 130
    assert 21600 % grid.time_step() == 0
    assert grid.time_step(0.5) < grid.time_step() <= 162


@given(st.integers(31, 400), st.integers(31, 400), st.integers(1, 128))
def test_a_mesh_fits_wrfs_rule(e_we, e_sn, ranks):
    x, y = domain.Domain(lat=0, lon=0, e_we=e_we, e_sn=e_sn, dx_km=27).mesh(ranks)
    assert min(ranks, 2) <= x * y <= ranks
    assert min(e_we // x, e_sn // y) >= 10


def test_a_templates_settings_name_a_case_and_its_comments_do_not(storm):
    def key():
        return plan_cases(storm, Selection(), WrfRun(templates=Path.cwd()))[0].key

    text, before = (shipped.ROOT / "wrf_templates/namelist.input").read_text(), key()
    Path("namelist.input").write_text("! mine\n" + text)
    assert key() == before
    Path("namelist.input").write_text(text.replace("radt = 27", "radt = 60"))
    assert key() != before


def test_members_reach_the_namelist(storm):
    run = WrfRun(members=[Member(name="a"), Member(name="b", physics="tiedtke", seed=7)])
    written = []
    for case in plan_cases(storm, Selection(), run):
        restart = case.init + pd.Timedelta(hours=12)
        namelists.write_wrf(case, Path(), namelists.Inputs(24, 4, 21), (1, 2), 1, restart, 12)
        written.append(f90nml.read("namelist.input"))
    assert [each["physics"]["cu_physics"] for each in written] == [1, 16]
    assert "stoch" not in written[0]
    assert written[1]["stoch"]["nens"] == 7
    assert written[1]["time_control"]["restart"] is True
    assert written[1]["domains"]["time_step"] <= 108
    assert written[1]["dynamics"]["w_damping"] == 1


@pytest.mark.needs("data")
def test_the_papers_study_has_453_cases():
    cases = table(
        tcsys("cases", shipped.ROOT / "studies/track-correction.yaml", "--tracks", DATA / "best_track/cma")
    )
    assert (len(cases), (cases["init"] >= "2018").sum()) == (453, 104)


def test_a_cases_folder_keeps_its_name():
    """If this name changes, every finished run that users have stored is orphaned."""
    templates = Templates(wps={}, wrf={"domains": {"e_vert": 33}}, vtable="", output_fields=("P",))
    grid = domain.Domain(lat=20, lon=135, e_we=81, e_sn=61, dx_km=27)
    start = {"init": "2018-08-01T00:00", "lat": 18.5, "lon": 137.1, "east_km_h": -12.25, "north_km_h": 3}
    case = Case(
        storm="A/1", member="control", hours=72, domain=grid, analyses="fnl", templates=templates, **start
    )
    assert case.key == "A_1_2018080100_control-2346ad23b0"
