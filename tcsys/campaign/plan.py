"""Choose a study's cases from the best tracks: storms, start times, domains and members."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from tcsys.core.console import say
from tcsys.core.errors import UserError, unknown
from tcsys.core.files import find_files
from tcsys.core.settings import KeyMistake, LocalPath, Settings, Several
from tcsys.core.sphere import offset_km
from tcsys.tracks.tables import HISTORY_HOURS, KNOTS_PER_M_S, MAX_LEAD, STEP_HOURS, Seasons, synoptic
from tcsys.wrf import domain
from tcsys.wrf.case import Analyses, Case, Templates
from tcsys.wrf.templates import Stepping, load_templates

MAX_CASES = 100_000
MAX_CELLS = 4_000_000
MEAN = "mean"
_MOTION_HOURS = 12
# Winds pass through knots, and may be stored to four decimals.
_WIND_TOLERANCE_KT = 1e-3

SixHourly = Annotated[int, Field(gt=0, le=MAX_LEAD, multiple_of=STEP_HOURS)]


def _start_time(given: object) -> datetime:
    """ISO 8601, or ATCF's YYYYMMDDHH. A time without a zone is UTC."""
    text = str(given)
    try:
        time = (
            datetime.strptime(text, "%Y%m%d%H")
            if re.fullmatch(r"\d{10}", text)
            else datetime.fromisoformat(text)
        )
    except ValueError:
        raise ValueError(f"expected a time such as 2022-11-08T00:00, not {text!r}") from None
    if time.tzinfo:
        time = time.astimezone(UTC).replace(tzinfo=None)
    if (time - datetime.min) % timedelta(hours=STEP_HOURS):
        raise ValueError(f"{text} is not at 00, 06, 12 or 18 UTC")
    return time


Start = Annotated[datetime, BeforeValidator(_start_time)]
SeasonRange = Annotated[
    Seasons, BeforeValidator(lambda given: Seasons.parse(given) if isinstance(given, str) else given)
]


class Selection(Settings):
    """Which storms are run, and from when. The defaults are the correction paper's rule, in every month."""

    seasons: SeasonRange | None = None
    months: Annotated[tuple[Annotated[int, Field(ge=1, le=12)], ...], Several] = tuple(range(1, 13))
    min_wind_m_s: NonNegativeFloat = 17.2
    min_hours: NonNegativeInt = 72
    only: Annotated[tuple[str, ...], Several] = ()
    include: Annotated[tuple[str, ...], Several] = ()
    exclude: Annotated[tuple[str, ...], Several] = ()
    every_hours: SixHourly | None = None
    starts: dict[str, Annotated[tuple[Start, ...], Several, Field(min_length=1)]] = Field(
        default_factory=dict
    )

    @model_validator(mode="after")
    def _starts_stand_alone(self) -> Self:
        if self.starts and (others := sorted(self.model_fields_set - {"starts"})):
            raise KeyMistake(others[0], "`starts` names every case, so it takes no other key")
        return self


class DomainRule(Settings):
    rule: Literal["forecast", "observed"] = "forecast"
    margin_km: Annotated[float, Field(ge=0, le=3000)] = 300
    spread: Annotated[float, Field(ge=0, le=2)] = 1


class Member(Settings):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,40}$")]
    physics: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = None
    seed: PositiveInt | None = None


class WrfRun(Settings):
    """How each case is run."""

    analyses: Analyses = "fnl"
    hours: SixHourly = 72
    dx_km: Annotated[float, Field(ge=1, le=120)] = 27
    levels: Annotated[int, Field(ge=33, le=200)] | None = None
    stepping: Stepping = "fixed"
    domain: DomainRule = DomainRule()
    members: Annotated[tuple[Member, ...], Field(min_length=1)] = (Member(name="control"),)
    templates: LocalPath | None = None

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        names = [member.name for member in self.members]
        if len({*names, MEAN}) <= len(names):
            raise KeyMistake("members", f"each member needs a name of its own, and {MEAN!r} is taken")
        if self.templates and not Path(self.templates).is_dir():
            raise KeyMistake("templates", f"{self.templates} is not a folder")
        return self

    def member_templates(self) -> dict[str, Templates]:
        """Each member's namelists, as the files are now."""
        templates = {
            member.name: load_templates(
                self.templates,
                self.analyses,
                self.stepping,
                self.dx_km,
                self.levels,
                member.physics,
                member.seed,
            )
            for member in self.members
        }
        if len({each.digest for each in templates.values()}) < len(templates):
            raise UserError("wrf.members: two members have the same physics and seed")
        return templates


def plan_cases(tracks: pd.DataFrame, selection: Selection, run: WrfRun) -> list[Case]:
    """The cases in order of their storms. Only the `observed` domain rule looks past a case's start."""
    templates = run.member_templates()
    strong_kt = selection.min_wind_m_s * KNOTS_PER_M_S - _WIND_TOLERANCE_KT
    if selection.starts:
        starts = list(_named_starts(tracks, selection.starts))
    else:
        starts = list(_starts(_storms(tracks, selection, strong_kt), strong_kt, selection.every_hours))
    if not 0 < len(starts) * len(templates) <= MAX_CASES:
        raise UserError(f"the study selects {len(starts) * len(templates)} cases; it needs 1 to {MAX_CASES}")
    cases = []
    for storm, fixes, init in starts:
        start = _start(storm, fixes, init, run)
        cases += [Case(**start, member=name, templates=own) for name, own in templates.items()]
    return cases


