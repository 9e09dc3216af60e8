import subprocess
from pathlib import Path

import pytest
from support import processes_in, wait_for

from tcsys import UserError
from tcsys.site import launch
from tcsys.site.processes import tied
from tcsys.site.settings import Site


def words(site, ranks=2):
    return launch.wrf_command(Site(**site), ["wrf.exe"], [Path("/data/a b")], ranks)


def test_mpirun_runs_inside_the_image_and_srun_outside(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    inside = words({"wrf": {"image": "w.sif"}})
    assert inside.arguments[:4] == ["apptainer", "exec", "--bind=/data/a b", "w.sif"]
    assert inside.arguments[-4:] == ["mpirun", "-np", "2", "wrf.exe"]
    assert "SLURM_JOB_ID" not in inside.environment
    site = {
        "scheduler": "slurm",
        "wrf": {"image": "w.sif", "launcher": "srun"},
        "workers": {"nodes": 2, "cores": 4},
    }
    outside = words(site, 6)
    assert outside.arguments[:3] == ["srun", "--ntasks=6", "--nodes=2-2"]
    assert outside.environment["SLURM_JOB_ID"] == "7"
    assert words(site, None).arguments[0] == "apptainer"


def test_a_path_that_apptainer_cannot_bind_is_refused():
    with pytest.raises(UserError, match="colon, comma"):
        launch.in_image(Path("w.sif"), ["true"], [Path("/a,b")])


def test_modules_and_setup_come_first_and_arguments_stay_text():
    site = Site(modules=["mpi/4.1"], wrf={"setup": ["set -- spoilt", "echo setup"]})
    command = launch.wrf_command(site, ["echo", "$(touch x); 'a  b'"], [], None)
    environment = command.environment | {"BASH_FUNC_module%%": '() { echo "$@"; }'}
    output = subprocess.check_output(command.arguments, env=environment, text=True)
    assert output.splitlines() == ["load mpi/4.1", "setup", "$(touch x); 'a  b'"]


def test_a_tied_child_takes_its_orphans_with_it(tmp_path):
    (folder := tmp_path / "work").mkdir()
    with tied(["bash", "-c", "set -m; sleep 300 & exit"], cwd=folder) as child:
        child.wait()
        assert processes_in(folder)
    wait_for(lambda: not processes_in(folder), 5)
