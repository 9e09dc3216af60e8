"""A case's key, which names its folder and so decides whether it is run again."""

from pathlib import Path

from tcsys.campaign.plan import plan_cases
from tcsys.campaign.settings import Member, Selection, WrfRun


def test_a_change_renames_exactly_the_cases_that_it_affects(tracks):
    two_members = [Member(name="a"), Member(name="b", physics="mine")]
    Path("physics").mkdir()
    Path("physics/mine.nml").write_text("&physics cu_physics = 6 /")

    def plan(table=tracks, storms=("S201800", "S201801"), members=two_members):
        return plan_cases(table, Selection(only=storms), WrfRun(templates=Path.cwd(), members=members))

    first_keys = {case.key for case in plan()}

    def new_cases(**changes):
        return {(case.storm, case.member) for case in plan(**changes) if case.key not in first_keys}

    assert new_cases(storms=["S201801", "S201802"]) == {("S201802", "a"), ("S201802", "b")}
    assert new_cases(members=[Member(name="c", seed=1), *two_members]) == {("S201800", "c"), ("S201801", "c")}
    moved = tracks.copy()
    moved.loc[moved["storm"] == "S201801", "lat"] += 1
    assert new_cases(table=moved) == {("S201801", "a"), ("S201801", "b")}
    Path("physics/mine.nml").write_text("&physics cu_physics = 16 /")
    assert new_cases() == {("S201800", "b"), ("S201801", "b")}