def file_stamps(run: WrfRun, track_paths: Iterable[str]) -> list[object]:
    """Changes when a file that the plan is made from does, and is much quicker to find than the plan."""
    files = [(file.resolve(), file.stat()) for path in track_paths for file in find_files(path)]
    return [
        [templates.digest for templates in run.member_templates().values()],
        [(file, stat.st_size, stat.st_mtime_ns) for file, stat in files],
    ]


def case_table(cases: Sequence[Case]) -> pd.DataFrame:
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
        }
        for case in cases
    )


def _storms(tracks: pd.DataFrame, selection: Selection, strong_kt: float) -> pd.DataFrame:
    storms = tracks.groupby("storm", sort=False).agg(
        first=("time", "min"), last=("time", "max"), peak=("wind_kt", "max"), season=("season", "first")
    )
    for key in ("only", "include", "exclude"):
        if missing := [storm for storm in getattr(selection, key) if storm not in storms.index]:
            raise UserError(f"cases.{key}: {unknown('storm', missing[0], storms.index)}")
    chosen = (
        storms["first"].dt.month.isin(selection.months)
        & (storms["peak"].fillna(0) >= strong_kt)
        & (storms["last"] - storms["first"] >= pd.Timedelta(hours=selection.min_hours))
    )
    if selection.seasons:
        chosen &= storms["season"].between(selection.seasons.first, selection.seasons.last)
    names = {*(selection.only or storms.index[chosen]), *selection.include} - {*selection.exclude}
    return tracks[tracks["storm"].isin(names)]


def _named_starts(
    tracks: pd.DataFrame, starts: Mapping[str, Sequence[datetime]]
) -> Iterator[tuple[str, pd.DataFrame, pd.Timestamp]]:
    storms = synoptic(tracks[tracks["storm"].isin(starts)]).groupby("storm", sort=False)
    if missing := [storm for storm in starts if storm not in storms.groups]:
        active = tracks.loc[tracks["time"].isin(starts[missing[0]]), "storm"].unique()
        raise UserError(
            f"cases.starts: unknown storm {missing[0]!r}; the storms with a fix then are "
            f"{', '.join(active) or 'none'}, and `tcsys tracks` prints them all"
        )
    for storm, rows in storms:
        fixes = rows.set_index("time")
        for start in sorted(set(starts[str(storm)])):
            if start not in fixes.index:
                raise UserError(
                    f"cases.starts: {storm} has no fix at {start:%Y-%m-%dT%H:%M}; its track runs from "
                    f"{fixes.index[0]:%Y-%m-%dT%H:%M} to {fixes.index[-1]:%Y-%m-%dT%H:%M}"
                )
            yield str(storm), fixes, pd.Timestamp(start)


def _starts(
    tracks: pd.DataFrame, strong_kt: float, every_hours: int | None
) -> Iterator[tuple[str, pd.DataFrame, pd.Timestamp]]:
    """The first fix at storm strength that has a full history, or else the nearest that has one."""
    history_steps = HISTORY_HOURS // STEP_HOURS
    started = set()
    for storm, rows in synoptic(tracks).groupby("storm", sort=False):
        fixes = rows.set_index("time")
        times = rows["time"]
        ready = (times.diff(history_steps) == pd.Timedelta(hours=HISTORY_HOURS)).to_numpy()
        strong = (rows["wind_kt"].fillna(0) >= strong_kt).to_numpy()
        if not ready.any():
            continue
        started.add(storm)
        nearest = np.flatnonzero(ready)[np.abs(np.flatnonzero(ready) - strong.argmax()).argmin()]
        first = times.iloc[(ready & strong).argmax() if (ready & strong).any() else nearest]
        yield str(storm), fixes, first
        if every_hours:
            due = (times > first) & ((times - first) % pd.Timedelta(hours=every_hours) == pd.Timedelta(0))
            yield from ((str(storm), fixes, time) for time in times[ready & strong & due])
    if left := sorted(set(tracks["storm"]) - started):
        say(f"warning: no case for {', '.join(left)}: no fix has {HISTORY_HOURS} h of 6-hourly history")


def _start(storm: str, fixes: pd.DataFrame, init: pd.Timestamp, run: WrfRun) -> dict[str, Any]:
    """All that a case's members share."""
    times, lats, lons = fixes.index, fixes["lat"].to_numpy(), fixes["lon"].to_numpy()
    now = int(times.searchsorted(init))
    # A named start may have less history. With none, the storm is taken to be at rest.
    before = int(times.searchsorted(init - pd.Timedelta(hours=_MOTION_HOURS)))
    hours = max((init - times[before]) / pd.Timedelta(hours=1), STEP_HOURS)
    # Rounding keeps a case's name the same on machines whose trigonometry differs in the last digit.
    east, north = (
        round(-float(km) / hours, 2) + 0 for km in offset_km(lats[now], lons[now], lats[before], lons[before])
    )
    if run.domain.rule == "observed":
        during = (times >= init) & (times <= init + pd.Timedelta(hours=run.hours))
        points = lats[during], lons[during]
    else:
        points = domain.likely_positions(lats[now], lons[now], east, north, run.hours, run.domain.spread)
    grid = domain.around(*points, run.domain.margin_km, run.dx_km)
    if grid.cells > MAX_CELLS:
        raise UserError(
            f"{storm}: a domain of {grid.e_we} x {grid.e_sn} is past the limit of {MAX_CELLS} cells"
        )
    return {
        "storm": storm,
        "init": init.to_pydatetime(),
        "hours": run.hours,
        "lat": round(lats[now], 4),
        "lon": round(lons[now], 4),
        "east_km_h": east,
        "north_km_h": north,
        "domain": grid,
        "analyses": run.analyses,
    }
