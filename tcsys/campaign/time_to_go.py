"""When a running campaign will end.

The estimate begins from the driver's expected costs and all the cores that it may have. Over the time of one case it
goes over to the speed and the cores that have been measured.
"""

import heapq
import math
from datetime import datetime, timedelta
from statistics import fmean
from typing import NamedTuple

from tcsys.campaign.driver_record import DriverRecord, ExpectedCost
from tcsys.campaign.state import Attempt, CaseState
from tcsys.campaign.status import States


class _CaseProgress(NamedTuple):
    """One of the driver's cases. `attempts` are this driver's, and `share` is how much is simulated, from 0 to 1."""

    state: CaseState
    cost: ExpectedCost
    attempts: list[Attempt]
    share: float


def seconds_to_go(states: States, driver: DriverRecord, now: datetime) -> float | None:
    """Estimate how long the driver's unfinished cases will take. None if it has none."""
    cases = []
    for case, state in states.items():
        if driver.started and case.key in driver.costs:
            attempts = [attempt for attempt in state.attempts if attempt.started >= driver.started]
            share = 1 if state.finished else state.hour / case.hours
            cases.append(_CaseProgress(state, driver.costs[case.key], attempts, share))
    if all(case.state.finished for case in cases):
        return None
    most_cores = min(driver.cores, sum(case.cost.ranks for case in cases))
    case_seconds = fmean(case.cost.seconds for case in cases)
    slowness = _slowness(cases, most_cores * case_seconds)
    cores = _mean_cores(cases, most_cores, case_seconds * slowness, now)
    return slowness * _seconds_to_run(cases, cores)


def describe_time_to_go(states: States, driver: DriverRecord | None, now: datetime) -> str:
    """Give the time to go and the time of the end in words, or "" if no driver is running cases."""
    seconds = seconds_to_go(states, driver, now) if driver else None
    if seconds is None:
        return ""
    minutes = max(round(seconds / 60), 1)
    duration = f"{minutes} min" if minutes < 60 else f"{seconds / 3600:.1f} h"
    end = (now + timedelta(seconds=seconds)).astimezone()
    day = "" if end.date() == now.astimezone().date() else f" on {end:%a} {end.day} {end:%b}"
    return f"About {duration} to go, until {end:%H:%M %Z}{day}."


def _slowness(cases: list[_CaseProgress], first_round_core_seconds: float) -> float:
    """Return how many times their expected cost the cases take. The first round is one case on each core."""
    spent = 0.0
    expected = 0.0
    for state, cost, attempts, share in cases:
        # The time of these says little about the other cases'.
        if state.state == "failed" or any(attempt.waited_for_tables for attempt in attempts):
            continue
        # A case that an earlier driver began did an unknown part of its work then.
        if share and attempts and not attempts[0].saved_hour:
            spent += sum(attempt.seconds * attempt.ranks for attempt in attempts)
            expected += share * cost.seconds * cost.ranks
    if not spent:
        return 1
    return _blend(1, spent / expected, expected / first_round_core_seconds)


def _mean_cores(cases: list[_CaseProgress], most_cores: int, case_seconds: float, now: datetime) -> float:
    """Return the mean of the cores in use since the driver's first case began.

    A moment's weight grows with its time since then, so a slow start in SLURM's queue is gradually forgotten.
    """
    began = min((attempt.started for case in cases for attempt in case.attempts), default=now)
    elapsed_s = (now - began).total_seconds()
    weighted_cores = 0.0
    for case in cases:
        for attempt in case.attempts:
            start_s = (attempt.started - began).total_seconds()
            # A running attempt's stored time is a few seconds old.
            is_running = case.state.state == "running" and attempt is case.attempts[-1]
            end_s = elapsed_s if is_running else start_s + attempt.seconds
            weighted_cores += attempt.ranks * (end_s**2 - start_s**2)
    if elapsed_s <= 0 or weighted_cores <= 0:
        return most_cores
    return _blend(most_cores, weighted_cores / elapsed_s**2, elapsed_s / case_seconds)


def _blend(expected: float, measured: float, weight: float) -> float:
    """Go geometrically from the `expected` value, at a `weight` of 0, to the `measured` one, at 1 or more."""
    return expected * math.pow(measured / expected, min(weight, 1))


def _seconds_to_run(cases: list[_CaseProgress], cores: float) -> float:
    """Play out the rest of the campaign at the expected costs, longest case first, so that its tail counts."""
    ends = []
    pending = []
    for state, cost, _, share in cases:
        seconds_left = (1 - share) * cost.seconds
        if state.state == "running":
            ends.append(seconds_left)
        elif state.state == "pending":
            pending.append(ExpectedCost(seconds_left, cost.ranks))
    ranks = fmean(case.cost.ranks for case in cases if not case.state.finished)
    places = max(math.ceil(cores / ranks), len(ends))
    ends += [0.0] * (places - len(ends))
    heapq.heapify(ends)
    # The places are a whole number, so each case is stretched to make them do the work of `cores`.
    stretch = places * ranks / cores
    for cost in sorted(pending, reverse=True):
        heapq.heapreplace(ends, ends[0] + cost.seconds * stretch)
    return max(ends)
