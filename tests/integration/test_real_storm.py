"""Real WPS and WRF on one real GFS time and real terrain. Every hour is a copy of that time, so this shows no skill."""

import os
import shutil
import tarfile
from datetime import datetime

import lookalikes
import netCDF4
import pandas as pd
import pytest
import yaml
from real_wrf import hydra_in_a_job, site  # noqa: F401
from support import DATA, table, tcsys

from tcsys.core import shipped
from tcsys.core.sphere import distance_km

pytestmark = pytest.mark.needs("wrf", "data")
REAL = DATA / "real_case"


def test_the_shipped_study_takes_nicole_from_a_gfs_cycle(project, site):
    with tarfile.open(REAL / "geog.tar.xz") as archive:
        archive.extractall(project.folder, filter="data")
    lookalikes.freeze_cycle(
        REAL / "gfs.t00z.pgrb2.1p00.f024", datetime(2022, 11, 8), 12, project.folder / "gfs"
    )
    study = yaml.load((shipped.ROOT / "studies/nicole.yaml").read_text(), yaml.BaseLoader)
    del study["out"], study["wrf"]["templates"]
    study["wrf"] |= {"hours": 12, "domain": {"margin_km": 600}}
    study["split"]["train"] = "2019-2021"
    project.study(**study | {"leads": [6, 12], "sweep": {"trials": 1, "epochs": 1, "seeds": 1}})
    site(data={"gfs": "gfs", "geog": "geog"}, sweep={"cores": 1})

    tcsys("submit", project.study_file, "--dry-run")
    first = tcsys("run", project.study_file)
    scores = table(first).set_index("model")
    assert {"wrf", "gru", "lfinformer"} <= set(scores.index)
    assert scores.loc["wrf", "basis"].isna().all()
    assert scores.loc["gru", "basis"].str.startswith("revised best track").all()
    assert "Nicole" in (project.out / "results/report.html").read_text()

    # The reference is a run that was made by hand, on a larger domain.
    ours = pd.read_csv(project.out / "guidance.csv")
    reference = pd.read_csv(REAL / "nicole_tracks.csv").query("model == 'one-domain-45km' and lead <= 12")
    assert list(ours["lead"]) == [0, 6, 12]
    apart_km = distance_km(*ours[["lat", "lon"]].to_numpy().T, *reference[["lat", "lon"]].to_numpy().T)
    (case,) = project.out.glob("campaign/cases/*")
    with netCDF4.Dataset(min(case.glob("output/*"))) as file:
        # The reference was made by WRF 4.6.1, and another version's storm may be up to a cell away.
        assert apart_km.max() < (30 if "V4.6" in file.TITLE else 45)
        # Hispaniola's mountains.
        assert file["HGT"][:].max() > 500
    for name in ("namelist.wps", "namelist.input"):
        assert (project.out / "campaign/dry-run" / name).read_text() == (
            case / "attempt-1" / name
        ).read_text()

    shutil.rmtree(project.out / "campaign/workers")
    (project.out / "sweeps/ray.log").unlink()
    assert tcsys("run", project.study_file).stdout == first.stdout
    assert not os.path.lexists(project.out / "campaign/workers")
    assert not os.path.lexists(project.out / "sweeps/ray.log")
