import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tcsys import UserError
from tcsys.core import lease

HOLD = """
import pathlib, sys
from tcsys.core import lease
with lease.acquire(pathlib.Path("lease")) as my_lease:
    print(bool(my_lease), flush=True)
    sys.stdin.read()
"""


def start_contender():
    """Start a process that prints whether it got the lease, and keeps it until its input is closed."""
    return subprocess.Popen(
        [sys.executable, "-c", HOLD], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def test_one_of_many_wins_and_its_death_frees_the_lease():
    contenders = [start_contender() for _ in range(6)]
    assert sorted(contender.stdout.readline() for contender in contenders) == ["False\n"] * 5 + ["True\n"]
    with pytest.raises(UserError, match="taken: process"), lease.exclusive(Path("lease"), "taken"):
        pass
    for contender in contenders:
        contender.kill()
        contender.communicate()
    assert lease.holder(Path("lease")) is None


def test_a_holder_on_another_machine_counts_until_it_falls_silent():
    Path("lease").mkdir()
    Path("lease/1").write_text(json.dumps(["elsewhere", 1, 0, "77"]))
    assert lease.holder(Path("lease")).job == "77"
    os.utime("lease/1", (0, time.time() - lease.EXPIRY_S - 1))
    with lease.acquire(Path("lease")) as my_lease:
        assert my_lease.is_held()


def test_a_holder_that_was_replaced_is_ended():
    with start_contender() as process:
        assert process.stdout.readline() == "True\n"
        Path("lease/2").touch()
        assert process.wait(4 * lease.HEARTBEAT_S) == -signal.SIGTERM


def test_a_link_that_nfs_reports_as_failed_is_still_held(monkeypatch):
    link = Path.hardlink_to

    def link_twice(path, target):
        link(path, target)
        link(path, target)

    monkeypatch.setattr(Path, "hardlink_to", link_twice)
    with lease.acquire(Path("lease")) as my_lease:
        assert my_lease


def test_a_damaged_lease_is_free_and_so_is_a_copy_of_a_held_one():
    with lease.acquire(Path("lease")):
        shutil.copytree("lease", "copy")
        assert lease.holder(Path("lease")).pid == os.getpid()
        assert lease.holder(Path("copy")) is None
    Path("copy/2").write_text('["host", 12')
    with lease.acquire(Path("copy")) as my_lease:
        assert my_lease
