"""The `cases` and `wrf` sections of a study file: which storms are run, and how."""

import math
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from tcsys.core.errors import UserError
from tcsys.core.settings import KeyMistake, LocalPath, OneOrMany, Settings
from tcsys.core.storage import fingerprint
from tcsys.tracks.tables import MAX_LEAD, STEP_HOURS, Seasons
from tcsys.wrf.case import DEFAULT_OUTPUT_HOURS, AnalysisKind, Templates
from tcsys.wrf.columns import filled_columns, given_columns, has_columns
from tcsys.wrf.domain import BOUNDARY_CELLS
from tcsys.wrf.nests import CLEAR_CELLS, MIN_NEST_CELLS, NestRule
from tcsys.wrf.physics import with_suite_spelt_out
from tcsys.wrf.templates import load_templates
from tcsys.wrf.user_settings import Stepping, StudyChoices

# The ensemble mean's name, which no member may have.
ENSEMBLE_MEAN = "mean"
_MAX_NESTS = 4

SixHourly = Annotated[int, Field(gt=0, le=MAX_LEAD, multiple_of=STEP_HOURS)]


def _parse_start(given: object) -> datetime:
    """Read a synoptic time in ISO 8601, or as ATCF's YYYYMMDDHH. A time without a zone is UTC."""
    text = str(given)
    try:
        is_atcf = re.fullmatch(r"\d{10}", text)
        time = datetime.strptime(text, "%Y%m%d%H") if is_atcf else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"expected a time such as 2022-11-08T00:00, not {text!r}") from None
    if time.tzinfo:
        time = time.astimezone(UTC).replace(tzinfo=None)
    if (time - datetime.min) % timedelta(hours=STEP_HOURS):
        raise ValueError(f"{text} is not at 00, 06, 12 or 18 UTC")
    return time


def _parse_seasons(given: object) -> object:
    return Seasons.parse(given) if isinstance(given, str) else given


SeasonRange = Annotated[Seasons, BeforeValidator(_parse_seasons)]
_Month = Annotated[int, Field(ge=1, le=12)]
_Storms = Annotated[tuple[str, ...], OneOrMany]
_Start = Annotated[datetime, BeforeValidator(_parse_start)]
_Starts = Annotated[tuple[_Start, ...], OneOrMany, Field(min_length=1)]


class Selection(Settings):
    """Which storms are run, and from which starts. The defaults are the correction paper's rule, in every month.

    A storm is chosen if it forms in `seasons` and `months`, reaches `min_wind_m_s` and lasts `min_hours`. `only`
    replaces that choice, and `include` and `exclude` amend it. `starts`, by storm, replaces all the other keys.
    """

    seasons: SeasonRange | None = None
    months: Annotated[tuple[_Month, ...], OneOrMany] = tuple(range(1, 13))
    min_wind_m_s: NonNegativeFloat = 17.2
    min_hours: NonNegativeInt = 72
    only: _Storms = ()
    include: _Storms = ()
    exclude: _Storms = ()
    every_hours: SixHourly | None = None
    starts: dict[str, _Starts] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_starts_is_alone(self) -> Self:
        other_keys = sorted(self.model_fields_set - {"starts"})
        if self.starts and other_keys:
            raise KeyMistake(other_keys[0], "`starts` names every case, so it takes no other key")
        return self


class DomainRule(Settings):
    """How a case's domain is drawn: round the positions that the storm is likely to reach, or round its best track.

    `spread` scales the uncertainty of the likely positions, and `margin_km` is added on every side.
    """

    rule: Literal["forecast", "observed"] = "forecast"
    margin_km: Annotated[float, Field(ge=0, le=3000)] = 300
    spread: Annotated[float, Field(ge=0, le=2)] = 1


