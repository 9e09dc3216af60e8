import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tcsys import UserError
from tcsys.core import lease

HOLD = """
import sys, time, pathlib
from tcsys import lease
with lease.acquire(pathlib.Path("seat")) as held:
    print(bool(held), flush=True)
    sys.stdin.read()
"""


def contender():
    return subprocess.Popen(
        [sys.executable, "-c", HOLD], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def test_one_of_many_wins_and_its_death_frees_the_lease():
    rivals = [contender() for _ in range(6)]
    assert sorted(rival.stdout.readline() for rival in rivals) == ["False\n"] * 5 + ["True\n"]
    with pytest.raises(UserError, match="taken: process"), lease.exclusive(Path("seat"), "taken"):
        pass
    for rival in rivals:
        rival.kill()
        rival.communicate()
    assert lease.holder(Path("seat")) is None


def test_a_holder_on_another_machine_counts_until_it_falls_silent():
    Path("seat").mkdir()
    Path("seat/1").write_text(json.dumps(["elsewhere", 1, 0, "77"]))
    assert lease.holder(Path("seat")).job == "77"
    os.utime("seat/1", (0, time.time() - lease.EXPIRY_S - 1))
    with lease.acquire(Path("seat")) as held:
        assert held.held()


def test_a_holder_that_was_replaced_is_ended():
    with contender() as sleeper:
        assert sleeper.stdout.readline() == "True\n"
        Path("seat/2").touch()
        assert sleeper.wait(4 * lease.BEAT_S) == -15


def test_a_link_that_nfs_reports_as_failed_is_still_held(monkeypatch):
    link = Path.hardlink_to

    def link_twice(path, target):
        link(path, target)
        link(path, target)

    monkeypatch.setattr(Path, "hardlink_to", link_twice)
    with lease.acquire(Path("seat")) as held:
        assert held


def test_a_damaged_lease_is_free_and_so_is_a_copy_of_a_held_one():
    with lease.acquire(Path("seat")):
        shutil.copytree("seat", "copy")
        assert lease.holder(Path("seat")).pid == os.getpid()
        assert lease.holder(Path("copy")) is None
    Path("copy/2").write_text('["host", 12')
    with lease.acquire(Path("copy")) as held:
        assert held
