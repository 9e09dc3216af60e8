"""The checks of a GPU, with the real Ray and SLURM, on a stand-in for one or on one that PyTorch cannot use."""

import json
import re

import pytest
import stand_in_gpu
import torch
from support import tcsys

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="PyTorch can use this machine's GPU")


def define_sweep(project):
    project.site(sweep={"cores": 1, "gpus": 1})
    budget = {"trials": 1, "epochs": 2, "seeds": 1}
    project.study(models=["correct-linear"], guidance={"source": "cliper"}, sweep=budget)


@without_gpu
def test_a_sweep_stops_at_a_gpu_that_cannot_be_used(project):
    define_sweep(project)
    failed = tcsys("sweep", project.study_file, fails=True)
    assert re.search(r"cannot use the GPU \(\w+Error: .*download.pytorch.org/whl/cu126", failed.stderr)
    assert not list(project.out.glob("sweeps/*/trials"))


def test_a_sweep_takes_eager_steps_if_graphs_fail_their_check(project, monkeypatch):
    stand_in_gpu.use_in_child_processes(monkeypatch)
    monkeypatch.setenv("STAND_IN_BROKEN_GRAPHS", "1")
    define_sweep(project)
    assert "CUDA graphs failed their check" in tcsys("sweep", project.study_file).stderr
    record = json.loads(next(project.out.glob("sweeps/*/trials/*/trial.json")).read_text())
    assert record["curve"][1] < record["curve"][0]


@without_gpu
@pytest.mark.needs("slurm")
def test_doctor_tries_the_gpu_in_the_sweeps_job(project, slurm):
    project.site(scheduler="slurm", sweep={"partition": "gpu", "gpus": 1, "cores": 1, "memory_gb": 2})
    failed = tcsys("doctor", "--gpu", "--site", project.folder / "site.yaml", fails=True)
    assert re.search(r"^FAULT +gpu \(\S+\): PyTorch \S+ cannot use the GPU", failed.stdout, re.M)


@pytest.mark.needs("gpu")
def test_doctor_passes_each_family_on_a_real_gpu():
    assert len(re.findall(r"^ok +gpu .* speed-up", tcsys("doctor", "--gpu").stdout, re.M)) == 6
