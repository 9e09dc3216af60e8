"""A campaign of stand-ins that is driven by synthetic GFS cycles."""

import lookalikes
import pytest
from installs import stand_in_install

from tcsys.wrf.synthetic.geography import write_geography


@pytest.fixture
def gfs_cases(project, tmp_path):
    """Write a study of two members from two starts 6 h apart, and return a case of each start.

    Only the first start has its GFS cycle. Each program that runs adds its name to the file `calls`.
    """
    project.study(
        split=None,
        guidance={"source": "wrf"},
        leads=[6],
        cases={"starts": {"S201911": ["2019-09-20T00:00", "2019092006"]}},
        wrf={
            "analyses": "gfs",
            "hours": 6,
            "dx_km": 90,
            "members": [{"name": "a"}, {"name": "b", "seed": 1}],
        },
    )
    wrf = stand_in_install(tmp_path, before=f"echo $program >> {tmp_path}/calls")
    project.site(wrf=wrf, data={"gfs": "gfs", "geog": "geog"})
    write_geography(project.folder / "geog")
    first, _, second, _ = project.open().campaign().cases
    for hour in (0, 6):
        lookalikes.write_gfs(first, first.init, hour, project.folder / f"gfs/first-{hour}")
    return first, second
