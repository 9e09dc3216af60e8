"""Choosing a study's storms, starts and domains from the best tracks."""

from pathlib import Path

import eccodes
import numpy as np
import pandas as pd
import pytest
from support import DATA, table, tcsys

from tcsys import UserError
from tcsys.campaign.plan import plan_cases
from tcsys.campaign.settings import DomainRule, Selection, WrfRun
from tcsys.core import shipped
from tcsys.core.sphere import offset_km, wrap_180
from tcsys.wrf import domain
from tcsys.wrf.case import Case, Templates
from tcsys.wrf.nests import outer_mass_points
from tcsys.wrf.synthetic import idealised


@pytest.fixture
def storm(tracks):
    return tracks[tracks["storm"] == "S201800"].reset_index(drop=True)


def start_steps(storm, winds, **selection):
    """Return the starts that the storm gets with these winds, as numbers of its fixes."""
    cases = plan_cases(storm.assign(wind_kt=winds), Selection(**selection), WrfRun())
    return [storm["time"].searchsorted(case.init) for case in cases]


def test_start_times(storm):
    assert start_steps(storm, [20] * 7 + [40] * 21) == [7]
    assert start_steps(storm, [40] * 28) == [4]
    assert start_steps(storm, [40] * 2 + [20] * 26) == [4]
    assert start_steps(storm, [20] * 7 + [40] * 10 + [20] * 11, every_hours=24) == [7, 11, 15]


def test_named_starts_are_the_only_cases(tracks, storm):
    starts = {"S201800": ["2018-06-03T08:00+08:00", "2018060100", "2018-06-01 06:00", "2018-06-03"]}
    first, second, third = plan_cases(tracks, Selection(starts=starts), WrfRun())
    assert [case.init for case in (first, second, third)] == list(storm["time"][[0, 1, 8]])
    assert (first.east_km_h, first.north_km_h) == (0, 0)
    assert second.north_km_h == pytest.approx((storm["lat"][1] - storm["lat"][0]) * 111.2 / 6, abs=0.1)
    by_rule = plan_cases(storm, Selection(every_hours=6), WrfRun())
    assert third.key in {case.key for case in by_rule}
    with pytest.raises(UserError, match="no fix at 2018-07-01T00:00; its track runs from 2018-06-01T00:00"):
        plan_cases(tracks, Selection(starts={"S201800": "2018-07-01"}), WrfRun())
    with pytest.raises(UserError, match=r"cases\.starts: unknown storm 'S20180'; .* then are S201800,"):
        plan_cases(tracks, Selection(starts={"S20180": "2018-06-03"}), WrfRun())


def test_selection(tracks):
    def storms(**selection):
        return {case.storm for case in plan_cases(tracks, Selection(seasons="2018", **selection), WrfRun())}

    assert storms(months=[6], exclude=["S201801"], include=["S201005"]) == {"S201800", "S201802", "S201005"}
    with pytest.raises(UserError, match="selects 0 cases"):
        storms(min_wind_m_s=60)
    with pytest.raises(UserError, match=r"cases\.exclude: unknown storm"):
        storms(exclude=["S2018"])


@pytest.mark.parametrize(("rule", "same_case"), [("forecast", True), ("observed", False)])
def test_only_the_observed_rule_sees_the_future(storm, rule, same_case):
    run = WrfRun(domain=DomainRule(rule=rule))
    (case,) = plan_cases(storm, Selection(), run)
    other_future = storm.assign(lon=storm["lon"] + 5 * (storm["time"] > case.init))
    assert (plan_cases(other_future, Selection(), run)[0].key == case.key) == same_case


def relocate(storm, hemisphere, east_degrees, start):
    """Return the storm further east and at another time of year, and mirrored if `hemisphere` is -1."""
    return storm.assign(
        lat=hemisphere * storm["lat"],
        lon=(storm["lon"] + east_degrees) % 360,
        time=storm["time"] + (pd.Timestamp(start) - storm["time"].min()),
    )


