"""Real WPS and WRF, on synthetic analyses."""

import os
import re
import shutil
from pathlib import Path

import lookalikes
import netCDF4
import numpy as np
import pytest
from real_wrf import hydra_in_a_job, image_site, install, run_campaign, site  # noqa: F401
from support import processes_in, tcsys, wait_for

from tcsys import TrainedModel
from tcsys.core import shipped
from tcsys.core.sphere import wrap_180
from tcsys.core.storage import read_record
from tcsys.tracks.tables import to_csv
from tcsys.wrf.nests import outer_mass_points
from tcsys.wrf.synthetic.geography import write_geography

pytestmark = pytest.mark.needs("wrf")


def test_doctor(project, site):
    site()
    assert "WRF V4" in tcsys("doctor", "--wrf", "--site", project.folder / "site.yaml").stdout


@pytest.mark.parametrize(("lat", "lon"), [(14, 180), (-25, 0)])
def test_the_grid_is_where_we_think_across_both_meridians(project, tracks, lat, lon):
    storm = tracks[tracks["storm"] == project.storms[-1]]
    start = storm.iloc[4]
    moved = storm.assign(
        lat=lat + np.sign(lat) * (storm["lat"] - start["lat"]), lon=(storm["lon"] - start["lon"] + lon) % 360
    )
    (project.folder / "tracks.csv").write_text(to_csv(moved))
    project.campaign_study(1, hours=6)
    project.site(wrf=install())
    case, _, paths = run_campaign(project)
    assert len(list(paths.output.iterdir())) == 2
    with netCDF4.Dataset(next(paths.output.iterdir())) as file:
        ours = outer_mass_points(case.domain)
        assert np.abs(file["XLAT"][0] - ours[0]).max() < 0.01
        assert np.abs(wrap_180(file["XLONG"][0] - ours[1])).max() < 0.01


@pytest.mark.parametrize("kind", ["fnl", "era5"])
def test_analyses_of_every_era(project, site, kind):
    project.campaign_study(1, hours=12, analyses=kind)
    site(data={kind: kind, "geog": "geog"})
    write_geography(project.folder / "geog")
    getattr(lookalikes, f"write_{kind}")(project.open().campaign().cases[0], project.folder / kind)
    tcsys("submit", project.study_file, "--dry-run")
    _, _, paths = run_campaign(project)
    expected = (project.out / "campaign/dry-run/namelist.input").read_text()
    assert (paths.logs(1) / "namelist.input").read_text() == expected
    assert {source["checksum"][:7] for source in read_record(paths.analyses).values()} == {"sha256:"}


def test_grib1_of_any_process_keeps_its_land_mask_and_a_small_area_is_named(project):
    project.campaign_study(1, hours=6, analyses="fnl")
    project.site(wrf=install(ranks=1), data={"fnl": "fnl", "geog": "geog"})
    write_geography(project.folder / "geog")
    campaign = project.open().campaign()
    (case,) = campaign.cases

    def write(area):
        for time in case.times:
            path = project.folder / f"fnl/fnl_{time:%Y%m%d_%H}_00.grib1"
            lookalikes.write_gfs(area, time, 0, path, edition=1, generatingProcessIdentifier=77)

    write(case.model_copy(update={"domain": case.domain.model_copy(update={"e_we": 4})}))
    tcsys("campaign", "run", project.study_file, fails=True)
    assert list(campaign.status()["cause"]) == ["analysis-area"]
    write(case)
    campaign.retry()
    run_campaign(project)


