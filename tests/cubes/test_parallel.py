"""Extracting cubes in several processes."""

import os

import numpy as np
import pytest
from analysis_files import expected, heights, make_cubes, one_process  # noqa: F401

from tcsys import UserError
from tcsys.cubes import parallel


def test_workers_give_the_same_cubes_and_the_same_messages(monkeypatch, expected):
    monkeypatch.setattr(parallel, "worker_count", lambda jobs: min(jobs, 2))
    heights().to_netcdf("a.nc")
    assert np.abs(make_cubes("a.nc").values - expected).max() < 0.01
    heights().assign_attrs(units="dam").to_netcdf("a.nc")
    with pytest.raises(UserError, match=r"^\S+ by its unit.*unit or level$"):
        make_cubes("a.nc")


def test_a_killed_worker_is_reported(monkeypatch):
    monkeypatch.setattr(parallel, "worker_count", lambda jobs: 2)
    with pytest.raises(UserError, match="a worker was killed"):
        parallel.run_all("dying", [lambda: os._exit(9)] * 9)
