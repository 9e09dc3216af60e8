"""The study file: what to compute."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, ValidationInfo, model_validator

from tcsys.campaign.plan import Selection, SixHourly, WrfRun
from tcsys.errors import unknown
from tcsys.models.registry import CORRECTOR_LEADS, MODELS
from tcsys.samples.splits import VALIDATION_SHARE
from tcsys.settings import KeyMistake, LocalPath, SeasonRange, Settings, Several, resolve
from tcsys.tracks.sources import BUNDLED

SITE_DATA = "site:"


def _data_path(text: str, info: ValidationInfo) -> str:
    return text if text.startswith((SITE_DATA, BUNDLED)) else str(resolve(text, info))


def _model_name(name: str) -> str:
    if name not in MODELS:
        raise ValueError(unknown("model", name, MODELS))
    return name


DataPaths = Annotated[tuple[Annotated[str, AfterValidator(_data_path)], ...], Several]


class SeasonSplit(Settings):
    train: SeasonRange
    test: SeasonRange
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = VALIDATION_SHARE

    @model_validator(mode="after")
    def _test_is_later(self) -> Self:
        if self.test.first <= self.train.last:
            raise KeyMistake("test", f"{self.test} must come after the training seasons, {self.train}")
        return self


class Guidance(Settings):
    """What the correctors correct."""

    source: Literal["wrf", "cliper", "files"]
    paths: DataPaths = ()
    aid: str | None = None

    @model_validator(mode="after")
    def _paths_are_for_files(self) -> Self:
        if (self.source == "files") != bool(self.paths):
            raise KeyMistake("paths", "`paths` and `source: files` go together")
        return self


class SweepBudget(Settings):
    trials: Annotated[int, Field(gt=0, le=10_000)] = 16
    epochs: PositiveInt | None = None
    seed: Annotated[NonNegativeInt, Field(lt=2**20)] = 0
    spaces: LocalPath | None = None


class StudySettings(Settings):
    title: str | None = None
    out: LocalPath | None = None
    tracks: Annotated[DataPaths, Field(min_length=1)]
    basin: str | None = None
    split: SeasonSplit
    leads: Annotated[
        tuple[SixHourly, ...], Several, AfterValidator(lambda leads: tuple(sorted({*leads})))
    ] = CORRECTOR_LEADS
    cases: Selection = Selection()
    wrf: WrfRun = WrfRun()
    guidance: Guidance | None = None
    models: Annotated[tuple[Annotated[str, AfterValidator(_model_name)], ...], Several] = ()
    sweep: SweepBudget = SweepBudget()

    @property
    def runs_wrf(self) -> bool:
        return self.guidance is not None and self.guidance.source == "wrf"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.leads:
            raise KeyMistake("leads", "give at least one lead")
        if not (self.models or self.guidance):
            raise KeyMistake("models", "name at least one model, or some guidance to score")
        if len(set(self.models)) < len(self.models):
            raise KeyMistake("models", "a model is named twice")
        if not self.guidance and (correctors := [name for name in self.models if MODELS[name].corrects]):
            raise KeyMistake("models", f"{correctors[0]} needs a `guidance` section")
        if not self.runs_wrf and (unused := sorted({"cases", "wrf"} & self.model_fields_set)):
            raise KeyMistake(unused[0], "this section needs `guidance: {source: wrf}`")
        if self.runs_wrf and self.leads[-1] > self.wrf.hours:
            raise KeyMistake(
                "leads", f"{self.leads[-1]} h is past the end of the runs, wrf.hours: {self.wrf.hours}"
            )
        if self.sweep.spaces and not self.sweep.spaces.is_dir():
            raise KeyMistake("sweep.spaces", f"{self.sweep.spaces} is not a folder")
        return self
