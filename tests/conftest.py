"""`@pytest.mark.needs(...)` skips a test whose programs or data are absent, or fails it if TCSYS_REQUIRE lists them."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# The models here are tiny, and threads that wait by spinning are slow on a busy machine. NumPy reads this on import.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import loopback_slurm
import pytest
import support
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def _has_gpu():
    import torch

    return torch.cuda.is_available()


ABSENT = {
    "slurm": loopback_slurm.unavailable,
    "apptainer": lambda: not shutil.which("apptainer") and "Apptainer is not installed",
    "chromium": lambda: not shutil.which("chromium") and "Chromium is not installed",
    "mpich": lambda: not shutil.which("mpirun.mpich") and "Debian's MPICH is not installed",
    "pdflatex": lambda: not shutil.which("pdflatex") and "pdflatex is not installed",
    "strace": lambda: (
        not (shutil.which("strace") and shutil.which("ip") and os.geteuid() == 0)
        and "needs strace, ip and root"
    ),
    "wrf-python": lambda: (
        not ("TCSYS_WRF_PYTHON" in os.environ or importlib.util.find_spec("wrf"))
        and "set TCSYS_WRF_PYTHON to a Python that has wrf-python"
    ),
    "wrf": lambda: (
        "TCSYS_WRF" not in os.environ and "set TCSYS_WRF to a folder with built WRF and WPS folders"
    ),
    "wrf-image": lambda: (
        "TCSYS_WRF_IMAGE" not in os.environ and "set TCSYS_WRF_IMAGE to an image from `tcsys image wrf`"
    ),
    "python-image": lambda: (
        "TCSYS_PYTHON_IMAGE" not in os.environ
        and "set TCSYS_PYTHON_IMAGE to an image from `tcsys image python`"
    ),
    "data": lambda: (
        not support.DATA.is_dir() and f"the public data sets are not in {support.DATA} (TCSYS_DATA)"
    ),
    "gpu": lambda: not _has_gpu() and "there is no GPU",
}


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for thing in mark.args:
            if reason := ABSENT[thing]():
                (pytest.fail if thing in os.environ.get("TCSYS_REQUIRE", "").split(",") else pytest.skip)(
                    reason
                )


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """No test sees the developer's site file, and each may run MPI and Apptainer as a container's root."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TCSYS_SITE", raising=False)
    for name in ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "APPTAINER_NO_PRIVS"):
        monkeypatch.setenv(name, "1")
    # Ranks that spin while they wait are very slow on a busy machine.
    monkeypatch.setenv("OMPI_MCA_mpi_yield_when_idle", "1")
    monkeypatch.setenv("OMPI_MCA_btl", "self,tcp")
    monkeypatch.setenv("OMPI_MCA_btl_tcp_if_include", "lo")
    monkeypatch.setenv("TCSYS_PYTHON", sys.executable)


@pytest.fixture(scope="session")
def _slurm_conf():
    with tempfile.TemporaryDirectory() as folder, loopback_slurm.running(Path(folder)) as conf:
        yield conf


@pytest.fixture
def slurm(_slurm_conf, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(_slurm_conf))
    yield support.Slurm()
    support.Slurm().clear()


@pytest.fixture
def small_disk(tmp_path):
    """A file system of the test's own, of 256 MB, which it may fill."""
    folder = tmp_path / "small-disk"
    folder.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", folder], capture_output=True
    ).returncode:
        pytest.skip("a file system cannot be mounted here")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture(scope="session")
def tracks():
    return support.synthetic_tracks()


@pytest.fixture
def project(tmp_path, tracks):
    return support.Project(tmp_path / "it's a project", tracks)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
