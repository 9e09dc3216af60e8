"""The study file: what to compute."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, ValidationInfo, model_validator

from tcsys.campaign.plan import SeasonRange, Selection, SixHourly, WrfRun
from tcsys.core.errors import unknown
from tcsys.core.files import BUNDLED
from tcsys.core.settings import KeyMistake, LocalPath, Settings, Several, resolve
from tcsys.cubes.settings import CubeSettings
from tcsys.models.plugins import load_plugin
from tcsys.models.registry import CORRECTOR_LEADS, MODELS
from tcsys.samples.splits import VALIDATION_SHARE
from tcsys.tracks.tables import Seasons

SITE_DATA = "site:"


def _data_path(text: str, info: ValidationInfo) -> str:
    return text if text.startswith((SITE_DATA, BUNDLED)) else str(resolve(text, info))


def _loaded(plugin: Path) -> Path:
    load_plugin(plugin)
    return plugin


def _model_name(name: str) -> str:
    if name not in MODELS:
        raise ValueError(unknown("model", name, MODELS))
    return name


Seed = Annotated[NonNegativeInt, Field(lt=2**20)]
DataPaths = Annotated[tuple[Annotated[str, AfterValidator(_data_path)], ...], Several]


class SeasonSplit(Settings):
    """By season, or into folds of whole storms, each of which is tested once.

    A study that trains no model needs no `train`, and without `test` it scores every season.
    """

    train: SeasonRange | None = None
    test: SeasonRange | None = None
    seasons: SeasonRange | None = None
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    seed: Seed = 0
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = VALIDATION_SHARE

    @model_validator(mode="before")
    @classmethod
    def _folds_share_their_seasons(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not (given.get("folds") or given.get("seasons")):
            return given
        if not (given.get("folds") and given.get("seasons")) or given.keys() & {"train", "test"}:
            key = "folds" if given.get("folds") else "seasons"
            raise KeyMistake(key, "a split has either `train` and `test`, or `seasons` and `folds`")
        return given | dict.fromkeys(("train", "test"), given["seasons"])

    @model_validator(mode="after")
    def _test_is_later(self) -> Self:
        if self.train and not self.test:
            raise KeyMistake("test", "this key is required")
        if self.train and self.test and not self.folds and self.test.first <= self.train.last:
            raise KeyMistake("test", f"{self.test} must come after the training seasons, {self.train}")
        return self

    @property
    def span(self) -> Seasons | None:
        return Seasons((self.train or self.test).first, self.test.last) if self.test else None


class StudyCubes(CubeSettings):
    paths: DataPaths = ()


class Guidance(Settings):
    """What the correctors correct."""

    source: Literal["wrf", "cliper", "files"]
    paths: DataPaths = ()
    aid: str | None = None
    blend: Annotated[tuple[str, ...], Several] = ()

    @model_validator(mode="after")
    def _paths_are_for_files(self) -> Self:
        if (self.source == "files") != bool(self.paths):
            raise KeyMistake("paths", "`paths` and `source: files` go together")
        return self


class SweepBudget(Settings):
    trials: Annotated[int, Field(gt=0, le=10_000)] = 16
    epochs: PositiveInt | None = None
    seeds: Annotated[int, Field(gt=0, le=100)] = 3
    seed: Seed = 0
    parallel: PositiveInt = 16
    spaces: LocalPath | None = None


class StudySettings(Settings):
    title: str | None = None
    out: LocalPath | None = None
    tracks: Annotated[DataPaths, Field(min_length=1)]
    basin: str | None = None
    agency: str | None = None
    split: SeasonSplit = SeasonSplit()
    leads: Annotated[
        tuple[SixHourly, ...], Several, AfterValidator(lambda leads: tuple(sorted({*leads})))
    ] = CORRECTOR_LEADS
    cases: Selection = Selection()
    wrf: WrfRun = WrfRun()
    guidance: Guidance | None = None
    cubes: StudyCubes = StudyCubes()
    intensity: bool = False
    # These come before `models`, whose names they add to.
    plugins: Annotated[tuple[Annotated[LocalPath, AfterValidator(_loaded)], ...], Several] = ()
    models: Annotated[tuple[Annotated[str, AfterValidator(_model_name)], ...], Several] = ()
    sweep: SweepBudget = SweepBudget()

    @property
    def runs_wrf(self) -> bool:
        return self.guidance is not None and self.guidance.source == "wrf"

    @property
    def wrf_name(self) -> str:
        return "wrf-idealised" if self.wrf.analyses == "idealised" else "wrf"

    @property
    def needs_cubes(self) -> bool:
        return any(MODELS[name].needs == "cubes" for name in self.models)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.leads:
            raise KeyMistake("leads", "give at least one lead")
        if not (self.models or self.guidance or {"cases", "wrf"} & self.model_fields_set):
            raise KeyMistake("models", "name at least one model, or some guidance to score")
        if len(set(self.models)) < len(self.models):
            raise KeyMistake("models", "a model is named twice")
        if not self.guidance and (correctors := [name for name in self.models if MODELS[name].corrects]):
            raise KeyMistake("models", f"{correctors[0]} needs a `guidance` section")
        if not self.split.train and (self.models or (self.guidance and self.guidance.source == "cliper")):
            raise KeyMistake("split", "models need `train` and `test` seasons, or `seasons` and `folds`")
        if self.runs_wrf and not (
            self.split.span or self.cases.seasons or self.cases.only or self.cases.starts
        ):
            raise KeyMistake(
                "cases", "without a `split`, choose the cases with `seasons`, `only` or `starts`"
            )
        if not self.runs_wrf and (unused := sorted({"cases", "wrf"} & self.model_fields_set)):
            raise KeyMistake(unused[0], "this section needs `guidance: {source: wrf}`")
        if self.runs_wrf and self.leads[-1] > self.wrf.hours:
            raise KeyMistake(
                "leads", f"{self.leads[-1]} h is past the end of the runs, wrf.hours: {self.wrf.hours}"
            )
        if self.cubes.wrf and not self.runs_wrf:
            raise KeyMistake("cubes.wrf", "WRF's own fields need `guidance: {source: wrf}`")
        if self.sweep.spaces and not self.sweep.spaces.is_dir():
            raise KeyMistake("sweep.spaces", f"{self.sweep.spaces} is not a folder")
        return self
