"""Nests, streams and what is paid for once, in real campaigns whose programs are the stand-ins."""

import re

import pandas as pd
import pytest
from installs import stand_in_install
from support import table, tcsys, wait_for

from tcsys import UserError

FOLLOWING = {"ratio": 3, "size_km": 1300, "follow": True}
# The message that only a vortex-following build of WRF holds.
CAN_FOLLOW = "# vortex center (in nest x and y)"


def use_stand_in(project, wrf=(), **script):
    project.site(wrf=stand_in_install(project.folder / "built", **script) | dict(wrf), workers={"cores": 2})


def run(project):
    campaign = project.open().campaign()
    states = campaign.run()
    return list(states.values()), [campaign.paths.case(case.key) for case in states]


def test_three_levels_are_rehearsed_through_a_blow_up(project):
    project.fast_storm()
    project.campaign_study(1, dx_km=81, nests=[FOLLOWING, FOLLOWING | {"size_km": 500}], output_hours=3)
    project.site(rehearsal={"seconds_per_day": 0, "blow_up_share": 1})
    (state,) = project.open().campaign(rehearse=True).run().values()
    assert [attempt.outcome for attempt in state.attempts] == ["blow-up", "done"]
    assert [fix.grid for fix in state.track.fixes] == [3] * 9


def test_a_build_that_cannot_follow_is_offered_a_fixed_nest_which_hands_its_storm_to_the_parent(project):
    project.fast_storm()
    project.campaign_study(1, hours=48, dx_km=81, nests=[FOLLOWING])
    use_stand_in(project)
    with pytest.raises(UserError, match=r"not built to follow a vortex\. Set `follow: false`"):
        run(project)
    assert "fixed nests only" in tcsys("doctor", "--site", project.folder / "site.yaml").stdout

    project.campaign_study(1, hours=48, dx_km=81, nests=[FOLLOWING | {"follow": False}])
    (state,), _ = run(project)
    grids = [fix.grid for fix in state.track.fixes]
    assert (state.track.ending, grids[0], grids[-1]) == ("complete", 2, 1)
    assert state.nest_events == f"d02 lost the storm at {6 * grids.index(1)} h"
    tcsys("run", project.study_file)
    assert "1 had a nest that lost the storm" in (project.out / "results/scores.md").read_text()
    assert list(table(tcsys("campaign", "status", project.study_file))["nests"]) == [state.nest_events]
    methods = pd.read_csv(project.out / "results/tables/wrf-configuration.csv").set_index("setting")["value"]
    assert methods["Grid d02"] == "27 km, 48 x 48 cells, two-way, fixed"
    assert methods["Microphysics"] == "WSM6 (mp_physics = 6)"


def test_a_case_resumes_only_where_every_grid_has_its_restart_file(project):
    project.campaign_study(1, dx_km=81, nests=[FOLLOWING])
    lose_one = "[ $program != wrf ] || [ -e tried ] || { touch tried; rm $(ls wrfrst_d02* | sed -n 3p); kill -9 $$; }"
    use_stand_in(project, {"restart_hours": 6}, before=CAN_FOLLOW, after=lose_one)
    (state,), _ = run(project)
    assert [attempt.saved_hour for attempt in state.attempts] == [None, 12]
    assert [fix.grid for fix in state.track.fixes] == [2] * 5


def test_a_users_stream_is_kept_and_what_tcsys_sets_is_said_once(project):
    (project.folder / "namelist.input").write_text("&time_control run_hours = 3, auxhist2_interval = 360 /")
    project.campaign_study(2, hours=6, templates=".")
    write_stream = "[ $program != wrf ] || for f in wrfout_*; do cp $f auxhist2${f#wrfout}; done"
    use_stand_in(project, {"keep": "track"}, after=write_stream)
    messages = tcsys("campaign", "run", project.study_file).stderr
    assert messages.count("tcsys sets these itself for each case: run_hours.") == 1
    assert [path.name[:8] for path in project.out.glob("campaign/cases/*/output/*")] == ["auxhist2"] * 4


@pytest.mark.parametrize(("keep", "stops"), [("track", True), ("output", False)])
def test_a_run_stops_once_its_storm_has_left_unless_its_output_is_kept(project, keep, stops):
    # The domain is drawn round a track that stands still, and the idealised storm goes on with its flow.
    project.fast_storm(for_hours=24)
    project.campaign_study(1, hours=72, dx_km=27, domain={"rule": "observed", "margin_km": 300})
    use_stand_in(project, {"keep": keep}, seconds_per_day=4 if stops else 2.5)
    (state,), _ = run(project)
    assert state.track.ending == "left the domain"
    assert len(state.track.fixes) == 2
    assert (state.hour < 72) == stops


def test_lookup_tables_are_computed_once_even_if_the_first_try_is_killed(project):
    (project.folder / "namelist.input").write_text("&physics physics_suite = 'CONUS' /")
    project.campaign_study(3, hours=6, templates=".")
    compute = """
        campaign=${PWD%/scratch/cases/*}
        if [ $program = wrf ] && [ ! -e freezeH2O.dat ]; then
            echo half > freezeH2O.dat
            until [ -e "$campaign/go" ]; do sleep 0.1; done
            echo >> "$campaign/computed"
            mkdir "$campaign/killed" 2> /dev/null && kill -9 $$
            echo whole > freezeH2O.dat
        fi
        [ $program != wrf ] || grep -q whole freezeH2O.dat || exit 1
    """
    use_stand_in(project, before=compute)
    driver = project.start("campaign", "run")
    campaign = project.open().campaign()
    wait_for(lambda: list(campaign.status()["stage"]).count("lookup-tables") == 2)
    assert (
        "computing its microphysics' lookup tables" in tcsys("campaign", "status", project.study_file).stderr
    )
    (project.out / "campaign/go").touch()
    driver.communicate()
    assert list(campaign.status()["state"]) == ["done"] * 3
    assert (project.out / "campaign/computed").read_text() == "\n\n"


def test_another_study_of_the_site_is_estimated_at_the_speed_of_the_first(project):
    def estimate():
        messages = tcsys("submit", project.study_file, "--dry-run", "--out", project.folder / "other").stderr
        return float(re.search(r"about (\S+) core-hours", messages)[1])

    project.campaign_study(1, hours=72, dx_km=27)
    use_stand_in(project)
    at_first = estimate()
    (state,), _ = run(project)
    assert estimate() == pytest.approx(state.core_hours, rel=0.01)
    assert at_first > 3 * state.core_hours
    use_stand_in(project, before="# another build")
    assert estimate() == at_first
