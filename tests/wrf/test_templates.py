"""Namelist templates: what reaches WRF from a user's, and which edits make a case another one."""

import re
import shutil
from pathlib import Path

import f90nml
import pandas as pd
import pytest
import yaml

from tcsys import UserError
from tcsys.campaign.plan import plan_cases
from tcsys.campaign.settings import Member, Selection, WrfRun
from tcsys.core import shipped
from tcsys.wrf import namelists

FOLLOWING = {"ratio": 3, "size_km": 900, "follow": True}
# As left by a run of another storm.
USER_NAMELIST = """
&time_control
 run_hours = 12, start_year = 2000, 2000, restart = .true., debug_level = 0,
/
&domains
 time_step = 90, time_step_fract_num = 0, time_step_fract_den = 1, max_dom = 1,
 e_we = 74, 112, e_vert = 45, 45, dx = 27000, parent_grid_ratio = 1, 3,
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
    assert (domains["dx"], domains["time_step"]) == (27000, 90)
    assert "time_step_fract_num" not in domains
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


def test_nests_call_radiation_as_often_as_their_outer_grid(plan):
    (case,) = plan(nests=[{"size_km": 900}])
    assert written_namelist(case)["physics"]["radt"] == [27, 27]


@pytest.mark.parametrize(
    ("text", "run", "message"),
    [
        ("&domains e_vert = 33, use_adaptive_time_step = T /", {}, "contradicts"),
        ("&domains e_vert = 33 /\n&domains e_vert = 40 /", {}, "&domains stands twice"),
        ("&domains e_vert = 33, use_adaptive_time_step = F /", {"stepping": "adaptive"}, "contradicts"),
        ("&domains e_vert = 'many' /", {}, "e_vert must be whole numbers"),
        ("&domains time_step = 90, 30 /", {}, "time_step must be one whole number"),
        ("&domains time_step = 162 /", {}, "would miss the times .* use 160"),
        ("&domains time_step = 240 /", {}, "past WRF's limit for 27 km; use 160"),
        ("&domains time_step = 90, time_step_fract_num = 1 /", {}, "whole seconds"),
        ("&physics radt = 5,\n&dynamics epssm = 0.3 /", {}, "&dynamics cannot be read"),
        ("&time_control debug_level = 0, 0 /", {}, "debug_level must be one number"),
        ("&domains eta_levels = 1, 0.5, 0 /", {}, "3 values, and there are 33 levels"),
        ("&physics mp_physics = -1 /", {}, "left to a physics_suite"),
        ("&physics mp_physics = 6, 8 /", {"nests": [FOLLOWING]}, "innermost's on all"),
        ("&domains max_dom = 2, parent_grid_ratio = 1, 5 /", {"nests": [FOLLOWING]}, "ratio: 5"),
        ("&domains max_dom = 3, parent_id = 1, 1, 1 /", {}, "d03 and later grids are left out"),
        ("&fdda obs_nudge_opt = 1 /", {}, "observations"),
        ("&time_control nwp_diagnostics = 1, history_interval_h = 1 /", {}, "in minutes"),
        ("&domains dx = 15000 /", {}, "Set `wrf.dx_km: 15`"),
        (None, {"time_step_s": 160, "output_hours": 1}, "wrf.time_step_s is 160 s, .* use 150"),
        (None, {"stepping": "adaptive", "output_hours": 3}, "set `wrf.stepping: fixed`"),
        ("&time_control interval_seconds = 10800 /", {}, "fnl` it must be 21600"),
        ("&time_control iofields_filename = 'mine.txt' /", {}, "mine.txt, which is missing"),
        (
            "&time_control auxhist2_interval = 60, auxhist2_outname = '/a/b_<date>' /",
            {},
            "must have no folder",
        ),
        ("&physics physics_suite = 'arctic' /", {}, "no physics_suite 'arctic'"),
        ("&physics ra_lw_physics = 3 /", {"nests": [FOLLOWING]}, "moves no nest with ra_lw_physics = 3"),
        ("&physics sst_update = 1 /", {"nests": [FOLLOWING]}, "where the nest began"),
        ("&domains e_vert = 33, 45 /", {"nests": [FOLLOWING]}, "the same for every grid"),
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


def test_each_honoured_setting_makes_another_case(plan):
    Path("a.txt").write_text("+:h:0:RAINC")
    Path("b.txt").write_text("+:h:0:RAINNC")
    texts = [
        "&domains time_step = 60 /",
        "&domains time_step = 90 /",
        "&time_control history_interval = 60 /",
        "&time_control history_interval = 180 /",
        "&time_control interval_seconds = 10800 /",
        "&time_control iofields_filename = 'a.txt' /",
        "&time_control iofields_filename = 'b.txt' /",
        "&bdy_control spec_bdy_width = 7 /",
    ]
    usual = plan(analyses="era5")[0].key
    assert plan("&bdy_control spec_bdy_width = 5 /", analyses="era5")[0].key == usual
    keys = [
        plan(output_hours=3, analyses="era5")[0].key,
        *(plan(text, analyses="era5")[0].key for text in texts),
    ]
    assert len({usual, *keys}) == len(texts) + 2


def test_every_setting_is_written_as_given_or_named_to_the_user(plan):
    Path("namelist.wps").write_text(
        "&share max_dom = 1, start_date = '2000-01-01_00:00:00', debug_level = 5 /\n"
        "&geogrid e_we = 74, map_proj = 'polar', ref_lat = 70, geog_data_res = '10m' /\n"
        "&ungrib prefix = 'GFS' /\n&metgrid fg_name = 'GFS' /"
    )
    (case,) = plan(USER_NAMELIST, levels=40)
    namelists.write_wps(case, Path("work"), case.init, case.init)
    written_namelist(case)
    replaced = 0
    for name in ("namelist.input", "namelist.wps"):
        written = f90nml.read(f"work/{name}")
        notices = " ".join(notice for notice in case.templates.notices if notice.startswith(name))
        for group, settings in f90nml.read(name).items():
            for key, value in settings.items():
                if written[group].get(key) != value and key != "cu_physics":
                    assert re.search(rf"\b{key}\b", notices), key
                    replaced += 1
    assert replaced > 10


def test_a_users_namelists_change_the_shipped_ones(plan):
    Path("namelist.wps").write_text("&geogrid geog_data_res = '10m' /")
    (case,) = plan("&dynamics zdamp = 4000. /")
    namelists.write_wps(case, Path("work"), case.init, case.init)
    wps = f90nml.read("work/namelist.wps")
    assert (wps["ungrib"]["pmin"], wps["geogrid"]["geog_data_res"]) == (5000, "10m")
    dynamics = written_namelist(case)["dynamics"]
    assert (dynamics["zdamp"], dynamics["damp_opt"]) == (4000, 3)


def test_pmin_gives_way_to_a_higher_top(plan):
    (case,) = plan("&domains p_top_requested = 2000 /")
    assert case.templates.wps["ungrib"]["pmin"] == 1000
    assert "pmin is 1000 and not 5000" in case.templates.notices[0]


def test_the_shipped_templates_may_be_the_ones_that_the_user_edits(tracks, monkeypatch):
    shutil.copytree(shipped.ROOT / "wrf_templates", "wrf_templates")
    monkeypatch.setattr(shipped, "ROOT", Path.cwd())
    Path("wrf_templates/namelist.input").write_text("&time_control nocolons = T /\n&physics cu_physics = 1 /")
    Path("wrf_templates/namelist.wps").write_text("&geogrid ref_x = 10 /")
    Path("wrf_templates/physics/suite.nml").write_text("&physics physics_suite = 'tropical' /")
    run = WrfRun(templates=Path("wrf_templates").absolute(), members=[Member(name="a", physics="suite")])
    (case,) = plan_cases(tracks, Selection(only=["S201800"]), run)
    namelists.write_wps(case, Path("work"), case.init, case.init)
    written_namelist(case)
    written = Path("work/namelist.input").read_text() + Path("work/namelist.wps").read_text()
    assert not re.search("nocolons|cu_physics|ref_x", written)
    assert "pmin = 5000" in written


def test_a_partial_set_gets_the_other_schemes_and_leaves_a_nests_cumulus_off(plan):
    Path("physics").mkdir()
    Path("physics/partial.nml").write_text("&physics cu_physics = 16 /")
    members = [Member(name="a", physics="partial")]
    (case,) = plan("&physics cu_physics = 1, 0 /", members=members, nests=[FOLLOWING])
    physics = written_namelist(case)["physics"]
    assert (physics["cu_physics"], physics["bl_pbl_physics"]) == ([16, 0], [1, 1])


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ("auxhist2_interval = 60", "auxhist2_d01_2018-06-02_01:00:00"),
        ("history_interval = 60, io_form_history = 102", "history_d01_2018-06-02_01:00:00_0001"),
        (
            "write_input = T, inputout_interval_m = 60, input_outname = 'da_d<domain>_<date>'",
            "da_d01_2018-06-02_01:00:00",
        ),
        ("mean_diag = 1, mean_diag_interval_h = 6", "auxhist5_d01_2018-06-02-21600"),
    ],
)
def test_each_kind_of_stream_is_found_in_the_working_folder(plan, settings, name):
    (case,) = plan(f"&time_control {settings} /")
    written_namelist(case)
    Path("work", name).touch()
    (stream,) = case.streams
    assert [path.name for path in stream.files(Path("work"))] == [name]
    assert not stream.files_after(Path("work"), case.times[1])
    assert bool(stream.files_after(Path("work"), case.init)) == (":" in name)


@pytest.mark.parametrize("setting", ["fg_name = 'FILE', 'SST'", "constants_name = './TAVGSFC'"])
def test_a_source_that_metgrid_would_not_find_is_refused(plan, setting):
    Path("namelist.wps").write_text(f"&metgrid {setting} /")
    with pytest.raises(UserError, match=setting.split()[0]):
        plan()


def test_a_nested_namelist_is_refused_with_the_lines_that_run_it(plan):
    text = """
    &domains
     max_dom = 3, dx = 27000, 9000, 3000, e_we = 200, 202, 202, e_sn = 150, 202, 202, time_step = 120,
     parent_grid_ratio = 1, 3, 3, vortex_interval = 15, 15, 15,
    /
    &physics cu_physics = 16 /
    """
    with pytest.raises(UserError, match="max_dom is 3") as refusal:
        plan(text)
    lines = str(refusal.value).partition("lines:\n")[2]
    (case,) = plan(text, **yaml.safe_load(lines)["wrf"])
    namelist = written_namelist(case)
    domains = namelist["domains"]
    assert (domains["dx"], domains["e_we"][1:], domains["time_step"]) == (
        [27000, 9000, 3000],
        [202, 202],
        120,
    )
    assert domains["vortex_interval"] == [15, 15, 15]
    assert namelist["physics"]["cu_physics"] == [16, 16, 0]
    assert namelist["physics"]["bl_pbl_physics"] == [1, 1, 1]
    assert namelist["physics"]["num_soil_layers"] == 5


@pytest.mark.parametrize(
    ("text", "cumulus", "options"),
    [
        ("&physics cu_physics = 1, 1, 1 /", None, [1, 1, 1]),
        ("&physics cu_physics = 1, 0 /", None, [1, 0, 0]),
        ("&physics cu_physics = 1 /", True, [1, 1, 1]),
        ("&physics physics_suite = 'tropical' /", None, [-1, -1, 0]),
    ],
)
def test_cumulus_is_off_on_a_fine_nest_unless_asked_for(plan, text, cumulus, options):
    (case,) = plan(text, nests=[FOLLOWING, FOLLOWING | {"size_km": 300, "cumulus": cumulus}])
    assert written_namelist(case)["physics"]["cu_physics"] == options


def test_a_members_suite_wins_and_one_that_comes_out_the_same_is_refused(plan):
    Path("physics").mkdir()
    Path("physics/suite.nml").write_text("&physics physics_suite = 'TROPICAL' /")
    members = [Member(name="own"), Member(name="suite", physics="suite")]
    _, suite = plan("&physics mp_physics = 3, cu_physics = 1 /", members=members)
    assert not {"mp_physics", "cu_physics"} & written_namelist(suite)["physics"].keys()

    Path("physics/schemes.nml").write_text(
        "&physics mp_physics = 6, 6, cu_physics = 16, ra_lw_physics = 4, ra_sw_physics = 4, bl_pbl_physics = 1,\n"
        " sf_sfclay_physics = 91, sf_surface_physics = 2, cudt = 0, num_soil_layers = 4 /"
    )
    with pytest.raises(UserError, match="suite and schemes have the same physics"):
        plan(members=[*members, Member(name="schemes", physics="schemes")])


def test_the_step_lands_on_an_hourly_stream(plan):
    assert plan()[0].time_step() == 160
    assert plan("&time_control auxhist2_interval_h = 1 /")[0].time_step() == 150
