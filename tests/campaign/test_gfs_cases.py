"""The checks before a campaign that is driven by GFS. The cycles are synthetic."""

import shutil
from pathlib import Path

import f90nml
import lookalikes
import pytest
from gfs_study import gfs_cases  # noqa: F401
from support import tcsys

from tcsys import UserError
from tcsys.campaign import preflight
from tcsys.core import grib
from tcsys.wrf.synthetic import idealised


def test_a_later_cycle_cannot_change_a_case(project, gfs_cases):
    first, second = gfs_cases
    campaign = project.open().campaign()

    def conversions():
        """Return each time's conversion, with the bytes that it would be made from."""
        (task,), _ = preflight.prepare([first], campaign.site, campaign.paths, rehearsal=False)
        return {
            time: (conversion, b"".join(grib.read_blocks(conversion.byte_ranges)))
            for time, conversion in task.conversions.items()
        }

    before = conversions()
    files = {piece.path.name for conversion, _ in before.values() for piece in conversion.byte_ranges}
    assert files == {"first-0", "first-6"}
    # The later cycle's analysis is valid at the first case's hour 6, on a finer grid, and sorts first.
    lookalikes.write_gfs(
        second, second.init, 0, project.folder / "gfs/a-later", iDirectionIncrementInDegrees=0.25
    )
    assert conversions() == before
    (project.folder / "gfs/first-6").unlink()
    _, faults = preflight.prepare([first], campaign.site, campaign.paths, rehearsal=False)
    assert "holds hour 6 of the 2019-09-20 00Z cycle" in faults[first.key].detail


def test_a_dry_run_on_one_machine_names_a_missing_hour_and_writes_namelists(project, gfs_cases):
    stderr = tcsys("submit", project.study_file, "--dry-run").stderr
    assert "2 cases cannot run" in stderr
    assert "holds hour 0 of the 2019-09-20 06Z cycle" in stderr
    assert not Path("calls").exists()
    namelist = f90nml.read(project.out / "campaign/dry-run/namelist.input")
    assert (namelist["time_control"]["start_day"], namelist["time_control"]["end_hour"]) == (20, 6)
    assert namelist["domains"]["num_metgrid_levels"] == len(idealised.LEVELS_HPA) + 1
    assert f90nml.read(project.out / "campaign/dry-run/namelist.wps")["geogrid"]["dx"] == 90_000
    shutil.rmtree(project.folder / "gfs")
    (project.folder / "gfs").mkdir()
    with pytest.raises(UserError, match="no case has its analyses"):
        project.open().campaign().check()
