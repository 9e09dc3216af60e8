"""Reading a YAML file into settings, with the site file as the example."""

from pathlib import Path

import pytest

from tcsys import UserError
from tcsys.site.settings import load_site


def read_site(text):
    Path("site.yaml").write_text(text)
    return load_site(Path("site.yaml"))


def nested_aliases():
    """Eight short lines, each of which lists the one before it nine times."""
    lines = ["list0: &list0 [x,x,x,x,x,x,x,x,x]"]
    for level in range(1, 8):
        aliases = ",".join([f"*list{level - 1}"] * 9)
        lines.append(f"list{level}: &list{level} [{aliases}]")
    return "\n".join(lines)


def test_yaml_turns_nothing_into_something_else(monkeypatch):
    monkeypatch.setenv("WORK", "/big disk")
    site = read_site(
        "scheduler: slurm\naccount: 0123\nscratch: $WORK/x\n"
        "data: {cma: ../in}\nworkers: {partition: no, walltime: 12:00:00}\nsweep:\n"
    )
    assert (site.account, site.workers.partition, site.workers.walltime_seconds) == ("0123", "no", 43200)
    assert (site.scratch, site.data["cma"]) == (Path("/big disk/x"), Path.cwd().parent / "in")


def test_a_file_as_people_type_it(monkeypatch):
    monkeypatch.setenv("HOME", "/home/a b")
    monkeypatch.setenv("ODD", "/cost$5")
    site = read_site(
        "\ufeffscheduler: SLURM\r\nscratch:\u00a0~/my runs\r\ndata: {cma: '${ODD}/x'}\r\n"
        "workers: {jobs: 010, memory_per_core_gb: 5e-1}\r\n"
    )
    assert (site.scheduler, site.workers.jobs, site.workers.memory_per_core_gb) == ("slurm", 10, 0.5)
    assert (site.scratch, site.data["cma"]) == (Path("/home/a b/my runs"), Path("/cost$5/x"))
    monkeypatch.setenv("ODD", "")
    with pytest.raises(UserError, match="ODD is not set"):
        read_site("scratch: $ODD/runs")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("workers:\n\tjobs: 2", "line 2: .*not tabs"),
        ("data:\n  cma: *.txt", "line 2: .*quote a value"),
        ("scratch: ~no-such-user/x", "~no-such-user cannot be expanded"),
        ("scratch: ${HOME:-/tmp}/x", "cannot be expanded"),
        pytest.param("#" * 2**20 + "\n", "limit of 1 MiB", id="large"),
        (
            "workers:\n  jobs: 2\n  partiton: x",
            "site.yaml, line 3: workers.partiton: .*did you mean 'partition'",
        ),
        ("workers:\n  jobs: many", "line 2: workers.jobs: .*integer.*'many'"),
        ("account: a\naccount: b", "line 2: the key 'account' is given twice"),
        ("account: 'a; rm x'", "account: expected a name"),
        ("workers: {walltime: 90}", "workers.walltime: expected a time"),
        ("scratch: $NOT_SET_ANYWHERE", "NOT_SET_ANYWHERE is not set"),
        ("wrf: {launcher: srun}", "wrf.launcher: srun needs"),
        ("scheduler: slurm\nworkers: {nodes: 2}", "line 2: workers.nodes: only"),
        ("workers: {partition: cpu}", "scheduler: an account or partition is named"),
        ("- a list", "expected `key: value`"),
        ("a: [1,\nb: 2", "site.yaml, line 2"),
        ("a: &a [*a]", "nested too deeply"),
        pytest.param(nested_aliases(), "more than", id="aliases"),
    ],
)
def test_a_site_mistake_gives_file_and_key(text, message):
    with pytest.raises(UserError, match=message):
        read_site(text)
