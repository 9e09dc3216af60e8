from pathlib import Path

import pytest
from support import tcsys

from tcsys import Study, UserError
from tcsys.core import shipped
from tcsys.models.registry import MODELS
from tcsys.site.settings import load_site
from tcsys.sweep.spaces import first_trial, load_space

STUDY = "tracks: t.csv\nsplit: {train: 2000-2010, test: 2011}\nmodels: [lstm]\n"


def site(text):
    Path("site.yaml").write_text(text)
    return load_site(Path("site.yaml"))


def test_yaml_turns_nothing_into_something_else(monkeypatch):
    monkeypatch.setenv("WORK", "/big disk")
    read = site(
        "scheduler: slurm\naccount: 0123\nscratch: $WORK/x\n"
        "data: {cma: ../in}\nworkers: {partition: no, walltime: 12:00:00}\nsweep:\n"
    )
    assert (read.account, read.workers.partition, read.workers.seconds) == ("0123", "no", 43200)
    assert (read.scratch, read.data["cma"]) == (Path("/big disk/x"), Path.cwd().parent / "in")


def test_a_file_as_people_type_it(monkeypatch):
    monkeypatch.setenv("HOME", "/home/a b")
    monkeypatch.setenv("ODD", "/cost$5")
    read = site(
        "\ufeffscheduler: SLURM\r\nscratch:\u00a0~/my runs\r\ndata: {cma: '${ODD}/x'}\r\n"
        "workers: {jobs: 010, memory_per_core_gb: 5e-1}\r\n"
    )
    assert (read.scheduler, read.workers.jobs, read.workers.memory_per_core_gb) == ("slurm", 10, 0.5)
    assert (read.scratch, read.data["cma"]) == (Path("/home/a b/my runs"), Path("/cost$5/x"))
    monkeypatch.setenv("ODD", "")
    with pytest.raises(UserError, match="ODD is not set"):
        site("scratch: $ODD/runs")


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
        (
            "a: &a [x,x,x,x,x,x,x,x,x]\n"
            + "".join(f"{n}: &{n} [{f'*{m},' * 9}]\n" for m, n in zip("abcdefg", "bcdefgh", strict=True)),
            "more than",
        ),
    ],
)
def test_a_site_mistake_gives_file_and_key(text, message):
    with pytest.raises(UserError, match=message):
        site(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lstm", "lfinformr", "line 3: models: unknown model 'lfinformr'; did you mean 'lfinformer'"),
        ("lstm", "correct-bilstm", "needs a `guidance` section"),
        ("2011", "2009-2012", "split.test: .* must come after"),
        ("2011", "soon", "split.test: 'soon' is not a season"),
        ("tracks: t.csv\n", "", "tracks: this key is required"),
        ("split:", "#", "split: models need `train` and `test`"),
        (STUDY, "tracks: t.csv\nguidance: {source: wrf}", "cases: without a `split`, choose the cases"),
        (
            "[lstm]",
            "[lstm]\ncases: {starts: {A: 2011-08-01T03:00}}",
            "line 4: cases.starts.A: .* not at 00, 06",
        ),
        ("[lstm]", "[lstm]\ncases: {starts: {A: [1/8/2011]}}", "expected a time such as"),
        (
            "[lstm]",
            "[lstm]\ncases: {starts: {A: 2011-08-01}, months: 8}",
            "cases.months: `starts` names every",
        ),
        ("[lstm]", "[lstm]\nwrf: {hours: 24}", "wrf: this section needs"),
        ("[lstm]", "[lstm]\nguidance: {source: wrf}\nwrf: {hours: 24}", "72 h is past the end"),
    ],
)
def test_a_study_mistake_gives_file_and_key(old, new, message):
    Path("s.yaml").write_text(STUDY.replace(old, new))
    with pytest.raises(UserError, match=f"s.yaml.*{message}"):
        Study("s.yaml")


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("widht: 3", "did you mean 'width'"),
        ("width: [8, 1.5]", "whole number"),
        ("dropout: {log: [0, 0.5]}", "above 0"),
        ("dropout: 1", "out of range"),
        ("learning_rate: {normal: [1, 2]}", "expected a value"),
    ],
)
def test_a_search_space_is_checked_before_any_work(space, message):
    Path("s.yaml").write_text(STUDY + "sweep: {spaces: .}")
    Path("recurrent.yaml").write_text(space)
    with pytest.raises(UserError, match=f"recurrent.yaml, line 1: .*{message}"):
        Study("s.yaml")


@pytest.mark.parametrize("spec", [spec for spec in MODELS.values() if spec.space], ids=lambda spec: spec.name)
def test_each_shipped_space_holds_the_defaults(spec):
    first = first_trial(load_space(spec, None), spec.defaults)
    assert first
    assert first.items() <= spec.defaults.items()


def test_a_models_own_space_comes_before_its_familys():
    Path("gru.yaml").write_text("width: 7")
    assert load_space(MODELS["gru"], Path()) == {"width": ("choice", (7,))}
    assert len(load_space(MODELS["lstm"], Path())) > 1


def test_init_writes_valid_studies_and_keeps_edits():
    tcsys("init", "new")
    studies = sorted(Path("new/studies").iterdir())
    assert len(studies) == len(list(shipped.ROOT.glob("studies/*")))
    assert {Study(path).site_path for path in studies} == {Path("new/site.yaml").absolute()}
    Path("new/site.yaml").write_text("account: mine")
    tcsys("init", "new")
    assert Path("new/site.yaml").read_text() == "account: mine"


def test_doctor_names_data_that_cannot_be_used():
    Path("empty").mkdir()
    Path("site.yaml").write_text("data: {geog: empty, GFS: empty, fnl: absent, mine: empty}")
    faults = [line for line in tcsys("doctor", fails=True).stdout.splitlines() if line.startswith("FAULT")]
    assert [line.split()[1] for line in faults] == ["data.geog:", "data.GFS:", "data.fnl:"]
