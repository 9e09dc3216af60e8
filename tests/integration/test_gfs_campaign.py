"""A campaign that is driven by synthetic GFS cycles, on Dask, with the stand-ins for WPS and WRF."""

from pathlib import Path

import lookalikes
from gfs_study import gfs_cases  # noqa: F401

from tcsys.core.storage import read_record


def test_a_campaign_alone_is_scored_as_a_forecast_and_shares_its_conversions(project, gfs_cases):
    first, second = gfs_cases
    for hour in (0, 6):
        lookalikes.write_gfs(second, second.init, hour, project.folder / f"gfs/a-later-{hour}")
    scores = project.open().run()
    assert set(scores["model"]) == {"wrf-a", "wrf-b", "wrf-mean"}
    assert set(scores["n"]) == {2}
    assert not scores["basis"].fillna("").any()
    assert "hindcast" not in (project.out / "results/scores.md").read_text()
    # The two members share each hour. The two cycles share none, though both have 06Z.
    assert Path("calls").read_text().split().count("ungrib") == 4
    paths = project.open().campaign().paths
    records = [read_record(paths.case(case.key).analyses) for case in (first, second)]
    assert [Path(record["2019-09-20T06"]["files"][0]).name for record in records] == ["first-6", "a-later-0"]
