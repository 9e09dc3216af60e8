"""Nests and users' namelists with real WPS and WRF, on synthetic analyses. WRF must be built to follow a vortex."""

import os
import re
import shutil
from pathlib import Path

import f90nml
import netCDF4
import numpy as np
import pytest
from real_wrf import hydra_in_a_job, image_site, install, run_campaign  # noqa: F401
from support import processes_in, tcsys, wait_for

from tcsys import locate
from tcsys.core.sphere import distance_km, wrap_180
from tcsys.cubes.forecast import TrackedRun, wrf_cubes
from tcsys.cubes.settings import CubeSettings
from tcsys.wrf.columns import has_columns
from tcsys.wrf.filenames import wrfout_name
from tcsys.wrf.tracking.tables import tabulate_fixes

pytestmark = pytest.mark.needs("wrf")
FOLLOWING = {"ratio": 3, "size_km": 1200, "follow": True}


def nested_study(project, hours, nests=(FOLLOWING,), **wrf):
    project.fast_storm()
    project.campaign_study(1, hours=hours, dx_km=120, nests=list(nests), **wrf)


def corner(paths, time, grid):
    with netCDF4.Dataset(paths.output / wrfout_name(time, grid)) as file:
        return float(file["XLAT"][0, 0, 0]), float(file["XLONG"][0, 0, 0])


def written_settings(paths, attempt=1):
    return f90nml.read(paths.logs(attempt) / "namelist.input")


def test_the_settings_with_a_column_for_each_grid_are_wrfs():
    built = Path(os.environ["TCSYS_WRF"], "WRF")
    definitions = next(built.rglob("namelist_defines.inc"))
    per_grid = set(re.findall(r"dimension\(max_domains\) *:: *(\w+)", definitions.read_text().lower()))
    statements = definitions.with_name("namelist_statements.inc").read_text().lower()
    settings = re.findall(r"namelist /(time_control|domains|physics|dynamics|stoch|afwa)/ (\w+)", statements)
    assert len(settings) > 1000
    wrong = [key for group, key in settings if has_columns(group, key) != (key in per_grid)]
    # These lost their columns in WRF 4.6.
    assert [key for key in wrong if not key.startswith("nssl_")] == []


@pytest.mark.parametrize("follow", [True, False])
def test_a_nest_is_where_we_think_and_moves_only_if_it_follows(project, follow):
    nested_study(project, 12, [FOLLOWING | {"follow": follow, "size_km": 1200 if follow else 1560}])
    project.site(wrf=install(ranks=1))
    tcsys("submit", project.study_file, "--dry-run")
    case, state, paths = run_campaign(project)
    assert {fix.grid for fix in state.track.fixes} == {2}
    assert state.nest_events == ""
    with netCDF4.Dataset(paths.output / wrfout_name(case.init, 2)) as file:
        lat, lon = case.grids[1].mass_points(case.domain)
        assert np.abs(file["XLAT"][0] - lat).max() < 0.01
        assert np.abs(wrap_180(file["XLONG"][0] - lon)).max() < 0.01
        assert (6, 1, case.time_step() / 3) == (file.MP_PHYSICS, file.CU_PHYSICS, file.DT)
    moved_km = distance_km(*corner(paths, case.init, 2), *corner(paths, case.times[-1], 2))
    assert list(locate(paths.output, case.lat, case.lon)["lat"]) == [fix.lat for fix in state.track.fixes]
    assert (moved_km > 200) if follow else (moved_km == 0)
    for name in ("namelist.wps", "namelist.input"):
        assert (paths.logs(1) / name).read_text() == (project.out / "campaign/dry-run" / name).read_text()


