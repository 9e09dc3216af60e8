"""Namelist templates: what reaches WRF from a user's own, and which changes make a case another one."""

from functools import partial
from pathlib import Path

import f90nml
import pandas as pd
import pytest

from tcsys import UserError
from tcsys.campaign.campaign import Campaign
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.plan import Member, Selection, WrfRun, file_stamps, plan_cases
from tcsys.campaign.state import CaseState, save_state
from tcsys.site.settings import Site
from tcsys.wrf import namelists

# As left by a nested run of another storm.
OWN = """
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
    def cases(text=None, **run):
        if text:
            Path("namelist.input").write_text(text)
        return plan_cases(tracks, Selection(only=["S201800"]), WrfRun(templates=Path.cwd(), **run))

    return cases


def written(case, repairs=0, hour=0):
    start = case.init + pd.Timedelta(hours=hour)
    namelists.write_wrf(case, Path("work"), namelists.CaseInputs(24, 4, 21), (1, 2), repairs, start, 12)
    return f90nml.read("work/namelist.input")


def test_a_users_namelist_keeps_its_science_and_loses_its_old_run(plan):
    (case,) = plan(OWN)
    namelist = written(case)
    physics, domains = namelist["physics"], namelist["domains"]
    assert (physics["mp_physics"], physics["radt"], physics["bl_pbl_physics"]) == ([8, 8], [10, 10], 1)
    assert physics["cu_physics"] == [1, 0]
    assert (domains["e_vert"], domains["max_dom"], domains["e_we"]) == (45, 1, case.domain.e_we)
    assert (domains["dx"], domains["time_step"]) == (27000, case.domain.time_step())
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
    own, paper = plan(text, members=[Member(name="own"), Member(name="paper", physics="paper")])
    assert "mp_physics" not in written(own)["physics"]
    assert written(paper)["physics"]["mp_physics"] == 6


def test_members_reach_the_namelist(plan):
    plain, other = plan(members=[Member(name="a"), Member(name="b", physics="tiedtke", seed=7)])
    assert written(plain)["physics"]["cu_physics"] == 1
    assert "stoch" not in written(plain)
    namelist = written(other, hour=12)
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
    each = [written(case, repairs) for repairs in range(len(namelists.time_steps(case)))]
    assert [(one["domains"]["use_adaptive_time_step"], one["domains"]["time_step"]) for one in each] == tries
    assert {one["physics"]["radt"] for one in each} == {radt}
    assert each[1]["dynamics"]["w_damping"] == 1


@pytest.mark.parametrize(
    ("text", "run", "message"),
    [
        (
            "&domains e_vert = 33, use_adaptive_time_step = T /",
            {},
            "contradicts",
        ),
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

    same = ["! mine" + OWN, OWN.upper(), OWN.replace("2000", "2020").replace("e_we = 74", "e_we = 90")]
    assert {key(text) for text in same} == {key(OWN)} != {key(OWN.replace("radt = 10", "radt = 20"))}


def test_a_change_renames_exactly_the_cases_that_it_affects(tracks):
    two = [Member(name="a"), Member(name="b", physics="mine")]
    Path("physics").mkdir()
    Path("physics/mine.nml").write_text("&physics cu_physics = 6 /")

    def keys(table=tracks, storms=("S201800", "S201801"), members=two):
        cases = plan_cases(table, Selection(only=storms), WrfRun(templates=Path.cwd(), members=members))
        return {case.key: (case.storm, case.member) for case in cases}

    def redone(**changes):
        return {name for key, name in keys(**changes).items() if key not in before}

    before = keys()
    assert redone(storms=["S201801", "S201802"]) == {("S201802", "a"), ("S201802", "b")}
    assert redone(members=[Member(name="c", seed=1), *two]) == {("S201800", "c"), ("S201801", "c")}
    moved = tracks.assign(lat=tracks["lat"] + (tracks["storm"] == "S201801"))
    assert redone(table=moved) == {("S201801", "a"), ("S201801", "b")}
    Path("physics/mine.nml").write_text("&physics cu_physics = 16 /")
    assert redone() == {("S201800", "b"), ("S201801", "b")}


def test_a_status_report_plans_again_only_after_a_template_or_track_file_is_edited(plan):
    paths, planned = CampaignPaths(folder=Path("out"), scratch=Path("scratch")), []

    def campaign():
        stamps = partial(file_stamps, WrfRun(templates=Path.cwd()), ["tracks"])
        return Campaign(lambda: planned.append(1) or plan(), "study", Site(), paths, stamps=stamps)

    def status_plans():
        planned.clear()
        campaign().status()
        return bool(planned)

    Path("tracks").mkdir()
    for name, text in [("tracks/a", "1"), ("tracks/a", "12"), ("tracks/b", "1"), ("namelist.input", OWN)]:
        Path(name).write_text(text)
        assert status_plans()
        save_state(paths.case(plan()[0].key), CaseState(state="done"))
        campaign().run()
        assert not status_plans()
    Path("namelist.input").write_text("broken")
    campaign().cancel()