@pytest.mark.parametrize("rule", ["forecast", "observed"])
@pytest.mark.parametrize("hemisphere", [1, -1])
@pytest.mark.parametrize("start_lon", [0.5, 180.5, 300])
def test_a_case_is_the_same_in_any_basin(storm, rule, hemisphere, start_lon):
    run = WrfRun(domain=DomainRule(rule=rule))
    (home,) = plan_cases(storm, Selection(), run)
    (away,) = plan_cases(relocate(storm, hemisphere, start_lon - home.lon, "2017-12-29"), Selection(), run)
    assert (away.times[0].year, away.times[-1].year) == (2017, 2018)
    assert (away.east_km_h, away.north_km_h) == (home.east_km_h, hemisphere * home.north_km_h)
    assert (away.domain.e_we, away.domain.e_sn) == (home.domain.e_we, home.domain.e_sn)
    assert away.time_step() == home.time_step()
    assert away.domain.lat == pytest.approx(hemisphere * home.domain.lat, abs=0.011)
    assert wrap_180(away.domain.lon - away.lon) == pytest.approx(
        wrap_180(home.domain.lon - home.lon), abs=0.011
    )
    # The domain lies across the meridian near which the storm starts.
    assert np.ptp(np.sign(wrap_180(outer_mass_points(away.domain)[1] - start_lon))) == 2


def test_a_southern_season_spans_new_year(storm):
    starts = {"2017-11-10": 2018, "2018-03-10": 2018, "2018-11-10": 2019}
    tracks = pd.concat(
        relocate(storm, -1, 0, day).assign(storm=day, season=year) for day, year in starts.items()
    )

    def storms(**selection):
        return [case.storm for case in plan_cases(tracks, Selection(**selection), WrfRun())]

    assert storms(seasons="2018") == ["2017-11-10", "2018-03-10"]
    assert storms(months=[11, 12, 1]) == ["2017-11-10", "2018-11-10"]


@pytest.mark.parametrize(("hemisphere", "start_lon"), [(1, 0.5), (-1, 180.5), (-1, 0.5)])
def test_an_idealised_storm_is_a_cyclone_in_any_basin(storm, hemisphere, start_lon):
    elsewhere = relocate(storm, hemisphere, start_lon - storm["lon"][4], "2018-01-01").assign(wind_kt=50)
    (case,) = plan_cases(elsewhere, Selection(), WrfRun(hours=6))
    idealised.write_analysis(case, case.init, Path("analysis"))
    with Path("analysis").open("rb") as file:
        messages = list(iter(lambda: eccodes.codes_grib_new_from_file(file), None))
    low_level = {eccodes.codes_get(message, "shortName"): message for message in messages[90:120]}
    lat = eccodes.codes_get_array(low_level["u"], "latitudes")
    lon = eccodes.codes_get_array(low_level["u"], "longitudes")
    height = eccodes.codes_get_values(low_level["gh"])
    u = eccodes.codes_get_values(low_level["u"])
    v = eccodes.codes_get_values(low_level["v"])
    east, north = offset_km(case.lat, case.lon, lat, lon)
    km = np.hypot(east, north)
    assert km[height.argmin()] < 111
    anticlockwise_wind = (v * east - u * north) / km
    assert hemisphere * anticlockwise_wind[(km > 100) & (km < 250)].mean() > 20


@pytest.mark.needs("data")
@pytest.mark.slow
@pytest.mark.parametrize("study", ["track-correction", "track-correction-nested"])
def test_the_papers_study_has_453_cases(study):
    cases = table(tcsys("cases", shipped.ROOT / f"studies/{study}.yaml", "--tracks", DATA / "best_track/cma"))
    assert (len(cases), (cases["init"] >= "2018").sum()) == (453, 104)


def test_a_cases_folder_keeps_its_name():
    """If this name changes, every finished run that users have stored is orphaned."""
    templates = Templates(wps={}, wrf={"domains": {"e_vert": 33}}, vtable="", output_fields=("P",))
    grid = domain.Domain(lat=20, lon=135, e_we=81, e_sn=61, dx_km=27)
    start = {"init": "2018-08-01T00:00", "lat": 18.5, "lon": 137.1, "east_km_h": -12.25, "north_km_h": 3}
    case = Case(
        storm="A/1", member="control", hours=72, domain=grid, analyses="fnl", templates=templates, **start
    )
    assert case.key == "A_1_2018080100_control-2346ad23b0"
