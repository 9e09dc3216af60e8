"""Run the manual's commands and Python as written, and check that they give what the manual promises.

The input files are synthetic, and have the names that the manual uses.
"""

import io
import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path
from unittest import mock

import f90nml
import numpy as np
import pandas as pd
import pytest
import typer
import xarray as xr
import yaml
from installs import fake_install
from support import TESTS, biased_guidance, synthetic_tracks
from typer.testing import CliRunner

import tcsys
from tcsys.cli.main import app
from tcsys.models.registry import MODELS

DOCS = TESTS.parent / "docs"
PAGES = [TESTS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
# These need WRF, SLURM, Apptainer or a network. Other tests run them, and here their arguments are only parsed.
CANNOT_RUN_HERE = re.compile(r"tcsys (doctor --(wrf|gpu)|fetch|image|submit (?!.*--dry-run))")
AIDS = ["AVNO", "HWRF", "CLIP"]


def code_blocks(page, language):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [text for kind, text in blocks if kind == language]


def commands(page):
    shell = "".join(code_blocks(page, "") + code_blocks(page, "sh"))
    return re.findall(r"^(?:\.venv/bin/)?(tcsys .*)", shell, re.M)


def run(line):
    """Run a command line, with its globs and its redirection to a file, and return its result."""
    command = line.partition(" && ")[0]
    command, _, output_file = command.partition(" > ")
    arguments = []
    for word in shlex.split(command, comments=True)[1:]:
        arguments += map(str, Path().glob(word)) if "*" in word else [word]
    if CANNOT_RUN_HERE.match(line):
        name, *options = arguments
        typer.main.get_command(app).commands[name].make_context(name, options)
        return None
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, line + result.output
    if output_file:
        Path(output_file).write_text(result.stdout)
    return result


class Examples:
    """Runs a page's examples, and holds each command's result and the variables that its Python left."""

    def __init__(self, page):
        self.results = {line: run(line) for line in commands(page)}
        self.variables = {}
        for code in code_blocks(page, "python"):
            exec(code, self.variables)

    def result(self, words):
        """The result of the one command that holds these words."""
        (result,) = [result for line, result in self.results.items() if words in line]
        return result

    def table(self, words):
        return printed_table(self.result(words))


def printed_table(result):
    return pd.read_csv(io.StringIO(result.stdout))


def assert_has_columns(table, kind):
    """The table begins with the columns that docs/data.md gives for its kind."""
    (row,) = re.findall(rf"^\| {kind}\b[^|]* \| `([\w,]+)` \|", (DOCS / "data.md").read_text(), re.M)
    promised = row.split(",")
    assert list(table.columns[: len(promised)]) == promised


def seasons_of(table):
    """The synthetic storms' identifiers end in their season."""
    return set(table["storm"].str[-4:].astype(int))


def check_readme(examples):
    tracks = examples.table("tcsys tracks")
    assert_has_columns(tracks, "track")

    located = examples.table("tcsys locate")
    assert_has_columns(located, "track")
    assert located.loc[0, ["lat", "lon"]].tolist() == pytest.approx([20, 137], abs=0.5)

    guidance = examples.table("tcsys guidance")
    assert_has_columns(guidance, "forecast")
    assert guidance["lat"].tolist() == pytest.approx(located["lat"].tolist())

    forecasts = pd.read_csv("forecasts.csv")
    assert_has_columns(forecasts, "forecast")
    assert seasons_of(forecasts) == set(range(2018, 2023))

    scores = examples.table("tcsys verify")
    assert_has_columns(scores, "score")
    assert set(scores["model"]) == {"gru"}
    assert scores["lead"].tolist() == list(range(6, 73, 6))
    assert scores["tpe_km"].is_monotonic_increasing

    assert "http://" in examples.result("--rehearse").stderr
    check_watching("studies/rehearsal.yaml")


def check_watching(study):
    """Run the commands that docs/cluster.md tabulates, on a finished rehearsal."""
    results = {}
    for line in re.findall(r"^\| `(tcsys campaign .*?)`", (DOCS / "cluster.md").read_text(), re.M):
        filled = line.replace("STUDY", study).replace("[CASE...]", "")
        results[line] = run(f"{filled} --rehearse")
    status = printed_table(results["tcsys campaign status STUDY"])
    assert len(status) == len(tcsys.Study(study).cases())
    assert set(status["state"]) == {"done"}
    assert Path("runs/rehearsal/rehearsal").is_dir()


def check_cluster(examples):
    for name in ("site.yaml", "studies/track-correction.yaml", "jobs/study.sbatch", "wrf_templates", "tune"):
        assert Path("typhoons", name).exists()
    assert re.search(r"^ok +wrf:", examples.results["tcsys doctor"].stdout, re.M)

    cases = examples.table("tcsys cases")
    assert cases["storm"].is_unique
    assert set(cases["hours"]) == {72}

    assert "core-hours" in examples.result("--dry-run").stderr
    dry_run = Path("runs/track-correction/campaign/dry-run")
    assert {"namelist.wps", "namelist.input", "Vtable"} <= {file.name for file in dry_run.iterdir()}
    domain = f90nml.read(dry_run / "namelist.input")["domains"]
    assert [domain["e_we"], domain["e_sn"]] == cases.loc[0, ["e_we", "e_sn"]].tolist()
    assert not Path("runs/track-correction/campaign/cases").exists()


def check_data(examples):
    assert set(examples.table("tcsys tracks cma/")["season"]) == set(range(2018, 2023))
    assert examples.table("--agency reunion")[["lat", "lon"]].to_numpy().tolist() == [[-15.1, 60.2]]

    scores = examples.table("tcsys verify")
    assert set(scores["model"]) == {"wrf"}
    # The run's best track is the one that `locate` found in it.
    assert scores["tpe_km"].max() < 1

    (live_storm,) = [text for text in code_blocks(DOCS / "data.md", "") if text.startswith("time,")]
    Path("example.csv").write_text(live_storm)
    track = tcsys.read_tracks("example.csv")
    assert set(track["storm"]) == {"example"}
    assert track["lon"].tolist() == [135.2, 134.1]


def check_fields(examples):
    with xr.open_dataset("cubes.nc") as written:
        assert dict(written["z"].sizes) == {"fix": 3, "level": 4, "dlat": 31, "dlon": 31}
        assert written["level"].to_numpy().tolist() == [1000, 700, 500, 250]
    height = examples.variables["cubes"]["z"]
    assert height.dims == ("fix", "level", "dlat", "dlon")
    assert np.allclose(height, 5800)


def check_models(examples):
    gru = tcsys.TrainedModel.load("gru")
    assert gru.leads == tuple(range(6, 121, 6))
    assert len(gru.fits) == 1
    assert tcsys.TrainedModel.load("blend").metadata["late_aids"] == ["AVNO", "HWRF"]
    assert "basis" not in pd.read_csv("svm.csv")

    blended = pd.read_csv("blend.csv")
    assert set(blended["model"]) == {"correct-blend"}
    assert set(blended["lead"]) == {24, 48, 72}
    assert seasons_of(blended) == {2017, 2018}

    Path("live.dat").write_text(examples.result("--latest").stdout)
    live = tcsys.read_forecasts("live.dat")
    assert set(live["init"]) == {tcsys.read_tracks("live.csv")["time"].max()}
    assert live["wind_kt"].notna().all()
    assert Path("forecast.png").read_bytes().startswith(b"\x89PNG")

    assert examples.variables["forecasts"]["radius90_km"].notna().all()
    plug_in = tcsys.train("dense", tcsys.read_tracks("bdecks"), "2012-2017")
    assert plug_in.parameters["width"] == 64
    assert plug_in.fits[0].epoch > 1


def check_verification(examples):
    scores = pd.read_csv("scores.csv")
    assert set(scores["model"]) == set(AIDS)
    assert (scores.groupby("lead")["n"].nunique() == 1).all()

    reported = pd.read_csv("out/scores.csv").query("lead == 72").set_index("model")
    assert reported.index.tolist() == AIDS
    assert reported.loc["AVNO", "rank"] == "best"
    assert reported.loc["AVNO", "skill_cliper_pct"] > 0
    assert reported.loc["HWRF", "skill_guidance_pct"] < 0

    page = (DOCS / "verification.md").read_text()
    promised = set(re.findall(r"`(\w+\.(?:html|md|csv|parquet))`", page))
    only_from_a_study = {"forecasts.csv", "models.csv", "trials.csv", "cases.csv", "importance.csv"}
    assert {file.name for file in Path("out").glob("[!.]*.*")} == promised - only_from_a_study
    assert {file.suffix for file in Path("out/tables").glob("errors.*")} == {".md", ".tex", ".csv"}
    assert {file.suffix for file in Path("out/figures").glob("error-by-lead.*")} == {".png", ".pdf"}

    assert pd.read_csv("runs/study/results/models.csv")["model"].tolist() == ["cliper"]
    assert set(pd.read_csv("runs/combined/results/models.csv")["study"]) == {"gfs", "wrf"}


CHECKS = {
    "README.md": check_readme,
    "cluster.md": check_cluster,
    "data.md": check_data,
    "fields.md": check_fields,
    "models.md": check_models,
    "verification.md": check_verification,
}


def write_table(table, path):
    Path(path).parent.mkdir(exist_ok=True)
    table.to_csv(path, index=False)


def write_tracks_and_guidance(tracks):
    Path("my_runs").mkdir()
    wrfout = shutil.copy(TESTS / "data/wrfout_idealised.nc", "my_runs/wrfout_d01_start")
    write_table(tracks, "cma/tracks.csv")
    write_table(tcsys.locate(wrfout, 20, 137), "cma/wrf.csv")
    write_table(tracks, "bdecks/tracks.csv")
    write_table(tracks, "tcvitals/fixes.csv")
    write_table(tracks[-20:-14].drop(columns=["storm", "season"]), "live.csv")
    # Each aid drifts further east than the one before, so AVNO is the best.
    aids = [biased_guidance(tracks, drift).assign(model=name) for drift, name in enumerate(AIDS)]
    Path("adecks").mkdir()
    Path("adecks/all.dat").write_text(tcsys.to_atcf(pd.concat(aids)))
    Path("ibtracs.ALL.list.v04r01.csv").write_text(
        "SID,BASIN,ISO_TIME,LAT,LON,REUNION_LAT,REUNION_LON\nA,SI,2017-02-01 00:00:00,-15,60,-15.1,60.2\n"
    )


def write_analyses(times):
    """Level surfaces of geopotential height."""
    levels = [1000, 700, 500, 250]
    profile = xr.DataArray([100.0, 3100, 5800, 10900], {"level": levels}, attrs={"units": "m"})
    height = profile.expand_dims(
        time=times, latitude=np.arange(60.0, -21, -2), longitude=np.arange(0.0, 360, 2)
    )
    Path("era5").mkdir()
    height.transpose("time", "level", ...).to_dataset(name="gh").to_netcdf("era5/z.nc")


def write_site_and_studies():
    run("tcsys init .")
    install = fake_install(Path("install").absolute(), "exit 1")
    site = {"data": {"cma": "cma"}, "wrf": install, "rehearsal": {"seconds_per_day": 0}}
    Path("site.yaml").write_text(yaml.safe_dump(site))
    for name in ("study", "gfs", "wrf"):
        Path(f"{name}.yaml").write_text(
            "{tracks: cma, split: {train: 2012-2017, test: 2018}, leads: 24, models: cliper}"
        )
    # Few storms form in these months, so the rehearsal is short.
    with Path("studies/rehearsal.yaml").open("a") as study:
        study.write("cases: {months: [4, 5, 1]}\n")
    # Idealised analyses need no FNL files and no geography.
    study = Path("studies/track-correction.yaml")
    study.write_text(study.read_text().replace("analyses: fnl", "analyses: idealised"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tracks = synthetic_tracks(per_season=3, seasons=range(2012, 2023))
    number = tracks["storm"].str[-1].astype(int) + 1
    tracks["storm"] = "WP0" + number.astype(str) + tracks["season"].astype(str)
    with chdir(tmp_path_factory.mktemp("manual")):
        write_tracks_and_guidance(tracks)
        write_analyses(tracks.query("season == 2016")["time"][:3].to_numpy())
        write_site_and_studies()
        return Path.cwd()


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name in CHECKS or commands(page) or code_blocks(page, "python")],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    # A page may register a plug-in, which later tests must not see.
    with mock.patch.dict(MODELS):
        examples = Examples(page)
        if check := CHECKS.get(page.name):
            check(examples)


def test_a_study_returns_what_the_api_reference_says(folder, monkeypatch):
    monkeypatch.chdir(folder)
    study = tcsys.Study("study.yaml", out="runs/from-python")
    assert study.sweep()["cliper"].leads == tuple(range(6, 73, 6))

    outcome = study.outcome()
    assert set(outcome.forecasts["split"]) == {"test", "validation"}
    assert {"fold", "seed"} <= set(outcome.forecasts)
    assert outcome.models["state"].tolist() == ["done"]
    assert outcome.trials is None
    assert outcome.cases is None

    campaign = tcsys.Study("studies/track-correction.yaml").campaign()
    assert set(campaign.status()["state"]) == {"pending"}
    assert campaign.retry(cases=(), outdated=False) == 0
    assert isinstance(campaign.logs(cases=()), str)
