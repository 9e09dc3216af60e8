"""Choose a study's cases from the best tracks: storms, starts, domains and members."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from tcsys.campaign.released_cases import KeptCase
from tcsys.campaign.settings import Selection, WrfRun
from tcsys.core.console import say
from tcsys.core.errors import UserError, describe_unknown
from tcsys.core.files import find_files
from tcsys.core.sphere import offset_km
from tcsys.tracks.tables import HISTORY_HOURS, KNOTS_PER_M_S, STEP_HOURS, select_synoptic
from tcsys.wrf import domain, nests
from tcsys.wrf.case import DEFAULT_OUTPUT_HOURS, Case, Templates
from tcsys.wrf.released_templates import released_templates

MAX_CASES = 100_000
MAX_CELLS = 4_000_000
# A storm's motion is its mean over this many hours before the start.
_MOTION_HOURS = 12
# Winds pass through knots, and may be stored to four decimals.
_WIND_TOLERANCE_KT = 1e-3


class _StormStart(NamedTuple):
    """A storm and one of its starts. `fixes` is its whole 6-hourly best track, indexed by time."""

    storm: str
    fixes: pd.DataFrame
    init: pd.Timestamp


def plan_cases(tracks: pd.DataFrame, selection: Selection, run: WrfRun) -> list[Case]:
    """Return a case for each start and member, storm by storm.

    Only the `observed` domain rule looks at the best track after a case's start.
    """
    return _plan(tracks, selection, run, run.member_templates())


def released_counterparts(
    cases: Sequence[Case], tracks: pd.DataFrame, selection: Selection, run: WrfRun
) -> list[KeptCase]:
    """Pair each of `cases` with the case that release 0.1.0 planned for it, where that had another key."""
    if run.nests or run.time_step_s or run.output_hours != DEFAULT_OUTPUT_HOURS or run.analyses == "gfs":
        # That release had none of these.
        return []
    present = {case.member: case.templates for case in cases}
    released = {
        member.name: released_templates(
            present[member.name], run.templates, run.choices, member.physics, member.seed
        )
        for member in run.members
    }
    if all(released[name].digest == present[name].digest for name in present):
        return []
    if all(templates.boundary_cells == domain.BOUNDARY_CELLS for templates in present.values()):
        released_cases = [case.with_templates(released[case.member]) for case in cases]
    else:
        released_cases = _plan(tracks, selection, run, released)
    pairs = map(KeptCase, released_cases, cases, strict=True)
    return [pair for pair in pairs if pair.released.key != pair.planned.key]


def _plan(
    tracks: pd.DataFrame, selection: Selection, run: WrfRun, templates: Mapping[str, Templates]
) -> list[Case]:
    min_wind_kt = selection.min_wind_m_s * KNOTS_PER_M_S - _WIND_TOLERANCE_KT
    if selection.starts:
        starts = list(_named_starts(tracks, selection.starts))
    else:
        selected_tracks = _select_storms(tracks, selection, min_wind_kt)
        starts = list(_starts_by_rule(selected_tracks, min_wind_kt, selection.every_hours))
    case_count = len(starts) * len(templates)
    if not 0 < case_count <= MAX_CASES:
        raise UserError(f"the study selects {case_count} cases; it needs 1 to {MAX_CASES}")
    cases = []
    for start in starts:
        cases += _member_cases(start, run, templates)
    return cases


def file_stamps(run: WrfRun, track_paths: Iterable[str]) -> list[object]:
    """Return a value that changes with the templates and the track files, and is much quicker to get than the plan."""
    track_stamps = []
    for path in track_paths:
        for file in find_files(path):
            stat = file.stat()
            track_stamps.append((file.resolve(), stat.st_size, stat.st_mtime_ns))
    template_digests = [templates.digest for templates in run.member_templates().values()]
    return [template_digests, track_stamps]


def case_table(cases: Sequence[Case]) -> pd.DataFrame:
    """Return a row for each case, with its start, its member and its domain."""
    return pd.DataFrame(
        {
            "case": case.key,
            "storm": case.storm,
            "init": case.init,
            "member": case.member,
            "hours": case.hours,
            "lat": case.lat,
            "lon": case.lon,
            "analyses": case.analyses,
            "projection": case.domain.projection,
            "centre_lat": case.domain.lat,
            "centre_lon": case.domain.lon % 360,
            "e_we": case.domain.e_we,
            "e_sn": case.domain.e_sn,
            "dx_km": case.domain.dx_km,
            **_nest_columns(case),
        }
        for case in cases
    )


def _nest_columns(case: Case) -> dict[str, object]:
    columns: dict[str, object] = {}
    for grid, nest in zip(case.grids[1:], case.nests, strict=True):
        settings = {
            "dx_km": grid.dx_km,
            "cells": nest.cells,
            "i_parent_start": nest.i_parent_start,
            "j_parent_start": nest.j_parent_start,
        }
        columns |= {f"d{grid.number:02}_{name}": value for name, value in settings.items()}
    return columns


def _select_storms(tracks: pd.DataFrame, selection: Selection, min_wind_kt: float) -> pd.DataFrame:
    """Return the best tracks of the storms that `selection` chooses."""
    storms = tracks.groupby("storm", sort=False).agg(
        first=("time", "min"), last=("time", "max"), peak_kt=("wind_kt", "max"), season=("season", "first")
    )
    for key in ("only", "include", "exclude"):
        if missing := [storm for storm in getattr(selection, key) if storm not in storms.index]:
            problem = describe_unknown("storm", missing[0], storms.index)
            raise UserError(f"cases.{key}: {problem}")
    meets_rule = (
        storms["first"].dt.month.isin(selection.months)
        & (storms["peak_kt"].fillna(0) >= min_wind_kt)
        & (storms["last"] - storms["first"] >= pd.Timedelta(hours=selection.min_hours))
    )
    if selection.seasons:
        meets_rule &= storms["season"].between(selection.seasons.first, selection.seasons.last)
    names = set(selection.only or storms.index[meets_rule])
    names.update(selection.include)
    names.difference_update(selection.exclude)
    return tracks[tracks["storm"].isin(names)]


def _named_starts(tracks: pd.DataFrame, starts: Mapping[str, Sequence[datetime]]) -> Iterator[_StormStart]:
    """Yield the starts that the study lists. Each must be the time of one of its storm's fixes."""
    storms = select_synoptic(tracks[tracks["storm"].isin(starts)]).groupby("storm", sort=False)
    if missing := [storm for storm in starts if storm not in storms.groups]:
        active_storms = tracks.loc[tracks["time"].isin(starts[missing[0]]), "storm"].unique()
        alternatives = ", ".join(active_storms) or "none"
        raise UserError(
            f"cases.starts: unknown storm {missing[0]!r}; the storms with a fix then are {alternatives}, "
            "and `tcsys tracks` prints them all"
        )
    for storm, track in storms:
        fixes = track.set_index("time")
        for init in sorted(set(starts[str(storm)])):
            if init not in fixes.index:
                raise UserError(
                    f"cases.starts: {storm} has no fix at {init:%Y-%m-%dT%H:%M}; its track runs from "
                    f"{fixes.index[0]:%Y-%m-%dT%H:%M} to {fixes.index[-1]:%Y-%m-%dT%H:%M}"
                )
            yield _StormStart(storm=str(storm), fixes=fixes, init=pd.Timestamp(init))


