"""What cubes are to hold: a study's `cubes:` section, and the options of `tcsys cubes`."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tcsys.core.settings import KeyMistake, OneOrMany, Settings
from tcsys.cubes.variables import parse_variable, split_channel

DEFAULT_VARIABLES = ("z",)
DEFAULT_LEVELS = (1000, 700, 500, 250)
DEFAULT_SIZE = 31
DEFAULT_STEP = 1.0
MIN_SIZE = 3
MAX_SIZE = 201
_MAX_SPAN_DEGREES = 180
# A channel of WRF's fields is named like "wrf:slp" or "wrf:z:850".
_WRF_PREFIX = "wrf:"
# The last channel of a cube of WRF's fields: 1 within the domain, and 0 beyond it.
INSIDE_CHANNEL = f"{_WRF_PREFIX}inside"


def _drop_repeats[Item](items: tuple[Item, ...]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(items))


_Level = Annotated[int, Field(ge=1, le=1100)]
_Levels = Annotated[tuple[_Level, ...], AfterValidator(_drop_repeats), OneOrMany]
_Variable = Annotated[str, AfterValidator(parse_variable)]


class WrfField(Settings):
    """A name that wrf-python's `getvar` takes, with levels in hPa if the field has a vertical axis."""

    name: str = Field(pattern=r"^[A-Za-z]\w*$")
    levels: _Levels = ()

    @property
    def channels(self) -> tuple[str, ...]:
        if not self.levels:
            return (f"{_WRF_PREFIX}{self.name}",)
        return tuple(f"{_WRF_PREFIX}{self.name}:{hpa}" for hpa in self.levels)


def _expand_bare_name(entry: Any) -> Any:
    return {"name": entry} if isinstance(entry, str) else entry


_Variables = Annotated[tuple[_Variable, ...], AfterValidator(_drop_repeats), OneOrMany]
_WrfEntry = Annotated[WrfField, BeforeValidator(_expand_bare_name)]


class CubeSettings(Settings):
    """What cubes hold. A key that is left out takes its default, or follows files that cannot give the default.

    variables: of the analyses, such as "z" or "temperature". levels: in hPa, for every variable that has levels.
    size: points each way, an odd number. step: degrees between points.
    wrf: the fields to take from WRF's forecasts, on the same grid.
    """

    variables: _Variables | None = Field(None, min_length=1)
    levels: _Levels | None = Field(None, min_length=1)
    size: int | None = Field(None, ge=MIN_SIZE, le=MAX_SIZE)
    step: float | None = Field(None, ge=0.01, le=10)
    wrf: Annotated[tuple[_WrfEntry, ...], OneOrMany] = ()

    @property
    def grid(self) -> tuple[int, float]:
        """The size and step, with the default for either that is left out."""
        return self.size or DEFAULT_SIZE, self.step or DEFAULT_STEP

    @property
    def wrf_channels(self) -> tuple[str, ...]:
        """The channels of a cube of WRF's fields."""
        channels = [channel for field in self.wrf for channel in field.channels]
        return (*channels, INSIDE_CHANNEL)

    @model_validator(mode="after")
    def _check_grid_and_fields(self) -> Self:
        size, step = self.grid
        if size % 2 == 0:
            raise KeyMistake("size", f"must be odd, to put a point on the storm, not {size}")
        span = (size - 1) * step
        if span > _MAX_SPAN_DEGREES:
            raise KeyMistake(
                "step", f"size and step make a cube {span:g} degrees wide; the limit is {_MAX_SPAN_DEGREES}"
            )
        if len({field.name for field in self.wrf}) < len(self.wrf):
            raise KeyMistake("wrf", "a field is given twice; put all its levels in one entry")
        return self

    @staticmethod
    def like(channels: Sequence[str], size: int, step_degrees: float) -> CubeSettings:
        """The settings that give these channels in this order on this grid, whatever else the files offer."""
        variables = []
        levels = []
        wrf_levels: dict[str, list[int]] = {}
        for channel in channels:
            if not channel.startswith(_WRF_PREFIX):
                variable, hpa = split_channel(channel)
                variables.append(variable)
                if hpa:
                    levels.append(hpa)
            elif channel != INSIDE_CHANNEL:
                name, _, level = channel.removeprefix(_WRF_PREFIX).partition(":")
                wrf_levels.setdefault(name, [])
                if level:
                    wrf_levels[name].append(int(level))
        return CubeSettings(
            variables=tuple(variables) or None,
            levels=tuple(levels) or None,
            size=size,
            step=step_degrees,
            wrf=tuple(WrfField(name=name, levels=tuple(hpas)) for name, hpas in wrf_levels.items()),
        )