@pytest.mark.needs("slurm", "wrf-image")
def test_three_levels_on_two_ranks_resume_after_their_nests_have_moved(project, slurm):
    nested_study(project, 18, [FOLLOWING | {"size_km": 1440}, FOLLOWING | {"size_km": 440}])
    image_site(project, {"restart_hours": 6})
    case, unbroken, paths = run_campaign(project)
    assert unbroken.attempts[0].ranks == 2
    assert {fix.grid for fix in unbroken.track.fixes} == {3}
    for grid in (2, 3):
        assert distance_km(*corner(paths, case.init, grid), *corner(paths, case.times[2], grid)) > 100
    unbroken_corners = [corner(paths, case.times[-1], grid) for grid in (2, 3)]
    shutil.rmtree(project.out)

    driver = project.start("campaign", "run")
    log = paths.work / "rsl.error.0000"
    hour_13 = f"time {case.times[2].replace(hour=case.times[2].hour + 1):%Y-%m-%d_%H}"
    wait_for(lambda: log.exists() and hour_13 in log.read_text(), 600)
    for process in processes_in(project.folder):
        if process.info["name"] in ("wrf.exe", "wrf"):
            process.kill()
    driver.communicate()
    _, resumed, _ = run_campaign(project)
    assert [(attempt.outcome, attempt.saved_hour) for attempt in resumed.attempts] == [
        ("interrupted", None),
        ("done", 12),
    ]
    ends = (unbroken.track.fixes[-1], resumed.track.fixes[-1])
    apart_km = distance_km(ends[0].lat, ends[0].lon, ends[1].lat, ends[1].lon)
    print(f"The resumed run ends {apart_km:.2f} km from the unbroken one.")
    assert apart_km < case.grids[-1].dx_km
    for grid, unbroken_corner in zip((2, 3), unbroken_corners, strict=True):
        assert (
            distance_km(*unbroken_corner, *corner(paths, case.times[-1], grid))
            < 1.5 * case.grids[grid - 2].dx_km
        )


def test_a_nested_member_with_a_seed_recovers_from_a_blow_up(project):
    (project.folder / "namelist.input").write_text("&dynamics time_step_sound = 2 /")
    nested_study(project, 6, templates=".", members=[{"name": "seeded", "seed": 3}])
    project.site(wrf=install(ranks=1))
    _, state, paths = run_campaign(project)
    assert state.attempts[0].outcome == "blow-up"
    assert written_settings(paths, len(state.attempts))["dynamics"]["epssm"] == [0.5, 0.5]
    assert state.track.fixes[-1].grid == 2


def test_a_nest_that_cannot_go_on_is_recorded_and_the_track_goes_on_in_its_parent(project):
    # The corral leaves the nest hardly any room to move.
    (project.folder / "namelist.input").write_text("&domains corral_dist = 11 /")
    nested_study(project, 24, templates=".", domain={"margin_km": 700, "spread": 0})
    project.site(wrf=install(ranks=1))
    _, state, paths = run_campaign(project)
    assert "MOAD can not move" in (paths.logs(1) / "rsl.error.0000").read_text()
    assert re.fullmatch(
        r"d02 stopped at the outer grid's edge at \d+ h; d02 lost the storm at \d+ h", state.nest_events
    )
    assert (state.track.fixes[0].grid, state.track.fixes[-1].grid) == (2, 1)


@pytest.mark.needs("wrf-python")
def test_a_cube_comes_from_the_finest_grid_that_holds_it(project, tmp_path):
    nested_study(project, 12)
    project.site(wrf=install(ranks=1))
    case, state, paths = run_campaign(project)
    track = tabulate_fixes(state.track.fixes)
    run = TrackedRun(case.storm, case.init, list(paths.output.iterdir()), track, observed_domain=False)
    depths_hpa = []
    for size in (7, 15):
        settings = CubeSettings(size=size, step=1, wrf=["slp"])
        cubes = wrf_cubes([run], [12], settings, tmp_path / "cubes", [os.environ["TCSYS_WRF_PYTHON"]])
        slp, inside = np.load(cubes.file)[0]
        assert inside.all()
        assert slp.argmin() == slp.size // 2
        depths_hpa.append(slp.min() - state.track.fixes[-1].pressure_hpa)
    in_nest, in_parent = depths_hpa
    assert abs(in_nest) < 0.5 < in_parent


def test_a_users_step_streams_fields_and_boundary_zone_are_honoured(project):
    (project.folder / "namelist.input").write_text(
        """
        &time_control
         history_interval = 180, frames_per_outfile = 100, iofields_filename = 'mine.txt', interval_seconds = 10800,
         auxhist7_interval = 60, auxhist7_outname = 'hourly_d<domain>_<date>',
         write_input = T, inputout_interval_h = 3, inputout_end_h = 6,
        /
        &domains time_step = 300 /
        &bdy_control spec_bdy_width = 7, relax_zone = 6 /
        """
    )
    (project.folder / "mine.txt").write_text("+:h:7:PSFC\n-:h:0:QRAIN\n")
    project.campaign_study(1, hours=6, templates=".", output_hours=2)
    project.site(wrf=install(ranks=1, keep="everything"))
    case, state, paths = run_campaign(project)
    assert [case.hour_of(fix.time) for fix in state.track.fixes] == [0, 2, 4, 6]
    assert len(list(paths.output.glob("hourly_d01_*:00:00"))) == 7
    assert list(paths.output.glob("inputout_d01_*"))
    assert len(list(paths.output.glob("history_d01_*:00:00"))) == 3
    with netCDF4.Dataset(max(paths.output.glob("hourly_*"))) as file:
        assert set(file.variables) - {"Times", "XLAT", "XLONG", "XTIME"} == {"PSFC"}
    with netCDF4.Dataset(max(paths.output.glob("history_*"))) as file:
        assert file.DT == 300
        assert {"QCLOUD", "QRAIN"} & set(file.variables) == {"QCLOUD"}
    with netCDF4.Dataset(paths.work / "wrfbdy_d01") as file:
        assert (len(file.dimensions["bdy_width"]), len(file.dimensions["Time"])) == (7, 2)