def _starts_by_rule(
    tracks: pd.DataFrame, min_wind_kt: float, every_hours: int | None
) -> Iterator[_StormStart]:
    """Yield the starts of every storm, and warn of the storms that have none."""
    storms_without_start = set(tracks["storm"])
    for storm, track in select_synoptic(tracks).groupby("storm", sort=False):
        fixes = track.set_index("time")
        for init in _start_times(track, min_wind_kt, every_hours):
            storms_without_start.discard(storm)
            yield _StormStart(storm=str(storm), fixes=fixes, init=init)
    if storms_without_start:
        names = ", ".join(sorted(storms_without_start))
        say(f"warning: no case for {names}: no fix has {HISTORY_HOURS} h of 6-hourly history")


def _start_times(track: pd.DataFrame, min_wind_kt: float, every_hours: int | None) -> list[pd.Timestamp]:
    """Return one storm's starts, from its 6-hourly fixes. Every start has a full history.

    The first is the first fix that also has `min_wind_kt`, or failing that the one nearest to when the storm
    reached that wind. With `every_hours`, more follow at that interval, wherever the storm has that wind.
    """
    times = track["time"]
    has_history = (times.diff(HISTORY_HOURS // STEP_HOURS) == pd.Timedelta(hours=HISTORY_HOURS)).to_numpy()
    if not has_history.any():
        return []
    is_strong = (track["wind_kt"].fillna(0) >= min_wind_kt).to_numpy()
    is_eligible = has_history & is_strong
    if is_eligible.any():
        first_start = times.iloc[is_eligible.argmax()]
    else:
        rows_with_history = np.flatnonzero(has_history)
        steps_from_first_strong = np.abs(rows_with_history - is_strong.argmax())
        first_start = times.iloc[rows_with_history[steps_from_first_strong.argmin()]]
    if not every_hours:
        return [first_start]
    is_on_interval = (times - first_start) % pd.Timedelta(hours=every_hours) == pd.Timedelta(0)
    return [first_start, *times[is_eligible & (times > first_start) & is_on_interval]]


def _member_cases(start: _StormStart, run: WrfRun, templates: Mapping[str, Templates]) -> list[Case]:
    """Return a case for each member. They share the storm's position, its motion and the domain."""
    times = start.fixes.index
    lats = start.fixes["lat"].to_numpy()
    lons = start.fixes["lon"].to_numpy()
    now = int(times.searchsorted(start.init))

    # A named start may have less history. With none, the storm is taken to be at rest.
    before = int(times.searchsorted(start.init - pd.Timedelta(hours=_MOTION_HOURS)))
    motion_hours = max((start.init - times[before]) / pd.Timedelta(hours=1), STEP_HOURS)
    # This offset points backwards, from the start to the earlier fix.
    back_east_km, back_north_km = offset_km(lats[now], lons[now], lats[before], lons[before])
    east_km_h = _round_speed(-float(back_east_km) / motion_hours)
    north_km_h = _round_speed(-float(back_north_km) / motion_hours)

    position = (lats[now], lons[now])
    if run.domain.rule == "observed":
        in_run = (times >= start.init) & (times <= start.init + pd.Timedelta(hours=run.hours))
        likely_track = (lats[in_run], lons[in_run])
        positions = likely_track
    else:
        likely_track = domain.likely_positions(*position, east_km_h, north_km_h, run.hours, spread=0)
        positions = domain.likely_positions(*position, east_km_h, north_km_h, run.hours, run.domain.spread)
    boundary_cells = max(member_templates.boundary_cells for member_templates in templates.values())
    grid = nests.outer_domain(position, positions, run.domain.margin_km, run.dx_km, run.nests, boundary_cells)
    if grid.cells > MAX_CELLS:
        raise UserError(
            f"{start.storm}: a domain of {grid.e_we} x {grid.e_sn} is past the limit of {MAX_CELLS} cells; "
            "raise wrf.dx_km and add wrf.nests, or lower wrf.hours or wrf.domain.margin_km"
        )
    placed_nests = nests.place_nests(grid, run.nests, position, likely_track, boundary_cells)
    if any(nest.cells**2 > MAX_CELLS for nest in placed_nests):
        raise UserError(
            f"wrf.nests: a nest is past the limit of {MAX_CELLS} cells; lower its size_km or its ratio"
        )
    return [
        Case(
            storm=start.storm,
            init=start.init.to_pydatetime(),
            member=member,
            hours=run.hours,
            lat=round(lats[now], 4),
            lon=round(lons[now], 4),
            east_km_h=east_km_h,
            north_km_h=north_km_h,
            domain=grid,
            analyses=run.analyses,
            templates=member_templates,
            nests=placed_nests,
            output_hours=run.output_hours,
        )
        for member, member_templates in templates.items()
    ]


def _round_speed(km_h: float) -> float:
    """Round, so that a case's key is the same on machines whose trigonometry differs in the last digit."""
    # Adding 0 turns -0.0, which would give another key, into 0.0.
    return round(km_h, 2) + 0
