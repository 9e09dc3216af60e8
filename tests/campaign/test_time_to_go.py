"""The time to go, against simulated campaigns whose ends are known."""

import heapq
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tcsys.campaign.driver_record import DriverRecord, ExpectedCost
from tcsys.campaign.state import Attempt, CaseState
from tcsys.campaign.status import PlannedCase
from tcsys.campaign.time_to_go import describe_time_to_go, seconds_to_go

START = datetime(2026, 3, 2, 20, tzinfo=UTC)
RANKS = 2
# This much of each case is WPS, during which no hour is simulated.
WPS_SHARE = 0.15


class SimulatedCampaign:
    """Cases of about an hour, longest first. They take `slowness` times what is expected, give or take 15%.

    The driver asks for `asked_cores`, and gets `cores` after ten minutes. A core idles a little between cases.
    """

    def __init__(self, case_count, asked_cores, cores, slowness):
        random = np.random.default_rng(0)
        free_at = [600.0] * (cores // RANKS)
        costs = {}
        self.spans = {}
        for number, expected_s in enumerate(sorted(random.uniform(2000, 5000, case_count), reverse=True)):
            case = PlannedCase(f"{number}", "storm", "2020-01-01T00:00:00", "control", 15, 130, 72, 1)
            costs[case.key] = ExpectedCost(expected_s, RANKS)
            began = heapq.heappop(free_at) + random.uniform(0, 200)
            ended = began + expected_s * slowness * random.uniform(0.85, 1.15)
            heapq.heappush(free_at, ended)
            self.spans[case] = (began, ended)
        self.length_s = max(free_at)
        self.driver = DriverRecord(
            host="node", dashboard_port=1, started=START, cores=asked_cores, costs=costs
        )

    def states(self, now_s):
        states = {}
        for case, (began, ended) in self.spans.items():
            states[case] = CaseState()
            if began < now_s:
                seconds = min(now_s, ended) - began
                share = max(seconds / (ended - began) - WPS_SHARE, 0) / (1 - WPS_SHARE)
                attempt = Attempt(
                    started=START + timedelta(seconds=began), where="", ranks=RANKS, seconds=seconds
                )
                state = "done" if ended <= now_s else "running"
                states[case] = CaseState(state=state, hour=72 * share, attempts=(attempt,))
        return states

    def end_errors(self, first_share):
        """Return the errors of the estimated end, as shares of the whole length, from `first_share` of it onwards."""
        times_s = np.linspace(first_share, 0.99, 30) * self.length_s
        estimates = [
            seconds_to_go(self.states(s), self.driver, START + timedelta(seconds=s)) for s in times_s
        ]
        return (times_s + estimates) / self.length_s - 1


@pytest.mark.parametrize(("case_count", "cores"), [(200, 32), (5, 8), (3, 64), (40, 2)])
def test_the_end_is_known_from_the_start_if_the_costs_are(case_count, cores):
    errors = SimulatedCampaign(case_count, cores, cores, slowness=1).end_errors(first_share=0)
    assert np.abs(errors).max() < 0.25


@pytest.mark.parametrize(("cores", "slowness"), [(64, 3), (64, 0.4), (16, 1), (16, 2)])
def test_it_learns_the_speed_and_the_cores_that_the_queue_gives(cores, slowness):
    errors = SimulatedCampaign(300, 64, cores, slowness).end_errors(first_share=0.25)
    assert np.abs(errors).max() < 0.1
    assert np.abs(np.diff(errors)).max() < 0.05


def test_it_is_given_with_the_local_time_of_the_end_and_only_while_cases_run(monkeypatch):
    campaign = SimulatedCampaign(1, 2, 2, slowness=1)
    states = campaign.states(0)

    def describe(seconds):
        driver = campaign.driver.model_copy(update={"costs": {"0": ExpectedCost(seconds, RANKS)}})
        return describe_time_to_go(states, driver, START)

    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "JST-9")
            time.tzset()
            assert describe(10) == "About 1 min to go, until 05:00 JST."
            assert describe(20.5 * 3600) == "About 20.5 h to go, until 01:30 JST on Wed 4 Mar."
    finally:
        time.tzset()
    assert describe_time_to_go(states, None, START) == ""
    assert describe_time_to_go(campaign.states(1e6), campaign.driver, START) == ""
    # This is all that a driver of release 0.1.0 stores.
    assert describe_time_to_go(states, DriverRecord(host="node", dashboard_port=1), START) == ""
