"""Run the manual's commands and Python as written, on synthetic files with the names that it uses."""

import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import TESTS, biased_guidance, synthetic_tracks
from typer.testing import CliRunner

import tcsys
from tcsys.cli.main import app
from tcsys.core import shipped
from tcsys.models.registry import MODELS
from tcsys.tracks.tables import to_csv

PAGES = [TESTS.parent / "README.md", *sorted((TESTS.parent / "docs").glob("*.md"))]
NEEDS_A_CLUSTER_OR_A_NETWORK = re.compile(r"tcsys (doctor --wrf|fetch|submit|image)\b")


def blocks(page, language):
    return [
        text
        for kind, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
        if kind == language
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("manual")):
        shipped.init(Path())
        for name in ("cma", "bdecks", "adecks", "era5", "my_runs"):
            Path(name).mkdir()
        run = shutil.copy(TESTS / "data/wrfout_idealised.nc", "my_runs/wrfout_d01_start")
        tracks = synthetic_tracks(per_season=3, seasons=range(2012, 2023))
        tracks["storm"] = (
            "WP0" + (tracks["storm"].str[-1].astype(int) + 1).astype(str) + tracks["season"].astype(str)
        )
        Path("cma/tracks.csv").write_text(to_csv(tracks))
        Path("cma/wrf.csv").write_text(to_csv(tcsys.locate(run, 20, 137)))
        Path("bdecks/tracks.csv").write_text(to_csv(tracks))
        Path("live.csv").write_text(to_csv(tracks[-20:-14].drop(columns=["storm", "season"])))
        aids = [
            biased_guidance(tracks, drift).assign(model=name)
            for drift, name in enumerate(["AVNO", "HWRF", "CLIP"])
        ]
        Path("adecks/all.dat").write_text(tcsys.to_atcf(pd.concat(aids)))
        Path("ibtracs.ALL.list.v04r01.csv").write_text(
            "SID,BASIN,ISO_TIME,LAT,LON,REUNION_LAT,REUNION_LON\nA,SI,2017-02-01 00:00:00,-15,60,-15.1,60.2\n"
        )
        axes = {"time": tracks.query("season == 2016")["time"][:3].to_numpy(), "level": [1000, 700, 500, 250]}
        axes |= {"latitude": np.arange(60.0, -21, -2), "longitude": np.arange(0.0, 360, 2)}
        height = xr.DataArray(np.zeros([len(axis) for axis in axes.values()]), axes, attrs={"units": "m"})
        height = height + xr.DataArray([100, 3100, 5800, 10900], {"level": axes["level"]})
        height.assign_attrs(units="m").to_dataset(name="gh").to_netcdf("era5/z.nc")
        Path("site.yaml").write_text("{data: {cma: cma}, rehearsal: {seconds_per_day: 0}}")
        for name in ("study", "gfs", "wrf"):
            Path(f"{name}.yaml").write_text(
                "{tracks: cma, split: {train: 2012-2017, test: 2018}, leads: 24, models: cliper}"
            )
        with Path("studies/rehearsal.yaml").open("a") as study:
            study.write("cases: {months: [4, 5, 1]}\n")
        return Path.cwd()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```" in page.read_text()], ids=lambda page: page.name
)
def test_the_examples_run(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    for line in re.findall(r"^(?:\.venv/bin/)?(tcsys .*)", "".join(blocks(page, "")), re.M):
        command, _, target = line.partition(" && ")[0].partition(" > ")
        _, *given = shlex.split(command, comments=True)
        words = [str(each) for word in given for each in (Path().glob(word) if "*" in word else [word])]
        done = CliRunner().invoke(
            app, words + ["--help"] * bool(NEEDS_A_CLUSTER_OR_A_NETWORK.match(line)), catch_exceptions=False
        )
        assert done.exit_code == 0, line + done.output
        if target:
            assert done.stdout.count("\n") > 1, line
            Path(target).write_text(done.stdout)
    for code in blocks(page, "python"):
        exec(code, {})
    for name in [name for name, spec in MODELS.items() if spec.own and name in page.read_text()]:
        assert tcsys.train(name, tcsys.read_tracks("bdecks"), "2012-2017").fits[0].epoch > 1
        del MODELS[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                path
            )
