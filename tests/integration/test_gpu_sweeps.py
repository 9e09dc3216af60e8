"""The checks of a GPU, with the real Ray and SLURM, mostly on one that PyTorch cannot use."""

import re

import pytest
import torch
from support import tcsys

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="PyTorch can use this machine's GPU")


@without_gpu
def test_a_sweep_stops_at_a_gpu_that_cannot_be_used(project):
    project.site(sweep={"cores": 1, "gpus": 1})
    project.study(models=["gru"])
    failed = tcsys("sweep", project.study_file, fails=True)
    assert re.search(r"cannot use the GPU \(\w+Error: .*download.pytorch.org/whl/cu126", failed.stderr)
    assert not list(project.out.glob("sweeps/*/trials"))


@without_gpu
@pytest.mark.needs("slurm")
def test_doctor_tries_the_gpu_in_the_sweeps_job(project, slurm):
    project.site(scheduler="slurm", sweep={"partition": "gpu", "gpus": 1, "cores": 1, "memory_gb": 2})
    failed = tcsys("doctor", "--gpu", "--site", project.folder / "site.yaml", fails=True)
    assert re.search(r"^FAULT +gpu \(\S+\): PyTorch \S+ cannot use the GPU", failed.stdout, re.M)


@pytest.mark.needs("gpu")
def test_doctor_passes_each_family_on_a_real_gpu():
    assert len(re.findall(r"^ok +gpu .* speed-up", tcsys("doctor", "--gpu").stdout, re.M)) == 6
