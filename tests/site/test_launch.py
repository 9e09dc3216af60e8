"""The command lines that start WPS and WRF."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support import HYDRA_IN_A_JOB

from tcsys import UserError
from tcsys.site import launch
from tcsys.site.settings import Site


def wrf_command(site, ranks=2):
    return launch.wrf_command(Site(**site), ["wrf.exe"], [Path("/data/a b")], ranks)


def test_mpirun_runs_inside_the_image_and_srun_outside(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    inside = wrf_command({"wrf": {"image": "w.sif"}})
    assert inside.arguments[:4] == ["apptainer", "exec", "--bind=/data/a b", "w.sif"]
    assert inside.arguments[-4:] == ["mpirun", "-np", "2", "wrf.exe"]
    assert "SLURM_JOB_ID" not in inside.environment
    site = {
        "scheduler": "slurm",
        "wrf": {"image": "w.sif", "launcher": "srun"},
        "workers": {"nodes": 2, "cores": 4},
    }
    outside = wrf_command(site, 6)
    assert outside.arguments[:3] == ["srun", "--ntasks=6", "--nodes=2-2"]
    assert outside.environment["SLURM_JOB_ID"] == "7"
    assert wrf_command(site, None).arguments[0] == "apptainer"


def test_a_path_that_apptainer_cannot_bind_is_refused():
    with pytest.raises(UserError, match="colon, comma"):
        launch.in_image(Site(), Path("w.sif"), ["true"], [Path("/a,b")])


def test_modules_and_setup_come_first_and_arguments_stay_text():
    site = Site(modules=["mpi/4.1"], wrf={"setup": ["set -- spoilt", "echo setup"]})
    command = launch.wrf_command(site, ["echo", "$(touch x); 'a  b'"], [], None)
    environment = command.environment | {"BASH_FUNC_module%%": '() { echo "$@"; }'}
    output = subprocess.check_output(command.arguments, env=environment, text=True)
    assert output.splitlines() == ["load mpi/4.1", "setup", "$(touch x); 'a  b'"]


@pytest.mark.needs("mpich")
@pytest.mark.parametrize("set_by", ["SLURM", "a module"])
def test_mpich_starts_its_ranks_without_srun_in_a_job(monkeypatch, tmp_path, set_by):
    Path("mpirun").symlink_to(shutil.which("mpirun.mpich"))
    Path("hydra_pmi_proxy").symlink_to(shutil.which("hydra_pmi_proxy"))
    Path("srun").write_text("#!/bin/sh\nkill $PPID\n")
    Path("srun").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    setup = []
    for name, value in HYDRA_IN_A_JOB.items():
        if set_by == "SLURM":
            monkeypatch.setenv(name, value)
        else:
            setup.append(f"export {name}={value}")
    command = launch.wrf_command(Site(wrf={"setup": setup}), ["sh", "-c", "echo $PMI_RANK"], [], 2)
    ranks = subprocess.check_output(command.arguments, env=command.environment, text=True, timeout=20)
    assert sorted(ranks.split()) == ["0", "1"]
