"""Cases that release 0.1.0 finished with a user's namelists are not paid for again, and are not passed off as new."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from installs import fake_install
from released import RELEASE

from tcsys import Study


@pytest.fixture(autouse=True)
def _released_campaign():
    shutil.copytree(RELEASE / "campaign", ".", dirs_exist_ok=True)


def campaign():
    return Study("own-namelists.yaml").campaign()


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


def test_they_are_found_and_the_tables_say_how_they_were_run():
    released = pd.read_csv("own-out/guidance.csv")
    assert campaign().check() == 0
    study = Study("own-namelists.yaml")
    assert list(study.wrf_guidance()["lat"]) == pytest.approx(list(released["lat"]), abs=0.01)
    edit("own-namelists.yaml", "train: 2018, ", "")
    outcome = Study("own-namelists.yaml").outcome()
    (note,) = [note for note in outcome.notes if "0.1.0" in note]
    assert all(name in note for name in ("time_step", "history_interval", "pmin"))
    assert "input_from_file" not in note
    assert outcome.wrf_configuration.set_index("setting")["value"]["Time step of d01"] == "540 s"


def test_a_new_case_has_the_namelists_step():
    edit("own-namelists.yaml", "S201900", "S201900, S201901")
    assert [case.time_step() for case in campaign().cases] == [540, 540, 300, 300]
    assert list(campaign().status()["state"]) == ["done", "done", "pending", "pending"]


def test_a_later_edit_is_another_experiment():
    campaign().run()
    edit("templates/namelist.input", "time_step = 300", "time_step = 200")
    assert set(campaign().status()["state"]) == {"pending"}
    edit("templates/namelist.input", "time_step = 200", "time_step = 300")
    assert set(campaign().status()["state"]) == {"done"}


def test_they_can_be_redone_as_outdated(tmp_path):
    Path("site.yaml").write_text(yaml.safe_dump({"wrf": fake_install(tmp_path / "built", "exit")}))
    campaign().run()
    assert campaign().retry(["S201900_2019060200_other"], outdated=True) == 1
    assert list(campaign().status()["state"]) == ["done", "pending"]
    assert [case.time_step() for case in campaign().cases] == [540, 300]
