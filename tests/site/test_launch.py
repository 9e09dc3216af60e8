import shutil
import subprocess
from pathlib import Path

import pytest
from installs import PROGRAMS, fake_install
from support import HYDRA_IN_A_JOB, processes_in, wait_for

from tcsys import UserError
from tcsys.site import images, launch
from tcsys.site.install import find_install
from tcsys.site.processes import child_process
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
        launch.in_image(Site(), Path("w.sif"), ["true"], [Path("/a,b")])


def test_modules_and_setup_come_first_and_arguments_stay_text():
    site = Site(modules=["mpi/4.1"], wrf={"setup": ["set -- spoilt", "echo setup"]})
    command = launch.wrf_command(site, ["echo", "$(touch x); 'a  b'"], [], None)
    environment = command.environment | {"BASH_FUNC_module%%": '() { echo "$@"; }'}
    output = subprocess.check_output(command.arguments, env=environment, text=True)
    assert output.splitlines() == ["load mpi/4.1", "setup", "$(touch x); 'a  b'"]


def test_a_tied_child_takes_its_orphans_with_it(tmp_path):
    (folder := tmp_path / "work").mkdir()
    with child_process(["bash", "-c", "set -m; sleep 300 & exit"], cwd=folder) as child:
        child.wait()
        assert processes_in(folder)
    wait_for(lambda: not processes_in(folder), 5)


def test_a_tied_child_gets_the_usual_signals():
    with child_process(["bash", "-c", "ulimit -f 1; exec head -c 9999 /dev/zero > big"]) as child:
        assert child.wait() == -25


@pytest.mark.needs("mpich")
@pytest.mark.parametrize("set_by", ["SLURM", "a module"])
def test_mpich_starts_its_own_ranks_in_a_job(monkeypatch, tmp_path, set_by):
    Path("mpirun").symlink_to(shutil.which("mpirun.mpich"))
    Path("hydra_pmi_proxy").symlink_to(shutil.which("hydra_pmi_proxy"))
    Path("srun").write_text("#!/bin/sh\nkill $PPID\n")
    Path("srun").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    setup = [f"export {name}={value}" for name, value in HYDRA_IN_A_JOB.items()]
    if set_by == "SLURM":
        setup = []
        for name, value in HYDRA_IN_A_JOB.items():
            monkeypatch.setenv(name, value)
    command = launch.wrf_command(Site(wrf={"setup": setup}), ["sh", "-c", "echo $PMI_RANK"], [], 2)
    ranks = subprocess.check_output(command.arguments, env=command.environment, text=True, timeout=20)
    assert sorted(ranks.split()) == ["0", "1"]


@pytest.mark.parametrize("named", ["", "install"])
def test_a_cmake_install_is_found_by_its_source_or_its_own_folder(tmp_path, named):
    fake_install(tmp_path, "exit")
    for program in PROGRAMS:
        (classic,) = tmp_path.glob(f"**/{program}.exe")
        built = tmp_path / classic.relative_to(tmp_path).parts[0] / "install/bin" / program
        built.parent.mkdir(parents=True, exist_ok=True)
        classic.rename(built)
    Path("WRF/run").rename("WRF/install/run")
    folders = {"wrf_dir": tmp_path / "WRF" / named, "wps_dir": tmp_path / "WPS" / named}
    site = Site(wrf={**folders, "launcher": "none", "setup": ["echo a banner"]})
    install = find_install(site)
    assert install.programs["wrf"] == tmp_path / "WRF/install/bin/wrf"
    assert install.programs["ungrib"] == tmp_path / "WPS/install/bin/ungrib"
    assert {name for name, path in install.tables.items() if path.is_file()} == {
        "LANDUSE.TBL",
        "GEOGRID.TBL",
        "METGRID.TBL",
    }
    Path("WPS/geogrid/GEOGRID.TBL.ARW").unlink()
    with pytest.raises(UserError, match="copy it there from WPS's source"):
        find_install(site)


def test_a_missing_or_old_apptainer_is_named(tmp_path):
    with pytest.raises(UserError, match="set `apptainer: singularity`"):
        find_install(Site(apptainer="absent", wrf={"image": tmp_path}))
    Path("singularity").write_text("#!/bin/sh\necho 'Options: --sandbox'\n")
    Path("singularity").chmod(0o755)
    with pytest.raises(UserError, match=r"singularity is too old .* needs Apptainer 1\.2"):
        images.build_wrf(Site(apptainer=str(tmp_path / "singularity")), Path("w.sif"), None, False, None, [])