@pytest.mark.parametrize("full_until", ["the run has ended", "WRF has stepped on"])
def test_a_full_scratch_changes_nothing(project, small_disk, full_until):
    project.campaign_study(1, hours=18)
    project.site(wrf=install(ranks=1, restart_hours=6), scratch=str(small_disk))
    _, clean, _ = run_campaign(project)
    shutil.rmtree(project.out)

    driver = project.start("campaign", "run")
    wait_for(lambda: list(small_disk.glob("*/cases/*/wrfout*")))
    # There is room for the logs and the output, and for half of a restart file.
    with (small_disk / "filler").open("wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(small_disk).free - 8_000_000)
    if full_until == "WRF has stepped on":
        wait_for(lambda: not shutil.disk_usage(small_disk).free)
    else:
        assert "met a full disk" in driver.communicate()[1]
    (small_disk / "filler").unlink()
    driver.wait()
    driver.stderr.close()
    _, state, _ = run_campaign(project)
    assert len(state.attempts) == 2
    assert (state.track, state.repair) == (clean.track, "")


def test_a_limit_on_a_files_size_is_named(project):
    project.campaign_study(1, hours=6)
    project.site(wrf=install(ranks=1, restart_hours=6))
    limited = ["bash", "-c", 'ulimit -f 10000; exec "$@"', "bash"]
    tcsys("campaign", "run", project.study_file, prefix=limited, fails=True)
    assert list(project.open().campaign().status()["cause"]) == ["file-size"]
    project.open().campaign().retry()
    run_campaign(project)


def test_wrfs_own_example_namelists_run_under_a_long_path(project):
    built = Path(os.environ["TCSYS_WRF"])
    shutil.copy(built / "WPS/namelist.wps", project.folder)
    # The example's suite would spend minutes making Thompson's tables.
    text = (built / "WRF/test/em_real/namelist.input").read_text().replace("CONUS", "tropical")
    (project.folder / "namelist.input").write_text(text)
    project.campaign_study(1, hours=6, templates=".")
    assert re.search("max_dom is 2|dx is 30 km", tcsys("cases", project.study_file, fails=True).stderr)
    for name in ("namelist.input", "namelist.wps"):
        lines = (project.folder / name).read_text().splitlines()
        kept_lines = [
            line for line in lines if not re.match(r" *(max_dom|dx|dy|time_step|interval_seconds) ", line)
        ]
        (project.folder / name).write_text("\n".join(kept_lines))
    deep = project.folder.joinpath(*["a long name with spaces"] * 15)
    deep.mkdir(parents=True)
    (deep / "built").symlink_to(built)
    places = {"wrf_dir": str(deep / "built/WRF"), "wps_dir": str(deep / "built/WPS"), "ranks": 1}
    project.site(wrf=places, scratch=str(deep))
    _, _, paths = run_campaign(project)
    with netCDF4.Dataset(next(paths.output.iterdir())) as file:
        assert (file.CU_PHYSICS, file.RA_LW_PHYSICS, file.SF_SURFACE_PHYSICS) == (16, 4, 2)


def test_members_differ(project):
    members = [{"name": "a"}, {"name": "seeded", "seed": 2}, {"name": "tiedtke", "physics": "tiedtke"}]
    project.campaign_study(1, hours=6, members=members)
    project.site(wrf=install(ranks=1))
    run_campaign(project)
    last = project.open().wrf_guidance().query("lead == 6")
    assert last["pressure_hpa"].nunique() == 4


@pytest.mark.parametrize(
    ("stepping", "group", "unstable"),
    [
        # With too few acoustic steps the usual time step is unstable, and a shorter one is not.
        ("fixed", "&dynamics", "time_step_sound = 2"),
        ("adaptive", "&domains", "min_time_step = 2700, max_time_step = 2700"),
    ],
)
def test_a_blow_up_recovers(project, site, stepping, group, unstable):
    text = (shipped.ROOT / "wrf_templates/namelist.input").read_text()
    (project.folder / "namelist.input").write_text(text.replace(group, f"{group}\n {unstable},"))
    project.campaign_study(1, hours=6, templates=".", stepping=stepping)
    site()
    _, state, _ = run_campaign(project)
    assert state.attempts[0].outcome == "blow-up"
    assert "time_step=" in state.repair


def test_an_adaptive_step_resumes_and_writes_on_the_hour(project):
    project.campaign_study(1, hours=36, stepping="adaptive")
    project.site(wrf=install(ranks=1, restart_hours=6))
    driver = project.start("campaign", "run")
    wait_for(lambda: len(list(project.out.glob("campaign/scratch/cases/*/wrfrst*"))) > 1, 300)
    driver.terminate()
    driver.communicate()
    case, state, paths = run_campaign(project)
    assert [attempt.outcome for attempt in state.attempts] == ["interrupted", "done"]
    assert state.attempts[1].saved_hour >= 6
    assert [fix.time for fix in state.track.fixes] == case.times
    steps = re.findall(r"dt= *([\d.]+)", (paths.logs(2) / "rsl.error.0000").read_text())
    assert max(map(float, steps)) > 1.5 * case.time_step()


@pytest.mark.needs("slurm", "wrf-image")
def test_a_case_cut_off_by_the_time_limit_resumes(project, slurm):
    project.campaign_study(1, hours=72, domain={"margin_km": 700, "spread": 0.4})
    image_site(project, {"restart_hours": 6}, {"walltime": "00:01:00"})
    _, state, _ = run_campaign(project)
    assert state.attempts[0].outcome == "interrupted"
    assert state.attempts[-1].saved_hour >= 6
    assert "TIME LIMIT" in "".join(path.read_text() for path in project.out.glob("campaign/workers/*.log"))


@pytest.mark.needs("slurm", "wrf-image")
def test_srun_spreads_a_case_over_two_nodes(project, slurm):
    project.campaign_study(1, hours=6)
    options = [f"--mpi={os.environ.get('TCSYS_PMI', 'pmix')}"]
    image_site(project, {"launcher": "srun", "launcher_options": options}, {"nodes": 2, "cores": 1})
    _, _, paths = run_campaign(project)
    assert (
        "ntasks in Y            2" in (log := (paths.logs(1) / "rsl.error.0000").read_text())
        or "X            2" in log
    )


def test_no_rank_outlives_a_killed_driver(project):
    project.campaign_study(1, hours=72)
    project.site(wrf=install())
    driver = project.start("campaign", "run")
    wait_for(
        lambda: (
            sum(process.info["name"] in ("wrf.exe", "wrf") for process in processes_in(project.folder)) == 2
        )
    )
    driver.kill()
    driver.communicate()
    wait_for(lambda: not processes_in(project.folder), 10)


@pytest.mark.needs("wrf-python")
def test_a_study_blends_its_members_and_reads_their_fields(project):
    project.site(wrf=install(ranks=1))
    members = [{"name": "control"}, {"name": "tiedtke", "physics": "tiedtke"}]
    project.study(
        split={"train": "2018", "test": "2019"},
        cases={"only": [*project.storms[-15:-12], project.storms[-1]]},
        wrf={"analyses": "idealised", "hours": 6, "dx_km": 81, "members": members},
        guidance={"source": "wrf"},
        leads=[6],
        cubes={"size": 7, "wrf": ["slp", {"name": "z", "levels": [500]}]},
        models=["correct-convlstm-wdl", "correct-blend", "correct-kalman"],
        sweep={"trials": 1, "epochs": 2, "seeds": 1},
    )
    assert set(project.open().outcome().models["state"]) == {"running"}
    scores = project.open().run()
    assert {"wrf-idealised-mean", "correct-convlstm-wdl", "correct-blend", "correct-kalman"} <= set(
        scores["model"]
    )
    assert scores["basis"].str.contains("idealised").all()
    cubes = TrainedModel.load(project.out / "models/correct-convlstm-wdl").metadata["cubes"]
    assert cubes["model-fields"]["channels"] == ["wrf:slp", "wrf:z:500", "wrf:inside"]
