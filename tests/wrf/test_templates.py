"""Namelist templates: what reaches WRF from a user's, and which edits make a case another one."""

from pathlib import Path

import f90nml
import pandas as pd
import pytest

from tcsys import UserError
from tcsys.campaign.plan import plan_cases
from tcsys.campaign.settings import Member, Selection, WrfRun
from tcsys.wrf import namelists

# As left by a nested run of another storm.
USER_NAMELIST = """
&time_control
 run_hours = 12, start_year = 2000, 2000, history_interval_h = 3, 1, restart = .true.,
/
&domains
 time_step = 18, time_step_fract_num = 1, time_step_fract_den = 2, max_dom = 2,
 e_we = 74, 112, e_vert = 45, 45, dx = 3000, parent_grid_ratio = 1, 3,
/
&physics
 mp_physics = 8, 8, cu_physics(2) = 0, radt = 10, 10,
/
&namelist_quilt
 nio_tasks_per_group = 4,
/
"""


@pytest.fixture
def plan(tracks):
    """Plans one storm's cases, with `text` as the user's namelist.input."""

    def cases(text=None, **run):
        if text:
            Path("namelist.input").write_text(text)
        return plan_cases(tracks, Selection(only=["S201800"]), WrfRun(templates=Path.cwd(), **run))

    return cases


def written_namelist(case, repairs=0, hour=0):
    start = case.init + pd.Timedelta(hours=hour)
    dimensions = namelists.MetgridDimensions(levels=24, soil_levels=4, land_categories=21)
    namelists.write_wrf(case, Path("work"), dimensions, (1, 2), repairs, start, restart_hours=12)
    return f90nml.read("work/namelist.input")


def test_a_users_namelist_keeps_its_science_and_loses_its_old_run(plan):
    (case,) = plan(USER_NAMELIST)
    namelist = written_namelist(case)
    physics = namelist["physics"]
    domains = namelist["domains"]
    assert (physics["mp_physics"], physics["radt"], physics["bl_pbl_physics"]) == ([8, 8], [10, 10], 1)
    assert physics["cu_physics"] == [1, 0]
    assert (domains["e_vert"], domains["max_dom"], domains["e_we"]) == (45, 1, case.domain.e_we)
    assert (domains["dx"], domains["time_step"]) == (27000, case.time_step())
    assert "time_step_fract_num" not in domains
    assert "history_interval_h" not in namelist["time_control"]
    assert namelist["time_control"]["restart"] is False
    assert namelist["namelist_quilt"]["nio_tasks_per_group"] == 0


def test_a_grib1_land_mask_has_one_row_in_the_vtable_that_ungrib_reads(plan):
    (case,) = plan()
    namelists.write_wps(case, Path("work"), case.init, case.init)
    text = Path("work/Vtable").read_text()
    rows = [[cell.strip() for cell in line.split("|")] for line in text.splitlines()]
    assert [row[4] for row in rows if row[0] == "81"] == ["LANDSEA"]
    assert ["2", "0", "218", "1"] in [row[7:11] for row in rows]
    assert len(text) == len(case.templates.vtable)


def test_a_physics_suite_stands_unless_a_member_names_a_set(plan):
    text = "&domains e_vert = 33 /\n&physics physics_suite = 'tropical' /"
    suite, paper = plan(text, members=[Member(name="suite"), Member(name="paper", physics="paper")])
    assert "mp_physics" not in written_namelist(suite)["physics"]
    assert written_namelist(paper)["physics"]["mp_physics"] == 6


def test_members_reach_the_namelist(plan):
    plain, other = plan(members=[Member(name="a"), Member(name="b", physics="tiedtke", seed=7)])
    assert written_namelist(plain)["physics"]["cu_physics"] == 1
    assert "stoch" not in written_namelist(plain)
    namelist = written_namelist(other, hour=12)
    assert (namelist["physics"]["cu_physics"], namelist["stoch"]["nens"]) == (16, 7)
    assert namelist["time_control"]["restart"] is True


@pytest.mark.parametrize(
    ("stepping", "radt", "tries"),
    [
        ("adaptive", 60, [(True, 160), (False, 160), (False, 108), (False, 60)]),
        ("fixed", 27, [(False, 160), (False, 108), (False, 60)]),
    ],
)
def test_each_blow_up_makes_the_step_more_careful(plan, stepping, radt, tries):
    (case,) = plan(stepping=stepping)
    runs = [written_namelist(case, repairs) for repairs in range(len(namelists.time_steps(case)))]
    assert [(run["domains"]["use_adaptive_time_step"], run["domains"]["time_step"]) for run in runs] == tries
    assert {run["physics"]["radt"] for run in runs} == {radt}
    assert runs[1]["dynamics"]["w_damping"] == 1


@pytest.mark.parametrize(
    ("text", "run", "message"),
    [
        ("&domains e_vert = 33, use_adaptive_time_step = T /", {}, "contradicts"),
        ("&domains e_vert = 33 /\n&domains e_vert = 40 /", {}, "&domains stands twice"),
        ("&domains e_vert = 33, use_adaptive_time_step = F /", {"stepping": "adaptive"}, "contradicts"),
        ("&physics radt = 5 /", {}, "needs e_vert"),
        ("radt = 5", {}, "no namelist group"),
        (None, {"members": [Member(name="a", physics="tiedke")]}, "tiedtke"),
        (None, {"members": [Member(name="a"), Member(name="b", physics="paper")]}, "same physics and seed"),
    ],
)
def test_mistakes_are_named(plan, text, run, message):
    with pytest.raises(UserError, match=message):
        plan(text, **run)


def test_only_settings_that_reach_wrf_name_a_case(plan):
    def key(text):
        return plan(text)[0].key

    same = [
        "! mine" + USER_NAMELIST,
        USER_NAMELIST.upper(),
        USER_NAMELIST.replace("2000", "2020").replace("e_we = 74", "e_we = 90"),
    ]
    assert {key(text) for text in same} == {key(USER_NAMELIST)}
    assert key(USER_NAMELIST.replace("radt = 10", "radt = 20")) != key(USER_NAMELIST)
