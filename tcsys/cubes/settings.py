"""A study's `cubes:` section."""

from collections.abc import Sequence
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tcsys.core.settings import KeyMistake, Settings, Several
from tcsys.cubes.variables import known_variable, split_channel

VARIABLES, LEVELS, SIZE, STEP = ("z",), (1000, 700, 500, 250), 31, 1.0
MAX_SIZE = 201
_WRF = "wrf"
# The last channel of a cube of WRF's fields: 1 within the domain, and 0 beyond it.
INSIDE = f"{_WRF}:inside"

_Item = TypeVar("_Item")


def _once_each(items: tuple[_Item, ...]) -> tuple[_Item, ...]:
    return tuple(dict.fromkeys(items))


_Level = Annotated[int, Field(ge=1, le=1100)]
_Levels = Annotated[tuple[_Level, ...], AfterValidator(_once_each), Several]
_Variable = Annotated[str, AfterValidator(known_variable)]


class WrfField(Settings):
    """A name that wrf-python's `getvar` takes, with levels in hPa if the field has a vertical axis."""

    name: str = Field(pattern=r"^[A-Za-z]\w*$")
    levels: _Levels = ()

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(f"{_WRF}:{self.name}:{hpa}" for hpa in self.levels) or (f"{_WRF}:{self.name}",)


def _named(given: Any) -> Any:
    return {"name": given} if isinstance(given, str) else given


class CubeSettings(Settings):
    """A key that is left out takes its default above, or follows files that cannot give the default."""

    variables: Annotated[tuple[_Variable, ...], AfterValidator(_once_each), Several] | None = Field(
        None, min_length=1
    )
    levels: _Levels | None = Field(None, min_length=1)
    size: int | None = Field(None, ge=3, le=MAX_SIZE)
    step: float | None = Field(None, ge=0.01, le=10)
    wrf: Annotated[tuple[Annotated[WrfField, BeforeValidator(_named)], ...], Several] = ()

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if self.size and self.size % 2 == 0:
            raise KeyMistake("size", f"must be odd, to put a point on the storm, not {self.size}")
        if (span := ((self.size or SIZE) - 1) * (self.step or STEP)) > 180:
            raise KeyMistake("step", f"size and step make a cube {span:g} degrees wide; the limit is 180")
        if len({field.name for field in self.wrf}) < len(self.wrf):
            raise KeyMistake("wrf", "a field is given twice; put all its levels in one entry")
        return self

    @staticmethod
    def like(channels: Sequence[str], size: int, step_degrees: float) -> "CubeSettings":
        """The settings that give these channels in this order on this grid, whatever else the files offer."""
        channels = [channel for channel in channels if channel != INSIDE]
        analysed = [split_channel(channel) for channel in channels if not channel.startswith(f"{_WRF}:")]
        forecast: dict[str, list[int]] = {}
        for _, name, *level in (channel.split(":") for channel in channels if channel.startswith(f"{_WRF}:")):
            forecast.setdefault(name, []).extend(map(int, level))
        return CubeSettings(
            variables=tuple(name for name, _ in analysed) or None,
            levels=tuple(hpa for _, hpa in analysed if hpa) or None,
            size=size,
            step=step_degrees,
            wrf=tuple(WrfField(name=name, levels=tuple(levels)) for name, levels in forecast.items()),
        )