class Member(Settings):
    """An ensemble member: a physics set of wrf_templates/physics/, and a seed for random perturbations."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,40}$")]
    physics: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = None
    seed: PositiveInt | None = None


class WrfRun(Settings):
    """How each case is run."""

    analyses: AnalysisKind = "fnl"
    hours: SixHourly = 72
    dx_km: Annotated[float, Field(ge=1, le=120)] = 27
    levels: Annotated[int, Field(ge=33, le=200)] | None = None
    stepping: Stepping = "fixed"
    time_step_s: PositiveInt | None = None
    output_hours: Annotated[int, Field(ge=1, le=STEP_HOURS)] = DEFAULT_OUTPUT_HOURS
    domain: DomainRule = DomainRule()
    nests: Annotated[tuple[NestRule, ...], Field(max_length=_MAX_NESTS)] = ()
    members: Annotated[tuple[Member, ...], Field(min_length=1)] = (Member(name="control"),)
    templates: LocalPath | None = None

    @model_validator(mode="after")
    def _check_members_and_templates(self) -> Self:
        names = [member.name for member in self.members]
        if len(set(names)) < len(names) or ENSEMBLE_MEAN in names:
            raise KeyMistake(
                "members", f"each member needs a different name, and {ENSEMBLE_MEAN!r} is the ensemble mean's"
            )
        if self.templates and not Path(self.templates).is_dir():
            raise KeyMistake("templates", f"{self.templates} is not a folder")
        return self

    @model_validator(mode="after")
    def _check_output_hours(self) -> Self:
        if STEP_HOURS % self.output_hours:
            raise KeyMistake("output_hours", "it must be 1, 2, 3 or 6, so that every lead has output")
        return self

    @model_validator(mode="after")
    def _check_nests(self) -> Self:
        if self.nests and self.stepping == "adaptive":
            raise KeyMistake("stepping", "nests need `fixed`")
        if len({nest.follow for nest in self.nests}) > 1:
            raise KeyMistake("nests", "WRF moves a nest and its parent together, so all follow or none does")
        if len({nest.ratio for nest in self.nests if nest.follow}) > 1:
            raise KeyMistake("nests", "WRF can move several nests only if they have the same ratio")
        parent_dx_km = self.dx_km
        parent_cells = math.inf
        for number, nest in enumerate(self.nests, 1):
            width = nest.parent_cells(parent_dx_km)
            least_width = math.ceil(MIN_NEST_CELLS / nest.ratio)
            most_width = parent_cells - 2 * (BOUNDARY_CELLS + CLEAR_CELLS + nest.ratio)
            if width < least_width:
                raise KeyMistake(
                    "nests", f"nest {number} needs a size_km of at least {least_width * parent_dx_km:.0f}"
                )
            if width > most_width:
                raise KeyMistake(
                    "nests",
                    f"nest {number} fits in nest {number - 1} only with a size_km of at most "
                    f"{most_width * parent_dx_km:.0f}; list the nests outermost first",
                )
            parent_dx_km /= nest.ratio
            parent_cells = width * nest.ratio
        return self

    @property
    def choices(self) -> StudyChoices:
        return StudyChoices(**{key: getattr(self, key) for key in StudyChoices._fields})

    def member_templates(self) -> dict[str, Templates]:
        """Read the template files, and return each member's namelists by its name."""
        templates = {}
        names_by_settings: dict[str, str] = {}
        for member in self.members:
            templates[member.name] = load_templates(self.templates, self.choices, member.physics, member.seed)
            settings = _settings_in_effect(templates[member.name], self.choices.grid_count)
            twin = names_by_settings.setdefault(settings, member.name)
            if twin != member.name:
                raise UserError(f"wrf.members: {twin} and {member.name} have the same physics and seed")
        return templates


def _settings_in_effect(templates: Templates, grid_count: int) -> str:
    """A digest that is the same for two namelists that say the same in different ways, as by a suite or its schemes."""
    namelist = with_suite_spelt_out(templates.wrf, grid_count)
    settings = {}
    for group, values in namelist.items():
        for key, value in values.items():
            columns = filled_columns(value, grid_count) if has_columns(group, key) else given_columns(value)
            settings[key] = [float(column) if isinstance(column, int) else column for column in columns]
    # WRF works out the first of these itself, and the second is 0 by default.
    settings.pop("num_soil_layers", None)
    settings.setdefault("cudt", [0.0] * grid_count)
    return fingerprint(settings)