def test_nwp_diagnostics_reach_the_wrfout_files_of_a_nudged_run(project):
    (project.folder / "namelist.input").write_text(
        """
        &time_control nwp_diagnostics = 1 /
        &fdda
         grid_fdda = 1, gfdda_inname = 'wrffdda_d<domain>', gfdda_interval_m = 360, gfdda_end_h = 72,
         io_form_gfdda = 2, guv = 0.0003,
        /
        """
    )
    nested_study(project, 6, templates=".")
    project.site(wrf=install(ranks=1))
    case, _, paths = run_campaign(project)
    assert {path.name[:6] for path in paths.output.iterdir()} == {"wrfout"}
    with netCDF4.Dataset(paths.output / wrfout_name(case.times[-1], 2)) as file:
        assert file["WSPD10MAX"][:].max() >= np.hypot(file["U10"][:], file["V10"][:]).max() - 0.01 > 10
    with netCDF4.Dataset(paths.output / wrfout_name(case.times[-1], 1)) as file:
        assert file.GRID_FDDA == 1
    assert project.open().wrf_guidance()["basis"].str.contains("nudged to later analyses").all()


def test_a_member_with_a_suite_runs_it_over_the_templates_schemes(project):
    (project.folder / "namelist.input").write_text("&physics cu_physics = 1, ra_lw_physics = 1 /")
    (project.folder / "physics").mkdir()
    (project.folder / "physics/tropical.nml").write_text("&physics physics_suite = 'tropical' /")
    nested_study(
        project,
        6,
        [FOLLOWING | {"cumulus": False}],
        templates=".",
        members=[{"name": "a", "physics": "tropical"}],
    )
    project.site(wrf=install(ranks=1))
    case, _, paths = run_campaign(project)
    table = project.open().outcome().wrf_configuration.set_index("setting")["value"]
    for grid, cumulus in ((1, 16), (2, 0)):
        with netCDF4.Dataset(paths.output / wrfout_name(case.init, grid)) as file:
            assert (cumulus, 4) == (file.CU_PHYSICS, file.RA_LW_PHYSICS)
            for title, option in (
                ("Surface layer", file.SF_SFCLAY_PHYSICS),
                ("Land surface", file.SF_SURFACE_PHYSICS),
            ):
                assert table[title].endswith(f"= {option})")
    assert table["Cumulus"] == "d01: new Tiedtke (cu_physics = 16); d02: none"


def test_a_top_above_the_analyses_is_named(project):
    (project.folder / "namelist.input").write_text("&domains p_top_requested = 1000, e_vert = 45 /")
    project.campaign_study(1, hours=6, templates=".")
    project.site(wrf=install(ranks=1))
    tcsys("campaign", "run", project.study_file, fails=True)
    assert list(project.open().campaign().status()["cause"]) == ["model-top"]


def test_thompsons_tables_are_computed_once(project):
    (project.folder / "namelist.input").write_text("&physics mp_physics = 8 /")
    project.campaign_study(2, hours=6, templates=".")
    project.site(wrf=install(ranks=1), workers={"cores": 2})
    driver = project.start("campaign", "run")
    wait_for(lambda: "lookup tables" in tcsys("campaign", "status", project.study_file).stderr, 120)
    driver.communicate()
    run_campaign(project)
    logs = [path.read_text() for path in project.out.glob("campaign/cases/*/attempt-1/rsl.error.0000")]
    assert sorted("computing freezeH2O" in log for log in logs) == [False, True]
    assert sorted("read freezeH2O.dat instead" in log for log in logs) == [False, True]
